"""Tables with a row for each transition."""

from typing import Any

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.models.importers.branches import from_branches, only_where
from thermo_mdp.policies.labels import Labels
from thermo_mdp.tables import label_column, number_column, tidy, wrong_columns
from thermo_solvers.kernels import Integers

COLUMNS = "state", "action", "next_state", "probability"


def read_frame(frame: Any, **options: Any) -> dict[str, Any]:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise ModelError(f"from_frame needs a pandas DataFrame, not {type(frame).__name__}.")
    summary, given = f"{', '.join(COLUMNS)}, and either reward or cost", frame
    frame = tidy(frame, COLUMNS, ("reward", "cost"), summary)
    if len(frame.columns) != len(COLUMNS) + 1:
        raise wrong_columns(given, summary)
    payoff = frame.columns[-1]
    states, (origins, successors) = _encode(
        frame, ["state", "next_state"], options.pop("states", None)
    )
    actions, (choices,) = _encode(frame, ["action"], options.pop("actions", None))
    rows = origins * actions.size + choices
    branches = rows, successors, number_column(frame, "probability"), number_column(frame, payoff)
    transitions, expected, present = from_branches((states.size, actions.size), *branches)
    return {
        "transitions": transitions,
        f"{payoff}s": expected,
        "allowed": only_where(present, options, states, actions),
        "states": states.names,
        "actions": actions.names,
        **options,
    }


def _encode(frame: Any, columns: list[str], given: Any) -> tuple[Labels, list[Integers]]:
    kind, found = columns[0], [label_column(frame, each) for each in columns]
    names = [name for _, own in found for name in own]
    if any(frame[each].dtype.kind == "O" for each in columns):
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
    places = np.split(np.array([positions[name] for name in names]), [len(found[0][1])])
    return labels, [own[codes] for own, (codes, _) in zip(places, found, strict=False)]
