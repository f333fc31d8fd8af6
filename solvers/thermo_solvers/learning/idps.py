"""Information Directed Policy Sampling: Algorithm 1 of Kumar, "Information theoretic learning
methods for Markov decision processes with parametric uncertainty".
"""

from typing import NamedTuple

import numpy as np

from thermo_solvers.kernels import Floats, inlined, kernel, largest, signed
from thermo_solvers.learning.gain import TOO_LARGE, information_gain, no_trail, retraces
from thermo_solvers.learning.plans import (
    Choices,
    Plan,
    drawn_pair,
    fit_curious,
    least_gaps,
    new_front,
    regret_until,
)
from thermo_solvers.learning.randomness import next_seed, uniform_at
from thermo_solvers.learning.rules import Mind, decides, lean, surely
from thermo_solvers.learning.tables import (
    Tables,
    averaged,
    mean_model,
    pair_information,
    pairs_at,
    step_information,
)
from thermo_solvers.ratio import least_ratio

GAIN_TOO_LARGE = -2  # in place of a pair
MOST_TRAILS, TRAIL_ENTRIES = 32, 1_000_000


class Candidates(NamedTuple):
    """Plans to choose among: the ``fixed`` ones, then those ``fitted`` to the present belief."""

    fixed: Choices  # (C, T, S)
    chances: Floats
    regrets: Floats  # (C, T + 1, S, M) of the fixed ones; empty if that is too much to store
    fitted: Choices  # (3, T, S) or empty


@kernel
def candidate(candidates: Candidates, index: int) -> Plan:
    count = len(candidates.fixed)
    choices = candidates.fixed[index] if index < count else candidates.fitted[index - count]
    return Plan(choices, candidates.chances)


@inlined
def known_regret(
    candidates: Candidates, weights: Floats, stage: int, state: int
) -> tuple[float, int]:
    """The least stored regret to the end, and the pair that begins it. Only for sure choices."""
    least, choice = np.inf, -1
    for index in range(0 if len(candidates.chances) else len(candidates.regrets)):
        regret = averaged(candidates.regrets[index, stage], state, weights)
        if regret < least:
            least, choice = regret, signed(candidates.fixed[index, stage, state])
    return least, choice


@inlined
def is_over(least_regret: float, weights: Floats) -> bool:
    """With no regret ahead, what can be learned for free still serves later episodes."""
    return least_regret == 0 and largest(weights) == 1


@inlined
def drawable(least_regret: float, lottery: float) -> float:
    """The most regret that a choice can have, and still be drawn with this uniform number.

    The best mixture has at most twice the least regret, so it gives a choice with regret r a
    chance of at most least / (r - least). That often settles the action before any rollout.
    """
    return least_regret * (1 + 1 / (lottery + 1e-300)) * (1 + 1e-12)


class PolicySampling(NamedTuple):
    gaps: Floats
    candidates: Candidates
    rollouts: int
    lookahead: int
    each_step: bool
    committed: Choices  # (1,): the candidate in use
    allowance: float  # regret up to this is free; only if it commits for an episode


@decides(PolicySampling)
def _sample_policy(
    rule: PolicySampling, tables: Tables, mind: Mind, stage: int, state: int, fresh: bool
) -> int:
    seed, candidates = next_seed(mind.stream), rule.candidates
    lottery, hurried = uniform_at(seed, -1), rule.each_step and not mind.wants_chances
    if hurried:
        second = least_gaps(tables, rule.gaps, mind.weights, stage, state)[2]
        known, pair = known_regret(candidates, mind.weights, stage, state)
        if is_over(known, mind.weights) or second > drawable(known, lottery):
            return surely(tables, mind, stage, state, pair)
    if rule.each_step or fresh:
        refit(candidates, tables, mind.weights, stage)
        regret = regrets_of(rule, tables, mind.weights, stage, state)
        for index in range(len(regret)):
            regret[index] = max(regret[index] - rule.allowance, 0.0)
        safe = bold = _settled(
            candidates, regret, mind.weights, lottery if hurried else 0.0, stage, state
        )
        share = 0.0
        if safe < 0:
            gain = gains_of(rule, tables, mind.weights, stage, state, seed)
            if gain.min() == TOO_LARGE:
                return GAIN_TOO_LARGE
            safe, bold, share, _, _ = least_ratio(regret, gain)
        rule.committed[0] = bold if lottery < share else safe
    if not rule.each_step:
        safe, bold, share = rule.committed[0], rule.committed[0], 0.0
    lean(tables, mind, candidate(candidates, safe), stage, state, 1 - share)
    lean(tables, mind, candidate(candidates, bold), stage, state, share)
    plan = candidate(candidates, rule.committed[0])
    return drawn_pair(tables, plan, stage, state, uniform_at(seed, -2))


@kernel
def refit(candidates: Candidates, tables: Tables, weights: Floats, stage: int) -> None:
    if len(candidates.fitted):
        mean, information = mean_model(tables, weights), pair_information(tables, weights)
        for index, price in enumerate((0.0, np.inf, 1.0)):
            fit_curious(tables, mean, information, price, stage, candidates.fitted[index])


@kernel
def regrets_of(
    rule: PolicySampling, tables: Tables, weights: Floats, stage: int, state: int
) -> Floats:
    candidates, stop = rule.candidates, min(stage + rule.lookahead, tables.horizon)
    regret = np.empty(len(candidates.fixed) + len(candidates.fitted))
    front = new_front(len(tables.final_cost), len(weights))
    for index in range(len(regret)):
        if index < len(candidates.regrets):
            regret[index] = averaged(candidates.regrets[index, stage], state, weights)
        else:
            plan = candidate(candidates, index)
            regret[index] = regret_until(
                tables, rule.gaps, plan, front, weights, stage, state, stop
            )
    return regret


@kernel
def _settled(
    candidates: Candidates, regret: Floats, weights: Floats, lottery: float, stage: int, state: int
) -> int:
    """The safest candidate, if gains cannot change what is done now; else -1."""
    safest = int(regret.argmin())
    if is_over(regret[safest], weights):
        return safest
    if lottery == 0:
        return -1
    choice = candidate(candidates, safest).choices[stage, state]
    most = drawable(regret[safest], lottery)
    for index in range(len(regret)):
        if regret[index] <= most and candidate(candidates, index).choices[stage, state] != choice:
            return -1
    return safest


@kernel
def gains_of(
    rule: PolicySampling, tables: Tables, weights: Floats, stage: int, state: int,
    seed: int,
) -> Floats:  # fmt: skip
    """Many candidates differ only where no rollout goes, and those share one set of rollouts."""
    gain = np.empty(len(rule.candidates.fixed) + len(rule.candidates.fitted))
    stop = min(stage + rule.lookahead, tables.horizon)
    room = min(MOST_TRAILS, TRAIL_ENTRIES // ((stop - stage) * rule.rollouts + 1))
    trails = np.empty((room, stop - stage, rule.rollouts), np.int32)
    owners = np.empty(room, np.int64)
    kept = 0
    for index in range(len(gain)):
        plan = candidate(rule.candidates, index)
        for slot in range(kept):
            if retraces(plan, candidate(rule.candidates, owners[slot]), trails[slot], stage):
                gain[index] = gain[owners[slot]]
                break
        else:
            trail = trails[kept] if kept < room else no_trail()
            gain[index], is_sampled = information_gain(
                tables, plan, weights, stage, state, stop, rule.rollouts, seed, trail
            )
            if is_sampled and kept < room:
                owners[kept], kept = index, kept + 1
    return gain


class ActionSampling(NamedTuple):
    """Each action's Q* gap against what its next outcome tells."""

    gaps: Floats


@decides(ActionSampling)
def _sample_action(
    rule: ActionSampling, tables: Tables, mind: Mind, stage: int, state: int, _: bool
) -> int:
    low, high = pairs_at(tables, stage, state)
    regret, gain = np.empty(high - low), np.empty(high - low)
    for pair in range(low, high):
        regret[pair - low] = averaged(rule.gaps, stage * tables.pair_stride + pair, mind.weights)
        gain[pair - low] = step_information(tables, pair, mind.weights)
    found = least_ratio(regret, gain)
    mind.chances[found.safe] += 1 - found.share
    mind.chances[found.bold] += found.share
    return low + (found.bold if uniform_at(next_seed(mind.stream), 0) < found.share else found.safe)
