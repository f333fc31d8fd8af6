"""What every criterion can do, so that constraints and terms need not know which it is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thermo_solvers.accuracy import Accuracy, Solution
from thermo_solvers.backup import Step
from thermo_solvers.dynamics import Dynamics, normalised, spread, state_sums, summation, uniform
from thermo_solvers.graph import reachable
from thermo_solvers.kernels import Floats, Indices, Integers, Mask, inner
from thermo_solvers.newton import Certify, Newton
from thermo_solvers.workspace import Workspace

SMALL_MODEL = 20_000
# An occupancy asked for at this precision, or a looser one, only guides a step.
ROUGH = 1e-11

# One of these policies is drawn, with its weight, before the first step.
Blend = list[tuple[float, Floats]]


@dataclass(frozen=True, eq=False)
class Visits:
    """How often a policy takes each pair.

    Where a first-exit policy may never end, ``endless`` is its rate per step in the long
    run, and ``occupancy`` covers the steps before it settles. Visits are not ``reliable``
    when they hinge on an event so rare that rounding swamps its chance.
    """

    occupancy: Floats
    endless: Floats | None = None
    reliable: bool = True

    def total(self, per_pair: Floats) -> float:
        """The expected sum. A pair that is never taken adds nothing, even an infinite amount."""
        if self.endless is not None and per_pair[self.endless > 0].any():
            return float(np.sign(Visits(self.endless).total(per_pair))) * float("inf")
        result = inner(self.occupancy, per_pair)
        if np.isnan(result):
            taken = self.occupancy > 0
            result = inner(self.occupancy[taken], per_pair[taken])
        return result


def log_policy(policy: Floats) -> Floats:
    """ln(policy), with 0 for pairs that are never taken."""
    result: Floats = np.log(policy, out=np.zeros(len(policy)), where=policy > 0)
    return result


class Process(ABC):
    """Dynamics, a start and a criterion. An instance serves one solve, and caches its work.

    Vectors run over *nodes* (states, or stages and states) or over their pairs: node ``n``
    owns pairs ``first[n]:first[n + 1]``. ``initial`` covers the first stage's nodes.
    """

    first: Indices
    initial: Floats

    @abstractmethod
    def optimise(
        self, cost: Floats, temperature: float, accuracy: Accuracy, start: Floats | None = None
    ) -> Solution:
        """Solve the Bellman equation, from the values ``start`` if given."""

    @abstractmethod
    def visits(
        self, policy: Floats, near: Floats | None = None, precision: float = 1e-12
    ) -> Visits:
        """The policy's occupancy. A similar one, ``near``, or less ``precision`` saves time."""

    @abstractmethod
    def values(self, policy: Floats, cost: Floats, precision: float = 1e-14) -> Floats:
        """The policy's cost-to-go (or bias) at each node."""

    @abstractmethod
    def duration(self, policy: Floats) -> float:
        """At least the expected (discounted) number of steps, from any node."""

    def correction(self, policy: Floats, residual: Floats) -> Floats:
        """Roughly, the policy's values for a cost at each node."""
        return self.values(policy, spread(self.first, residual), precision=1e-8)

    @abstractmethod
    def lookahead(self, values: Floats) -> Floats:
        """The discounted expected next value, for each pair."""

    @abstractmethod
    def restrict(self, kept: Mask) -> "Process":
        """The same process with fewer pairs."""

    @abstractmethod
    def support(self) -> Mask:
        """The pairs that can have positive occupancy."""

    @abstractmethod
    def flow(self) -> tuple[Any, Floats]:
        """``matrix @ occupancy == rhs``, which with ``occupancy >= 0`` describes all policies."""

    def action_values(self, policy: Floats, cost: Floats) -> Floats:
        """Each pair's Q value under the policy."""
        return cost + self.lookahead(self.values(policy, cost))

    def advantages(self, policy: Floats, cost: Floats) -> Floats:
        """Roughly, each pair's Q value less the policy's mean at its node."""
        result = self._rough_action_values(policy, cost)
        result -= spread(self.first, state_sums(self.first, policy * result))
        return result

    def _rough_action_values(self, policy: Floats, cost: Floats) -> Floats:
        return cost + self.lookahead(self._rough_values(policy, cost))

    def _rough_values(self, policy: Floats, cost: Floats) -> Floats:
        values = self.values(policy, cost, precision=1e-6)
        return np.where(np.isfinite(values), values, 0.0)

    def uniform_policy(self) -> Floats:
        return uniform(self.first)

    def default_policy(self) -> Floats:
        """A policy for nodes where the program has no preference."""
        return self.uniform_policy()

    def rough_mass(self) -> float:
        """The total occupancy of some sensible policy."""
        return float(self.visits(self.default_policy()).occupancy.sum())

    def mean_mass(self) -> float:
        """That of one node; never zero."""
        return (self.rough_mass() or 1.0) / (int(np.count_nonzero(np.diff(self.first))) or 1)

    def recover(self, occupancy: Floats, otherwise: Floats, noise: float = 0.0) -> Blend:
        """A policy with this occupancy. Nodes with no more than ``noise`` follow ``otherwise``."""
        return [(1.0, normalised(self.first, occupancy, otherwise, noise))]


class Stationary(Process):
    """A criterion whose dynamics and optimal policy do not change with time."""

    def __init__(self, dynamics: Dynamics, initial: Floats, discount: float = 1.0) -> None:
        self.dynamics, self.initial, self.discount = dynamics, initial, discount
        self.first = dynamics.first
        self.workspace = Workspace(dynamics)

    def lookahead(self, values: Floats) -> Floats:
        return self.dynamics.expect(self.discount * values)

    def restrict(self, kept: Mask) -> "Stationary":
        return type(self)(self.dynamics.take(np.flatnonzero(kept)), self.initial, self.discount)

    def support(self) -> Mask:
        usable = np.ones(self.dynamics.n_pairs, bool)
        if self.discount == 0 or self.initial.all():
            return np.asarray(spread(self.first, self.initial > 0))
        return np.asarray(spread(self.first, reachable(self.dynamics, self.initial > 0, usable)))

    def flow(self) -> tuple[Any, Floats]:
        outflow = summation(self.first, np.ones(self.dynamics.n_pairs))
        running = self.dynamics.running
        return (outflow - self.discount * self.dynamics.matrix().T)[running], self.initial[running]

    def _scale(self, values: Floats, rank: Integers | None) -> float:
        """The mean size of the values at the start. ``rank`` is each state's place in them."""
        starts = self._starts
        return inner(self.initial[starts], np.abs(values[starts if rank is None else rank[starts]]))

    @cached_property
    def _starts(self) -> Integers:
        return np.flatnonzero(self.dynamics.running & (self.initial > 0))

    def _aim(self, tolerance: float, accuracy: Accuracy) -> float:
        """On a small model, going well past a default tolerance costs little, and makes printed
        values look right."""
        is_small = len(self.dynamics.data) < SMALL_MODEL and accuracy.absolute is None
        return tolerance / 100 if is_small else tolerance

    def _newton(
        self, cost: Floats, temperature: float, certify: Certify, accuracy: Accuracy,
        start: Floats | None,
    ) -> tuple[Step, Floats]:  # fmt: skip
        def aiming(step: Step, rank: Integers | None) -> tuple[float, float]:
            gap, tolerance = certify(step, rank)
            return gap, self._aim(tolerance, accuracy)

        return Newton(self.workspace, cost, temperature, self.discount, aiming, accuracy).run(start)

    def _on_pairs(self, policy: Floats, state_visits: Floats) -> Floats:
        occupancy: Floats = spread(self.first, np.maximum(state_visits, 0))
        occupancy *= policy
        return occupancy
