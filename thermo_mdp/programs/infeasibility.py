"""Saying which constraint cannot be met, and what could be."""

import numpy as np

from thermo_mdp.errors import InfeasibleError
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.statement import Statement
from thermo_mdp.terms import Constraint, Minimize
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.columns import ColumnGeneration
from thermo_solvers.constrained import solve_constrained
from thermo_solvers.functional import Functional
from thermo_solvers.lagrangian import InfeasibleProgramError, Lagrangian
from thermo_solvers.loops import UnboundedLoopError


def infeasibility(lowered: Lowered, accuracy: Accuracy) -> InfeasibleError:
    """Name a constraint that fails alone, or else the first that fails with those before it."""
    count = len(lowered.constraints)
    trials = [[index] for index in range(count)] + [list(range(n)) for n in range(2, count)]
    *others, index = next(
        (trial for trial in trials if count > 1 and _is_infeasible(lowered, trial, accuracy)),
        range(count),
    )
    constraint, excess = lowered.statement.constraints[index], lowered.constraints[index]
    if excess.curved:
        least = _least(lowered, excess, others, accuracy)
        earlier = [lowered.statement.constraints[other] for other in others]
        return out_of_reach(constraint, earlier, least - constraint.excess.constant)
    least, greatest = span(lowered, excess, others, accuracy, constraint.relation == "==")
    if constraint.relation == ">=":
        least, greatest = -greatest, -least
    low, high = least + constraint.right.constant, greatest + constraint.right.constant
    subject = constraint.left - (constraint.right - constraint.right.constant)
    given = " and ".join(repr(lowered.statement.constraints[other]) for other in others)
    return InfeasibleError(
        f"No policy meets {constraint!r}{given and f' together with {given}'}. "
        f"{'Under the latter, ' if given else ''}{subject!r} stays in the range "
        f"{low:.9g} to {high:.9g}.",
        (low, high),
    )


def span(
    lowered: Lowered,
    total: Functional,
    constraints: list[int],
    accuracy: Accuracy,
    needs_both: bool = True,
) -> tuple[float, float]:
    """The least and the greatest that a total can be, under these constraints."""
    # A convex total is greatest at a deterministic policy, where ln(policy) is zero. Under other
    # constraints that is only an upper bound.
    opposite = Functional(-total.cost, 0, -total.constant)
    # Leaving out the slowest constraints keeps it a bound, at the end that matters less.
    quick = [each for each in constraints if needs_both or not lowered.constraints[each].curved]
    least = _least(lowered, total, constraints, accuracy)
    return least, -_least(lowered, opposite, quick, accuracy)


def out_of_reach(constraint: Constraint, others: list[Constraint], least: float) -> InfeasibleError:
    """``least`` bounds the terms of the constraint's excess, under the others."""
    subject = constraint.excess - constraint.excess.constant
    side = "least"
    reachable = least, np.inf
    if constraint.relation == ">=":
        subject, side, least, reachable = -subject, "most", -least, (-np.inf, -least)
    given = " and ".join(map(repr, others))
    return InfeasibleError(
        f"No policy meets {constraint!r}{given and f' together with {given}'}. "
        f"{subject!r} is at {side} {least:.7g}.",
        reachable,
    )


def check_feasible(statement: Statement, accuracy: Accuracy) -> None:
    """Raise if the constraints that are sums over steps cannot be met, whatever the others."""
    plain = list(filter(statement.is_plain, statement.constraints))
    if plain:
        lowered = Lowered(Statement(statement.model, Minimize(0), plain))
        if _is_infeasible(lowered, list(range(len(plain))), accuracy):
            raise infeasibility(lowered, accuracy)


def _program(
    lowered: Lowered, objective: Functional, indices: list[int], accuracy: Accuracy
) -> Lagrangian:
    constraints = [lowered.constraints[index] for index in indices]
    equality = [lowered.statement.equality[index] for index in indices]
    return Lagrangian(lowered.process, objective, constraints, equality, accuracy)


def _is_infeasible(lowered: Lowered, indices: list[int], accuracy: Accuracy) -> bool:
    try:
        ColumnGeneration(_program(lowered, lowered.objective, indices, accuracy)).find_feasible()
    except InfeasibleProgramError:
        return True
    return False


def _least(
    lowered: Lowered, objective: Functional, indices: list[int], accuracy: Accuracy
) -> float:
    program = _program(lowered, objective, indices, accuracy)
    try:
        answer = solve_constrained(program)
    except UnboundedLoopError:
        return -np.inf
    if answer.met:
        return answer.value if abs(answer.value) > answer.gap else 0.0
    return program.best.bound if program.best else -np.inf
