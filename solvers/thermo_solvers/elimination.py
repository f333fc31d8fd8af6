"""Grassmann-Taksar-Heyman elimination, on a chain whose moves stay within a band.

It never subtracts, so it keeps every digit however high the barriers between wells are.
"""

import numpy as np

from thermo_solvers.dynamics import Arrays, Dynamics, state_sums
from thermo_solvers.kernels import EPSILON, Floats, Integers, inlined, kernel, unsigned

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
    size, stride = len(states), _stride(len(states), reach)
    if size * stride > MOST_ENTRIES:
        return None
    band = _band(dynamics.arrays, policy, states, stride)
    in_logs = size > SMALL and size * reach**2 <= MOST_WORK_IN_LOGS
    leaving = np.full(size, -np.inf if in_logs else 0.0)
    with np.errstate(divide="ignore"):
        band = np.log(band) if in_logs else band
        _eliminate(band, leaving, stride, reach, in_logs)
        band, leaving = (band, leaving) if in_logs else (np.log(band), np.log(leaving))
    result = _substitute(band, leaving, stride, reach)
    # A further state that cannot leave means that a link underflowed.
    return result if np.isinf(leaving).sum() == n_classes and np.isfinite(result).all() else None


class BandFactors:
    """Solves (I - discount * P) x = b, where no move goes more than ``reach`` states."""

    def __init__(self, rows: Dynamics, weights: Floats, discount: float, reach: int) -> None:
        self._stride, self._reach = _stride(rows.n_states, reach), reach
        self._band = _band(rows.arrays, discount * weights, np.arange(rows.n_states), self._stride)
        # The nudge keeps pivots positive where the chain never ends.
        self._leaving = np.where(state_sums(rows.first, weights) > 0, 1 - discount, 1) + EPSILON
        _eliminate(self._band, self._leaving, self._stride, reach, False)

    def solve(self, rhs: Floats, transposed: bool) -> Floats:
        strides = (1, self._stride) if transposed else (self._stride, 1)
        return _solve(self._band, self._leaving, *strides, self._reach, rhs.copy())


def _stride(size: int, reach: int) -> int:
    """Entry (row, column) of a band is at ``row * stride + column``."""
    return min(2 * reach, size)


@kernel
def _band(arrays: Arrays, policy: Floats, states: Integers, stride: int) -> Floats:
    first, indptr, indices, data = arrays
    place, band = np.zeros(len(first), np.uint32), np.zeros(len(states) * (stride + 1))
    for row, state in enumerate(states):
        place[state] = row
    for row, state in enumerate(states):
        for pair in range(first[state], first[state + 1]):
            for entry in range(indptr[pair], indptr[pair + 1] if policy[pair] else indptr[pair]):
                band[unsigned(row * stride + place[indices[entry]])] += policy[pair] * data[entry]
    return band


@inlined
def _plus(left: float, right: float, in_logs: bool) -> float:
    return float(np.logaddexp(left, right)) if in_logs else left + right


@kernel
def _eliminate(band: Floats, leaving: Floats, stride: int, reach: int, in_logs: bool) -> None:
    """To each state's chance of ending, add that of reaching an earlier state before itself."""
    nothing = -np.inf if in_logs else 0.0
    for last in range(len(leaving) - 1, -1, -1):
        low, ending = max(last - reach, 0), leaving[last]
        onward, count, total = unsigned(last * stride + low), unsigned(last - low), ending
        for place in range(count):
            total = _plus(total, band[onward + place], in_logs)
        leaving[last] = total
        for row in range(low, last if total > nothing else low):
            entering, own = band[unsigned(row * stride + last)], unsigned(row * stride + low)
            if entering > nothing:
                share = entering - total if in_logs else entering / total
                if not in_logs:
                    leaving[row] += share * ending
                for place in range(count):
                    passed = (
                        share + band[onward + place] if in_logs else share * band[onward + place]
                    )
                    band[own + place] = _plus(band[own + place], passed, in_logs)


@kernel
def _solve(
    band: Floats, leaving: Floats, down: int, across: int, reach: int, vector: Floats
) -> Floats:
    for last in range(len(vector) - 1, -1, -1):
        share = vector[last] / leaving[last]
        for row in range(max(last - reach, 0), last):
            vector[unsigned(row)] += share * band[unsigned(row * down + last * across)]
    for state in range(len(vector)):
        total = vector[state]
        for column in range(max(state - reach, 0), state):
            total += band[unsigned(state * down + column * across)] * vector[unsigned(column)]
        vector[state] = total / leaving[state]
    return vector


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
