"""A slippery maze, where following the shortest way needs attention."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from thermo_mdp.arrays import MOST_TRANSITIONS, as_count, as_number, as_probability, check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.models import MDP
from thermo_mdp.scenarios.grids import MOVES, matrix_of, neighbours_of

Cell = tuple[int, int]
WALLS = (*((6, column) for column in range(14)), *((13, column) for column in range(8, 20)))


def maze(
    *, size: int = 20, walls: Iterable[Cell] = WALLS, start: Cell = (2, 8), goal: Cell = (17, 15),
    slip: float = 0.2, penalty: float = 20.0, horizon: int = 50, **options: Any,
) -> MDP:  # fmt: skip
    """States are the open cells (row, column). With probability ``slip`` a move is replaced by a
    random one; a blocked move stays. Off the absorbing goal, a step costs 1, and being there at the
    horizon costs ``penalty``. ``options`` go to `MDP`.

    >>> maze()
    MDP(374 states, 4 actions, finite horizon, horizon 50)
    """
    check_size(
        16 * as_count(size, "size") ** 2, MOST_TRANSITIONS, "The transitions", "Use a smaller size."
    )
    closed = {tuple(cell) for cell in walls}
    cells = [cell for cell in np.ndindex(size, size) if cell not in closed]
    if len(cells) + len(closed) != size**2 or tuple(goal) not in cells or tuple(start) not in cells:
        raise ModelError(
            f"Walls, start and goal must be different cells of a {size} x {size} grid."
        )
    is_open, end = np.zeros((size, size), bool), cells.index(tuple(goal))
    is_open[tuple(np.transpose(cells))] = True
    neighbours, off_goal = neighbours_of(is_open), np.arange(len(cells)) != end
    neighbours[end] = end
    successors = neighbours[:, (np.arange(4)[:, None] + np.arange(4)) % 4].reshape(-1, 4)
    stray = as_probability(slip, "slip") / 4
    fixed: dict[str, Any] = {
        "costs": off_goal,
        "terminal_values": as_number(penalty, "penalty") * off_goal,
        "initial": tuple(start),
        "states": cells,
        "actions": list(MOVES),
    }
    transitions = matrix_of(successors, [1 - 3 * stray, stray, stray, stray], len(cells))
    return MDP(transitions, horizon=horizon, **fixed | options)
