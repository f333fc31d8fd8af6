"""Programs with information ratios: the two-point route, and the check on any answer.

For every y, regret^2 / gain >= 2 y regret - y^2 gain, with equality at y = regret / gain. So the
tangent program at a policy has that policy's true values, and its optimum is a lower bound.
"""

from dataclasses import dataclass, replace

import numpy as np

from thermo_mdp.programs.infeasibility import infeasibility
from thermo_mdp.programs.lowered import Lowered, Quotient
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.constrained import solve_constrained
from thermo_solvers.functional import Functional, combined
from thermo_solvers.kernels import Floats, Mask, inner
from thermo_solvers.lagrangian import Answer, Column, InfeasibleProgramError, Lagrangian, bound_only
from thermo_solvers.loops import UnboundedLoopError
from thermo_solvers.process import Blend
from thermo_solvers.ratio import Mixture, Vertex, least_ratio_over, significant

ORACLE_RELATIVE = 1e-10
MOST_VERTICES = 200
STEEP = 1e4  # times the natural slope


def tangent_program(lowered: Lowered, blend: Blend, accuracy: Accuracy) -> tuple[Lagrangian, Mask]:
    """Also gives which expressions are infinite under this policy. Those get a steep tangent."""
    occupancy, functionals = _occupancy(lowered, blend), []
    infinite = np.zeros(len(lowered.functionals), bool)
    for index, rest in enumerate(lowered.functionals):
        parts = [(1.0, rest)]
        for weight, regret, gain in lowered.quotients[index]:
            spent, gained = _total(regret, occupancy), _total(gain, occupancy)
            slope = spent / gained if gained > 0 else 0.0
            if spent and not gained > 0:
                slope = np.sign(spent) * STEEP * (regret.typical() or 1.0) / (gain.typical() or 1.0)
                infinite[index] = True
            parts += [(2 * weight * slope, regret), (-weight * slope**2, gain)]
        functionals.append(combined(parts))
    equality = lowered.statement.equality
    tangent = Lagrangian(lowered.process, functionals[0], functionals[1:], equality, accuracy)
    return tangent, infinite


def assess(lowered: Lowered, blend: Blend, dual: Column, accuracy: Accuracy) -> Answer:
    tangent, infinite = tangent_program(lowered, blend, accuracy)
    answer = tangent.assess(blend, dual)
    if not infinite.any():
        return answer
    value = np.inf if infinite[0] else answer.value
    violation = np.inf if infinite[1:].any() else answer.violation
    return replace(answer, value=value, gap=np.inf, shortfall=np.inf, violation=violation)


def by_two_points(lowered: Lowered, accuracy: Accuracy) -> Answer:
    """For an objective that is one ratio, under constraints that have none."""
    (quotient,) = lowered.quotients[0]
    search = _Search(lowered, quotient, accuracy)
    try:
        mixture = search.run()
    except InfeasibleProgramError:
        raise infeasibility(lowered, accuracy) from None
    shares, found = zip(*[(share, vertex.choice) for share, vertex in mixture.parts], strict=True)
    blend = found[0].answer.blend
    if len(found) > 1:
        occupancy = shares[0] * found[0].occupancy + shares[1] * found[1].occupancy
        blend = lowered.process.recover(occupancy, blend[0][1])
    multipliers, slack = np.zeros(len(lowered.constraints)), 0.0
    if 0 < mixture.ratio < np.inf:
        # The ratio's gradient is 4 * price times that of regret - price * gain.
        factor = 4 * mixture.price * quotient.weight
        multipliers = factor * search.multipliers[: len(multipliers)]
        slack = factor * search.rounding
    bound = quotient.weight * mixture.bound + lowered.objective.constant
    if bound == np.inf and all(each.answer.met for each in found):
        return Answer(blend, np.inf, 0.0, 0.0, 0.0, found[0].answer.violation, multipliers)
    return assess(lowered, blend, bound_only(bound, slack, multipliers), accuracy)


@dataclass(frozen=True, eq=False)
class _Found:
    answer: Answer
    occupancy: Floats


class _Search:
    """The two-point search, with a Bellman or constrained solve as its oracle."""

    def __init__(self, lowered: Lowered, quotient: Quotient, accuracy: Accuracy) -> None:
        self._lowered, self._accuracy = lowered, accuracy
        self._weight, self._regret, self._gain = quotient
        self._limits = list(lowered.constraints)
        self._calls, self.multipliers = 0, np.zeros(len(self._limits))
        self._affordable, self._too_dear = 0.0, np.inf  # prices of a nat
        self._latest: tuple[Floats | None, Floats | None] = None, None
        self.rounding = 0.0  # in the latest solve's bound
        if self._gain.constant < 0 or self._gain.cost.min(initial=0.0) < 0:
            self._limits.append(combined([(-1.0, self._gain)]))  # the ratio's domain

    def run(self) -> Mixture[_Found]:
        safest = self._oracle(1.0, 0.0)
        if safest.regret < 0:
            # Only its square counts: cancel it if some policy errs the other way, or turn it round.
            below, self._regret = safest, combined([(-1.0, self._regret)])
            self._limits.append(combined([(-1.0, self._regret)], below.regret))
            if (safest := self._oracle(1.0, 0.0)).regret < 0:
                share = below.regret / (below.regret + safest.regret)
                return Mixture([(1 - share, below), (share, safest)], 0.0, 0.0, 0.0)
        try:
            return least_ratio_over(self._oracle, safest, self._is_enough)
        except UnboundedLoopError:
            # No optimum has over twice the least regret, which keeps a policy from looping on.
            self._limits.append(combined([(1.0, self._regret)], -2 * safest.regret))
            return least_ratio_over(self._oracle, safest, self._is_enough)

    def _oracle(self, on_regret: float, on_gain: float) -> Vertex[_Found]:
        lowered, self._calls, price = self._lowered, self._calls + 1, None
        if on_regret and on_gain >= self._too_dear:
            on_gain = price = (self._affordable + self._too_dear) / 2
        added = len(self._limits) - len(lowered.constraints)
        equality = lowered.statement.equality + [False] * added
        objective = combined([(on_regret, self._regret), (-on_gain, self._gain)])
        accuracy = Accuracy(relative=ORACLE_RELATIVE, deadline=self._accuracy.deadline)
        program = Lagrangian(lowered.process, objective, self._limits, equality, accuracy)
        program.values, program.occupancy = self._latest
        answer = solve_constrained(program)
        if on_regret and on_gain and answer.gap == np.inf and not self._is_spent:
            # At this price the best runs are too long to evaluate.
            self._too_dear = on_gain
            return self._oracle(on_regret, on_gain)
        self._latest = program.values, program.occupancy
        self._affordable = max(self._affordable, on_regret * on_gain)
        self.rounding = min(answer.gap, answer.tolerance)
        occupancy, self.multipliers = program.occupancy, answer.multipliers
        if self._limits or occupancy is None:
            occupancy = _occupancy(lowered, answer.blend)
        regret, gain = _total(self._regret, occupancy), _total(self._gain, occupancy)
        return Vertex(_Found(answer, occupancy), regret, gain, answer.gap, price)

    def _is_enough(self, ratio: float, bound: float) -> bool:
        aim = (self._accuracy.absolute or np.inf) / self._weight
        is_close = ratio - bound <= min(aim, self._accuracy.relative * ratio) / 100
        return is_close or self._is_spent

    @property
    def _is_spent(self) -> bool:
        return self._accuracy.expired or self._calls > MOST_VERTICES


def _occupancy(lowered: Lowered, blend: Blend) -> Floats:
    visits = lowered.process.visits
    return np.asarray(sum(share * visits(policy).occupancy for share, policy in blend))


def _total(functional: Functional, occupancy: Floats) -> float:
    size = inner(occupancy, np.abs(functional.cost)) + abs(functional.constant)
    return significant(inner(occupancy, functional.cost) + functional.constant, size)
