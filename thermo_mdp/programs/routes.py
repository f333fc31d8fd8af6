"""From the structure of a program to the solver that suits it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from thermo_mdp.errors import SolverError, TooLargeError
from thermo_mdp.programs.charged_routes import by_enumeration, by_forward_backward
from thermo_mdp.programs.infeasibility import infeasibility
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.ratios import by_two_points
from thermo_mdp.programs.result import Solved
from thermo_mdp.programs.statement import Statement
from thermo_solvers.accuracy import DEFAULT_RELATIVE, Accuracy, Solution
from thermo_solvers.constrained import solve_constrained
from thermo_solvers.kernels import inner
from thermo_solvers.lagrangian import Answer, InfeasibleProgramError, over
from thermo_solvers.refinement import optimise


@dataclass(frozen=True)
class Route:
    name: str
    reason: str
    accepts: Callable[[Statement], bool]
    solve: Callable[..., Answer | Solved]  # of a `Lowered`, an `Accuracy` and any options
    options: tuple[str, ...] = ()


def by_bellman(lowered: Lowered, accuracy: Accuracy) -> Answer:
    objective = lowered.objective
    found = optimise(lowered.process, objective.cost, objective.temperature, accuracy)
    is_loose = found.gap > 20 * DEFAULT_RELATIVE * abs(found.value) and accuracy.absolute
    if is_loose or found.gap > found.tolerance:
        found = _with_own_values(lowered, found)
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
    try:
        return solve_constrained(lowered.lagrangian(accuracy))
    except InfeasibleProgramError:
        raise infeasibility(lowered, accuracy) from None


def by_solver(
    lowered: Lowered, accuracy: Accuracy, solver: str = "CLARABEL", options: Any = None
) -> Answer | Solved:
    from thermo_mdp.programs import charged_conic, conic

    module = charged_conic if lowered.statement.is_charged else conic
    result: Answer | Solved = module.by_cvxpy(lowered, accuracy, solver, options or {})
    return result


def by_iteration_or_clarabel(lowered: Lowered, accuracy: Accuracy, **options: Any) -> Solved:
    found = by_forward_backward(lowered, accuracy, **options)
    if found.answer.met or accuracy.expired or lowered.statement.structure.sensor is not None:
        return found
    try:
        other = by_solver(lowered, accuracy)
    except (SolverError, TooLargeError):
        return found
    assert isinstance(other, Solved)
    return (
        replace(other, route="clarabel")
        if other.answer.shortfall < found.answer.shortfall
        else found
    )


def is_one_ratio(statement: Statement) -> bool:
    objective, *limits = statement.expressions
    is_alone = len(statement.ratios(objective)) == 1 and not statement.forms(objective)
    return is_alone and not any(statement.ratios(each) for each in limits)


def _is_soft(statement: Statement) -> bool:
    return any(statement.temperature(each) for each in statement.expressions)


def _is_todorov(statement: Statement) -> bool:
    model = statement.model
    return model.criterion == "first exit" and model.deterministic and _is_soft(statement)


# The first that accepts a statement is used.
ROUTES = (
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
