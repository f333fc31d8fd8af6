"""Gauss-Seidel sweeps of the Bellman operator, along an ordering."""

import numpy as np

from thermo_solvers.dynamics import Arrays
from thermo_solvers.kernels import Floats, Indices, Integers, kernel
from thermo_solvers.ordering import Ordering
from thermo_solvers.products import row_dot

# A sweep treats this share of a pair's chance of slipping back as a chance of staying,
# as the states behind are about to change by a like amount.
OVER_RELAXATION = 0.7
# It does so only for pairs that slip back less often than this; on others it diverges.
MOSTLY_FORWARD = 0.25
# Keeps a sweep's step finite on an undiscounted self-loop.
LONGEST_STAY = 1e4
# After a grace, settling goes on while the last few sweeps each settled this share of the states.
GRACE, WINDOW, LEAST_GAIN, MOST_SWEEPS = 20, 3, 5e-4, 400


class Sweeper:
    """Sweeps for one cost, which is in the ordering's own order."""

    def __init__(
        self, ordering: Ordering, cost: Floats, temperature: float, discount: float
    ) -> None:
        self._ordering, self._problem = ordering, (cost, temperature, discount)
        self._per_pair = np.empty(len(cost))
        self.relax(OVER_RELAXATION)

    def relax(self, relaxation: float) -> None:
        """Set the factor on each pair's update that solves its self-loop, or goes beyond."""
        _, temperature, discount = self._problem
        if not temperature:
            self._per_pair = _stretch(*self._ordering.slips, discount, relaxation)

    def sweep(
        self, values: Floats, backwards: bool = False, start: int = 0, settled: float = 0.0
    ) -> int:
        """One sweep, in place. A hard one gives the first state to change by over ``settled``."""
        first, indptr, indices, data = self._ordering.dynamics.arrays
        cost, temperature, discount = self._problem
        shared = start, first, indptr, indices, data, cost, discount, self._per_pair, values
        if temperature:
            _soft(*shared, backwards, temperature, self._ordering.slips[0])
            return start
        return _hard(*shared, backwards, settled)

    def chase(self, values: Floats, states: Integers, settled: float) -> None:
        """Hard updates of these states, and of whatever leads to one that changes."""
        ordering, (cost, _, discount) = self._ordering, self._problem
        leads = *ordering.graph.reversed, ordering.graph.owner, ordering.states, ordering.rank
        _chase(ordering.dynamics.arrays, cost, discount, values, states, settled, leads)

    def settle(self, values: Floats, settled: float) -> None:
        """Sweep for as long as the settled states, which are then skipped, keep gaining ground.

        Where the best moves all lead towards the end, this alone solves the problem.
        """
        front, fronts = 0, [0] * WINDOW
        grace = WINDOW if self._ordering.is_banded else GRACE  # where Newton's steps are cheap
        for count in range(MOST_SWEEPS):
            front = self.sweep(
                values, start=max(front - 2 * self._ordering.width, 0), settled=settled
            )
            fronts.append(front)
            gained = (front - fronts[-WINDOW - 1]) / WINDOW
            if front == len(values) or (count >= grace and gained < LEAST_GAIN * len(values)):
                return


@kernel
def _hard(
    start: int, first: Indices, indptr: Indices, indices: Indices, data: Floats, cost: Floats,
    discount: float, stretch: Floats, values: Floats, backwards: bool, settled: float,
) -> int:  # fmt: skip
    front = len(values)
    for position in range(start, len(values)):
        state = np.uint64(len(values) - 1 - position if backwards else position)
        low, high, value = first[state], first[state + np.uint64(1)], values[state]
        change = np.inf if high > low else 0.0
        for pair in range(low, high):
            q = cost[pair] + discount * row_dot(indptr, indices, data, pair, values)
            step = (q - value) * stretch[pair]
            change = step if step < change else change
        values[state] = value + change
        if position < front and abs(change) > settled:
            front = position
    return front


@kernel
def _chase(
    arrays: Arrays, cost: Floats, discount: float, values: Floats, seeds: Integers, settled: float,
    leads: tuple[Indices, Indices, Indices, Integers, Integers],
) -> None:  # fmt: skip
    (first, indptr, indices, data), (starts, sources, owner, original, rank) = arrays, leads
    queue, is_queued = np.empty(len(values), np.uint32), np.zeros(len(values), np.bool_)
    done, count = 0, len(seeds)
    for place in range(count):
        queue[place], is_queued[seeds[place]] = seeds[place], True
    while done < count:
        state, best, done = queue[done], np.inf, done + 1
        for pair in range(first[state], first[state + 1]):
            best = min(best, cost[pair] + discount * row_dot(indptr, indices, data, pair, values))
        is_queued[state] = False
        if settled < abs(best - values[state]) < np.inf:
            values[state] = best
            for entry in range(starts[original[state]], starts[original[state] + 1]):
                earlier = rank[owner[sources[entry]]]
                if not is_queued[earlier] and count < len(queue):
                    queue[count], is_queued[earlier], count = earlier, True, count + 1


@kernel
def _soft(
    start: int, first: Indices, indptr: Indices, indices: Indices, data: Floats, cost: Floats,
    discount: float, q: Floats, values: Floats, backwards: bool, temperature: float,
    stay: Floats,
) -> None:  # fmt: skip
    for position in range(start, len(values)):
        state = len(values) - 1 - position if backwards else position
        best, total, held = np.inf, 0.0, 0.0
        for pair in range(first[state], first[state + 1]):
            q[pair] = cost[pair] + discount * row_dot(indptr, indices, data, pair, values)
            best = min(best, q[pair])
        for pair in range(first[state], first[state + 1]):
            weight = np.exp((best - q[pair]) / temperature)
            total, held = total + weight, held + weight * stay[pair]
        if total:
            best -= temperature * np.log(total)
            stays = min(discount * held / total, 1 - 1 / LONGEST_STAY)
            values[state] = best + (best - values[state]) * stays / (1 - stays)


@kernel
def _stretch(stay: Floats, back: Floats, discount: float, relaxation: float) -> Floats:
    result = np.empty(len(stay))
    for pair in range(len(stay)):
        forward = back[pair] < MOSTLY_FORWARD * (1 - stay[pair])
        held = stay[pair] + relaxation * back[pair] * forward
        result[pair] = 1 / max(1 - discount * held, 1 / LONGEST_STAY)
    return result
