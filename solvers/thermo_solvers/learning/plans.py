"""Finite-horizon policies in a family: finding them on its mean model, and adding up their costs.

A policy's regret under a member is the expected sum of that member's Q* gaps along the way.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermo_solvers.kernels import Floats, copy_into, inlined, kernel, largest, signed, unsigned
from thermo_solvers.learning.tables import MeanModel, Tables, averaged, pairs_at
from thermo_solvers.products import row_dot

Choices = NDArray[np.int32]

ENDED = -1
# Of two ways to learn as much, this favours the sooner.
IMPATIENCE = 1 - 1e-9
TIE = 1e-12  # of the largest total: well above rounding, and too little to matter


class Plan(NamedTuple):
    """``choices[stage, state]`` is a pair, or `ENDED` in a terminal state.

    A choice below that is random: its state's pairs have ``chances[-2 - choice:]``.
    """

    choices: Choices
    chances: Floats


@kernel
def choices_of(tables: Tables, policy: Floats) -> Choices:
    """From probabilities for the pairs of all stages, which serve as the plan's chances."""
    choices = np.empty((tables.horizon, len(tables.final_cost)), np.int32)
    for stage in range(tables.horizon):
        offset = stage * tables.pair_stride
        for state in range(choices.shape[1]):
            low, high = pairs_at(tables, stage, state)
            choice = -2 - offset - low if high > low else ENDED
            for pair in range(low, high):
                choice = pair if policy[offset + pair] == 1 else choice
            choices[stage, state] = choice
    return choices


@inlined
def offered(tables: Tables, choice: int, stage: int, state: int) -> tuple[int, int]:
    """The range of pairs among which a choice is made."""
    if choice >= 0:
        return signed(choice), signed(choice + 1)
    return pairs_at(tables, stage, state)


@inlined
def chance_of(plan: Plan, choice: int, place: int) -> float:
    return 1.0 if choice >= 0 else plan.chances[place - 2 - choice]


@inlined
def drawn_pair(tables: Tables, plan: Plan, stage: int, state: int, noise: float) -> int:
    choice, chosen = plan.choices[stage, state], ENDED
    low, high = offered(tables, choice, stage, state)
    for pair in range(low, high):
        chance = chance_of(plan, choice, pair - low)
        if chance > 0 and noise >= 0:
            chosen, noise = pair, noise - chance
    return chosen


@inlined
def least_gaps(
    tables: Tables, gaps: Floats, weights: Floats, stage: int, state: int
) -> tuple[int, float, float]:
    """The pair with the least expected Q* gap, that gap, and the next least."""
    low, high = pairs_at(tables, stage, state)
    chosen, least, second = low, np.inf, np.inf
    for pair in range(low, high):
        gap = averaged(gaps, stage * tables.pair_stride + pair, weights)
        chosen = pair if gap < least else chosen
        least, second = min(least, gap), min(second, max(least, gap))
    return chosen, least, second


@kernel
def fit(tables: Tables, mean: MeanModel, discount: float, start: int, choices: Choices) -> None:
    """Fill in the mean model's optimal choices, from stage ``start`` on."""
    ahead, values, moves = mean.final_cost.copy(), mean.final_cost.copy(), tables.moves
    for stage in range(tables.horizon - 1, start - 1, -1):
        for state in range(len(values)):
            low, high = pairs_at(tables, stage, state)
            best, chosen = np.inf, ENDED
            for pair in range(unsigned(low), unsigned(high)):
                later = row_dot(moves.indptr, moves.successor, mean.probability, pair, ahead)
                q = mean.cost[pair] + discount * later
                chosen = signed(pair) if q < best else chosen
                best = q if q < best else best
            choices[stage, state] = chosen
            if high > low:
                values[state] = best
        ahead, values = values, ahead


@kernel
def fit_curious(
    tables: Tables, mean: MeanModel, information: Floats, price: float, start: int,
    choices: Choices,
) -> None:  # fmt: skip
    """The same for cost - price * information. At a price of 0, information breaks ties."""
    if price == 0:
        price = TIE * (tables.horizon * largest(mean.cost) + largest(mean.final_cost))
    if price == np.inf:
        curious = MeanModel(mean.probability, -information, 0 * mean.final_cost)
        fit(tables, curious, IMPATIENCE * tables.discount, start, choices)
    else:
        curious = MeanModel(mean.probability, mean.cost - price * information, mean.final_cost)
        fit(tables, curious, tables.discount, start, choices)


@kernel
def tail_sums(
    tables: Tables, plan: Plan, likelihood: Floats, cost: Floats, stride: int, discount: float,
    start: int,
) -> Floats:  # fmt: skip
    """(T + 1, S, M): each member's expected sum of ``cost[stage * stride + pair]`` to the end."""
    size, members, moves = plan.choices.shape[1], likelihood.shape[1], tables.moves
    result = np.zeros((tables.horizon + 1, size, members))
    for stage in range(tables.horizon - 1, start - 1, -1):
        for state in range(size):
            choice = plan.choices[stage, state]
            low, high = offered(tables, choice, stage, state)
            for pair in range(low, high):
                chance, row = chance_of(plan, choice, pair - low), stage * stride + pair
                for member in range(members):
                    result[stage, state, member] += chance * cost[row, member]
                for move in range(moves.indptr[pair], moves.indptr[pair + 1]):
                    landing = moves.successor[move]
                    for member in range(members):
                        ahead = likelihood[move, member] * result[stage + 1, landing, member]
                        result[stage, state, member] += chance * discount * ahead
    return result


@kernel
def tail_regrets(tables: Tables, gaps: Floats, plan: Plan, start: int) -> Floats:
    return tail_sums(
        tables, plan, tables.moves.likelihood, gaps, tables.pair_stride, tables.discount, start
    )


class Front(NamedTuple):
    """The joint distribution of state and member, a few steps into a plan.

    Stage ``t`` uses side ``t % 2``, whose first ``counts[side]`` rows are for ``states[side]``.
    """

    mass: Floats  # (2, S, M)
    states: Choices  # (2, S)
    counts: Choices
    rows: Choices  # (S,): where each state was last put. Stale ones are told by ``states``.


@kernel
def new_front(size: int, members: int) -> Front:
    states, counts = np.empty((2, size), np.int32), np.zeros(2, np.int32)
    return Front(np.empty((2, size, members)), states, counts, np.zeros(size, np.int32))


@inlined
def place(front: Front, weights: Floats, stage: int, state: int) -> None:
    side = stage & 1
    front.counts[side], front.states[side, 0] = 1, state
    copy_into(front.mass[side, 0], weights)


@kernel
def advance(
    tables: Tables, gaps: Floats, information: Floats, plan: Plan, front: Front, stage: int
) -> tuple[float, float]:
    """Take one step. Gives its expected gap, and its expected entry of ``information``, if any."""
    side, other, members = stage & 1, 1 - (stage & 1), gaps.shape[1]
    count, regret, gain, moves = 0, 0.0, 0.0, tables.moves
    for row in range(front.counts[side]):
        state, mass = front.states[side, row], front.mass[side, row]
        choice = plan.choices[stage, state]
        low, high = offered(tables, choice, stage, state)
        for pair in range(low, high):
            chance = chance_of(plan, choice, pair - low)
            if chance == 0:
                continue
            regret += chance * averaged(gaps, stage * tables.pair_stride + pair, mass)
            if len(information) and information[pair]:
                gain += chance * information[pair] * mass.sum()
            for move in range(moves.indptr[pair], moves.indptr[pair + 1]):
                landing = moves.successor[move]
                slot = unsigned(front.rows[landing])
                if slot >= count or front.states[other, slot] != landing:
                    slot, count = unsigned(count), count + 1
                    front.rows[landing], front.states[other, slot] = slot, landing
                    for member in range(members):
                        front.mass[other, slot, member] = 0.0
                for member in range(members):
                    flow = chance * mass[member] * moves.likelihood[move, member]
                    front.mass[other, slot, member] += flow
    front.counts[other] = count
    return regret, gain


@kernel
def regret_until(
    tables: Tables, gaps: Floats, plan: Plan, front: Front, weights: Floats, stage: int,
    state: int, stop: int,
) -> float:  # fmt: skip
    """The expected regret of the steps from ``stage`` to ``stop``."""
    place(front, weights, stage, state)
    total, factor = 0.0, 1.0
    for later in range(stage, stop):
        total += factor * advance(tables, gaps, weights[:0], plan, front, later)[0]
        factor *= tables.discount
    return total
