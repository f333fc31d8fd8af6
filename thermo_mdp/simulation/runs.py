"""One run: every agent against the same true model and the same noise."""

import copy
import hashlib
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from thermo_mdp.agents import Agent, BayesOptimal, Oracle
from thermo_mdp.arrays import as_distributions, as_floats, drawn
from thermo_mdp.errors import AgentError, ModelError
from thermo_mdp.models import ModelFamily
from thermo_mdp.simulation.measures import Measures
from thermo_mdp.simulation.truths import Truths
from thermo_solvers.kernels import Floats
from thermo_solvers.learning.episodes import Record, World, score, take_step
from thermo_solvers.learning.plans import ENDED

METRICS = "regret", "reward", "posterior", "information"
CLASS_POSTERIOR = "class_posterior"  # a further metric, of hierarchical families
TRUTHS, NOISE, AGENTS, SIGHTS = range(4)  # the independent random streams under one seed


def stream(seed: int, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def agent_stream(seed: int, run: int, name: str) -> np.random.Generator:
    own = int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8])
    return stream(seed, AGENTS, run, own)


@dataclass(frozen=True, eq=False)
class Study:
    family: ModelFamily
    agents: dict[str, Any]
    truths: Truths
    measures: Measures
    episodes: int
    seed: int

    def run(self, run: int) -> tuple[int, Floats, Floats]:
        """Gives the run, its (agents, metrics and measures, episodes), and each agent's seconds."""
        members = self.family._members
        noise = stream(self.seed, NOISE, run).random((self.episodes, members.horizon + 1))
        starts = drawn(members.template.initial, noise[:, -1])
        world, rows, seconds = self.truths.world(run, noise), [], []
        for name in self.agents:
            started, record = time.perf_counter(), self._new_record(starts)
            policies = self._play(name, run, world, record)
            seconds.append(time.perf_counter() - started)
            rows.append(self._scored(run, world, record, policies))
        return run, np.stack(rows), np.array(seconds)

    def _new_record(self, starts: np.ndarray) -> Record:
        shape = self.episodes, self.family._members.horizon
        states = np.zeros((shape[0], shape[1] + 1), np.int32)
        states[:, 0] = starts
        chances = np.zeros(
            (*shape, self.family.n_actions) if self.measures.needs_chances else (0, 0, 0)
        )
        return Record(states, np.full(shape, ENDED, np.int32), np.zeros(shape, np.int32), chances)

    def _play(self, name: str, run: int, world: World, record: Record) -> list[Any]:
        """Fill in the record. Gives the policy held in each episode, if a measure needs it."""
        where, policies = [-1], []
        try:
            agent = self._fresh(name, run)
            stride = 1 if self.measures.needs_policies else self.episodes
            for start in range(0, self.episodes, stride):
                episodes = range(start, start + stride)
                if isinstance(agent, Agent) and agent._is_compiled:
                    agent._play(world, record, episodes, where)
                else:
                    self._drive(agent, run, world, record, episodes, where)
                if self.measures.needs_policies:
                    policies.append(getattr(agent, "policy", None))
        except Exception as error:
            episode, stage = divmod(where[0], self.family._members.horizon)
            step = f"episode {episode}, step {stage}" if where[0] >= 0 else "before its first step"
            raise AgentError.of(f"Agent {name!r} failed in run {run}, {step}.", error) from error
        return policies

    def _own_copy(self, name: str, run: int) -> Any:
        """So that nothing it learns can leak into another run."""
        agent = copy.deepcopy(self.agents[name])
        if isinstance(agent, Oracle) and agent.model is None:
            agent.model = self.truths.model(run)
        if isinstance(agent, BayesOptimal) and agent.episodes is None:
            agent.episodes = self.episodes
        return agent

    def _fresh(self, name: str, run: int) -> Any:
        agent = self._own_copy(name, run)
        agent.reset(self.family, agent_stream(self.seed, run, name))
        return agent

    def _drive(
        self, agent: Any, run: int, world: World, record: Record, episodes: range, where: list[int]
    ) -> None:
        seen, horizon = self.family._members.seen, self.family._members.horizon
        states, actions = seen.pairs.states, seen.pairs.actions
        for episode in episodes:
            for stage in range(horizon):
                state = record.states.item(episode, stage)
                low, high = seen.span(stage, state)
                if low == high:
                    break
                where[0] = episode * horizon + stage
                action = actions.index(
                    agent.act(states.names[state], stage), "act() returned a wrong action"
                )
                pair = seen.pair(stage, state, action)
                if isinstance(agent, Agent):  # a subclass may overrule the advice that it inherits
                    agent._last, agent._pair = (stage, state), pair
                    if agent._lens:
                        agent._lens.action = action
                if record.chances.size:
                    record.chances[episode, stage, : high - low] = self._chances(
                        agent, low, high, pair
                    )
                entry = take_step(world, record, episode, stage, pair)
                agent.observe(seen.outcomes.names[world.outcome[entry]])

    def _chances(self, agent: Any, low: int, high: int, pair: int) -> Any:
        inherited = getattr(type(agent), "action_probabilities", None) is Agent.action_probabilities
        if inherited and type(agent).act is not Agent.act:
            return np.nan
        if (told := getattr(agent, "action_probabilities", None)) is None:
            return np.nan
        table = as_floats(told, "action_probabilities")
        if table.shape != (self.family.n_actions,):
            raise ModelError(f"action_probabilities has shape {table.shape}, not (A,).")
        available = table[self.family._members.seen.pairs.choices[low:high]]
        return as_distributions(available, lambda _: "the available actions")

    def _scores(self, run: int, world: World, record: Record) -> tuple[Floats, Floats]:
        """As `score` gives them."""
        tables, own = self.family._members.seen.tables, self.truths.members
        return score(tables, self.family._log_weights, world, own.gaps, own.seen.costs, record)

    def _scored(self, run: int, world: World, record: Record, policies: list[Any]) -> Floats:
        (regret, cost, information), beliefs = self._scores(run, world, record)
        weights = np.exp(beliefs[1:]) * (1.0 if self.truths.in_family else np.nan)
        rows = [regret, 0 - cost, weights[:, world.member], information.clip(0)]
        if classes := getattr(self.family, "_classes", None):
            rows.append(classes.totals(weights)[:, classes.of(world.member)])
        return np.vstack(
            [*rows, self.measures.spent(self.truths.model(run), record, beliefs, policies)]
        )
