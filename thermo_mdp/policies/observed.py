"""Choices that someone was seen to make."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.policies.labels import Labels
from thermo_mdp.policies.pairs import Pairs
from thermo_mdp.tables import label_column, number_column, tidy
from thermo_solvers.kernels import Floats, Integers

COLUMNS = "state", "action", "stage"


class Observed:
    """From a table with columns state, action, and perhaps stage and count; or from its rows."""

    def __init__(self, data: Any) -> None:
        import pandas as pd

        try:
            frame = pd.DataFrame(data) if isinstance(data, Mapping | pd.DataFrame) else _rows(data)
        except ValueError as error:
            raise ModelError(f"The data's columns must be lists of one length: {error}") from None
        summary = "state and action, and may have stage and count"
        self._frame = frame = tidy(frame, COLUMNS[:2], ("stage", "count"), summary)
        self.has_stages = "stage" in frame
        self.weights = number_column(frame, "count") if "count" in frame else np.ones(len(frame))
        if (wrong := np.flatnonzero(~((self.weights >= 0) & (self.weights < np.inf)))).size:
            raise ModelError(f"{self.describe(wrong[0])} has the count {self.weights[wrong[0]]:g}.")
        if not self.weights.any():
            raise ModelError("The data hold no choices: every count is zero.")

    def describe(self, row: int | np.integer[Any]) -> str:
        return f"Row {self._frame.index[row]} of the data"

    def indices(self, labels: Labels) -> Integers:
        """Of each row's state, action or stage."""
        name = labels.kind if labels.kind in COLUMNS else "action"
        codes, keys = label_column(self._frame, name)
        found = [_find(labels, key) for key in keys]
        for code in (code for code, index in enumerate(found) if index is None):
            found[code] = labels.index(keys[code], self.describe((codes == code).argmax()))
        return np.asarray(np.array(found, np.int64)[codes])

    def stages(self, pairs: Pairs) -> Integers:
        if pairs.horizon is None or not self.has_stages:
            return np.zeros(len(self.weights), np.int64)
        return self.indices(Labels("stage", pairs.horizon))

    def counts(self, pairs: Pairs) -> Floats:
        """For each pair. Choices with no stage count at every stage."""
        plane = pairs.states.size * pairs.actions.size
        places = self.indices(pairs.states) * pairs.actions.size + self.indices(pairs.actions)
        if self.has_stages or pairs.horizon is None:
            own, places = pairs.positions(), places + plane * self.stages(pairs)
        else:
            own = pairs.positions() % plane
        distinct, inverse = np.unique(np.append(own, places), return_inverse=True)
        own, places = inverse[: len(own)], inverse[len(own) :]
        is_stray = (np.bincount(own, minlength=len(distinct))[places] == 0) & (self.weights > 0)
        if is_stray.any():
            state, action = divmod(
                int(distinct[places[is_stray.argmax()]]) % plane, pairs.actions.size
            )
            raise ModelError(
                f"{self.describe(is_stray.argmax())} takes {pairs.actions.describe(action)} in "
                f"{pairs.states.describe(state)}, where it is not available."
            )
        return np.asarray(np.bincount(places, self.weights, len(distinct))[own])

    def contexts(self, pairs: Pairs, memory: int) -> Integers:
        """The last actions before each row, numbered as a `MemoryPolicy` does."""
        stages, actions = self.stages(pairs), self.indices(pairs.actions)
        if (wrong := np.flatnonzero((stages > 0) & (np.diff(stages, prepend=-1) != 1))).size:
            raise ModelError(
                f"{self.describe(wrong[0])} does not follow the stage before it. A policy with "
                "memory needs each run's rows together, in order, from stage 0."
            )
        result = np.zeros(len(stages), np.int64)
        for age in range(memory, 0, -1):
            result = result * pairs.actions.size + np.roll(actions, age) * (stages >= age)
        return result


def _rows(data: Any) -> Any:
    import pandas as pd

    rows = data.tolist() if isinstance(data, np.ndarray) else data
    rows = list(rows) if isinstance(rows, Iterable) and not isinstance(rows, str) else [None]
    widths = {len(row) if isinstance(row, tuple | list) else 0 for row in rows} or {2}
    if widths not in ({2}, {3}):
        raise ModelError(
            "The data must be a DataFrame with the columns state and action, or a list of "
            "(state, action) or (state, action, stage)."
        )
    return pd.DataFrame(rows, columns=list(COLUMNS[: widths.pop()]))


def _find(labels: Labels, key: Any) -> int | None:
    """A file holds labels as text, or turns those that look like numbers into numbers."""
    if labels.given and labels.find(key) is not None and labels.names[labels.index(key)] == key:
        return labels.find(key)
    spelt = labels.spelt.get("".join(str(key).split()))
    return labels.find(key) if spelt is None else spelt
