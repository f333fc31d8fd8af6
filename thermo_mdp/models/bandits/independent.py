"""Bandits whose arms are independent, so that which is best follows by quadrature."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.models.bandits.bandit import Bandit, Learner, normal_information, read_noise, vector
from thermo_solvers.bandits.posteriors import beta_cells, normal_cells
from thermo_solvers.bandits.worth import table_of_cells
from thermo_solvers.kernels import Floats, Integers

CELLS, REACH, STEPS_BETWEEN_CHECKS = 256, 7.0, 16


class BernoulliBandit(Bandit):
    """Arms pay 0 or 1. Each one's chance has a Beta(successes, failures) belief.

    >>> BernoulliBandit([1, 1], [1, 1]).update(0, 1).means.round(3)
    array([0.667, 0.5  ])
    """

    is_binary = True
    successes: Floats
    failures: Floats

    def __init__(self, successes: ArrayLike, failures: ArrayLike, *, actions: Any = None) -> None:
        hits = vector(successes, "successes", positive=True)
        self._set(successes=hits, failures=vector(failures, "failures", len(hits), positive=True))
        self._name_arms(len(hits), actions)

    @property
    def means(self) -> Floats:
        return self.successes / (self.successes + self.failures)

    def _learner(self) -> Learner:
        return _Betas(self)

    def _information(self, arms: Integers, rewards: Floats) -> Floats:
        from scipy.special import digamma

        hits = self.successes[arms] + _earlier(arms, rewards)
        misses = self.failures[arms] + _earlier(arms, 1 - rewards)
        seen = np.where(rewards > 0, hits, misses)
        return np.asarray(
            digamma(seen + 1) - digamma(hits + misses + 1) - np.log(seen / (hits + misses))
        )


class GaussianBandit(Bandit):
    """Each arm's mean has a normal belief, and a reward adds normal ``noise``.

    >>> GaussianBandit([0, 0], deviations=1).update(1, 3.0).means
    array([0. , 1.5])
    """

    means: Floats
    deviations: Floats

    def __init__(
        self,
        means: ArrayLike,
        deviations: ArrayLike = 1.0,
        *,
        noise: float = 1.0,
        actions: Any = None,
    ) -> None:
        self._set(means=vector(means, "means"), noise=read_noise(noise))
        self._set(deviations=vector(deviations, "deviations", len(self.means), positive=True))
        self._name_arms(len(self.means), actions)

    def _learner(self) -> Learner:
        return _Normals(self)

    def _information(self, arms: Integers, rewards: Floats) -> Floats:
        own, scale = self.deviations[arms] ** -2, self.noise**-2
        variance = 1 / (own + scale * _earlier(arms, np.ones(len(arms))))
        mean = variance * (own * self.means[arms] + scale * _earlier(arms, rewards))
        return normal_information(mean, variance, rewards, self.noise)


class _Gridded(Learner):
    """The grid covers where the best mean can lie, and is laid anew as that narrows or moves.

    Cells grow with the distance from its low end, since only a wide belief reaches far.
    """

    _edges: Floats | None = None
    _steps, _width = 0, 0.0

    @abstractmethod
    def _lay(self, edges: Floats) -> None: ...

    def _ranges(self, reach: float) -> tuple[Floats, Floats]:
        means, deviations = self.moments()
        return means - reach * deviations, means + reach * deviations

    def _span(self, reach: float) -> tuple[float, float, float]:
        """The ends, and the width of the range that sets the low one."""
        lows, highs = self._ranges(reach)
        low, high = lows.item(leader := lows.argmax()), highs.max()
        return low, high, max(highs.item(leader) - low, 1e-12 * (high - low), 1e-300)

    def table(self, rng: np.random.Generator, samples: int) -> tuple[Floats, Floats]:
        edges, self._steps = self._edges, self._steps + 1
        if edges is None or self._needs_check:
            low, high, width = self._span(REACH - 1)
            if (
                edges is None
                or low < edges[0]
                or high > edges[-1]
                or 2 * width < max(self._width, low - edges[0])
                or 4 * (high - low) < edges[-1] - edges[0]
            ):
                low, high, self._width = self._span(REACH)
                steps = np.linspace(0, np.arcsinh((high - low) / self._width), CELLS + 1)
                self._edges = np.append(low + self._width * np.sinh(steps[:-1]), high)
                self._cells = np.empty((4, len(self.moments()[0]), CELLS))
                self._lay(self._edges)
        return table_of_cells(self._cells)

    @property
    def _needs_check(self) -> bool:
        return True


class _Betas(_Gridded):
    def __init__(self, prior: BernoulliBandit) -> None:
        self._hits, self._misses = prior.successes.copy(), prior.failures.copy()
        self.fields = {"successes": self._hits, "failures": self._misses}

    def learn(self, arm: int, reward: float) -> None:
        (self._hits if reward else self._misses)[arm] += 1
        if self._edges is not None:
            self._fill(arm, 1 if reward else -1)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.beta(self._hits, self._misses, (count, len(self._hits)))

    def moments(self) -> tuple[Floats, Floats]:
        means = self._hits / (total := self._hits + self._misses)
        return means, np.sqrt(means * (1 - means) / (total + 1))

    @property
    def _needs_check(self) -> bool:
        """One binary reward moves a belief little."""
        return self._steps % STEPS_BETWEEN_CHECKS == 0

    def _ranges(self, reach: float) -> tuple[Floats, Floats]:
        # With few successes or few failures, a tail is exponential and reaches farther.
        means, deviations = self.moments()
        widths = reach * deviations + 2 * reach / (self._hits + self._misses)
        return np.maximum(means - widths, 0.0), np.minimum(means + widths, 1.0)

    def _lay(self, edges: Floats) -> None:
        from scipy.special import betainc

        self._grid = np.array([edges, np.log(edges + 1e-300), np.log(1 - edges + 1e-300)])
        self._below = betainc(self._hits[:, None], self._misses[:, None], edges)
        for arm in range(len(self._hits)):
            self._fill(arm, 0)

    def _fill(self, arm: int, step: int) -> None:
        counts = self._hits.item(arm), self._misses.item(arm)
        beta_cells(self._grid, self._below[arm], *counts, step, self._cells, arm)


class _Normals(_Gridded):
    def __init__(self, prior: GaussianBandit) -> None:
        self._means = prior.means.copy()
        self._deviations = prior.deviations.copy()
        self._noise = prior.noise
        self.fields = {"means": self._means, "deviations": self._deviations}

    def learn(self, arm: int, reward: float) -> None:
        mean, variance = self._means.item(arm), self._deviations.item(arm) ** 2
        share = variance / (variance + self._noise**2)
        self._means[arm] = mean + share * (reward - mean)
        self._deviations[arm] = share**0.5 * self._noise
        if self._edges is not None:
            normal_cells(self._edges, self._means[arm], self._deviations[arm], self._cells, arm)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self._means + self._deviations * rng.standard_normal((count, len(self._means)))

    def moments(self) -> tuple[Floats, Floats]:
        return self._means, self._deviations

    def _lay(self, edges: Floats) -> None:
        for arm, (mean, deviation) in enumerate(zip(*self.moments(), strict=True)):
            normal_cells(edges, mean, deviation, self._cells, arm)


def _earlier(arms: Integers, values: Floats) -> Floats:
    """At each pull, the sum over the same arm's earlier pulls."""
    order, result = np.argsort(arms, kind="stable"), np.empty(len(arms))
    sums = np.cumsum(values[order]) - values[order]
    result[order] = sums - sums[np.searchsorted(arms[order], arms[order])]
    return result
