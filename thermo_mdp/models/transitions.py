"""From transitions in any layout to checked sparse rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from thermo_mdp.arrays import (
    MOST_TRANSITIONS,
    ROUNDED_SUM,
    as_floats,
    check_size,
    is_sparse,
    not_a_distribution,
)
from thermo_mdp.errors import ModelError
from thermo_solvers.kernels import Floats, Indices, Integers
from thermo_solvers.stochastic import compress, copy_normalised

Layout = Literal["state-first", "action-first"]

BOTH_LAYOUTS = (
    'layout="state-first" reads transitions[state, action, next_state], and '
    'layout="action-first" reads transitions[action, state, next_state].'
)


@dataclass(frozen=True, eq=False)
class Rows:
    """A CSR matrix that may share memory with the caller's."""

    indptr: Indices
    indices: Indices
    data: Floats
    n_columns: int

    @classmethod
    def of(cls, matrix: Any, what: str) -> "Rows":
        """From a 2-D array or a SciPy matrix."""
        if not is_sparse(matrix):
            table = np.ascontiguousarray(matrix)
            return cls(*compress(_writeable(table)), table.shape[1])
        check_size(matrix.nnz, MOST_TRANSITIONS, f"The entries of {what}", "Use a smaller model.")
        matrix = matrix.tocsr()
        data = _writeable(np.ascontiguousarray(as_floats(matrix.data, what)))
        return cls(_unsigned(matrix.indptr), _unsigned(matrix.indices), data, matrix.shape[1])

    def distributions(
        self, rows: Integers, describe: Callable[[int], str]
    ) -> tuple[Indices, Indices, Floats]:
        """A renormalised copy of these rows. ``describe`` names one, given its place among them."""
        parts = self.indptr, self.indices, self.data
        copied, wrong = copy_normalised(*parts, rows, self.n_columns, ROUNDED_SUM)
        if wrong is None:
            return copied
        own = slice(*self.indptr[rows[wrong] :][:2])
        if (self.indices[own] >= self.n_columns).any():
            raise ModelError(f"The sparse row of {describe(wrong)} has a column out of range.")
        raise not_a_distribution(describe(wrong), self.data[own])


@dataclass(frozen=True, eq=False)
class Transitions:
    """Unchecked transitions, with a row for every state and action."""

    rows: Rows
    n_actions: int
    action_first: bool

    @property
    def n_states(self) -> int:
        return self.rows.n_columns

    def row_of(self, positions: Integers) -> Integers:
        """From ``s * A + a`` to the row that holds it."""
        if not self.action_first:
            return positions
        states, actions = np.divmod(positions, self.n_actions)
        return np.asarray(actions * self.n_states + states)


def read_transitions(transitions: Any, layout: Layout | None) -> Transitions:
    if layout not in (None, "state-first", "action-first"):
        raise ModelError(f"layout={layout!r} is not known. {BOTH_LAYOUTS}")
    action_first = layout == "action-first"
    if is_sparse_list(transitions):
        if not action_first:
            raise ModelError('For a sparse matrix for each action, pass layout="action-first".')
        transitions = stack_sparse(transitions, "transitions")
    elif not is_sparse(transitions) or transitions.ndim != 2:
        transitions = as_floats(transitions, "transitions")
    shape = transitions.shape
    if len(shape) == 3 and 0 not in shape:
        _check_axes(shape, layout)
        transitions = transitions.reshape(-1, shape[2])
    elif len(shape) != 2 or 0 in shape or shape[0] % shape[1]:
        raise ModelError(f"transitions has shape {shape}. It must be (S, A, S), or (S * A, S).")
    n_actions = transitions.shape[0] // shape[-1]
    return Transitions(Rows.of(transitions, "transitions"), n_actions, action_first)


def is_sparse_list(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype("O")
    return is_list and np.iterable(value) and any(is_sparse(each) for each in value)


def stack_sparse(matrices: Any, what: str) -> Any:
    from scipy.sparse import csr_array, vstack

    blocks = [csr_array(each) for each in matrices]
    for action, block in enumerate(blocks):
        if block.shape != (blocks[0].shape[0],) * 2:
            raise ModelError(f"{what}[{action}] has shape {block.shape}. Each must be (S, S).")
    return vstack(blocks, format="csr")


def _check_axes(shape: tuple[int, ...], layout: Layout | None) -> None:
    if layout is None and shape[0] == shape[1] == shape[2] > 1:
        raise ModelError(
            f"transitions has shape {shape}: with as many actions as states, it can be read in two "
            f"ways that give different answers. Say which: {BOTH_LAYOUTS}"
        )
    if shape[1 if layout == "action-first" else 0] != shape[2]:
        raise ModelError(
            f"transitions has shape {shape}, which does not fit "
            f'layout="{layout or "state-first"}". {BOTH_LAYOUTS}'
        )


def _unsigned(indices: np.ndarray) -> Indices:
    if indices.dtype == np.int32:
        return _writeable(np.ascontiguousarray(indices)).view(np.uint32)
    return indices.astype(np.uint32)


def _writeable(array: np.ndarray) -> np.ndarray:
    """numba would compile its kernels a second time for a read-only array."""
    return array if array.flags.writeable else array.copy()
