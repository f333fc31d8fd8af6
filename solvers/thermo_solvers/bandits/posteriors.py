"""Updating an arm's distribution on a grid, and sampling a spike-and-slab posterior."""

import math

import numpy as np

from thermo_solvers.bandits.worth import fill_cells
from thermo_solvers.kernels import Floats, Integers, Mask, kernel
from thermo_solvers.learning.randomness import uniform_at
from thermo_solvers.minima import exponentiate

Prior = tuple[Floats, Floats, float, float]
Room = tuple[Integers, Floats, Floats]


@kernel
def beta_cells(
    grid: Floats, below: Floats, hits: float, misses: float, step: int, cells: Floats, arm: int
) -> None:
    """``grid`` holds x, ln x and ln(1 - x). ``below`` is the Beta's distribution function, from
    before a hit if ``step`` is 1, or a miss if it is -1. It follows by recurrence.
    """
    term = np.empty(len(below))
    scale = math.lgamma(hits + misses) - math.lgamma(hits) - math.lgamma(misses)
    for index in range(len(below)):  # x^a (1 - x)^b / B(a, b), over a + b to keep it below 1
        term[index] = (
            hits * grid[1, index] + misses * grid[2, index] + scale - math.log(hits + misses)
        )
    exponentiate(term)
    total = hits + misses
    for index in range(len(below)):
        share = grid[0, index] if step > 0 else 1 - grid[0, index]
        if step and 0 < share < 1:
            below[index] -= step * term[index] * total / (total - 1) / share
        term[index] = hits / total * below[index] - term[index]
    fill_cells(grid[0], below, term, cells, arm)


@kernel
def normal_cells(edges: Floats, mean: float, deviation: float, cells: Floats, arm: int) -> None:
    below, moment = np.empty(len(edges)), np.empty(len(edges))
    for index in range(len(edges)):
        score = (edges[index] - mean) / deviation
        below[index], moment[index] = math.erfc(-score / math.sqrt(2)) / 2, -score * score / 2
    exponentiate(moment)
    for index in range(len(edges)):
        moment[index] = mean * below[index] - deviation * moment[index] / math.sqrt(2 * math.pi)
    fill_cells(edges, below, moment, cells, arm)


@kernel
def spike_and_slab(
    gram: Floats, pull: Floats, slab: float, log_odds: float, supports: Mask, burn: int, seed: int,
    noise: Floats,
) -> Floats:  # fmt: skip
    """Parallel tempering on the support, with the weights summed out; then the weights given it.

    ``gram`` and ``pull`` are X'X and X'y over the noise's variance, and ``noise`` is standard
    normal, with a row for each sample. Row 0 of ``supports`` follows the posterior. The others
    trust the data less and less: alone, a chain stays on any large support that fits the data.
    """
    (rungs, size), result = supports.shape, np.zeros(noise.shape)
    room = np.empty(size, np.int64), np.empty((size, size)), np.empty(size)
    trust = (1 + slab * np.diag(gram).max()) ** (-np.arange(rungs) / rungs)
    prior, levels, position = (gram, pull, slab, log_odds), np.empty(rungs), 0
    (chosen, factor, solved), draws = room, 4 * (size // 2 + 2)  # four for each move
    for row in range(-burn, len(noise)):
        hottest = rungs - 1 if row < 0 or row % rungs == 0 else 0
        for rung in range(hottest, -1, -1):
            levels[rung] = _walk(prior, trust[rung], supports[rung], room, seed, position, draws)
            position += draws + 1
            if rung < hottest:
                taken = _evidence(prior, trust[rung], supports[rung + 1], room)[1]
                given = _evidence(prior, trust[rung + 1], supports[rung], room)[1]
                gain = taken + given - levels[rung] - levels[rung + 1]
                if math.log(uniform_at(seed, position - 1) + 1e-300) < gain:
                    supports[rung : rung + 2] = supports[rung : rung + 2][::-1].copy()
                    levels[rung] = taken
        count = _evidence(prior, 1.0, supports[0], room)[0] if row >= 0 else 0
        for i in range(count - 1, -1, -1):
            total = solved[i] + noise[row, i]
            for j in range(i + 1, count):
                total -= factor[j, i] * result[row, chosen[j]]
            result[row, chosen[i]] = total / factor[i, i]
    return result


@kernel
def _walk(
    prior: Prior, trust: float, support: Mask, room: Room, seed: int, start: int, draws: int
) -> float:
    """Metropolis moves, each of which flips one feature, or swaps one in for one out."""
    size, (count, level) = len(support), _evidence(prior, trust, support, room)
    members = room[0].copy()
    for position in range(start, start + draws, 4):
        one, other = int(uniform_at(seed, position) * size), -1
        if uniform_at(seed, position + 1) < 0.5:
            if support[one] or not count:
                continue
            other = members[int(uniform_at(seed, position + 2) * count)]
            support[other] = False
        support[one] = not support[one]
        own, trial = _evidence(prior, trust, support, room)
        if math.log(uniform_at(seed, position + 3) + 1e-300) < trial - level:
            count, level = own, trial
            members[:count] = room[0][:count]
        else:
            support[one] = not support[one]
            if other >= 0:
                support[other] = True
    return level


@kernel
def _evidence(prior: Prior, trust: float, support: Mask, room: Room) -> tuple[int, float]:
    """The support's size and log posterior, leaving the Cholesky factor of its precision."""
    (gram, pull, slab, log_odds), (chosen, factor, solved) = prior, room
    count, level = 0, 0.0
    for feature in range(len(support)):
        if support[feature]:
            chosen[count], rest = feature, trust * pull[feature]
            pivot = trust * gram[feature, feature] + 1 / slab
            for j in range(count):
                entry = trust * gram[feature, chosen[j]]
                for k in range(j):
                    entry -= factor[count, k] * factor[j, k]
                factor[count, j] = entry = entry / factor[j, j]
                rest, pivot = rest - entry * solved[j], pivot - entry * entry
            pivot = max(pivot, 1 / slab)
            factor[count, count], solved[count] = math.sqrt(pivot), rest / math.sqrt(pivot)
            level += log_odds + (solved[count] ** 2 - math.log(pivot * slab)) / 2
            count += 1
    return count, level
