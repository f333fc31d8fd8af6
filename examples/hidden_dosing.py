"""Dosing when the patient's state is seen only through noisy scores: the three studies of chapter 3
of Kumar, "Information theoretic learning methods for Markov decision processes with parametric
uncertainty", with greedy play beside them.
"""

import argparse

import matplotlib.pyplot as plt

import thermo_mdp as tm

AGENTS = {
    "IDPS": tm.agents.IDPS(),
    "Thompson": tm.agents.ThompsonSampling(),
    "greedy": tm.agents.Greedy(),
}
CASES = ["transitions", "observations", "both"]


def main(cases, runs, **options):
    size = 4.2 * len(cases), 6.5
    figure, axes = plt.subplots(2, len(cases), figsize=size, layout="constrained", squeeze=False)
    for unknown, (upper, lower) in zip(cases, axes.T, strict=True):
        family = tm.scenarios.partially_observed_dosing(unknown, **options)
        report = tm.compare(family, AGENTS, episodes=10, runs=runs)
        table = report.summary()[["regret", "regret_se", "posterior", "posterior_se"]]
        print(f"\nUnknown: {unknown}\n{table.to_string(float_format='{:.3g}'.format)}")
        print("IDPS less Thompson:", report.difference("IDPS", "Thompson"))
        print("IDPS less greedy:", report.difference("IDPS", "greedy"))
        report.plot_regret(upper).set_title(f"unknown: {unknown}")
        report.plot_posterior(lower)
    figure.savefig("hidden_dosing.png")
    print("\nSaved hidden_dosing.png.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--runs", type=int, default=50)
    arguments = parser.parse_args()
    main(arguments.cases, arguments.runs)
