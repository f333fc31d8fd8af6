"""A convex statement as arrays for the solvers, and their findings in the user's words."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

import numpy as np

from thermo_mdp.errors import InfeasibleError, ModelError, UnboundedError
from thermo_mdp.models.criterion import check_communicating
from thermo_mdp.policies import MemoryPolicy, MixturePolicy, Policy
from thermo_mdp.programs.start import Start
from thermo_mdp.programs.statement import Statement
from thermo_mdp.terms import Expression
from thermo_mdp.terms.probing import check_tangent
from thermo_mdp.terms.row_costs import Rows
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.average import Average
from thermo_solvers.dynamics import spread
from thermo_solvers.first_exit import FirstExit
from thermo_solvers.functional import Functional
from thermo_solvers.kernels import Floats, Mask
from thermo_solvers.lagrangian import Lagrangian
from thermo_solvers.loops import FreeTrapError, UnboundedLoopError
from thermo_solvers.process import Blend


class Quotient(NamedTuple):
    """weight * regret^2 / gain"""

    weight: float
    regret: Functional
    gain: Functional


class Lowered:
    """The process and the functionals, on the pairs that the program may use.

    The objective and each constraint is its entry of ``functionals`` plus its ``quotients``.
    """

    def __init__(self, statement: Statement, start: Start | None = None) -> None:
        self.statement, self.model = statement, statement.model
        self.start = start or Start()
        self.process = self.start.process = self.start.process or self.model.process()
        functionals = [statement.functional(each) for each in statement.expressions]
        self.kept: Mask | None = None  # among the model's pairs; None for all
        self._elsewhere: Floats | None = None  # the policy in states that keep no pair
        if any(each.cost.max(initial=0.0) == np.inf for each in functionals):
            self._forbid(np.logical_and.reduce([each.cost < np.inf for each in functionals]))
        is_joint = statement.constraints or statement.has_ratios or statement.is_charged
        if is_joint and isinstance(self.process, FirstExit):
            self._keep_to_runs_that_end(self.process)
        self.functionals = [self._on_kept(each) for each in functionals]
        self.objective, *self.constraints = self.functionals
        self.quotients = list(map(self._quotients, statement.expressions))

    @property
    def rows(self) -> list[Rows]:
        """The convex costs on each state's probabilities."""
        return [
            rows for each in self.functionals for _, rows in each.curved if isinstance(rows, Rows)
        ]

    @property
    def claimed(self) -> list[Rows]:
        return [rows for rows in self.rows if rows.is_claimed]

    def check_claims(self, policy: Policy) -> None:
        """A bound rests on each cost's tangent at the answer, in every state."""
        for rows, (_, table) in product(self.claimed, policy.components):
            if rows.derivative and not isinstance(table, MemoryPolicy):
                weights = table._weights[rows.origin]
                check_tangent(rows, weights, np.random.default_rng(0), rows.curvature)

    def lagrangian(self, accuracy: Accuracy) -> Lagrangian:
        equality = self.statement.equality
        return Lagrangian(self.process, self.objective, self.constraints, equality, accuracy)

    def policy(self, blend: Blend) -> Policy:
        pairs, idle = self.model.pairs, self.model._idle
        tables = [Policy._on_pairs(pairs, self._lifted(policy), idle) for _, policy in blend]
        return (
            tables[0] if len(tables) == 1 else MixturePolicy(tables, [share for share, _ in blend])
        )

    @contextmanager
    def named_errors(self) -> Iterator[None]:
        describe = self.model.pairs.states.describe
        try:
            yield
        except UnboundedLoopError as loop:
            raise UnboundedError(
                f"{self.statement.objective!r} is unbounded: a policy can keep returning to "
                f"{describe(loop.state)}, and gains more the longer it puts off ending. "
                "Give the model a discount or a horizon, or make each step cost more."
            ) from None
        except FreeTrapError as trap:
            raise ModelError(
                f"No policy can reach a terminal state from {describe(trap.state)}, and staying "
                "there costs nothing. List it in terminal_states, or give the model a discount."
            ) from None

    def _quotients(self, expression: Expression) -> list[Quotient]:
        def lowered(side: Expression) -> Functional:
            return self._on_kept(self.statement.functional(side))

        ratios = self.statement.ratios(expression)
        return [
            Quotient(weight, lowered(form.regret), lowered(form.gain)) for weight, _, form in ratios
        ]

    def _on_kept(self, functional: Functional) -> Functional:
        if self.kept is None:
            return functional
        return functional.taken(np.flatnonzero(self.kept), self.process.first)

    def _lifted(self, policy: Floats) -> Floats:
        if self.kept is None:
            return policy
        result = np.zeros(len(self.kept)) if self._elsewhere is None else self._elsewhere.copy()
        result[self.kept] = policy
        return result

    def _forbid(self, finite: Mask) -> None:
        pairs = self.model.pairs
        self.kept, self.process = finite, self.process.restrict(finite)
        bare = (np.diff(self.process.first) == 0) & (np.diff(pairs.first) > 0)
        if bare.any():
            raise ModelError(
                f"Every action available in {pairs.describe_node(int(bare.argmax()))} has zero "
                "prior probability. Give the prior some mass on an available action there."
            )
        if isinstance(self.process, Average):
            subject = "the model, without the actions that have zero prior,"
            check_communicating(self.process.dynamics, pairs.states, subject)

    def _keep_to_runs_that_end(self, process: FirstExit) -> None:
        """Constraints concern runs from the start, so loops that those never meet do not count."""
        if (stuck := np.flatnonzero((process.initial > 0) & ~process.sure_to_end[0])).size:
            raise InfeasibleError(
                f"No policy is sure to end from {self.model.pairs.states.describe(stuck[0])}, "
                "where a run may start, so no total is finite. Start elsewhere, or use a discount."
            )
        support = process.support()
        if support.all():
            return
        self.process = process.restrict(support)
        outside = spread(process.first, np.diff(self.process.first) == 0)
        self._elsewhere = self._lifted(process.default_policy() * outside)
        self.kept = np.ones(len(support), bool) if self.kept is None else self.kept
        self.kept[np.flatnonzero(self.kept)] = support
