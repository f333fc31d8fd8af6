"""The discounted criterion."""

from functools import cached_property

import numpy as np

from thermo_solvers.accuracy import Accuracy, Solution
from thermo_solvers.backup import Step
from thermo_solvers.chain import Chain
from thermo_solvers.dynamics import state_sums
from thermo_solvers.graph import reachable
from thermo_solvers.kernels import EPSILON, Floats, Integers, Mask, inner
from thermo_solvers.process import ROUGH, Stationary, Visits


class Discounted(Stationary):
    """With residual r = TV - V, both the optimum and the greedy policy's value lie between
    ``TV + min(r) * tail`` and ``TV + max(r) * tail``, where tail = discount / (1 - discount).
    """

    def optimise(
        self, cost: Floats, temperature: float, accuracy: Accuracy, start: Floats | None = None
    ) -> Solution:
        tail = self.discount / (1 - self.discount)
        running = self.dynamics.running

        def midpoint(step: Step) -> float:
            return tail * (step.low + step.high) / 2

        def certify(step: Step, rank: Integers | None) -> tuple[float, float]:
            rounding = 2 * step.rounding * (tail + 1)
            scale = 0.0 if accuracy.absolute else self._scale(step.backed_up + midpoint(step), rank)
            magnitude = step.magnitude + abs(midpoint(step))
            tolerance = accuracy.tolerance(scale, rounding, magnitude)
            return tail * (step.high - step.low) + rounding, tolerance

        step, policy = self._newton(cost, temperature, certify, accuracy, start)
        values = step.backed_up + midpoint(step) * running
        return Solution(values, policy, inner(self.initial, values), *certify(step, None))

    def visits(
        self, policy: Floats, near: Floats | None = None, precision: float = 1e-12
    ) -> Visits:
        chain = Chain(self.workspace, policy, self.discount)
        start = None if near is None else state_sums(self.first, near)
        # For a rough guide, the residual of a well-mixed chain may stand for its error.
        if precision < ROUGH or self.workspace.is_slow(self.discount):
            precision = max(precision * (1 - self.discount), EPSILON)
        state_visits = chain.solve(self.initial, transposed=True, precision=precision, start=start)
        if not self.initial.all():
            # The iterations leave traces where the policy never goes.
            reached = self._ever_reached if policy.all() else self._reached(policy > 0)
            state_visits = state_visits * reached
        return Visits(self._on_pairs(policy, state_visits))

    def _reached(self, usable: Mask) -> Mask:
        return reachable(self.dynamics, self.initial > 0, usable & (self.discount > 0))

    @cached_property
    def _ever_reached(self) -> Mask:
        return self._reached(np.ones(self.dynamics.n_pairs, bool))

    def values(
        self, policy: Floats, cost: Floats, precision: float = 1e-14, near: Floats | None = None
    ) -> Floats:
        chain = Chain(self.workspace, policy, self.discount)
        return chain.solve(state_sums(self.first, policy * cost), precision=precision, start=near)

    def rough_mass(self) -> float:
        return 1 / (1 - self.discount) if self.dynamics.running.all() else super().rough_mass()

    def duration(self, policy: Floats) -> float:
        return 1 / (1 - self.discount)

    def correction(self, policy: Floats, residual: Floats) -> Floats:
        reduction = 0.1 * (1 - self.discount) if self.workspace.is_slow(self.discount) else 0.01
        return Chain(self.workspace, policy, self.discount).approximate(residual, reduction)

    def _rough_values(self, policy: Floats, cost: Floats) -> Floats:
        step_cost = state_sums(self.first, policy * cost)
        if not self.dynamics.running.all() or self.workspace.is_slow(self.discount):
            return super()._rough_values(policy, cost)
        # Here a constant changes no advantage, and a small residual means a small error.
        chain = Chain(self.workspace, policy, self.discount)
        return chain.approximate(step_cost - step_cost.mean(), 0.01)
