"""The least information ratio, (regret . p)^2 / (gain . p), over mixtures p of some choices.

An optimum mixes at most two points of the lower convex hull of (gain, regret). See Russo and
Van Roy, "Learning to optimize via information-directed sampling".
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from thermo_solvers.kernels import Floats, kernel

Choice = TypeVar("Choice")


class TwoPoints(NamedTuple):
    """Take ``bold`` with probability ``share``, else ``safe``, which has no more regret."""

    safe: int
    bold: int
    share: float
    ratio: float
    price: float  # of a nat, at which both points minimise regret - price * gain


def significant(total: float, size: float) -> float:
    """Zero, if the total of numbers whose sizes add up to ``size`` is no more than rounding."""
    return 0.0 if abs(total) <= 1e-12 * size < np.inf else total


@kernel
def ratio_of(regret: float, gain: float) -> float:
    """No regret has ratio 0, whatever the gain."""
    if regret == 0:
        return 0.0
    return regret * (regret / gain) if gain > 0 else np.inf


@kernel
def least_ratio(regret: Floats, gain: Floats) -> TwoPoints:
    """For regrets and gains that are not negative. No step depends on the scale of either."""
    safe = bold = 0
    for choice in range(1, len(regret)):
        if regret[choice] < regret[safe] or (
            regret[choice] == regret[safe] and gain[choice] > gain[safe]
        ):
            safe = choice
        if gain[choice] > gain[bold] or (
            gain[choice] == gain[bold] and regret[choice] < regret[bold]
        ):
            bold = choice
    share = 0.0
    while regret[safe] > 0 and gain[bold] > gain[safe]:
        slope = (regret[bold] - regret[safe]) / (gain[bold] - gain[safe])
        deepest, depth = -1, 0.0
        for choice in range(len(regret)):
            below = slope * (gain[choice] - gain[safe]) - (regret[choice] - regret[safe])
            if below > depth and gain[safe] < gain[choice] < gain[bold]:
                deepest, depth = choice, below
        if deepest < 0:
            share = regret[safe] / (regret[bold] - regret[safe])
            share -= 2 * gain[safe] / (gain[bold] - gain[safe])
            break
        if 2 * slope * gain[deepest] < regret[deepest]:
            safe = deepest
        else:
            bold = deepest
    if not 0 < share < 1:
        safe = bold = bold if share >= 1 else safe
        share = 0.0
    mean_regret = regret[safe] + share * (regret[bold] - regret[safe])
    mean_gain = gain[safe] + share * (gain[bold] - gain[safe])
    price = mean_regret / (2 * mean_gain) if mean_gain > 0 else np.inf
    return TwoPoints(safe, bold, share, ratio_of(mean_regret, mean_gain), price)


@dataclass(frozen=True, eq=False)
class Vertex(Generic[Choice]):
    """What an oracle found. No choice beats it, at the oracle's weights, by over ``slack``."""

    choice: Choice
    regret: float
    gain: float
    slack: float = 0.0
    price: float | None = None  # of a nat, if the oracle had to settle for a lower one


@dataclass(frozen=True, eq=False)
class Mixture(Generic[Choice]):
    parts: list[tuple[float, Vertex[Choice]]]
    ratio: float
    bound: float  # no mixture has a smaller ratio
    price: float


def least_ratio_over(
    oracle: Callable[[float, float], Vertex[Choice]],
    safest: Vertex[Choice],
    enough: Callable[[float, float], bool],
) -> Mixture[Choice]:
    """The same search over a convex set, whose points are found as they are needed.

    ``oracle(a, b)`` minimises ``a * regret - b * gain``, and ``safest`` has the least regret. The
    search ends when nothing beats the mixture, or ``enough(ratio, bound)``.
    """
    vertices, bound = [safest], 0.0
    if safest.regret > 0 and not safest.gain > 0:
        vertices.append(oracle(0.0, 1.0))
    while True:
        points = np.array([(each.regret, each.gain) for each in vertices]).clip(0)
        found = least_ratio(*np.ascontiguousarray(points.T))
        safe, bold = vertices[found.safe], vertices[found.bold]
        parts = [(1 - found.share, safe), (found.share, bold)][: 2 if found.share else 1]
        if not 0 < found.ratio < np.inf:
            return Mixture(parts, found.ratio, found.ratio, found.price)
        vertex = oracle(1.0, found.price)
        price = found.price if vertex.price is None else vertex.price
        intercept = vertex.regret - price * vertex.gain
        # Every point has regret >= intercept + price * gain, so regret^2 >= 4 * their product.
        bound = max(bound, 4 * price * (intercept - vertex.slack))
        known = (points @ [1.0, -price]).min()
        is_final = known - intercept <= 1e-14 * abs(known) and vertex.price is None
        if is_final or enough(found.ratio, bound):
            return Mixture(parts, found.ratio, min(bound, found.ratio), found.price)
        vertices.append(vertex)
