"""A table given by entries with wildcards, where later ones overwrite earlier ones."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from thermo_mdp.arrays import check_size, distinct
from thermo_solvers.kernels import Floats, Integers

ANY = -1
MOST_CELLS = 100_000_000


class Table:
    """Wildcards are never expanded over zeros, and otherwise only when `cells` is asked for."""

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self.name, self.shape = name, shape
        self._singles: list[tuple[float, ...]] = []  # an index for each axis, a value and a time
        self._blocks: list[Floats] = []

    def set(self, index: Sequence[int], value: float, place: int) -> None:
        """``place`` is where the entry stands in the file. Missing axes are wildcards."""
        self._singles.append((*index, *[ANY] * (len(self.shape) - len(index)), value, 2 * place))

    def fill(
        self, index: Sequence[int], rest: Sequence[Integers], values: Floats, place: int
    ) -> None:
        """Replaces all under ``index`` by these values, with zeros between them."""
        self.set(index, 0.0, place)
        self._blocks.append(
            np.column_stack(np.broadcast_arrays(*index, *rest, values, 2 * place + 1.0))
        )

    def cells(self) -> list[Integers]:
        """An index array for each axis, which covers all that is not zero, in order."""
        keys, total = [np.zeros(0, np.int64)], 0
        for axes, (own, values, _) in self._patterns.items():
            own = own[values != 0]
            free = [each for each in range(len(self.shape)) if each not in axes]
            total += len(own) * math.prod(self.shape[axis] for axis in free)
            check_size(total, MOST_CELLS, f"The entries of {self.name}", "Use fewer wildcards.")
            for axis in free if len(own) else ():
                own = (own[:, None] + np.arange(self.shape[axis]) * self._stride(axis)).ravel()
            keys.append(own)
        return list(np.unravel_index(distinct(np.concatenate(keys)), self.shape))

    def uses(self, axis: int) -> bool:
        return any(axis in axes for axes in self._patterns)

    def at(self, index: Sequence[Integers]) -> tuple[Floats, Integers]:
        """The value of each cell, and the place of the entry that set it, or -1."""
        result, latest = np.zeros(len(index[0])), np.full(len(index[0]), -2)
        for axes, (keys, values, times) in self._patterns.items():
            wanted = self._keys(index, axes)
            found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            wins = (keys[found] == wanted) & (times[found] > latest)
            result[wins], latest[wins] = values[found[wins]], times[found[wins]]
        return result, latest // 2

    def _stride(self, axis: int) -> int:
        return math.prod(self.shape[axis + 1 :])

    def _keys(self, index: Sequence[Integers], axes: tuple[int, ...]) -> Integers:
        zeros = np.zeros(len(index[0]), np.int64)
        return sum((index[axis] * self._stride(axis) for axis in axes), zeros)

    @cached_property
    def _patterns(self) -> dict[tuple[int, ...], tuple[Integers, Floats, Integers]]:
        """For each set of axes that entries name: their keys in order, last values and times."""
        rank, result = len(self.shape), dict[tuple[int, ...], tuple[Integers, Floats, Integers]]()
        rows = np.vstack([np.array(self._singles).reshape(-1, rank + 2), *self._blocks])
        index = rows[:, :rank].astype(np.int64)
        values = rows[:, rank]
        times = rows[:, -1].astype(np.int64)
        codes = (index != ANY) @ (1 << np.arange(rank))
        for code in np.unique(codes).tolist():
            axes = tuple(axis for axis in range(rank) if code >> axis & 1)
            own = np.flatnonzero(codes == code)
            own = own[np.argsort(-times[own], kind="stable")]
            keys, latest = np.unique(self._keys(list(index[own].T), axes), return_index=True)
            result[axes] = keys, values[own[latest]], times[own[latest]]
        return result
