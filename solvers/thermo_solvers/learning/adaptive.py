"""Policy sampling that minimises the information ratio of the whole episode.

Each option's regret and gain include what the episode has already spent and learned, and run to
its end. So options of any length compare fairly, a chance that will not come again weighs against
a whole episode without it, and exploring stops once the episode has had its share. One lottery
number serves all of an episode's decisions.
"""

from typing import NamedTuple

import numpy as np

from thermo_solvers.kernels import Floats, kernel, signed
from thermo_solvers.learning.gain import TOO_LARGE, information_gain, no_trail, roll_out
from thermo_solvers.learning.idps import (
    GAIN_TOO_LARGE,
    Candidates,
    candidate,
    drawable,
    is_over,
    known_regret,
)
from thermo_solvers.learning.options import (
    Options,
    Outlook,
    best_efficiency,
    correct,
    new_options,
    new_outlook,
    weigh,
)
from thermo_solvers.learning.plans import Plan, drawn_pair, fit_curious, least_gaps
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

LOTTERY, SPENT, LEARNED = range(3)
GREEDY_ROLLOUTS = 32  # where gains are exact, and so set no number


class EpisodeSampling(NamedTuple):
    gaps: Floats
    candidates: Candidates
    rollouts: int
    # The episode's lottery number, and its expected regret (valued at present) and gain so far.
    account: Floats


@decides(EpisodeSampling)
def _sample_option(
    rule: EpisodeSampling, tables: Tables, mind: Mind, stage: int, state: int, fresh: bool
) -> int:
    seed, account, weights = next_seed(mind.stream), rule.account, mind.weights
    if fresh:
        account[LOTTERY], account[SPENT], account[LEARNED] = uniform_at(seed, -1), 0.0, 0.0
    greedy, _, second = least_gaps(tables, rule.gaps, weights, stage, state)
    known, pair = known_regret(rule.candidates, weights, stage, state)
    plan = Plan(rule.candidates.fitted[1], rule.candidates.chances)
    if known == 0:
        account[SPENT] = 0.0  # with no regret ahead, past regret justifies no more
    if not is_over(known, weights) and second <= _most_drawable(account, known):
        plan, efficiency = _best_option(rule, tables, weights, stage, state, seed)
        if efficiency < 0:
            return GAIN_TOO_LARGE
        pair = plan.choices[stage, state]
        if pair != greedy and efficiency < np.inf:
            # Options exploit without learning, which flatters experiments. Greedy rollouts learn.
            starts = np.full(rule.rollouts or GREEDY_ROLLOUTS, state, np.int32)
            stop = tables.horizon
            gain, regret = roll_out(
                tables, plan, rule.gaps, weights, stage, starts, stop, seed, no_trail()
            )
            pair = greedy if gain > efficiency * regret else pair
    if pair >= 0:
        surely(tables, mind, stage, state, pair)
    else:
        lean(tables, mind, plan, stage, state, 1.0)
        pair = drawn_pair(tables, plan, stage, state, uniform_at(seed, -2))
    spent = account[SPENT] + averaged(rule.gaps, stage * tables.pair_stride + pair, weights)
    account[SPENT] = min(spent / max(tables.discount, 1e-100), 1e100)
    account[LEARNED] += step_information(tables, pair, weights)
    return pair


@kernel
def _most_drawable(account: Floats, least_regret: float) -> float:
    return float(drawable(account[SPENT] + least_regret, account[LOTTERY]) - account[SPENT])


@kernel
def _best_option(
    rule: EpisodeSampling, tables: Tables, weights: Floats, stage: int, state: int, seed: int
) -> tuple[Plan, float]:
    """The drawn option's plan; and the most nats for each unit of regret among the options that
    begin as it does, which is negative on failure.
    """
    candidates, gaps, fitted = rule.candidates, rule.gaps, rule.candidates.fitted
    mean, information = mean_model(tables, weights), pair_information(tables, weights)
    fit_curious(tables, mean, information, 0.0, stage, fitted[0])
    exploiting, spare = Plan(fitted[0], candidates.chances), Plan(fitted[1], candidates.chances)
    outlook = new_outlook(tables, gaps, mean, information, exploiting, weights, stage, state)
    most = _most_drawable(rule.account, averaged(outlook.regret[stage], state, weights))
    low, high = pairs_at(tables, stage, state)
    count, steps = len(candidates.fixed) + len(fitted), tables.horizon - stage
    options = new_options(count + high - low, steps)  # the candidates, then one step of each pair
    for pair in range(low, high):
        spare.choices[stage, state] = pair
        weigh(tables, gaps, outlook, spare, signed(1), most, options, count + pair - low)
    fit_curious(tables, mean, information, np.inf, stage, fitted[1])
    row, price = 0, 0.0
    for index in range(count):
        if index == count - 1:  # the best reply to the price that the others set on a nat
            fit_curious(tables, mean, information, price, stage, fitted[2])
        weigh(tables, gaps, outlook, candidate(candidates, index), steps, most, options, index)
        if index >= count - 2:
            row, price = _draw(rule, tables, outlook, options, seed)
    if row >= count:
        spare.choices[stage, state] = low + row - count
    plan = spare if row >= count else candidate(candidates, row)
    efficiency = 0.0
    for other in range(len(options.regret)):
        first = low + other - count
        if other < count:
            first = candidate(candidates, other).choices[stage, state]
        if first == plan.choices[stage, state]:
            efficiency = max(efficiency, best_efficiency(options, other))
    return plan, efficiency if price >= 0 else -1.0


@kernel
def _draw(
    rule: EpisodeSampling, tables: Tables, outlook: Outlook, options: Options, seed: int
) -> tuple[int, float]:
    """The row of the option that is drawn, and the price of a nat, which is negative on failure.

    Only the options that enter the mixture have their gains checked.
    """
    account, steps = rule.account, options.regret.shape[1]
    stage, state = outlook.stage, outlook.state
    regret = account[SPENT] + options.regret.reshape(-1)
    while True:
        gain = account[LEARNED] + options.own_gain.reshape(-1) + options.later_gain.reshape(-1)
        found = least_ratio(regret, gain)
        row, step = divmod(found.bold, steps)
        if options.checked[row, step]:
            row, step = divmod(found.safe, steps)
        if options.checked[row, step] or found.ratio == 0:
            drawn = found.bold if account[LOTTERY] < found.share else found.safe
            return drawn // steps, found.price
        plan, stop = candidate(rule.candidates, row), stage + step + 1
        true_gain, _ = information_gain(
            tables, plan, outlook.weights, stage, state, stop, rule.rollouts, seed, no_trail()
        )
        if true_gain == TOO_LARGE:
            return row, -1.0
        correct(options, row, step, true_gain)
