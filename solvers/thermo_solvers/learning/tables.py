"""A family of M models as arrays, and Bayes' rule on it.

A *pair* is an available action in a state, and an *entry* is something that may then be seen.
If the models vary with time, each stage has its own states' pairs, one stage after another.
"""

from typing import NamedTuple

import numpy as np

from thermo_solvers.kernels import EPSILON, Floats, Indices, Mask, inlined, kernel, signed, unsigned

LONGEST_SCAN = 12


class Moves(NamedTuple):
    """A row for each pair, with its entries merged where they lead to one state."""

    indptr: Indices
    successor: Indices
    likelihood: Floats  # (moves, M)


class Tables(NamedTuple):
    horizon: int
    discount: float
    state_stride: int  # from a state to itself a stage later, in ``first``; 0 if stages are alike
    pair_stride: int  # from a pair to its place among the pairs of all stages, for each stage
    first: Indices  # each state's first pair
    indptr: Indices  # each pair's first entry
    successor: Indices
    likelihood: Floats  # (entries, M)
    moves: Moves
    cumulative: Floats  # (M, entries), within each pair
    entropy: Floats  # (pairs, M), of what is seen
    informative: Mask  # the pairs on whose entries some members disagree
    cost: Floats  # (pairs, M)
    final_cost: Floats  # (S, M), on reaching a terminal state or the horizon
    # Information is about which kind is true: ``by_kind[kinds[k]:kinds[k + 1]]`` are one's members.
    kinds: Indices
    by_kind: Indices


@inlined
def pairs_at(tables: Tables, stage: int, state: int) -> tuple[int, int]:
    """The range of a state's pairs, which is empty if it is terminal."""
    node = stage * tables.state_stride + signed(state)
    return signed(tables.first[node]), signed(tables.first[node + 1])


@inlined
def averaged(table: Floats, row: int, weights: Floats) -> float:
    total = 0.0
    for member in range(len(weights)):
        total += table[unsigned(row), member] * weights[member]
    return total


@inlined
def drawn_entry(tables: Tables, member: int, pair: int, noise: float) -> int:
    """What a member shows, given a uniform number."""
    one, row = unsigned(1), unsigned(member)
    low = unsigned(tables.indptr[unsigned(pair)])
    high = unsigned(tables.indptr[unsigned(pair) + one]) - one
    while high - low > LONGEST_SCAN:
        middle = (low + high) >> one
        passed = tables.cumulative[row, middle] <= noise
        low, high = middle + one if passed else low, high if passed else middle
    entry = low
    while low < high:  # counting, since a branch on the noise would be mispredicted
        entry += unsigned(tables.cumulative[row, low] <= noise)
        low += one
    return signed(entry)


@inlined
def drawn_member(weights: Floats, noise: float) -> int:
    chosen = 0
    for member in range(len(weights)):
        if weights[member] > 0 and noise >= 0:
            chosen, noise = member, noise - weights[member]
    return chosen


@inlined
def step_information(tables: Tables, pair: int, weights: Floats) -> float:
    """I(kind; what is seen next), for weights that sum to 1."""
    if not tables.informative[pair]:
        return 0.0
    mixed = 0.0
    for entry in range(tables.indptr[pair], tables.indptr[pair + 1]):
        chance = averaged(tables.likelihood, entry, weights)
        mixed -= chance * np.log(chance) if chance > 0 else 0.0
    if len(tables.kinds) > len(weights):
        information = mixed - averaged(tables.entropy, pair, weights)
    else:
        information = mixed
        for kind in range(len(tables.kinds) - 1):
            information -= _entropy_within(tables, pair, weights, kind)
    # An agent would pay any price for rounding noise, if nothing else were to be learned.
    return information if information > 16 * EPSILON * (1 + mixed) else 0.0


@inlined
def weight_of(tables: Tables, weights: Floats, kind: int) -> float:
    total = 0.0
    for place in range(tables.kinds[kind], tables.kinds[kind + 1]):
        total += weights[tables.by_kind[place]]
    return total


@inlined
def _entropy_within(tables: Tables, pair: int, weights: Floats, kind: int) -> float:
    """A kind's weight, times the entropy of what is seen if it is true."""
    low, high, weight = tables.kinds[kind], tables.kinds[kind + 1], weight_of(tables, weights, kind)
    if high - low == 1:
        return weight * float(tables.entropy[pair, tables.by_kind[low]])
    total = 0.0
    for entry in range(tables.indptr[pair], tables.indptr[pair + 1]):
        joint = 0.0
        for place in range(low, high):
            joint += (
                weights[tables.by_kind[place]] * tables.likelihood[entry, tables.by_kind[place]]
            )
        total -= joint * np.log(joint / weight) if joint > 0 else 0.0
    return total


@inlined
def entropy_of(weights: Floats) -> float:
    total = 0.0
    for weight in weights:
        total -= weight * np.log(weight) if weight > 0 else 0.0
    return total


@kernel
def condition(likelihood: Floats, log_weights: Floats, weights: Floats) -> bool:
    """Bayes' rule, in place. False, with nothing changed, if every member rules the data out."""
    peak = -np.inf
    for member in range(len(weights)):
        if likelihood[member] > 0:
            peak = max(peak, log_weights[member])
    if peak == -np.inf:
        return False
    peak, total = -np.inf, 0.0
    for member in range(len(weights)):
        log_weights[member] += np.log(likelihood[member])
        peak = max(peak, log_weights[member])
    for member in range(len(weights)):
        weights[member] = np.exp(log_weights[member] - peak)
        total += weights[member]
    shift = peak + np.log(total)
    for member in range(len(weights)):
        weights[member] /= total
        log_weights[member] -= shift
    return True


@kernel
def running_sums(indptr: Indices, likelihood: Floats) -> Floats:
    """Each member's cumulative probabilities, which reach exactly 1 at its last possible entry."""
    result = np.empty((likelihood.shape[1], len(likelihood)))
    for member in range(len(result)):
        for pair in range(len(indptr) - 1):
            total = 0.0
            for entry in range(indptr[pair], indptr[pair + 1]):
                total += likelihood[entry, member]
                result[member, entry] = total
            for entry in range(indptr[pair], indptr[pair + 1]):
                result[member, entry] /= total
    return result


class MeanModel(NamedTuple):
    probability: Floats  # of each move
    cost: Floats
    final_cost: Floats


@kernel
def mean_model(tables: Tables, weights: Floats) -> MeanModel:
    return MeanModel(
        _averages(tables.moves.likelihood, weights),
        _averages(tables.cost, weights),
        _averages(tables.final_cost, weights),
    )


@kernel
def pair_information(tables: Tables, weights: Floats) -> Floats:
    result = np.empty(len(tables.informative))
    for pair in range(len(result)):
        result[pair] = step_information(tables, pair, weights)
    return result


@kernel
def pair_variance(tables: Tables, weights: Floats) -> Floats:
    """The sum, over what can be seen, of the variance of its chance."""
    result = np.zeros(len(tables.informative))
    for pair in range(len(result)):
        for entry in range(tables.indptr[pair], tables.indptr[pair + 1] * tables.informative[pair]):
            mean = averaged(tables.likelihood, entry, weights)
            for member in range(len(weights)):
                result[pair] += weights[member] * (tables.likelihood[entry, member] - mean) ** 2
    return result


@kernel
def _averages(table: Floats, weights: Floats) -> Floats:
    result = np.empty(len(table))
    for row in range(len(table)):
        result[row] = averaged(table, row, weights)
    return result
