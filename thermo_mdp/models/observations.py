"""What a learner can see after each pair, and how likely each of several models finds it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from thermo_mdp.arrays import MOST_DENSE_ENTRIES, check_size, distinct
from thermo_mdp.errors import ModelError
from thermo_mdp.models.stage import Stage
from thermo_mdp.policies.labels import Labels
from thermo_mdp.policies.pairs import Pairs
from thermo_solvers.dynamics import owners, spread
from thermo_solvers.kernels import Floats, Indices, Integers, pointers
from thermo_solvers.learning.tables import Moves, Tables, running_sums

if TYPE_CHECKING:
    from thermo_mdp.models.mdp import MDP


@dataclass(frozen=True, eq=False)
class Observations:
    """`Tables` for the kernels, with the names of their pairs and entries."""

    tables: Tables
    pairs: Pairs  # of one stage, or of all if the models vary with time
    outcomes: Labels
    outcome: Integers  # of each entry, increasing within a pair
    costs: Floats  # (entries, M)

    @classmethod
    def of(
        cls, models: "Sequence[MDP]", describe: Callable[[int], str], varies: bool
    ) -> "Observations":
        """For models that `check_alike` passes."""
        model, depth = models[0], max(len(each._stages) for each in models)
        depth = len(model._timeline) if varies else depth
        pairs = model._stages[0].pairs if depth == 1 else model.pairs
        outcomes = pairs.states
        if model.outcomes is not None:
            outcomes = Labels("outcome", model.outcomes.probabilities.shape[2])
        branches = [_branches(each, depth) for each in models]
        own_keys = [pair * outcomes.size + outcome for pair, outcome, *_ in branches]
        keys = distinct(np.concatenate(own_keys))
        what = "The number of possible outcomes, times the number of members,"
        check_size(len(keys) * len(models), MOST_DENSE_ENTRIES // 2, what, "Use fewer members.")
        likelihood, costs = np.zeros((2, len(keys), len(models)))
        successor = np.full(len(keys), -1)
        for member, (own, (*_, landings, chances, paid)) in enumerate(
            zip(own_keys, branches, strict=True)
        ):
            entries = np.searchsorted(keys, own)
            earlier = successor[entries]
            if (clash := np.flatnonzero((earlier >= 0) & (earlier != landings))).size:
                pair, outcome = divmod(own[clash[0]], outcomes.size)
                raise ModelError(
                    f"After {pairs.describe(pair)}, outcome {outcome} leads to another state in "
                    f"{describe(member)} than in an earlier member. Give each its own outcome."
                )
            successor[entries] = landings
            likelihood[:, member] = np.bincount(entries, chances, len(keys))
            costs[:, member] = np.bincount(entries, chances * paid, len(keys))
        np.divide(costs, likelihood, out=costs, where=likelihood > 0)
        indptr = pointers(np.bincount(keys // outcomes.size, minlength=len(pairs)))
        tables = _tables(models, depth, pairs, indptr, successor.astype(np.uint32), likelihood)
        return cls(tables, pairs, outcomes, keys % outcomes.size, costs)

    def span(self, stage: int, state: int) -> tuple[int, int]:
        """The range of a state's pairs."""
        node = stage * self.tables.state_stride + state
        return self.pairs.first.item(node), self.pairs.first.item(node + 1)

    def check_running(self, stage: int, state: int) -> None:
        low, high = self.span(stage, state)
        if low == high:
            raise ModelError(
                f"{self.pairs.states.describe(state)} is terminal: the episode is over."
            )

    def pair(self, stage: int, state: int, action: int) -> int:
        low, high = self.span(stage, state)
        if high - low == self.pairs.actions.size:
            return low + action
        pair = low + int(self.pairs.choices[low:high].searchsorted(action))
        if pair == high or self.pairs.choices[pair] != action:
            where = self.pairs.describe_node(stage * self.tables.state_stride + state)
            ended = ", which is terminal" if low == high else ""
            raise ModelError(
                f"{self.pairs.actions.describe(action)} is not available in {where}{ended}."
            )
        return pair

    def entry(self, pair: int, outcome: int) -> int:
        """-1 if no member allows it."""
        low, high = self.tables.indptr.item(pair), self.tables.indptr.item(pair + 1)
        entry = low + int(self.outcome[low:high].searchsorted(outcome))
        return entry if entry < high and self.outcome[entry] == outcome else -1

    def keys(self) -> Integers:
        """An increasing number for each entry, which depends on its pair and outcome alone."""
        return owners(self.tables.indptr).astype(np.int64) * self.outcomes.size + self.outcome


def check_alike(model: "MDP", other: "MDP", subject: str, standard: str) -> None:
    """Models in a family share all but their probabilities and payoffs."""
    features: dict[str, Callable[[MDP], Any]] = {
        "number of states": lambda each: each.n_states,
        "number of actions": lambda each: each.n_actions,
        "state labels": lambda each: each.states,
        "action labels": lambda each: each.actions,
        "criterion": lambda each: each.criterion,
        "horizon": lambda each: each.horizon,
        "discount": lambda each: each.discount,
        "terminal states": lambda each: each.terminal_states.tobytes(),
        "number of outcomes": lambda each: each.outcomes and each.outcomes.costs.shape[2],
    }
    fault = next((name for name, of in features.items() if of(model) != of(other)), None)
    if fault is None and not np.abs(model.initial - other.initial).max() <= 1e-12:
        fault = "initial distribution"
    depth = max(len(model._stages), len(other._stages))
    if fault is None and not all(
        np.array_equal(own.pairs.positions(), its.pairs.positions())
        for own, its in zip(_layers(model, depth), _layers(other, depth), strict=True)
    ):
        fault = "available actions"
    if fault:
        raise ModelError(
            f"{subject} differs from {standard} in its {fault}. "
            "They may differ only in their probabilities and payoffs."
        )


def _layers(model: "MDP", depth: int) -> tuple[Stage, ...]:
    return model._stages * (depth // len(model._stages))


def _branches(model: "MDP", depth: int) -> list[np.ndarray]:
    """The pair, outcome, next state, probability and cost of each thing that can happen."""
    parts, offset = [], 0
    for stage in _layers(model, depth):
        dynamics, seen = stage.dynamics, model.outcomes
        outcome: Integers
        if seen is None:
            pair, outcome = owners(dynamics.indptr).astype(np.int64), dynamics.indices
            paid = spread(dynamics.indptr, stage.cost) if stage.paid is None else stage.paid
            rest = [dynamics.indices, dynamics.data, paid]
        else:
            tables = seen.next_states, seen.probabilities, seen.costs
            rows = [each.reshape(-1, each.shape[2])[stage.pairs.positions()] for each in tables]
            pair, outcome = np.nonzero(rows[1])
            rest = [each[pair, outcome] for each in rows]
        parts.append([pair + offset, outcome, *rest])
        offset += dynamics.n_pairs
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _moves(indptr: Indices, successor: Indices, likelihood: Floats, n_states: int) -> Moves:
    keys = owners(indptr).astype(np.int64) * n_states + successor
    if (keys[1:] > keys[:-1]).all():
        return Moves(indptr, successor, likelihood)
    order = np.argsort(keys, kind="stable")
    merged_keys, starts = np.unique(keys[order], return_index=True)
    merged = np.add.reduceat(likelihood[order], starts)
    return Moves(pointers(np.bincount(merged_keys // n_states)), successor[order[starts]], merged)


def _tables(
    models: "Sequence[MDP]", depth: int, pairs: Pairs, indptr: Indices, successor: Indices,
    likelihood: Floats,
) -> Tables:  # fmt: skip
    model, starts = models[0], indptr[:-1]
    surprise = -np.log(likelihood, out=np.zeros(likelihood.shape), where=likelihood > 0)
    disputed = (likelihood != likelihood[:, :1]).any(axis=1)
    cost = [np.concatenate([stage.cost for stage in _layers(each, depth)]) for each in models]
    return Tables(
        horizon=model.horizon or 0,
        discount=float(model.discount),
        state_stride=0 if depth == 1 else model.n_states,
        pair_stride=len(pairs) if depth == 1 else 0,
        first=pairs.first,
        indptr=indptr,
        successor=successor,
        likelihood=likelihood,
        moves=_moves(indptr, successor, likelihood, model.n_states),
        cumulative=running_sums(indptr, likelihood),
        entropy=np.add.reduceat(likelihood * surprise, starts),
        informative=np.logical_or.reduceat(disputed, starts),
        cost=np.column_stack(cost),
        kinds=np.arange(len(models) + 1, dtype=np.uint32),
        by_kind=np.arange(len(models), dtype=np.uint32),
        final_cost=np.column_stack([each._sign * each.terminal_values for each in models]),
    )
