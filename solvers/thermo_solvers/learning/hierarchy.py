"""Two-level policy sampling: Algorithm 3 of Kumar, "Information theoretic learning methods for
Markov decision processes with parametric uncertainty".

Each class proposes the mixture with the least ratio if it were true. The top level mixes those
proposals, by their regret and gain under the whole belief. That gain includes the class itself.
"""

from typing import NamedTuple

import numpy as np

from thermo_solvers.kernels import Floats, Indices, kernel
from thermo_solvers.learning.gain import TOO_LARGE
from thermo_solvers.learning.idps import (
    GAIN_TOO_LARGE,
    PolicySampling,
    candidate,
    gains_of,
    is_over,
    refit,
    regrets_of,
)
from thermo_solvers.learning.plans import drawn_pair
from thermo_solvers.learning.randomness import next_seed, uniform_at
from thermo_solvers.learning.rules import Mind, decides, lean
from thermo_solvers.learning.tables import Tables, drawn_member
from thermo_solvers.ratio import least_ratio


class ClassSampling(NamedTuple):
    flat: PolicySampling
    first: Indices  # each class's first member


@decides(ClassSampling)
def _sample_class(
    rule: ClassSampling, tables: Tables, mind: Mind, stage: int, state: int, fresh: bool
) -> int:
    seed, flat = next_seed(mind.stream), rule.flat
    shares = np.zeros(len(flat.candidates.fixed) + len(flat.candidates.fitted))
    if flat.each_step or fresh:
        if not _mix(rule, tables, mind, stage, state, seed, shares):
            return GAIN_TOO_LARGE
        flat.committed[0] = drawn_member(shares, uniform_at(seed, -1))
    if not flat.each_step:
        shares.fill(0.0)
        shares[flat.committed[0]] = 1.0
    for index in range(len(shares)):
        lean(tables, mind, candidate(flat.candidates, index), stage, state, shares[index])
    plan = candidate(flat.candidates, flat.committed[0])
    return drawn_pair(tables, plan, stage, state, uniform_at(seed, -2))


@kernel
def _mix(
    rule: ClassSampling, tables: Tables, mind: Mind, stage: int, state: int, seed: int,
    shares: Floats,
) -> bool:  # fmt: skip
    """Fill in each candidate's chance. False if a gain is too large to add up."""
    flat, count = rule.flat, len(rule.first) - 1
    refit(flat.candidates, tables, mind.weights, stage)
    regret = regrets_of(flat, tables, mind.weights, stage, state)
    if is_over(regret.min(), mind.weights):
        shares[regret.argmin()] = 1.0
        return True
    gain = gains_of(flat, tables, mind.weights, stage, state, seed)
    proposals = np.zeros((count, len(shares)))
    top_regret = np.zeros(count)
    top_gain = np.zeros(count)
    for kind in range(count):
        within = _within(mind.log_weights, rule.first[kind], rule.first[kind + 1])
        if not within.any():
            top_regret[kind] = np.inf
            continue
        own_gain = gains_of(flat, tables, within, stage, state, seed)
        if min(gain.min(), own_gain.min()) == TOO_LARGE:
            return False
        own = least_ratio(regrets_of(flat, tables, within, stage, state), own_gain)
        for index, share in ((own.safe, 1 - own.share), (own.bold, own.share)):
            proposals[kind, index] += share
            top_regret[kind] += share * regret[index]
            top_gain[kind] += share * gain[index]
    top = least_ratio(top_regret, top_gain)
    for index in range(len(shares)):
        shares[index] = (1 - top.share) * proposals[top.safe, index]
        shares[index] += top.share * proposals[top.bold, index]
    return True


@kernel
def _within(log_weights: Floats, low: int, high: int) -> Floats:
    """The belief given a class; all zero if the class is ruled out."""
    result, peak, total = np.zeros(len(log_weights)), log_weights[low:high].max(), 0.0
    for member in range(low, high if peak > -np.inf else low):
        result[member] = np.exp(log_weights[member] - peak)
        total += result[member]
    for member in range(low, high if total else low):
        result[member] /= total
    return result
