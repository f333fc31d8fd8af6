"""The Bayes-optimal policy, by dynamic programming over every reachable state and belief.

Histories that end in the same state and belief share a node, so the tree stays small where only
the counts of outcomes matter.
"""

from typing import NamedTuple

import numpy as np

from thermo_solvers.dynamics import state_sums
from thermo_solvers.kernels import Floats, Indices, Integers, copy_into, kernel, signed
from thermo_solvers.learning.randomness import Stream, next_seed
from thermo_solvers.learning.tables import Tables, averaged, condition, pairs_at
from thermo_solvers.minima import hard_minima

SAME_BELIEF = 1e-9  # in log weight
MOST_WORK = 40_000_000
BRANCH_WORK, LAYER_WORK = 8, 2_000  # what each costs, in members


class TreeTooLargeError(Exception):
    pass


class Layer(NamedTuple):
    """One step's nodes. A node has an option for each pair, and an option a branch for each entry.

    In a terminal state, the one option stays put. At stage T, it leads to the next starts.
    """

    states: Integers
    first_option: Indices
    first_branch: Indices
    regret: Floats  # of each option, discounted to its episode's start
    chance: Floats  # of each branch
    child: Integers  # the node in the next layer that each branch leads to
    best: Integers  # each node's option


def solve_tree(
    tables: Tables, gaps: Floats, initial: Floats, log_weights: Floats, states: Integers,
    stage: int, episodes: int,
) -> tuple[list[Layer], Floats]:  # fmt: skip
    """The layers from ``stage`` to the end of the last episode; and each start's least regret."""
    beliefs, layers, work = np.tile(log_weights, (len(states), 1)), list[Layer](), 0
    starts, period = np.flatnonzero(initial), tables.horizon + 1
    for step in range(stage, episodes * period - 1):
        first_option, first_branch = _shape(tables, states, step % period, len(starts))
        work += LAYER_WORK + int(first_branch[-1]) * (len(log_weights) + BRANCH_WORK)
        if work > MOST_WORK:
            raise TreeTooLargeError
        regret, chance, landings, posteriors, keys = _expand(
            tables,
            gaps,
            states,
            beliefs,
            step % period,
            starts,
            initial,
            first_option,
            first_branch,
        )
        possible, child = np.flatnonzero(chance), np.zeros(len(chance), np.int32)
        _, firsts, child[possible] = np.unique(
            keys[possible], return_index=True, return_inverse=True
        )
        best = np.empty(len(states), np.int32)
        layers.append(Layer(states, first_option, first_branch, regret, chance, child, best))
        states, beliefs = landings[possible[firsts]], posteriors[possible[firsts]]
    values = np.zeros(len(states))
    for layer in reversed(layers):
        q = layer.regret + state_sums(layer.first_branch, layer.chance * values[layer.child])
        values = np.empty(len(layer.states))
        hard_minima(layer.first_option, 0, len(values), q, values)
        layer.best[:] = np.flatnonzero(q)
    return layers, values


@kernel
def _shape(tables: Tables, states: Integers, stage: int, n_starts: int) -> tuple[Indices, Indices]:
    first_option, lengths = np.zeros(len(states) + 1, np.uint32), [0]
    for node in range(len(states)):
        low, high = pairs_at(tables, stage, states[node]) if stage < tables.horizon else (0, 0)
        for pair in range(low, high):
            lengths.append(lengths[-1] + signed(tables.indptr[pair + 1] - tables.indptr[pair]))
        if low == high:
            lengths.append(lengths[-1] + (1 if stage < tables.horizon else n_starts))
        first_option[node + 1] = len(lengths) - 1
    return first_option, np.minimum(np.array(lengths), MOST_WORK).astype(np.uint32)


@kernel
def _expand(
    tables: Tables, gaps: Floats, states: Integers, beliefs: Floats, stage: int, starts: Integers,
    initial: Floats, first_option: Indices, first_branch: Indices,
) -> tuple[Floats, Floats, Integers, Floats, Integers]:  # fmt: skip
    count, members = first_branch[-1], beliefs.shape[1]
    regret, chance = np.zeros(first_option[-1]), np.ones(count)
    landings, keys = np.empty(count, np.int64), np.empty(count, np.int64)
    posteriors = np.empty((count, members))
    scratch = np.empty(members)
    stream = np.zeros(1, np.uint64)
    for node in range(len(states)):
        low, high = pairs_at(tables, stage, states[node]) if stage < tables.horizon else (0, 0)
        weights = np.exp(beliefs[node])
        for option in range(first_option[node], first_option[node + 1]):
            pair = low + signed(option) - signed(first_option[node])
            if high > low:
                gap = averaged(gaps, stage * tables.pair_stride + pair, weights)
                regret[option] = tables.discount**stage * gap
            for branch in range(first_branch[option], first_branch[option + 1]):
                place = signed(branch) - signed(first_branch[option])
                landings[branch] = states[node]
                copy_into(posteriors[branch], beliefs[node])
                if high > low:
                    entry = signed(tables.indptr[pair]) + place
                    chance[branch] = averaged(tables.likelihood, entry, weights)
                    landings[branch] = tables.successor[entry]
                    condition(tables.likelihood[entry], posteriors[branch], scratch)
                elif stage == tables.horizon:
                    landings[branch], chance[branch] = starts[place], initial[starts[place]]
                keys[branch] = _key(landings[branch], posteriors[branch], stream)
    return regret, chance, landings, posteriors, keys


@kernel
def _key(state: int, log_weights: Floats, stream: Stream) -> int:
    """A 64-bit hash of a state and a rounded belief."""
    stream[0] = state
    for log_weight in log_weights:
        rounded = signed(np.rint(max(log_weight, -1e9) / SAME_BELIEF))
        stream[0] = next_seed(stream) ^ rounded
    return next_seed(stream)
