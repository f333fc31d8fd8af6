"""Does it help to know that the candidate models fall into classes?

With exact Bayes, a hierarchy can matter in two ways: through the prior that it sets, and through
choosing at two levels. This measures each, on dosing with two laws of response.
"""

import argparse

import thermo_mdp as tm


class WithPrior:
    """An agent that starts from its own belief, whatever the one that draws the truth."""

    def __init__(self, agent, belief):
        self.agent, self.belief = agent, belief

    def reset(self, belief, rng):
        self.agent.reset(self.belief, rng)

    def act(self, state, stage):
        return self.agent.act(state, stage)

    def observe(self, outcome):
        self.agent.observe(outcome)


def main(runs):
    families = {
        "Classes of ten and ten": tm.scenarios.hierarchical_dosing(),
        "Classes of two and ten": tm.scenarios.hierarchical_dosing(k2=[5, 50]),
    }
    for title, family in families.items():
        even = tm.ModelFamily(family.models)  # every member alike, whatever its class
        agents = {
            "two-level IDPS": tm.agents.HierarchicalIDPS(),
            "IDPS": tm.agents.IDPS(),
            "Thompson": tm.agents.ThompsonSampling(),
            "Thompson, flat prior": WithPrior(tm.agents.ThompsonSampling(), even),
            "greedy": tm.agents.Greedy(),
        }
        report = tm.compare(family, agents, episodes=10, runs=runs)
        table = report.summary()[["regret", "regret_se", "posterior", "class_posterior"]]
        print(f"\n{title}\n{table.to_string(float_format='{:.3g}'.format)}")
        print("Two levels less one:", report.difference("two-level IDPS", "IDPS"))
        print(
            "The right prior less a flat one:",
            report.difference("Thompson", "Thompson, flat prior"),
        )
        print("Two-level IDPS less Thompson:", report.difference("two-level IDPS", "Thompson"))
    report.plot().savefig("hierarchy.png")
    print("\nSaved hierarchy.png, for the last family.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    main(parser.parse_args().runs)
