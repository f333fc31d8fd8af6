"""Several POMDPs as dense arrays: a state filter for each, and what is best in each."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from thermo_mdp.arrays import check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.models.observations import check_alike
from thermo_mdp.models.pomdp import POMDP
from thermo_mdp.policies import BeliefPolicy
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.beliefs.problem import best_by_action
from thermo_solvers.beliefs.search import RELATIVE, Plans, Search
from thermo_solvers.kernels import Floats, on_threads

MOST_ENTRIES = 100_000_000
# Planning is limited by work rather than time, so that it gives the same policy on any machine.
FAMILY_WORK, MEMBER_WORK, MOST_WANDERS = 12_000_000_000, 600_000_000, 300


class Filters:
    """Arrays run over members first. Filters are (..., M, S)."""

    def __init__(self, models: Sequence[POMDP]) -> None:
        self.models, first = tuple(models), models[0]
        size = (
            len(models) * first.n_actions * first.n_states * (first.n_states + first.n_observations)
        )
        what = "Members x actions x states x (states + observations)"
        check_size(size, MOST_ENTRIES, what, "Use fewer members, or smaller ones.")
        self.moves, self.sights = map(
            np.array, zip(*(each._dense() for each in models), strict=True)
        )
        self.initial = np.tile(first.initial, (len(models), 1))
        self.charts: dict[bool, Any] = {}  # for the agents

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def chances(self, filters: Floats) -> Floats:
        """(M, A, O): of each observation, after each action."""
        return np.asarray((filters[:, None, None] @ self.moves @ self.sights)[:, :, 0])

    def step(self, filters: Floats, action: int, observations: Any) -> tuple[Floats, Floats]:
        """The next filters, and the (..., M) likelihoods; for one observation, or one each.

        A member that rules the observation out starts afresh from what that shows.
        """
        moves = self.moves[:, action]
        shown = np.moveaxis(self.sights[:, action], 2, 0)[observations]
        if filters.ndim == 2:
            reached = (filters[:, None] @ moves)[:, 0]
        else:
            reached = (filters.transpose(1, 0, 2) @ moves).transpose(1, 0, 2)
        joint = reached * shown
        likelihood = joint.sum(axis=-1)
        if not likelihood.all():
            joint = np.where(likelihood[..., None] > 0, joint, shown + 1e-200 * reached)
        return joint / joint.sum(axis=-1, keepdims=True), likelihood

    @cached_property
    def rewards(self) -> Floats:
        """(M, T, S, A), with terminal values in the last stage."""
        shape = self.models[0].mdp.pairs.shape
        return -np.array([each.mdp.charges()[0].reshape(shape) for each in self.models])

    @cached_property
    def policies(self) -> list[BeliefPolicy]:
        """Each member's own, with vectors for every action."""
        if self.models[0].horizon is None:
            raise ModelError(
                "Regret and agents work in episodes, so the family's POMDPs need a horizon=."
            )
        work = min(MEMBER_WORK, FAMILY_WORK // len(self.models))
        found = on_threads(partial(_planned, work=work), self.models)
        return [
            BeliefPolicy(model, own, -model.mdp._sign)
            for model, own in zip(self.models, found, strict=True)
        ]

    def action_values(self, filters: Floats, stage: int) -> Floats:
        """(M, A): the reward to go, from each member's own filter, by its own vectors."""
        result = np.full((len(filters), self.moves.shape[1]), -np.inf)
        best_by_action(*self._stacked[stage], filters, result)
        return result

    @cached_property
    def _stacked(self) -> list[tuple[Floats, np.ndarray, np.ndarray]]:
        """For each stage: all members' vectors, their actions, and their members."""
        result = []
        for stage in range(self.policies[0].model.horizon):
            values, actions = zip(*(each._at(stage) for each in self.policies), strict=True)
            members = np.repeat(np.arange(len(values)), list(map(len, values)))
            result.append((np.concatenate(values), np.concatenate(actions), members))
        return result


def check_like(model: POMDP, other: object, subject: str, standard: str) -> None:
    if not isinstance(other, POMDP):
        raise ModelError(f"{subject} must be a POMDP, as {standard} is; not {other!r}.")
    check_alike(model.mdp, other.mdp, subject, standard)
    if model.observations != other.observations:
        raise ModelError(f"{subject} differs from {standard} in its observations.")


def _planned(model: POMDP, work: int) -> Plans:
    search = Search(model._arrays(model.mdp.charges()[0]), model.mdp.process())
    accuracy = Accuracy(relative=RELATIVE)
    search.run(accuracy, 0.6 * work)
    search.wander(accuracy, work, MOST_WANDERS)
    return search.plans_by_action(accuracy)
