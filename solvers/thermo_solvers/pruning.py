"""A hard Bellman backup that skips the pairs that cannot be best."""

import numpy as np

from thermo_solvers.backup import STATES_PER_BLOCK, Backup, Support
from thermo_solvers.dynamics import Dynamics, row_dot
from thermo_solvers.kernels import EPSILON, Floats, Indices, in_parallel, kernel

# Shorter rows are read faster than they can be ruled out.
LONG_ROW = 5


def repeated_backup(
    dynamics: Dynamics, cost: Floats, temperature: float, discount: float
) -> Backup:
    """The quicker operator to apply many times over."""
    if temperature or dynamics.row_length < LONG_ROW:
        return Backup(dynamics, cost, temperature, discount)
    return PrunedBackup(dynamics, cost, discount)


class PrunedBackup(Backup):
    """Once the values settle, this reads little but a compact copy of the chosen rows.

    For each pair, ``floor + drift`` bounds the Q value from below: the floor is the last Q value
    less the drift at that time, and the drift adds up the least rise in the values since.
    """

    def __init__(self, dynamics: Dynamics, cost: Floats, discount: float) -> None:
        super().__init__(dynamics, cost, 0.0, discount)
        first, indptr = _room_for_one_row(dynamics.first, dynamics.indptr)
        self._rows = Dynamics(first, indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1]))
        self._choice, self._ones = np.empty(first[-1], np.uint32), np.ones(first[-1])
        self._floor, self._drift = self._per_pair, 0.0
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


@kernel
def _hard(
    start: int, stop: int, first: Indices, indptr: Indices, indices: Indices, data: Floats,
    cost: Floats, discount: float, values: Floats, result: Floats,
    places: Indices, kept_indptr: Indices, kept_indices: Indices, kept_data: Floats,
    choice: Indices, floor: Floats, drift: float, afresh: bool,
) -> None:  # fmt: skip
    """Lists the rows to read before reading them: with no branch in the way, the loads overlap."""
    room = np.int64(0)
    for low in range(start, stop, STATES_PER_BLOCK):
        room = max(room, np.int64(first[min(low + STATES_PER_BLOCK, stop)] - first[low]))
    rivals, owners = np.empty(room + 1, np.uint32), np.empty(room + 1, np.uint32)
    changed, was = np.empty(STATES_PER_BLOCK + 1, np.uint32), np.empty(STATES_PER_BLOCK, np.uint32)
    for low in range(start, stop, STATES_PER_BLOCK):
        high = min(low + STATES_PER_BLOCK, stop)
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
        longest = np.int64(0)
        for pair in range(first[state], first[state + 1]):
            longest = max(longest, np.int64(indptr[pair + 1] - indptr[pair]))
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
