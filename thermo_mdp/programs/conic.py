"""The general route: a CVXPY solver, whose answer is then checked.

The policy is read from the solver's occupancy and evaluated exactly. The bound comes from a
Bellman solve at the solver's multipliers. The solver's own value and status are never used.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from thermo_mdp.arrays import check_size
from thermo_mdp.errors import SolverError
from thermo_mdp.programs.conic_ratios import with_ratios
from thermo_mdp.programs.conic_solver import (
    CONIC_RELATIVE,
    MOST_PAIRS,
    NOISE_LEVELS,
    bound_from,
    run_solver,
)
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.routes import by_bellman, by_multipliers
from thermo_solvers.accuracy import DEFAULT_RELATIVE, Accuracy
from thermo_solvers.dynamics import normalised
from thermo_solvers.kernels import Floats
from thermo_solvers.lagrangian import (
    Answer,
    Column,
    Lagrangian,
    bound_only,
    over,
)
from thermo_solvers.minima import soft_minima


def by_cvxpy(lowered: Lowered, accuracy: Accuracy, solver: str, options: dict[str, Any]) -> Answer:
    check_size(len(lowered.objective.cost), MOST_PAIRS, "The conic variables", 'Use method="auto".')
    accuracy = replace(accuracy, relative=CONIC_RELATIVE)
    if lowered.statement.has_ratios:
        return with_ratios(lowered, accuracy, solver, options)
    if not lowered.constraints:
        return _unconstrained(lowered, accuracy, solver, options)
    lagrangian = lowered.lagrangian(accuracy)
    try:
        occupancy, multipliers, unit = run_solver(lowered, lagrangian, solver, options)
    except SolverError:
        by_multipliers(lowered, accuracy)  # raises if the fault is the program's
        raise
    dual = _dual_near(lagrangian, multipliers)
    otherwise = lowered.process.default_policy() if dual.loop else dual.policy
    answers: list[Answer] = []
    for level in NOISE_LEVELS:
        blend = lowered.process.recover(occupancy, otherwise, level * unit)
        answers.append(lagrangian.assess(blend, dual))
        if answers[-1].met:
            return answers[-1]
    closest = min(answers, key=lambda answer: answer.shortfall)
    # Rough multipliers give a loose bound, and misprice a violation. This also raises if the
    # program is at fault.
    exact = by_multipliers(lowered, replace(accuracy, relative=DEFAULT_RELATIVE))
    if not exact.met:
        return closest
    return lagrangian.assess(closest.blend, bound_from(exact))


def _unconstrained(
    lowered: Lowered, accuracy: Accuracy, solver: str, options: dict[str, Any]
) -> Answer:
    exact = by_bellman(lowered, Accuracy(relative=1e-10))
    process, objective, policy = lowered.process, lowered.objective, exact.blend[0][1]
    lagrangian = lowered.lagrangian(accuracy)
    if process.support().any():
        occupancy, _, unit = run_solver(lowered, lagrangian, solver, options)
        policy = normalised(process.first, occupancy, policy, NOISE_LEVELS[0] * unit)
    values = process.values(policy, objective.per_pair(policy))
    if objective.temperature and not objective.curved and np.isfinite(values).all():
        # A gap of 1e-11 leaves probabilities off by its square root; one backup restores them.
        policy = objective.cost + process.lookahead(values)
        soft_minima(process.first, 0, len(values), policy, objective.temperature, values)
        values = process.values(policy, objective.per_pair(policy))
    if np.isinf(exact.value):
        # Some start has no way out, so compare the values of the other states.
        assert exact.values is not None
        ends = np.isfinite(exact.values)
        gap = float(np.abs(values[ends] - exact.values[ends]).max()) + exact.gap
        size = float(np.abs(exact.values[ends]).max())
        tolerance = accuracy.tolerance(size, exact.gap, size)
        return Answer([(1.0, policy)], np.inf, gap, tolerance, over(gap, tolerance), values=values)
    dual = bound_only(exact.value - exact.gap / 2, exact.gap, np.zeros(0))
    return replace(lagrangian.assess([(1.0, policy)], dual), values=values)


def _dual_near(lagrangian: Lagrangian, multipliers: Floats) -> Column:
    """Where the optimum uses a loop, the dual is finite only on one side of its multipliers."""
    nudges = 1e-7 * np.diag(np.abs(multipliers))
    for nudge in (0.0, *nudges, *-nudges):
        column = lagrangian.minimise(multipliers + nudge)
        if column.loop is None:
            break
    return column
