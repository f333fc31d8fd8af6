"""Names for states and actions."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any
from unicodedata import normalize

import numpy as np

from thermo_mdp.arrays import is_pandas
from thermo_mdp.errors import ModelError


class Labels:
    """The labels of one axis; by default, its indices."""

    def __init__(
        self, kind: str, size: int, names: Iterable[Hashable] | None = None, argument: str = ""
    ) -> None:
        self.kind, self.size, argument = kind, size, argument or f"{kind}s"
        self.names: Sequence[Any] = range(size)
        if names is None or (isinstance(names, range) and names == self.names):
            return
        try:
            self.names = tuple(
                name.item() if isinstance(name, np.generic) else name for name in names
            )
            distinct = len(set(self.names))
        except TypeError:
            raise ModelError(
                f"{argument}= must list hashable labels, such as text or tuples."
            ) from None
        if len(self.names) != size:
            raise ModelError(f"{argument}= has {len(self.names)} labels for {size} {kind}s.")
        if distinct < size:
            repeated = Counter(self.names).most_common(1)[0][0]
            raise ModelError(f"{argument}= repeats the label {repeated!r}. Labels must differ.")

    @property
    def given(self) -> bool:
        return not isinstance(self.names, range)

    def describe(self, index: int | np.integer[Any]) -> str:
        return f"{self.kind} {self.names[int(index)]!r}"

    def find(self, key: Any) -> int | None:
        """The index of a label. A whole number is an index, unless some labels are numbers."""
        if type(key) is int and type(self.names) is range:  # agents ask at every step
            return key if 0 <= key < self.size else None
        if isinstance(key, np.ndarray) and key.ndim == 0:
            key = key.item()
        if self.given:
            try:
                if key in self._positions or self._numeric:
                    return self._positions.get(key)
            except TypeError:
                return None
        is_index = isinstance(key, Integral) and not isinstance(key, bool)
        return int(key) if is_index and 0 <= int(key) < self.size else None

    def index(self, key: Any, where: str = "") -> int:
        if (found := self.find(key)) is None and isinstance(key, float) and self.given:
            # A grid's 0.30000000000000004 is typed as 0.3.
            near = [
                each
                for each in self.names
                if isinstance(each, float) and math.isclose(each, key, rel_tol=1e-12)
            ]
            found = self.find(near[0]) if len(near) == 1 else None
        if found is None:
            shown = ", ".join(map(repr, self.names[:5])) + (", ..." if self.size > 5 else "")
            raise ModelError(
                f"{where}{where and ': '}there is no {self.kind} {key!r}. "
                f"The {self.size} {self.kind}s are {shown}."
            )
        return found

    def at(self, indices: np.ndarray) -> Any:
        """Labels for a column of a table."""
        if not self.given:
            return indices.astype(np.int64)
        return np.fromiter(self.names, object, self.size)[indices]

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def spelt(self) -> dict[str, int]:
        """The index of each label as a file would hold it, with spaces left out."""
        texts = [normalize("NFC", "".join(str(name).split())) for name in self.names]
        counts = Counter(texts)
        return {text: index for index, text in enumerate(texts) if counts[text] == 1}

    @cached_property
    def _numeric(self) -> bool:
        return any(isinstance(name, int | float) for name in self.names)


def adopted(given: Iterable[Hashable] | None, axis: int, *tables: Any) -> Iterable[Hashable] | None:
    """The given labels or else, so that later tables match it, those of the first pandas table."""
    for table in tables:
        if given is None and is_pandas(table) and table.ndim > axis:
            names = table.axes[axis].tolist()
            if set(names) != set(range(len(names))):
                return list(names)
    return given


def aligned(value: Any, what: str, *axes: Labels) -> Any:
    """Put a pandas object's rows and columns in the model's order. Others pass through."""
    if not is_pandas(value):
        return value
    for number, (keys, labels) in enumerate(zip(value.axes, axes, strict=False)):
        found = [labels.find(key) for key in keys]
        if None in found and not labels.given:
            continue  # the model has no labels to match
        if len(found) != labels.size or len(set(found)) != labels.size or None in found:
            for key in keys:
                labels.index(key, what)
            raise ModelError(f"{what} must list each of the {labels.size} {labels.kind}s once.")
        value = value.take(np.argsort(np.array(found)), axis=number)
    return value.to_numpy()
