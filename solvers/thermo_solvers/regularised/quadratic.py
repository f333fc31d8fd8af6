"""Costs of the form sum_a stiffness * p^2 - 1, such as chi-square, whose best choice is exact.

At each node, p = ease * max(level - q, 0), with ease = 1 / (2 * stiffness). See Martins and
Astudillo, "From softmax to sparsemax".
"""

from dataclasses import dataclass

import numpy as np

from thermo_solvers.accuracy import Accuracy, Solution
from thermo_solvers.finite import FiniteHorizon
from thermo_solvers.functional import Functional
from thermo_solvers.kernels import Floats, Indices, in_parallel, kernel


@dataclass(frozen=True, eq=False)
class Quadratic:
    ease: Floats
    weight: float  # the sum of the costs' weights, which each step gets back

    @classmethod
    def of(cls, functional: Functional) -> "Quadratic | None":
        if functional.temperature:
            return None
        total: Floats | float = 0.0
        for weight, rows in functional.curved:
            if (stiffness := rows.stiffness) is None:
                return None
            total = total + 2 * weight * stiffness
        return cls(1 / np.asarray(total), sum(weight for weight, _ in functional.curved))

    def minima(self, first: Indices, q: Floats, pairs: slice = slice(None)) -> Floats:
        """Each node's least total. ``q`` is overwritten with the policy that attains it."""
        result = np.empty(len(first) - 1)
        in_parallel(
            _minima, len(result), 4 * len(q), first, q, self.ease[pairs], self.weight, result
        )
        return result

    def induct(self, process: FiniteHorizon, cost: Floats, accuracy: Accuracy) -> Solution:
        size = len(process.initial)
        values, policy = np.zeros(len(process.first) - 1 + size), np.array(cost)
        for stage, nodes, pairs in reversed(process.slices):
            policy[pairs] += stage.expect(process.discount * values[nodes.stop : nodes.stop + size])
            values[nodes] = self.minima(stage.first, policy[pairs], pairs)
        return process.solution(values, policy, 4 * self.weight, accuracy)


@kernel
def _minima(
    start: int, stop: int, first: Indices, q: Floats, ease: Floats, weight: float, result: Floats
) -> None:
    for node in range(start, stop):
        own, least, level = range(first[node], first[node + 1]), np.inf, np.inf
        for pair in own:
            least = min(least, q[pair])
        for pair in own:
            q[pair] -= least
            level = min(level, q[pair] + 1 / ease[pair])
        # The level starts too high, and each round lowers it to suit the pairs still below it.
        while True:
            total, moment = 0.0, 1.0
            for pair in own:
                used = ease[pair] if q[pair] <= level else 0.0
                total, moment = total + used, moment + used * q[pair]
            if not moment / total < level:
                break
            level = moment / total
        total, linear, squares = 0.0, 0.0, 0.0
        for pair in own:
            room = max(level - q[pair], 0.0)
            chance = ease[pair] * room
            total = total + chance
            linear = linear + chance * q[pair]
            squares = squares + chance * room
            q[pair] = chance
        for pair in own:
            q[pair] /= total
        result[node] = least + (linear + squares / total / 2) / total - weight if len(own) else 0.0
