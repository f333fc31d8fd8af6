"""How a compiled agent decides, and the simple rules.

A rule is a named tuple of settings and memory. Its function, entered with `decides`, returns a
pair and adds its chances to ``mind.chances``. In compiled code `decide` finds that function by the
rule's type, so one loop serves every rule, and only the rules in use are compiled.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba.extending import overload

from thermo_solvers.kernels import (
    OPTIONS,
    Floats,
    Function,
    Indices,
    copy_into,
    inlined,
    kernel,
    signed,
)
from thermo_solvers.learning.plans import (
    Choices,
    Plan,
    chance_of,
    drawn_pair,
    fit,
    least_gaps,
    offered,
)
from thermo_solvers.learning.randomness import Stream, next_seed, uniform_at
from thermo_solvers.learning.tables import Tables, drawn_member, mean_model, pairs_at

_FUNCTIONS: dict[type, Callable[..., int]] = {}


class Mind(NamedTuple):
    """What every agent carries through a run."""

    log_weights: Floats
    weights: Floats
    stream: Stream
    chances: Floats  # that it gave each of the state's pairs, in its last decision
    wants_chances: bool  # if not, a rule may skip work that only ``chances`` needs
    needs_belief: bool  # if not, data that every member rules out is passed over


def decides(rule: type) -> Callable[[Function], Function]:
    def enter(function: Function) -> Function:
        _FUNCTIONS[rule] = compiled = kernel(function)
        return compiled

    return enter


def decide(rule: Any, tables: Tables, mind: Mind, stage: int, state: int, fresh: bool) -> int:
    """The pair to take. ``fresh`` marks an episode's first decision."""
    return _FUNCTIONS[type(rule)](rule, tables, mind, stage, state, fresh)


@overload(decide, jit_options=OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _compiled_decide(rule: Any, tables: Any, mind: Any, stage: Any, state: Any, fresh: Any) -> Any:
    return _FUNCTIONS[rule.instance_class].py_func  # type: ignore[attr-defined]


@inlined
def surely(tables: Tables, mind: Mind, stage: int, state: int, pair: int) -> int:
    mind.chances[pair - pairs_at(tables, stage, state)[0]] = 1.0
    return signed(pair)


@inlined
def lean(tables: Tables, mind: Mind, plan: Plan, stage: int, state: int, share: float) -> None:
    """Add a share of a plan's chances to the mind's."""
    choice, first = plan.choices[stage, state], pairs_at(tables, stage, state)[0]
    low, high = offered(tables, choice, stage, state)
    for pair in range(low, high):
        mind.chances[pair - first] += share * chance_of(plan, choice, pair - low)


class Following(NamedTuple):
    plan: Plan


@decides(Following)
def _follow(rule: Following, tables: Tables, mind: Mind, stage: int, state: int, _: bool) -> int:
    lean(tables, mind, rule.plan, stage, state, 1.0)
    return drawn_pair(tables, rule.plan, stage, state, uniform_at(next_seed(mind.stream), 0))


class Recalling(NamedTuple):
    table: Floats  # (T, A^memory, S, A)
    actions: Indices  # of each pair
    context: Choices  # (2,): the actions remembered, before and after the last decision


@decides(Recalling)
def _recall(
    rule: Recalling, tables: Tables, mind: Mind, stage: int, state: int, fresh: bool
) -> int:
    (low, high), (_, contexts, _, width) = pairs_at(tables, stage, state), rule.table.shape
    rule.context[0] = context = 0 if fresh else rule.context[1]
    for pair in range(low, high):
        mind.chances[pair - low] = rule.table[stage, context, state, rule.actions[pair]]
    pair = low + drawn_member(mind.chances, uniform_at(next_seed(mind.stream), 0))
    rule.context[1] = (context * width + rule.actions[pair]) % contexts
    return pair


class Sampling(NamedTuple):
    optimal: Choices  # (M, T, S)
    each_step: bool
    member: Choices  # (1,): the one in use


@decides(Sampling)
def _sample(rule: Sampling, tables: Tables, mind: Mind, stage: int, state: int, fresh: bool) -> int:
    if rule.each_step or fresh:
        rule.member[0] = drawn_member(mind.weights, uniform_at(next_seed(mind.stream), 0))
    pair = rule.optimal[rule.member[0], stage, state]
    if not (rule.each_step and mind.wants_chances):
        return surely(tables, mind, stage, state, pair)
    first = pairs_at(tables, stage, state)[0]
    for member in range(len(mind.weights)):
        mind.chances[rule.optimal[member, stage, state] - first] += mind.weights[member]
    return signed(pair)


class LeastGap(NamedTuple):
    gaps: Floats


@decides(LeastGap)
def _least_gap(rule: LeastGap, tables: Tables, mind: Mind, stage: int, state: int, _: bool) -> int:
    pair = least_gaps(tables, rule.gaps, mind.weights, stage, state)[0]
    return surely(tables, mind, stage, state, pair)


class MeanOptimal(NamedTuple):
    each_step: bool
    choices: Choices  # (T, S)
    fitted_to: Floats  # the weights behind them


@decides(MeanOptimal)
def _mean_optimal(
    rule: MeanOptimal, tables: Tables, mind: Mind, stage: int, state: int, fresh: bool
) -> int:
    if fresh or (rule.each_step and changed(rule.fitted_to, mind.weights)):
        copy_into(rule.fitted_to, mind.weights)
        fit(tables, mean_model(tables, mind.weights), tables.discount, stage, rule.choices)
    return surely(tables, mind, stage, state, rule.choices[stage, state])


@inlined
def changed(old: Floats, new: Floats) -> bool:
    differs = False
    for index in range(len(old)):
        differs |= old[index] != new[index]
    return differs
