"""The least of a concave function of the occupancy, by trying every deterministic policy.

Under one linear constraint the optimum may also lie where it cuts an edge: between two policies
that differ at one node.
"""

from collections.abc import Callable

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.finite import FiniteHorizon
from thermo_solvers.functional import Functional
from thermo_solvers.kernels import Floats, Integers

ENTRIES_PER_BATCH = 1_000_000


def free_nodes(process: FiniteHorizon) -> tuple[Integers, Integers]:
    """The nodes that can be reached and offer a choice, and how many pairs each has."""
    counts = np.diff(process.first).astype(np.int64)
    reached = np.append(process.support(), False)[process.first[:-1]]
    nodes = np.flatnonzero(reached & (counts > 1))
    return nodes, counts[nodes]


def least_vertex(
    process: FiniteHorizon, objective: Callable[[Floats], Floats], limit: Functional | None,
    is_equality: bool, tolerance: float, accuracy: Accuracy,
) -> tuple[Floats | None, bool]:  # fmt: skip
    """The best occupancy, and whether all were tried. ``objective`` takes one in each column."""
    nodes, counts = free_nodes(process)
    strides = np.cumprod(np.append(1, counts))
    size = max(ENTRIES_PER_BATCH // max(int(process.first[-1]), len(process.initial)), 1)
    batches = np.array_split(np.arange(strides[-1]), -(-strides[-1] // size))
    matrices = [span.dynamics.matrix().T for span in process.slices]

    def occupancies(numbers: Integers) -> Floats:
        policy = np.zeros((int(process.first[-1]), len(numbers)))
        policy[
            np.delete(process.first[:-1], nodes)[np.delete(np.diff(process.first), nodes) > 0]
        ] = 1
        digits = numbers // strides[:-1, None] % counts[:, None]
        policy[process.first[nodes, None] + digits, np.arange(len(numbers))] = 1
        mass = process.initial[:, None]
        for (stage, _, pairs), matrix in zip(process.slices, matrices, strict=True):
            policy[pairs] *= np.repeat(mass, np.diff(stage.first), axis=0)
            mass = process.discount * (matrix @ policy[pairs])
        return policy

    best: tuple[float, Floats | None] = np.inf, None

    def consider(candidates: Floats) -> None:
        nonlocal best
        if candidates.shape[1] and (values := objective(candidates)).min() < best[0]:
            best = values.min(), candidates[:, values.argmin()].copy()

    excess = np.zeros(strides[-1])
    for numbers in batches:
        if accuracy.expired and best[1] is not None:
            return best[1], False
        own = occupancies(numbers)
        if limit is not None:
            excess[numbers] = np.einsum("p,pn->n", limit.cost, own) + limit.constant
        consider(own[:, (np.abs(excess[numbers]) if is_equality else excess[numbers]) <= tolerance])
    for stride, count in zip(strides, counts if limit else (), strict=False):
        for shift in range(1, count):
            for numbers in batches:
                if accuracy.expired and best[1] is not None:
                    return best[1], False
                numbers = numbers[numbers // stride % count + shift < count]
                numbers = numbers[excess[numbers] * excess[numbers + shift * stride] < 0]
                near, far = excess[numbers], excess[numbers + shift * stride]
                share = near / (near - far)
                consider(
                    (1 - share) * occupancies(numbers)
                    + share * occupancies(numbers + shift * stride)
                )
    return best[1], True
