"""Embedding an ordinary MDP in a linear one.

In each state, solve  sum_s' P(s' | s, a) y(s') = beta * cost(s, a) + H(P(. | s, a))  for all a.
Then the state cost is -ln sum exp(-y) / beta, and the passive row is proportional to exp(-y).
"""

from dataclasses import replace

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.models.stage import Stage, linear_stage
from thermo_solvers.dynamics import Dynamics, owners, spread
from thermo_solvers.kernels import Floats, pointers

EXACT = 1e-9
ENTRIES_PER_BATCH = 4_000_000
# Passive probabilities below exp(-this) are not representable.
DEEPEST = 700.0


def embed_stage(stage: Stage, beta: float, approximate: bool) -> Stage:
    dynamics, states = stage.dynamics, stage.pairs.states
    support = dynamics.under(np.ones(dynamics.n_pairs))
    support.sort_indices()
    starts, running = support.indptr.astype(np.uint32), np.flatnonzero(dynamics.running)
    energies, misfit = _energies(stage, beta, starts, support.indices)
    if not approximate and (misfit > EXACT).any():
        raise ModelError(
            f"There is no exact embedding of {states.describe(misfit.argmax())}: its "
            "actions' transitions are linearly dependent, and their costs do not match. "
            "approximate=True uses least squares, which gives no bound."
        )
    indptr = np.append(starts[running], starts[-1])
    lowest = np.minimum.reduceat(energies, indptr[:-1])
    depth = energies - spread(indptr, lowest)
    if not approximate and (depth > DEEPEST).any():
        raise ModelError(
            f"The embedding of {states.describe(owners(starts)[depth.argmax()])} needs a passive "
            f"probability of exp(-{depth.max():.0f}), which underflows. "
            "Use a smaller beta, or approximate=True, which gives no bound."
        )
    weights = np.exp(-np.minimum(depth, DEEPEST))
    totals = np.add.reduceat(weights, indptr[:-1])
    parts = indptr, support.indices.astype(np.uint32), weights / spread(indptr, totals)
    linear = linear_stage(Dynamics(pointers(dynamics.running), *parts), states)
    return replace(linear, cost=spread(indptr, (lowest - np.log(totals)) / beta))


def _energies(
    stage: Stage, beta: float, starts: np.ndarray, successors: np.ndarray
) -> tuple[Floats, Floats]:
    """y for each successor of each state, and each state's relative misfit."""
    from scipy.special import entr

    first, matrix = stage.dynamics.first, stage.dynamics.matrix()
    shapes = np.column_stack([first[1:] - first[:-1], starts[1:] - starts[:-1]]).astype(np.int64)
    energies, misfit = np.empty(len(successors)), np.zeros(len(shapes))
    # States with as many actions and successors as each other are solved together.
    for n_actions, width in np.unique(shapes[shapes[:, 0] > 0], axis=0):
        alike = np.flatnonzero((shapes == (n_actions, width)).all(axis=1))
        batches = min(len(alike), len(alike) * n_actions * width // ENTRIES_PER_BATCH + 1)
        for batch in np.array_split(alike, batches):
            pairs = first[batch, None] + np.arange(n_actions)
            slots = starts[batch, None] + np.arange(width)
            rows, columns = np.broadcast_arrays(pairs[:, :, None], successors[slots][:, None, :])
            blocks = np.asarray(matrix[rows.ravel(), columns.ravel()]).reshape(rows.shape)
            targets = beta * stage.cost[pairs] + entr(blocks).sum(axis=2)
            # Rows sum to 1, so a constant solves for the mean and keeps y level.
            level = targets.mean(axis=1, keepdims=True)
            solved = np.linalg.pinv(blocks, rtol=1e-12) @ (targets - level)[:, :, None]
            energies[slots] = level + solved[:, :, 0]
            errors = (blocks @ solved)[:, :, 0] + level - targets
            misfit[batch] = np.abs(errors).max(axis=1) / (np.abs(targets).max(axis=1) + 1e-300)
    return energies, misfit
