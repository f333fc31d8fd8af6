"""A constrained program, its dual function, and the check on any answer to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.functional import Functional, combined
from thermo_solvers.kernels import Floats, inner
from thermo_solvers.loops import UnboundedLoopError
from thermo_solvers.process import Blend, Process, Visits, log_policy
from thermo_solvers.regularised.iteration import minimise

# Bellman solves inside a constrained one must be much sharper than its own tolerance.
SHARP = 1e-11
# A total that cancels to nothing is known only to this share of the sum of its parts' sizes.
CANCELLATION = 1e-10


@dataclass(frozen=True, eq=False)
class Column:
    """A policy that minimises the Lagrangian, or a ray along which it has no minimum."""

    multipliers: Floats
    policy: Floats
    totals: Floats  # the objective, then each constraint's excess; on a ray, their rates
    sizes: Floats  # the sum of the sizes of each total's parts
    bound: float  # the dual function, rounded down
    slack: float = 0.0  # how far it may have been rounded down
    precision: float = SHARP
    loop: UnboundedLoopError | None = None


def bound_only(bound: float, slack: float, multipliers: Floats) -> Column:
    """A bound that was found some other way."""
    return Column(multipliers, np.zeros(0), np.zeros(0), np.zeros(0), bound, slack)


@dataclass(frozen=True, eq=False)
class Answer:
    """A policy and what it is worth. ``shortfall`` is the worst of gap and violations, each over
    its tolerance."""

    blend: Blend
    value: float
    gap: float
    tolerance: float
    shortfall: float
    violation: float = 0.0
    multipliers: Floats = field(default_factory=lambda: np.zeros(0))
    values: Floats | None = None
    is_local: bool = False  # if so, ``shortfall`` is of stationarity, and ``gap`` may be wide

    @property
    def met(self) -> bool:
        return self.shortfall <= 1


def over(error: float, tolerance: float) -> float:
    """How many tolerances an error is."""
    if not (np.isfinite(error) and np.isfinite(tolerance)):
        return np.inf
    return float(error) / float(tolerance) if tolerance else np.inf if error else 0.0


def violations(excesses: ArrayLike, equality: ArrayLike) -> Floats:
    return np.where(equality, np.abs(excesses), np.maximum(excesses, 0))


def verdict(
    totals: Floats, equality: ArrayLike, bound: float, multipliers: Floats, tolerances: Floats,
    rounding: float = 0.0,
) -> Answer:  # fmt: skip
    """What a policy with this objective and these excesses is worth. It has no blend yet."""
    value, breaches = float(totals[0]), violations(totals[1:], equality)
    if not np.isfinite(totals).all():
        return Answer([], value, np.inf, 0.0, np.inf, np.inf, multipliers)
    # A violation can buy a value below the optimum, at the multiplier's price.
    bought = float(np.abs(multipliers[breaches > 0]) @ breaches[breaches > 0])
    gap = max(abs(value - bound), bought) + rounding
    shortfall, worst = max(map(over, [gap, *breaches], tolerances)), breaches.max(initial=0.0)
    return Answer([], value, gap, float(tolerances[0]), shortfall, float(worst), multipliers)


class InfeasibleProgramError(Exception):
    """Some mix of the constraints is violated by every policy."""


class Lagrangian:
    """Minimise ``objective`` while each constraint is at most zero or, if ``equality``, zero."""

    def __init__(
        self, process: Process, objective: Functional, constraints: Sequence[Functional],
        equality: Sequence[bool], accuracy: Accuracy,
    ) -> None:  # fmt: skip
        self.process, self.accuracy = process, accuracy
        self.functionals = [objective, *constraints]
        self.equality = np.array(equality, bool)
        self.temperatures = np.array([each.heat for each in self.functionals])
        self.constants = np.array([each.constant for each in self.functionals])
        self.typical = np.array([each.typical() for each in self.functionals])
        self.best: Column | None = None  # the one with the greatest bound on the objective
        self.occupancy: Floats | None = None  # of the latest column
        self.values: Floats | None = None  # where the next solve starts
        self.policy: Floats | None = None

    @property
    def natural(self) -> Floats:
        """Multipliers at which each constraint weighs about as much as the objective."""
        typical = np.where(self.typical > 0, self.typical, 1.0)
        return np.asarray(typical[0] / typical[1:])

    def minimise(
        self, multipliers: Floats, objective_weight: float = 1.0, precision: float = SHARP
    ) -> Column:
        """A column less than `SHARP` in ``precision`` can guide a step, but is no answer."""
        weights = np.append(objective_weight, multipliers)
        total = combined(list(zip(weights, self.functionals, strict=True)))
        accuracy = Accuracy(relative=precision, deadline=self.accuracy.deadline)
        start = self.values if objective_weight else None
        try:
            best = minimise(self.process, total, accuracy, start, self.policy)
        except UnboundedLoopError as loop:
            rates, sizes = self._totals(loop.policy, Visits(loop.ray))
            return Column(multipliers, loop.policy, rates, sizes, -np.inf, loop=loop)
        del total
        visits = self.process.visits(best.policy, self.occupancy, precision / 4)
        self.occupancy = visits.occupancy
        totals, sizes = self._totals(best.policy, visits)
        bound = best.bound + float(weights @ self.constants)
        slack = min(best.gap, best.tolerance)
        totals += self.constants
        column = Column(multipliers, best.policy, totals, sizes, bound, slack, precision)
        if objective_weight:
            if best.gap < np.inf:
                self.values, self.policy = best.values, best.policy
            is_usable = precision == SHARP and np.isfinite(totals).all()
            if is_usable and (self.best is None or bound > self.best.bound):
                self.best = column
        return column

    def measure(self, policy: Floats) -> Column:
        """Any policy as a column, which bounds nothing."""
        totals, sizes = self._totals(policy, self.process.visits(policy))
        return Column(np.zeros(len(self.equality)), policy, totals + self.constants, sizes, -np.inf)

    def tolerances(self, totals: Floats, sizes: Floats, slack: float = 0.0) -> Floats:
        """On the gap, then on each violation. By default each follows its own units."""
        if self.accuracy.absolute is not None:
            return np.full(len(totals), self.accuracy.absolute)
        scales = np.abs(totals - self.constants)
        scales[1:] = np.maximum(scales[1:], np.abs(self.constants[1:]))
        # A limit of zero that a soft policy can only approach is met to a share of one step.
        floors = self.accuracy.relative / 1e-8 * CANCELLATION * np.maximum(sizes, self.typical)
        result = np.maximum(self.accuracy.relative * scales, floors)
        result[0] = max(result[0], 4 * slack)
        if self.typical[0]:
            result[1:] = np.maximum(np.minimum(result[1:], result[0]), floors[1:])
        return np.asarray(np.maximum(result, 1e-300))

    def answer(self, column: Column) -> Answer:
        """The column's own policy, against its own bound."""
        return self._judged([(1.0, column.policy)], column.totals, column.sizes, column)

    def assess(self, blend: Blend, dual: Column) -> Answer:
        """Evaluate any policy afresh, against the bound from ``dual``."""
        totals, sizes = self.constants.copy(), np.zeros(len(self.constants))
        for share, policy in blend:
            own, own_sizes = self._totals(policy, self.process.visits(policy, self.occupancy))
            totals += share * own
            sizes += share * own_sizes
        return self._judged(blend, totals, sizes, dual)

    def _judged(self, blend: Blend, totals: Floats, sizes: Floats, dual: Column) -> Answer:
        with np.errstate(invalid="ignore"):
            tolerances = self.tolerances(totals, sizes, dual.slack)
        rounding = 1e-14 * float(sizes[0])
        answer = verdict(totals, self.equality, dual.bound, dual.multipliers, tolerances, rounding)
        return replace(answer, blend=blend)

    def _totals(self, policy: Floats, visits: Visits) -> tuple[Floats, Floats]:
        if visits.endless is not None or not visits.reliable:
            return np.full(len(self.constants), np.inf), np.zeros(len(self.constants))
        weights = [each.temperature for each in self.functionals]
        entropy = -visits.total(log_policy(policy)) if any(weights) else 0.0
        totals = [visits.total(each.cost) for each in self.functionals]
        sizes = [inner(visits.occupancy, np.abs(each.cost)) for each in self.functionals]
        charge = np.array([weight and weight * entropy for weight in weights], float)
        charge -= [
            visits.total(each.curved_cost(policy)) if each.curved else 0.0
            for each in self.functionals
        ]
        least = 1e-3 * self.typical * visits.occupancy.sum()
        return np.array(totals) - charge, np.maximum(sizes + np.abs(charge), least)
