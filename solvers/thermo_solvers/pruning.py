"""A hard Bellman backup that skips the pairs that cannot be best."""

from dataclasses import replace

import numpy as np

from thermo_solvers.backup import STATES_PER_BLOCK, Backup, Support
from thermo_solvers.dynamics import Arrays, Dynamics
from thermo_solvers.kernels import EPSILON, Floats, Indices, in_parallel, inlined, kernel
from thermo_solvers.products import row_dot

# Shorter rows are read faster than they can be ruled out.
LONG_ROW = 5
# So are dense ones, unless there are this many for each state.
MANY_ACTIONS = 16


def repeated_backup(
    dynamics: Dynamics, cost: Floats, temperature: float, discount: float
) -> Backup:
    """The quicker operator to apply many times over."""
    is_dense = dynamics.has_runs and dynamics.n_pairs < MANY_ACTIONS * dynamics.n_states
    if temperature or dynamics.row_length < LONG_ROW or is_dense:
        return Backup(dynamics, cost, temperature, discount)
    return PrunedBackup(dynamics, cost, discount)


class PrunedBackup(Backup):
    """Once the values settle, this reads little but a compact copy of the chosen rows.

    For each pair, ``floor + drift`` bounds the Q value from below: the floor is the last Q value
    less the drift at that time, and the drift adds up the least rise in the values since. Each
    state's ``runner_up`` is at most the floors of the pairs that it has not chosen.
    """

    def __init__(self, dynamics: Dynamics, cost: Floats, discount: float) -> None:
        super().__init__(dynamics, cost, 0.0, discount)
        first, indptr = _room_for_one_row(dynamics.first, dynamics.indptr)
        self._rows = Dynamics(first, indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1]))
        self._choice, self._ones = np.empty(first[-1], np.uint32), np.ones(first[-1])
        self._runner_up, self._drift = np.full(dynamics.n_states, -np.inf), 0.0
        self._previous: Floats | None = None

    def greedy(self) -> Support:
        # The rows change in place, so nothing may stay cached on them.
        return Support(replace(self._rows), self._ones, self._choice)

    def _apply(self, discount: float, values: Floats, result: Floats) -> None:
        previous, self._previous = self._previous, values
        arrays, work = (self.dynamics.arrays, self._rows.arrays), len(self.dynamics.data) // 2
        shared = *arrays, self.cost, discount, values, result, self._choice, self._per_pair
        if previous is None:
            in_parallel(_read_all, len(values), work, *shared)
        else:
            self._drift += self.discount * _least_rise(previous, values, self._drift)
            in_parallel(_read_rivals, len(values), work, *shared, self._runner_up, self._drift)


@kernel
def _read_all(
    start: int, stop: int, every: Arrays, kept: Arrays, cost: Floats, discount: float,
    values: Floats, result: Floats, choice: Indices, floor: Floats,
) -> None:  # fmt: skip
    first, indptr, indices, data = every
    for state in range(start, stop):
        best, chosen = np.inf, np.uint64(first[state])
        for pair in range(first[state], first[state + 1]):
            ahead = row_dot(indptr, indices, data, pair, values) if discount else 0.0
            q = floor[pair] = cost[pair] + discount * ahead
            chosen = np.uint64(pair) if q < best else chosen
            best = q if q < best else best
        result[state] = best if first[state + 1] > first[state] else 0.0
        if first[state + 1] > first[state]:
            choice[kept[0][state]] = chosen
    for state in range(start, stop):
        if first[state + 1] > first[state]:
            _keep(every, kept, choice, state)


@kernel
def _read_rivals(
    start: int, stop: int, every: Arrays, kept: Arrays, cost: Floats, discount: float,
    values: Floats, result: Floats, choice: Indices, floor: Floats, runner_up: Floats, drift: float,
) -> None:  # fmt: skip
    """Lists the rows to read before reading them: with no branch in the way, the loads overlap."""
    (first, indptr, indices, data), (places, kept_indptr, kept_indices, kept_data) = every, kept
    room = np.int64(1)
    for low in range(start, stop, STATES_PER_BLOCK):
        room = max(room, 1 + np.int64(first[min(low + STATES_PER_BLOCK, stop)] - first[low]))
    rivals, owners, q = np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room)
    for low in range(start, stop, STATES_PER_BLOCK):
        high, count = min(low + STATES_PER_BLOCK, stop), np.uint64(0)
        for state in range(low, high):
            result[state] = 0.0
            if first[state + 1] > first[state]:
                ahead = row_dot(kept_indptr, kept_indices, kept_data, places[state], values)
                result[state] = cost[choice[places[state]]] + discount * ahead
        for state in range(low, high):
            bar = result[state] - drift
            if runner_up[state] < bar and first[state + 1] > first[state]:
                floor[choice[places[state]]], least = np.inf, np.inf
                for pair in range(first[state], first[state + 1]):
                    rivals[count], owners[count] = pair, state
                    count += np.uint64(floor[pair] < bar)
                    least = floor[pair] if floor[pair] < least else least
                runner_up[state] = least
        for rival in range(count):
            ahead = row_dot(indptr, indices, data, rivals[rival], values)
            q[rival] = cost[rivals[rival]] + discount * ahead
        for rival in range(count):
            pair, owner = rivals[rival], owners[rival]
            floor[pair] = q[rival] - drift
            if q[rival] < result[owner]:
                floor[choice[places[owner]]], runner_up[owner] = result[owner] - drift, -np.inf
                result[owner], choice[places[owner]] = q[rival], pair
                _keep(every, kept, choice, owner)


@inlined
def _keep(every: Arrays, kept: Arrays, choice: Indices, state: int) -> None:
    """Copy the state's chosen row into its place, and pad it with zeros."""
    (_, indptr, indices, data), (places, kept_indptr, kept_indices, kept_data) = every, kept
    pair, slot = choice[places[state]], np.uint64(kept_indptr[places[state]])
    for entry in range(indptr[pair], indptr[pair + 1]):
        kept_indices[slot], kept_data[slot] = indices[entry], data[entry]
        slot += np.uint64(1)
    for spare in range(slot, np.uint64(kept_indptr[places[state] + 1])):
        kept_indices[spare], kept_data[spare] = state, 0.0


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
