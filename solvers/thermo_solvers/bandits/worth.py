"""Each arm's regret and gain.

See Russo and Van Roy, "Learning to optimize via information-directed sampling". Both follow from a
table: ``chances[b]`` that arm b is best, and ``sums[b, a]``, that chance times
arm a's mean if it is.
"""

from functools import partial

import numpy as np

from thermo_solvers.kernels import Floats, kernel

UNLIKELY = 1e-13  # a chance of being best that is only rounding


@kernel
def worth(chances: Floats, sums: Floats, is_binary: bool) -> tuple[Floats, Floats]:
    """Each arm's regret and gain: the information in a binary reward, or else its variance form."""
    count, total = len(chances), 0.0
    regret, gain, means = np.zeros(count), np.zeros(count), np.zeros(count)
    for best in range(count):
        if chances[best] > UNLIKELY:
            total += chances[best]
            for arm in range(count):
                means[arm] += sums[best, arm]
                regret[arm] += max(sums[best, best] - sums[best, arm], 0.0)
    for best in range(count):
        for arm in range(count if chances[best] > UNLIKELY else 0):
            given, mean = sums[best, arm] / chances[best], means[arm] / total
            own = _divergence(given, mean) if is_binary else (given - mean) ** 2
            gain[arm] += chances[best] * own
    for arm in range(count):
        regret[arm], gain[arm] = regret[arm] / total, gain[arm] / total
    return regret, gain


@kernel
def _divergence(given: float, mean: float) -> float:
    shift = given - mean
    if not 0 < mean < 1:
        return 0.0
    if abs(shift) < 1e-4 * mean * (1 - mean):  # the logarithms would cancel
        return shift * shift / (2 * mean * (1 - mean))
    hit = given * np.log(given / mean) if given > 0 else 0.0
    miss = (1 - given) * np.log((1 - given) / (1 - mean)) if given < 1 else 0.0
    return float(hit + miss)


@kernel
def table_of_samples(samples: Floats) -> tuple[Floats, Floats]:
    """From (n, K) draws of the arms' means."""
    size, count = samples.shape
    chances, sums = np.zeros(count), np.zeros((count, count))
    for row in range(size):
        best = 0
        for arm in range(count):
            best = arm if samples[row, arm] > samples[row, best] else best
        chances[best] += 1 / size
        for arm in range(count):
            sums[best, arm] += samples[row, arm] / size
    return chances, sums


@partial(kernel, reorder=True)
def table_of_cells(cells: Floats) -> tuple[Floats, Floats]:
    """For independent arms, by quadrature. ``cells`` is (4, K, G), as `fill_cells` leaves it."""
    _, count, size = cells.shape
    chances, sums = np.zeros(count), np.zeros((count, count))
    others, weights = np.ones((count, size)), np.ones(size)
    for arm in range(1, count):  # the chance that all earlier arms are lower
        for cell in range(size):
            others[arm, cell] = others[arm - 1, cell] * cells[0, arm - 1, cell]
    later = np.ones(size)
    for best in range(count - 1, -1, -1):
        chance, own = 0.0, 0.0
        for cell in range(size):
            rest = others[best, cell] * later[cell]
            later[cell] *= cells[0, best, cell]
            weights[cell] = cells[1, best, cell] * rest
            chance, own = chance + weights[cell], own + cells[2, best, cell] * rest
        for arm in range(count if chance > UNLIKELY else 0):
            total = 0.0
            for cell in range(size):
                total += weights[cell] * cells[3, arm, cell]
            sums[best, arm] = total
        chances[best], sums[best, best] = chance, own
    return chances, sums


@kernel
def fill_cells(edges: Floats, below: Floats, moment: Floats, cells: Floats, arm: int) -> None:
    """From P(mean < x) and E[mean; mean < x] at the edges, each cell gets: the first at its middle,
    its own mass and moment, and the arm's mean if it lies below the cell's middle.
    """
    for cell in range(len(edges) - 1):
        lower = (below[cell] + below[cell + 1]) / 2
        middle, mass = (edges[cell] + edges[cell + 1]) / 2, max(below[cell + 1] - below[cell], 0.0)
        own = min(max(moment[cell + 1] - moment[cell], mass * edges[cell]), mass * edges[cell + 1])
        cells[0, arm, cell], cells[1, arm, cell], cells[2, arm, cell] = max(lower, 0.0), mass, own
        given = (moment[cell] + moment[cell + 1]) / (2 * lower)
        cells[3, arm, cell] = min(given, middle) if lower > 1e-12 else middle
