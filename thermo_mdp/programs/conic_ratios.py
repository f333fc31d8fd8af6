"""The general route for programs with information ratios, checked by their tangents."""

from dataclasses import replace
from typing import Any

import numpy as np

from thermo_mdp.errors import InfeasibleError, SolverError
from thermo_mdp.programs.conic_solver import NOISE_LEVELS, bound_from, run_solver
from thermo_mdp.programs.infeasibility import check_feasible, out_of_reach
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.ratios import assess, by_two_points, tangent_program
from thermo_mdp.programs.routes import is_one_ratio
from thermo_mdp.programs.statement import Statement
from thermo_mdp.terms import Minimize
from thermo_solvers.accuracy import DEFAULT_RELATIVE, Accuracy
from thermo_solvers.constrained import solve_constrained
from thermo_solvers.lagrangian import (
    Answer,
    InfeasibleProgramError,
    Lagrangian,
    bound_only,
)
from thermo_solvers.loops import UnboundedLoopError


def with_ratios(
    lowered: Lowered, accuracy: Accuracy, solver: str, options: dict[str, Any]
) -> Answer:
    sharp, process, exact = replace(accuracy, relative=DEFAULT_RELATIVE), lowered.process, None
    if is_one_ratio(lowered.statement):
        exact = by_two_points(lowered, sharp)
        if exact.value == np.inf:
            return exact  # no policy gains anything, so there is no cone to search
    if not exact and (answer := _without_gains(lowered, sharp)):
        return answer
    try:
        occupancy, multipliers, unit = run_solver(
            lowered, lowered.lagrangian(accuracy), solver, options
        )
    except SolverError:
        _check_ratios_feasible(lowered, accuracy)
        raise
    answers: list[Answer] = []
    # The last try drops the noise on actions too, which matters where a gain is exactly zero.
    tries = [(occupancy, level) for level in (*NOISE_LEVELS, 0.0)]
    for mass, level in [*tries, (occupancy * (occupancy > 1e-6 * unit), 0.0)]:
        blend = process.recover(mass, process.default_policy(), level * unit)
        if mass is occupancy:
            try:
                dual = bound_from(
                    exact or solve_constrained(tangent_program(lowered, blend, sharp)[0])
                )
            except InfeasibleProgramError:
                _check_ratios_feasible(lowered, accuracy)
                raise InfeasibleError("No policy meets all the constraints together.") from None
            except UnboundedLoopError:
                dual = bound_only(-np.inf, 0.0, multipliers)
            if exact is None:  # on a tangent, a ratio's own multiplier is not unique
                dual = replace(dual, multipliers=multipliers)
        answers.append(assess(lowered, blend, dual, accuracy))
        if answers[-1].met:
            break
    return min(answers, key=lambda answer: answer.shortfall)


def _without_gains(lowered: Lowered, accuracy: Accuracy) -> Answer | None:
    """With no gain at all, a ratio only requires that there be no regret; its cone is too flat."""
    quotients = [each for own in lowered.quotients for each in own]
    if any(each.gain.constant or each.gain.cost.any() for each in quotients):
        return None
    limits = lowered.constraints + [each.regret for each in quotients]
    equality = lowered.statement.equality + [True] * len(quotients)
    try:
        answer = solve_constrained(
            Lagrangian(lowered.process, lowered.objective, limits, equality, accuracy)
        )
    except InfeasibleProgramError:
        raise InfeasibleError(
            "An information ratio has no gain under any policy, so it needs one with no regret, "
            "and none that meets the constraints has that."
        ) from None
    return replace(answer, multipliers=answer.multipliers[: len(lowered.constraints)])


def _check_ratios_feasible(lowered: Lowered, accuracy: Accuracy) -> None:
    """Raise if the constraints without a ratio clash, or leave no room for one that has."""
    statement = lowered.statement
    curved = [each for each in statement.constraints if statement.ratios(each.excess)]
    plain = [each for each in statement.constraints if each not in curved]
    check_feasible(statement, accuracy)
    for constraint in curved:
        subject = constraint.excess - constraint.excess.constant
        alone = Lowered(Statement(lowered.model, Minimize(subject), plain))
        least = with_ratios(alone, accuracy, "CLARABEL", {})
        if least.value - least.gap + constraint.excess.constant > 0:
            raise out_of_reach(constraint, plain, least.value)
