"""Newton's method on the multipliers, where entropy makes the dual function smooth.

Its gradient is each constraint's excess. Its Hessian is minus the occupancy-weighted product of
the constraints' advantages, over the temperature.
"""

import numpy as np

from thermo_solvers.dynamics import spread, state_sums
from thermo_solvers.kernels import Floats
from thermo_solvers.lagrangian import Answer, Column, Lagrangian

MOST_SOLVES = 60
# A multiplier may grow by this factor in a step; so many such steps in a row suggest infeasibility.
GROWTH, MOST_GROWING_STEPS = 4.0, 7
CURVATURE_PRECISION = 1e-5


def ascend(lagrangian: Lagrangian, column: Column) -> Answer | None:
    """Climb from the latest column. None if the dual has a kink or no top in reach."""
    solves = growing = 0
    trust = 1.0  # the share of the longest step that has lately been safe
    while not (answer := lagrangian.answer(column)).met:
        if growing > MOST_GROWING_STEPS or not _temperature(lagrangian, column) > 0:
            return None
        reach = np.maximum(GROWTH * np.abs(column.multipliers), lagrangian.natural)
        step = _step(lagrangian, column, trust * reach)
        growing = growing + 1 if (np.abs(step) > 0.99 * reach).any() else 0
        slope, trust = float(step @ column.totals[1:]), min(3 * trust, 1.0)
        while True:
            solves += 1
            if solves > MOST_SOLVES or lagrangian.accuracy.expired or not slope > 0:
                return None
            trial = lagrangian.minimise(column.multipliers + step)
            rise = trial.bound - column.bound + trial.slack + column.slack
            end_slope = float(step @ trial.totals[1:])
            if rise >= 0 and end_slope > -0.9 * slope:
                break
            shrink = min(max(slope / max(slope - end_slope, slope), 0.1), 0.5)
            step, slope = shrink * step, shrink * slope
            trust = float(np.abs(step / reach).max())
        column = trial
    return answer


def _temperature(lagrangian: Lagrangian, column: Column) -> float:
    return float(np.append(1.0, column.multipliers) @ lagrangian.temperatures)


def _step(lagrangian: Lagrangian, column: Column, reach: Floats) -> Floats:
    """The top of the quadratic model, within ``reach`` and the multipliers' signs."""
    from scipy.optimize import lsq_linear

    lowest = np.where(lagrangian.equality, -reach, -column.multipliers)
    if not lagrangian.temperatures[0]:
        lowest[lagrangian.temperatures[1:] > 0] *= 0.9  # keep some temperature
    gradient = column.totals[1:] * reach
    curvature = _curvature(lagrangian, column) * np.outer(reach, reach)
    # The ridge gives a flat direction a long step, which the bounds then cut short.
    ridge = 1e-10 * (np.diag(curvature) + np.abs(gradient).max()) + 1e-300
    curvature += np.diag(ridge)
    if not np.isfinite(curvature).all():
        return np.zeros(len(reach))
    step = np.linalg.solve(curvature, gradient)
    if (step < lowest / reach).any() or (step > 1).any():
        root = np.linalg.cholesky(curvature)
        target = root.T @ step
        size = np.abs(target).max()
        step = lsq_linear(root.T / size, target / size, (lowest / reach, 1), "bvls", tol=1e-30).x
    return np.asarray(np.maximum(step * reach, lowest))


def _curvature(lagrangian: Lagrangian, column: Column) -> Floats:
    process, policy, occupancy = lagrangian.process, column.policy, lagrangian.occupancy
    assert occupancy is not None
    advantages = []
    for constraint in lagrangian.functionals[1:]:
        cost = constraint.per_pair(policy)
        values = process.values(policy, cost, CURVATURE_PRECISION)
        advantage = process.lookahead(np.where(np.isfinite(values), values, 0.0))
        advantage += cost
        advantage -= spread(process.first, state_sums(process.first, policy * advantage))
        advantages.append(advantage)
    products = [[np.einsum("i,i,i", occupancy, a, b) for a in advantages] for b in advantages]
    return np.array(products) / _temperature(lagrangian, column)
