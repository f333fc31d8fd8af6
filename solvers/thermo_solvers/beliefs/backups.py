"""Tightening both bounds at one belief. Each node is compared only with what is new to it."""

import numpy as np

from thermo_solvers.beliefs.problem import Branches, Hidden, branch
from thermo_solvers.beliefs.store import SERIAL, VECTORS, WORK, Lists, Nodes, Store
from thermo_solvers.kernels import Floats, Indices, Integers, inlined, kernel, signed, unsigned


@kernel
def belief_of(nodes: Nodes, node: int) -> tuple[Indices, Floats]:
    low, high = nodes.start[node], nodes.start[node + 1]
    return nodes.states[low:high], nodes.chances[low:high]


@inlined
def weighed(values: Floats, states: Indices, mass: Floats) -> float:
    total = 0.0
    for place in range(len(states)):
        total += values[states[place]] * mass[place]
    return total


@inlined
def _first_from(increasing: Integers, count: int, least: int) -> int:
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if increasing[middle] < least else (low, middle)
    return low


@kernel
def _scores(
    lists: Lists, layer: int, low: int, states: Indices, mass: Floats, scores: Floats
) -> Floats:
    """The value of each active vector from ``low`` on."""
    high, columns = lists.n_active[layer], lists.columns[layer]
    own, place = scores[: high - low], 0
    for index in range(len(own)):
        own[index] = 0.0
    while place + 4 <= len(states):  # four at a time, since storing takes longer than adding
        a, b = columns[states[place], low:high], columns[states[place + 1], low:high]
        c, d = columns[states[place + 2], low:high], columns[states[place + 3], low:high]
        p, q, r, s = mass[place], mass[place + 1], mass[place + 2], mass[place + 3]
        for index in range(len(own)):
            own[index] += p * a[index] + q * b[index] + r * c[index] + s * d[index]
        place += 4
    for rest in range(place, len(states)):
        a, p = columns[states[rest], low:high], mass[rest]
        for index in range(len(own)):
            own[index] += p * a[index]
    return own


@kernel
def best_vector(
    lists: Lists, layer: int, seen: int, states: Indices, mass: Floats, scores: Floats,
    value: float, best: int,
) -> tuple[float, int, int]:  # fmt: skip
    """The better of ``best`` and the active vectors numbered from ``seen``; and the work done."""
    low = _first_from(lists.active[layer], lists.n_active[layer], seen)
    own = _scores(lists, layer, low, states, mass, scores)
    for index in range(len(own)):
        if own[index] > value:
            value, best = own[index], lists.active[layer, low + index]
    return value, best, len(own) * (2 + len(states) // 4)


@kernel
def refresh_own(store: Store, node: int, scores: Floats) -> None:
    nodes = store.nodes
    states, chances = belief_of(nodes, node)
    nodes.lower[node], nodes.best[node], work = best_vector(
        store.lists, nodes.layer[node], nodes.scanned[node], states, chances, scores,
        nodes.lower[node], nodes.best[node],
    )  # fmt: skip
    nodes.scanned[node] = store.counts[VECTORS]
    store.counts[WORK] += work


@kernel
def refresh_lower(
    model: Hidden, store: Store, node: int, action: int, out: Branches, scores: Floats
) -> None:
    """``out`` holds the action's branches."""
    ahead = store.ahead
    layer = store.nodes.layer[node]
    seen = store.ahead.vectors_seen[node, action]
    total, likeliest, most = 0.0, 0, -1
    for sight in range(model.n_observations):
        low, high = out.start[sight], out.start[sight + 1]
        if high > low:
            value, ahead.vector[node, action, sight], work = best_vector(
                store.lists, layer + model.stride, seen, out.states[low:high], out.mass[low:high],
                scores, ahead.lower[node, action, sight] if seen >= 0 else -np.inf,
                signed(ahead.vector[node, action, sight]),
            )  # fmt: skip
            ahead.lower[node, action, sight], total = value, total + value
            store.counts[WORK] += work
            if high - low > most:
                likeliest, most = sight, high - low
    for sight in range(model.n_observations):  # any plan will do after what cannot be seen
        if out.start[sight] == out.start[sight + 1]:
            ahead.vector[node, action, sight] = ahead.vector[node, action, likeliest]
    states, chances = belief_of(store.nodes, node)
    now = weighed(model.reward[layer, :, action], states, chances)
    ahead.q_lower[node, action] = now + model.discount * total
    ahead.vectors_seen[node, action] = store.counts[VECTORS]


@kernel
def _refresh_upper(model: Hidden, store: Store, node: int, action: int, out: Branches) -> None:
    """By convexity, a belief that holds a share of a point is below the corners' plane by that
    share of the point's drop.
    """
    ahead, nodes, lists, dense = store.ahead, store.nodes, store.lists, out.dense
    layer, seen = nodes.layer[node] + model.stride, ahead.points_seen[node, action]
    first, total, work = _first_from(lists.serials[layer], lists.n_points[layer], seen), 0.0, 0
    for sight in range(model.n_observations):
        low, high = out.start[sight], out.start[sight + 1]
        if low == high:
            continue
        states, mass, chance = out.states[low:high], out.mass[low:high], 0.0
        value = ahead.upper[node, action, sight]
        if seen < 0:
            value = -np.inf
            for later in range(model.reward.shape[2]):
                value = max(value, weighed(store.informed[layer, :, later], states, mass))
        for place in range(len(states)):
            dense[states[place]], chance = mass[place], chance + mass[place]
        plane = weighed(store.corners[layer], states, mass)
        deepest = max(plane - value, 0.0)
        for index in range(lists.n_points[layer] - 1, first - 1, -1):
            point = unsigned(lists.points[layer, index])
            drop, work = nodes.drop[point], work + 3
            if drop * chance <= deepest or nodes.serial[point] != lists.serials[layer, index]:
                continue
            share, needed = chance, deepest / drop
            for entry in range(
                unsigned(nodes.start[point]), unsigned(nodes.start[point + unsigned(1)])
            ):
                held, work = dense[nodes.states[entry]], work + 2
                if held < share * nodes.chances[entry]:
                    share = held / nodes.chances[entry]
                    if share <= needed:
                        break
            deepest = max(deepest, share * drop)
        for place in range(len(states)):
            dense[states[place]] = 0.0
        ahead.upper[node, action, sight] = plane - deepest
        total += plane - deepest
    states, chances = belief_of(nodes, node)
    now = weighed(model.reward[nodes.layer[node], :, action], states, chances)
    ahead.q_upper[node, action] = min(now + model.discount * total, ahead.q_upper[node, action])
    ahead.points_seen[node, action] = store.counts[SERIAL]
    store.counts[WORK] += work


@kernel
def update(
    model: Hidden, store: Store, node: int, out: Branches, scores: Floats, least_gain: float
) -> int:
    """Back up both bounds, looking only at actions that could be best. Gives the most promising."""
    nodes, ahead, lists, layer = store.nodes, store.ahead, store.lists, store.nodes.layer[node]
    (states, chances), width, action = belief_of(nodes, node), model.reward.shape[2], 0
    refresh_own(store, node, scores)
    while True:
        for other in range(width):
            action = other if ahead.q_upper[node, other] > ahead.q_upper[node, action] else action
        if ahead.points_seen[node, action] == store.counts[SERIAL]:
            break
        store.counts[WORK] += branch(model, states, chances, action, out)
        _refresh_upper(model, store, node, action, out)
    chosen, value = action, -np.inf
    for turn in range(width):
        other = (action + turn) % width
        if turn and ahead.q_upper[node, other] <= max(value, nodes.lower[node]):
            continue
        if ahead.vectors_seen[node, other] != store.counts[VECTORS]:
            store.counts[WORK] += branch(model, states, chances, other, out)
            refresh_lower(model, store, node, other, out, scores)
        if ahead.q_lower[node, other] > value:
            chosen, value = other, ahead.q_lower[node, other]
    if value > nodes.lower[node] + least_gain:
        add_vector(model, store, node, chosen, out.dense)
        refresh_own(store, node, scores)
    slot = lists.n_points[layer]
    if (
        ahead.q_upper[node, action] < nodes.upper[node] - least_gain
        and slot < lists.points.shape[1]
    ):
        nodes.upper[node] = ahead.q_upper[node, action]
        nodes.drop[node] = weighed(store.corners[layer], states, chances) - nodes.upper[node]
        nodes.serial[node] = lists.serials[layer, slot] = store.counts[SERIAL]
        lists.points[layer, slot], lists.n_points[layer] = node, slot + 1
        store.counts[SERIAL] += 1
    store.counts[WORK] += 300
    return action


@kernel
def add_vector(model: Hidden, store: Store, node: int, action: int, dense: Floats) -> None:
    """If there is room: this action, then the node's best plan for each observation."""
    vectors, lists, layer = store.vectors, store.lists, store.nodes.layer[node]
    number = store.counts[VECTORS]
    slot = lists.n_active[layer]
    _, size, width = model.reward.shape
    if number == len(vectors.action) or slot == lists.active.shape[1]:
        return
    (indptr, indices, data), (first, seen, likelihood) = model.moves, model.sights
    following = store.ahead.vector[node, action]
    for state in range(size):
        for entry in range(first[state * width + action], first[state * width + action + 1]):
            dense[state] += likelihood[entry] * vectors.values[following[seen[entry]], state]
    for state in range(size):
        total = 0.0
        for entry in range(indptr[state * width + action], indptr[state * width + action + 1]):
            total += data[entry] * dense[indices[entry]]
        value = model.reward[layer, state, action] + model.discount * total
        vectors.values[number, state] = lists.columns[layer, state, slot] = value
    dense.fill(0.0)
    for sight in range(len(following)):
        vectors.following[number, sight] = following[sight]
    vectors.action[number], vectors.layer[number] = action, layer
    lists.active[layer, slot], lists.n_active[layer] = number, slot + 1
    store.counts[VECTORS] += 1
    store.counts[WORK] += 10 * size + (len(data) + len(likelihood)) // width


@kernel
def cover_actions(
    model: Hidden, store: Store, node: int, out: Branches, scores: Floats, least_gain: float
) -> None:
    """Give every action, not just the best, a vector that is right at this node."""
    lists = store.lists
    layer = store.nodes.layer[node]
    states, chances = belief_of(store.nodes, node)
    for action in range(model.reward.shape[2]):
        branch(model, states, chances, action, out)
        refresh_lower(model, store, node, action, out, scores)
        own, known = _scores(lists, layer, signed(0), states, chances, scores), -np.inf
        for index in range(len(own)):
            if store.vectors.action[lists.active[layer, index]] == action:
                known = max(known, own[index])
        if store.ahead.q_lower[node, action] > known + least_gain:
            add_vector(model, store, node, action, out.dense)
