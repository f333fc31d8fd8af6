"""Models where reward lies far off. `DirichletMDP.like` hides their transitions."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import as_count, as_generator, check_dense
from thermo_mdp.models import MDP


def river_swim(*, states: int = 6, horizon: int = 20, **options: Any) -> MDP:
    """Drifting left always works, and pays 0.005 at the left bank. Swimming right pays 1 at the
    right bank; it moves on with chance 0.35 (0.6 from the left bank), and slips back with 0.05
    (0.4 from the right bank).

    >>> river_swim()
    MDP(6 states, 2 actions, finite horizon, horizon 20)
    """
    size = as_count(states, "states")
    check_dense((size, 2, size), "the transitions")
    own, places = np.eye(size), np.arange(size)
    left, right = own[(places - 1).clip(0)], own[(places + 1).clip(max=size - 1)]
    swim = 0.35 * right + 0.6 * own + 0.05 * left
    swim[0], swim[-1] = 0.6 * right[0] + 0.4 * own[0], 0.6 * own[-1] + 0.4 * left[-1]
    rewards = np.column_stack([0.005 * own[0], own[-1]])
    fixed: dict[str, Any] = {"initial": 0, "horizon": horizon, "actions": ["left", "right"]}
    return MDP([left, swim], rewards=rewards, layout="action-first", **fixed | options)


def deep_sea(*, depth: int = 6, seed: int = 0, **options: Any) -> MDP:
    """The state is the column, and each stage is a row deeper. Which action moves right differs
    from cell to cell. Only moving right every time finds the treasure, of 1; each step off the left
    wall costs 0.01 / depth.
    """
    size = as_count(depth, "depth") + 1
    check_dense((depth, size, 2, size), "the transitions")
    own, places = np.eye(size), np.arange(size)
    moves = np.stack([own[(places - 1).clip(0)], own[(places + 1).clip(max=depth)]], axis=1)
    stage: dict[str, Any] = {"rewards": -0.01 / depth * (places > 0), "layout": "state-first"}
    swaps = as_generator(seed).random((depth, size, 1, 1)) < 0.5
    stages = [{"transitions": np.where(each, moves[:, ::-1], moves), **stage} for each in swaps]
    fixed: dict[str, Any] = {"initial": 0, "terminal_values": own[-1]}
    return MDP.from_stages(stages, **fixed | options)
