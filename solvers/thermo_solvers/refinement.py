"""Solving models whose values span many orders of magnitude, as when failure costs 1e12.

Bounds from one residual are only as good as the rounding in the largest value. So the large
values are subtracted out, by shaping the costs with them, and what is left is solved again.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from thermo_solvers.accuracy import Accuracy, Solution
from thermo_solvers.average import Average
from thermo_solvers.dynamics import spread
from thermo_solvers.kernels import EPSILON, Floats, inner
from thermo_solvers.loops import FreeTrapError, UnboundedLoopError
from thermo_solvers.process import Process

# Rounding may loosen a default tolerance to this share of the value, or of one step's cost.
LOOSEST = 1e-7
MOST_ROUNDS = 4

Solve = Callable[[Floats, float, Accuracy, Floats | None], Solution]


def typical_size(cost: Floats) -> float:
    """The size of one step's cost, unmoved by a few huge penalties."""
    sizes = cost[cost != 0]
    return float(np.median(np.abs(sizes[:: len(sizes) // 1000 | 1]))) if len(sizes) else 0.0


def optimise(
    process: Process, cost: Floats, temperature: float, accuracy: Accuracy,
    start: Floats | None = None, solve: Solve | None = None,
) -> Solution:  # fmt: skip
    """`Process.optimise`, or else ``solve``, held to the scale of the values that matter."""
    is_plain, solve = solve is None, solve or process.optimise
    found = solve(cost, temperature, accuracy, start)
    share = max(LOOSEST, 2 * accuracy.relative)
    if found.gap <= found.tolerance <= (accuracy.absolute or share * abs(found.value)):
        return found
    step_size = typical_size(cost) + temperature
    if not is_plain:  # its choices are only as sharp as its gap, so huge costs must not excuse that
        visits = process.visits(found.policy)
        paid = inner(visits.occupancy, np.abs(cost)) / max(visits.occupancy.sum(), 1.0)
        step_size = min(step_size, paid + temperature)

    def held(solution: Solution) -> Solution:
        scale = _scale(process, solution)
        floor = min(found.tolerance, share * max(scale, step_size))
        return replace(
            solution, tolerance=accuracy.absolute or max(accuracy.relative * scale, floor)
        )

    best = held(found)
    if best.gap <= best.tolerance or not np.isfinite(best.gap):
        return best
    latest, shaping, sizes = found, np.zeros(len(found.values)), np.zeros(len(found.values))
    for _ in range(MOST_ROUNDS):
        large = np.isfinite(latest.values) & (np.abs(latest.values) > 100 * latest.gap)
        if accuracy.expired or not large.any():
            break
        part = np.where(large, latest.values, 0.0)
        cost = cost + process.lookahead(part) - spread(process.first, part)
        shaping, sizes = shaping + part, sizes + np.abs(part)
        aim = accuracy.absolute or accuracy.relative * min(step_size, best.tolerance / share)
        try:
            latest = solve(cost, temperature, replace(accuracy, absolute=aim / 2), None)
        except (UnboundedLoopError, FreeTrapError):
            break  # shaping rounded a free loop's cost below zero
        # Shaping rounds each pair's cost, which matters as often as the pair is taken.
        visits = process.visits(latest.policy)
        rounding = 8 * EPSILON * inner(visits.occupancy, spread(process.first, sizes))
        paid = 0.0 if isinstance(process, Average) else _at_start(process, shaping)
        gap = latest.gap + rounding if visits.reliable else np.inf
        if gap < best.gap:
            best = held(
                Solution(latest.values + shaping, latest.policy, latest.value + paid, gap, 0)
            )
        if latest.gap <= max(aim, rounding):
            break
    return best


def _scale(process: Process, solution: Solution) -> float:
    if isinstance(process, Average):
        return abs(solution.value)
    return _at_start(process, np.abs(np.where(np.isfinite(solution.values), solution.values, 0.0)))


def _at_start(process: Process, values: Floats) -> float:
    return inner(process.initial, values[: len(process.initial)])
