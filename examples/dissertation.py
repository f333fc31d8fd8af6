"""The studies of chapter 1 of Kumar, "Information theoretic learning methods for Markov decision
processes with parametric uncertainty", with greedy play beside them. Saves two figures.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import thermo_mdp as tm

AGENTS = {
    "IDPS": tm.agents.IDPS(),
    "Thompson": tm.agents.ThompsonSampling(),
    "greedy": tm.agents.Greedy(),
}


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}")


def chains(runs):
    report = tm.compare(tm.scenarios.chain(), AGENTS, truth=0.8, episodes=10, runs=runs)
    rewards = {name: each.mean() for name, each in report.reward.items()}
    show("Section 1.4.1: the chain's reward in an episode", pd.Series(rewards))
    print("IDPS less Thompson, over all ten:", report.difference("IDPS", "Thompson", "reward"))

    family = tm.scenarios.chain_with_jump()
    policies = {name: np.full(5, action) for action, name in enumerate("abc")}
    table = tm.evaluate(family.models[0], policies)
    table["regret"] = [family.regret(each) for each in policies.values()]
    table["gain"] = [family.information_gain(each) for each in policies.values()]
    show("Table 1.1: three constant policies", table)

    report = tm.compare(family, AGENTS, truth=(0.6, 0.6), episodes=3, runs=runs)
    table = report.to_frame().pivot_table("reward", "agent", "episode")
    show("Table 1.2: reward by episode", table)


def by_truth(name, family, episodes, runs):
    """A panel of regret and one of the posterior, for each true parameter."""
    size = 2.6 * len(family), 5
    figure, axes = plt.subplots(2, len(family), figsize=size, layout="constrained", sharey="row")
    frames = []
    for (above, below), truth in zip(axes.T, family.labels, strict=True):
        report = tm.compare(
            family, AGENTS, truth=truth, episodes=episodes, runs=runs, seed=len(frames)
        )
        report.plot_regret(above).set_title(f"true parameter {truth}")
        report.plot_posterior(below)
        frames.append(report.to_frame())
    names = [text.get_text() for text in axes[0, 0].get_legend().get_texts()]
    figure.legend(axes[0, 0].lines, names, loc="outside upper center", ncols=len(names))
    for ax in axes.flat:
        ax.get_legend().remove()
        ax.label_outer()
    figure.savefig(f"{name}.png")
    frame = pd.concat(frames)
    show(
        f"{name}: regret over {episodes} episodes",
        episodes * frame.pivot_table("regret", "truth", "agent"),
    )
    table = frame[frame.episode < 3].pivot_table("posterior", "truth", ["episode", "agent"])
    show(f"{name}: posterior of the truth after each of the first episodes", table)


def main(runs):
    chains(runs)
    by_truth("auction", tm.scenarios.auction(), 6, runs)
    by_truth("dosing", tm.scenarios.dosing(), 10, runs)
    print("\nSaved auction.png and dosing.png.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500, help="for each true parameter")
    main(parser.parse_args().runs)
