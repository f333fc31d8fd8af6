"""Where an undiscounted chain settles, and what it visits on the way."""

import numpy as np

from thermo_solvers.backup import Support
from thermo_solvers.chain import Chain
from thermo_solvers.dynamics import spread
from thermo_solvers.graph import reachable, recurrent_classes
from thermo_solvers.kernels import Floats, Mask
from thermo_solvers.workspace import Workspace

# Keeps the equations of a closed class regular. Solving twice squares the bias that it adds.
RESTART_RATE = 1e-12


class LongRun:
    """The recurrent classes of one policy."""

    def __init__(self, workspace: Workspace, policy: Floats) -> None:
        self._workspace, self._policy = workspace, policy
        self.classes = recurrent_classes(workspace.dynamics, policy)
        self.recurrent = self.classes >= 0
        self.count = int(self.classes.max()) + 1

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

    def stationary(self, near: Floats | None = None) -> Floats:
        """Each class's own stationary distribution."""
        chain = self.chain(self.recurrent, 1 - RESTART_RATE)
        mass = self._per_class(np.ones(len(self.classes)) if near is None else near + 1e-20)
        for _ in range(2):
            mass = chain.solve(RESTART_RATE * mass, transposed=True, precision=2e-15, start=mass)
            mass = self._per_class(np.maximum(mass, 1e-300))
        return mass

    def class_totals(self, per_state: Floats) -> Floats:
        """At each recurrent state, the sum over its class; 0 elsewhere."""
        totals = np.bincount(self.classes + 1, per_state * self.recurrent)
        return np.asarray(totals[self.classes + 1])

    def _per_class(self, mass: Floats) -> Floats:
        result: Floats = np.divide(
            mass, self.class_totals(mass), out=np.zeros(len(mass)), where=self.recurrent
        )
        return result
