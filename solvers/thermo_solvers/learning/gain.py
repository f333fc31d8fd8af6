"""The information gain of a plan: I(member; all that is seen from one stage until another)."""

import numpy as np

from thermo_solvers.kernels import EPSILON, Floats, copy_into, inlined, kernel, signed, unsigned
from thermo_solvers.learning.plans import (
    ENDED,
    Choices,
    Plan,
    chance_of,
    drawn_pair,
    least_gaps,
    offered,
)
from thermo_solvers.learning.randomness import uniform_at
from thermo_solvers.learning.tables import Tables, drawn_entry, step_information, weight_of

TOO_LARGE = -1.0
# Likelihoods, at about a nanosecond each, that an exact gain may read.
MOST_WORK = 200_000_000
NODE_WORK = 20  # what a history costs beyond its likelihoods
RESCALE_BELOW = 1e-150
NEGLIGIBLE = 1e-20  # of a prior weight


@kernel
def information_gain(
    tables: Tables, plan: Plan, weights: Floats, stage: int, state: int, stop: int,
    rollouts: int, seed: int, trail: Choices,
) -> tuple[float, bool]:  # fmt: skip
    """Exact while that is no dearer than the rollouts. With none, exact or `TOO_LARGE`.

    Also gives whether it was sampled, and so left a ``trail``.
    """
    most_paths = 2.0 * rollouts if rollouts else np.inf
    gain, _ = enumerated_gain(tables, plan, weights, stage, state, stop, most_paths, MOST_WORK)
    if gain != TOO_LARGE or not rollouts:
        return gain, False
    starts, no_gaps = np.full(rollouts, state, np.int32), tables.cost[:0]
    return roll_out(tables, plan, no_gaps, weights, stage, starts, stop, seed, trail)[0], True


@inlined
def retraces(plan: Plan, other: Plan, trail: Choices, start: int) -> bool:
    """Whether a plan's rollouts would be the very same as those that left the other's trail."""
    for step in range(len(trail)):
        differs = False
        for rollout in range(trail.shape[1]):
            state = unsigned(trail[step, rollout])
            differs |= plan.choices[start + step, state] != other.choices[start + step, state]
        if differs:
            return False
    return True


@kernel
def no_trail() -> Choices:
    return np.empty((0, 0), np.int32)


@kernel
def enumerated_gain(
    tables: Tables, plan: Plan, weights: Floats, start: int, origin: int, stop: int,
    most_paths: float, most_work: int,
) -> tuple[float, int]:  # fmt: skip
    """The sum, over all histories, of what the next step tells; and the work that took.

    Gives up as soon as the branchings along one history multiply to over ``most_paths``.
    """
    members = len(weights)
    posteriors, nodes = np.empty((64, members)), np.empty((64, 4))
    here = np.empty(members)
    copy_into(posteriors[0], weights)
    nodes[0, 0], nodes[0, 1], nodes[0, 2], nodes[0, 3] = start, origin, 1.0, 1.0
    top, gain, work = 1, 0.0, 0
    while top:
        top -= 1
        stage, state = int(nodes[top, 0]), int(nodes[top, 1])
        mass, paths, siblings = nodes[top, 2], nodes[top, 3], top
        copy_into(here, posteriors[top])
        choice = plan.choices[stage, state]
        low, high = offered(tables, choice, stage, state)
        branches = signed(tables.indptr[high]) - signed(tables.indptr[low])
        work += branches * (members + NODE_WORK)
        if work > most_work or paths > most_paths:
            return TOO_LARGE, work
        if top + branches > len(nodes):
            posteriors, nodes = _grown(posteriors, branches), _grown(nodes, branches)
        for pair in range(low, high):
            reach = mass * chance_of(plan, choice, pair - low)
            if reach == 0:
                continue
            gain += reach * step_information(tables, pair, here)
            if stage + 1 == stop:
                continue
            for entry in range(tables.indptr[pair], tables.indptr[pair + 1]):
                chance = _posterior(tables.likelihood, entry, here, posteriors, top)
                if chance > 0:
                    nodes[top, 0], nodes[top, 1] = stage + 1, tables.successor[entry]
                    nodes[top, 2], top = reach * chance, top + 1
        for child in range(siblings, top):
            nodes[child, 3] = paths * (top - siblings)
    return gain, work


@inlined
def _posterior(likelihood: Floats, entry: int, prior: Floats, result: Floats, row: int) -> float:
    """Gives the entry's chance; or 0 if it would leave one member, and so nothing to learn."""
    total, alive = 0.0, 0
    for member in range(len(prior)):
        result[row, member] = prior[member] * likelihood[entry, member]
        total += result[row, member]
        alive += result[row, member] > 0
    if alive < 2:
        return 0.0
    for member in range(len(prior)):
        result[row, member] /= total
    return total


@kernel
def _grown(table: Floats, more: int) -> Floats:
    result = np.empty((2 * len(table) + more, table.shape[1]))
    copy_into(result.reshape(-1), table.reshape(-1))
    return result


@kernel
def roll_out(
    tables: Tables, plan: Plan, gaps: Floats, weights: Floats, start: int, starts: Choices,
    stop: int, seed: int, trail: Choices,
) -> tuple[float, float]:  # fmt: skip
    """The mean of KL(posterior || weights) over a rollout from each of ``starts``; unbiased.

    Plans given one seed meet the same members and the same noise. Given ``gaps``, a rollout is
    greedy for its own posterior in place of the plan, and the second result is its regret.
    ``trail``, unless it is empty, gets the (steps, rollouts) states that were passed.
    """
    count, members, is_greedy = len(starts), len(weights), len(gaps) > 0
    truths, shares = _strata(weights, count, uniform_at(seed, 0))
    states, joint, regret = starts.copy(), np.empty((count, members)), 0.0
    for rollout in range(count):
        copy_into(joint[rollout], weights)
    # Stage by stage, so that the processor can overlap the rollouts' steps.
    for stage in range(start, stop):
        for rollout in range(count):
            state, position = signed(states[rollout]), 1 + 2 * (stage * count + rollout)
            pair = signed(plan.choices[stage, unsigned(state)])
            if len(trail):
                trail[stage - start, rollout] = state
            if pair == ENDED:
                continue
            if is_greedy:
                _normalise(joint, rollout)
                pair, gap, _ = least_gaps(tables, gaps, joint[rollout], stage, state)
                regret += shares[rollout] * tables.discount ** (stage - start) * gap
            elif pair < ENDED:
                pair = drawn_pair(tables, plan, stage, state, uniform_at(seed, position + 1))
            truth = truths[rollout]
            entry = unsigned(drawn_entry(tables, truth, pair, uniform_at(seed, position)))
            states[rollout] = tables.successor[entry]
            if tables.informative[unsigned(pair)]:
                for member in range(members):
                    joint[rollout, member] *= tables.likelihood[entry, member]
                if joint[rollout, truth] < RESCALE_BELOW:
                    _normalise(joint, rollout)
    gain = 0.0
    for rollout in range(count):
        _normalise(joint, rollout)
        for kind in range(len(tables.kinds) - 1):
            prior = weight_of(tables, weights, kind)
            posterior = weight_of(tables, joint[rollout], kind)
            if posterior > NEGLIGIBLE * prior > 0:
                gain += shares[rollout] * posterior * np.log(posterior / prior)
    return gain if gain > 4 * EPSILON * (stop - start + 4) else 0.0, regret


@inlined
def _normalise(table: Floats, row: int) -> None:
    total = 1e-305
    for column in range(table.shape[1]):
        total += table[row, column]
    factor = 1 / total
    for column in range(table.shape[1]):
        table[row, column] *= factor


@kernel
def _strata(weights: Floats, count: int, offset: float) -> tuple[np.ndarray, Floats]:
    """Each rollout's member and its share in the mean, by systematic sampling.

    Members are drawn by the square root of their weight, since unlikely ones teach the most.
    """
    expected = np.sqrt(weights)
    expected *= count / expected.sum()
    truths, shares = np.full(count, weights.argmax(), np.uint32), np.zeros(count)
    done, reach = 0, 0.0
    for member in range(len(weights)):
        reach += expected[member]
        until = min(int(reach + offset), count)
        for rollout in range(done, until):
            drawn = until - done if expected[member] >= 1 else expected[member]
            truths[rollout], shares[rollout] = member, weights[member] / drawn
        done = until
    return truths, shares
