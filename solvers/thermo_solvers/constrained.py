"""Solve a constrained program through its multipliers."""

from dataclasses import replace

import numpy as np

from thermo_solvers.columns import ColumnGeneration
from thermo_solvers.kernels import Floats
from thermo_solvers.lagrangian import SHARP, Answer, Column, Lagrangian
from thermo_solvers.multipliers import ascend, precision_for

# A multiplier this many times its natural size may be standing in for an infinite one.
HUGE = 1e4


def solve_constrained(lagrangian: Lagrangian, near: Floats | None = None) -> Answer:
    """Newton's method where the dual is smooth, and column generation where that fails.

    ``near`` are the multipliers of a similar program.
    """
    if near is not None and (resumed := _resumed(lagrangian, near)):
        return resumed
    free = np.zeros(len(lagrangian.equality))
    if not len(free):
        column = lagrangian.minimise(free)
        if column.loop:
            raise column.loop
        return lagrangian.answer(column)
    column = lagrangian.minimise(free, precision=precision_for(lagrangian, free))
    if not column.loop and column.precision == SHARP:
        answer = lagrangian.answer(column)
        if answer.met:
            return answer
    columns = ColumnGeneration(lagrangian)
    if column.loop:
        columns.add(column)
        if columns.find_feasible():
            columns.find_bound(column)
        column = lagrangian.best or column
    elif not lagrangian.temperatures[0] and lagrangian.temperatures.any():
        columns.add(column)
    if lagrangian.temperatures.any() and not column.loop:
        found = ascend(lagrangian, _warmed(lagrangian, column))
        if found is None or (found.multipliers > HUGE * lagrangian.natural).any():
            found = _only_point(lagrangian) or found
        if found:
            return found
        column = lagrangian.best or column
    if not column.loop:
        columns.add(column)
    if columns.find_feasible():
        columns.improve()
    return columns.answer(lagrangian.best or column)


def _resumed(lagrangian: Lagrangian, near: Floats) -> Answer | None:
    limit = HUGE * lagrangian.natural
    if not ((np.abs(near) < limit).all() and np.append(1, near) @ lagrangian.temperatures > 0):
        return None
    found = ascend(lagrangian, lagrangian.minimise(near))
    return found if found and (np.abs(found.multipliers) < limit).all() else None


def _warmed(lagrangian: Lagrangian, column: Column) -> Column:
    """With no entropy in the objective, the dual is smooth only once a constraint brings some."""
    if lagrangian.temperatures[0]:
        return column
    warmth = 0.2 * lagrangian.natural * (lagrangian.temperatures[1:] > 0)
    multipliers = np.where(warmth > 0, np.maximum(column.multipliers, warmth), column.multipliers)
    return lagrangian.minimise(multipliers, precision=precision_for(lagrangian, multipliers))


def _only_point(lagrangian: Lagrangian) -> Answer | None:
    """A limit on a strictly convex functional at its very minimum leaves just one occupancy.

    ``PolicyKL(prior) <= 0`` is such a limit. No finite multiplier enforces it.
    """
    for index in np.flatnonzero(lagrangian.temperatures[1:]):
        direction = np.arange(len(lagrangian.equality)) == index
        least = lagrangian.minimise(direction.astype(float), objective_weight=0.0)
        excess, size = least.totals[index + 1], least.sizes[index + 1]
        is_least = least.loop is None and abs(excess) <= 1e-14 * size
        if is_least and lagrangian.functionals[index + 1].is_strict(least.policy):
            answer = lagrangian.answer(_as_own_bound(least))
            if answer.met:
                return replace(answer, multipliers=np.where(direction, np.inf, 0.0))
    return None


def _as_own_bound(column: Column) -> Column:
    return replace(column, multipliers=0 * column.multipliers, bound=column.totals[0], slack=0.0)
