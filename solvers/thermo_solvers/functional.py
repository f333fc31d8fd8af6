"""Expected sums over steps, each of which depends on the policy in one state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol, Self

import numpy as np

from thermo_solvers.dynamics import normalised, spread, state_sums, uniform
from thermo_solvers.kernels import Floats, Indices, Integers
from thermo_solvers.process import log_policy
from thermo_solvers.refinement import typical_size


class RowCost(Protocol):
    """A convex function of each node's probabilities. Node ``n``'s start at ``first[n]``."""

    @property
    def first(self) -> Indices: ...

    @property
    def is_separable(self) -> bool:
        """Whether it is a sum over the pairs."""

    @property
    def stiffness(self) -> Floats | None:
        """If the cost is ``sum(stiffness * policy**2) - 1`` at each node."""

    @property
    def curvature(self) -> float:
        """The multiple of the negative entropy that curves about as sharply."""

    @property
    def centre(self) -> Floats:
        """A positive policy where it is well behaved, such as its prior."""

    def value(self, policy: Floats) -> Floats:
        """At each node; 0 where it has no pairs."""

    def slope(self, policy: Floats) -> Floats:
        """The gradient at a positive policy, up to a constant at each node."""

    def taken(self, places: Integers, first: Indices) -> Self:
        """On these of its pairs, where each new node draws on one old node."""

    def conic(self, mass: Any, pairs: Integers) -> tuple[Any, list[Any]]:
        """The expected sum in CVXPY, given these pairs' occupancy; and its constraints."""


@dataclass(frozen=True, eq=False)
class Functional:
    """``constant`` plus the expected sum of ``cost + temperature * ln(policy)`` and of each of the
    ``curved`` costs times its weight.
    """

    cost: Floats
    temperature: float = 0.0
    constant: float = 0.0
    curved: tuple[tuple[float, RowCost], ...] = ()

    @property
    def heat(self) -> float:
        """The temperature that would curve about as sharply."""
        return self.temperature + sum(weight * rows.curvature for weight, rows in self.curved)

    def per_pair(self, policy: Floats) -> Floats:
        """What each pair adds to the total, under this policy."""
        result = self.cost
        if self.temperature:
            result = log_policy(policy)
            result *= self.temperature
            result += self.cost
        return result + self.curved_cost(policy) if self.curved else result

    def curved_cost(self, policy: Floats) -> Floats:
        per_node = sum(weight * rows.value(policy) for weight, rows in self.curved)
        return np.asarray(spread(self.curved[0][1].first, per_node))

    def gradient(self, policy: Floats) -> Floats:
        """With respect to the occupancy."""
        result = self.per_pair(policy)
        for weight, rows in self.curved:
            slope = weight * rows.slope(policy)
            result += slope - spread(rows.first, state_sums(rows.first, policy * slope))
        return result

    def centre(self, first: Indices) -> Floats:
        """A policy that is unlikely wherever any of the costs is steep."""
        least = reduce(np.minimum, [rows.centre for _, rows in self.curved], even := uniform(first))
        return normalised(first, least, even)

    def is_strict(self, policy: Floats) -> bool:
        """Whether it surely bends in every direction at this policy."""
        if self.temperature > 0 or not self.curved:
            return self.temperature > 0
        if not all(rows.is_separable for _, rows in self.curved):
            return False
        slopes = [
            sum(weight * rows.slope(share * policy) for weight, rows in self.curved)
            for share in (0.999, 1.0, 1.001)
        ]
        return bool(np.diff(np.array(slopes), axis=0).min(initial=np.inf) > 1e-6 * self.heat)

    def taken(self, places: Integers, first: Indices) -> "Functional":
        curved = tuple((weight, rows.taken(places, first)) for weight, rows in self.curved)
        return replace(self, cost=self.cost[places], curved=curved)

    def typical(self) -> float:
        return typical_size(self.cost) + abs(self.heat)


def combined(parts: Sequence[tuple[float, Functional]], constant: float = 0.0) -> Functional:
    """A weighted sum."""
    cost, temperature = np.zeros(len(parts[0][1].cost)), 0.0
    curved: list[tuple[float, RowCost]] = []
    for weight, functional in parts:
        if weight:
            cost += weight * functional.cost
            temperature += weight * functional.temperature
            constant += weight * functional.constant
            curved += [(float(weight * own), rows) for own, rows in functional.curved]
    return Functional(cost, float(temperature), float(constant), tuple(curved))
