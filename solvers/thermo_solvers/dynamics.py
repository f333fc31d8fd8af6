"""Sparse transitions, one row for each state-action pair."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from thermo_solvers.kernels import (
    Floats,
    Indices,
    Integers,
    Mask,
    in_parallel,
    kernel,
    pointers,
)
from thermo_solvers.products import columns_of, row_dot

Csr = tuple[Indices, Indices, Floats]  # indptr, indices, data
Arrays = tuple[Indices, Indices, Indices, Floats]  # the fields of a Dynamics, for a kernel


@dataclass(frozen=True, eq=False)
class Dynamics:
    """State ``s`` owns pairs ``first[s]:first[s + 1]``; the rest is a CSR matrix of pairs."""

    first: Indices
    indptr: Indices
    indices: Indices
    data: Floats

    @property
    def n_states(self) -> int:
        return len(self.first) - 1

    @property
    def n_pairs(self) -> int:
        return len(self.indptr) - 1

    @property
    def arrays(self) -> Arrays:
        return self.first, self.indptr, self.indices, self.data

    @cached_property
    def for_products(self) -> Arrays:
        """`arrays`, for a kernel that reads the rows only through `thermo_solvers.products`."""
        return (
            self.first,
            self.indptr,
            cast(Indices, columns_of(self.indptr, self.indices)),
            self.data,
        )

    @property
    def has_runs(self) -> bool:
        """Whether each row is a long run of consecutive states, as in a dense model."""
        return self.for_products[2] is not self.indices

    @property
    def running(self) -> Mask:
        """Which states are not terminal."""
        return self.first[1:] > self.first[:-1]

    @property
    def deterministic(self) -> bool:
        return len(self.data) == self.n_pairs

    @property
    def row_length(self) -> float:
        return len(self.data) / max(self.n_pairs, 1)

    def expect(self, values: Floats) -> Floats:
        """The expected next value, for each pair."""
        result = np.empty(self.n_pairs)
        in_parallel(_expect, self.n_pairs, len(self.data), *self.for_products[1:], values, result)
        return result

    def inflow(self, mass: Floats) -> Floats:
        """Where a mass on pairs lands, one step later."""
        return np.asarray(self.matrix().T @ mass)

    def take(self, pairs: Integers) -> "Dynamics":
        """The same states with only these pairs, which must be in increasing order."""
        pairs = pairs.astype(np.uint32, copy=False)
        return Dynamics(_count_taken(self.first, pairs), *copy_rows(*self.arrays[1:], pairs))

    def matrix(self) -> Any:
        """A SciPy view of shape (pairs, states)."""
        from scipy.sparse import csr_array

        parts = self.data, self.indices.view(np.int32), self.indptr.view(np.int32)
        return csr_array(parts, shape=(self.n_pairs, self.n_states))

    def under(self, policy: Floats) -> Any:
        """The (states, states) SciPy transition matrix of a policy, with no stored zeros."""
        return summation(self.first, policy) @ self.matrix()


def owners(first: Indices) -> Indices:
    """The state of each pair."""
    return np.repeat(np.arange(len(first) - 1, dtype=np.uint32), first[1:] - first[:-1])


def spread(first: Indices, per_state: Any) -> Any:
    """Give each pair its state's entry."""
    return np.repeat(per_state, first[1:] - first[:-1])


def pairs_of(first: Indices, nodes: Integers) -> tuple[Integers, Indices]:
    """The pairs of these nodes, one node after another, and where each node's begin."""
    starts = pointers(first[nodes + 1] - first[nodes])
    shifts = spread(starts, first[nodes].astype(np.int64) - starts[:-1])
    return np.arange(starts[-1]) + shifts, starts


def uniform(first: Indices) -> Floats:
    """The policy that favours no pair."""
    return np.asarray(1 / spread(first, first[1:] - first[:-1]))


def summation(first: Indices, weights: Floats) -> Any:
    """The SciPy matrix that takes a weighted sum over each state's pairs."""
    from scipy.sparse import csr_array

    parts = weights, np.arange(len(weights), dtype=np.int32), first.view(np.int32)
    return csr_array(parts, shape=(len(first) - 1, len(weights)))


@kernel
def state_sums(first: Indices, per_pair: Floats) -> Floats:
    result = np.zeros(len(first) - 1)
    for state in range(len(result)):
        for pair in range(first[state], first[state + 1]):
            result[state] += per_pair[pair]
    return result


def normalised(
    first: Indices, mass: Floats, otherwise: Floats | None = None, least: float = 0.0
) -> Floats:
    """The policy behind a mass on pairs; ``otherwise`` at states with no more than ``least``."""
    totals = spread(first, state_sums(first, mass))
    result = np.array(mass if otherwise is None else otherwise)
    return np.asarray(np.divide(mass, totals, out=result, where=totals > least))


def copy_rows(indptr: Indices, indices: Indices, data: Floats, rows: Integers) -> Csr:
    """Some rows of a CSR matrix."""
    rows = rows.astype(np.uint32, copy=False)
    copied = room_for_rows(indptr, rows)
    in_parallel(_copy_rows, len(rows), 2 * len(copied[2]), indptr, indices, data, rows, *copied)
    return copied


def room_for_rows(indptr: Indices, rows: Indices) -> Csr:
    """A CSR matrix with the lengths of these rows, and nothing in it yet."""
    target = _pointers_of(indptr, rows)
    size = int(target[-1])
    # One block takes fewer page faults than two, and those are a good part of a quick solve.
    block = np.empty(size + (size + 1) // 2)
    return target, block[size:].view(np.uint32)[:size], block[:size]


@kernel
def _expect(
    start: int, stop: int, indptr: Indices, indices: Indices, data: Floats,
    values: Floats, result: Floats,
) -> None:  # fmt: skip
    for pair in range(start, stop):
        result[pair] = row_dot(indptr, indices, data, pair, values)


@kernel
def _count_taken(first: Indices, pairs: Indices) -> Indices:
    new_first, taken = np.zeros(len(first), np.uint32), 0
    for state in range(1, len(first)):
        while taken < len(pairs) and pairs[taken] < first[state]:
            taken += 1
        new_first[state] = taken
    return new_first


@kernel
def _pointers_of(indptr: Indices, rows: Indices) -> Indices:
    result = np.zeros(len(rows) + 1, np.uint32)
    total = np.int64(0)
    for position in range(len(rows)):
        total += np.int64(indptr[rows[position] + 1] - indptr[rows[position]])
        result[position + 1] = total
    return result


@kernel
def _copy_rows(
    start: int, stop: int, indptr: Indices, indices: Indices, data: Floats,
    rows: Indices, new_indptr: Indices, new_indices: Indices, new_data: Floats,
) -> None:  # fmt: skip
    for position in range(start, stop):
        row, slot = rows[position], np.uint64(new_indptr[position])
        for entry in range(indptr[row], indptr[row + 1]):
            new_indices[slot] = indices[entry]
            new_data[slot] = data[entry]
            slot += np.uint64(1)
