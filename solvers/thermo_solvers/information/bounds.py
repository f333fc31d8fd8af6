"""Lower bounds on programs that pay for information."""

from collections.abc import Sequence

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.dynamics import Dynamics
from thermo_solvers.information.program import Program
from thermo_solvers.kernels import Floats, Indices, in_parallel, kernel, signed
from thermo_solvers.loops import UnboundedLoopError
from thermo_solvers.regularised.iteration import minimise

MOST_WORK = 300_000_000  # multiply-adds that sharpening one bound may take
LEAST_STEPS, MOST_STEPS = 5, 300
SHARP = Accuracy(relative=1e-12)
CLOSE = 1e-7  # nats, for each stage


def tangent_bound(
    program: Program, choices: Floats, accuracy: Accuracy = SHARP, occupancy: Floats | None = None
) -> float:
    """For a convex program with no constraints: its optimum with each charge's tangent."""
    policy = program.policy(choices)
    occupancy = program.process.visits(policy).occupancy if occupancy is None else occupancy
    (tangent,) = program.tangents(policy, occupancy)
    try:
        return minimise(program.process, tangent, accuracy).bound + tangent.constant
    except UnboundedLoopError:
        return -np.inf


def informed_bound(
    stages: Sequence[tuple[Dynamics, Indices, Floats]], initial: Floats, discount: float,
    price: float, temperature: float,
) -> float:  # fmt: skip
    """A bound on cost + temperature * ln(policy) + price * transfer entropy, at any memory.

    Each stage comes as its dynamics, and its pairs' actions and costs. If the controller knew the
    last state and action for free, each would pose a rate-distortion problem. Any reference bounds
    one of those: see Blahut, "Computation of channel capacity and rate-distortion functions".
    """
    width = max(int(actions.max(initial=0)) for _, actions, _ in stages) + 1
    work = sum(len(dynamics.data) for dynamics, _, _ in stages) * 2 * width
    steps = int(np.clip(MOST_WORK // max(work, 1), LEAST_STEPS, MOST_STEPS))
    starts = np.flatnonzero(initial).astype(np.uint32)
    origin = Dynamics(
        np.array([0, 1], np.uint32), np.array([0, len(starts)], np.uint32), starts, initial[starts]
    )
    ahead, references = np.zeros(len(stages[-1][2])), np.zeros((0, width))
    for index in reversed(range(len(stages))):
        (dynamics, actions, cost), before = stages[index], stages[index - 1][0] if index else origin
        least, weights = _boltzmann(
            dynamics.first, actions, cost + discount * ahead, width, price + temperature
        )
        if len(references) != before.n_pairs:
            references = np.full((before.n_pairs, width), 1 / width)
        ahead = np.empty(before.n_pairs)
        arguments = *before.arrays[1:], least, weights, price, temperature, steps, references, ahead
        in_parallel(_rate_distortion, before.n_pairs, len(before.data) * width * steps, *arguments)
    return float(ahead[0])


@kernel
def _boltzmann(
    first: Indices, actions: Indices, q: Floats, width: int, heat: float
) -> tuple[Floats, Floats]:
    """Each state's least Q value, which is NaN if it is terminal, and exp((least - Q) / heat)."""
    least, weights = np.full(len(first) - 1, np.nan), np.zeros((len(first) - 1, width))
    for state in range(len(least)):
        for pair in range(first[state], first[state + 1]):
            least[state] = least[state] if least[state] <= q[pair] else q[pair]
        for pair in range(first[state], first[state + 1]):
            weights[state, actions[pair]] = np.exp((least[state] - q[pair]) / heat)
    return least, weights


@kernel
def _rate_distortion(
    start: int, stop: int, indptr: Indices, indices: Indices, data: Floats, least: Floats,
    weights: Floats, price: float, temperature: float, steps: int, references: Floats,
    result: Floats,
) -> None:  # fmt: skip
    width, heat = weights.shape[1], price + temperature
    tilted, marginal = np.empty(width), np.empty(width)
    for row in range(start, stop):
        reference = references[row]
        for action in range(width):
            reference[action] = 0.999 * reference[action] + 0.001 / width
        is_last = False
        for step in range(steps + 1):
            for action in range(width):
                tilted[action] = (
                    reference[action] ** (price / heat) if temperature else reference[action]
                )
                marginal[action] = 0.0
            value, mass, is_last = 0.0, 0.0, is_last or step == steps
            for entry in range(indptr[row], indptr[row + 1]):
                state, total = signed(indices[entry]), 0.0
                if np.isnan(least[state]):
                    continue
                for action in range(width):
                    total += tilted[action] * weights[state, action]
                share, mass = data[entry] / total, mass + data[entry]
                for action in range(width):
                    marginal[action] += share * tilted[action] * weights[state, action]
                if is_last:
                    value += data[entry] * (least[state] - heat * np.log(total))
            growth = 1.0
            for action in range(width if mass else 0):
                growth = max(growth, marginal[action] / (mass * reference[action]))
                reference[action] = marginal[action] / mass + 1e-100
            if is_last:
                result[row] = value - price * mass * np.log(growth)
                break
            is_last = growth < 1 + CLOSE
