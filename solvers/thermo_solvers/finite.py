"""The finite-horizon criterion: one pass backwards for values, one forwards for occupancy."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from thermo_solvers.accuracy import Accuracy, Solution
from thermo_solvers.backup import back_up, backup_precision
from thermo_solvers.dynamics import Arrays, Dynamics, spread, summation
from thermo_solvers.kernels import (
    WORK_PER_THREAD,
    Floats,
    Indices,
    Mask,
    inner,
    kernel,
    largest,
    signed,
)
from thermo_solvers.process import Process, Visits
from thermo_solvers.products import row_add, row_dot
from thermo_solvers.pruning import repeated_backup

# From this many transitions a stage, threads and pruning repay a return to Python at each stage.
LARGE_STAGE = 2 * WORK_PER_THREAD
LONGEST_CALL = 20_000_000  # transitions; compiled code cannot hear Ctrl-C


class Span(NamedTuple):
    """Consecutive stages with the same dynamics, which one compiled call covers."""

    dynamics: Dynamics
    nodes: slice
    pairs: slice


class Stack(Sequence[Dynamics]):
    """Stages with the same moves, whose probabilities are the rows of ``layers``."""

    def __init__(self, moves: Dynamics, layers: Floats) -> None:
        self.moves, self.layers = moves, layers

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, stage: Any) -> Any:
        return replace(self.moves, data=self.layers[stage])


class FiniteHorizon(Process):
    """Node ``t * S + s`` is state ``s`` at stage ``t``. Nothing accrues after the last stage."""

    def __init__(self, stages: Sequence[Dynamics], initial: Floats, discount: float) -> None:
        self.stages, self.initial, self.discount = stages, initial, discount
        self.first = np.zeros(len(stages) * len(initial) + 1, np.uint32)
        self._spans, node, pair = list[Span](), 0, 0
        self._layers = stages.layers if isinstance(stages, Stack) else None
        for stage, count in _batches(stages):
            nodes = slice(node, node + count * len(initial))
            offsets = pair + stage.n_pairs * np.arange(count, dtype=np.uint32)
            self.first[node + 1 : nodes.stop + 1] = (offsets[:, None] + stage.first[1:]).ravel()
            self._spans.append(Span(stage, nodes, slice(pair, pair + count * stage.n_pairs)))
            node, pair = nodes.stop, pair + count * stage.n_pairs

    @cached_property
    def slices(self) -> list[Span]:
        """One for each stage."""
        size, starts = len(self.initial), self.first[:: len(self.initial)].tolist()
        return [
            Span(stage, slice(index * size, (index + 1) * size), slice(*starts[index : index + 2]))
            for index, stage in enumerate(self.stages)
        ]

    def optimise(
        self, cost: Floats, temperature: float, accuracy: Accuracy, start: Floats | None = None
    ) -> Solution:
        size = len(self.initial)
        values, policy = np.zeros(len(self.first) - 1 + size), np.zeros(len(cost))
        if max(len(span.dynamics.data) for span in self._spans) < LARGE_STAGE:
            for stage, nodes, pairs in reversed(self._spans):
                own, discount = values[nodes.start : nodes.stop + size], self.discount
                _induct(self._arrays(stage), cost[pairs], temperature, discount, own, policy[pairs])
        else:
            self._induct_on_threads(cost, temperature, values, policy)
        return self.solution(values, policy, temperature, accuracy)

    def solution(
        self, values: Floats, policy: Floats, temperature: float, accuracy: Accuracy
    ) -> Solution:
        """From backward induction, whose ``values`` end with a stage of zeros."""
        size = len(self.initial)
        magnitude, reach = _magnitudes(values, size, self.discount, temperature)
        rounding = 2 * reach * max(backup_precision(span.dynamics) for span in self._spans)
        value = inner(self.initial, values[:size])
        scale = inner(self.initial, np.abs(values[:size]))
        tolerance = accuracy.tolerance(scale, rounding, magnitude)
        return Solution(values[:-size], policy, value, rounding, tolerance)

    def _arrays(self, stage: Dynamics) -> Arrays:
        """With a row of probabilities for each of a span's stages, or one for all."""
        return *stage.for_products[:3], stage.data[None] if self._layers is None else self._layers

    def _induct_on_threads(
        self, cost: Floats, temperature: float, values: Floats, policy: Floats
    ) -> None:
        ahead, backup = np.zeros(len(self.initial)), None
        for stage, nodes, pairs in reversed(self.slices):
            if backup and backup.dynamics is stage and temperature:
                backup.cost = cost[pairs]
            elif not (backup and backup.dynamics is stage and (backup.cost == cost[pairs]).all()):
                backup = repeated_backup(stage, cost[pairs], temperature, self.discount)
            ahead = values[nodes] = backup(ahead).backed_up
            greedy = backup.greedy()
            policy[pairs][slice(None) if greedy.pairs is None else greedy.pairs] = greedy.weights

    def visits(
        self, policy: Floats, near: Floats | None = None, precision: float = 1e-12
    ) -> Visits:
        occupancy, mass = np.empty(len(policy)), self.initial.copy()
        for stage, nodes, pairs in self._spans:
            count, arrays = (nodes.stop - nodes.start) // len(mass), self._arrays(stage)
            mass = _flow(*arrays, policy[pairs], self.discount, count, mass, occupancy[pairs])
        return Visits(occupancy)

    def values(self, policy: Floats, cost: Floats, precision: float = 1e-14) -> Floats:
        return self._evaluated(policy, cost)[0]

    def duration(self, policy: Floats) -> float:
        return float((self.discount ** np.arange(len(self.stages))).sum())

    def action_values(self, policy: Floats, cost: Floats) -> Floats:
        return self._evaluated(policy, cost)[1]

    _rough_action_values = action_values

    def _evaluated(self, policy: Floats, cost: Floats) -> tuple[Floats, Floats]:
        size = len(self.initial)
        values, q = np.zeros(len(self.first) - 1 + size), np.array(cost)
        for stage, nodes, pairs in reversed(self._spans):
            own = values[nodes.start : nodes.stop + size]
            _evaluate(self._arrays(stage), policy[pairs], self.discount, own, q[pairs])
        return values[:-size], q

    def lookahead(self, values: Floats) -> Floats:
        result = np.zeros(self.first[-1])
        for (stage, _, pairs), (_, following, _) in zip(self.slices, self.slices[1:], strict=False):
            result[pairs] = stage.expect(self.discount * values[following])
        return result

    def restrict(self, kept: Mask) -> "FiniteHorizon":
        taken: dict[tuple[int, bytes], Dynamics] = {}  # like stages share one copy
        stages = []
        for stage, _, pairs in self.slices:
            key = id(stage), np.packbits(kept[pairs]).tobytes()
            if key not in taken:
                taken[key] = stage.take(np.flatnonzero(kept[pairs]))
            stages.append(taken[key])
        return FiniteHorizon(stages, self.initial, self.discount)

    def support(self) -> Mask:
        result, reached = np.empty(self.first[-1], bool), self.initial > 0
        for stage, _, pairs in self.slices:
            result[pairs] = spread(stage.first, reached)
            reached = self.discount * stage.inflow(result[pairs].astype(float)) > 0
        return result

    def flow(self) -> tuple[Any, Floats]:
        from scipy.sparse import block_diag, csr_array, vstack

        size, n_nodes = len(self.initial), len(self.first) - 1
        outflow = summation(self.first, np.ones(self.first[-1]))
        landing = block_diag([stage.matrix().T for stage in self.stages], format="csr")
        inflow = vstack([csr_array((size, landing.shape[1])), landing[: n_nodes - size]])
        running = self.first[1:] > self.first[:-1]
        rhs = np.pad(self.initial, (0, n_nodes - size))
        return csr_array(outflow - self.discount * inflow)[running], rhs[running]


def _batches(stages: Sequence[Dynamics]) -> Iterator[tuple[Dynamics, int]]:
    if isinstance(stages, Stack):
        yield stages.moves, len(stages)
        return
    for stage, alike in groupby(stages):
        count, most = sum(1 for _ in alike), LONGEST_CALL // (len(stage.data) + stage.n_states) + 1
        yield from ((stage, min(most, count - done)) for done in range(0, count, most))


@kernel
def _induct(
    arrays: Arrays,
    cost: Floats,
    temperature: float,
    discount: float,
    values: Floats,
    policy: Floats,
) -> None:
    """``values`` has one stage more than ``cost``, which is filled in."""
    first, indptr, indices, data = arrays
    size, width = len(first) - 1, len(indptr) - 1
    for stage in range(len(values) // size - 2, -1, -1):
        node, pair = stage * size, stage * width
        back_up(
            signed(0), size, first, indptr, indices, data[stage % len(data)], cost[pair:],
            temperature, discount, values[node + size :], values[node:], policy[pair:],
        )  # fmt: skip


@kernel
def _magnitudes(
    values: Floats, size: int, discount: float, temperature: float
) -> tuple[float, float]:
    """The largest number in any stage's backup, and the discounted sum of each stage's largest."""
    greatest, total, ahead = 0.0, 0.0, 0.0
    for node in range(len(values) - 2 * size, -1, -size):
        own = largest(values[node : node + size])
        magnitude, ahead = own + ahead + 2 * temperature, own
        greatest, total = max(greatest, magnitude), discount * total + magnitude
    return greatest, total


@kernel
def _flow(
    first: Indices, indptr: Indices, indices: Indices, data: Floats, policy: Floats,
    discount: float, count: int, mass: Floats, occupancy: Floats,
) -> Floats:  # fmt: skip
    """Fill in ``count`` stages of the occupancy, and give the mass that is left."""
    width = len(indptr) - 1
    for stage in range(count):
        landing = np.zeros(len(mass))
        chances = policy[stage * width :]
        own = occupancy[stage * width :]
        layer = data[stage % len(data)]
        for state in range(len(mass)):
            for pair in range(first[state], first[state + 1]):
                own[pair] = mass[state] * chances[pair]
                leaving = discount * own[pair]
                if leaving:
                    row_add(indptr, indices, layer, pair, leaving, landing)
        mass = landing
    return mass


@kernel
def _evaluate(arrays: Arrays, policy: Floats, discount: float, values: Floats, q: Floats) -> None:
    """``q`` holds the costs at first."""
    first, indptr, indices, data = arrays
    size, width = len(first) - 1, len(indptr) - 1
    for stage in range(len(values) // size - 2, -1, -1):
        ahead = values[(stage + 1) * size :]
        chances = policy[stage * width :]
        own = q[stage * width :]
        layer = data[stage % len(data)]
        for state in range(size):
            total = 0.0
            for pair in range(first[state], first[state + 1]):
                own[pair] += discount * row_dot(indptr, indices, layer, pair, ahead)
                total += chances[pair] * own[pair]
            values[stage * size + state] = total
