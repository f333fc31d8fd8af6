"""Runs on a bandit or a `DirichletMDP`, where the truth is not one of a list."""

import copy
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thermo_mdp.agents import Agent, Oracle
from thermo_mdp.errors import AgentError, ImpossibleDataError, ModelError
from thermo_mdp.models import MDP, Bandit, DirichletMDP
from thermo_mdp.models.bandits.bandit import vector
from thermo_mdp.models.members import Members
from thermo_mdp.models.observations import check_alike
from thermo_mdp.policies.labels import Labels, aligned
from thermo_mdp.simulation.runs import NOISE, TRUTHS, Study, agent_stream, stream
from thermo_mdp.simulation.truths import Truths
from thermo_solvers.dynamics import owners
from thermo_solvers.kernels import Floats
from thermo_solvers.learning.episodes import Record, World, score


@dataclass(frozen=True, eq=False)
class DirichletStudy(Study):
    family: DirichletMDP  # type: ignore[assignment]
    is_drawn: bool

    @staticmethod
    def truths_of(prior: DirichletMDP, truth: Any, runs: int) -> Truths:
        if truth is not None and not (isinstance(truth, MDP) and truth.outcomes is None):
            raise ModelError(f"The truth for a DirichletMDP must be a plain MDP, not {truth!r}.")
        model = prior._template if truth is None else truth
        check_alike(prior._template, model, "The truth", "the belief")
        members = Members([model], Labels("member", 1), varies=True)
        entries = np.arange(len(members.seen.outcome), dtype=np.int32)
        return Truths(members, np.broadcast_to(0, runs), entries, False)

    def run(self, run: int) -> tuple[int, Floats, Floats]:
        if not self.is_drawn:
            return super().run(run)
        truth = self.family.sample(stream(self.seed, TRUTHS, run))
        truths = self.truths_of(self.family, truth, len(self.truths.drawn))
        return replace(self, truths=truths, is_drawn=False).run(run)

    def _scores(self, run: int, world: World, record: Record) -> tuple[Floats, Floats]:
        own = self.truths.members
        totals, beliefs = score(
            own.seen.tables, np.zeros(1), world, own.gaps, own.seen.costs, record
        )
        totals[2] = self._information(record)
        return totals, beliefs

    def _information(self, record: Record) -> Floats:
        """The KL divergence of each episode's posterior from its prior."""
        from scipy.special import digamma, gammaln

        prior, counts, result = self.family, self.family._counts.copy(), np.zeros(len(record.pairs))
        choices, rows = prior._template.pairs.choices, owners(prior._indptr)
        totals = prior._totals(counts)
        for episode, (states, pairs) in enumerate(
            zip(record.states.tolist(), record.pairs, strict=True)
        ):
            steps = zip(states, choices[pairs[pairs >= 0]].tolist(), states[1:], strict=False)
            try:
                places = [prior._place(stage, *step) for stage, step in enumerate(steps)]
            except ImpossibleDataError:
                result[episode] = np.nan
                continue
            layers, moves = np.array(places, int).reshape(-1, 2).T
            for sign, table, columns in ((1, counts, moves), (-1, totals, rows[moves])):
                seen, added = np.unique(layers * table.shape[1] + columns, return_counts=True)
                before = table.flat[seen]
                after = table.flat[seen] = before + added
                result[episode] += (
                    sign * (gammaln(before) - gammaln(after) + added * digamma(after)).sum()
                )
        return result


@dataclass(frozen=True, eq=False)
class BanditStudy:
    """Each episode is one pull."""

    prior: Bandit
    agents: dict[str, Any]
    truth: Floats | None
    episodes: int
    seed: int

    @staticmethod
    def truth_of(prior: Bandit, truth: Any) -> Floats | None:
        if truth is None:
            return None
        means = vector(
            aligned(truth, "truth", prior._arms), "The truth, a mean for each arm,", prior.n_actions
        )
        if prior.is_binary and not 0 <= means.min() <= means.max() <= 1:
            raise ModelError("The truth's means are chances, from 0 to 1.")
        return means

    def run(self, run: int) -> tuple[int, Floats, Floats]:
        prior, rng, rows, seconds = self.prior, stream(self.seed, NOISE, run), [], []
        means = prior.sample(stream(self.seed, TRUTHS, run)) if self.truth is None else self.truth
        noise = (
            rng.random(self.episodes)
            if prior.is_binary
            else prior.noise * rng.standard_normal(self.episodes)
        )
        for name, agent in self.agents.items():
            started = time.perf_counter()
            arms = (
                np.full(self.episodes, means.argmax())
                if isinstance(agent, Oracle)
                else self._play(name, run, means.tolist(), noise)
            )
            seconds.append(time.perf_counter() - started)
            rewards = (
                (noise < means[arms]).astype(float) if prior.is_binary else means[arms] + noise
            )
            rows.append(
                [
                    means.max() - means[arms],
                    rewards,
                    np.nan * noise,
                    prior._information(arms, rewards).clip(0),
                ]
            )
        return run, np.array(rows), np.array(seconds)

    def _play(self, name: str, run: int, means: list[float], noise: Floats) -> np.ndarray:
        arms = list[int]()
        labels = self.prior._arms
        is_binary = self.prior.is_binary
        is_started = False
        try:
            agent = copy.deepcopy(self.agents[name])
            agent.reset(self.prior, agent_stream(self.seed, run, name))
            lens, is_started = agent._lens if isinstance(agent, Agent) else None, True
            for own in noise.tolist():
                arm = labels.index(agent.act(0, 0), "act() returned a wrong action")
                if lens:  # a subclass may overrule the advice that it inherits
                    lens.action = arm
                agent.observe(float(own < means[arm]) if is_binary else means[arm] + own)
                arms.append(arm)
        except Exception as error:
            step = f"episode {len(arms)}, step 0" if is_started else "before its first step"
            raise AgentError.of(f"Agent {name!r} failed in run {run}, {step}.", error) from error
        return np.array(arms)
