"""Random models that mix well."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import MOST_TRANSITIONS, as_count, as_generator, check_size
from thermo_mdp.models import MDP
from thermo_mdp.scenarios.criteria import with_discount
from thermo_solvers.kernels import Integers


def garnet(
    states: int, *, seed: int = 0, actions: int = 8, successors: int = 10, **options: Any
) -> MDP:
    """A random MDP: each action has distinct successors with Dirichlet(1) probabilities, and a
    reward uniform on [0, 1]. ``options`` go to `MDP`; ``discount`` is 0.99 unless they set
    another criterion.

    >>> garnet(100)
    MDP(100 states, 8 actions, discounted, discount 0.99)
    """
    from scipy.sparse import csr_array

    rows = as_count(states, "states") * as_count(actions, "actions")
    width = min(as_count(successors, "successors"), states)
    check_size(rows * width, MOST_TRANSITIONS, "The number of transitions", "Use fewer states.")
    rng = as_generator(seed)
    columns = _distinct(rng, states, rows, width)
    weights = rng.standard_exponential((rows, width))
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(0, rows * width + 1, width, dtype=np.int32)
    matrix = csr_array((weights.ravel(), columns.ravel(), starts), shape=(rows, states))
    return MDP(matrix, rewards=rng.random((states, actions)), **with_discount(options))


def _distinct(rng: np.random.Generator, states: int, rows: int, width: int) -> Integers:
    """A uniformly random sorted subset of the states for each row."""
    if width * width > states:  # most draws would repeat a state
        chosen = [rng.choice(states, width, replace=False) for _ in range(rows)]
        return np.sort(np.array(chosen, np.int32), axis=1)
    columns = rng.integers(states, size=(rows, width), dtype=np.int32)
    columns.sort(axis=1)
    redo = np.flatnonzero((columns[:, 1:] == columns[:, :-1]).any(axis=1))
    if len(redo):
        columns[redo] = _distinct(rng, states, len(redo), width)
    return columns
