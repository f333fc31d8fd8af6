"""The step that importers share: from a list of possible moves to the arguments of `MDP`."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import check_dense
from thermo_mdp.models.stage import read_allowed
from thermo_solvers.kernels import Floats, Integers, pointers


def from_branches(
    shape: tuple[int, int], rows: Integers, successors: Integers, probabilities: Floats,
    payoffs: Floats,
) -> tuple[Any, Floats, np.ndarray]:  # fmt: skip
    """Transitions, expected payoffs, and which pairs have a branch. ``rows`` are ``s * A + a``.

    Repeated successors stay apart, so that a negative probability cannot hide in a sum.
    """
    from scipy.sparse import csr_array

    check_dense(shape, "the table of states and actions", "Reuse action labels across states.")
    size, is_sorted = shape[0] * shape[1], (rows[1:] >= rows[:-1]).all()
    order = slice(None) if is_sorted else np.argsort(rows, kind="stable")
    counts = np.bincount(rows, minlength=size)
    parts = probabilities[order], successors[order], pointers(counts).astype(np.int64)
    weights, shares = probabilities, payoffs
    if not 0 < probabilities.min(initial=1.0) <= probabilities.max(initial=1.0) < np.inf:
        weights = np.where(np.isfinite(probabilities) & (probabilities > 0), probabilities, 0.0)
        shares = np.where(weights > 0, payoffs, 0.0)
    totals = np.bincount(rows, weights, size)
    paid = np.bincount(rows, weights * shares, size)
    expected = np.divide(paid, totals, out=np.zeros(size), where=totals > 0)
    transitions = csr_array(parts, shape=(size, shape[0]))
    return transitions, expected.reshape(shape), (counts > 0).reshape(shape)


def only_where(present: np.ndarray, options: dict[str, Any], *axes: Any) -> np.ndarray:
    """Narrow the pairs that have branches by the caller's own ``allowed=``."""
    allowed = options.pop("allowed", None)
    return present if allowed is None else present & read_allowed(allowed, *axes)
