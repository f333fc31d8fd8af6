"""The best stationary point of a program, from several starts.

The uniform start alone is a trap: it keeps a symmetry, or lies where no action matters.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.dynamics import normalised, uniform
from thermo_solvers.information.alternation import FLOOR, Alternation, Sweep, can_alternate
from thermo_solvers.information.descent import Descent
from thermo_solvers.information.program import Program
from thermo_solvers.information.quasi_newton import Point
from thermo_solvers.kernels import Floats, Indices
from thermo_solvers.lagrangian import violations
from thermo_solvers.refinement import optimise

DEFAULT_STARTS = 40
# By default no new start is made after this many visits to a transition: a few seconds.
DEFAULT_WORK = 700_000_000
SWEEP_WORK = 15_000  # what a sweep costs, however small
SMALL_WORK = 100_000
MOST_CONSTANTS = 6
ROUGH = 3e-5  # of the objective's size: enough to rank the starts


@dataclass(frozen=True, eq=False)
class Local:
    choices: Floats
    multipliers: Floats
    residual: float


@dataclass(frozen=True, eq=False)
class Search:
    program: Program
    accuracy: Accuracy
    actions: Indices  # of each choice
    work: int  # of one sweep
    least: float  # no choice is less likely
    starts: int | None
    rng: np.random.Generator

    def best(self) -> Local:
        if not self.program.equality and can_alternate(self.program):
            return self._by_alternation()
        return self._by_descent()

    def shortfall(self, local: Local) -> float:
        totals, sizes = self.program.measure(local.choices)
        breaches = violations(totals[1:], self.program.equality)
        return float((np.append(local.residual, breaches) / self.accuracy.on_totals(sizes)).max())

    def polished(self, choices: Floats, multipliers: Floats) -> Local:
        descent = Descent(self.program, self.accuracy, self.sizes(choices), self.least)
        descent.multipliers = multipliers
        slope = descent.solve(choices, self._aims(choices))
        return Local(slope.choices, slope.multipliers, slope.regret)

    def mirrored(self, choices: Floats, steps: int) -> Floats:
        """Mirror descent, which is slow but also mends the choices where a run hardly ever goes."""
        program = self.program
        heat = program.curvature(program.totals[0])
        for _ in range(min(steps, DEFAULT_WORK // (self.work + 1) + 1) if heat else 0):
            (gradient,), _ = program.gradients(choices, program.process.visits(choices).occupancy)
            cost = gradient - heat * np.log(choices)
            choices = program.process.optimise(cost, heat, Accuracy(relative=1e-12)).policy
            choices = normalised(program.first, choices + self.least)
            if self.accuracy.expired:
                break
        return choices

    def sizes(self, choices: Floats) -> Floats:
        return self.program.measure(choices)[1]

    def _aims(self, choices: Floats) -> Floats:
        """On a small program, going well past a default tolerance costs little."""
        is_small = self.work < SMALL_WORK and self.accuracy.absolute is None
        return self.accuracy.on_totals(self.sizes(choices)) / (1000 if is_small else 2)

    def _goes_on(self, started: int, sweeps: int) -> bool:
        if self.starts is not None:
            return started < self.starts and not self.accuracy.expired
        is_cheap = sweeps * (self.work + SWEEP_WORK) < DEFAULT_WORK
        return started < DEFAULT_STARTS and is_cheap and not self.accuracy.expired

    def _by_alternation(self) -> Local:
        alternation = Alternation(self.program, self.accuracy)
        best = self._by_continuation(alternation)
        fresh, started = self._plain_starts([each.shape for each in best.found.pooled]), 1
        while self._goes_on(started, alternation.sweeps):
            pooled = next(fresh, None) or [
                self._shaken(each, started % 3) for each in best.found.pooled
            ]
            point, started = _roughly(alternation, pooled), started + 1
            best = point if point.value < best.value else best
        best = alternation.descend(best, self._aims(best.found.policy)[0])
        return Local(best.found.policy, np.zeros(0), best.residual)

    def _by_continuation(self, final: Alternation) -> Point[Sweep]:
        """From nearly free information, tripling its price."""
        cheap = 0.03 * self.program.totals[0].functional.typical() or np.inf
        count = int(min(np.log(final.temperatures[0] / cheap + 1) / np.log(3), 12))
        pooled = [np.ones(charge.pooling.shape) for charge in final.charges]
        steps = min(40, DEFAULT_WORK // (4 * self.work + 1) + 2)
        for power in range(count, 0, -1):
            cooler = Alternation(self.program, self.accuracy, 3.0**-power)
            pooled = _roughly(cooler, pooled, 1e-4, steps, 10).found.pooled
            final.sweeps += cooler.sweeps
        return _roughly(final, pooled, 1e-4)

    def _plain_starts(self, shapes: list[tuple[int, ...]]) -> Iterator[list[Floats]]:
        yield [np.ones(shape) for shape in shapes]
        for action in self._constants():
            yield [np.ones(shape) * (0.01 + (np.arange(shape[-1]) == action)) for shape in shapes]

    def _shaken(self, pooled: Floats, kind: int) -> Floats:
        """With noise, or blurred in time: local optima often differ only in when they turn."""
        noise, mass = self.rng.exponential(size=pooled.shape), pooled.sum(axis=-1, keepdims=True)
        if kind == 0 or len(pooled) == 1:
            return np.asarray((pooled + [0.05, 0.3, 10][kind] * mass) * noise)
        stages, reach = np.arange(len(pooled)), int(self.rng.integers(1, 4))
        blurred = sum(
            pooled[(stages + shift).clip(0, stages[-1])] for shift in range(-reach, reach + 1)
        )
        return np.asarray(blurred * np.sqrt(noise) + 1e-3 * mass)

    def _constants(self) -> Indices:
        return self.rng.permutation(np.unique(self.actions))[:MOST_CONSTANTS]

    def _by_descent(self) -> Local:
        sizes, sweeps = self.sizes(uniform(self.program.first)), 0
        found: list[tuple[float, Local]] = []
        for started, (choices, multipliers) in enumerate(self._choice_starts(found)):
            if started and not self._goes_on(started, 3 * sweeps):
                break
            descent = Descent(self.program, self.accuracy, sizes, self.least)
            descent.multipliers = multipliers
            slope = descent.solve(choices, ROUGH * sizes, ROUGH * sizes[0] / 30)
            excess = violations(slope.totals[1:], self.program.equality)
            breach = (excess / sizes[1:] - 3 * ROUGH).clip(0).sum()
            penalty = 1e6 * sizes[0] * breach or slope.multipliers @ slope.totals[1:]
            merit = slope.totals[0] + penalty
            found.append((merit, Local(slope.choices, slope.multipliers, slope.regret)))
            found.sort(key=lambda each: each[0])
            sweeps += descent.sweeps
            del found[1:]
        return self._finished(found[0][1])

    def _finished(self, rough: Local) -> Local:
        """Alternation converges much sooner, where it can be used and finds the limits feasible."""
        if can_alternate(self.program):
            alternation = Alternation(self.program, self.accuracy)
            alternation.multipliers = rough.multipliers
            if point := alternation.start(alternation.pooled(rough.choices), 1e-9):
                point = alternation.descend(point, self._aims(rough.choices)[0])
                local = Local(point.found.policy, point.found.multipliers, point.residual)
                if self.shortfall(local) <= 1:
                    return local
        return self.polished(rough.choices, rough.multipliers)

    def _choice_starts(self, found: list[tuple[float, Local]]) -> Iterator[tuple[Floats, Floats]]:
        """Near the best policy if information were free; the best at the prices found; others."""
        program, first = self.program, self.program.first
        free, even = np.zeros(len(program.equality)), uniform(first)
        own = program.totals[0].functional
        greedy = optimise(program.process, own.cost, max(own.temperature, 0.0), Accuracy()).policy
        yield (
            normalised(first, normalised(first, program.gathered(greedy) + 1e-300) + 0.1 * even),
            free,
        )
        if program.equality and can_alternate(priced := program.priced(found[0][1].multipliers)):
            choices = replace(self, program=priced).best().choices
            yield normalised(first, choices + 1e-4 * even), found[0][1].multipliers
        yield even, free
        for action in self._constants():
            yield normalised(first, 0.03 + (self.actions == action)), free
        for turn in itertools.count():
            best, noise = found[0][1], self.rng.exponential(size=len(even))
            yield (
                normalised(first, (best.choices * (turn % 2) + 0.1 * even) * noise),
                best.multipliers * (turn % 2),
            )


def _roughly(
    alternation: Alternation, pooled: list[Floats], floor: float = FLOOR, steps: int = 150,
    looseness: float = 1 / 3,
) -> Point[Sweep]:  # fmt: skip
    point = alternation.start(pooled, floor)
    assert point is not None  # there are no constraints
    return alternation.descend(point, looseness * ROUGH * point.size, ROUGH * point.size, steps)
