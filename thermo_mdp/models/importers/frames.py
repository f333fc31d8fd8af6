"""Tables with a row for each transition."""

from typing import Any
from unicodedata import normalize

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.models.importers.branches import from_branches, only_where
from thermo_mdp.policies.labels import Labels
from thermo_solvers.kernels import Floats, Integers

COLUMNS = "state", "action", "next_state", "probability"


def read_frame(frame: Any, **options: Any) -> dict[str, Any]:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise ModelError(f"from_frame needs a pandas DataFrame, not {type(frame).__name__}.")
    frame, payoff = _tidy(frame)
    both = pd.concat([_labels(frame, "state"), _labels(frame, "next_state")])
    states, codes = _encode(both, "state", options.pop("states", None))
    actions, choices = _encode(_labels(frame, "action"), "action", options.pop("actions", None))
    rows, successors = codes[: len(frame)] * actions.size + choices, codes[len(frame) :]
    branches = rows, successors, _numbers(frame, "probability"), _numbers(frame, payoff)
    transitions, expected, present = from_branches((states.size, actions.size), *branches)
    return {
        "transitions": transitions,
        f"{payoff}s": expected,
        "allowed": only_where(present, options, states, actions),
        "states": states.names,
        "actions": actions.names,
        **options,
    }


def _tidy(frame: Any) -> tuple[Any, str]:
    """The needed columns under their own names, without blank rows; and the payoff's name."""
    if any(_plain(name) in COLUMNS for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [_plain(name) for name in frame.columns]
    payoffs = [name for name in ("reward", "cost") if name in names]
    wanted = [*COLUMNS, *payoffs]
    if len(payoffs) != 1 or any(names.count(name) != 1 for name in wanted):
        raise ModelError(
            f"The table needs one column each for {', '.join(COLUMNS)}, and either reward or "
            f"cost. Its columns are {list(frame.columns)}. If it came from a file, check "
            "read_csv's sep= and skiprows=."
        )
    frame = frame.set_axis(names, axis=1)[wanted].apply(_stripped).dropna(how="all")
    if frame.empty:
        raise ModelError("The table has no rows.")
    if (blanks := np.argwhere(frame.isna().to_numpy())).size:
        row, column = blanks[0]
        hint = " If a label is 'NA' or 'None', read the file with keep_default_na=False."
        raise ModelError(f"Row {frame.index[row]} has no {wanted[column]}.{hint * int(column < 3)}")
    return frame, payoffs[0]


def _plain(name: Any) -> str:
    return "_".join(str(name).lower().replace("-", " ").split())


def _stripped(column: Any) -> Any:
    """Spaces around text and the encoding of accents mean nothing, and blank text is missing."""
    import pandas as pd

    if column.dtype.kind != "O":
        return column
    codes, values = pd.factorize(column)
    clean = [_plain_text(value) if isinstance(value, str) else value for value in values]
    return pd.Series(np.fromiter([*clean, None], object)[codes], column.index, dtype=object)


def _plain_text(text: str) -> str | None:
    return normalize("NFC", text.strip()) or None


def _labels(frame: Any, name: str) -> Any:
    """A blank row turns a column of whole numbers into floats; this turns it back."""
    column = frame[name]
    is_whole = column.dtype.kind == "f" and (column % 1 == 0).all()
    return column.astype(np.int64) if is_whole else column


def _encode(column: Any, kind: str, given: Any) -> tuple[Labels, Integers]:
    import pandas as pd

    codes, found = pd.factorize(column.to_numpy())
    names = found.tolist()
    if column.dtype.kind == "O":
        # One word in a file's column makes its numbers text, while the other column's stay numbers.
        numbers = {str(name): name for name in names if isinstance(name, int | float)}
        names = [numbers.get(name, name) for name in names]
    if given is None:
        given = list(dict.fromkeys(names))
        if all(isinstance(name, int | float) for name in given):
            given = sorted(given)
    given = list(given)
    labels = Labels(kind, len(given), None if given == list(range(len(given))) else given)
    positions = {name: index for index, name in enumerate(labels.names)}
    if missing := [name for name in names if name not in positions]:
        raise ModelError(f"The table has the {kind} {missing[0]!r}, which {kind}s= does not list.")
    return labels, np.array([positions[name] for name in names])[codes]


def _numbers(frame: Any, name: str) -> Floats:
    import pandas as pd

    numbers: Floats = pd.to_numeric(frame[name], errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := np.flatnonzero(np.isnan(numbers))).size:
        raise ModelError(
            f"Row {frame.index[wrong[0]]} has the {name} {frame[name].iloc[wrong[0]]!r}, which is "
            "not a plain number. For commas, read the file with decimal=',' or thousands=','."
        )
    return numbers
