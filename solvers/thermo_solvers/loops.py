"""Loops that a first-exit policy could follow for ever, and whether that would pay."""

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.average import Average
from thermo_solvers.backup import myopic
from thermo_solvers.dynamics import Dynamics, copy_rows, owners
from thermo_solvers.graph import Graph
from thermo_solvers.kernels import EPSILON, Floats, Integers, Mask, pointers


class UnboundedLoopError(Exception):
    """Circulating through ``state``, with the long-run occupancy ``ray``, gains without limit."""

    def __init__(self, state: int, ray: Floats, policy: Floats) -> None:
        super().__init__(state, ray, policy)
        self.state, self.ray, self.policy = state, ray, policy


class FreeTrapError(Exception):
    """``state`` can never end, yet costs nothing per step, so its total is undefined."""

    def __init__(self, state: int) -> None:
        super().__init__(state)
        self.state = state


class Loops:
    """The end components of some dynamics."""

    def __init__(self, graph: Graph) -> None:
        self._n_pairs = graph.dynamics.n_pairs
        self._labels, inside = graph.end_components()
        self._pairs = np.flatnonzero(inside)
        self._dynamics = graph.dynamics.take(self._pairs)
        pair_labels = self._labels[owners(self._dynamics.first)]
        self._by_label = np.argsort(pair_labels, kind="stable")
        self._pair_starts = pointers(np.bincount(pair_labels))
        self._states = np.argsort(self._labels, kind="stable")[np.sum(self._labels < 0) :]
        self._starts = pointers(np.bincount(self._labels[self._states])).astype(np.intp)
        self._rank = np.zeros(len(self._labels), np.uint32)
        self._rank[self._states] = np.arange(len(self._states))

    def check(self, cost: Floats, temperature: float, can_end: Mask, accuracy: Accuracy) -> None:
        """Raise unless every loop has a positive cost per step, or a harmless zero.

        Zero is harmless when the loop can be left and entropy earns nothing. With entropy, the
        choice of when to leave earns the logarithm of the time spent, which has no limit.
        """
        if not len(self._pairs):
            return
        cost = cost[self._pairs]
        margin = myopic(self._dynamics, cost, temperature)[self._states]
        margin[np.abs(margin) <= 16 * EPSILON * temperature] = 0.0
        low = np.minimum.reduceat(margin, self._starts[:-1])
        high = np.maximum.reduceat(margin, self._starts[:-1])
        leavable = can_end[self._states[self._starts[:-1]]]
        # A soft policy visits every state of a loop, so one costly state is enough.
        harmless = (low > 0) | ((low == 0) & (high > 0 if temperature else leavable))
        for label in np.flatnonzero(~harmless):
            states, pairs, process = self._component(int(label))
            exact = Accuracy(relative=1e-3, deadline=accuracy.deadline)
            best = process.optimise(cost[pairs], temperature, exact)
            if best.bound > 0 or accuracy.expired:
                continue
            is_zero = best.value + best.gap / 2 >= 0
            if is_zero and not leavable[label]:
                raise FreeTrapError(int(states[0]))
            if not is_zero or temperature:
                ray, policy = np.zeros(self._n_pairs), np.zeros(self._n_pairs)
                occupancy = ray[self._pairs[pairs]] = process.visits(best.policy).occupancy
                policy[self._pairs[pairs]] = best.policy
                busiest = states[owners(process.first)[occupancy.argmax()]]
                raise UnboundedLoopError(int(busiest), ray, policy)

    def _component(self, label: int) -> tuple[Integers, Integers, Average]:
        start, stop = self._starts[label : label + 2]
        states = self._states[start:stop]
        pairs = self._by_label[self._pair_starts[label] : self._pair_starts[label + 1]]
        first = self._dynamics.first
        indptr, indices, data = copy_rows(*self._dynamics.arrays[1:], pairs)
        local = self._rank[indices] - np.uint32(start)
        dynamics = Dynamics(pointers(first[states + 1] - first[states]), indptr, local, data)
        return states, pairs, Average(dynamics, np.full(len(states), 1 / len(states)))
