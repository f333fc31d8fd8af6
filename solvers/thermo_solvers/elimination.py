"""Stationary distributions by Grassmann-Taksar-Heyman elimination.

It never subtracts, so it keeps every digit however high the barriers between wells are.
"""

import numpy as np

from thermo_solvers.dynamics import Arrays, Dynamics
from thermo_solvers.kernels import Floats, Integers, inlined, kernel

MOST_ENTRIES = 25_000_000
# Logarithms cannot underflow, but take some fifty times as long.
MOST_WORK_IN_LOGS = 300_000_000
SMALL = 200  # states, which are not worth putting in order


def banded_order(dynamics: Dynamics) -> tuple[Integers, int]:
    """An order of the states in which no move goes far, and the farthest that one goes."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    links = dynamics.under(np.ones(dynamics.n_pairs))
    order = reverse_cuthill_mckee(links).astype(np.int64)
    rank, links = np.argsort(order), links.tocoo()
    return order, int(np.abs(rank[links.row] - rank[links.col]).max(initial=1))


def log_masses(
    dynamics: Dynamics, policy: Floats, states: Integers, reach: int, n_classes: int
) -> Floats | None:
    """Of these closed classes' states, up to a constant in each class. None if that is too hard.

    No move goes more than ``reach`` places along ``states``.
    """
    size = len(states)
    stride = min(2 * reach, size)  # entry (row, column) of the band is at row * stride + column
    if size * stride > MOST_ENTRIES:
        return None
    band = np.zeros(size * (stride + 1))
    _fill(dynamics.arrays, policy, states, stride, band)
    in_logs = size > SMALL and size * reach**2 <= MOST_WORK_IN_LOGS
    with np.errstate(divide="ignore"):
        band = np.log(band) if in_logs else band
        leaving = _eliminate(band, size, stride, reach, in_logs)
        band, leaving = (band, leaving) if in_logs else (np.log(band), np.log(leaving))
    result = _substitute(band, leaving, stride, reach)
    # A further state that cannot leave means that a link underflowed.
    return result if np.isinf(leaving).sum() == n_classes and np.isfinite(result).all() else None


@kernel
def _fill(arrays: Arrays, policy: Floats, states: Integers, stride: int, band: Floats) -> None:
    first, indptr, indices, data = arrays
    place = np.zeros(len(first), np.int64)
    for row, state in enumerate(states):
        place[state] = row
    for row, state in enumerate(states):
        for pair in range(first[state], first[state + 1]):
            for entry in range(indptr[pair], indptr[pair + 1] if policy[pair] else indptr[pair]):
                band[row * stride + place[indices[entry]]] += policy[pair] * data[entry]


@inlined
def _plus(left: float, right: float, in_logs: bool) -> float:
    return float(np.logaddexp(left, right)) if in_logs else left + right


@kernel
def _eliminate(band: Floats, size: int, stride: int, reach: int, in_logs: bool) -> Floats:
    """Gives each state's chance of leaving for an earlier one, once the later ones are gone."""
    nothing = -np.inf if in_logs else 0.0
    leaving = np.full(size, nothing)
    for last in range(size - 1, -1, -1):
        low = max(last - reach, 0)
        onward = band[last * stride + low : last * stride + last]
        for chance in onward:
            leaving[last] = _plus(leaving[last], chance, in_logs)
        for row in range(low, last if leaving[last] > nothing else low):
            entering, own = band[row * stride + last], band[row * stride + low :]
            if entering > nothing:
                share = entering - leaving[last] if in_logs else entering / leaving[last]
                for place in range(len(onward)):
                    passed = share + onward[place] if in_logs else share * onward[place]
                    own[place] = _plus(own[place], passed, in_logs)
    return leaving


@kernel
def _substitute(log_band: Floats, log_leaving: Floats, stride: int, reach: int) -> Floats:
    result = np.zeros(len(log_leaving))
    for state in range(len(result)):
        if log_leaving[state] > -np.inf:
            rows, peak, total = range(max(state - reach, 0), state), -np.inf, 0.0
            for row in rows:
                peak = max(peak, result[row] + log_band[row * stride + state])
            for row in rows:
                total += np.exp(result[row] + log_band[row * stride + state] - peak)
            result[state] = peak + np.log(total) - log_leaving[state]
    return result
