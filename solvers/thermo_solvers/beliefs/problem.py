"""A POMDP as arrays, what can follow a belief, and bounds that need no search."""

from typing import NamedTuple

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.dynamics import Csr
from thermo_solvers.kernels import Floats, Indices, Integers, inner, kernel, signed
from thermo_solvers.process import Process

MOST_SWEEPS, MOST_WORK = 300, 300_000_000


class Hidden(NamedTuple):
    """A *layer* is a stage. Without a horizon there is one, which follows itself; with one, a last
    layer is worth nothing.
    """

    moves: Csr  # row s * A + a
    sights: Csr  # row s' * A + a: the chance of each observation
    n_observations: int
    reward: Floats  # (stages, S, A)
    discount: float
    stride: int  # from a layer to the next: 1 with a horizon, else 0


class Branches(NamedTuple):
    """After one action: observation ``o`` has ``states`` and ``mass`` from ``start[o]`` on.

    The mass is not normalised, so it sums to the observation's chance.
    """

    start: Integers
    states: Indices
    mass: Floats
    reached: Indices  # scratch
    dense: Floats  # scratch, which is zero between calls


def new_branches(model: Hidden) -> Branches:
    (_, size, width), counts = model.reward.shape, np.diff(model.sights[0]).astype(np.int64)
    room = int(counts.reshape(size, width).sum(axis=0).max())
    start, states = np.zeros(model.n_observations + 2, np.int64), np.zeros(room, np.uint32)
    return Branches(start, states, np.zeros(room), np.zeros(size, np.uint32), np.zeros(size))


@kernel
def branch(model: Hidden, states: Indices, chances: Floats, action: int, out: Branches) -> int:
    """Gives the work done."""
    (indptr, indices, data), (first, seen, likelihood) = model.moves, model.sights
    width, count, start, dense = model.reward.shape[2], 0, out.start, out.dense
    for place in range(len(states)):
        row = signed(states[place]) * width + action
        for entry in range(indptr[row], indptr[row + 1]):
            flow = chances[place] * data[entry]
            if flow > 0:
                if dense[indices[entry]] == 0:
                    out.reached[count], count = indices[entry], count + 1
                dense[indices[entry]] += flow
    start.fill(0)
    for place in range(count):
        row = signed(out.reached[place]) * width + action
        for entry in range(first[row], first[row + 1]):
            start[seen[entry] + 2] += 1
    for index in range(2, len(start)):
        start[index] += start[index - 1]
    for place in range(count):
        state = out.reached[place]
        row = signed(state) * width + action
        for entry in range(first[row], first[row + 1]):
            slot = start[seen[entry] + 1]
            out.states[slot], out.mass[slot] = state, dense[state] * likelihood[entry]
            start[seen[entry] + 1] = slot + 1
        dense[state] = 0.0
    return 3 * (signed(start[-1]) + len(start) + len(states))


def blind_values(model: Hidden, process: Process) -> Floats:
    """(stages, A, S): the value of keeping to one action."""
    (stages, size, width), cost = model.reward.shape, model.reward.ravel()
    constants = (np.resize(row, len(cost)) for row in np.eye(width))
    values = np.array([process.values(policy, cost) for policy in constants])
    return values.reshape(width, stages, size).transpose(1, 0, 2)


def informed_values(model: Hidden, process: Process) -> Floats:
    """(layers, S, A): Q values that bound the optimum, as the state is told one step late.

    This is the fast informed bound of Hauskrecht, "Value-function approximations for partially
    observable Markov decision processes". Each sweep keeps it a bound.
    """
    stages, size, width = model.reward.shape
    result = np.zeros((stages + model.stride, size, width))
    if model.stride:
        for stage in reversed(range(stages)):
            _inform(model, model.reward[stage], result[stage + 1], result[stage])
        return result
    seen = process.optimise(-model.reward.ravel(), 0.0, Accuracy(relative=1e-10))
    result[0] = model.reward[0] + process.lookahead(seen.gap - seen.values).reshape(size, width)
    work = len(model.moves[2]) * len(model.sights[2]) // size + 1
    for _ in range(min(MOST_SWEEPS, MOST_WORK // work)):
        before = result[0].copy()
        _inform(model, model.reward[0], before, result[0])
        if (before - result[0]).max() <= 1e-9 * np.abs(before).max():
            break
    return result


@kernel
def _inform(model: Hidden, reward: Floats, ahead: Floats, result: Floats) -> None:
    (indptr, indices, data), (first, seen, likelihood) = model.moves, model.sights
    size, width = reward.shape
    sums, met = np.zeros((model.n_observations, width)), np.empty(model.n_observations, np.int64)
    last_row = np.full(model.n_observations, -1)
    for row in range(size * width):
        (state, action), count, total = divmod(row, width), 0, 0.0
        for move in range(indptr[row], indptr[row + 1]):
            landing = signed(indices[move])
            for entry in range(
                first[landing * width + action], first[landing * width + action + 1]
            ):
                sight, chance = seen[entry], data[move] * likelihood[entry]
                if last_row[sight] != row:
                    last_row[sight], met[count], count = row, sight, count + 1
                for later in range(width):
                    sums[sight, later] += chance * ahead[landing, later]
        for place in range(count):
            best = -np.inf
            for later in range(width):
                best, sums[met[place], later] = max(best, sums[met[place], later]), 0.0
            total += best
        result[state, action] = reward[state, action] + model.discount * total


@kernel
def best_by_action(
    values: Floats, actions: Integers, members: Integers, filters: Floats, result: Floats
) -> None:
    """Raise ``result[member, action]`` to the value of each such vector at that member's filter."""
    for row in range(len(values)):
        member, action = members[row], actions[row]
        result[member, action] = max(result[member, action], inner(values[row], filters[member]))
