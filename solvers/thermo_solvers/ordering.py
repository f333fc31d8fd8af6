"""An order of the states that follows the flow of value, and the guess that it suggests."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from thermo_solvers.backup import Support, myopic
from thermo_solvers.dynamics import Dynamics, copy_rows, state_sums, uniform
from thermo_solvers.graph import Graph
from thermo_solvers.kernels import Floats, Indices, Integers, kernel, pointers, signed
from thermo_solvers.products import row_dot

WIDEST_BAND = 16  # up to this, exact elimination takes no longer than a few steps of BiCGSTAB


class Ordering:
    """The dynamics renumbered breadth-first, backwards from the terminal states.

    States that reach none follow, backwards from the one with the lowest mean ``cost``.
    """

    def __init__(self, graph: Graph, cost: Floats | None) -> None:
        self.graph, source = graph, graph.dynamics
        usable = np.ones(source.n_pairs, bool)
        search = graph.search(~source.running, usable)
        if len(search.order) < source.n_states:
            spares = np.flatnonzero(search.distance < 0)
            if cost is not None:
                means = state_sums(source.first, cost * uniform(source.first))
                spares = spares[np.argsort(means[spares], kind="stable")]
            search = graph.search(~source.running, usable, spares)
        self.states, self.distance = search.order.astype(np.intp), search.distance
        self.rank = np.empty(source.n_states, np.intp)
        self.rank[self.states] = np.arange(source.n_states)
        first = pointers((source.first[1:] - source.first[:-1])[self.states])
        self.pairs = _pairs_of(source.first, self.states)
        indptr, indices, data = copy_rows(*source.arrays[1:], self.pairs)
        _relabel(indices, self.rank)
        self.dynamics = Dynamics(first, indptr, indices, data)

    @cached_property
    def width(self) -> int:
        """The most states at one distance. They separate the graph, so this predicts fill-in."""
        return int(np.bincount(self.distance[self.distance > 0], minlength=1).max())

    @cached_property
    def reach(self) -> int:
        """The most places that a move goes."""
        return _reach(*self.dynamics.arrays[:3])

    @property
    def is_banded(self) -> bool:
        return self.width <= WIDEST_BAND and self.reach <= WIDEST_BAND

    @cached_property
    def slips(self) -> tuple[Floats, Floats]:
        """Each pair's chance of staying put, and of moving to a later state."""
        return _slips(*self.dynamics.arrays)

    def on_pairs(self, per_pair: Floats) -> Floats:
        """From the original order of the pairs to this one."""
        return per_pair.take(self.pairs)

    def off_pairs(self, policy: Support) -> Floats:
        """A policy in this order, as a probability for each pair in the original one."""
        pairs = self.pairs if policy.pairs is None else self.pairs[policy.pairs]
        return replace(policy, pairs=pairs).dense(len(self.pairs))

    def first_guess(self, cost: Floats, temperature: float, discount: float) -> Floats:
        """The cost of heading straight for the first states, if slipping back cost only time."""
        ceiling = np.inf
        if discount < 1:
            dearest = myopic(self.dynamics, cost, temperature)[self.dynamics.running]
            ceiling = float(dearest.max(initial=-np.inf)) / (1 - discount)
        return _first_guess(*self.dynamics.arrays, *self.slips, cost, discount, ceiling)


@kernel
def _pairs_of(first: Indices, states: Integers) -> Indices:
    pairs = np.empty(first[-1], np.uint32)
    count = 0
    for state in states:
        for pair in range(first[state], first[state + 1]):
            pairs[count] = pair
            count += 1
    return pairs


@kernel
def _relabel(indices: Indices, rank: Integers) -> None:
    for entry in range(len(indices)):
        indices[entry] = rank[indices[entry]]


@kernel
def _reach(first: Indices, indptr: Indices, indices: Indices) -> int:
    result = 1
    for state in range(len(first) - 1):
        for entry in range(indptr[first[state]], indptr[first[state + 1]]):
            result = max(result, abs(signed(indices[entry]) - state))
    return result


@kernel
def _slips(
    first: Indices, indptr: Indices, indices: Indices, data: Floats
) -> tuple[Floats, Floats]:
    stay, back = np.empty(len(indptr) - 1), np.empty(len(indptr) - 1)
    for state in range(len(first) - 1):
        for pair in range(first[state], first[state + 1]):
            same = later = 0.0
            for entry in range(indptr[pair], indptr[pair + 1]):
                same += data[entry] * (indices[entry] == state)
                later += data[entry] * (indices[entry] > state)
            stay[pair], back[pair] = same, later
    return stay, back


@kernel
def _first_guess(
    first: Indices, indptr: Indices, indices: Indices, data: Floats,
    stay: Floats, back: Floats, cost: Floats, discount: float, ceiling: float,
) -> Floats:  # fmt: skip
    values = np.zeros(len(first) - 1)
    for state in range(len(values)):
        best = uphill = np.inf
        for pair in range(first[state], first[state + 1]):
            leaves = 1 - discount * (stay[pair] + back[pair])
            if leaves > 1e-12:
                # Later states still hold zero, so this sums over the earlier ones.
                ahead = row_dot(indptr, indices, data, pair, values)
                guess = (cost[pair] + discount * ahead) / leaves
                uphill = min(uphill, guess)
                if 2 * back[pair] <= 1 - stay[pair]:
                    best = min(best, guess)
        best = min(best, ceiling)
        values[state] = best if best < np.inf else uphill if uphill < np.inf else 0.0
        if first[state] == first[state + 1]:
            values[state] = 0.0
    return values
