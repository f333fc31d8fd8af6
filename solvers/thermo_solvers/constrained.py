"""Solve a constrained program through its multipliers."""

from dataclasses import replace

import numpy as np

from thermo_solvers.columns import ColumnGeneration
from thermo_solvers.lagrangian import Answer, Column, Lagrangian
from thermo_solvers.multipliers import ascend


def solve_constrained(lagrangian: Lagrangian) -> Answer:
    """Newton's method where the dual is smooth, and column generation where that fails."""
    column = lagrangian.minimise(np.zeros(len(lagrangian.equality)))
    if column.loop is None and (answer := lagrangian.answer(column)).met:
        return answer
    if column.loop and not len(lagrangian.equality):
        raise column.loop
    columns = ColumnGeneration(lagrangian)
    if column.loop:
        columns.add(column)
        if columns.find_feasible():
            columns.find_bound(column)
    if lagrangian.temperatures.any() and lagrangian.best:
        if not lagrangian.temperatures[0]:
            columns.add(column)
            warmth = 0.2 * lagrangian.natural * (lagrangian.temperatures[1:] > 0)
            start = lagrangian.minimise(np.maximum(lagrangian.best.multipliers, warmth))
        else:
            start = lagrangian.best
        if start.loop is None and (found := ascend(lagrangian, start) or _only_point(lagrangian)):
            return found
    if lagrangian.best:
        columns.add(lagrangian.best)
    if columns.find_feasible():
        columns.improve()
    return columns.answer(lagrangian.best or column)


def _only_point(lagrangian: Lagrangian) -> Answer | None:
    """A limit on a strictly convex functional at its very minimum leaves just one occupancy.

    ``PolicyKL(prior) <= 0`` is such a limit. No finite multiplier enforces it.
    """
    for index in np.flatnonzero(lagrangian.temperatures[1:]):
        direction = np.arange(len(lagrangian.equality)) == index
        least = lagrangian.minimise(direction.astype(float), objective_weight=0.0)
        excess, size = least.totals[index + 1], least.sizes[index + 1]
        if least.loop is None and abs(excess) <= 1e-14 * size:
            answer = lagrangian.answer(_as_own_bound(least))
            if answer.met:
                return replace(answer, multipliers=np.where(direction, np.inf, 0.0))
    return None


def _as_own_bound(column: Column) -> Column:
    return replace(column, multipliers=0 * column.multipliers, bound=column.totals[0], slack=0.0)
