"""How well a set of arms can explore every direction."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import check_size
from thermo_mdp.errors import SolverError
from thermo_mdp.models.bandits.linear import read_features
from thermo_solvers.kernels import Floats

MOST_ENTRIES = 50_000_000


@dataclass(frozen=True, eq=False)
class Explorability:
    """``probabilities`` achieve ``value``, and no others pass it by more than ``gap``."""

    value: float
    gap: float
    probabilities: Floats


def explorability(features: ArrayLike) -> Explorability:
    """The most, over distributions on the rows, that the least eigenvalue of E[a a'] can be.

    ``features`` is (K, d), or a linear bandit.

    >>> round(explorability(np.eye(4)).value, 6)
    0.25
    """
    import cvxpy as cp

    arms = read_features(getattr(features, "features", features))
    (count, size), scale = arms.shape, float(np.abs(arms).max()) or 1.0
    check_size(count * size**2, MOST_ENTRIES, "Arms times features squared", "Use fewer arms.")
    arms, chances, least = arms / scale, cp.Variable(count, nonneg=True), cp.Variable()
    squares = np.einsum("ki,kj->ijk", arms, arms).reshape(size**2, count)
    cone = cp.reshape(squares @ chances, (size, size), order="C") >> least * np.eye(size)
    problem = cp.Problem(cp.Maximize(least), [cone, cp.sum(chances) == 1])
    problem.solve("SCS", eps_abs=1e-9, eps_rel=1e-9)
    if chances.value is None:
        raise SolverError(f"SCS gave no answer (status {problem.status}).")
    found = chances.value.clip(0) / chances.value.clip(0).sum()
    value = max(float(np.linalg.eigvalsh((arms.T * found) @ arms)[0]), 0.0)
    # For any positive W of trace 1, the least eigenvalue is at most the largest a' W a.
    sizes, axes = np.linalg.eigh((cone.dual_value + cone.dual_value.T) / 2)
    bound = ((arms @ axes) ** 2 @ sizes.clip(0)).max() / sizes.clip(0).sum()
    return Explorability(value * scale**2, max(float(bound) - value, 0.0) * scale**2, found)
