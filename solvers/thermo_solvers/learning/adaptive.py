"""Policy sampling that minimises the information ratio of the whole episode.

An *option* follows a candidate for some steps from now, and the mean model's optimal policy after
that. Its regret and gain cover the episode: what is already spent and learned, the option's own
steps, and the rest. So options of any length compare fairly, and a chance that will not come again
weighs against a whole episode without it. One lottery number serves all of an episode's decisions.
"""

from typing import NamedTuple

import numpy as np

from thermo_solvers.kernels import Floats, Mask, kernel, signed
from thermo_solvers.learning.gain import TOO_LARGE, information_gain
from thermo_solvers.learning.idps import (
    GAIN_TOO_LARGE,
    Candidates,
    candidate,
    drawable,
    known_regret,
)
from thermo_solvers.learning.plans import (
    Front,
    Plan,
    advance,
    drawn_pair,
    fit_curious,
    new_front,
    place,
    tail_regrets,
    tail_sums,
)
from thermo_solvers.learning.randomness import next_seed, uniform_at
from thermo_solvers.learning.rules import Mind, decides, lean, surely, two_least_gaps
from thermo_solvers.learning.tables import (
    Tables,
    averaged,
    entropy_of,
    mean_model,
    pair_information,
    pairs_at,
    step_information,
)
from thermo_solvers.ratio import least_ratio

LOTTERY, SPENT, LEARNED, ELAPSED = range(4)


class EpisodeSampling(NamedTuple):
    gaps: Floats
    candidates: Candidates
    rollouts: int
    # The episode's lottery number, and its expected regret and gain so far. Regret is discounted
    # to the episode's start, by the last entry.
    account: Floats


class Outlook(NamedTuple):
    """What the present belief expects of each step, and of exploiting from each state on."""

    information: Floats  # of each pair
    regret: Floats  # (T + 1, S, M)
    gain: Floats  # (T + 1, S, 1): the sum of ``information``, on the mean model


class Options(NamedTuple):
    """Each is (sources, steps). A source is a candidate or, after those, one step of a pair."""

    regret: Floats
    own_gain: Floats  # an upper bound, until it is checked
    other_gain: Floats


@decides(EpisodeSampling)
def _sample_option(
    rule: EpisodeSampling, tables: Tables, mind: Mind, stage: int, state: int, fresh: bool
) -> int:
    seed, account, weights = next_seed(mind.stream), rule.account, mind.weights
    if fresh:
        account[LOTTERY], account[SPENT] = uniform_at(seed, -1), 0.0
        account[LEARNED], account[ELAPSED] = 0.0, 1.0
    second = two_least_gaps(tables, rule.gaps, weights, stage, state)[1]
    known, pair = known_regret(rule.candidates, weights, stage, state)
    most = drawable(account[SPENT] + account[ELAPSED] * known, account[LOTTERY])
    if known == 0 or account[SPENT] + account[ELAPSED] * second > most:
        surely(tables, mind, stage, state, pair)
    else:
        pair = _deliberate(rule, tables, mind, stage, state, seed)
        if pair < 0:
            return pair
    gap = averaged(rule.gaps, stage * tables.pair_stride + pair, weights)
    account[SPENT] += account[ELAPSED] * gap
    account[LEARNED] += step_information(tables, pair, weights)
    account[ELAPSED] = max(account[ELAPSED] * tables.discount, 1e-100)
    return pair


@kernel
def _deliberate(
    rule: EpisodeSampling, tables: Tables, mind: Mind, stage: int, state: int, seed: int
) -> int:
    candidates, weights, fitted = rule.candidates, mind.weights, rule.candidates.fitted
    mean, information = mean_model(tables, weights), pair_information(tables, weights)
    fit_curious(tables, mean, information, 0.0, stage, fitted[0])
    exploiting = Plan(fitted[0], candidates.chances)
    column = mean.probability.reshape(-1, 1), information.reshape(-1, 1)
    outlook = Outlook(
        information,
        tail_regrets(tables, rule.gaps, exploiting, stage),
        tail_sums(tables, exploiting, column[0], column[1], signed(0), 1.0, stage),
    )
    low, high = pairs_at(tables, stage, state)
    count, steps = len(candidates.fixed) + len(fitted), tables.horizon - stage
    shape = count + high - low, steps
    options = Options(np.full(shape, np.inf), np.zeros(shape), np.zeros(shape))
    front = new_front(len(tables.final_cost), len(weights))
    for pair in range(low, high):
        fitted[1, stage, state] = pair
        once = Plan(fitted[1], candidates.chances)
        _weigh(
            rule,
            tables,
            outlook,
            once,
            front,
            weights,
            stage,
            state,
            1,
            options,
            count + pair - low,
        )
    fit_curious(tables, mean, information, np.inf, stage, fitted[1])
    for index in range(count - 1):
        plan = candidate(candidates, index)
        _weigh(rule, tables, outlook, plan, front, weights, stage, state, steps, options, index)
    checked = np.zeros(shape, np.bool_)
    checked[:, 0] = True
    price = _choose(rule, tables, weights, options, checked, stage, state, seed)[2]
    # The last candidate is the mean model's best reply to the price that the others set on a nat.
    fit_curious(tables, mean, information, price / rule.account[ELAPSED], stage, fitted[2])
    plan = candidate(candidates, count - 1)
    _weigh(rule, tables, outlook, plan, front, weights, stage, state, steps, options, count - 1)
    source, is_known, _ = _choose(rule, tables, weights, options, checked, stage, state, seed)
    if not is_known:
        return GAIN_TOO_LARGE
    if source >= count:
        return surely(tables, mind, stage, state, low + source - count)
    plan = candidate(candidates, source)
    lean(tables, mind, plan, stage, state, 1.0)
    return drawn_pair(tables, plan, stage, state, uniform_at(seed, -2))


@kernel
def _weigh(
    rule: EpisodeSampling, tables: Tables, outlook: Outlook, plan: Plan, front: Front,
    weights: Floats, stage: int, state: int, steps: int, options: Options, source: int,
) -> None:  # fmt: skip
    """Fill in the options that follow a plan, as far as any of them could be drawn."""
    account, entropy = rule.account, entropy_of(weights)
    regret, gain, factor = account[SPENT], 0.0, account[ELAPSED]
    exploiting = regret + factor * averaged(outlook.regret[stage], state, weights)
    most = drawable(exploiting, account[LOTTERY])
    place(front, weights, stage, state)
    for step in range(steps):
        gap, information = advance(
            tables, rule.gaps, outlook.information, plan, front, stage + step
        )
        regret, gain, factor = regret + factor * gap, gain + information, factor * tables.discount
        later, later_regret, later_gain = stage + step + 1, 0.0, 0.0
        for row in range(front.counts[later & 1]):
            landing, mass = front.states[later & 1, row], front.mass[later & 1, row]
            later_regret += averaged(outlook.regret[later], landing, mass)
            later_gain += outlook.gain[later, landing, 0] * mass.sum()
        options.regret[source, step] = regret + factor * later_regret
        options.own_gain[source, step] = min(gain, entropy)
        options.other_gain[source, step] = account[LEARNED] + later_gain
        if regret > most:
            return


@kernel
def _choose(
    rule: EpisodeSampling, tables: Tables, weights: Floats, options: Options, checked: Mask,
    stage: int, state: int, seed: int,
) -> tuple[int, bool, float]:  # fmt: skip
    """The source that is drawn, whether its gain could be had, and the price of a nat.

    Adding up one-step information counts twice what is learned twice. So the gain of an option
    that enters the mixture is checked, and the search is run again.
    """
    regret, steps = options.regret.reshape(-1), options.regret.shape[1]
    while True:
        found = least_ratio(regret, (options.own_gain + options.other_gain).reshape(-1))
        source, step = divmod(found.bold, steps)
        if checked[source, step]:
            source, step = divmod(found.safe, steps)
        if checked[source, step] or found.ratio == 0:
            drawn = found.bold if rule.account[LOTTERY] < found.share else found.safe
            return drawn // steps, True, found.price
        plan, own = candidate(rule.candidates, source), options.own_gain[source]
        stop = stage + step + 1
        gain = information_gain(tables, plan, weights, stage, state, stop, rule.rollouts, seed)
        if gain == TOO_LARGE:
            return source, False, found.price
        checked[source, step], excess = True, max(own[step] - gain, 0.0)
        for other in range(1, steps):
            if other == step or not checked[source, other]:
                own[other] = min(own[other], gain) if other <= step else own[other] - excess
                own[other] = max(own[other], min(own[0], gain))
