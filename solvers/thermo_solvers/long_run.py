"""Where an undiscounted chain settles, and what it visits on the way."""

import numpy as np

from thermo_solvers.backup import Support
from thermo_solvers.chain import Chain
from thermo_solvers.dynamics import spread
from thermo_solvers.elimination import SMALL, log_masses
from thermo_solvers.graph import reachable, recurrent_classes
from thermo_solvers.kernels import Floats, Integers, Mask
from thermo_solvers.workspace import Workspace

# Keeps the equations of a closed class regular. Solving twice squares the bias that it adds.
RESTART_RATE = 1e-12
AGREEMENT = 1e-8


class LongRun:
    """The recurrent classes of one policy."""

    def __init__(self, workspace: Workspace, policy: Floats) -> None:
        self._workspace, self._policy = workspace, policy
        self.classes = recurrent_classes(workspace.dynamics, policy)
        self.recurrent = self.classes >= 0
        self.count = int(self.classes.max()) + 1
        self.reliable = True

    def chain(self, states: Mask, discount: float = 1.0) -> Chain:
        """The policy's chain, stopped on leaving these states."""
        if (states | ~self._workspace.dynamics.running).all():
            return Chain(self._workspace, self._policy, discount)
        inside = spread(self._workspace.dynamics.first, states) & (self._policy > 0)
        support = Support.on(self._workspace.dynamics, self._policy, inside)
        return Chain(self._workspace, support, discount)

    def passage(self, initial: Floats) -> Floats:
        """Expected visits to each transient state; at the others, the chance of arriving there."""
        reached = reachable(self._workspace.dynamics, initial > 0, self._policy > 0)
        return self.chain(~self.recurrent & reached).solve(initial, transposed=True) * reached

    def stationary(self, near: Floats | None = None, checked: bool = True) -> Floats:
        """Each class's own stationary distribution. Clears `reliable` if it cannot be had.

        Across a high barrier, a wrong split of the mass leaves no residual to see. So iterations
        are ``checked`` from a second start, and elimination decides if the two disagree.
        """
        size, count = len(self.classes), np.count_nonzero(self.recurrent)
        is_cheap = count <= SMALL or self._workspace.prefers_elimination
        if is_cheap and (exact := self._by_elimination()) is not None:
            return exact
        chain = self.chain(self.recurrent, 1 - RESTART_RATE)
        mass = self._by_iteration(chain, np.ones(size) if near is None else near + 1e-20)
        if not checked:
            return mass
        other = self._by_iteration(chain, np.random.default_rng(0).exponential(size=size) ** 4)
        if np.abs(mass - other).sum() < AGREEMENT * self.count:
            return mass
        if (exact := self._by_elimination()) is not None:
            self._workspace.prefers_elimination = self._workspace.is_narrow
            return exact
        self.reliable = False
        return mass

    def _by_iteration(self, chain: Chain, start: Floats) -> Floats:
        mass = self._per_class(start)
        for _ in range(2):
            mass = chain.solve(RESTART_RATE * mass, transposed=True, precision=2e-15, start=mass)
            mass = self._per_class(np.maximum(mass, 1e-300))
        return mass

    def _by_elimination(self) -> Floats | None:
        states: Integers = np.flatnonzero(self.recurrent)
        if (reach := len(states)) > SMALL:
            order, reach = self._workspace.band
            states = order[self.recurrent[order]]
        logs = log_masses(self._workspace.dynamics, self._policy, states, reach, self.count)
        if logs is None:
            return None
        mass, peaks = np.zeros(len(self.classes)), np.full(self.count, -np.inf)
        np.maximum.at(peaks, self.classes[states], logs)
        mass[states] = np.exp(logs - peaks[self.classes[states]])
        return self._per_class(mass)

    def class_totals(self, per_state: Floats) -> Floats:
        """At each recurrent state, the sum over its class; 0 elsewhere."""
        totals = np.bincount(self.classes + 1, per_state * self.recurrent)
        return np.asarray(totals[self.classes + 1])

    def _per_class(self, mass: Floats) -> Floats:
        result: Floats = np.divide(
            mass, self.class_totals(mass), out=np.zeros(len(mass)), where=self.recurrent
        )
        return result
