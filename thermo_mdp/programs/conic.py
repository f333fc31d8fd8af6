"""The general route: a CVXPY solver, whose answer is then checked.

The policy is read from the solver's occupancy and evaluated exactly. The bound comes from a
Bellman solve at the solver's multipliers. The solver's own value and status are never used.
"""

import time
import warnings
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from thermo_mdp.arrays import check_size
from thermo_mdp.errors import InfeasibleError, ModelError, SolverError
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.occupancy import limit, state_over
from thermo_mdp.programs.ratios import by_two_points, tangent_program
from thermo_mdp.programs.routes import by_bellman, by_multipliers, is_one_ratio
from thermo_mdp.programs.statement import Statement
from thermo_mdp.terms import Minimize
from thermo_solvers.accuracy import DEFAULT_RELATIVE, Accuracy
from thermo_solvers.constrained import solve_constrained
from thermo_solvers.dynamics import normalised
from thermo_solvers.kernels import Floats
from thermo_solvers.lagrangian import (
    Answer,
    Column,
    InfeasibleProgramError,
    Lagrangian,
    bound_only,
    over,
)
from thermo_solvers.loops import UnboundedLoopError
from thermo_solvers.minima import soft_minima

CONIC_RELATIVE = 1e-6
COST_SHRINKAGE = 5  # both solvers take fewer steps with costs somewhat below 1
MOST_PAIRS = 2_000_000
SETTINGS: dict[str, dict[str, Any]] = {
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9},
    "CLARABEL": {
        "tol_gap_abs": 1e-11,
        "tol_gap_rel": 1e-11,
        "tol_feas": 1e-11,
        "max_step_fraction": 0.8,
        "min_switch_step_length": 1e-3,
        "accept_unknown": True,
    },
}
TIME_LIMITS = {"SCS": "time_limit_secs", "CLARABEL": "time_limit", "HIGHS": "time_limit"}
# Below this share of the mean state's occupancy, the solver's policy is noise and the Bellman
# policy replaces it. A constraint may hinge on a rare state, so a lower level is tried next.
NOISE_LEVELS = 1e-3, 1e-8


def solver_name(method: str) -> str:
    name = method.upper()
    if name not in SETTINGS and name not in cp.installed_solvers():
        choices = ", ".join(repr(each.lower()) for each in ["auto", *cp.installed_solvers()])
        raise ModelError(f"method={method!r} is not an installed solver. Choose from {choices}.")
    return name


def by_cvxpy(lowered: Lowered, accuracy: Accuracy, solver: str, options: dict[str, Any]) -> Answer:
    check_size(len(lowered.objective.cost), MOST_PAIRS, "The conic variables", 'Use method="auto".')
    accuracy = replace(accuracy, relative=CONIC_RELATIVE)
    if lowered.statement.has_ratios:
        return _with_ratios(lowered, accuracy, solver, options)
    if not lowered.constraints:
        return _unconstrained(lowered, accuracy, solver, options)
    lagrangian = lowered.lagrangian(accuracy)
    try:
        occupancy, multipliers, unit = _run(lowered, lagrangian, solver, options)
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
    return lagrangian.assess(closest.blend, _bound_from(exact))


def _bound_from(exact: Answer) -> Column:
    prices = np.nan_to_num(exact.multipliers, posinf=0.0)
    return bound_only(exact.value - exact.gap, exact.gap, prices)


def _with_ratios(
    lowered: Lowered, accuracy: Accuracy, solver: str, options: dict[str, Any]
) -> Answer:
    sharp, process, exact = replace(accuracy, relative=DEFAULT_RELATIVE), lowered.process, None
    if is_one_ratio(lowered.statement):
        exact = by_two_points(lowered, sharp)
        if exact.value == np.inf:
            return exact  # no policy gains anything, so there is no cone to search
    try:
        occupancy, multipliers, unit = _run(lowered, lowered.lagrangian(accuracy), solver, options)
    except SolverError:
        _check_ratios_feasible(lowered, accuracy)
        raise
    answers: list[Answer] = []
    for level in (*NOISE_LEVELS, 0.0):
        blend = process.recover(occupancy, process.default_policy(), level * unit)
        if (tangent := tangent_program(lowered, blend, accuracy)) is None:
            answers.append(Answer(blend, np.inf, np.inf, 0.0, np.inf, 0.0, multipliers))
            continue
        try:
            relaxed = tangent_program(lowered, blend, sharp)
            dual = _bound_from(exact or solve_constrained(relaxed or tangent))
        except InfeasibleProgramError:
            _check_ratios_feasible(lowered, accuracy)
            raise InfeasibleError("No policy meets all the constraints together.") from None
        except UnboundedLoopError:
            dual = bound_only(-np.inf, 0.0, multipliers)
        if exact is None:  # on a tangent, a ratio's own multiplier is not unique
            dual = replace(dual, multipliers=multipliers)
        answers.append(tangent.assess(blend, dual))
        if answers[-1].met:
            break
    return min(answers, key=lambda answer: answer.shortfall)


def _check_ratios_feasible(lowered: Lowered, accuracy: Accuracy) -> None:
    """Raise if the constraints without a ratio clash, or leave no room for one that has."""
    statement = lowered.statement
    curved = [each for each in statement.constraints if statement.ratios(each.excess)]
    plain = [each for each in statement.constraints if each not in curved]
    if plain:
        by_multipliers(Lowered(Statement(lowered.model, Minimize(0), plain)), accuracy)
    for constraint in curved:
        subject = constraint.excess - constraint.excess.constant
        alone = Lowered(Statement(lowered.model, Minimize(subject), plain))
        least = _with_ratios(alone, accuracy, "CLARABEL", {})
        if least.value - least.gap + constraint.excess.constant > 0:
            raise InfeasibleError(
                f"No policy meets {constraint!r}{' with the other constraints' if plain else ''}. "
                f"{subject!r} is at least {least.value:.9g}.",
                (least.value, np.inf),
            )


def _unconstrained(
    lowered: Lowered, accuracy: Accuracy, solver: str, options: dict[str, Any]
) -> Answer:
    exact = by_bellman(lowered, Accuracy(relative=1e-10))
    process, objective, policy = lowered.process, lowered.objective, exact.blend[0][1]
    lagrangian = lowered.lagrangian(accuracy)
    if process.support().any():
        occupancy, _, unit = _run(lowered, lagrangian, solver, options)
        policy = normalised(process.first, occupancy, policy, NOISE_LEVELS[0] * unit)
    values = process.values(policy, objective.per_pair(policy))
    if objective.temperature and np.isfinite(values).all():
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


def _run(
    lowered: Lowered, lagrangian: Lagrangian, solver: str, options: dict[str, Any]
) -> tuple[Floats, Floats, float]:
    """The solver's occupancy and multipliers, and the occupancy of an average state."""
    process = lowered.process
    pairs = np.flatnonzero(process.support())
    if not len(pairs):
        return np.zeros(len(lowered.objective.cost)), np.zeros(len(lowered.constraints)), 1.0
    # Solvers do best when a state's mass and a step's cost are both near 1.
    unit = (process.rough_mass() or 1.0) / np.count_nonzero(np.diff(process.first))
    sizes = lagrangian.typical + [
        sum(
            weight * regret.typical() ** 2 / (gain.typical() or 1.0)
            for weight, regret, gain in each
        )
        for each in lowered.quotients
    ]
    sizes = np.where(sizes > 0, sizes, 1.0)
    sizes[0] *= COST_SHRINKAGE
    mass = cp.Variable(len(pairs), nonneg=not lagrangian.temperatures.any())
    totals, flow = state_over(lowered, mass, pairs, 1 / unit)
    objective, *excesses = (total / size for total, size in zip(totals, sizes, strict=True))
    limits = list(map(limit, excesses, lagrangian.equality))
    problem = cp.Problem(cp.Minimize(objective), limits + flow)
    settings = SETTINGS.get(solver, {}) | _time_limit(solver, lagrangian.accuracy) | options
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            problem.solve(solver=solver, **settings)
    except TypeError as error:
        if not options:
            raise
        raise ModelError(f"{solver} does not accept the options {options}: {error}") from None
    except cp.SolverError as error:
        raise SolverError(f'{solver} gave no answer; try method="auto". It said: {error}') from None
    if mass.value is None or not np.isfinite(mass.value).all():
        raise SolverError(f'{solver} gave no answer (status {problem.status}); try method="auto".')
    occupancy = np.zeros(len(lowered.objective.cost))
    occupancy[pairs] = unit * np.maximum(mass.value, 0)
    duals = np.array([float(np.sum(each.dual_value or 0.0)) for each in limits])
    duals = np.where(lagrangian.equality, duals, np.maximum(duals, 0))
    return occupancy, duals * sizes[0] / sizes[1:], unit


def _time_limit(solver: str, accuracy: Accuracy) -> dict[str, float]:
    if accuracy.deadline == np.inf:
        return {}
    if solver not in TIME_LIMITS:
        raise ModelError(f"time_limit= does not reach {solver}. Pass that solver's own option.")
    return {TIME_LIMITS[solver]: max(accuracy.deadline - time.perf_counter(), 1e-3)}


def _dual_near(lagrangian: Lagrangian, multipliers: Floats) -> Column:
    """Where the optimum uses a loop, the dual is finite only on one side of its multipliers."""
    nudges = 1e-7 * np.diag(np.abs(multipliers))
    for nudge in (0.0, *nudges, *-nudges):
        column = lagrangian.minimise(multipliers + nudge)
        if column.loop is None:
            break
    return column
