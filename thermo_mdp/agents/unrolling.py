"""A learner as a network, with the parameter and its beliefs as nodes."""

import copy
import math
from typing import TYPE_CHECKING

import numpy as np

from thermo_mdp.arrays import check_size
from thermo_mdp.models import ModelFamily
from thermo_mdp.networks import CausalNetwork
from thermo_mdp.networks.unrolling import Builder
from thermo_solvers.kernels import Floats, Integers
from thermo_solvers.learning.belief_tree import SAME_BELIEF

if TYPE_CHECKING:
    from thermo_mdp.agents.agent import Agent

MOST_ENTRIES = 30_000_000


def unroll_learner(agent: "Agent", family: ModelFamily, steps: int | None) -> CausalNetwork:
    """For an agent whose chances depend only on its belief, the state and the stage."""
    builder, agent = Builder(family, steps), copy.deepcopy(agent)
    layer, room = _Layer(), MOST_ENTRIES
    for state in np.flatnonzero(builder.model.initial).tolist():
        layer.reach(family, state)
    builder.add("b1", np.ones(1), [], "belief")
    for stage in range(builder.steps):
        chances, landings, layer = _step(agent, layer, stage, room)
        now, then, room = stage + 1, stage + 2, room - landings.size * len(layer.beliefs)
        builder.add(f"u{now}", chances, [f"b{now}", f"x{now}"], "controller")
        builder.step(stage)
        seen = f"o{now}" if builder.has_outcomes else f"x{then}"
        updates = np.asarray(landings[..., None] == np.arange(len(layer.beliefs)), float)
        builder.add(f"b{then}", updates, [f"b{now}", f"x{now}", f"u{now}", seen], "belief")
    return builder.net


class _Layer:
    """The distinct beliefs at one stage, and the states in which each can be held."""

    def __init__(self) -> None:
        self.beliefs, self.visited = list[ModelFamily](), set[tuple[int, int]]()
        self._numbers: dict[bytes, int] = {}

    def reach(self, belief: ModelFamily, state: int) -> int:
        key = (np.rint(belief._log_weights / SAME_BELIEF) + 0.0).tobytes()
        if (number := self._numbers.setdefault(key, len(self.beliefs))) == len(self.beliefs):
            self.beliefs.append(belief)
        self.visited.add((number, state))
        return number


def _step(agent: "Agent", layer: _Layer, stage: int, room: int) -> tuple[Floats, Integers, _Layer]:
    """Each action's chance, the belief that each outcome leads to, and the next layer."""
    seen, following = layer.beliefs[0]._members.seen, _Layer()
    states, actions = seen.pairs.states.names, seen.pairs.actions.names
    shape = len(layer.beliefs), len(states), len(actions), seen.outcomes.size
    limit = room, "The entries of the belief tables", "Give fewer steps=."
    check_size(math.prod(shape), *limit)
    chances, landings = np.full(shape[:3], 1 / len(actions)), np.zeros(shape, int)
    for number, state in sorted(layer.visited):
        belief, pairs = layer.beliefs[number], range(*seen.span(stage, state))
        if not pairs:
            landings[number, state] = following.reach(belief, state)
            continue
        agent.reset(belief, 0)
        agent.act(states[state], stage)
        chances[number, state] = agent.action_probabilities
        for pair in pairs:
            action = seen.pairs.choices[pair]
            for entry in range(*seen.tables.indptr[pair : pair + 2]):
                if (
                    chances[number, state, action]
                    and seen.tables.likelihood[entry] @ belief._weights
                ):
                    outcome, landing = seen.outcome[entry], int(seen.tables.successor[entry])
                    posterior = belief.update(
                        states[state], actions[action], seen.outcomes.names[outcome], stage
                    )
                    landings[number, state, action, outcome] = following.reach(posterior, landing)
        check_size(landings.size * len(following.beliefs), *limit)
    return chances, landings, following
