"""From the structure of a program to the solver that suits it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thermo_mdp.errors import SolverError, TooLargeError
from thermo_mdp.programs.charged_routes import by_enumeration, by_forward_backward
from thermo_mdp.programs.infeasibility import infeasibility
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.occupancy_route import descents
from thermo_mdp.programs.ratios import by_two_points
from thermo_mdp.programs.result import Solved
from thermo_mdp.programs.statement import Statement
from thermo_mdp.terms.probing import check_conic_form
from thermo_solvers.accuracy import DEFAULT_RELATIVE, Accuracy, Solution
from thermo_solvers.constrained import solve_constrained
from thermo_solvers.information.program import NoGradientError
from thermo_solvers.kernels import inner
from thermo_solvers.lagrangian import Answer, InfeasibleProgramError, over
from thermo_solvers.process import Process, Stationary
from thermo_solvers.regularised.iteration import minimise

SMALL_FOR_CONES = 20_000  # pairs


@dataclass(frozen=True)
class Route:
    name: str
    reason: str
    accepts: Callable[[Statement], bool]
    solve: Callable[..., Answer | Solved]  # of a `Lowered`, an `Accuracy` and any options
    options: tuple[str, ...] = ()


def by_bellman(lowered: Lowered, accuracy: Accuracy) -> Answer:
    objective, start = lowered.objective, lowered.start
    found = minimise(lowered.process, objective, accuracy, start.values, start.policy)
    start.values, start.policy = found.values, found.policy
    is_loose = found.gap > 20 * DEFAULT_RELATIVE * abs(found.value)
    if (is_loose and accuracy.absolute) or found.gap > found.tolerance:
        found = _with_own_values(lowered, found)
    elif is_loose and lowered.model.average:
        # Rounding in the biases of distant states widens the bounds, but not the policy's own gain.
        gain = lowered.process.visits(found.policy).total(objective.per_pair(found.policy))
        found = replace(found, value=gain) if abs(gain - found.value) <= found.gap else found
    shortfall = over(found.gap, found.tolerance)
    value = found.value + objective.constant
    blend = [(1.0, found.policy)]
    return Answer(blend, value, found.gap, found.tolerance, shortfall, values=found.values)


def _with_own_values(lowered: Lowered, found: Solution) -> Solution:
    """After a rough solve, the middle of the bounds is not close enough to the policy's value."""
    process, cost = lowered.process, lowered.objective.per_pair(found.policy)
    values = process.values(found.policy, cost, precision=1e-12)
    if lowered.model.average:
        return replace(found, values=values, value=process.visits(found.policy).total(cost))
    starts = process.initial > 0
    value = inner(process.initial[starts], values[: len(starts)][starts])
    return replace(found, values=values, value=value)


def by_multipliers(lowered: Lowered, accuracy: Accuracy) -> Answer:
    lagrangian, start = lowered.lagrangian(accuracy), lowered.start
    lagrangian.values, lagrangian.policy = start.values, start.policy
    lagrangian.occupancy = start.occupancy
    try:
        answer = solve_constrained(lagrangian, start.multipliers)
    except InfeasibleProgramError:
        raise infeasibility(lowered, accuracy) from None
    start.values, start.policy = lagrangian.values, lagrangian.policy
    start.occupancy, start.multipliers = lagrangian.occupancy, answer.multipliers
    return answer


def by_solver(
    lowered: Lowered, accuracy: Accuracy, solver: str = "CLARABEL", options: Any = None
) -> Answer | Solved:
    from thermo_mdp.programs import charged_conic, conic, conic_duality

    statement = lowered.statement
    module = charged_conic if statement.is_charged else conic
    charges = (term for term in statement.weighted if term.is_charged)
    if statement.kinked or not all(term.measures for term in charges):
        module = conic_duality
    for rows in lowered.claimed:
        check_conic_form(rows, np.random.default_rng(0))
    result: Answer | Solved = module.by_cvxpy(lowered, accuracy, solver, options or {})
    return result


def solved(lowered: Lowered, found: Answer | Solved) -> Solved:
    return found if isinstance(found, Solved) else Solved(lowered.policy(found.blend), found)


def _or_clarabel(found: Solved, lowered: Lowered, accuracy: Accuracy) -> Solved:
    """The better of the two, if the first falls short and CVXPY can state the program."""
    statement = lowered.statement
    has_forms = all(rows.cvxpy for rows in lowered.claimed)
    if (
        found.answer.met
        or accuracy.expired
        or statement.structure.sensor is not None
        or not has_forms
    ):
        return found
    try:
        other = solved(lowered, by_solver(lowered, accuracy))
    except (SolverError, TooLargeError):
        return found
    is_better = other.answer.shortfall < found.answer.shortfall
    return replace(other, route="clarabel") if is_better else found


def by_iteration_or_clarabel(lowered: Lowered, accuracy: Accuracy, **options: Any) -> Solved:
    return _or_clarabel(by_forward_backward(lowered, accuracy, **options), lowered, accuracy)


def by_descent_or_clarabel(lowered: Lowered, accuracy: Accuracy) -> Solved:
    """Clarabel soon takes over a small or narrow program; on any other it would not end."""
    rounds, is_small = descents(lowered, accuracy), len(lowered.objective.cost) <= SMALL_FOR_CONES
    try:
        if (found := next(rounds)).answer.met:
            return found
        if _is_narrow(lowered.process):
            is_small = True
        else:
            found = next(rounds, found)
        if is_small and (found := _or_clarabel(found, lowered, accuracy)).answer.met:
            return found
        return min([found, *rounds], key=lambda each: each.answer.shortfall)
    except NoGradientError:
        return replace(solved(lowered, by_solver(lowered, accuracy)), route="clarabel")


def _is_narrow(process: Process) -> bool:
    """Whether its factorisations stay sparse. Such a chain is also where descent is slowest."""
    return isinstance(process, Stationary) and process.workspace.is_narrow


def is_one_ratio(statement: Statement) -> bool:
    objective, *limits = statement.expressions
    is_alone = len(statement.ratios(objective)) == 1 and not statement.forms(objective)
    return is_alone and not any(statement.ratios(each) for each in limits)


def _is_soft(statement: Statement) -> bool:
    return statement.is_curved or any(map(statement.temperature, statement.expressions))


def _is_todorov(statement: Statement) -> bool:
    model = statement.model
    return model.criterion == "first exit" and model.deterministic and _is_soft(statement)


# The first that accepts a statement is used.
ROUTES = (
    Route(
        "clarabel",
        "{kinked} is not smooth, so the program falls back to its CVXPY form",
        lambda statement: bool(statement.kinked),
        by_solver,
    ),
    Route(
        "descent",
        "a smooth cost on the whole occupancy is convex, so quasi-Newton steps on the policy reach "
        "the optimum, and its tangent certifies that; Clarabel takes over if a small one stalls",
        lambda statement: statement.is_charged and not statement.is_informational,
        by_descent_or_clarabel,
    ),
    Route(
        "enumeration",
        "a concave objective is least at a deterministic policy or, if constrained, between two",
        lambda statement: statement.is_charged and statement.shape == "concave",
        by_enumeration,
    ),
    Route(
        "forward-backward",
        "the iteration is faster than a conic solver, and its tangent certifies the optimum; "
        "Clarabel takes over if that falls short",
        lambda statement: statement.is_charged and statement.shape == "convex",
        by_iteration_or_clarabel,
        ("starts", "seed"),
    ),
    Route(
        "forward-backward",
        "each pass lowers the objective; the best stationary point from several starts is kept",
        lambda statement: statement.is_charged,
        by_forward_backward,
        ("starts", "seed"),
    ),
    Route(
        "two-point",
        "the objective is one information ratio, whose optimum mixes two policies that each "
        "minimise regret less a price on gain",
        is_one_ratio,
        by_two_points,
    ),
    Route(
        "clarabel",
        "an information ratio stands in a constraint or beside other terms, which makes a conic "
        "program; its tangent at the answer gives the bound",
        lambda statement: statement.has_ratios,
        by_solver,
    ),
    Route(
        "multipliers",
        "for fixed multipliers the program is a soft Bellman equation, so Newton's method finds "
        "them; column generation takes over if the dual has a kink",
        lambda statement: bool(statement.constraints) and _is_soft(statement),
        by_multipliers,
    ),
    Route(
        "column-generation",
        "it is a linear program, whose optimum mixes a few deterministic policies, each found by "
        "a Bellman solve",
        lambda statement: bool(statement.constraints),
        by_multipliers,
    ),
    Route(
        "regularised-bellman",
        "the objective is a convex cost on each state's choice, so policy iteration applies, with "
        "Newton's method for each choice",
        lambda statement: statement.is_curved,
        by_bellman,
    ),
    Route(
        "todorov",
        "each action has one successor and nothing is discounted, so the soft Bellman equation "
        "is linear in exp(-value / temperature)",
        _is_todorov,
        by_bellman,
    ),
    Route(
        "soft-bellman",
        "the objective is a cost for each step plus a multiple of the policy's entropy",
        _is_soft,
        by_bellman,
    ),
    Route("bellman", "the objective is a cost for each step", lambda _: True, by_bellman),
)
