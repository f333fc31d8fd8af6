"""Bandits whose arms share a vector of weights: an arm's mean is features . weights + offset."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import as_count, as_floats, as_generator, as_number, check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.models.bandits.bandit import Bandit, Learner, normal_information, read_noise, vector
from thermo_mdp.policies.policy import Seed
from thermo_solvers.bandits.posteriors import spike_and_slab
from thermo_solvers.kernels import Floats, Integers

MOST_FEATURES = 5000
RUNGS, FIRST_SWEEPS, LATER_SWEEPS = 8, 400, 10  # sweeps come before a call's first sample


class _Featured(Bandit):
    features: Floats
    offsets: Floats

    def _read(self, features: ArrayLike, offsets: ArrayLike, noise: float, actions: Any) -> int:
        table = read_features(features)
        self._set(
            features=table, offsets=vector(offsets, "offsets", len(table)), noise=read_noise(noise)
        )
        self._name_arms(len(table), actions)
        return int(table.shape[1])

    def sample_weights(self, seed: Seed = None, size: int = 1) -> Floats:
        """(size, d)"""
        learner = self._learner()
        assert isinstance(learner, _Normal)
        return learner.weights(as_generator(seed), as_count(size, "size"))


class LinearBandit(_Featured):
    """The weights have a normal belief, and a reward adds normal ``noise``.

    Parameters
    ----------
    features : (K, d), a row for each arm
    mean, covariance : of the weights; a number stands for all, or for a multiple of the identity
    offsets : (K,), a known part of each arm's mean, such as a cost

    Examples
    --------
    >>> LinearBandit([[1, 0], [1, 1]]).update(0, 2.0).mean
    array([1., 0.])
    """

    mean: Floats
    _root: Floats  # the covariance is this times its transpose

    def __init__(
        self, features: ArrayLike, mean: ArrayLike = 0.0, covariance: ArrayLike = 1.0, *,
        noise: float = 1.0, offsets: ArrayLike = 0.0, actions: Any = None,
    ) -> None:  # fmt: skip
        size = self._read(features, offsets, noise, actions)
        matrix = as_floats(covariance, "covariance")
        matrix = np.diag(vector(matrix, "covariance", size)) if matrix.ndim < 2 else matrix
        if matrix.shape != (size, size) or not _is_symmetric(matrix):
            raise ModelError(f"covariance must be a symmetric matrix of shape {(size, size)}.")
        sizes, axes = np.linalg.eigh(matrix)
        if sizes[0] < -1e-10 * sizes[-1]:
            raise ModelError(f"covariance has the negative eigenvalue {sizes[0]:.3g}.")
        self._set(mean=vector(mean, "mean", size), _root=axes * np.sqrt(sizes.clip(0)))

    @property
    def covariance(self) -> Floats:
        return self._root @ self._root.T

    def _learner(self) -> Learner:
        return _Normal(self, self.mean, self._root)

    def _information(self, arms: Integers, rewards: Floats) -> Floats:
        learner = _Normal(self, self.mean, self._root)
        means, variances = np.array(list(map(learner.absorb, arms.tolist(), rewards.tolist()))).T
        return normal_information(means, variances, rewards, self.noise)


class SparseLinearBandit(_Featured):
    """Each weight is zero or, with chance ``inclusion``, normal with deviation ``slab``.

    Other arguments are as for `LinearBandit`. The posterior is sampled by a Markov chain.
    """

    inclusion: float
    slab: float
    _gram: Floats
    _pull: Floats

    def __init__(
        self, features: ArrayLike, inclusion: float, slab: float = 1.0, *, noise: float = 1.0,
        offsets: ArrayLike = 0.0, actions: Any = None,
    ) -> None:  # fmt: skip
        size = self._read(features, offsets, noise, actions)
        if not (0 < as_number(inclusion, "inclusion") < 1 and as_number(slab, "slab") > 0):
            raise ModelError("inclusion must lie strictly between 0 and 1, and slab be positive.")
        self._set(inclusion=float(inclusion), slab=float(slab))
        self._set(_gram=np.zeros((size, size)), _pull=np.zeros(size))

    def _learner(self) -> Learner:
        return _Sparse(self)

    def _information(self, arms: Integers, rewards: Floats) -> Floats:
        return np.full(len(arms), np.nan)


class _Normal(Learner):
    def __init__(self, prior: _Featured, mean: Floats, root: Floats) -> None:
        self._prior, self._mean, self._root = prior, mean.copy(), root.copy()
        self.fields = {"mean": self._mean, "_root": self._root}

    def learn(self, arm: int, reward: float) -> None:
        self.absorb(arm, reward)

    def absorb(self, arm: int, reward: float) -> tuple[float, float]:
        """Potter's update, which keeps the covariance positive. Gives the arm's moments before."""
        prior, along = self._prior, self._prior.features[arm] @ self._root
        mean, variance = prior.features[arm] @ self._mean + prior.offsets[arm], along @ along
        total, direction = variance + prior.noise**2, self._root @ along
        self._mean += direction * ((reward - mean) / total)
        self._root -= np.outer(direction, along / (total + prior.noise * total**0.5))
        return mean, variance

    def weights(self, rng: np.random.Generator, count: int) -> Floats:
        return self._mean + rng.standard_normal((count, len(self._mean))) @ self._root.T

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self.weights(rng, count) @ self._prior.features.T + self._prior.offsets

    def moments(self) -> tuple[Floats, Floats]:
        features = self._prior.features
        deviations = np.linalg.norm(features @ self._root, axis=1)
        return features @ self._mean + self._prior.offsets, deviations


class _Sparse(_Normal):
    """Its moments are ridge regression's, which takes every weight to be in the slab."""

    def __init__(self, prior: SparseLinearBandit) -> None:
        self._gram, self._pull, self._slab = prior._gram.copy(), prior._pull.copy(), prior.slab
        sizes, axes = np.linalg.eigh(self._gram)
        root = axes / np.sqrt(sizes.clip(0) + prior.slab**-2)
        super().__init__(prior, root @ (root.T @ self._pull), np.ascontiguousarray(root))
        self.fields, self._inclusion = {"_gram": self._gram, "_pull": self._pull}, prior.inclusion
        self._supports, self._sweeps = np.zeros((RUNGS, len(self._pull)), bool), FIRST_SWEEPS

    def learn(self, arm: int, reward: float) -> None:
        super().learn(arm, reward)
        scaled = self._prior.features[arm] / self._prior.noise
        self._gram += np.outer(scaled, scaled)
        self._pull += scaled * ((reward - self._prior.offsets[arm]) / self._prior.noise)

    def weights(self, rng: np.random.Generator, count: int) -> Floats:
        noise = rng.standard_normal((count, len(self._pull)))
        if not self._gram.any():
            return noise * self._slab * (rng.random(noise.shape) < self._inclusion)
        log_odds, burn = np.log(self._inclusion / (1 - self._inclusion)), self._sweeps
        self._sweeps, seed = LATER_SWEEPS, int(rng.integers(2**63))
        shared = self._gram, self._pull, self._slab**2, log_odds, self._supports
        return spike_and_slab(*shared, burn, seed, noise)

    def means(self, rng: np.random.Generator) -> Floats:
        return np.asarray(self.draw(rng, 200).mean(axis=0))


def _is_symmetric(matrix: Floats) -> bool:
    deviations = np.sqrt(np.abs(np.diag(matrix)))
    return bool((np.abs(matrix - matrix.T) <= 1e-8 * np.outer(deviations, deviations)).all())


def read_features(features: ArrayLike) -> Floats:
    table = np.array(as_floats(features, "features"), order="C")
    if table.ndim != 2 or not table.size or not np.isfinite(table).all():
        raise ModelError("features must be finite numbers, with a row for each arm.")
    check_size(table.shape[1], MOST_FEATURES, "The number of features", "Use fewer.")
    return table
