"""The Bellman operator, hard and soft:

(T V)(s) = -temperature * ln sum_a exp(-(cost(s, a) + discount * E[V(s')]) / temperature)
"""

from dataclasses import dataclass, replace

import numpy as np

from thermo_solvers.dynamics import Dynamics
from thermo_solvers.kernels import EPSILON, Floats, Indices, Integers, Mask, in_parallel, kernel
from thermo_solvers.minima import hard_minima, soft_minima
from thermo_solvers.products import row_dot

# The soft minimum costs about this many multiply-adds for each pair.
SOFT_WORK = 4
STATES_PER_BLOCK = 128


@dataclass(frozen=True, eq=False)
class Step:
    """One application of the operator. ``low`` and ``high`` bound its residual."""

    values: Floats
    backed_up: Floats
    low: float
    high: float
    magnitude: float  # of the numbers that were added up
    rounding: float  # how far rounding may have moved an entry of the residual

    @property
    def residual(self) -> Floats:
        return self.backed_up - self.values

    def reordered(self, states: Integers) -> "Step":
        return replace(self, values=self.values[states], backed_up=self.backed_up[states])


@dataclass(frozen=True, eq=False)
class Support:
    """A policy as weights on rows. ``pairs`` says which pairs those are; None for all."""

    rows: Dynamics
    weights: Floats
    pairs: Indices | None = None

    @classmethod
    def on(cls, dynamics: Dynamics, policy: Floats, used: Mask) -> "Support":
        """A copy of the rows that are used, since reading them in place is slower."""
        pairs = np.flatnonzero(used)
        return cls(dynamics.take(pairs), policy[pairs], pairs.astype(np.uint32))

    def dense(self, n_pairs: int) -> Floats:
        if self.pairs is None:
            return self.weights
        policy = np.zeros(n_pairs)
        policy[self.pairs] = self.weights
        return policy


class Backup:
    """The operator for one cost. It holds the greedy policy until it is next called."""

    def __init__(
        self, dynamics: Dynamics, cost: Floats, temperature: float, discount: float
    ) -> None:
        self.dynamics, self.cost = dynamics, cost
        self.temperature, self.discount = temperature, discount
        self._per_pair = np.empty(dynamics.n_pairs)
        self._precision = backup_precision(dynamics)

    def __call__(self, values: Floats | None) -> Step:
        """None stands for zeros, for which no transition need be read."""
        size = self.dynamics.n_states
        discount, values = (0.0, np.zeros(size)) if values is None else (self.discount, values)
        backed_up = np.empty(size)
        self._apply(discount, values, backed_up)
        low, high, magnitude = _compare(values, backed_up)
        magnitude += 2 * self.temperature
        return Step(values, backed_up, low, high, magnitude, self._precision * magnitude)

    def greedy(self) -> Support:
        return Support(self.dynamics, self._per_pair)

    def policy(self) -> Floats:
        return self.greedy().dense(self.dynamics.n_pairs)

    def _apply(self, discount: float, values: Floats, result: Floats) -> None:
        work = len(self.cost) * (SOFT_WORK if self.temperature else 1)
        work += len(self.dynamics.data) if discount else 0
        arguments = self.cost, self.temperature, discount, values, result, self._per_pair
        in_parallel(back_up, len(values), work, *self.dynamics.for_products, *arguments)


def backup_precision(dynamics: Dynamics) -> float:
    """How far rounding may move a backup, as a share of the numbers in it."""
    return float(EPSILON * (3 + dynamics.row_length**0.5 / 2))


def myopic(dynamics: Dynamics, cost: Floats, temperature: float) -> Floats:
    """The least that one step can cost in each state, its entropy included."""
    return Backup(dynamics, cost, temperature, 0.0)(None).backed_up


@kernel
def back_up(
    start: int, stop: int, first: Indices, indptr: Indices, indices: Indices, data: Floats,
    cost: Floats, temperature: float, discount: float, values: Floats, result: Floats,
    policy: Floats,
) -> None:  # fmt: skip
    for low in range(start, stop, STATES_PER_BLOCK):
        high = min(low + STATES_PER_BLOCK, stop)
        for pair in range(first[low], first[high]):
            ahead = row_dot(indptr, indices, data, pair, values) if discount else 0.0
            policy[pair] = cost[pair] + discount * ahead
        if temperature:
            soft_minima(first, low, high, policy, temperature, result)
        else:
            hard_minima(first, low, high, policy, result)


@kernel
def _compare(values: Floats, backed_up: Floats) -> tuple[float, float, float]:
    low, high, magnitude, total = np.inf, -np.inf, 0.0, 0.0
    for state in range(len(values)):
        change = backed_up[state] - values[state]
        low, high, total = min(low, change), max(high, change), total + change
        magnitude = max(magnitude, abs(values[state]) + abs(backed_up[state]))
    return (low, high, magnitude) if np.isfinite(total) else (-np.inf, np.inf, magnitude)
