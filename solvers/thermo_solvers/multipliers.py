"""Newton's method on the multipliers, where entropy makes the dual function smooth.

Its gradient is each constraint's excess. Its Hessian is minus the occupancy-weighted product of
the constraints' advantages, over the temperature or, in general, each node's curvature.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from thermo_solvers.dynamics import spread, state_sums
from thermo_solvers.functional import combined
from thermo_solvers.kernels import Floats, Mask
from thermo_solvers.lagrangian import SHARP, Answer, Column, Lagrangian
from thermo_solvers.regularised.rows import Rows

MOST_SOLVES = 60
# A multiplier may grow by this factor in a step; so many such steps in a row suggest infeasibility.
GROWTH, MOST_GROWING_STEPS = 4.0, 7
ROUGHEST = 1e-3


def precision_for(lagrangian: Lagrangian, multipliers: Floats, error: float = 1.0) -> float:
    """How sharply to solve, a step after the constraints were off by this share.

    The step should square the error, and a cold policy magnifies any error in the values.
    """
    weights = np.append(1.0, multipliers)
    warmth = (weights @ lagrangian.temperatures) / (np.abs(weights) @ lagrangian.typical or 1.0)
    precision = float(min(ROUGHEST, error**2 / 10) * min(warmth, 1.0))
    return precision if precision > 30 * SHARP else SHARP


def ascend(lagrangian: Lagrangian, column: Column) -> Answer | None:
    """Climb from the latest column. None if the dual has a kink or no top in reach."""
    solves = growing = 0
    trust = 1.0  # the share of the longest step that has lately been safe
    while not column.loop and np.isfinite(column.totals).all():
        answer, multipliers = lagrangian.answer(column), column.multipliers
        if answer.met and column.precision == SHARP:
            return answer
        binding = lagrangian.equality | (multipliers > 0) | (column.totals[1:] > 0)
        error = (np.abs(column.totals[1:]) / (column.sizes[1:] + 1e-300))[binding].max(initial=0.0)
        if column.precision > SHARP and (error < column.precision or trust < 1):
            column = lagrangian.minimise(multipliers)
            continue
        if growing > MOST_GROWING_STEPS or not _temperature(lagrangian, column) > 0:
            break
        reach = np.maximum(GROWTH * np.abs(multipliers), lagrangian.natural)
        step = _step(lagrangian, column, trust * reach)
        growing = growing + 1 if (np.abs(step) > 0.99 * reach).any() else 0
        slope, trust = float(step @ column.totals[1:]), min(3 * trust, 1.0)
        precision = min(precision_for(lagrangian, multipliers + step, error), column.precision)
        while solves < MOST_SOLVES and slope > 0 and not lagrangian.accuracy.expired:
            solves += 1
            trial = lagrangian.minimise(multipliers + step, precision=precision)
            if not np.isfinite(trial.totals).all():
                trial = replace(trial, bound=-np.inf, totals=np.zeros(len(trial.totals)))
            rise = trial.bound - column.bound + trial.slack + column.slack
            end_slope = float(step @ trial.totals[1:])
            if rise >= 0 and end_slope > -0.9 * slope:
                column = trial
                break
            shrink = min(max(slope / max(slope - end_slope, slope), 0.1), 0.5)
            step, slope = shrink * step, shrink * slope
            trust = float(np.abs(step / reach).max())
        else:
            break
    if column.precision > SHARP:
        lagrangian.minimise(column.multipliers)  # leaves a bound for whatever comes next
    return None


def _temperature(lagrangian: Lagrangian, column: Column) -> float:
    return float(np.append(1.0, column.multipliers) @ lagrangian.temperatures)


def _step(lagrangian: Lagrangian, column: Column, reach: Floats) -> Floats:
    """The top of the quadratic model, within ``reach`` and the multipliers' signs."""
    from scipy.optimize import lsq_linear

    lowest = np.where(lagrangian.equality, -reach, -column.multipliers)
    if not lagrangian.temperatures[0]:
        lowest[lagrangian.temperatures[1:] > 0] *= 0.9  # keep some temperature
    # A constraint with slack and no multiplier stays so; its gradient would drown the others.
    moving = (lowest < 0) | (column.totals[1:] > 0)
    if not moving.any():
        return np.zeros(len(reach))
    units, floor, result = reach[moving], (lowest / reach)[moving], np.zeros(len(reach))
    gradient = column.totals[1:][moving] * units
    curvature = _curvature(lagrangian, column, moving) * np.outer(units, units)
    # The ridge tames flat directions, such as redundant constraints give, and fades at the top.
    curvature += np.diag(1e-12 * np.diag(curvature) + 1e-3 * np.abs(gradient).max() + 1e-300)
    if not np.isfinite(curvature).all():
        return result
    step = np.linalg.solve(curvature, gradient)
    if (step < floor).any() or (step > 1).any():
        root = np.linalg.cholesky(curvature)
        target = np.linalg.solve(root, gradient)
        size = np.abs(target).max()
        step = lsq_linear(root.T / size, target / size, (floor, 1), "bvls", tol=1e-30).x
    result[moving] = step * units
    return np.asarray(np.maximum(result, lowest))


def _curvature(lagrangian: Lagrangian, column: Column, moving: Mask) -> Floats:
    process, policy, occupancy = lagrangian.process, column.policy, lagrangian.occupancy
    assert occupancy is not None
    constraints = compress(lagrangian.functionals[1:], moving)
    if not any(each.curved for each in lagrangian.functionals):
        advantages = [process.advantages(policy, each.per_pair(policy)) for each in constraints]
        products = [[np.einsum("i,i,i", occupancy, a, b) for a in advantages] for b in advantages]
        return np.asarray(np.array(products) / _temperature(lagrangian, column))
    total = combined(
        list(zip(np.append(1.0, column.multipliers), lagrangian.functionals, strict=True))
    )
    policy = policy + 1e-30 * total.centre(process.first) + 1e-300
    advantages = [process.advantages(policy, each.gradient(policy)) for each in constraints]
    q = total.cost + (0.0 if lagrangian.values is None else process.lookahead(lagrangian.values))
    responses = Rows(process.first, total, policy).response(q, advantages)
    visits = spread(process.first, state_sums(process.first, occupancy))
    result = np.array([[np.einsum("i,i,i", visits, a, b) for a in advantages] for b in responses])
    # Differences leave it not quite symmetric, nor sure to be positive.
    sizes, axes = np.linalg.eigh((result + result.T) / 2)
    return np.asarray(axes * np.abs(sizes) @ axes.T)
