"""The finite-horizon criterion: one pass backwards for values, one forwards for occupancy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thermo_solvers.accuracy import Accuracy, Solution
from thermo_solvers.dynamics import Dynamics, spread, state_sums, summation
from thermo_solvers.kernels import Floats, Mask, inner
from thermo_solvers.process import Process, Visits
from thermo_solvers.pruning import repeated_backup


class FiniteHorizon(Process):
    """Node ``t * S + s`` is state ``s`` at stage ``t``. Nothing accrues after the last stage."""

    def __init__(self, stages: Sequence[Dynamics], initial: Floats, discount: float) -> None:
        self.stages, self.initial, self.discount = stages, initial, discount
        size = len(initial)
        self.first = np.zeros(len(stages) * size + 1, np.uint32)
        self._slices: list[tuple[Dynamics, slice, slice]] = []  # dynamics, nodes, pairs
        offset = 0
        for index, stage in enumerate(stages):
            nodes = slice(index * size, (index + 1) * size)
            self.first[nodes.start : nodes.stop + 1] = stage.first + offset
            self._slices.append((stage, nodes, slice(offset, offset + stage.n_pairs)))
            offset += stage.n_pairs

    def optimise(
        self, cost: Floats, temperature: float, accuracy: Accuracy, start: Floats | None = None
    ) -> Solution:
        values, policy = np.empty(len(self.first) - 1), np.zeros(len(cost))
        ahead, rounding, magnitude = np.zeros(len(self.initial)), 0.0, 0.0
        backup = None
        for stage, nodes, pairs in reversed(self._slices):
            if not (backup and backup.dynamics is stage and (backup.cost == cost[pairs]).all()):
                backup = repeated_backup(stage, cost[pairs], temperature, self.discount)
            step, greedy = backup(ahead), backup.greedy()
            ahead = values[nodes] = step.backed_up
            policy[pairs][slice(None) if greedy.pairs is None else greedy.pairs] = greedy.weights
            rounding = self.discount * rounding + 2 * step.rounding
            magnitude = max(magnitude, step.magnitude)
        tolerance = accuracy.tolerance(inner(self.initial, np.abs(ahead)), rounding, magnitude)
        return Solution(values, policy, inner(self.initial, ahead), rounding, tolerance)

    def visits(
        self, policy: Floats, near: Floats | None = None, precision: float = 1e-12
    ) -> Visits:
        occupancy, mass = np.empty(len(policy)), self.initial
        for stage, _, pairs in self._slices:
            occupancy[pairs] = spread(stage.first, mass) * policy[pairs]
            mass = self.discount * stage.inflow(occupancy[pairs])
        return Visits(occupancy)

    def values(self, policy: Floats, cost: Floats, precision: float = 1e-14) -> Floats:
        values, ahead = np.empty(len(self.first) - 1), np.zeros(len(self.initial))
        for stage, nodes, pairs in reversed(self._slices):
            q = cost[pairs] + stage.expect(self.discount * ahead)
            ahead = values[nodes] = state_sums(stage.first, policy[pairs] * q)
        return values

    def lookahead(self, values: Floats) -> Floats:
        result = np.zeros(self.first[-1])
        for (stage, _, pairs), (_, following, _) in zip(
            self._slices, self._slices[1:], strict=False
        ):
            result[pairs] = stage.expect(self.discount * values[following])
        return result

    def restrict(self, kept: Mask) -> "FiniteHorizon":
        taken: dict[tuple[int, bytes], Dynamics] = {}  # like stages share one copy
        stages = []
        for stage, _, pairs in self._slices:
            key = id(stage), np.packbits(kept[pairs]).tobytes()
            if key not in taken:
                taken[key] = stage.take(np.flatnonzero(kept[pairs]))
            stages.append(taken[key])
        return FiniteHorizon(stages, self.initial, self.discount)

    def support(self) -> Mask:
        result, reached = np.empty(self.first[-1], bool), self.initial > 0
        for stage, _, pairs in self._slices:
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
