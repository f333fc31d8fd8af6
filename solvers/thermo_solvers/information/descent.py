"""Descent on the policy itself, for any smooth program; constraints by an augmented Lagrangian.

A point holds the square roots of the choices, so that no step can leave the simplex.
"""

from dataclasses import dataclass

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.discounted import Discounted
from thermo_solvers.dynamics import normalised, spread, state_sums
from thermo_solvers.information.program import NoGradientError, Program
from thermo_solvers.information.quasi_newton import Point, minimise
from thermo_solvers.kernels import Floats, inner
from thermo_solvers.minima import soft_minima
from thermo_solvers.process import ROUGH

RARE = 1e-6  # a choice this unlikely hardly shows in the value
UNVISITED = 1e-9
REACH = 0.5  # of one step, in any coordinate
MOST_STEPS, MOST_ROUNDS, SETTLING_STEPS = 1000, 25, 8
MOST_UPDATES = 40
ROUGHEST, SHARPEST = 1e-7, 1e-12


@dataclass(frozen=True, eq=False)
class Slope:
    choices: Floats
    totals: Floats
    multipliers: Floats  # at which the Lagrangian has the same gradient
    advantages: Floats
    mass: Floats  # of each choice's row
    regret: float  # what the best choice in each row would save, to first order


class Descent:
    def __init__(
        self, program: Program, accuracy: Accuracy, sizes: Floats, least: float,
        is_rough: bool = False, is_convex: bool = False,
    ) -> None:  # fmt: skip
        """``sizes`` are the totals' scales. No choice falls below ``least``.

        If ``is_rough``, policies are evaluated only as sharply as the latest gain calls for. If
        ``is_convex``, the regret allows for the curvature that each row has.
        """
        is_rough = is_rough and isinstance(program.process, Discounted)
        self._is_rough, self._is_convex, self._heat = is_rough, is_convex, 0.0
        self.occupancy: Floats | None = None
        self._values: Floats | None = None
        self._precision, self._latest = ROUGHEST if is_rough else SHARPEST, np.inf
        self.most_sweeps = np.inf
        self._program, self._accuracy, self._least, self._sizes = program, accuracy, least, sizes
        self._first, self._equality = program.first, np.array(program.equality, bool)
        self._rows = np.flatnonzero(self._first[1:] > self._first[:-1])
        self.multipliers = np.zeros(len(self._equality))
        self._penalties = 10 * sizes[0] / sizes[1:] ** 2
        self._curvature, self.sweeps = 1.0, 0

    def solve(self, choices: Floats, tolerances: Floats, least_gain: float = 0.0) -> Slope:
        """Until the regret and each violation are within tolerance, or progress stops."""
        worst, aim = np.inf, 1e-3 * self._sizes[0] if len(self._equality) else 0.0
        for _ in range(MOST_UPDATES):
            slope = self._descend(choices, max(aim, tolerances[0]), least_gain)
            # This also asks that a constraint with a price be tight.
            errors = np.abs(slope.multipliers - self.multipliers) / self._penalties
            worth = np.abs(slope.multipliers) * errors / tolerances[0]
            error = np.maximum(errors / tolerances[1:], worth).max(initial=0.0)
            choices, self.multipliers = slope.choices, slope.multipliers
            if (error <= 1 and aim <= tolerances[0]) or self._is_spent:
                break
            if error > max(worst / 4, 1):
                self._penalties = np.minimum(
                    4 * self._penalties, 1e8 * self._sizes[0] / self._sizes[1:] ** 2
                )
            worst, aim = error, aim / 10
        return slope

    @property
    def _is_spent(self) -> bool:
        return self.sweeps >= self.most_sweeps or self._accuracy.expired

    def _descend(self, choices: Floats, tolerance: float, least_gain: float) -> Slope:
        priced = self._program.priced(self.multipliers)
        total = priced.totals[0]
        self._curvature = max(priced.curvature(total), 1e-3 * total.functional.typical(), 1e-200)
        if self._is_convex and (heat := total.functional.heat):
            # A violation is of first order in the policy's error, and this regret of second.
            self._heat, tolerance = heat, tolerance / (1000 if len(self._equality) else 1)
        point, before = self._evaluate(np.sqrt(choices)), np.inf
        for _ in range(MOST_ROUNDS):
            steps = int(min(MOST_STEPS, max(self.most_sweeps - self.sweeps, 30)))
            point = minimise(
                self._within_domain, point, tolerance / 2, steps, self._accuracy, least_gain, REACH
            )
            point = self._settled(point, tolerance)
            is_stuck = before - point.value < max(least_gain, 1e-14 * point.size)
            if point.found.regret <= tolerance or is_stuck or self._is_spent:
                break
            before, point = point.value, self._revived(point, tolerance)
        return point.found

    def _settled(self, point: Point[Slope], tolerance: float) -> Point[Slope]:
        """Mirror steps on the rare choices, whose ratios set the gradient but not the value."""
        for _ in range(SETTLING_STEPS):
            slope = point.found
            if slope.regret <= tolerance:
                break
            logs = np.log(slope.choices) - (slope.advantages / self._curvature).clip(-200, 200)
            is_unvisited = slope.mass < 10 * UNVISITED
            stepped = np.where(is_unvisited, np.exp(logs), np.minimum(np.exp(logs), RARE))
            choices = np.where(is_unvisited | (slope.choices < RARE), stepped, slope.choices)
            point = self._evaluate(np.sqrt(normalised(self._first, choices)))
        return point

    def _revived(self, point: Point[Slope], tolerance: float) -> Point[Slope]:
        slope = point.found
        wanted = (-slope.advantages * slope.mass > tolerance / len(self._rows)) & (
            slope.choices < 1e-3
        )
        if not wanted.any():
            return point
        # One factor for all keeps their ratios, where that lifts each of them enough.
        lifted = np.maximum(slope.choices * 1e-3 / slope.choices[wanted].max(), RARE)
        return self._evaluate(
            np.sqrt(normalised(self._first, np.where(wanted, lifted, slope.choices)))
        )

    def _within_domain(self, roots: Floats) -> Point[Slope] | None:
        try:
            return self._evaluate(roots)
        except NoGradientError:
            return None

    def _evaluate(self, roots: Floats) -> Point[Slope]:
        program, first, self.sweeps = self._program, self._first, self.sweeps + 1
        squares = roots * roots + self._least
        norms = spread(first, state_sums(first, squares))
        policy = program.policy(choices := squares / norms)
        process, precision = program.process, self._precision
        occupancy = process.visits(policy, self.occupancy, precision).occupancy
        gradients, constants = program.gradients(policy, occupancy)
        totals = constants + [inner(occupancy, each) for each in gradients]
        prices = self.multipliers + self._penalties * totals[1:]
        prices = np.where(self._equality, prices, np.maximum(prices, 0))
        excess = (prices - self.multipliers) / self._penalties
        value = totals[0] + excess @ (prices + self.multipliers) / 2
        cost = sum(
            (price * each for price, each in zip(prices, gradients[1:], strict=True)), gradients[0]
        )
        nodes = program.process.first
        visits = spread(nodes, state_sums(nodes, occupancy) + 1e-200)
        mass = program.gathered(visits)
        if self._is_rough:
            assert isinstance(process, Discounted)
            self._values = process.values(policy, cost, 1e-5 * precision**0.5, self._values)
            self.occupancy, q = occupancy, cost + process.lookahead(self._values)
        else:
            q = process.action_values(policy, cost)
        advantages = q if program.tie is None else program.gathered(visits * q) / mass
        advantages -= spread(first, state_sums(first, choices * advantages))
        pull = mass * advantages
        regret = -float(np.minimum.reduceat(pull, first[self._rows]).sum()) if len(pull) else 0.0
        scaling = norms / ((mass + UNVISITED) * (4 * self._curvature + 2 * np.abs(advantages)))
        size = abs(totals[0]) + self._sizes[0] + np.abs(prices) @ self._sizes[1:]
        residual = inner(choices, np.abs(pull))
        if self._heat:
            residual = regret = self._soft_regret(choices, advantages, mass)
        slope = Slope(choices, totals, prices, advantages, mass, regret)
        if self._is_rough:
            self._precision = min(max(1e-3 * abs(self._latest - value) / size, SHARPEST), precision)
            size *= max(precision / 1e-13, 1.0) if precision > ROUGH else 1.0
        self._latest = value
        return Point(roots, value, size, 2 * roots * pull / norms, scaling, residual, slope)

    def _soft_regret(self, choices: Floats, advantages: Floats, mass: Floats) -> float:
        """What a soft backup would save."""
        least, q = np.empty(len(self._first) - 1), advantages - self._heat * np.log(choices)
        soft_minima(self._first, 0, len(least), q, self._heat, least)
        return -inner(mass[self._first[self._rows]], least[self._rows])
