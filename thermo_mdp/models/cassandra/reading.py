"""From a file to a model."""

import re
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from thermo_mdp.arrays import check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.models.cassandra.parsing import Parsed
from thermo_mdp.models.cassandra.tables import MOST_CELLS, Table
from thermo_mdp.models.cassandra.tokens import Tokens
from thermo_mdp.models.mdp import MDP
from thermo_mdp.models.pomdp import POMDP
from thermo_solvers.dynamics import owners, pairs_of, state_sums


def read_pomdp(path: str | PathLike[str], **options: Any) -> POMDP | MDP:
    """Read a ``.pomdp`` or ``.mdp`` file. One with no observations gives an `MDP`.

    ``options``, such as ``horizon=``, ``discount=`` or ``initial=``, go to the model, in place of
    what the file says.
    """
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    parsed = Parsed(Tokens(text, Path(path).name))
    horizon = re.search(
        r"(?im)^[ \t]*#[ \t]*thermo_mdp[ \t]+horizon[ \t]*:[ \t]*(\d{1,18})\s*$", text
    )
    shared: dict[str, Any] = {
        "discount": parsed.discount,
        "horizon": int(horizon[1]) if horizon else None,
        "initial": parsed.start,
        "states": parsed.states.names,
        "actions": parsed.actions.names,
        **options,
        "layout": "action-first",
    }
    moves = parsed.matrix("t")
    sights = parsed.matrix("o") if parsed.observations else None
    has_end = shared["horizon"] is not None or options.keys() & {"average", "terminal_states"}
    if shared["discount"] in (None, 1) and not has_end:
        raise ModelError(
            f"{Path(path).name} has no discount below 1, so its total would never end. "
            "Pass horizon= or discount= to read_pomdp."
        )
    if replaced := options.keys() & {"costs", "rewards", "layout"}:
        raise ModelError(f"read_pomdp does not take {min(replaced)}=, which the file sets.")
    shared[parsed.payoff] = _payoffs(parsed.tables["r"], moves, sights)
    if parsed.observations is None:
        return MDP(moves, **shared)
    if unknown := options.keys() - signature(POMDP).parameters.keys():
        raise ModelError(f"{Path(path).name} holds a POMDP, which does not take {min(unknown)}=.")
    shared.setdefault("observations", parsed.observations.names)
    return POMDP(moves, sights, **shared)


def _payoffs(table: Table, moves: Any, sights: Any) -> Any:
    """(S, A), or one for each transition if they differ. R is read only where a step can go."""
    width, size = table.shape[:2]
    actions, states = np.divmod(owners(moves.indptr).astype(np.int64), size)
    index = [actions, states, moves.indices.astype(np.int64)]
    if sights is not None and table.uses(3):
        rows = actions * size + index[2]
        count = int(np.diff(sights.indptr)[rows].sum())
        check_size(
            count, MOST_CELLS, "The steps that R covers", "Give rewards for any observation."
        )
        entries, first = pairs_of(sights.indptr, rows)
        move = owners(first)
        values, _ = table.at(
            [*(each[move] for each in index), sights.indices[entries].astype(np.int64)]
        )
        paid = state_sums(first, values * sights.data[entries])
    else:
        paid, _ = table.at(index)
    leading = paid[moves.indptr[:-1]]
    if (paid == leading[actions * size + states]).all():
        return leading.reshape(width, size).T
    return type(moves)((paid, moves.indices, moves.indptr), shape=moves.shape)
