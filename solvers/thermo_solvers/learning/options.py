"""The regret and gain of a whole episode, if a plan is followed for some steps from now.

After those steps, an *option* exploits: it follows the mean model's optimal policy. Regrets are
exact. Gains start as sums of one-step information at the present belief. That counts twice what
would be learned twice, so an option's own part is cut when `correct` is given its true gain.
"""

from typing import NamedTuple

import numpy as np

from thermo_solvers.kernels import Floats, Mask, inlined, kernel, signed
from thermo_solvers.learning.plans import (
    Front,
    Plan,
    advance,
    new_front,
    place,
    tail_regrets,
    tail_sums,
)
from thermo_solvers.learning.tables import MeanModel, Tables, averaged, entropy_of


class Outlook(NamedTuple):
    """Where a decision is made, and what the belief expects of exploiting from each state on."""

    stage: int
    state: int
    weights: Floats
    information: Floats  # of each pair
    regret: Floats  # (T + 1, S, M)
    gain: Floats  # (T + 1, S, 1): the sum of ``information``, on the mean model
    front: Front


class Options(NamedTuple):
    """Each field is (plans, steps). Regrets are discounted to the present."""

    regret: Floats
    own_regret: Floats
    own_gain: Floats
    later_gain: Floats
    checked: Mask


@kernel
def new_outlook(
    tables: Tables, gaps: Floats, mean: MeanModel, information: Floats, exploiting: Plan,
    weights: Floats, stage: int, state: int,
) -> Outlook:  # fmt: skip
    chances, per_pair = mean.probability.reshape(-1, 1), information.reshape(-1, 1)
    gain = tail_sums(tables, exploiting, chances, per_pair, signed(0), 1.0, stage)
    regret = tail_regrets(tables, gaps, exploiting, stage)
    front = new_front(len(tables.final_cost), len(weights))
    return Outlook(stage, state, weights, information, regret, gain, front)


@kernel
def new_options(plans: int, steps: int) -> Options:
    shape = plans, steps
    regret, checked = np.full(shape, np.inf), np.zeros(shape, np.bool_)
    return Options(regret, np.zeros(shape), np.zeros(shape), np.zeros(shape), checked)


@kernel
def weigh(
    tables: Tables, gaps: Floats, outlook: Outlook, plan: Plan, steps: int, most: float,
    options: Options, row: int,
) -> None:  # fmt: skip
    """Fill in a plan's options of up to ``steps``, until their own regret passes ``most``."""
    front, entropy = outlook.front, entropy_of(outlook.weights)
    place(front, outlook.weights, outlook.stage, outlook.state)
    regret, gain, factor = 0.0, 0.0, 1.0
    options.checked[row, 0] = True
    for step in range(steps):
        later = outlook.stage + step + 1
        gap, information = advance(tables, gaps, outlook.information, plan, front, later - 1)
        regret, gain, factor = regret + factor * gap, gain + information, factor * tables.discount
        later_regret, later_gain = 0.0, 0.0
        for slot in range(front.counts[later & 1]):
            landing, mass = front.states[later & 1, slot], front.mass[later & 1, slot]
            later_regret += averaged(outlook.regret[later], landing, mass)
            later_gain += outlook.gain[later, landing, 0] * mass.sum()
        options.regret[row, step] = regret + factor * later_regret
        options.own_regret[row, step], options.own_gain[row, step] = regret, min(gain, entropy)
        options.later_gain[row, step] = later_gain
        if regret > most:
            return


@inlined
def best_efficiency(options: Options, row: int) -> float:
    """The most gain for each unit of regret, over a plan's own steps."""
    best = 0.0
    for step in range(options.regret.shape[1]):
        regret, gain = options.own_regret[row, step], options.own_gain[row, step]
        if gain > 0 and options.regret[row, step] < np.inf:
            best = max(best, gain / regret if regret > 0 else np.inf)
    return best


@inlined
def correct(options: Options, row: int, step: int, gain: float) -> None:
    """Shorter options gain no more than this one, and longer ones were overrated as much."""
    own, excess = options.own_gain[row], max(options.own_gain[row, step] - gain, 0.0)
    for other in range(len(own)):
        if not options.checked[row, other]:
            cut = min(own[other], gain) if other <= step else own[other] - excess
            own[other] = max(cut, min(own[0], gain))
    options.checked[row, step] = True
