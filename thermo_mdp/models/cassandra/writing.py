"""From a model to a file."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from thermo_mdp.errors import ModelError
from thermo_mdp.models.mdp import MDP
from thermo_mdp.models.pomdp import POMDP
from thermo_mdp.policies.labels import Labels
from thermo_solvers.dynamics import Dynamics, owners
from thermo_solvers.kernels import Floats

NAME = re.compile(r"[^\s:#]*[^\s:#,]")


def write_pomdp(model: POMDP | MDP, path: str | PathLike[str], *, labels: bool = True) -> None:
    """Write a file that `read_pomdp` reads back as the same model, or raise before writing.

    Labels must be text with no spaces, colons or hashes; ``labels=False`` writes numbers instead.
    The format has no horizon, so one goes in a comment, which other programs ignore.
    """
    mdp = model.mdp if isinstance(model, POMDP) else model
    if not isinstance(mdp, MDP):
        raise ModelError(f"write_pomdp takes a POMDP or an MDP, and then a path; not {model!r}.")
    stage = mdp._stages[0]
    lacks = {
        "stages that differ": len(mdp._stages) > 1,
        "terminal states or unavailable actions": not stage.pairs.complete,
        "terminal values": mdp.terminal_values.any(),
        "average criterion": mdp.average,
        "outcomes": mdp.outcomes is not None,
    }
    if fault := next((name for name, has in lacks.items() if has), None):
        raise ModelError(f"This format has no {fault}, so the model cannot be written whole.")
    axes = [stage.pairs.states, stage.pairs.actions]
    axes += [model._observations] if isinstance(model, POMDP) else []
    names = [_names(axis, labels) for axis in axes]
    lines = [f"# thermo_mdp horizon: {mdp.horizon}"] * (mdp.horizon is not None)
    lines += [f"discount: {mdp.discount!r}", f"values: {'cost' if mdp._sign > 0 else 'reward'}"]
    for keyword, axis, own in zip(("states", "actions", "observations"), axes, names, strict=False):
        lines.append(f"{keyword}: {' '.join(own) if labels and axis.given else axis.size}")
    lines.append(f"start: {' '.join(map(repr, mdp.initial.tolist()))}")
    states, actions = names[:2]
    heads = [f"{action} : {state}" for state in states for action in actions]
    moves, tail = stage.dynamics, " : *" * isinstance(model, POMDP)
    lines += _entries("T", heads, moves, states, moves.data)
    if isinstance(model, POMDP):
        lines += _entries("O", heads, model._sights, names[2], model._sights.data)
    if stage.paid is None:
        payoffs = zip(heads, (mdp._sign * stage.cost).tolist(), strict=True)
        lines += [f"R: {head} : *{tail} {value!r}" for head, value in payoffs if value]
    else:
        lines += _entries(
            "R", heads, moves, [each + tail for each in states], mdp._sign * stage.paid
        )
    Path(path).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _names(axis: Labels, wanted: bool) -> list[str]:
    if not (wanted and axis.given):
        return list(map(str, range(axis.size)))
    for name in axis.names:
        is_word = isinstance(name, str) and NAME.fullmatch(name) and name.isprintable()
        if not is_word or name == "*" or name.lstrip("+-.")[:1].isdecimal():
            raise ModelError(
                f"The {axis.kind} {name!r} is not a word that this format can hold. "
                "Pass labels=False to write numbers."
            )
    return list(axis.names)


def _entries(
    keyword: str, heads: list[str], rows: Dynamics, columns: list[str], values: Floats
) -> Iterator[str]:
    """A row may list a column twice, and in a file the second would overwrite the first."""
    cells: dict[tuple[int, int], float] = {}
    places = zip(owners(rows.indptr).tolist(), rows.indices.tolist(), strict=True)
    for place, value in zip(places, values.tolist(), strict=True):
        cells[place] = value + cells.get(place, 0.0) * (keyword != "R")
    return (
        f"{keyword}: {heads[row]} : {columns[to]} {value!r}"
        for (row, to), value in cells.items()
        if value
    )
