"""Forward-backward (Arimoto-Blahut) iteration, accelerated.

A backward pass finds the best policy for the references, and a forward pass the best references
for that policy. See Tanaka, Sandberg and Skoglund, "Finite state Markov
decision processes with transfer entropy costs". The plain update serves as the gradient step of a
quasi-Newton method.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.constrained import solve_constrained
from thermo_solvers.functional import Functional
from thermo_solvers.information.program import Program, Variational
from thermo_solvers.information.quasi_newton import Point, minimise
from thermo_solvers.kernels import Floats
from thermo_solvers.lagrangian import InfeasibleProgramError, Lagrangian

# Each action keeps this share in a reference, so that it can come back.
FLOOR = 1e-14
REVIVAL, MOST_REVIVALS = 1e-3, 30
MOST_STEPS = 2000


@dataclass(frozen=True, eq=False)
class Sweep:
    policy: Floats
    multipliers: Floats
    pooled: list[Floats]  # the occupancy, as each charge sees it
    savings: list[Floats]  # how much cheaper the best references make each entry


def can_alternate(program: Program) -> bool:
    """Whether the best policy for fixed references is the answer to Bellman equations."""
    weights = np.array([each.weights for each in program.totals])
    used = [charge for own, charge in zip(weights.T, program.charges, strict=True) if own.any()]
    is_plain = all(isinstance(each, Variational) and each.blurring is None for each in used)
    is_plain = is_plain and not any(each.functional.curved for each in program.totals)
    return is_plain and bool(used) and program.tie is None and weights.min() >= 0


class Alternation:
    """A point is all the charges' references, end to end. ``heat`` scales their weights."""

    def __init__(self, program: Program, accuracy: Accuracy, heat: float = 1.0) -> None:
        self._program, self._accuracy = program, accuracy
        weights = heat * np.array([each.weights for each in program.totals])
        used = np.flatnonzero(weights.any(axis=0)).tolist()
        self.charges = [
            each for index in used if isinstance(each := program.charges[index], Variational)
        ]
        self._weights = weights[:, used]
        self.temperatures = self._weights @ [each.log_weight for each in self.charges]
        self.temperatures += [each.functional.temperature for each in program.totals]
        examples = [charge.reference(np.ones(charge.pooling.shape)) for charge in self.charges]
        self._shapes = [each.shape for each in examples]
        self._ends = np.cumsum([0, *(each.size for each in examples)])
        self._ones, self.sweeps = np.ones(self._ends[-1]), 0
        self.multipliers = np.zeros(len(program.equality))
        self._values: Floats | None = None
        self._occupancy: Floats | None = None

    def pooled(self, policy: Floats) -> list[Floats]:
        self._occupancy = self._program.process.visits(policy, self._occupancy).occupancy
        return [charge.pooling.pool(self._occupancy) for charge in self.charges]

    def start(self, pooled: list[Floats], floor: float = FLOOR) -> Point[Sweep] | None:
        """None if no policy meets the constraints at these references."""
        return self._sweep(self._references(pooled, floor))

    def descend(
        self, point: Point[Sweep], tolerance: float, least_gain: float = 0.0,
        most_steps: int = MOST_STEPS,
    ) -> Point[Sweep]:  # fmt: skip
        for _ in range(MOST_REVIVALS):
            point = minimise(self._sweep, point, tolerance, most_steps, self._accuracy, least_gain)
            if point.residual <= tolerance or self._accuracy.expired or least_gain:
                break
            if (revived := self._revived(point)) is None:
                break
            point = revived
        return point

    def _sweep(self, references: Floats) -> Point[Sweep] | None:
        """The residual is what would be saved if all mass took the entry that saves the most.

        For one step that bounds the error. It is zero when no new marginal exceeds its reference.
        """
        costs, self.sweeps = self._costs(references), self.sweeps + 1
        if not all(np.isfinite(each).all() for each in costs) or not (best := self._respond(costs)):
            return None
        policy, value, size = best
        pooled, prices = self.pooled(policy), np.append(1, self.multipliers) @ self._weights
        least = self._costs(self._references(pooled, 0.0))
        savings = [old - new for old, new in zip(costs, least, strict=True)]
        residual = sum(
            price * float((own.sum(axis=-1) * saved.max(axis=-1)).sum())
            for price, own, saved in zip(prices, pooled, savings, strict=True)
        )
        step = references - self._references(pooled, FLOOR)
        found = Sweep(policy, self.multipliers, pooled, savings)
        return Point(references, value, size, step, self._ones, residual, found)

    def _revived(self, point: Point[Sweep]) -> Point[Sweep] | None:
        """An action with almost no share hardly moves the value, however much it is wanted."""
        for share in REVIVAL * 0.03 ** np.arange(4.0):
            lifted = []
            for own, saved in zip(point.found.pooled, point.found.savings, strict=True):
                lift = share * own.sum(axis=-1, keepdims=True)
                lifted.append(own + lift * (own < lift) * (saved > 0))
            trial = self.start(lifted)
            if trial is not None and trial.value <= point.value + 1e-14 * point.size:
                return trial
        return None

    def _references(self, pooled: list[Floats], floor: float) -> Floats:
        parts = [
            charge.reference(own + floor * own.sum(axis=-1, keepdims=True)).ravel()
            for own, charge in zip(pooled, self.charges, strict=True)
        ]
        return np.concatenate(parts)

    def _costs(self, references: Floats) -> list[Floats]:
        parts = zip(self.charges, pairwise(self._ends), self._shapes, strict=True)
        return [
            charge.cost(references[slice(*ends)].reshape(shape)) for charge, ends, shape in parts
        ]

    def _respond(self, costs: list[Floats]) -> tuple[Floats, float, float] | None:
        """The best policy, its value, and a size of which 1e-14 is that value's rounding."""
        functionals = []
        for total, weights, heat in zip(
            self._program.totals, self._weights, self.temperatures, strict=True
        ):
            cost = total.functional.cost.copy()
            for weight, charge, own in zip(weights, self.charges, costs, strict=True):
                if weight:
                    charge.pooling.add(weight, own, cost)
            functionals.append(Functional(cost, float(heat), total.functional.constant))
        if len(functionals) > 1:
            return self._respond_within_limits(functionals)
        (own_total,) = functionals
        sharp = Accuracy(relative=1e-13, deadline=self._accuracy.deadline)
        best = self._program.process.optimise(
            own_total.cost, own_total.temperature, sharp, self._values
        )
        self._values = best.values
        size = abs(best.value) + own_total.temperature + 1e13 * min(best.gap, best.tolerance)
        return best.policy, best.value + own_total.constant, size

    def _respond_within_limits(
        self, functionals: list[Functional]
    ) -> tuple[Floats, float, float] | None:
        sharp = replace(self._accuracy, absolute=None, relative=1e-10)
        process, equality = self._program.process, self._program.equality
        lagrangian = Lagrangian(process, functionals[0], functionals[1:], equality, sharp)
        try:
            answer = solve_constrained(lagrangian, self.multipliers)
        except InfeasibleProgramError:
            return None
        if (
            answer.shortfall > 1e3
            or len(answer.blend) > 1
            or not np.isfinite(answer.multipliers).all()
        ):
            return None
        self.multipliers = answer.multipliers
        value = lagrangian.best.bound if lagrangian.best else answer.value
        return answer.blend[0][1], value, 100 * (abs(value) + lagrangian.typical[0])
