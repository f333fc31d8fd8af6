"""Inexact Newton steps on the Bellman equation, which is modified policy iteration."""

from collections.abc import Callable

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.backup import Step
from thermo_solvers.chain import Chain, OrderedChain
from thermo_solvers.kernels import EPSILON, Floats, Integers, largest
from thermo_solvers.pruning import repeated_backup
from thermo_solvers.sweeps import Sweeper
from thermo_solvers.workspace import Workspace

# From a backup to its gap and the gap to aim for. The second argument, if not None,
# gives each state's place in the backup's vectors.
Certify = Callable[[Step, Integers | None], tuple[float, float]]

# The share of the residual that a linear solve may leave, before the steps start to gain pace.
FORCING, MIXING_FORCING = 0.1, 0.05
# On a tiny model a step costs more in Python than a sharp linear solve does in numba.
TINY_MODEL, TINY_FORCING = 5000, 1e-4
HARD_SWEEPS = 3
FEW = 30  # with under one state in this many unsettled, updates follow those in place of sweeps
# After this many steps, news is travelling too slowly, and sweeps in both directions carry it.
PATIENCE = 14
# Without a discount a policy can have a singular matrix. Damping holds each step to about
# this many times the size of the values, and vanishes with the residual.
LONGEST_STEP, LEAST_DAMPING = 100, 1e-13


class Newton:
    """Drives the residual to zero; under a discount, a constant will do."""

    def __init__(
        self, workspace: Workspace, cost: Floats, temperature: float, discount: float,
        certify: Certify, accuracy: Accuracy,
    ) -> None:  # fmt: skip
        self._workspace, self._cost = workspace, cost
        self._temperature, self._discount = temperature, discount
        self._certify, self._accuracy = certify, accuracy

    def run(self, start: Floats | None) -> tuple[Step, Floats]:
        """The last backup and its greedy policy."""
        workspace = self._workspace
        if not workspace.is_slow(self._discount):
            backup = repeated_backup(
                workspace.dynamics, self._cost, self._temperature, self._discount
            )
            step, forcing = backup(start), MIXING_FORCING
            for _ in range(PATIENCE):
                if (needed := self._needed(step, None)) >= 1:
                    return step, backup.policy()
                chain = Chain(workspace, backup.greedy(), self._damped(step))
                reduction = max(forcing, needed) * self._size(step) / max(step.high, -step.low)
                if (change := chain.without_order(step.residual, reduction)) is None:
                    break
                before, step = step, backup(step.values + change)
                forcing = min(MIXING_FORCING, self._size(step) / self._size(before))
            workspace.found_slow()
        return self._run_ordered(start)

    def _run_ordered(self, start: Floats | None) -> tuple[Step, Floats]:
        """The same, with states renumbered so that sweeps follow the flow of value."""
        ordering = self._workspace.ordering(self._cost)
        cost, is_hard = ordering.on_pairs(self._cost), not self._temperature
        if start is None:
            values = ordering.first_guess(cost, self._temperature, self._discount)
        else:
            values = start[ordering.states]
        backup = repeated_backup(ordering.dynamics, cost, self._temperature, self._discount)
        sweeper = Sweeper(ordering, cost, self._temperature, self._discount)
        if is_hard and start is None:
            sweeper.settle(values, self._goal(values, ordering.rank))
        least, lowest, stalls, count = np.inf, np.inf, 0, 0
        loosest = FORCING if len(ordering.dynamics.data) > TINY_MODEL else TINY_FORCING
        is_chased = False
        while True:
            for _ in range(HARD_SWEEPS if is_hard and count and not is_chased else 0):
                sweeper.sweep(values)
            if count > PATIENCE and (is_hard or count % 2):
                sweeper.sweep(values, backwards=True)
                sweeper.sweep(values)
            step = backup(values)
            needed, size = self._needed(step, ordering.rank), self._size(step)
            forcing = min(loosest, size / least) if count else loosest
            # While a better plan spreads, the residual stays large but the values keep falling.
            level = float(values.sum()) / len(values)
            falling = step.high < size / 100 and level < lowest - 1e-6 * size
            stalls = 0 if size < least or (falling and size > 1000 * step.rounding) else stalls + 1
            least, lowest, count = min(least, size), min(lowest, level), count + 1
            if needed >= 1 or self._hopeless(step, stalls):
                return step.reordered(ordering.rank), ordering.off_pairs(backup.greedy())
            if stalls and stalls % PATIENCE == 0:
                # Tend to plain policy iteration, which cannot cycle.
                loosest = max(loosest / 10, 1e-6)
                sweeper.relax(0.0)
            chain = OrderedChain(self._workspace, backup.greedy(), self._damped(step))
            values = values + chain.approximate(step.residual, max(forcing, needed / 2))
            if is_hard and count > 1:
                unsettled = np.flatnonzero(np.abs(step.residual) > size / 100)
                if is_chased := FEW * len(unsettled) < len(values):
                    sweeper.chase(values, unsettled, size / 1000)

    def _goal(self, values: Floats, rank: Integers) -> float:
        """Roughly the residual that would do, if the values are about right."""
        magnitude = 2 * largest(values)
        trial = 1e-12 * magnitude
        gap, aim = self._certify(Step(values, values, -trial, trial, magnitude, 0.0), rank)
        return max(trial * aim / gap / 2 if gap else 0.0, EPSILON * magnitude)

    def _size(self, step: Step) -> float:
        return step.high - step.low if self._discount < 1 else max(step.high, -step.low)

    def _needed(self, step: Step, rank: Integers | None) -> float:
        """The share of the residual that may remain; 1 when it is time to stop."""
        (gap, aim), size = self._certify(step, rank), self._size(step)
        if gap <= aim or self._accuracy.expired or not 2 * step.rounding < size < np.inf:
            return 1.0
        return max(aim / gap, step.rounding / size) / 2

    def _hopeless(self, step: Step, stalls: int) -> bool:
        if self._size(step) < 1000 * step.rounding:
            return stalls > 3 + self._size(step) / step.rounding / 16
        return stalls > 200 and (stalls - 200) ** 2 > self._workspace.dynamics.n_states

    def _damped(self, step: Step) -> float:
        if self._discount < 1:
            return self._discount
        return 1 - max(self._size(step) / step.magnitude / LONGEST_STEP, LEAST_DAMPING)
