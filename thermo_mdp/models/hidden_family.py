"""A family of POMDPs: a belief about the member, and about the state if each member is true."""

from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np

from thermo_mdp.errors import ImpossibleDataError, ModelError, UndefinedError
from thermo_mdp.estimate import Estimate
from thermo_mdp.models.family import ModelFamily
from thermo_mdp.models.filters import Filters, check_like
from thermo_mdp.models.histories import Walk
from thermo_mdp.models.members import Members
from thermo_mdp.models.pomdp import POMDP
from thermo_mdp.policies import BeliefPolicy
from thermo_mdp.policies.labels import Labels
from thermo_mdp.policies.policy import Seed
from thermo_solvers.kernels import Floats
from thermo_solvers.learning.tables import condition


class POMDPFamily(ModelFamily):
    """What `ModelFamily` gives for POMDPs. It also knows how far the episode has gone.

    >>> import thermo_mdp as tm
    >>> def coin(error):
    ...     sensor = [[1 - error, error], [error, 1 - error]]
    ...     return tm.POMDP([[[1, 0]], [[0, 1]]], sensor, rewards=[0, 1], horizon=3)
    >>> belief = tm.ModelFamily.from_function(coin, [0.1, 0.5]).update(0, 1).update(0, 1)
    >>> belief.probabilities.round(4), belief.state_probabilities.round(4)
    (array([0.6212, 0.3788]), array([0.197, 0.803]))
    """

    _arrays: Filters
    _filters: Floats
    _past: tuple[tuple[int, int], ...]  # this episode's actions and observations

    def _read(self, models: Sequence[Any], labels: Labels) -> None:
        for index, model in enumerate(models):
            check_like(models[0], model, labels.describe(index), labels.describe(0))
        arrays = Filters(models)
        self._set(_members=Members([each.mdp for each in models], labels), _arrays=arrays)
        self._set(_filters=arrays.initial, _past=())

    @property
    def models(self) -> tuple[POMDP, ...]:  # type: ignore[override]
        return self._arrays.models

    @property
    def observations(self) -> Sequence[Any]:
        return self.models[0].observations

    @property
    def filters(self) -> Floats:
        """(M, S): the belief about the state, if each member is true."""
        return self._filters.copy()

    @property
    def state_probabilities(self) -> Floats:
        return self._weights @ self._filters

    @property
    def policies(self) -> tuple[BeliefPolicy, ...]:
        """Each member's own policy, against which regret is measured. Planned on first use."""
        return tuple(self._arrays.policies)

    def update(self, action: Any, observation: Any) -> Self:  # type: ignore[override]
        """The posterior after one step of this episode. Call `restart` between episodes."""
        self._check_running(self.horizon)
        taken = self._members.template.pairs.actions.index(action)
        return self._after(taken, self.models[0]._observations.index(observation))

    def restart(self) -> Self:
        """The same belief about the member, at the start of a new episode."""
        return self._with(_filters=self._arrays.initial, _past=())

    def regret(  # type: ignore[override]
        self, policy: Any, *, exact: bool | None = None, rollouts: int | None = None, seed: Seed = 0
    ) -> Estimate:
        """The mean of each member's planned value, less the policy's, over the rest of the episode.

        ``policy`` is a solved one, which follows its own model's filter, or a list of actions.
        The keywords are as for `information_gain`.
        """
        reward, _ = self._totals(policy, exact, rollouts, seed)
        values = self._arrays.action_values(self._filters, len(self._past)).max(axis=1)
        return Estimate(
            self._weights @ values - reward, None if reward.exact else reward.standard_error
        )

    def information_gain(  # type: ignore[override]
        self, policy: Any, *, exact: bool | None = None, rollouts: int | None = None, seed: Seed = 0
    ) -> Estimate:
        """I(member; the rest of the episode's observations), in nats.

        It is exact if the histories are few, and else from 1,024 rollouts; ``exact=True`` or
        ``rollouts=``, with a ``seed=``, forces either.
        """
        return self._totals(policy, exact, rollouts, seed)[1]

    def mean_model(self) -> NoReturn:
        raise UndefinedError(
            "A family of POMDPs has no mean model: averaging the members does not give its belief. "
            "Take one of .models, or a .sample()."
        )

    def to_gymnasium(self, truth: Any = None) -> NoReturn:
        raise UndefinedError("Only a family of MDPs can be an environment.")

    def __repr__(self) -> str:
        return f"ModelFamily({len(self)} members, each {self.models[0]!r})"

    def _continuing(self, families: Sequence[Any]) -> Self:
        if len({each._past for each in families}) > 1:
            raise ModelError("The classes have seen different steps of an episode. restart() them.")
        filters = np.concatenate([each._filters for each in families])
        return self._with(_filters=filters, _past=families[0]._past)

    def _check_running(self, horizon: int | None) -> None:
        if len(self._past) == horizon:
            raise ModelError("The episode has reached its horizon. Call restart() for the next.")

    def _totals(
        self, policy: Any, exact: bool | None, rollouts: int | None, seed: Seed
    ) -> tuple[Estimate, Estimate]:
        self._check_running(self._members.horizon)
        walk = Walk(self._arrays, policy, len(self._past))
        return walk.totals(self._weights, self._filters, list(self._past), exact, rollouts, seed)

    def _after(self, action: int, observation: int) -> Self:
        filters, likelihood = self._arrays.step(self._filters, action, observation)
        posterior = self.log_probabilities, self.probabilities
        if not condition(np.ascontiguousarray(likelihood), *posterior):
            taken = self._members.template.pairs.actions.describe(action)
            seen = self.models[0]._observations.describe(observation)
            raise ImpossibleDataError(
                f"Step {self._steps + 1} took {taken} and saw {seen}, which every member with any "
                "weight rules out. The belief is unchanged."
            )
        # Without a horizon nothing reads the past, and it would only grow.
        past = (*self._past, (action, observation)) if self.horizon else ()
        return self._believing(*posterior, self._steps + 1)._with(_filters=filters, _past=past)


def check_fully_observed(family: object, subject: str) -> None:
    if not isinstance(family, ModelFamily) or isinstance(family, POMDPFamily):
        given = "of POMDPs" if isinstance(family, POMDPFamily) else type(family).__name__
        raise ModelError(f"{subject} needs a ModelFamily of MDPs, not {given}.")
