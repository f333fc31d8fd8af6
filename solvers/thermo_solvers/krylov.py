"""Solve (I - discount * P) x = b by BiCGSTAB, preconditioned with incomplete LU.

The factorisation changes only the diagonal, so Eisenstat's trick applies: one substitution
each way does the work of both the preconditioner and the product with P. Triangles are kept
as flat lists of entries, since loops over short rows of uneven length defeat branch prediction.
"""

from typing import Any

import numpy as np

from thermo_solvers.backup import Support
from thermo_solvers.dynamics import Dynamics
from thermo_solvers.kernels import Floats, Indices, in_parallel, inner, kernel

# The share of the dropped fill-in that goes onto the diagonal, which helps with smooth errors.
COMPENSATION = 0.8

Triangle = tuple[Indices, Indices, Floats]  # targets, sources, weights


class Pattern:
    """Where each transition falls in the matrix of a policy: diagonal, then lower, then upper."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics, self.every_pair = dynamics, np.arange(dynamics.n_pairs, dtype=np.uint32)
        self.slots, self.lower, self.upper, self.mirror = _pattern(*dynamics.arrays[:3])


class Factors:
    """The incomplete factors for one policy."""

    def __init__(self, pattern: Pattern, policy: Support, discount: float) -> None:
        dynamics, n_states = pattern.dynamics, pattern.dynamics.n_states
        entries = np.zeros(n_states + len(pattern.lower[0]) + len(pattern.upper[0]))
        pairs = pattern.every_pair if policy.pairs is None else policy.pairs
        chosen = policy.rows.first, pairs, policy.weights, discount
        shared = dynamics.indptr, dynamics.data, pattern.slots, entries
        in_parallel(_assemble, n_states, len(policy.rows.data), *chosen, *shared)
        middle = n_states + len(pattern.lower[0])
        self._diagonal = entries[:n_states]
        self._lower: Triangle = pattern.lower[0], pattern.lower[1], entries[n_states:middle]
        self._upper: Triangle = pattern.upper[0], pattern.upper[1], entries[middle:]
        self._scale = _factorise(self._diagonal, self._lower, self._upper, pattern.mirror)

    def solve(
        self, rhs: Floats, reduction: float, transposed: bool, limit: int
    ) -> tuple[Floats, float]:
        """An approximate solution, and the share of the preconditioned residual that remains."""
        if not np.isfinite(self._scale).all():
            return rhs, np.inf
        if not transposed:
            parts = self._diagonal, self._lower, self._upper
            return _bicgstab(*parts, rhs * self._scale, reduction, limit)
        lower, upper = [(part[1], part[0], part[2]) for part in (self._upper, self._lower)]
        solution, remains = _bicgstab(self._diagonal, lower, upper, rhs.copy(), reduction, limit)
        return solution * self._scale, remains


@kernel
def _pattern(first: Indices, indptr: Indices, indices: Indices) -> Any:
    """Slots, the lower triangle by rows, the upper by columns, and each lower entry's mirror."""
    n_states = len(first) - 1
    seen_in = np.full(n_states, -1, np.int32)
    starts = np.zeros(n_states + 1, np.int32)
    n_lower = 0
    for state in range(n_states):
        for entry in range(indptr[first[state]], indptr[first[state + 1]]):
            column = indices[entry]
            new = seen_in[column] != state
            seen_in[column] = state
            n_lower += new & (column < state)
            starts[column + 1] += new & (column > state)
    for state in range(n_states):
        starts[state + 1] += starts[state]
    lower = np.empty(n_lower, np.uint32), np.empty(n_lower, np.uint32)
    upper = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint32)
    mirror = np.full(n_lower, -1, np.int32)
    slots, slot_of = np.empty(len(indices), np.uint32), np.empty(n_states, np.uint32)
    seen_in.fill(-1)
    count = column_start = 0
    for state in range(n_states):
        seen_in[state], slot_of[state] = state, state
        for entry in range(indptr[first[state]], indptr[first[state + 1]]):
            column = indices[entry]
            if seen_in[column] != state:
                seen_in[column] = state
                if column < state:
                    lower[0][count], lower[1][count] = state, column
                    slot_of[column] = n_states + count
                    count += 1
                else:
                    upper[0][starts[column]], upper[1][starts[column]] = state, column
                    slot_of[column] = n_states + n_lower + starts[column]
                    starts[column] += 1
            slots[entry] = slot_of[column]
        for above in range(column_start, starts[state]):
            if seen_in[upper[0][above]] == state:
                mirror[slot_of[upper[0][above]] - n_states] = above
        column_start = starts[state]
    return slots, lower, upper, mirror


@kernel
def _assemble(
    start: int, stop: int, first: Indices, pairs: Indices, weights: Floats, discount: float,
    indptr: Indices, data: Floats, slots: Indices, entries: Floats,
) -> None:  # fmt: skip
    for row in range(first[start], first[stop]):
        if weights[row]:
            weight, pair = discount * weights[row], pairs[row]
            for entry in range(indptr[pair], indptr[pair + 1]):
                entries[slots[entry]] += weight * data[entry]


@kernel
def _factorise(diagonal: Floats, lower: Triangle, upper: Triangle, mirror: Indices) -> Floats:
    """Divide each row by its pivot, in place. The diagonal becomes what Eisenstat's trick adds."""
    pivots, upper_sums = np.empty(len(diagonal)), np.zeros(len(diagonal))
    for state in range(len(diagonal)):
        pivots[state] = 1 - diagonal[state]
    for entry in range(len(upper[2])):
        upper_sums[upper[0][entry]] += upper[2][entry]
    for entry in range(len(lower[2])):
        column = lower[1][entry]
        back = upper[2][mirror[entry]] if mirror[entry] >= 0 else 0.0
        fill = back + COMPENSATION * (upper_sums[column] - back)
        pivots[lower[0][entry]] -= lower[2][entry] * fill / pivots[column]
    for state in range(len(diagonal)):
        pivots[state] = 1 / pivots[state]
        diagonal[state] = (1 - diagonal[state]) * pivots[state] - 2
    for targets, _, weights in (lower, upper):
        for entry in range(len(weights)):
            weights[entry] *= pivots[targets[entry]]
    return pivots


@kernel
def _forward(triangle: Triangle, vector: Floats) -> None:
    targets, sources, weights = triangle
    for entry in range(len(weights)):
        vector[targets[entry]] += weights[entry] * vector[sources[entry]]


@kernel
def _backward(triangle: Triangle, vector: Floats) -> None:
    targets, sources, weights = triangle
    for step in range(len(weights)):
        entry = np.uint64(len(weights) - 1 - step)
        vector[targets[entry]] += weights[entry] * vector[sources[entry]]


@kernel
def _apply(
    diagonal: Floats, lower: Triangle, upper: Triangle, vector: Floats, half: Floats, out: Floats
) -> None:
    for state in range(len(vector)):
        half[state] = vector[state]
    _backward(upper, half)
    for state in range(len(vector)):
        out[state] = vector[state] + diagonal[state] * half[state]
    _forward(lower, out)
    for state in range(len(vector)):
        out[state] += half[state]


@kernel
def _advance(solution: Floats, residual: Floats, step: float, along: Floats, image: Floats) -> None:
    for state in range(len(solution)):
        solution[state] += step * along[state]
        residual[state] -= step * image[state]


@kernel
def _bicgstab(
    diagonal: Floats, lower: Triangle, upper: Triangle,
    residual: Floats, reduction: float, limit: int,
) -> tuple[Floats, float]:  # fmt: skip
    size = len(residual)
    _forward(lower, residual)
    shadow, direction, solution = residual.copy(), residual.copy(), np.zeros(size)
    image, second_image, half = np.empty(size), np.empty(size), np.empty(size)
    initial = remaining = rho = inner(residual, residual)
    goal = initial * reduction**2
    for _ in range(limit):
        _apply(diagonal, lower, upper, direction, half, image)
        alpha = rho / inner(shadow, image)
        if not np.isfinite(alpha):
            break
        _advance(solution, residual, alpha, half, image)
        remaining = inner(residual, residual)
        if remaining <= goal:
            break
        _apply(diagonal, lower, upper, residual, half, second_image)
        omega = inner(second_image, residual) / inner(second_image, second_image)
        _advance(solution, residual, omega, half, second_image)
        remaining = inner(residual, residual)
        if not remaining > goal:
            break
        rho, last_rho = inner(shadow, residual), rho
        beta = rho / last_rho * alpha / omega
        for state in range(size):
            direction[state] = residual[state] + beta * (direction[state] - omega * image[state])
    return solution, (remaining / initial) ** 0.5
