"""The studies of Hao, "Understanding information-directed sampling: when and how to use it?":
unknown MDPs, a sparse linear bandit with few pulls, and two traps for IDS in contexts.
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

import thermo_mdp as tm

TABULAR = {
    "vanilla IDS": tm.agents.VanillaIDS(),
    "regularized, KL": tm.agents.RegularizedIDS(),
    "regularized, variance": tm.agents.RegularizedIDS(form="variance"),
    "posterior sampling": tm.agents.ThompsonSampling(),
    "mean model": tm.agents.CertaintyEquivalent(),
}
SPARSE = {
    "IDS": tm.agents.IDS(),
    "Thompson": tm.agents.ThompsonSampling(),
    "LinUCB": tm.agents.UCB(),
    "LinUCB, width 1": tm.agents.UCB(1.0),
}
CONTEXTUAL = {"conditional": tm.agents.ConditionalIDS(), "contextual": tm.agents.ContextualIDS()}


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.3g}'.format)}")


def main(runs, episodes, sizes):
    figure, axes = plt.subplot_mosaic("aabbcc;dddeee", figsize=(13, 7.5), layout="constrained")
    river, sea = tm.scenarios.river_swim(), tm.scenarios.deep_sea()
    studies = {
        "RiverSwim": (tm.DirichletMDP.like(river, stages="shared"), TABULAR, river),
        "DeepSea": (tm.DirichletMDP.like(sea), TABULAR, sea),
        "Sparse linear bandit": (tm.scenarios.sparse_bandit(), SPARSE, None),
    }
    for panel, (title, (belief, agents, truth)) in zip("abc", studies.items(), strict=True):
        report = tm.compare(belief, agents, episodes=episodes, runs=runs, truth=truth)
        show(title, report.summary()[["regret", "regret_se"]])
        report.plot_regret(axes[panel]).set_title(title)
        axes[panel].get_legend().set(loc="upper center", bbox_to_anchor=(0.5, -0.18))

    traps = tm.scenarios.under_exploration, tm.scenarios.over_exploration
    for panel, trap in zip("de", traps, strict=True):
        reports = {
            arms: tm.compare(trap(arms=arms), CONTEXTUAL, episodes=2 * arms + 20, runs=4 * runs)
            for arms in sizes
        }
        table = pd.DataFrame({arms: each.summary()["regret"] for arms, each in reports.items()})
        show(title := trap.__name__.replace("_", "-"), table.rename_axis(columns="arms"))
        table.T.plot(ax=axes[panel], marker="o", title=title, xlabel="arms", ylabel="regret")
    figure.savefig("exploration.png")
    print("\nSaved exploration.png.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--sizes", type=int, nargs="+", default=[8, 32, 128])
    main(**vars(parser.parse_args()))
