"""Models of pymdptoolbox and QuantEcon."""

from typing import Any

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.models.importers.branches import from_branches


def unpack(value: Any) -> Any:
    """pymdptoolbox also keeps one matrix for each action in an array of objects."""
    return list(value) if isinstance(value, np.ndarray) and value.dtype == object else value


def read_quantecon(ddp: Any, **options: Any) -> dict[str, Any]:
    from scipy.sparse import coo_array

    if not all(hasattr(ddp, name) for name in ("R", "Q", "beta", "s_indices")):
        raise ModelError(f"from_quantecon needs a DiscreteDP, not {type(ddp).__name__}.")
    options = options if options.get("average") else {"discount": ddp.beta, **options}
    if ddp.s_indices is None:
        return {"transitions": ddp.Q, "rewards": ddp.R, "layout": "state-first", **options}
    shape = ddp.Q.shape[1], int(ddp.a_indices.max()) + 1
    positions, moves = ddp.s_indices.astype(np.int64) * shape[1] + ddp.a_indices, coo_array(ddp.Q)
    branches = positions[moves.row], moves.col, moves.data.astype(float), np.zeros(moves.nnz)
    rewards = np.full(shape, -np.inf)
    rewards.flat[positions] = ddp.R
    return {"transitions": from_branches(shape, *branches)[0], "rewards": rewards, **options}
