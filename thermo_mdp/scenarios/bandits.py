"""Bandits, with and without contexts."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import as_count, as_generator, as_number, as_probability
from thermo_mdp.models import (
    MDP,
    BernoulliBandit,
    GaussianBandit,
    LinearBandit,
    ModelFamily,
    SparseLinearBandit,
)
from thermo_solvers.kernels import Floats


def bernoulli_bandit(*, arms: int = 10) -> BernoulliBandit:
    """Uniform priors."""
    return BernoulliBandit(np.ones(as_count(arms, "arms")), 1.0)


def gaussian_bandit(
    *, arms: int = 10, deviation: float = 1.0, noise: float = 1.0
) -> GaussianBandit:
    return GaussianBandit(np.zeros(as_count(arms, "arms")), deviation, noise=noise)


def linear_bandit(
    *, arms: int = 30, features: int = 5, variance: float = 10.0, noise: float = 1.0, seed: int = 0
) -> LinearBandit:
    """Each feature of each arm is drawn once, uniformly on +-1 / sqrt(features)."""
    shape = as_count(arms, "arms"), as_count(features, "features")
    return LinearBandit(
        as_generator(seed).uniform(-1, 1, shape) / features**0.5, 0.0, variance, noise=noise
    )


def sparse_bandit(
    *, features: int = 60, active: float = 2.0, probes: int = 60, cost: float = 3.0,
    noise: float = 0.5, seed: int = 0,
) -> SparseLinearBandit:  # fmt: skip
    """About ``active`` weights are not zero, and there are too few pulls to try each.

    The first arms pay one weight each, or its negative. The ``probes`` are random corners of the
    hypercube, which read all weights at once, at a known cost.
    """
    size, count = as_count(features, "features"), as_count(probes, "probes")
    arms = np.vstack(
        [np.eye(size), -np.eye(size), as_generator(seed).choice([-1.0, 1.0], (count, size))]
    )
    offsets = -as_number(cost, "cost") * (np.arange(len(arms)) >= 2 * size)
    return SparseLinearBandit(
        arms, as_number(active, "active") / size, noise=noise, offsets=offsets
    )


def under_exploration(*, arms: int = 16, share: float = 0.5, prior: Any = None) -> ModelFamily:
    """In context 0, one unknown arm pays 1 and the rest 0. In context 1, which has this ``share``
    of the rounds, action 0 pays 1, and the last action pays 0 but shows the best arm.
    """
    size = as_count(arms, "arms")
    rewards = np.full((2, size + 1), -np.inf)
    rewards[1, [0, size]] = 1.0, 0.0
    return _in_contexts(rewards, 1.0, share, prior)


def over_exploration(
    *, arms: int = 16, gap: float = 0.1, price: float = 0.5, share: float = 0.5, prior: Any = None
) -> ModelFamily:
    """In context 0, one unknown arm pays ``gap`` and the rest 0; the last action shows which, for a
    regret of ``price * sqrt(arms) * gap``. Context 1 has only that action, and there it is free.
    """
    size = as_count(arms, "arms")
    rewards = np.full((2, size + 1), -np.inf)
    rewards[:, size] = as_number(gap, "gap") * (1 - as_number(price, "price") * size**0.5), 0.0
    return _in_contexts(rewards, gap, share, prior)


def _in_contexts(rewards: Floats, prize: float, share: float, prior: Any) -> ModelFamily:
    """An arm in context 0 shows whether it is the best. The last action shows which is."""
    size, initial = rewards.shape[1] - 1, [1 - as_probability(share, "share"), share]

    def build(best: int) -> MDP:
        own, shown = rewards.copy(), np.zeros(rewards.shape, int)
        own[0, :size], shown[0, best], shown[:, size] = prize * (np.arange(size) == best), 1, best
        chances = np.eye(size + 1)[shown]
        options = {"initial": initial, "horizon": 1, "allowed": own > -np.inf}
        return MDP.from_outcomes(
            chances, np.zeros(chances.shape), rewards=own.clip(-1e300), **options
        )

    return ModelFamily.from_function(build, range(size), prior)
