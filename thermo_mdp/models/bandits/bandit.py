"""What all bandits share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from thermo_mdp.arrays import Frozen, as_count, as_floats, as_generator, as_number, check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.policies.labels import Labels
from thermo_mdp.policies.policy import Seed
from thermo_solvers.bandits.worth import table_of_samples
from thermo_solvers.kernels import Floats, Integers

MOST_ARMS = 5000


class Learner(ABC):
    """A posterior that changes in place. ``fields`` are what makes a `Bandit` of it again."""

    fields: dict[str, Floats]

    @abstractmethod
    def learn(self, arm: int, reward: float) -> None: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """(count, K): the arms' means."""

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """Each arm's mean and standard deviation."""

    def means(self, rng: np.random.Generator) -> Floats:
        return self.moments()[0]

    def table(self, rng: np.random.Generator, samples: int) -> tuple[Floats, Floats]:
        """Which arm is best, and all means if it is."""
        return table_of_samples(self.draw(rng, samples))


class Bandit(Frozen, ABC):
    """It cannot be changed: `update` returns the posterior. Arms go by their labels."""

    is_binary: ClassVar[bool] = False
    noise: float  # the standard deviation of a reward about its mean
    _arms: Labels

    @property
    def n_actions(self) -> int:
        return self._arms.size

    @property
    def actions(self) -> Sequence[Any]:
        return self._arms.names

    def update(self, action: Any, reward: float) -> Self:
        learner = self._learner()
        learner.learn(self._arms.index(action), self._reward(reward))
        return self._from(learner)

    def sample(self, seed: Seed = None, size: int | None = None) -> Floats:
        """The arms' mean rewards: (K,), or (size, K)."""
        drawn = self._learner().draw(
            as_generator(seed), as_count(1 if size is None else size, "size")
        )
        return drawn[0] if size is None else drawn

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_actions} arms)"

    @abstractmethod
    def _learner(self) -> Learner: ...

    @abstractmethod
    def _information(self, arms: Integers, rewards: Floats) -> Floats:
        """KL(posterior after each pull || before it)."""

    def _from(self, learner: Learner) -> Self:
        return self._with(**{name: each.copy() for name, each in learner.fields.items()})

    def _name_arms(self, count: int, labels: Any) -> None:
        check_size(count, MOST_ARMS, "The number of arms", "Use fewer.")
        self._set(_arms=Labels("arm", count, labels, "actions"))

    def _reward(self, reward: Any) -> float:
        if type(reward) is not float or not abs(reward) < np.inf:
            reward = as_number(
                float(reward) if isinstance(reward, np.bool_) else reward, "A reward"
            )
        if self.is_binary and reward not in (0, 1):
            raise ModelError(f"A Bernoulli arm pays 0 or 1, not {reward!r}.")
        return float(reward)


def vector(value: Any, what: str, size: int | None = None, positive: bool = False) -> Floats:
    """A copy. With a ``size``, one number stands for all."""
    array = as_floats(value, what)
    array = np.full(size, array) if size and not array.ndim else array.copy()
    if array.ndim != 1 or not len(array) or len(array) != (size or len(array)):
        raise ModelError(f"{what} has shape {array.shape}. It must list {size or 'some'} numbers.")
    if (wrong := np.flatnonzero(~np.isfinite(array) | (positive & (array <= 0)))).size:
        kind = "positive" if positive else "finite"
        raise ModelError(f"{what}[{wrong[0]}] is {array[wrong[0]]}. It must be a {kind} number.")
    return array


def read_noise(noise: Any) -> float:
    if not as_number(noise, "noise") > 0:
        raise ModelError(f"noise is a standard deviation, and must be positive, not {noise!r}.")
    return float(noise)


def normal_information(mean: Floats, variance: Floats, reward: Floats, noise: float) -> Floats:
    """KL(after || before), for one reading of a normal mean."""
    share = variance / (variance + noise**2)
    surprise = (reward - mean) ** 2 / (variance + noise**2)
    return (share * (surprise - 1) + np.log1p(variance / noise**2)) / 2
