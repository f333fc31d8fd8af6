"""Runs in which agents see observations, and not the state.

An episode's regret adds up the true member's value gaps at its own filter. Those values are only
planned, so the same sum for its own policy, in the same noise, is taken off. The mean of what is
left is exactly that policy's value less the agent's.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from thermo_mdp.agents import Agent, FixedPolicy, Oracle
from thermo_mdp.agents.hidden import Tracker
from thermo_mdp.arrays import drawn
from thermo_mdp.errors import ImpossibleDataError, ModelError
from thermo_mdp.models import POMDP, POMDPFamily
from thermo_mdp.models.filters import Filters, check_like
from thermo_mdp.models.members import Members
from thermo_mdp.policies import BeliefPolicy
from thermo_mdp.policies.labels import Labels
from thermo_mdp.simulation.runs import SIGHTS, Study, stream
from thermo_mdp.simulation.truths import Truths
from thermo_solvers.kernels import Floats, Integers
from thermo_solvers.learning.episodes import Record, World, take_step


def hidden_truths(family: POMDPFamily, truth: Any, runs: int, rng: Any) -> tuple[Truths, Filters]:
    """Also gives the POMDPs that the truths' members stand for."""
    if hasattr(truth, "n_states"):
        check_like(family.models[0], truth, "The truth", "the first member")
        own, arrays = Filters([truth]), family._arrays
        tables = zip(
            (own.moves, own.sights, own.rewards),
            (arrays.moves, arrays.sights, arrays.rewards),
            strict=True,
        )
        is_same = np.all(
            [np.isclose(*both, 1e-12, 0).all(axis=(1, 2, 3)) for both in tables], axis=0
        )
        if not is_same.any():
            members = Members([truth.mdp], Labels("member", 1))
            return Truths(members, np.zeros(runs, int), np.zeros(0, np.int32), False), own
        is_given = np.array([truth is each for each in family.models])
        truth = family.labels[int((is_given if is_given.any() else is_same).argmax())]
    return Truths.of(family, truth, runs, rng), family._arrays


@dataclass(frozen=True, eq=False)
class HiddenStudy(Study):
    """A record's states are the hidden ones. Observations follow from it and the run's noise."""

    family: POMDPFamily
    arrays: Filters  # of the truths

    def _own_copy(self, name: str, run: int) -> Any:
        agent = self.agents[name]
        if isinstance(agent, Oracle) and agent.model is None:
            return Tracker(self.arrays.policies[self.truths.drawn[run]])
        if isinstance(agent, FixedPolicy):
            policy = getattr(agent._given, "policy", agent._given)
            if not isinstance(policy, BeliefPolicy):
                raise ModelError(
                    "Here the state is hidden, so a policy must be solved for a POMDP."
                )
            return Tracker(policy)
        return super()._own_copy(name, run)

    def _drive(
        self, agent: Any, run: int, world: World, record: Record, episodes: range, where: list[int]
    ) -> None:
        model, noise = self.family.models[0], self._noise(run)
        actions, (_, horizon) = model.mdp.pairs.actions, record.pairs.shape
        shown = None
        for episode, stage in product(episodes, range(horizon)):
            where[0] = episode * horizon + stage
            action = actions.index(
                agent.act(shown if stage else None, stage), "act() returned a wrong action"
            )
            pair = record.states.item(episode, stage) * actions.size + action
            if isinstance(agent, Agent) and agent._lens:  # a subclass may overrule its advice
                agent._lens.action = action
            if record.chances.size:
                record.chances[episode, stage] = self._chances(agent, 0, actions.size, action)
            take_step(world, record, episode, stage, pair)
            shown = model.observations[self._seen(world, record, noise, episode, stage)]
            agent.observe(shown)

    def _noise(self, run: int) -> Floats:
        return stream(self.seed, SIGHTS, run).random((self.episodes, self.family._members.horizon))

    def _seen(self, world: World, record: Record, noise: Floats, episode: int, stage: int) -> int:
        action = record.pairs[episode, stage] % self.family.n_actions
        chances = self.arrays.sights[world.member, action, record.states[episode, stage + 1]]
        return int(drawn(chances, noise[episode, stage]))

    def _scores(self, run: int, world: World, record: Record) -> tuple[Floats, Floats]:
        model, noise = self.arrays.models[world.member], self._noise(run)
        own = self._new_record(record.states[:, 0])
        self._drive(
            Tracker(self.arrays.policies[world.member]), run, world, own, range(self.episodes), [0]
        )
        steps = [self._steps(world, each, noise) for each in (record, own)]
        regret = np.subtract(*(self._gaps(model, world.member, *each) for each in steps))
        discounts = model.discount ** np.arange(record.states.shape[1])
        cost = self.truths.members.seen.costs[record.entries, world.member] @ discounts[:-1]
        cost += discounts[-1] * world.tables.final_cost[record.states[:, -1], world.member]
        information, beliefs = self._learned(*steps[0])
        return np.array([regret, cost, information]), beliefs

    def _steps(self, world: World, record: Record, noise: Floats) -> tuple[Integers, Integers]:
        seen = [self._seen(world, record, noise, *place) for place in np.ndindex(noise.shape)]
        return record.pairs % self.family.n_actions, np.reshape(seen, noise.shape)

    def _gaps(self, model: POMDP, member: int, actions: Integers, seen: Integers) -> Floats:
        """Of each episode: the discounted sum of V(filter) - E[reward + V(next filter)]."""
        arrays = self.arrays
        policy = self.arrays.policies[member]
        episodes, horizon = actions.shape
        filters, total = np.tile(model.initial, (episodes, 1)), np.zeros(episodes)
        for stage, (taken, shown) in enumerate(zip(actions.T, seen.T, strict=True)):
            gap = (filters @ policy._at(stage)[0].T).max(axis=1)
            gap -= (filters * arrays.rewards[member, stage].T[taken]).sum(axis=1)
            for episode in range(episodes if stage + 1 < horizon else 0):
                moves = arrays.moves[member, taken[episode]]
                sights = arrays.sights[member, taken[episode]]
                joint = (filters[episode] @ moves)[:, None] * sights
                ahead = np.einsum("ks,so->ko", policy._at(stage + 1)[0], joint)
                gap[episode] -= model.discount * ahead.max(axis=0).sum()
                filters[episode] = joint[:, shown[episode]] / joint[:, shown[episode]].sum()
            total += model.discount**stage * gap
        return total

    def _learned(self, actions: Integers, seen: Integers) -> tuple[Floats, Floats]:
        """Each episode's information, and the log posterior before and after each."""
        belief, information = self.family, np.zeros(len(actions))
        beliefs = [belief._log_weights]
        for episode, steps in enumerate(np.stack([actions, seen], axis=2).tolist()):
            belief = belief.restart()
            try:
                for step in steps:
                    belief = belief._after(*step)
            except ImpossibleDataError:
                information[episode] = np.nan
            alive = belief._weights > 0
            information[episode] += belief._weights[alive] @ (
                belief._log_weights[alive] - beliefs[-1][alive]
            )
            beliefs.append(belief._log_weights)
        return information, np.array(beliefs)
