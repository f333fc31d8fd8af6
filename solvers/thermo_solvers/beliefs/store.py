"""What the search keeps: beliefs, the vectors that bound values from below, and the points that
bound them from above. Arrays have spare room, which is added between compiled calls.
"""

from typing import Any, NamedTuple

import numpy as np

from thermo_solvers.kernels import Floats, Indices, Integers

NODES, VECTORS, SERIAL, WORK = range(4)
FIRST_ROOM = 32


class Nodes(NamedTuple):
    """Beliefs. Node ``n`` has ``states`` and ``chances`` from ``start[n]`` on."""

    start: Integers
    states: Indices
    chances: Floats
    layer: Integers
    key: Integers  # a hash of the belief
    upper: Floats
    lower: Floats
    best: Integers  # the vector that gives ``lower``
    scanned: Integers  # the vectors that it has been compared with
    serial: Integers  # of its latest entry among the points
    drop: Floats  # how far ``upper`` was then below the corners' plane


class Ahead(NamedTuple):
    """Bounds on what follows a node: (nodes, A), or (nodes, A, O) times the chance of it."""

    q_upper: Floats
    q_lower: Floats
    points_seen: Integers  # -1 before the first look
    vectors_seen: Integers
    upper: Floats
    lower: Floats
    vector: Integers


class Vectors(NamedTuple):
    """Each is the exact value, from every state, of an action followed by other vectors' plans."""

    values: Floats  # (vectors, S)
    action: Integers
    layer: Integers
    following: Integers  # (vectors, O)


class Lists(NamedTuple):
    """For each layer, in increasing order: the vectors worth comparing with, and the points."""

    n_active: Integers
    active: Integers  # (layers, room)
    columns: Floats  # (layers, S, room): their values, laid out for vector instructions
    n_points: Integers
    points: Integers  # (layers, room): nodes
    serials: Integers


class Store(NamedTuple):
    counts: Integers  # of `NODES`, `VECTORS`, entries among the points, and `WORK`
    nodes: Nodes
    ahead: Ahead
    vectors: Vectors
    lists: Lists
    table: Integers  # nodes by their keys; -1 where empty
    informed: Floats  # (layers, S, A)
    corners: Floats  # (layers, S)


def new_store(informed: Floats, n_observations: int, n_vectors: int) -> Store:
    (layers, size, width), room = informed.shape, FIRST_ROOM

    def whole(*shape: int) -> Any:
        return np.zeros(shape, np.int64)

    nodes = Nodes(
        whole(room), np.zeros(4 * size, np.uint32), np.zeros(4 * size), whole(room), whole(room),
        np.zeros(room), np.zeros(room), whole(room), whole(room), whole(room), np.zeros(room),
    )  # fmt: skip
    pairs, triples = (room, width), (room, width, n_observations)
    ahead = Ahead(
        np.zeros(pairs), np.zeros(pairs), whole(*pairs), whole(*pairs), np.zeros(triples),
        np.zeros(triples), np.zeros(triples, np.int32),
    )  # fmt: skip
    count = n_vectors + room
    following = np.zeros((count, n_observations), np.int32)
    vectors = Vectors(np.zeros((count, size)), whole(count), whole(count), following)
    lists = Lists(
        whole(layers), whole(layers, width + 8), np.zeros((layers, size, width + 8)),
        whole(layers), whole(layers, 8), whole(layers, 8),
    )  # fmt: skip
    table = np.full(4 * room, -1)
    return Store(whole(4), nodes, ahead, vectors, lists, table, informed, informed.max(axis=2))


def with_room(store: Store, most_bytes: int, spare: int) -> Store | None:
    """Doubles whatever is nearly full, counting ``spare`` more vectors. None past the limit."""
    nodes, lists, count = store.nodes, store.lists, store.counts[NODES]
    groups: dict[str, Any] = {name: getattr(store, name)._asdict() for name in _GROUPS}
    wanted = []
    if count + 2 > 0.9 * len(nodes.start):
        wanted += [("nodes", name, 0) for name in Nodes._fields if name not in _POOLED]
        wanted += [("ahead", name, 0) for name in Ahead._fields]
    if nodes.start[count] + store.corners.shape[1] > 0.9 * len(nodes.states):
        wanted += [("nodes", name, 0) for name in _POOLED]
    if store.counts[VECTORS] + spare > 0.9 * len(store.vectors.action):
        wanted += [("vectors", name, 0) for name in Vectors._fields]
    if lists.n_active.max() + spare > 0.8 * lists.active.shape[1]:
        wanted += [("lists", "active", 1), ("lists", "columns", 2)]
    if lists.n_points.max() > 0.8 * lists.points.shape[1]:
        wanted += [("lists", "points", 1), ("lists", "serials", 1)]
    if not wanted:
        return store
    held = sum(array.nbytes for group in groups.values() for array in group.values())
    if held + sum(groups[group][name].nbytes for group, name, _ in wanted) > most_bytes:
        return None
    for group, name, axis in wanted:
        groups[group][name] = _doubled(groups[group][name], axis)
    changed = {name: type(getattr(store, name))(**groups[name]) for name in _GROUPS}
    return store._replace(**changed)


_GROUPS, _POOLED = ("nodes", "ahead", "vectors", "lists"), ("states", "chances")


def _doubled(array: np.ndarray, axis: int) -> np.ndarray:
    result = np.zeros(
        [size * (1 + (each == axis)) for each, size in enumerate(array.shape)], array.dtype
    )
    result[tuple(map(slice, array.shape))] = array
    return result
