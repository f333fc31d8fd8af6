"""Calling a CVXPY solver on a well-scaled program."""

import time
import warnings
from threading import Event
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from thermo_mdp.errors import ModelError, SolverError
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.occupancy import limit, state_over
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.kernels import Floats, interruptibly
from thermo_solvers.lagrangian import (
    Answer,
    Column,
    Lagrangian,
    bound_only,
)

CONIC_RELATIVE = 1e-6
MOST_PAIRS = 2_000_000
COST_SHRINKAGE = 5  # both solvers take fewer steps with costs somewhat below 1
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
SCS_INTERRUPTED = -5  # it catches Ctrl-C itself
TIME_LIMITS = {"SCS": "time_limit_secs", "CLARABEL": "time_limit", "HIGHS": "time_limit"}
# Below this share of the mean state's occupancy, the solver's policy is noise and the Bellman
# policy replaces it. A constraint may hinge on a rare state, so a lower level is tried next.
NOISE_LEVELS = 1e-3, 1e-8


class Found(NamedTuple):
    mass: Floats
    multipliers: Floats
    bound: float  # on the first total, from the conic dual; -inf if the solver does not show it


def solver_name(method: str) -> str:
    name = method.upper()
    if name not in SETTINGS and name not in cp.installed_solvers():
        choices = ", ".join(repr(each.lower()) for each in ["auto", *cp.installed_solvers()])
        raise ModelError(f"method={method!r} is not an installed solver. Choose from {choices}.")
    return name


def run_solver(
    lowered: Lowered, lagrangian: Lagrangian, solver: str, options: dict[str, Any]
) -> tuple[Floats, Floats, float]:
    """The solver's occupancy and multipliers, and the occupancy of an average state."""
    process = lowered.process
    pairs = np.flatnonzero(process.support())
    if not len(pairs):
        return np.zeros(len(lowered.objective.cost)), np.zeros(len(lowered.constraints)), 1.0
    # Solvers do best when a state's mass and a step's cost are both near 1.
    unit = process.mean_mass()
    sizes = lagrangian.typical + [
        sum(
            weight * regret.typical() ** 2 / (gain.typical() or 1.0)
            for weight, regret, gain in each
        )
        for each in lowered.quotients
    ]
    sizes = np.where(sizes > 0, sizes, 1.0)
    sizes[0] *= COST_SHRINKAGE
    mass = cp.Variable(len(pairs), nonneg=not any(each.temperature for each in lowered.functionals))
    totals, flow = state_over(lowered, mass, pairs, 1 / unit)
    found, multipliers, _ = call_solver(
        totals, sizes, lagrangian.equality, flow, mass, solver, options, lagrangian.accuracy
    )
    occupancy = np.zeros(len(lowered.objective.cost))
    occupancy[pairs] = unit * found
    return occupancy, multipliers, unit


def call_solver(
    totals: list[Any], sizes: Floats, equality: Any, flow: list[Any], mass: Any, solver: str,
    options: dict[str, Any], accuracy: Accuracy,
) -> Found:  # fmt: skip
    """``totals`` are the objective and the excesses."""
    objective, *excesses = (total / size for total, size in zip(totals, sizes, strict=True))
    limits = list(map(limit, excesses, equality))
    problem = cp.Problem(cp.Minimize(objective), limits + flow)
    settings = SETTINGS.get(solver, {}) | _time_limit(solver, accuracy) | options
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            bound = _solve(problem, solver, settings)
    except TypeError as error:
        if not options:
            raise
        raise ModelError(f"{solver} does not accept the options {options}: {error}") from None
    except cp.SolverError as error:
        raise SolverError(f'{solver} gave no answer; try method="auto". It said: {error}') from None
    if mass.value is None or not np.isfinite(mass.value).all():
        raise SolverError(f'{solver} gave no answer (status {problem.status}); try method="auto".')
    duals = np.array([float(np.sum(each.dual_value or 0.0)) for each in limits])
    duals = np.where(equality, duals, np.maximum(duals, 0))
    return Found(np.maximum(mass.value, 0), duals * sizes[0] / sizes[1:], bound * sizes[0])


def _solve(problem: Any, solver: str, settings: dict[str, Any]) -> float:
    """Gives the dual's value. Both SCS and Clarabel keep their dual point inside its cone."""
    if solver not in SETTINGS:
        problem.solve(solver=solver, **settings)
        return -np.inf
    verbose = settings.pop("verbose", False)
    data, chain, inverse = problem.get_problem_data(solver, solver_opts=dict(settings))
    if solver == "CLARABEL":
        raw = _by_clarabel(data, chain.solver.parse_solver_opts(verbose, settings))
    else:
        raw = chain.solve_via_data(problem, data, verbose=verbose, solver_opts=settings)
        if raw["info"]["status_val"] == SCS_INTERRUPTED:
            raise KeyboardInterrupt
    problem.unpack_results(raw, chain, inverse)
    x, y = (raw["x"], raw["y"]) if solver == "SCS" else (np.array(raw.x), np.array(raw.z))
    slope = data["c"] + (data["P"] @ x if "P" in data else 0.0)
    residual = np.abs(slope + data["A"].T @ y) @ (np.abs(x) + np.abs(x).mean())
    bound = problem.solution.opt_val - slope @ x - data["b"] @ y - 2 * residual
    return float(bound) if np.isfinite(bound) else -np.inf


def _by_clarabel(data: dict[str, Any], settings: Any) -> Any:
    """As CVXPY calls it, but so that Ctrl-C is heard and stops it."""
    import clarabel
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
    from scipy.sparse import csc_array, triu

    squares = triu(data.get("P", csc_array((len(data["c"]),) * 2)), format="csc")
    program = squares, data["c"], data["A"], data["b"], dims_to_solver_cones(data["dims"])
    over = Event()

    def solve() -> Any:
        solver = clarabel.DefaultSolver(*program, settings)
        solver.set_termination_callback(lambda _: over.is_set())
        return solver.solve()

    try:
        return interruptibly(solve)
    finally:
        over.set()


def _time_limit(solver: str, accuracy: Accuracy) -> dict[str, float]:
    if accuracy.deadline == np.inf:
        return {}
    if solver not in TIME_LIMITS:
        raise ModelError(f"time_limit= does not reach {solver}. Pass that solver's own option.")
    return {TIME_LIMITS[solver]: max(accuracy.deadline - time.perf_counter(), 1e-3)}


def bound_from(exact: Answer) -> Column:
    prices = np.nan_to_num(exact.multipliers, posinf=0.0)
    return bound_only(exact.value - exact.gap, exact.gap, prices)
