"""Inexact Newton steps on the Bellman equation, which is modified policy iteration."""

from collections.abc import Callable

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.backup import Backup, Step
from thermo_solvers.chain import Chain, OrderedChain, Workspace
from thermo_solvers.kernels import Floats, Integers, largest
from thermo_solvers.ordering import sweep

# From a backup to its gap and the tolerance on that. The second argument, if not None,
# gives each state's place in the backup's vectors.
Certify = Callable[[Step, Integers | None], tuple[float, float]]

FORCING = 0.1
HARD_SWEEPS = 3
# After this many steps, news is travelling too slowly, and sweeps in both directions carry it.
PATIENCE = 14
# Small models are solved well past the tolerance: it costs little, and printed values look right.
SMALL_MODEL, SMALL_MODEL_AIM = 20_000, 0.01
# Without a discount a policy can have a singular matrix. Damping holds each step to about
# this many times the size of the values, and vanishes with the residual.
LONGEST_STEP, LEAST_DAMPING = 100, 1e-13


class Newton:
    """Drives the residual to zero or, under the ``average`` criterion, to a constant."""

    def __init__(
        self, workspace: Workspace, cost: Floats, temperature: float, discount: float,
        certify: Certify, accuracy: Accuracy, average: bool = False,
    ) -> None:  # fmt: skip
        self._workspace, self._cost = workspace, cost
        self._temperature, self._discount = temperature, discount
        self._certify, self._accuracy, self._average = certify, accuracy, average
        small = len(workspace.dynamics.data) < SMALL_MODEL and accuracy.absolute is None
        self._aim = SMALL_MODEL_AIM if small else 1.0
        self._gain = 0.0

    def run(self, start: Floats | None) -> tuple[Step, Floats]:
        """The last backup and its greedy policy."""
        workspace = self._workspace
        backup = Backup(workspace.dynamics, self._cost, self._temperature, self._discount)
        step = backup(np.zeros(workspace.dynamics.n_states) if start is None else start)
        ceiling = step.high / (1 - self._discount) if self._discount < 1 else np.inf
        forcing, count = FORCING, 0
        while (needed := self._needed(step, None)) < 1:
            if workspace.slow:
                workspace.priority = step.backed_up
                return self._run_ordered(step.values, ceiling if start is None else None)
            pairs, weights = backup.greedy()
            chain = Chain(workspace, weights, self._damped(step), pairs)
            rhs = self._rhs(step)
            reduction = max(forcing, needed) * self._size(step) / largest(rhs)
            change = chain.by_sweeps(rhs, reduction)
            count += 1
            if change is None or count > PATIENCE:
                workspace.slow = True
                continue
            before, step = step, backup(self._moved(step, change))
            forcing = min(FORCING, self._size(step) / self._size(before))
        return step, backup.policy()

    def _run_ordered(self, values: Floats, ceiling: float | None) -> tuple[Step, Floats]:
        """The same on a slowly mixing model. With a ``ceiling``, start afresh from a guess."""
        ordering = self._workspace.ordering
        cost, values = self._cost[ordering.pairs], values[ordering.states]
        if ceiling is not None and not self._average:
            values = ordering.first_guess(cost, self._discount, ceiling)
        backup = Backup(ordering.dynamics, cost, self._temperature, self._discount)
        eager = not self._temperature and not self._average
        stretch = ordering.stretch(self._discount, relax=True) if eager else np.ones(len(cost))
        least, stalls, count, forcing = np.inf, 0, 0, FORCING
        while True:
            directions = [False] * (HARD_SWEEPS * (2 if count == 0 else 1) if eager else 0)
            if count > PATIENCE and (eager or count % 2):
                directions += [True, False]
            for backwards in directions:
                shifted = cost - self._gain if self._average else cost
                arguments = shifted, self._temperature, self._discount, stretch, values, backwards
                sweep(*ordering.dynamics.arrays, *arguments)
            step = backup(values)
            needed, size = self._needed(step, ordering.rank), self._size(step)
            stalls = 0 if size < least else stalls + 1
            least, count = min(least, size), count + 1
            if needed >= 1 or self._hopeless(step, stalls):
                break
            if stalls and stalls % PATIENCE == 0:
                # Tend to plain policy iteration, which cannot cycle.
                forcing = max(forcing / 10, 1e-6)
                stretch = ordering.stretch(self._discount, relax=False) if eager else stretch
            chain = OrderedChain(self._workspace, backup.policy(), self._damped(step))
            rhs = self._rhs(step)
            values = self._moved(step, chain.approximate(rhs, min(max(forcing, needed), 0.3)))
        policy = np.empty(len(cost))
        policy[ordering.pairs] = backup.policy()
        return step.reordered(ordering.rank), policy

    def _size(self, step: Step) -> float:
        if self._discount < 1 or self._average:
            return step.high - step.low
        return max(step.high, -step.low)

    def _needed(self, step: Step, rank: Integers | None) -> float:
        """The share of the residual that may remain; 1 when it is time to stop."""
        gap, tolerance = self._certify(step, rank)
        size = self._size(step)
        if gap <= self._aim * tolerance or self._accuracy.expired:
            return 1.0
        if not 2 * step.rounding < size < np.inf:
            return 1.0
        return max(self._aim * tolerance / gap, step.rounding / size) / 2

    def _hopeless(self, step: Step, stalls: int) -> bool:
        if self._size(step) < 1000 * step.rounding:
            return stalls > 4
        return stalls > 200 + self._workspace.dynamics.n_states**0.5

    def _damped(self, step: Step) -> float:
        if self._discount < 1:
            return self._discount
        return 1 - max(self._size(step) / step.magnitude / LONGEST_STEP, LEAST_DAMPING)

    def _rhs(self, step: Step) -> Floats:
        if not self._average:
            return step.residual
        self._gain = min(max(self._gain, step.low), step.high)
        return step.residual - self._gain

    def _moved(self, step: Step, change: Floats) -> Floats:
        if not self._average:
            return step.values + change
        self._gain += (1 - self._damped(step)) * float(change[change.argmin()])
        values = step.values + (change - change.min())
        return values - float(values.min())
