"""Reading a user's DataFrame, as it comes from a file or a spreadsheet."""

from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_solvers.kernels import Floats, Integers


def tidy(frame: Any, needed: Sequence[str], optional: Sequence[str], summary: str) -> Any:
    """These columns under their plain names, without blank rows. ``summary`` lists them."""
    import pandas as pd

    if any(_plain(name) in (*needed, *optional) for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [_plain(name) for name in frame.columns]
    wanted = [*needed, *(name for name in optional if name in names)]
    if any(names.count(name) != 1 for name in wanted):
        raise wrong_columns(frame, summary)
    frame = pd.DataFrame(
        {name: _stripped(frame.iloc[:, names.index(name)]).array for name in wanted},
        frame.index,
        copy=False,
    )
    if has_blanks := any(frame[name].hasnans for name in wanted):
        frame = frame.dropna(how="all")
    if frame.empty:
        raise ModelError("The table has no rows.")
    if has_blanks and (blanks := np.argwhere(frame.isna().to_numpy())).size:
        row, name = blanks[0, 0], wanted[blanks[0, 1]]
        hint = " If a label is 'NA' or 'None', read the file with keep_default_na=False."
        is_label = name.endswith(("state", "action"))
        raise ModelError(f"Row {frame.index[row]} has no {name}.{hint * is_label}")
    return frame


def wrong_columns(frame: Any, summary: str) -> ModelError:
    return ModelError(
        f"The table needs one column each for {summary}. Its columns are {list(frame.columns)}. "
        "If it came from a file, check read_csv's sep= and skiprows=."
    )


def _plain(name: Any) -> str:
    return "_".join(str(name).lower().replace("-", " ").split())


def _stripped(column: Any) -> Any:
    """Spaces around text and the encoding of accents mean nothing, and blank text is missing."""
    import pandas as pd

    if column.dtype.kind != "O":
        return column
    codes, values = pd.factorize(column)
    clean = [_plain_text(value) if isinstance(value, str) else value for value in values.tolist()]
    merged, names = pd.factorize(np.fromiter([*clean, None], object))
    categories = pd.Index(names, dtype=object, tupleize_cols=False)
    return pd.Series(pd.Categorical.from_codes(merged[codes], categories, validate=False))


def _plain_text(text: str) -> str | None:
    return normalize("NFC", text.strip()) or None


def label_column(frame: Any, name: str) -> tuple[Integers, list[Any]]:
    """Each row's place among the column's labels, and those in order of appearance."""
    import pandas as pd

    codes, names = pd.factorize(frame[name])
    # A blank row turns a column of whole numbers into floats; this turns it back.
    is_whole = names.dtype.kind == "f" and (names % 1 == 0).all()
    return codes, (names.astype(np.int64) if is_whole else names).tolist()


def number_column(frame: Any, name: str) -> Floats:
    import pandas as pd

    column = frame[name].astype(object) if frame[name].dtype.kind == "O" else frame[name]
    numbers: Floats = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := np.flatnonzero(np.isnan(numbers))).size:
        raise ModelError(
            f"Row {frame.index[wrong[0]]} has the {name} {frame[name].iloc[wrong[0]]!r}, which is "
            "not a plain number. For commas, read the file with decimal=',' or thousands=','."
        )
    return numbers
