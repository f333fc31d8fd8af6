"""Square grids, crossed from one corner to the opposite one. They mix slowly."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import MOST_TRANSITIONS, as_count, as_generator, as_number, check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.models import MDP, LinearMDP
from thermo_mdp.scenarios.criteria import with_discount
from thermo_solvers.kernels import Integers, Mask

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
MOST_ATTEMPTS = 200


def grid(n: int, *, blocked: float = 0.0, seed: int = 0, **options: Any) -> MDP:
    """An n x n grid with a terminal goal. A move goes ahead with probability 0.8 and to each side
    with 0.1; one that is blocked stays. A step costs 1.

    With ``blocked > 0``, that share of the cells are walls, which leave the start connected to the
    goal (other cells may be cut off), and each cell's cost is uniform on [0.5, 1.5]. States are the
    open cells, row by row. ``options`` go to `MDP`; ``discount=None`` gives first exit.

    >>> grid(10)
    MDP(100 states, 4 actions, discounted, discount 0.99)
    """
    rng = as_generator(seed)
    neighbours = neighbours_of(is_open := _open_cells(n, blocked, rng))
    size = len(neighbours)
    successors = neighbours[:, np.array([[0, 1, 3], [1, 2, 0], [2, 3, 1], [3, 0, 2]])].reshape(
        -1, 3
    )
    costs = rng.uniform(0.5, 1.5, size) if blocked else np.ones(size)
    fixed: dict[str, Any] = {
        "costs": costs,
        "initial": 0,
        "terminal_states": [size - 1],
        "actions": list(MOVES),
    }
    model = MDP(matrix_of(successors, [0.8, 0.1, 0.1], size), **fixed | with_discount(options))
    return model._with(_cells=np.argwhere(is_open))


def linear_grid(n: int, *, cost: float = 1.0, **options: Any) -> LinearMDP:
    """Todorov's first-exit problem on an open n x n grid, where the passive walk takes each of the
    four moves with probability 1/4. A step costs ``cost``. ``options`` go to `LinearMDP`.

    >>> linear_grid(10)
    LinearMDP(100 states, 100 actions, first exit)
    """
    neighbours = neighbours_of(is_open := _open_cells(n, 0.0, np.random.default_rng(0)))
    size = len(neighbours)
    fixed: dict[str, Any] = {
        "costs": np.full(size, cost),
        "initial": 0,
        "terminal_states": [size - 1],
    }
    model = LinearMDP(matrix_of(neighbours, [0.25] * 4, size), **fixed | options)
    return model._with(_cells=np.argwhere(is_open))


def _open_cells(n: int, blocked: float, rng: np.random.Generator) -> Mask:
    check_size(12 * as_count(n, "n") ** 2, MOST_TRANSITIONS, "The transitions", "Use a smaller n.")
    if not 0 <= as_number(blocked, "blocked") < 1:
        raise ModelError(f"blocked is a share of the cells, from 0 to below 1, not {blocked!r}.")
    if not blocked:
        return np.ones((n, n), bool)
    from scipy.ndimage import label

    for _ in range(MOST_ATTEMPTS):
        is_open = rng.random((n, n)) >= blocked
        is_open[0, 0] = is_open[-1, -1] = True
        regions, _ = label(is_open)
        if regions[0, 0] == regions[-1, -1]:
            return is_open
    raise ModelError(
        f"With blocked={blocked}, none of {MOST_ATTEMPTS} random grids connects the start to the "
        "goal. Large grids fall apart above about 0.4."
    )


def neighbours_of(is_open: Mask) -> Integers:
    """(cells, 4): where each move leads."""
    rows, columns = np.nonzero(is_open)
    own = np.arange(len(rows), dtype=np.int32)
    numbers = np.full(np.add(is_open.shape, 2), -1, np.int32)
    numbers[rows + 1, columns + 1] = own
    beside = [numbers[rows + 1 + down, columns + 1 + right] for down, right in MOVES.values()]
    return np.column_stack([np.where(each < 0, own, each) for each in beside])


def matrix_of(successors: Integers, probabilities: list[float], size: int) -> Any:
    from scipy.sparse import csr_array

    starts = np.arange(0, successors.size + 1, len(probabilities), dtype=np.int32)
    parts = np.tile(probabilities, len(successors)), successors.ravel(), starts
    matrix = csr_array(parts, shape=(len(successors), size))
    matrix.sum_duplicates()
    return matrix
