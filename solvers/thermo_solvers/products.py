"""One sparse row times a vector, in either direction.

``columns`` is either each entry's column or, as signed 64-bit numbers, where each row's run of
consecutive columns starts. The compiler picks the loop by that type, so sparse rows pay nothing.
"""

from typing import Any

import numpy as np

from thermo_solvers.kernels import Floats, Indices, Integers, add_into, by_type, inner, kernel

# Below this length, vector instructions do not repay their set-up.
SHORTEST_RUN = 24


def _dot_entries(
    indptr: Indices, columns: Integers, data: Floats, row: int, vector: Floats
) -> float:
    """Three entries at a time: rows are short, and LLVM's own unrolling suits long ones."""
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    entry, end, total = np.uint64(indptr[row]), np.uint64(indptr[np.uint64(row) + one]), 0.0
    while entry + three <= end:
        total += (
            data[entry] * vector[columns[entry]]
            + data[entry + one] * vector[columns[entry + one]]
            + data[entry + two] * vector[columns[entry + two]]
        )
        entry += three
    if entry < end:
        total += data[entry] * vector[columns[entry]]
        if entry + one < end:
            total += data[entry + one] * vector[columns[entry + one]]
    return total


def _dot_run(indptr: Indices, columns: Integers, data: Floats, row: int, vector: Floats) -> float:
    return inner(data[indptr[row] : indptr[row + 1]], vector[columns[row] :])


def _add_entries(
    indptr: Indices, columns: Integers, data: Floats, row: int, weight: float, result: Floats
) -> None:
    for entry in range(indptr[row], indptr[row + 1]):
        result[columns[entry]] += weight * data[entry]


def _add_run(
    indptr: Indices, columns: Integers, data: Floats, row: int, weight: float, result: Floats
) -> None:
    add_into(result[columns[row] :], weight, data[indptr[row] : indptr[row + 1]])


def _are_runs(_: Any, columns: Any, *__: Any) -> bool:
    return bool(columns.dtype.bitwidth == 64)


row_dot = by_type(_are_runs, _dot_run, _dot_entries)
row_add = by_type(_are_runs, _add_run, _add_entries)


def columns_of(indptr: Indices, indices: Indices) -> Integers:
    """The quicker form, for these rows."""
    if len(indices) < SHORTEST_RUN * len(indptr) or not _are_consecutive(indptr, indices):
        return indices
    return indices[indptr[:-1]].astype(np.int64)


@kernel
def _are_consecutive(indptr: Indices, indices: Indices) -> bool:
    for row in range(len(indptr) - 1):
        own, strays = indices[indptr[row] : indptr[row + 1]], np.uint32(0)
        for place in range(len(own)):
            strays = np.uint32(strays | (own[place] ^ np.uint32(own[0] + place)))
        if strays or not len(own):
            return False
    return True
