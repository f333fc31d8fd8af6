"""The part of a family that no observation changes: its models, and what is optimal in each."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import MOST_DENSE_ENTRIES, check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.models.mdp import MDP
from thermo_mdp.models.observations import Observations, check_alike
from thermo_mdp.models.stage import Stage
from thermo_mdp.models.usage import as_policy, checked_weights
from thermo_mdp.policies.labels import Labels
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.dynamics import Dynamics, spread
from thermo_solvers.kernels import EPSILON, Floats, pointers
from thermo_solvers.learning.plans import ENDED, Choices, Plan, choices_of
from thermo_solvers.learning.tables import Tables, mean_model
from thermo_solvers.minima import cheapest


class Members:
    def __init__(self, models: Sequence[MDP], labels: Labels, varies: bool = False) -> None:
        """With ``varies``, each stage gets its own pairs even if the stages are alike."""
        for index, model in enumerate(models):
            if not isinstance(model, MDP):
                raise ModelError(f"{labels.describe(index)} must be an MDP, not {model!r}.")
            check_alike(models[0], model, labels.describe(index), labels.describe(0))
        if not len(models[0].pairs):
            raise ModelError("Every state is terminal, so there is nothing to do or to learn.")
        self.models, self.labels = tuple(models), labels
        self.seen = Observations.of(models, labels.describe, varies)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def template(self) -> MDP:
        """For what all members share."""
        return self.models[0]

    @property
    def horizon(self) -> int:
        if self.template.horizon is None:
            raise ModelError(
                "Regret, information gain and agents work in episodes, so the family's models "
                "need a horizon=. It can go with a discount and with terminal states."
            )
        return self.template.horizon

    @cached_property
    def gaps(self) -> Floats:
        """(pairs of all stages, M): each member's Q* less its V*, as a cost."""
        size = self.horizon and len(self.template.pairs) * len(self.models)
        what = "The number of state-action pairs, over all stages and members,"
        check_size(size, MOST_DENSE_ENTRIES, what, "Use fewer members, or a shorter horizon.")
        result = np.empty((len(self.template.pairs), len(self.models)))
        for member, model in enumerate(self.models):
            process, cost = model.process(), model.charges()[0]
            values = process.optimise(cost, 0.0, Accuracy()).values
            gap = cost + process.lookahead(values) - spread(process.first, values)
            # Actions that tie but for rounding must tie exactly, as no regret ends all exploring.
            sizes = np.abs(cost) + process.lookahead(np.abs(values))
            result[:, member] = np.where(gap > 64 * EPSILON * sizes, gap, 0.0)
        return result

    @cached_property
    def optimal(self) -> Choices:
        """(M, T, S): each member's optimal plan."""
        return np.stack([self.plan(self.cheapest(gaps)).choices for gaps in self.gaps.T])

    @cached_property
    def by_best_policy(self) -> Tables:
        """The tables, with members that share their optimal plan as one kind."""
        numbers: dict[bytes, int] = {}
        return self.grouped(
            [numbers.setdefault(plan.tobytes(), len(numbers)) for plan in self.optimal]
        )

    def grouped(self, keys: ArrayLike) -> Tables:
        """The tables, with members that share a key as one kind."""
        _, kinds, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        order = np.argsort(kinds, kind="stable").astype(np.uint32)
        return self.seen.tables._replace(kinds=pointers(sizes), by_kind=order)

    def cheapest(self, cost: Floats) -> Floats:
        """The policy that takes the first pair with the least cost, on the pairs of all stages."""
        return cheapest(self.template.pairs.first, cost)

    def plans(self, policy: Any) -> list[tuple[float, Plan]]:
        """Each component of a policy, in any form that `evaluate` takes, with its weight."""
        components = as_policy(policy, self.template).components
        return [
            (share, self.plan(checked_weights(self.template, each))) for share, each in components
        ]

    def plan(self, weights: Floats) -> Plan:
        """From probabilities for the pairs of all stages."""
        choices = choices_of(self.seen.tables, weights)
        return Plan(choices, weights if choices.min() < ENDED else np.zeros(0))

    def mean_model(self, weights: Floats) -> MDP:
        tables, template, stages, offset = self.seen.tables, self.template, [], 0
        mean = mean_model(tables, weights)
        possible = mean.probability > 0
        indptr = pointers(possible)[tables.moves.indptr]
        successors, chances = tables.moves.successor[possible], mean.probability[possible]
        for stage in template._timeline[: None if tables.state_stride else 1]:
            start, offset = offset, offset + len(stage.pairs)
            own, moves = indptr[start : offset + 1], slice(indptr[start], indptr[offset])
            dynamics = Dynamics(stage.pairs.first, own - own[0], successors[moves], chances[moves])
            stages.append(Stage(stage.pairs, dynamics, mean.cost[start:offset]))
        final = template._sign * mean.final_cost
        return template._with(
            _stages=tuple(stages), terminal_values=final, outcomes=None, _bath=None
        )
