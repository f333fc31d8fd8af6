"""Drawing scores by episode."""

from typing import Any

import numpy as np

from thermo_mdp.figures import legend, own_axes
from thermo_mdp.simulation.statistics import half_width
from thermo_solvers.kernels import Floats

LINES = "-", "--", ":", "-."
MOST_MARKERS = 25


def by_episode(
    scores: dict[str, Floats], label: str, ax: Any, curves: dict[str, Floats] | None = None
) -> Any:
    ax = own_axes(ax)
    lines = []
    for index, runs in enumerate(scores.values()):
        mean, width = runs.mean(axis=0), half_width(runs, 0.95)
        episodes = np.arange(1, len(mean) + 1)
        # Line styles differ so that agents that tie can still be seen.
        (line,) = ax.plot(
            episodes, mean, LINES[index % 4], marker="." * (len(mean) <= MOST_MARKERS)
        )
        if len(mean) == 1:
            ax.errorbar(episodes, mean, width, color=line.get_color(), capsize=4)
        ax.fill_between(
            episodes, mean - width, mean + width, color=line.get_color(), alpha=0.15, lw=0
        )
        lines.append(line)
    for index, curve in enumerate((curves or {}).values()):
        lines += ax.plot(np.arange(1, len(curve) + 1), curve, LINES[index % 4], color="grey")
    ax.set(xlabel="episode", ylabel=label)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    legend(ax, lines, [*scores, *(curves or ())])
    return ax


def chances(scores: dict[str, Floats], label: str, ax: Any) -> Any:
    ax = by_episode(scores, label, ax)
    ax.set_ylim(0, 1.03)
    return ax


def share_legend(axes: list[Any]) -> None:
    """Keep the last panel's legend alone, beside it."""
    for ax in axes[:-1]:
        ax.get_legend().remove()
    axes[-1].get_legend().set(loc="center left", bbox_to_anchor=(1, 0.5))
