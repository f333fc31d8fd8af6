"""The Bellman operator, hard and soft:

(T V)(s) = -temperature * ln sum_a exp(-(cost(s, a) + discount * E[V(s')]) / temperature)
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from thermo_solvers.dynamics import Dynamics, row_dot
from thermo_solvers.kernels import EPSILON, Floats, Indices, Integers, Mask, in_parallel, kernel
from thermo_solvers.softmin import soft_minima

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
    def on(cls, dynamics: Dynamics, policy: Floats, used: Mask | None) -> "Support":
        """A copy of the rows that are used, since reading them in place is slower."""
        if used is None:
            return cls(dynamics, policy)
        pairs = np.flatnonzero(used)
        return cls(dynamics.take(pairs), policy[pairs], pairs.astype(np.uint32))

    def dense(self, n_pairs: int) -> Floats:
        if self.pairs is None:
            return self.weights
        policy = np.zeros(n_pairs)
        policy[self.pairs] = self.weights
        return policy


class Backup(ABC):
    """The operator for one cost. It holds the greedy policy until it is next called."""

    def __init__(
        self, dynamics: Dynamics, cost: Floats, temperature: float, discount: float
    ) -> None:
        self.dynamics, self.cost = dynamics, cost
        self.temperature, self.discount = temperature, discount
        row_length = len(dynamics.data) / max(dynamics.n_pairs, 1)
        self._precision = EPSILON * (3 + row_length**0.5 / 2)

    @staticmethod
    def of(dynamics: Dynamics, cost: Floats, temperature: float, discount: float) -> "Backup":
        return (Soft if temperature else Hard)(dynamics, cost, temperature, discount)

    def __call__(self, values: Floats | None) -> Step:
        """None stands for zeros, for which no transition need be read."""
        size = self.dynamics.n_states
        discount, values = (0.0, np.zeros(size)) if values is None else (self.discount, values)
        backed_up = np.empty(size)
        self._apply(discount, values, backed_up)
        low, high, magnitude = _compare(values, backed_up)
        magnitude += 2 * self.temperature
        return Step(values, backed_up, low, high, magnitude, self._precision * magnitude)

    def policy(self) -> Floats:
        return self.greedy().dense(self.dynamics.n_pairs)

    @abstractmethod
    def greedy(self) -> Support: ...

    @abstractmethod
    def _apply(self, discount: float, values: Floats, result: Floats) -> None: ...


class Soft(Backup):
    def __init__(
        self, dynamics: Dynamics, cost: Floats, temperature: float, discount: float
    ) -> None:
        super().__init__(dynamics, cost, temperature, discount)
        self._policy = np.empty(dynamics.n_pairs)

    def greedy(self) -> Support:
        return Support(self.dynamics, self._policy)

    def _apply(self, discount: float, values: Floats, result: Floats) -> None:
        work = SOFT_WORK * len(self.cost) + (len(self.dynamics.data) if discount else 0)
        arguments = self.cost, self.temperature, discount, values, result, self._policy
        in_parallel(_soft, len(values), work, *self.dynamics.arrays, *arguments)


class Hard(Backup):
    """Once the values settle, this reads little but a compact copy of the chosen rows.

    For each pair, ``floor + drift`` bounds the Q value from below: the floor is the last Q value
    less the drift at that time, and the drift adds up the least rise in the values since.
    """

    def __init__(
        self, dynamics: Dynamics, cost: Floats, temperature: float, discount: float
    ) -> None:
        super().__init__(dynamics, cost, temperature, discount)
        first, indptr = _room_for_one_row(dynamics.first, dynamics.indptr)
        self._rows = Dynamics(first, indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1]))
        self._choice, self._ones = np.empty(first[-1], np.uint32), np.ones(first[-1])
        self._floor, self._drift = np.empty(len(cost)), 0.0
        self._previous: Floats | None = None

    def greedy(self) -> Support:
        return Support(self._rows, self._ones, self._choice)

    def _apply(self, discount: float, values: Floats, result: Floats) -> None:
        previous, self._previous = self._previous, values
        if previous is not None:
            self._drift += self.discount * _least_rise(previous, values, self._drift)
        state = *self._rows.arrays, self._choice, self._floor, self._drift, previous is None
        arguments = *self.dynamics.arrays, self.cost, discount, values, result, *state
        in_parallel(_hard, len(values), len(self.dynamics.data) // 2, *arguments)


def myopic(dynamics: Dynamics, cost: Floats, temperature: float) -> Floats:
    """The least that one step can cost in each state, its entropy included."""
    return Backup.of(dynamics, cost, temperature, 0.0)(None).backed_up


@kernel
def _soft(
    start: int, stop: int, first: Indices, indptr: Indices, indices: Indices, data: Floats,
    cost: Floats, temperature: float, discount: float, values: Floats, result: Floats,
    policy: Floats,
) -> None:  # fmt: skip
    for low in range(start, stop, STATES_PER_BLOCK):
        high = min(low + STATES_PER_BLOCK, stop)
        for pair in range(first[low], first[high]):
            ahead = row_dot(indptr, indices, data, pair, values) if discount else 0.0
            policy[pair] = cost[pair] + discount * ahead
        soft_minima(first, low, high, policy, temperature, result)


@kernel
def _hard(
    start: int, stop: int, first: Indices, indptr: Indices, indices: Indices, data: Floats,
    cost: Floats, discount: float, values: Floats, result: Floats,
    places: Indices, kept_indptr: Indices, kept_indices: Indices, kept_data: Floats,
    choice: Indices, floor: Floats, drift: float, afresh: bool,
) -> None:  # fmt: skip
    """Lists the rows to read before reading them: with no branch in the way, the loads overlap."""
    rivals = owners = np.empty(0, np.uint32)
    changed, was = np.empty(STATES_PER_BLOCK + 1, np.uint32), np.empty(STATES_PER_BLOCK, np.uint32)
    for low in range(start, stop, STATES_PER_BLOCK):
        high = min(low + STATES_PER_BLOCK, stop)
        if len(rivals) <= first[high] - first[low]:
            room = 2 * (first[high] - first[low]) + 1
            rivals, owners = np.empty(room, np.uint32), np.empty(room, np.uint32)
        count = np.uint64(0)
        for state in range(np.uint64(low), np.uint64(high)):
            place, end = places[state], first[state + np.uint64(1)]
            held, best = end, np.inf if end > first[state] else 0.0
            if end > first[state] and afresh:
                choice[place] = first[state]
            elif end > first[state]:
                held = choice[place]
                ahead = row_dot(kept_indptr, kept_indices, kept_data, place, values)
                best = cost[held] + discount * ahead
                floor[held] = best - drift
            result[state], was[state - np.uint64(low)] = best, held
            for pair in range(first[state], end):
                rivals[count], owners[count] = pair, state
                count += np.uint64(afresh | ((floor[pair] + drift < best) & (pair != held)))
        for rival in range(count):
            pair, owner = rivals[rival], owners[rival]
            ahead = row_dot(indptr, indices, data, pair, values) if discount else 0.0
            q = cost[pair] + discount * ahead
            floor[pair] = q - drift
            place = places[owner]
            choice[place] += (pair - choice[place]) * np.uint32(q < result[owner])
            result[owner] = min(result[owner], q)
        count = np.uint64(0)
        for state in range(low, high):
            if first[state + 1] > first[state]:
                changed[count] = state
                count += np.uint64(choice[places[state]] != was[state - low])
        for owner in changed[:count]:
            place = places[owner]
            pair, slot = choice[place], np.uint64(kept_indptr[place])
            for entry in range(indptr[pair], indptr[pair + 1]):
                kept_indices[slot], kept_data[slot] = indices[entry], data[entry]
                slot += np.uint64(1)
            for spare in range(slot, np.uint64(kept_indptr[place + 1])):
                kept_indices[spare], kept_data[spare] = owner, 0.0


@kernel
def _room_for_one_row(first: Indices, indptr: Indices) -> tuple[Indices, Indices]:
    """Pointers that give each state with pairs one row, as long as its longest."""
    places, room = np.zeros(len(first), np.uint32), np.zeros(len(first), np.uint32)
    count = 0
    for state in range(len(first) - 1):
        longest = 0
        for pair in range(first[state], first[state + 1]):
            longest = max(longest, indptr[pair + 1] - indptr[pair])
        if longest:
            room[count + 1] = room[count] + longest
            count += 1
        places[state + 1] = count
    return places, room[: count + 1]


@kernel
def _least_rise(before: Floats, after: Floats, drift: float) -> float:
    """A lower bound on ``after - before``, with room for the rounding in ``floor + drift``."""
    least, size = np.inf, abs(drift)
    for state in range(len(after)):
        least = min(least, after[state] - before[state])
        size = max(size, abs(before[state]))
    return least - 4 * EPSILON * size


@kernel
def _compare(values: Floats, backed_up: Floats) -> tuple[float, float, float]:
    low, high, magnitude, total = np.inf, -np.inf, 0.0, 0.0
    for state in range(len(values)):
        change = backed_up[state] - values[state]
        low, high, total = min(low, change), max(high, change), total + change
        magnitude = max(magnitude, abs(values[state]) + abs(backed_up[state]))
    return (low, high, magnitude) if np.isfinite(total) else (-np.inf, np.inf, magnitude)
