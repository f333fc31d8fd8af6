"""How well a set of arms can explore every direction."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import check_size
from thermo_mdp.errors import SolverError
from thermo_mdp.models.bandits.linear import read_features
from thermo_solvers.kernels import EPSILON, Floats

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
    from scipy.linalg import eigh

    arms = read_features(getattr(features, "features", features))
    count, size = arms.shape
    check_size(count * size**2, MOST_ENTRIES, "Arms times features squared", "Use fewer arms.")
    _, lengths, axes = np.linalg.svd(arms, full_matrices=False)
    if count < size or lengths[-1] <= lengths[0] * count * EPSILON:
        return Explorability(0.0, float(lengths[-1] ** 2 * (count >= size)), np.ones(count) / count)
    # In whitened coordinates, the program is well scaled whatever the features' units.
    arms, floor = arms @ axes.T / lengths * count**0.5, (lengths[-1] / lengths) ** 2
    chances, least, unit = cp.Variable(count, nonneg=True), cp.Variable(), lengths[-1] ** 2 / count
    squares = np.einsum("ki,kj->ijk", arms, arms).reshape(size**2, count)
    cone = cp.reshape(squares @ chances, (size, size), order="C") >> least * np.diag(floor)
    problem = cp.Problem(cp.Maximize(least), [cone, cp.sum(chances) == 1])
    problem.solve("SCS", eps_abs=1e-9, eps_rel=1e-9)
    if chances.value is None:
        raise SolverError(f"SCS gave no answer (status {problem.status}).")
    found = chances.value.clip(0) / chances.value.clip(0).sum()
    # A direction that needs less than the solver resolves still needs some.
    found = (1 - 1e-8) * found + 1e-8 / count
    value = 1 / eigh(np.diag(floor), (arms.T * found) @ arms, eigvals_only=True)[-1]
    # For any positive W with <W, floor> = 1, the value is at most the largest a' W a.
    sizes, axes = np.linalg.eigh((cone.dual_value + cone.dual_value.T) / 2)
    bound = ((arms @ axes) ** 2 @ sizes.clip(0)).max() / (floor @ axes**2 @ sizes.clip(0))
    return Explorability(float(value * unit), float(max(bound - value, 0.0) * unit), found)
