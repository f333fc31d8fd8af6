"""Questions that depend only on which transitions are possible."""

from dataclasses import dataclass

import numpy as np

from thermo_solvers.dynamics import Dynamics, owners, spread
from thermo_solvers.kernels import Floats, Indices, Integers, Mask, kernel


@dataclass(frozen=True, eq=False)
class Search:
    """A breadth-first search against the direction of the transitions."""

    order: Indices  # the states found, nearest first
    distance: Integers  # -1 where not found


class Graph:
    """The dynamics with, for each state, the pairs that can lead to it."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics = dynamics
        self.owner = owners(dynamics.first)
        self.reversed = transpose(dynamics.indptr, dynamics.indices, dynamics.n_states)

    def search(self, targets: Mask, usable: Mask, spares: Integers | None = None) -> Search:
        """The states that can reach a target. Each spare not yet found becomes a target in turn."""
        seeds = np.flatnonzero(targets)
        count = len(seeds)
        seeds = seeds if spares is None else np.concatenate([seeds, spares])
        return Search(*_search(*self.reversed, self.owner, usable, seeds, count))

    def steer(self, targets: Mask, usable: Mask) -> tuple[Floats, Mask]:
        """A deterministic policy that heads for the targets, and the states where it is set."""
        distance = self.search(targets, usable).distance
        policy = np.zeros(self.dynamics.n_pairs)
        _steer(*self.dynamics.arrays, usable, distance, policy)
        return policy, distance > 0

    def sure_to_end(self) -> tuple[Mask, Mask]:
        """The states from which some policy ends with probability one, and the pairs it may use."""
        ended = ~self.dynamics.running
        usable = np.ones(self.dynamics.n_pairs, bool)
        sure = np.ones(self.dynamics.n_states, bool)
        while (lost := sure & (self.search(ended, usable).distance < 0)).any():
            sure &= ~lost
            self._prune(usable, lost)
        return sure, usable

    def end_components(self) -> tuple[Integers, Mask]:
        """Label the maximal sets in which a policy can circulate for ever, and their pairs.

        States in no such set get -1.
        """
        usable = np.ones(self.dynamics.n_pairs, bool)
        self._prune(usable, ~self.dynamics.running)
        while True:
            labels, leaving = _components(self.dynamics, usable)
            if not leaving.any():
                return _renumber(labels, self._has_pair(usable)), usable
            usable &= ~leaving
            self._prune(usable, ~self._has_pair(usable))

    def _has_pair(self, usable: Mask) -> Mask:
        return np.bincount(self.owner[usable], minlength=self.dynamics.n_states) > 0

    def _prune(self, usable: Mask, lost: Mask) -> None:
        """Drop, in place, each pair that can lead to a lost state; a state left bare is lost."""
        usable &= ~lost[self.owner]
        remaining = np.bincount(self.owner[usable], minlength=self.dynamics.n_states)
        _prune(*self.reversed, self.owner, usable, remaining, np.flatnonzero(lost))


def reachable(dynamics: Dynamics, sources: Mask, usable: Mask) -> Mask:
    """The states that usable pairs can lead to from the sources, these included."""
    found = sources.copy()
    _reach(*dynamics.arrays[:3], usable, found)
    return found


def recurrent_classes(dynamics: Dynamics, policy: Floats) -> Integers:
    """Label the closed classes of a policy's chain; -1 for transient and terminal states."""
    labels, leaving = _components(dynamics, policy > 0)
    is_open = np.zeros(len(labels), bool)
    is_open[spread(dynamics.first, labels)[leaving]] = True
    return _renumber(labels, ~is_open[labels] & dynamics.running)


def _components(dynamics: Dynamics, usable: Mask) -> tuple[Integers, Mask]:
    """Strongly connected components, and the usable pairs that can leave their own."""
    labels = _strong_components(*dynamics.arrays[:3], usable)
    return labels, _leaving(*dynamics.arrays[:3], usable, labels)


def _strong_components(first: Indices, indptr: Indices, indices: Indices, usable: Mask) -> Integers:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    starts, successors = _successors(first, indptr, indices, usable)
    shape = (len(first) - 1,) * 2
    graph = csr_array((np.broadcast_to(1.0, len(successors)), successors, starts), shape=shape)
    return np.asarray(connected_components(graph, connection="strong")[1])


def _renumber(labels: Integers, kept: Mask) -> Integers:
    result = np.full(len(labels), -1)
    result[kept] = np.unique(labels[kept], return_inverse=True)[1]
    return result


@kernel
def radius_of_ball(first: Indices, indptr: Indices, indices: Indices, size: int) -> int:
    """The steps needed to reach this many states from the middle one, moving on at a dead end."""
    n_states = len(first) - 1
    distance, queue = np.full(n_states, -1, np.int32), np.empty(n_states, np.uint32)
    done, found, seed, radius = 0, 0, n_states // 2, 0
    while found < size:
        if done == found:
            while distance[seed] >= 0:
                seed = (seed + 1) % n_states
            distance[seed], queue[found] = radius, seed
            found += 1
        state, done = queue[done], done + 1
        radius = distance[state] + 1
        for successor in indices[indptr[first[state]] : indptr[first[state + 1]]]:
            if distance[successor] < 0:
                distance[successor], queue[found] = radius, successor
                found += 1
    return radius


@kernel
def transpose(indptr: Indices, indices: Indices, n_columns: int) -> tuple[Indices, Indices]:
    """The pattern of a CSR matrix, by columns."""
    starts = np.zeros(n_columns + 2, np.uint32)
    for column in indices:
        starts[column + 2] += 1
    for column in range(n_columns):
        starts[column + 2] += starts[column + 1]
    rows = np.empty(len(indices), np.uint32)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            slot = indices[entry] + 1
            rows[starts[slot]] = row
            starts[slot] += 1
    return starts[:-1], rows


@kernel
def _search(
    starts: Indices, sources: Indices, owner: Indices, usable: Mask, seeds: Integers, at_once: int
) -> tuple[Indices, Integers]:
    distance = np.full(len(starts) - 1, -1, np.int32)
    order = np.empty(len(distance), np.uint32)
    done = found = 0
    for position in range(len(seeds)):
        if distance[seeds[position]] < 0:
            distance[seeds[position]] = 0
            order[found] = seeds[position]
            found += 1
        while position + 1 >= at_once and done < found:
            state = order[done]
            done += 1
            for entry in range(starts[state], starts[state + 1]):
                pair = sources[entry]
                if distance[owner[pair]] < 0 and usable[pair]:
                    distance[owner[pair]] = distance[state] + 1
                    order[found] = owner[pair]
                    found += 1
    return order[:found], distance


@kernel
def _steer(
    first: Indices, indptr: Indices, indices: Indices, data: Floats,
    usable: Mask, distance: Integers, policy: Floats,
) -> None:  # fmt: skip
    for state in range(len(distance)):
        best, choice = np.inf, first[state]
        for pair in range(first[state], first[state + 1]):
            closer, ahead = False, 0.0
            for entry in range(indptr[pair], indptr[pair + 1]):
                closer |= 0 <= distance[indices[entry]] < distance[state]
                ahead += data[entry] * distance[indices[entry]]
            if usable[pair] and closer and ahead < best:
                best, choice = ahead, pair
        if best < np.inf:
            policy[choice] = 1.0


@kernel
def _prune(
    starts: Indices, sources: Indices, owner: Indices,
    usable: Mask, remaining: Integers, lost: Integers,
) -> None:  # fmt: skip
    pending = list(lost)
    while pending:
        state = pending.pop()
        for pair in sources[starts[state] : starts[state + 1]]:
            if usable[pair]:
                usable[pair] = False
                remaining[owner[pair]] -= 1
                if remaining[owner[pair]] == 0:
                    pending.append(np.int64(owner[pair]))


@kernel
def _reach(first: Indices, indptr: Indices, indices: Indices, usable: Mask, found: Mask) -> None:
    pending = [state for state in range(len(found)) if found[state]]
    while pending:
        state = pending.pop()
        for pair in range(first[state], first[state + 1]):
            if usable[pair]:
                for successor in indices[indptr[pair] : indptr[pair + 1]]:
                    if not found[successor]:
                        found[successor] = True
                        pending.append(int(successor))


@kernel
def _successors(
    first: Indices, indptr: Indices, indices: Indices, usable: Mask
) -> tuple[Integers, Integers]:
    """Each state's successors, listed once: SciPy's search does not allow repeated edges."""
    starts = np.zeros(len(first), np.int32)
    successors = np.empty(len(indices), np.int32)
    last_seen = np.full(len(first), -1, np.int32)
    count = 0
    for state in range(len(first) - 1):
        for pair in range(first[state], first[state + 1]):
            if usable[pair]:
                for entry in range(indptr[pair], indptr[pair + 1]):
                    if last_seen[indices[entry]] != state:
                        last_seen[indices[entry]] = state
                        successors[count] = indices[entry]
                        count += 1
        starts[state + 1] = count
    return starts, successors[:count]


@kernel
def _leaving(
    first: Indices, indptr: Indices, indices: Indices, usable: Mask, labels: Integers
) -> Mask:
    leaving = np.zeros(len(usable), np.bool_)
    for state in range(len(labels)):
        for pair in range(first[state], first[state + 1]):
            if usable[pair]:
                for entry in range(indptr[pair], indptr[pair + 1]):
                    leaving[pair] |= labels[indices[entry]] != labels[state]
    return leaving
