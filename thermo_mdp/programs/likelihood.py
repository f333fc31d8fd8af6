"""The likelihood of observed choices, as a function of a program's parameters."""

import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from thermo_mdp.errors import (
    InaccurateWarning,
    InfeasibleError,
    ModelError,
    NotConvexError,
    UnboundedError,
)
from thermo_mdp.models import Model
from thermo_mdp.models.usage import checked_table, checked_weights
from thermo_mdp.policies.observed import Observed
from thermo_mdp.programs.problem import Problem
from thermo_mdp.programs.result import Result
from thermo_mdp.programs.start import Start
from thermo_solvers.dynamics import owners, pairs_of, spread, state_sums, uniform
from thermo_solvers.kernels import Floats, Integers

SHARP = 1e-10  # differences of probabilities need sharper solves than usual
LEAST = 1e-300
OUT_OF_RANGE = ArithmeticError, InfeasibleError, ModelError, NotConvexError, UnboundedError


class Likelihood:
    """A *cell* is an available action, in a situation where some choice was seen.

    The last of ``values`` is the lapse rate, and the rest go to ``make_problem``.
    """

    def __init__(self, make_problem: Callable[[Floats], Any], data: Any, start: Floats) -> None:
        self._make_problem, self._observed = make_problem, Observed(data)
        self._chances = lru_cache(16)(self._solved_chances)
        result = self.solve(start[:-1])
        self._model, self._memory = result.model, result.policy.memory
        self._cells, self._first, self.counts = self._read(result.model)
        self._totals = spread(self._first, state_sums(self._first, self.counts))
        self._even = uniform(self._first)

    def solve(self, values: Floats, relative: float | None = None) -> Result:
        if not isinstance(problem := self._make_problem(values), Problem):
            raise ModelError(f"make_problem must return a Problem, not {type(problem).__name__}.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InaccurateWarning)
            return problem._solve(Start(), relative=relative or SHARP)

    def probabilities(self, values: Floats) -> Floats:
        """Of each cell; NaN where the parameters give no program that can be solved."""
        lapse = float(values[-1])
        return (1 - lapse) * self._chances(tuple(values[:-1].tolist())) + lapse * self._even

    def log(self, values: Floats) -> float:
        total = float(self.counts @ np.log(np.maximum(self.probabilities(values), LEAST)))
        return total if total <= 0 else -np.inf if np.isnan(total) else 0.0

    def residuals(self, values: Floats) -> Floats:
        """Deviance residuals: their squares sum to a constant less twice the log-likelihood."""
        from scipy.special import kl_div

        expected = self._totals * np.maximum(self.probabilities(values), LEAST)
        excess = np.divide(
            expected - self.counts, self.counts, where=self.counts > 0, out=1 + 0 * expected
        )
        # Near a perfect fit the series keeps the digits that the closed form loses.
        near = self.counts * excess**2 * (1 - 2 * excess / 3)
        squares = np.where(np.abs(excess) < 1e-4, near, 2 * kl_div(self.counts, expected))
        return np.asarray(np.sign(excess) * np.sqrt(squares))

    def roots(self, values: Floats) -> Floats:
        """The squares of their derivatives sum to the Fisher information."""
        return np.asarray(2 * np.sqrt(self._totals * np.maximum(self.probabilities(values), 0.0)))

    def impossible(self, values: Floats) -> str | None:
        """A choice that was made, and has no chance."""
        wrong = np.flatnonzero((self.counts > 0) & (self.probabilities(values) <= LEAST))
        return self._model.pairs.describe(int(self._pairs[wrong[0]])) if wrong.size else None

    def _read(self, model: Model) -> tuple[Integers, Any, Floats]:
        pairs, observed = model.pairs, self._observed
        if (model.horizon or 1) > 1 and not observed.has_stages:
            raise ModelError(
                "With a horizon, the policy changes from stage to stage. Give the data a stage "
                "column, counted from 0."
            )
        counts = observed.counts(pairs)
        if not self._memory:
            self._pairs, first = pairs_of(
                pairs.first, np.flatnonzero(state_sums(pairs.first, counts))
            )
            return self._pairs, first, counts[self._pairs]
        size, width, contexts = model.n_states, model.n_actions, model.n_actions**self._memory
        rows = observed.stages(pairs) * contexts + observed.contexts(pairs, self._memory)
        rows = rows * size + observed.indices(pairs.states)
        seen = np.unique(rows[observed.weights > 0])
        self._pairs, first = pairs_of(pairs.first, seen // (contexts * size) * size + seen % size)
        cells = seen[owners(first)] * width + pairs.choices[self._pairs]
        places = np.searchsorted(cells, rows * width + observed.indices(pairs.actions))
        return (
            cells,
            first,
            np.bincount(places, observed.weights, len(cells) + 1)[:-1].astype(float),
        )

    def _solved_chances(self, values: tuple[float, ...]) -> Floats:
        try:
            with np.errstate(all="ignore"):
                result = self.solve(np.array(values))
        except OUT_OF_RANGE:
            return np.full(len(self._cells), np.nan)
        policy, pairs = result.policy, self._model.pairs
        if policy.memory != self._memory or not np.array_equal(
            result.model.pairs.first, pairs.first
        ):
            raise ModelError("All parameters must give the same states, actions and memory.")
        if policy.memory:
            return np.asarray(checked_table(self._model, policy).ravel()[self._cells])
        return checked_weights(result.model, policy)[self._cells]
