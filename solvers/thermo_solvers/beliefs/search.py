"""Point-based planning, between a lower bound that a policy achieves and an upper bound."""

from typing import NamedTuple

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.beliefs.backups import cover_actions
from thermo_solvers.beliefs.problem import Hidden, blind_values, informed_values, new_branches
from thermo_solvers.beliefs.store import NODES, SERIAL, VECTORS, WORK, new_store, with_room
from thermo_solvers.beliefs.trials import new_table, node_for, refresh_all, trial, update_like
from thermo_solvers.kernels import EPSILON, Floats, Integers, Mask, kernel
from thermo_solvers.process import Process

RELATIVE = 2e-5
MOST_BYTES = 1_500_000_000
TRIAL_WORK = 200_000_000  # about a tenth of a second, after which a walk turns back
SMALL_POLICY = 2_000_000  # numbers
MOST_COMPARISONS = 100_000_000
LONG_HORIZON = 30


class Plans(NamedTuple):
    """Vectors in order of their stages. Those of stage t start at ``first[t]``."""

    values: Floats
    actions: Integers
    first: Integers


class Search:
    """``process`` is the model with its state in view."""

    def __init__(self, model: Hidden, process: Process) -> None:
        self._model, self._out, self.is_full = model, new_branches(model), False
        blind, informed = blind_values(model, process), informed_values(model, process)
        (stages, width, size), layers = blind.shape, len(informed)
        store = self._store = new_store(informed, model.n_observations, layers * width)
        numbers = np.arange(layers * width).reshape(layers, width)
        store.vectors.values[: stages * width] = blind.reshape(-1, size)
        store.vectors.layer[numbers], store.vectors.action[numbers] = np.indices(numbers.shape)
        store.vectors.following[numbers] = numbers[
            np.minimum(np.arange(layers) + 1, layers - 1), :, None
        ]
        store.lists.active[:, :width], store.lists.n_active[:] = numbers, width
        store.lists.columns[:stages, :, :width] = blind.transpose(0, 2, 1)
        store.counts[VECTORS] = self._n_blind = numbers.size
        starts = np.flatnonzero(process.initial).astype(np.uint32)
        upper = float((process.initial @ informed[0]).max())
        node_for(store, 0, starts, process.initial[starts], upper)
        self._scores, self._stream = np.zeros(store.lists.active.shape[1]), np.zeros(1, np.uint64)
        refresh_all(store, self._scores)
        self._duration, self._tidied, self._sweep_size = process.duration(process.initial), 0, 8
        self._rounding = (
            100 * EPSILON * self._duration * np.abs([informed.max(), blind.min()]).max()
        )
        self._step = (
            float(np.abs(process.initial @ model.reward[0]).max()) or np.abs(model.reward).mean()
        )

    @property
    def lower(self) -> float:
        return float(self._store.nodes.lower[0])

    @property
    def work(self) -> int:
        return int(self._store.counts[WORK])

    @property
    def gap(self) -> float:
        return max(float(self._store.nodes.upper[0]) - self.lower, 0.0) + float(self._rounding)

    def tolerance(self, accuracy: Accuracy) -> float:
        sizes = np.abs([self.lower, self.lower + self.gap])
        scale = max(sizes.min(), 0.01 * self._step)
        return accuracy.absolute or float(max(accuracy.relative * scale, 4 * self._rounding))

    def run(self, accuracy: Accuracy, most_work: float = np.inf) -> None:
        """Until the gap is within tolerance. Runs of the best plan get a third of the work."""
        sampled, idle, swept = 0, 0, 0
        while self.gap > (tolerance := self.tolerance(accuracy)) and idle < 100:
            counts = self._store.counts.copy()
            if accuracy.expired or counts[WORK] > most_work or self.is_full:
                break
            samples = 3 * sampled < counts[WORK]
            aim = max(self.gap / 2, tolerance * 0.9)
            self._trial(aim, tolerance, 0.05 if samples else -1.0)
            sampled += samples * (self.work - counts[WORK])
            is_idle = (self._store.counts[:WORK] == counts[:WORK]).all()
            idle = idle + (not samples) if is_idle else 0
            if len(self._model.reward) >= LONG_HORIZON and self.work >= 3 * swept:
                self._sweep(tolerance, accuracy)
                swept = self.work

    def wander(self, accuracy: Accuracy, most_work: float, most_trials: int) -> None:
        """Meet the beliefs that poor actions lead to."""
        for _ in range(most_trials):
            if self.work > most_work or self.is_full:
                break
            self._trial(-1.0, self.tolerance(accuracy), 0.4)

    def plans(self) -> Plans:
        """Vectors with all that they rely on, so acting on the best achieves its value."""
        lists, vectors, count = self._store.lists, self._store.vectors, self._store.counts[VECTORS]
        roots = np.append(np.arange(self._n_blind), self._store.nodes.best[0])
        if count * vectors.values.shape[1] <= SMALL_POLICY:
            roots = np.append(roots, lists.active[_filled(lists.active, lists.n_active)])
        needed = np.zeros(count, bool)
        while len(roots):
            needed[roots] = True
            roots = np.unique(vectors.following[roots])
            roots = roots[~needed[roots]]
        return self._plans(np.flatnonzero(needed), by_action=False)

    def plans_by_action(self, accuracy: Accuracy) -> Plans:
        """With a horizon: vectors whose best, among each action's own, is about its Q value."""
        self._tidy()
        layers = self._store.nodes.layer[: self._store.counts[NODES]]
        gain = max(self.tolerance(accuracy), self.gap / 20) / self._duration
        for node in np.argsort(-layers, kind="stable").tolist():
            self._make_room(self._model.reward.shape[2])
            cover_actions(self._model, self._store, node, self._out, self._scores, gain)
        lists = self._store.lists
        return self._plans(lists.active[_filled(lists.active, lists.n_active)], by_action=True)

    def _plans(self, numbers: Integers, by_action: bool) -> Plans:
        vectors, (stages, _, width) = self._store.vectors, self._model.reward.shape
        numbers = numbers[vectors.layer[numbers] < stages]
        groups = vectors.layer[numbers] * width + vectors.action[numbers] * by_action
        order = np.lexsort((-numbers, groups))
        numbers = numbers[order][_undominated(vectors.values, numbers[order], groups[order])]
        first = np.searchsorted(vectors.layer[numbers], np.arange(stages + 1))
        return Plans(vectors.values[numbers], vectors.action[numbers], first)

    def _sweep(self, tolerance: float, accuracy: Accuracy) -> None:
        """Back up the commonest beliefs at every stage, last first.

        A trial improves one belief at each stage, which is too slow when the stages are many.
        """
        nodes, count = self._store.nodes, self._store.counts[NODES]
        beliefs = nodes.key[:count] - nodes.layer[:count]
        _, sources, times = np.unique(beliefs, return_index=True, return_counts=True)
        self._sweep_size += self._sweep_size // 2
        sources = sources[np.lexsort((sources, -times))[: self._sweep_size]]
        for layer in reversed(range(len(self._model.reward))):
            self._make_room(len(sources))
            if accuracy.expired or self.is_full:
                break
            shared = sources, self._out, self._scores, tolerance / self._duration / 50
            update_like(self._model, self._store, layer, *shared)
        self._make_room(1)

    def _trial(self, aim: float, tolerance: float, straying: float) -> None:
        least_gain = max(tolerance, self.gap / 100) / self._duration / 50
        shared = self._model, self._store, self._out, self._scores
        trial(*shared, aim, least_gain, straying, self._stream, TRIAL_WORK)
        made = self._store.counts[VECTORS] + self._store.counts[SERIAL]
        if made > 1.15 * self._tidied + 50:
            self._tidy()
            self._tidied = made
        self._make_room(1)

    def _make_room(self, spare: int) -> None:
        while (
            not self.is_full
            and (store := with_room(self._store, MOST_BYTES, spare)) is not self._store
        ):
            self.is_full = store is None
            self._store = store = store or self._store
            if len(store.table) < 4 * len(store.nodes.key):
                self._store = store._replace(table=new_table(store.nodes.key, store.counts[NODES]))
            self._scores = np.zeros(store.lists.active.shape[1])

    def _tidy(self) -> None:
        """Stop comparing with vectors that are best at no node, and with outdated points."""
        store, nodes, lists = self._store, self._store.nodes, self._store.lists
        refresh_all(store, self._scores)
        used = np.arange(store.counts[VECTORS]) < self._n_blind
        used[nodes.best[: store.counts[NODES]]] = True
        for layer, (active, points) in enumerate(zip(lists.n_active, lists.n_points, strict=True)):
            kept = np.flatnonzero(used[lists.active[layer, :active]])
            if len(kept) < active:
                lists.active[layer, : len(kept)] = lists.active[layer, kept]
                lists.columns[layer, :, : len(kept)] = lists.columns[layer][:, kept]
            lists.n_active[layer] = len(kept)
            is_latest = nodes.serial[lists.points[layer, :points]] == lists.serials[layer, :points]
            for table in (lists.points, lists.serials):
                table[layer, : is_latest.sum()] = table[layer, :points][is_latest]
            lists.n_points[layer] = is_latest.sum()
        self._lower_corners()

    def _lower_corners(self) -> None:
        """A node that is sure of its state lowers the plane that all points hang from."""
        store, nodes, count = self._store, self._store.nodes, self._store.counts[NODES]
        start = nodes.start[: count + 1]
        sure = np.flatnonzero(np.diff(start) == 1)
        places = nodes.layer[sure], nodes.states[start[sure]]
        if not (store.corners[places] - nodes.upper[sure]).max(initial=0.0) > self.gap / 100:
            return
        store.corners[places] = np.minimum(store.corners[places], nodes.upper[sure])
        layers, held = np.repeat(nodes.layer[:count], np.diff(start)), slice(start[-1])
        heights = store.corners[layers, nodes.states[held]] * nodes.chances[held]
        nodes.drop[:count] = np.add.reduceat(heights, start[:-1]) - nodes.upper[:count]
        np.minimum(store.ahead.points_seen, 0, out=store.ahead.points_seen)


def _filled(table: Integers, counts: Integers) -> Mask:
    return np.arange(table.shape[1]) < counts[:, None]


@kernel
def _undominated(values: Floats, numbers: Integers, groups: Integers) -> Mask:
    """Drops each that is nowhere above an earlier one of its group, while that stays cheap."""
    result, kept = np.ones(len(numbers), np.bool_), np.empty(len(numbers), np.int64)
    count, work = 0, 0
    for place in range(len(numbers)):
        count = count if place and groups[place] == groups[place - 1] else 0
        for other in range(count if work < MOST_COMPARISONS else 0):
            state = 0
            while (
                state < values.shape[1]
                and values[numbers[place], state] <= values[kept[other], state]
            ):
                state += 1
            work += state + 10
            if state == values.shape[1]:
                result[place] = False
                break
        if result[place]:
            kept[count], count = numbers[place], count + 1
    return result
