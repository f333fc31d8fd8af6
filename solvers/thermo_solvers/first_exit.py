"""The first-exit criterion: the best undiscounted total among policies that are sure to end."""

from functools import cached_property
from typing import Any

import numpy as np

from thermo_solvers import todorov
from thermo_solvers.accuracy import Accuracy, Solution
from thermo_solvers.backup import Backup, Step, myopic
from thermo_solvers.chain import Chain
from thermo_solvers.dynamics import spread, state_sums
from thermo_solvers.graph import reachable
from thermo_solvers.kernels import Floats, Integers, Mask, inner, largest
from thermo_solvers.long_run import LongRun
from thermo_solvers.loops import Loops
from thermo_solvers.process import Stationary, Visits

# A residual up to this many times the rounding of one backup counts as zero.
SETTLED = 1000
MOST_FINISHING_STEPS = 200


class FirstExit(Stationary):
    """If every step costs at least m > 0 and rho = max|TV - V| / m, then by concavity of T the
    optimum and the greedy policy's value lie between V / (1 + rho) and V / (1 - rho).

    Without such a margin no residual bounds the error, since an optimal policy may take
    any time to end. The residual is then driven down to rounding, where V is exact for costs
    that differ by rounding, and the gap is the residual times the policy's duration.
    """

    def optimise(
        self, cost: Floats, temperature: float, accuracy: Accuracy, start: Floats | None = None
    ) -> Solution:
        can_end, safe = self.sure_to_end
        margin = myopic(self.dynamics, cost, temperature)[self.dynamics.running]
        least = float(margin.min(initial=np.inf)) - 1e-14 * temperature
        if least < 0 or (least == 0 and not can_end.all()):
            self._loops.check(cost, temperature, can_end, accuracy)
        if can_end.all():
            return self._solve(cost, temperature, least, accuracy, start)
        start = None if start is None else np.where(can_end, start, 0.0)
        live = self._live.optimise(cost[safe], temperature, accuracy, start)
        policy = self.default_policy()
        policy[spread(self.first, can_end)] = 0.0
        policy[safe] = live.policy
        value = np.inf if self.initial[~can_end].any() else live.value
        values = np.where(can_end, live.values, np.inf)
        return Solution(values, policy, value, live.gap, live.tolerance)

    def visits(
        self, policy: Floats, near: Floats | None = None, precision: float = 1e-12
    ) -> Visits:
        long_run = LongRun(self.workspace, policy)
        passage = long_run.passage(self.initial)
        occupancy = self._on_pairs(policy, passage * ~long_run.recurrent)
        arrived = passage[long_run.recurrent | ~self.dynamics.running].sum()
        reliable = abs(arrived - 1) < 1e-6 and passage.min() > -1e-6 * passage.max()
        if not passage[long_run.recurrent].any():
            return Visits(occupancy, None, reliable)
        rates = long_run.stationary(checked=False) * long_run.class_totals(np.abs(passage))
        return Visits(occupancy, self._on_pairs(policy, rates), reliable)

    def values(self, policy: Floats, cost: Floats, precision: float = 1e-14) -> Floats:
        long_run = LongRun(self.workspace, policy)
        ends = self.workspace.graph.search(long_run.recurrent, policy > 0).distance < 0
        step_cost = state_sums(self.first, policy * cost) * ends
        return np.where(ends, long_run.chain(ends).solve(step_cost, precision=precision), np.inf)

    def duration(self, policy: Floats) -> float:
        chain, running = Chain(self.workspace, policy, 1.0), self.dynamics.running.astype(float)
        steps = chain.solve(running, precision=1e-12)
        shortfall = largest(running + chain.step(steps) - steps)
        return max(largest(steps), 1.0) / (1 - shortfall) if shortfall < 1 else np.inf

    def support(self) -> Mask:
        _, safe = self.sure_to_end
        return np.asarray(
            safe & spread(self.first, reachable(self.dynamics, self.initial > 0, safe))
        )

    def flow(self) -> tuple[Any, Floats]:
        """Runs that start where no policy ends are left out."""
        matrix, rhs = super().flow()
        return matrix, rhs * self.sure_to_end[0][self.dynamics.running]

    def default_policy(self) -> Floats:
        steering, is_set = self.workspace.graph.steer(~self.dynamics.running, self.sure_to_end[1])
        return np.where(spread(self.first, is_set), steering, super().default_policy())

    @cached_property
    def sure_to_end(self) -> tuple[Mask, Mask]:
        return self.workspace.graph.sure_to_end()

    @cached_property
    def _loops(self) -> Loops:
        return Loops(self.workspace.graph)

    @cached_property
    def _live(self) -> Stationary:
        return self.restrict(self.sure_to_end[1])

    def _solve(
        self, cost: Floats, temperature: float, margin: float, accuracy: Accuracy,
        start: Floats | None,
    ) -> Solution:  # fmt: skip
        def certify(step: Step, rank: Integers | None) -> tuple[float, float]:
            residual = max(step.high, -step.low) + step.rounding
            if not residual < margin:
                return np.inf, 0.0
            reach = 2 * largest(step.values) / (margin - residual)
            scale = self._scale(step.values, rank)
            return reach * residual, accuracy.tolerance(
                scale, reach * step.rounding, step.magnitude
            )

        if start is None and todorov.applies(self.dynamics, temperature):
            start = todorov.solve(self.workspace, cost, temperature, accuracy)
        step, policy = self._newton(cost, temperature, certify, accuracy, start)
        gap, tolerance = certify(step, None)
        if gap <= min(tolerance, 1e-8 * step.magnitude) or (gap < np.inf and accuracy.absolute):
            return Solution(step.values, policy, inner(self.initial, step.values), gap, tolerance)
        if not temperature:
            step, policy = self._finish(cost, step, policy, accuracy)
        return self._at_rounding(cost, temperature, step, policy, accuracy)

    def _finish(
        self, cost: Floats, step: Step, policy: Floats, accuracy: Accuracy
    ) -> tuple[Step, Floats]:
        """Policy iteration among policies that end, which a free loop would otherwise tie with."""
        advantage = cost + self.lookahead(step.values) - spread(self.first, step.backed_up)
        policy = self._made_to_end(policy, advantage <= SETTLED * step.rounding)
        policy = self._made_to_end(policy, np.ones(len(cost), bool))
        backup = Backup(self.dynamics, cost, 0.0, 1.0)
        for remaining in reversed(range(MOST_FINISHING_STEPS)):
            step_cost = state_sums(self.first, policy * cost)
            chain = Chain(self.workspace, policy, 1.0)
            step = backup(chain.solve(step_cost, precision=1e-15, start=step.values))
            own = step_cost + chain.step(step.values)
            gains = spread(self.first, step.backed_up < own - 4 * step.rounding)
            improved = np.where(gains, backup.policy(), policy)
            improved = np.where(spread(self.first, self._stuck(improved)), policy, improved)
            if np.array_equal(improved, policy) or accuracy.expired or not remaining:
                break
            policy = improved
        return step, policy

    def _stuck(self, policy: Floats) -> Mask:
        return self.workspace.graph.search(~self.dynamics.running, policy > 0).distance < 0

    def _made_to_end(self, policy: Floats, usable: Mask) -> Floats:
        steering, is_set = self.workspace.graph.steer(~self._stuck(policy), usable)
        return np.where(spread(self.first, is_set), steering, policy)

    def _at_rounding(
        self, cost: Floats, temperature: float, step: Step, policy: Floats, accuracy: Accuracy
    ) -> Solution:
        chain = Chain(self.workspace, policy, 1.0)
        residual = max(step.high, -step.low)
        if not temperature:
            own = state_sums(self.first, policy * cost) + chain.step(step.values)
            residual = max(residual, largest(own - step.values))
        scale = self._scale(step.values, None)
        gap, tolerance = np.inf, accuracy.tolerance(scale, 0.0, 0.0)
        if residual <= SETTLED * step.rounding and (reach := 2 * self.duration(policy)) < np.inf:
            gap = reach * (residual + step.rounding)
            tolerance = accuracy.tolerance(scale, gap, step.magnitude)
        return Solution(step.values, policy, inner(self.initial, step.values), gap, tolerance)
