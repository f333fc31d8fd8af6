"""Which model is true in each run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thermo_mdp.arrays import drawn
from thermo_mdp.errors import ModelError
from thermo_mdp.models import MDP, ModelFamily
from thermo_mdp.models.members import Members
from thermo_mdp.models.observations import check_alike
from thermo_mdp.policies.labels import Labels
from thermo_solvers.kernels import Floats, Integers
from thermo_solvers.learning.episodes import World
from thermo_solvers.learning.plans import Choices


@dataclass(frozen=True, eq=False)
class Truths:
    """Run ``r`` faces member ``drawn[r]`` of ``members``, which may not be the agents' family."""

    members: Members
    drawn: Integers
    seen_as: Choices
    in_family: bool

    @classmethod
    def of(cls, family: ModelFamily, truth: Any, runs: int, rng: np.random.Generator) -> "Truths":
        own = family._members
        entries = np.arange(len(own.seen.outcome), dtype=np.int32)
        if truth is None:
            return cls(own, _stratified(family._weights, runs, rng), entries, True)
        if not isinstance(truth, MDP):
            return cls(own, np.full(runs, own.labels.index(truth, "truth")), entries, True)
        check_alike(own.template, truth, "The truth", "the family")
        if (member := _place_among(truth, own)) is not None:
            return cls(own, np.full(runs, member), entries, True)
        if len(truth._stages) > 1 and not own.seen.tables.state_stride:
            raise ModelError(
                "The truth varies with time and the family does not. "
                "Build a member with MDP.from_stages too."
            )
        other = Members([truth], Labels("member", 1), varies=bool(own.seen.tables.state_stride))
        keys, known = other.seen.keys(), own.seen.keys()
        places = known.searchsorted(keys).clip(max=len(known) - 1)
        seen_as = np.where(known[places] == keys, places, -1).astype(np.int32)
        return cls(other, np.zeros(runs, int), seen_as, False)

    def world(self, run: int, noise: Floats) -> World:
        seen = self.members.seen
        return World(seen.tables, int(self.drawn[run]), seen.outcome, self.seen_as, noise)

    def model(self, run: int) -> MDP:
        return self.members.models[int(self.drawn[run])]

    def labels(self) -> list[Any]:
        names = self.members.labels.names
        return [names[member] if self.in_family else None for member in self.drawn.tolist()]


def _stratified(weights: Floats, runs: int, rng: np.random.Generator) -> Integers:
    """One draw from each of ``runs`` equal slices of the prior. Shuffled, so that a part is fair.

    A single offset for all slices would fall in step with a grid of members.
    """
    points = np.minimum((np.arange(runs) + rng.random(runs)) / runs, 1 - 1e-15)
    return np.asarray(rng.permutation(drawn(weights, points)))


def _place_among(model: MDP, members: Members) -> int | None:
    """The member that is this model, perhaps built a second time."""

    def numbers(each: MDP) -> list[Any]:
        outcomes = [] if each.outcomes is None else [each.outcomes.probabilities]
        stages = [(*stage.dynamics.arrays, stage.cost) for stage in each._stages]
        return [each._sign * each.terminal_values, *outcomes, *sum(stages, ())]

    if model in members.models:
        return members.models.index(model)
    own = numbers(model)
    for index, member in enumerate(members.models):
        if len(its := numbers(member)) == len(own) and all(
            left.shape == right.shape and np.allclose(left, right, 1e-12, 0)
            for left, right in zip(own, its, strict=True)
        ):
            return index
    return None
