"""Totals that are not a fixed cost for each pair, and policies that cannot see all of a node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from thermo_solvers.functional import Functional, combined
from thermo_solvers.kernels import Floats, Indices, inner, kernel
from thermo_solvers.process import Process, log_policy


class NoGradientError(Exception):
    """A charge has no tangent at this occupancy."""


class Charge(Protocol):
    """A smooth function of the occupancy."""

    @property
    def log_weight(self) -> float:
        """How sharply it curves, as a multiple of the expected sum of ln(policy)."""

    def tangent(self, policy: Floats, occupancy: Floats) -> tuple[Floats, float]:
        """The gradient, and the value less ``occupancy . gradient``."""


@dataclass(frozen=True, eq=False)
class Pooling:
    """Pair ``p`` counts towards entry ``where[p]`` of an array whose last axis is the action."""

    where: Indices
    shape: tuple[int, ...]

    def pool(self, per_pair: Floats) -> Floats:
        result = np.zeros(self.shape)
        _add_up(self.where, per_pair, result.reshape(-1))
        return result

    def add(self, weight: float, table: Floats, per_pair: Floats) -> None:
        _hand_out(self.where, weight * table.ravel(), per_pair)


@dataclass(frozen=True, eq=False)
class Variational:
    """The least, over references, of the expected sum of cost(reference) + log_weight * ln(policy).

    With ``blurring``, the policy in that sum is the mean over what the charge does not remember.
    """

    pooling: Pooling
    reference: Callable[[Floats], Floats]  # the best one for a pooled occupancy
    cost: Callable[[Floats], Floats]  # shaped as the pooled occupancy
    log_weight: float
    blurring: Pooling | None = None

    def tangent(self, policy: Floats, occupancy: Floats) -> tuple[Floats, float]:
        result = np.zeros(len(policy))
        if self.log_weight and self.blurring is None:
            result = self.log_weight * log_policy(policy)
        elif self.log_weight and self.blurring:
            self.blurring.add(self.log_weight, log_shares(self.blurring.pool(occupancy)), result)
        self.pooling.add(1.0, self.cost(self.reference(self.pooling.pool(occupancy))), result)
        return result, 0.0


@dataclass(frozen=True, eq=False)
class FinalInformation:
    """I(final state; all actions). ``landing`` takes the occupancy to their joint distribution."""

    landing: Any  # sparse, (histories * S, pairs)
    n_states: int
    log_weight: float = 1.0

    def tangent(self, policy: Floats, occupancy: Floats) -> tuple[Floats, float]:
        joint = (self.landing @ occupancy).reshape(-1, self.n_states)
        return (log_shares(joint) - log_shares(joint.sum(axis=0))).ravel() @ self.landing, 0.0


def log_shares(mass: Floats) -> Floats:
    """ln of each entry's share along the last axis; equal shares where there is no mass."""
    mass = mass + 1e-305
    return np.asarray(np.log(mass) - np.log(mass.sum(axis=-1, keepdims=True)))


@dataclass(frozen=True, eq=False)
class Tie:
    """The policy is ``matrix`` times a table of choices, whose row ``n`` starts at ``first[n]``."""

    matrix: Any
    first: Indices


@dataclass(frozen=True, eq=False)
class Total:
    functional: Functional
    weights: Floats  # on each of the program's charges


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise the first total, while each other is at most zero or, if ``equality``, zero."""

    process: Process
    charges: Sequence[Charge]
    totals: Sequence[Total]
    equality: Sequence[bool]
    tie: Tie | None = None

    @property
    def first(self) -> Indices:
        """Where each row of the choices starts."""
        return self.process.first if self.tie is None else self.tie.first

    def policy(self, choices: Floats) -> Floats:
        return choices if self.tie is None else np.asarray(self.tie.matrix @ choices)

    def gathered(self, per_pair: Floats) -> Floats:
        """For each choice, the sum over the pairs that it drives."""
        return per_pair if self.tie is None else np.asarray(per_pair @ self.tie.matrix)

    def priced(self, multipliers: Floats, objective_weight: float = 1.0) -> "Program":
        """The Lagrangian, with no constraints."""
        weights = np.append(objective_weight, multipliers)
        functional = combined(
            [(w, each.functional) for w, each in zip(weights, self.totals, strict=True)]
        )
        total = Total(functional, weights @ np.array([each.weights for each in self.totals]))
        return Program(self.process, self.charges, [total], [], self.tie)

    def curvature(self, total: Total) -> float:
        return float(abs(total.functional.heat) + self.log_weight(total))

    def log_weight(self, total: Total) -> float:
        """The charges' part of `curvature`."""
        return float(np.abs(total.weights) @ [each.log_weight for each in self.charges])

    def tangents(self, policy: Floats, occupancy: Floats) -> list[Functional]:
        """Each total, with tangents in place of its charges."""
        charged, result = [each.tangent(policy, occupancy) for each in self.charges], []
        for total in self.totals:
            cost, constant = total.functional.cost, total.functional.constant
            for weight, (gradient, offset) in zip(total.weights, charged, strict=True):
                if weight:
                    cost, constant = cost + weight * gradient, constant + weight * offset
            result.append(replace(total.functional, cost=cost, constant=constant))
        return result

    def gradients(self, policy: Floats, occupancy: Floats) -> tuple[list[Floats], Floats]:
        """Of each total; and the totals less ``occupancy . gradient``."""
        tangents = self.tangents(policy, occupancy)
        constants = np.array([each.constant for each in tangents])
        return [each.gradient(policy) for each in tangents], constants

    def measure(self, choices: Floats, occupancy: Floats | None = None) -> tuple[Floats, Floats]:
        """Each total, and the sum of the sizes of its parts."""
        policy = self.policy(choices)
        occupancy = self.process.visits(policy).occupancy if occupancy is None else occupancy
        gradients, constants = self.gradients(policy, occupancy)
        sizes = np.array([inner(occupancy, np.abs(each)) for each in gradients])
        steps = [each.functional.typical() + self.curvature(each) for each in self.totals]
        totals = constants + [inner(occupancy, each) for each in gradients]
        sizes = np.maximum(sizes, 1e-3 * np.array(steps))
        sizes[1:] = np.maximum(
            sizes[1:], [abs(each.functional.constant) for each in self.totals[1:]]
        )
        return totals, np.where(sizes > 0, sizes, 1.0)


@kernel
def _add_up(where: Indices, per_pair: Floats, result: Floats) -> None:
    for pair in range(len(where)):
        result[where[pair]] += per_pair[pair]


@kernel
def _hand_out(where: Indices, table: Floats, per_pair: Floats) -> None:
    for pair in range(len(where)):
        per_pair[pair] += table[where[pair]]
