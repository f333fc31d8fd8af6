"""The general route for costs on the whole occupancy, and for those with kinks.

The policy is evaluated by the terms themselves. The bound is a tangent's, where that is close
enough. Otherwise it is the conic dual's, less what its residual could hide.
"""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from thermo_mdp.errors import SolverError
from thermo_mdp.models.usage import usages
from thermo_mdp.policies import Policy
from thermo_mdp.programs.charged import Charged
from thermo_mdp.programs.charged_conic import convex, stated
from thermo_mdp.programs.conic_solver import CONIC_RELATIVE, call_solver
from thermo_mdp.programs.infeasibility import check_feasible, out_of_reach
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.result import Solved
from thermo_mdp.programs.statement import Statement
from thermo_mdp.terms import Constraint, Minimize
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.dynamics import normalised, spread
from thermo_solvers.first_exit import FirstExit
from thermo_solvers.information.bounds import tangent_bound
from thermo_solvers.information.program import NoGradientError
from thermo_solvers.kernels import Floats, inner
from thermo_solvers.lagrangian import Answer, verdict

FROM_THE_DUAL = (
    "The bound is the conic solver's dual, with its residual charged at the size of its solution."
)


def by_cvxpy(lowered: Lowered, accuracy: Accuracy, solver: str, options: dict[str, Any]) -> Solved:
    statement = lowered.statement
    check_feasible(statement, accuracy)
    charged = convex(lowered)
    process, source = charged.program.process, _source(charged)
    pairs = np.flatnonzero(process.support() if source is None else _usable(charged))
    unit = process.mean_mass()
    program = charged.program
    steps = [each.functional.typical() + program.log_weight(each) for each in program.totals]
    sizes, mass = np.where(steps, steps, 1.0), cp.Variable(len(pairs), nonneg=True)
    totals, flow = stated(charged, mass, pairs, 1 / unit, source)
    try:
        found = call_solver(
            totals, sizes, statement.equality, flow, mass, solver, options, accuracy
        )
    except SolverError:
        _find_fault(lowered, accuracy)
        raise
    occupancy = np.zeros(process.first[-1])
    occupancy[pairs] = unit * found.mass
    tries: list[Solved] = []
    for noise in (1e-9, 0.0, 1e-6):
        choices = normalised(process.first, occupancy, process.default_policy(), noise * unit)
        if lowered.model.average:
            policy = lowered.policy(process.recover(occupancy, choices, noise * unit))
        else:
            policy = charged.policy(choices)
        judge = _Judge(statement, policy, found.multipliers, sizes, accuracy)
        if not statement.kinked and not tries:
            tries.append(
                Solved(policy, judge.against(_tangent(charged, choices, found.multipliers)))
            )
            if tries[0].answer.met:
                break
        bound = unit * found.bound - (0.0 if source is None else _worth(charged, choices, source))
        tries.append(Solved(policy, judge.against(bound), assumption=FROM_THE_DUAL))
        if tries[-1].answer.met:
            break
    return min(tries, key=lambda each: each.answer.shortfall)


class _Judge:
    def __init__(
        self, statement: Statement, policy: Policy, multipliers: Floats, steps: Floats,
        accuracy: Accuracy,
    ) -> None:  # fmt: skip
        used, self._multipliers = usages(statement.model, policy), multipliers
        values = {id(term): term.mean(used) for term in statement.weighted}
        parts = [
            [each.constant, *(weight * values[id(term)] for weight, term in each.parts if weight)]
            for each in statement.expressions
        ]
        self._totals, self._equality = np.array(list(map(sum, parts))), statement.equality
        mass = sum(share * usage.per_pair.sum() for share, usage in used)
        sizes = [np.abs(each[index == 0 :]).sum() for index, each in enumerate(parts)]
        scales = np.maximum(sizes, 0.01 * steps * max(mass, 1.0))
        self._tolerances = replace(accuracy, relative=CONIC_RELATIVE).on_totals(scales)

    def against(self, bound: float) -> Answer:
        return verdict(self._totals, self._equality, bound, self._multipliers, self._tolerances)


def _tangent(charged: Charged, choices: Floats, multipliers: Floats) -> float:
    first = charged.program.first
    try:
        near = normalised(first, choices + 1e-13, choices)
        return tangent_bound(charged.program.priced(multipliers), near)
    except NoGradientError:
        return -np.inf


def _source(charged: Charged) -> Floats | None:
    """Extra starts at all nodes, if the optimum is the same from each: it is then found at each."""
    statement, process = charged.lowered.statement, charged.program.process
    if statement.constraints or statement.is_charged or charged.model.average:
        return None
    counts = np.add.reduceat(np.append(_usable(charged), False), process.first[:-1])
    is_live = (np.diff(process.first) > 0) & (counts > 0)
    return np.asarray(is_live / max(is_live.sum(), 1))


def _usable(charged: Charged) -> Any:
    process = charged.program.process
    if isinstance(process, FirstExit):
        return process.sure_to_end[1]
    return np.ones(process.first[-1], bool)


def _worth(charged: Charged, choices: Floats, source: Floats) -> float:
    """The policy's value from the extra starts, which is at least the optimum's."""
    process, objective = charged.program.process, charged.program.totals[0].functional
    with np.errstate(invalid="ignore"):
        cost = np.where(
            spread(process.first, source > 0) & (choices > 0), objective.per_pair(choices), 0.0
        )
    return inner(source, np.where(source > 0, process.values(choices, cost), 0.0))


def _find_fault(lowered: Lowered, accuracy: Accuracy) -> None:
    """Raise if a constraint's own least value, under those before it, is too great."""
    statement, earlier = lowered.statement, list[Constraint]()
    for constraint in sorted(statement.constraints, key=lambda each: not statement.is_plain(each)):
        if not statement.is_plain(constraint):
            subject = constraint.excess - constraint.excess.constant
            memory = statement.structure.memory
            alone = Lowered(Statement(lowered.model, Minimize(subject), earlier, memory))
            least = by_cvxpy(alone, replace(accuracy, absolute=None), "CLARABEL", {}).answer
            if least.value - least.gap + constraint.excess.constant > 0:
                raise out_of_reach(constraint, earlier, least.value)
        earlier.append(constraint)
