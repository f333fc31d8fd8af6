"""What a policy earns and learns in a family of POMDPs, over all histories or over sampled ones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_generator, drawn
from thermo_mdp.errors import ModelError
from thermo_mdp.estimate import Estimate
from thermo_mdp.models.filters import Filters, check_like
from thermo_mdp.models.gain import read_rollouts, too_large_to_enumerate
from thermo_mdp.policies import BeliefPolicy, Policy
from thermo_solvers.kernels import Floats, Integers

MOST_ENTRIES = 20_000_000  # in the filters of all histories at one stage
DEFAULT_ROLLOUTS = 1024


@dataclass(frozen=True, eq=False)
class _Histories:
    chance: Floats  # (n,)
    weights: Floats  # (n, M): the posterior
    filters: Floats  # (n, M, S)
    own: Floats  # (n, 1, S): the policy's filter
    totals: Floats  # (n, 2): the expected reward and information along the way


class Walk:
    """``policy`` is a `BeliefPolicy`, a result that has one, or an action for each stage left."""

    def __init__(self, arrays: Filters, policy: Any, stage: int) -> None:
        self._arrays, self._stage, model = arrays, stage, arrays.models[0]
        self._policy = getattr(policy, "policy", policy)
        self._stages = range(stage, model.horizon or 0)
        if isinstance(self._policy, BeliefPolicy):
            check_like(model, self._policy.model, "The policy's model", "the first member")
            self._own = Filters([self._policy.model])
            return
        if isinstance(self._policy, Policy):
            raise ModelError("That policy acts on states, which are hidden. Solve a POMDP for one.")
        if np.ndim(np.array(policy, object)) == 0 or len(policy) != len(self._stages):
            raise ModelError(
                "In a family of POMDPs, a policy is a solved one, or a list with an action for "
                f"each of the {len(self._stages)} stages that remain."
            )
        self._own = Filters([model])
        self._policy = [model.mdp.pairs.actions.index(each) for each in policy]

    def totals(
        self, weights: Floats, filters: Floats, past: list[tuple[int, int]], exact: bool | None,
        rollouts: int | None, seed: Any,
    ) -> tuple[Estimate, Estimate]:  # fmt: skip
        """The expected reward, and I(member; the observations). ``past`` is this episode's."""
        count = read_rollouts(exact, rollouts, DEFAULT_ROLLOUTS)
        own = self._own.initial
        for action, observation in past:
            own, _ = self._own.step(own, action, observation)
        start = _Histories(np.ones(1), weights[None], filters[None], own[None], np.zeros((1, 2)))
        if rollouts is None and (
            ends := self._run(start, None, MOST_ENTRIES // (1 if exact else 8))
        ):
            reward, gain = ends.chance @ ends.totals
            return Estimate(reward), Estimate(gain).at_least(0)
        if exact:
            raise too_large_to_enumerate("Leave out exact=True to sample it.", MOST_ENTRIES)
        rng, batch, samples = as_generator(seed), max(1_000_000 // filters.size, 1), []
        for done in range(0, count, batch):
            ends = self._run(_taken(start, np.zeros(min(batch, count - done), int)), rng, np.inf)
            assert ends is not None
            samples.append(ends.totals)
        totals = np.concatenate(samples)
        reward, gain = map(Estimate, totals.mean(axis=0), totals.std(axis=0, ddof=1) / count**0.5)
        return reward, gain.at_least(0)

    def _run(self, histories: _Histories, rng: Any, room: float) -> _Histories | None:
        """With no ``rng``, each history branches into all that can follow; None past the room."""
        for stage in self._stages:
            if isinstance(self._policy, BeliefPolicy):
                actions = self._policy._choose(histories.own[:, 0], stage)
            else:
                actions = np.full(len(histories.chance), self._policy[stage - self._stage])
            parts, left = [], room
            for action in np.unique(actions).tolist():
                own = _taken(histories, np.flatnonzero(actions == action))
                if (part := self._step(own, stage, action, rng, left)) is None:
                    return None
                parts.append(vars(part).values())
                left -= part.filters.size
            histories = _Histories(*map(np.concatenate, zip(*parts, strict=True)))
        return histories

    def _step(
        self, before: _Histories, stage: int, action: int, rng: Any, room: float
    ) -> _Histories | None:
        from scipy.special import entr

        arrays, weights = self._arrays, before.weights
        shown = arrays.moves[:, action] @ arrays.sights[:, action]
        chances = (before.filters.transpose(1, 0, 2) @ shown).transpose(1, 0, 2)
        mixed = np.einsum("nm,nmo->no", weights, chances)
        gain = entr(mixed).sum(axis=1) - (weights * entr(chances).sum(axis=2)).sum(axis=1)
        reward = np.einsum(
            "nm,nms,ms->n", weights, before.filters, arrays.rewards[:, stage, :, action]
        )
        reward *= arrays.models[0].discount ** (stage - self._stage)
        before = replace(before, totals=before.totals + np.column_stack([reward, gain]))
        if stage == self._stages[-1]:
            return before
        if rng is None:
            rows, seen = np.nonzero(mixed)
            if len(rows) * max(before.filters[0].size, chances[0].size) > room:
                return None
        else:
            rows, seen = np.arange(len(mixed)), drawn(mixed, rng.random(len(mixed)))
        before, chance = _taken(before, rows), mixed[rows, seen]
        filters, likelihood = arrays.step(before.filters, action, seen)
        return _Histories(
            before.chance * (chance if rng is None else 1.0),
            before.weights * likelihood / chance[:, None],
            filters,
            self._own.step(before.own, action, seen)[0],
            before.totals,
        )


def _taken(histories: _Histories, rows: Integers) -> _Histories:
    return _Histories(*(each[rows] for each in vars(histories).values()))
