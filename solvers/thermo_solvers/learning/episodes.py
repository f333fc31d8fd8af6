"""Playing episodes against a true model, and scoring them.

A run's steps are numbered ``episode * horizon + stage``. The loop in `play` and the one for agents
written in Python both go through `take_step`.
"""

from typing import Any, NamedTuple

import numpy as np

from thermo_solvers.kernels import Floats, Integers, copy_into, kernel, signed
from thermo_solvers.learning.plans import ENDED, Choices
from thermo_solvers.learning.rules import Mind, decide
from thermo_solvers.learning.tables import Tables, condition, drawn_entry, pairs_at

IMPOSSIBLE = -3  # in place of a pair, when every member rules out what was seen


class World(NamedTuple):
    """The truth, as a member of some family that has the same pairs as the agents' own."""

    tables: Tables
    member: int
    outcome: Integers  # of each entry
    seen_as: Choices  # each entry's place in the agents' family; -1 if it has none
    noise: Floats  # (episodes, T)


class Record(NamedTuple):
    states: Choices  # (episodes, T + 1), with the starts filled in
    pairs: Choices  # (episodes, T); `ENDED` where there was no step
    entries: Choices  # (episodes, T)
    chances: Floats  # (episodes, T, A), or empty


@kernel
def take_step(world: World, record: Record, episode: int, stage: int, pair: int) -> int:
    entry = drawn_entry(world.tables, world.member, pair, world.noise[episode, stage])
    record.pairs[episode, stage], record.entries[episode, stage] = pair, entry
    record.states[episode, stage + 1] = world.tables.successor[entry]
    return entry


@kernel
def learn(tables: Tables, entry: int, pair: int, log_weights: Floats, weights: Floats) -> bool:
    """Update a belief in place. False, with nothing changed, if it rules the entry out."""
    if entry < 0:
        return False
    return not tables.informative[pair] or condition(tables.likelihood[entry], log_weights, weights)


@kernel
def play(
    rule: Any, tables: Tables, mind: Mind, world: World, record: Record, start: int, stop: int
) -> tuple[int, int]:
    """Take these steps. Gives the next one and 0; or the one that failed and its fault."""
    step = start
    while step < stop:
        episode, stage = divmod(step, tables.horizon)
        state = signed(record.states[episode, stage])
        low, high = pairs_at(tables, stage, state)
        if low == high:
            step = (episode + 1) * tables.horizon
            continue
        mind.chances.fill(0.0)
        pair = decide(rule, tables, mind, stage, state, stage == 0)
        if pair < 0:
            return step, pair
        if len(record.chances):
            copy_into(record.chances[episode, stage], mind.chances)
        entry = signed(world.seen_as[take_step(world, record, episode, stage, pair)])
        if not learn(tables, entry, pair, mind.log_weights, mind.weights) and mind.needs_belief:
            return step, IMPOSSIBLE
        step += 1
    return step, 0


@kernel
def score(
    tables: Tables, prior: Floats, world: World, gaps: Floats, entry_costs: Floats, record: Record
) -> tuple[Floats, Floats]:
    """Each episode's regret, cost and information; and the log posterior before and after each.

    ``gaps`` and ``entry_costs`` are the world's. Information is KL(after || before).
    """
    episodes, truth = len(record.pairs), world.member
    totals, beliefs = np.zeros((3, episodes)), np.empty((episodes + 1, len(prior)))
    weights = np.exp(prior)
    copy_into(beliefs[0], prior)
    for episode in range(episodes):
        before, after = beliefs[episode], beliefs[episode + 1]
        copy_into(after, before)
        stage, factor = 0, 1.0
        while stage < tables.horizon and record.pairs[episode, stage] != ENDED:
            pair, entry = signed(record.pairs[episode, stage]), record.entries[episode, stage]
            totals[0, episode] += factor * gaps[stage * tables.pair_stride + pair, truth]
            totals[1, episode] += factor * entry_costs[entry, truth]
            if not learn(tables, signed(world.seen_as[entry]), pair, after, weights):
                totals[2, episode] = np.nan
            stage, factor = stage + 1, factor * tables.discount
        totals[1, episode] += factor * world.tables.final_cost[record.states[episode, stage], truth]
        for member in range(len(prior)):
            if weights[member] > 0:
                totals[2, episode] += weights[member] * (after[member] - before[member])
    return totals, beliefs
