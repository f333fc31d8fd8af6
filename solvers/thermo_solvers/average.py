"""The average criterion, on weakly communicating dynamics."""

from typing import Any

import numpy as np

from thermo_solvers.accuracy import Accuracy, Solution
from thermo_solvers.backup import Step
from thermo_solvers.chain import Chain
from thermo_solvers.dynamics import normalised, spread, state_sums
from thermo_solvers.kernels import Floats, Integers, Mask, inner
from thermo_solvers.long_run import RESTART_RATE, LongRun
from thermo_solvers.newton import Newton
from thermo_solvers.process import ROUGH, Blend, Stationary, Visits
from thermo_solvers.pruning import repeated_backup

# Classes that exchange less than this share of the mass are taken to be separate.
WEAKEST_LINK = 1e-12
# One minus the discount of each problem in turn. Each cuts the error by rate x mixing time.
RATES = 1e-4, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-10, 1e-11, 1e-11, *[1e-12] * 6


class Average(Stationary):
    """For any V, the optimal gain and the greedy policy's lie between the extremes of TV - V.

    V comes from a few discounted problems, each shaped by the last one's values (the proximal
    point method). These are regular even for periodic policies and those with several classes.
    """

    def optimise(
        self, cost: Floats, temperature: float, accuracy: Accuracy, start: Floats | None = None
    ) -> Solution:
        backup = repeated_backup(self.dynamics, cost, temperature, 1.0)
        step = backup(start)
        for rate in RATES[start is not None :]:
            gain, span = (step.low + step.high) / 2, step.high - step.low
            tolerance = accuracy.tolerance(abs(gain), 2 * step.rounding, step.magnitude)
            aim = max(self._aim(tolerance, accuracy) - 2 * step.rounding, 2 * step.rounding)
            if span <= aim or accuracy.expired:
                break
            change = self._improvement(cost, temperature, step, rate, aim, accuracy, start is None)
            start = step.values + (1 - rate) * (change - change.min())
            step = backup(start - start.min())
        gain, gap = (step.low + step.high) / 2, step.high - step.low + 2 * step.rounding
        tolerance = accuracy.tolerance(abs(gain), 2 * step.rounding, step.magnitude)
        return Solution(step.values, backup.policy(), gain, gap, tolerance)

    def _improvement(
        self, cost: Floats, temperature: float, step: Step, rate: float, aim: float,
        accuracy: Accuracy, afresh: bool,
    ) -> Floats:  # fmt: skip
        """Solve the problem discounted at ``rate``, with costs shaped by the present values."""
        level = step.values + (step.low + step.high) / 2
        shaped = cost + self.lookahead(step.values) - spread(self.first, level)

        def certify(inner_step: Step, rank: Integers | None) -> tuple[float, float]:
            # The next residual is this one plus rate * values, so going far below that is wasted.
            left = min(rate * float(np.ptp(inner_step.values)), step.high - step.low) / 20
            return inner_step.high - inner_step.low, max(aim / 2, left)

        newton = Newton(self.workspace, shaped, temperature, 1 - rate, certify, accuracy)
        return newton.run(None if afresh else np.zeros(len(level)))[0].values

    def visits(
        self, policy: Floats, near: Floats | None = None, precision: float = 1e-12
    ) -> Visits:
        long_run = LongRun(self.workspace, policy)
        start = None if near is None else state_sums(self.first, near)
        mass = long_run.stationary(start, checked=precision < ROUGH)
        if long_run.count > 1:
            mass = mass * long_run.class_totals(long_run.passage(self.initial))
        return Visits(self._on_pairs(policy, mass), reliable=long_run.reliable)

    def values(self, policy: Floats, cost: Floats, precision: float = 1e-14) -> Floats:
        long_run = LongRun(self.workspace, policy)
        stationary = long_run.stationary(checked=False)
        step_cost = state_sums(self.first, policy * cost)
        gains = long_run.class_totals(stationary * step_cost)
        if long_run.count == 1:
            gains[:] = inner(stationary, step_cost)
        else:
            gains = long_run.chain(~long_run.recurrent).solve(gains)
        chain = Chain(self.workspace, policy, 1 - RESTART_RATE)
        bias = chain.solve(step_cost - gains, precision=precision)
        return bias - inner(stationary, bias) / long_run.count

    def duration(self, policy: Floats) -> float:
        return 1.0

    def correction(self, policy: Floats, residual: Floats) -> Floats:
        """A slight discount keeps it finite where the policy has several classes."""
        chain = Chain(self.workspace, policy, 1 - 1e-8)
        change = chain.solve(residual - residual.mean(), precision=1e-12)
        return np.asarray(change - change.mean())

    def support(self) -> Mask:
        return self.workspace.graph.end_components()[1]

    def flow(self) -> tuple[Any, Floats]:
        from scipy.sparse import csr_array, vstack

        balance, _ = super().flow()
        matrix = vstack([balance, csr_array(np.ones((1, balance.shape[1])))], format="csr")
        return matrix, np.append(np.zeros(balance.shape[0]), 1.0)

    def recover(self, occupancy: Floats, otherwise: Floats, noise: float = 0.0) -> Blend:
        """No stationary policy can share its time between two closed classes, but a blend can."""
        occupancy = np.where(occupancy > max(noise, WEAKEST_LINK * occupancy.max()), occupancy, 0)
        mass = state_sums(self.first, occupancy)
        policy = self._towards(mass > 0, normalised(self.first, occupancy, otherwise))
        long_run = LongRun(self.workspace, policy)
        shares = np.bincount(long_run.classes + 1, mass)[1:]
        return [
            (float(share / shares.sum()), self._towards(long_run.classes == label, policy))
            for label, share in enumerate(shares)
        ]

    def _towards(self, states: Mask, policy: Floats) -> Floats:
        """``policy`` wherever it stays within reach of these states; elsewhere, head for them."""
        graph = self.workspace.graph
        astray = graph.search(states, policy > 0).distance < 0
        steering, is_set = graph.steer(~astray, np.ones(len(policy), bool))
        return np.where(spread(self.first, is_set), steering, policy)
