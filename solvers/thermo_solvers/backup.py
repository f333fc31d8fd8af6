"""The Bellman operator, hard and soft:

(T V)(s) = -temperature * ln sum_a exp(-(cost(s, a) + discount * E[V(s')]) / temperature)
"""

from dataclasses import dataclass, replace

import numpy as np

from thermo_solvers.dynamics import Dynamics, row_dot
from thermo_solvers.kernels import EPSILON, Floats, Indices, Integers, in_parallel, kernel

# An exponential costs about as much as this many multiply-adds.
EXP_WORK = 6


@dataclass(frozen=True, eq=False)
class Step:
    """One application of the operator. The residual is ``backed_up - values``."""

    values: Floats
    backed_up: Floats
    residual: Floats
    low: float
    high: float
    magnitude: float  # of the numbers that were added up
    rounding: float  # how far rounding may have moved an entry of the residual

    def reordered(self, states: Integers) -> "Step":
        values, backed_up = self.values[states], self.backed_up[states]
        return replace(self, values=values, backed_up=backed_up, residual=backed_up - values)


class Backup:
    """The operator for one cost. It remembers the greedy policy of its last call."""

    def __init__(
        self, dynamics: Dynamics, cost: Floats, temperature: float, discount: float
    ) -> None:
        self.dynamics, self.cost = dynamics, cost
        self.temperature, self.discount = temperature, discount
        # Soft: the policy. Hard: each pair's last known Q value, less the drift at that time.
        self._per_pair = np.empty(dynamics.n_pairs) if temperature else cost.copy()
        self._choice = dynamics.first[:-1].copy()
        self._previous = np.zeros(dynamics.n_states)
        self._drift = 0.0
        row_length = len(dynamics.data) / max(dynamics.n_pairs, 1)
        self._precision = EPSILON * (3 + row_length**0.5 / 2)

    def __call__(self, values: Floats) -> Step:
        dynamics = self.dynamics
        backed_up, residual = np.empty(len(values)), np.empty(len(values))
        discount = self.discount if values.any() else 0.0
        shared = *dynamics.arrays, self.cost, discount, values, backed_up, self._per_pair
        work = len(dynamics.data) if discount else dynamics.n_pairs
        if self.temperature:
            work += EXP_WORK * dynamics.n_pairs
            in_parallel(_soft, len(values), work, *shared, self.temperature)
        else:
            self._drift += self.discount * _least_rise(self._previous, values, self._drift)
            self._previous = values
            in_parallel(_hard, len(values), work // 2, *shared, self._choice, self._drift)
        low, high, magnitude = _compare(values, backed_up, residual)
        magnitude += 2 * self.temperature
        return Step(values, backed_up, residual, low, high, magnitude, self._precision * magnitude)

    def greedy(self) -> tuple[Indices | None, Floats]:
        """The pairs that the policy uses (None for all) and their probabilities."""
        if self.temperature:
            return None, self._per_pair
        pairs = self._choice[self.dynamics.running]
        return pairs, np.ones(len(pairs))

    def policy(self) -> Floats:
        """A probability for each pair, good until the next call."""
        pairs, weights = self.greedy()
        if pairs is None:
            return weights
        policy = np.zeros(self.dynamics.n_pairs)
        policy[pairs] = 1.0
        return policy


def myopic(dynamics: Dynamics, cost: Floats, temperature: float) -> Floats:
    """The least that one step can cost in each state, its entropy included."""
    return Backup(dynamics, cost, temperature, 0.0)(np.zeros(dynamics.n_states)).backed_up


@kernel
def soft_minimum(q: Floats, start: int, stop: int, temperature: float) -> float:
    """The soft minimum of ``q[start:stop]``, which is overwritten with its Boltzmann weights."""
    best = np.inf
    for pair in range(start, stop):
        best = min(best, q[pair])
    total = 0.0
    for pair in range(start, stop):
        q[pair] = np.exp((best - q[pair]) / temperature)
        total += q[pair]
    share = 1.0 / total
    for pair in range(start, stop):
        q[pair] *= share
    return best - temperature * float(np.log(total))


@kernel
def _soft(
    start: int, stop: int, first: Indices, indptr: Indices, indices: Indices, data: Floats,
    cost: Floats, discount: float, values: Floats, result: Floats, policy: Floats,
    temperature: float,
) -> None:  # fmt: skip
    for pair in range(first[start], first[stop]):
        ahead = row_dot(indptr, indices, data, pair, values) if discount else 0.0
        policy[pair] = cost[pair] + discount * ahead
    for state in range(start, stop):
        low, high = first[state], first[state + 1]
        result[state] = soft_minimum(policy, low, high, temperature) if high > low else 0.0


@kernel
def _hard(
    start: int, stop: int, first: Indices, indptr: Indices, indices: Indices, data: Floats,
    cost: Floats, discount: float, values: Floats, result: Floats, floor: Floats,
    choice: Indices, drift: float,
) -> None:  # fmt: skip
    """``floor + drift`` bounds each Q value from below, so most rows need not be read."""
    for state in range(start, stop):
        if first[state] == first[state + 1]:
            result[state] = 0.0
            continue
        held = chosen = choice[state]
        ahead = row_dot(indptr, indices, data, held, values) if discount else 0.0
        best = cost[held] + discount * ahead
        floor[held] = best - drift
        for pair in range(first[state], first[state + 1]):
            if floor[pair] + drift < best and pair != held:
                ahead = row_dot(indptr, indices, data, pair, values) if discount else 0.0
                q = cost[pair] + discount * ahead
                floor[pair] = q - drift
                if q < best:
                    best, chosen = q, pair
        result[state], choice[state] = best, chosen


@kernel
def _least_rise(before: Floats, after: Floats, drift: float) -> float:
    """A lower bound on ``after - before``, with room for the rounding in ``floor + drift``."""
    least, size = np.inf, abs(drift)
    for state in range(len(after)):
        least = min(least, after[state] - before[state])
        size = max(size, abs(before[state]))
    return least - 4 * EPSILON * size


@kernel
def _compare(values: Floats, backed_up: Floats, residual: Floats) -> tuple[float, float, float]:
    low, high, magnitude, total = np.inf, -np.inf, 0.0, 0.0
    for state in range(len(values)):
        change = residual[state] = backed_up[state] - values[state]
        low, high, total = min(low, change), max(high, change), total + change
        magnitude = max(magnitude, abs(values[state]) + abs(backed_up[state]))
    return (low, high, magnitude) if np.isfinite(total) else (-np.inf, np.inf, magnitude)
