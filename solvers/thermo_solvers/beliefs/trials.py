"""Walking from the start to where the bounds differ most, and backing up along the way.

See Smith and Simmons, "Point-based POMDP algorithms: improved analysis and implementation".
Equal beliefs share a node, so a loop in the model is a loop here.
"""

import numpy as np

from thermo_solvers.beliefs.backups import belief_of, refresh_own, update, weighed
from thermo_solvers.beliefs.problem import Branches, Hidden, branch
from thermo_solvers.beliefs.store import NODES, WORK, Store
from thermo_solvers.kernels import Floats, Indices, Integers, kernel, signed
from thermo_solvers.learning.randomness import Stream, next_seed, uniform_at

MOST_DEPTH = 3000  # without a horizon
DROPPED_BITS = 20  # of a probability's 52, when beliefs are matched


@kernel
def node_for(store: Store, layer: int, states: Indices, mass: Floats, upper: float) -> int:
    """Found, or added with this bound on its mass; -1 if there is no room.

    A false match would only waste a visit: bounds never pass between nodes as if they were equal.
    """
    nodes, total, key = store.nodes, 0.0, layer
    for place in range(len(mass)):
        total += mass[place]
    for place in range(len(states)):
        bits = np.float64(mass[place] / total).view(np.int64) + (1 << DROPPED_BITS - 1)
        key += signed(uniform_at(signed(bits >> DROPPED_BITS), signed(states[place]) + 1) * 2.0**53)
    slot = _slot(store.table, nodes.key, key)
    if store.table[slot] >= 0:
        return signed(store.table[slot])
    node, start = store.counts[NODES], nodes.start[store.counts[NODES]]
    if node + 2 > len(nodes.start) or start + len(states) > len(nodes.states) or not total > 0:
        return -1
    for place in range(len(states)):
        if mass[place] > 0:
            nodes.states[start], nodes.chances[start] = states[place], mass[place] / total
            start += 1
    nodes.start[node + 1], nodes.layer[node], nodes.key[node] = start, layer, key
    nodes.upper[node], nodes.lower[node], nodes.serial[node] = upper / total, -np.inf, -1
    own, chances = belief_of(nodes, node)
    for action in range(store.informed.shape[2]):
        store.ahead.q_upper[node, action] = weighed(store.informed[layer, :, action], own, chances)
        store.ahead.q_lower[node, action] = -np.inf
        store.ahead.points_seen[node, action] = store.ahead.vectors_seen[node, action] = -1
    store.table[slot], store.counts[NODES] = node, node + 1
    return signed(node)


@kernel
def _slot(table: Integers, keys: Integers, key: int) -> int:
    slot = key % len(table)
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) % len(table)
    return slot


@kernel
def new_table(keys: Integers, count: int) -> Integers:
    table = np.full(4 * len(keys), -1)
    for node in range(count):
        table[_slot(table, keys, keys[node])] = node
    return table


@kernel
def trial(
    model: Hidden, store: Store, out: Branches, scores: Floats, aim: float, least_gain: float,
    straying: float, stream: Stream, most_work: int,
) -> None:  # fmt: skip
    """Until the bounds are within ``aim``, as seen from the start.

    If ``straying`` is negative, the upper bound picks the actions, which is what closes the gap.
    Otherwise the walk samples a run of the best plan, with that chance of a random action.
    """
    nodes, ahead, (stages, _, width) = store.nodes, store.ahead, model.reward.shape
    path = np.empty(stages if model.stride else MOST_DEPTH, np.int64)
    node, depth, stop = signed(0), 0, store.counts[WORK] + most_work
    while node >= 0:
        action, seed = update(model, store, node, out, scores, least_gain), next_seed(stream)
        path[depth], depth = node, depth + 1
        is_close = nodes.upper[node] - nodes.lower[node] <= aim
        if is_close or depth == len(path) or store.counts[WORK] > stop or model.discount == 0:
            break
        if straying >= 0:
            action = store.vectors.action[nodes.best[node]]
            if uniform_at(seed, 0) < straying:
                action = signed(uniform_at(seed, 1) * width)
        states, chances = belief_of(nodes, node)
        branch(model, states, chances, action, out)
        aim, chosen, most = aim / model.discount, -1, 0.0
        for sight in range(model.n_observations):
            chance = 0.0
            for entry in range(out.start[sight], out.start[sight + 1]):
                chance += out.mass[entry]
            if straying >= 0:  # the greatest of these falls on each with its own chance
                merit = chance / -np.log(uniform_at(seed, 2 + sight) + 1e-300)
            else:
                merit = (
                    ahead.upper[node, action, sight]
                    - ahead.lower[node, action, sight]
                    - chance * aim
                )
            if chance > 0 and merit > most:
                chosen, most = sight, merit
        if chosen < 0:
            break
        low, high = out.start[chosen], out.start[chosen + 1]
        upper = (
            ahead.upper[node, action, chosen] if ahead.points_seen[node, action] >= 0 else np.inf
        )
        layer = nodes.layer[node] + model.stride
        node = node_for(store, layer, out.states[low:high], out.mass[low:high], upper)
    for place in range(depth - 2, -1, -1):
        update(model, store, path[place], out, scores, least_gain)


@kernel
def update_like(
    model: Hidden, store: Store, layer: int, sources: Integers, out: Branches, scores: Floats,
    least_gain: float,
) -> None:  # fmt: skip
    """Back up, in this layer, the beliefs that the ``sources`` hold in theirs."""
    for source in sources:
        states, chances = belief_of(store.nodes, source)
        node = node_for(store, layer, states, chances, np.inf)
        if node >= 0:
            update(model, store, node, out, scores, least_gain)


@kernel
def refresh_all(store: Store, scores: Floats) -> None:
    for node in range(store.counts[NODES]):
        refresh_own(store, node, scores)
