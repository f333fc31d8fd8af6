"""Checking and renormalising rows of probabilities in the same pass that copies them."""

import numpy as np

from thermo_solvers.dynamics import Csr, room_for_rows
from thermo_solvers.kernels import EPSILON, Floats, Indices, Integers, in_parallel, kernel, pointers


def compress(table: Floats) -> Csr:
    """A dense matrix's entries other than zero. They may share its memory."""
    if table.all():
        columns = np.arange(table.shape[1], dtype=np.uint32)
        indptr = np.arange(0, table.size + 1, table.shape[1], dtype=np.uint32)
        return indptr, np.tile(columns, len(table)), table.reshape(-1)
    indptr = pointers(np.count_nonzero(table, axis=1))
    result = indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1])
    in_parallel(_compress, len(table), table.size, table, *result)
    return result


def copy_normalised(
    indptr: Indices, indices: Indices, data: Floats, rows: Integers, n_columns: int, slack: float
) -> tuple[Csr, int | None]:
    """Copy rows without their zeros. Also gives the first that is not a distribution, if any."""
    rows = rows.astype(np.uint32, copy=False)
    copied = room_for_rows(indptr, rows)
    source = indptr, indices, data, rows, n_columns, slack
    reports = in_parallel(_copy_normalised, len(rows), 2 * len(copied[2]), *source, *copied)
    wrong = next((row for row, _ in reports if row >= 0), None)
    if wrong is None and any(has_zero for _, has_zero in reports):
        kept = copied[2] > 0
        copied = pointers(kept)[copied[0]], copied[1][kept], copied[2][kept]
    return copied, wrong


@kernel
def _compress(
    start: int, stop: int, table: Floats, indptr: Indices, indices: Indices, data: Floats
) -> None:
    for row in range(start, stop):
        slot = indptr[row]
        for column in range(table.shape[1]):
            if table[row, column] != 0:
                indices[slot], data[slot] = column, table[row, column]
                slot += 1


@kernel
def _copy_normalised(
    start: int, stop: int, indptr: Indices, indices: Indices, data: Floats, rows: Indices,
    n_columns: int, slack: float, new_indptr: Indices, new_indices: Indices, new_data: Floats,
) -> tuple[int, bool]:  # fmt: skip
    has_zero = False
    for position in range(start, stop):
        row, slot = rows[position], np.uint64(new_indptr[position])
        total, suspect = 0.0, False
        for entry in range(indptr[row], indptr[row + 1]):
            new_indices[slot], new_data[slot] = indices[entry], data[entry]
            total += data[entry]
            suspect |= (data[entry] <= 0) | (indices[entry] >= n_columns)
            slot += np.uint64(1)
        if suspect or not abs(total - 1) <= 2 * EPSILON:
            if not abs(total - 1) <= slack:
                return position, has_zero
            for entry in range(new_indptr[position], new_indptr[position + 1]):
                if new_data[entry] < 0 or new_indices[entry] >= n_columns:
                    return position, has_zero
                has_zero |= new_data[entry] == 0
                new_data[entry] /= total
    return -1, has_zero
