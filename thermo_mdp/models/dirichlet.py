"""An MDP whose transitions are unknown, with a Dirichlet belief on each row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import Frozen, as_count, as_floats, as_generator, as_number, check_dense
from thermo_mdp.errors import ImpossibleDataError, ModelError
from thermo_mdp.estimate import Estimate
from thermo_mdp.models.mdp import MDP
from thermo_mdp.models.members import Members
from thermo_mdp.models.stage import Stage
from thermo_mdp.models.usage import as_policy, checked_weights
from thermo_mdp.policies import Policy
from thermo_mdp.policies.labels import Labels
from thermo_mdp.policies.policy import Seed
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.dynamics import spread
from thermo_solvers.finite import FiniteHorizon, Stack
from thermo_solvers.kernels import Floats, inner
from thermo_solvers.process import Process


class DirichletMDP(Frozen):
    """Payoffs are known. It cannot be changed: `update` returns the posterior.

    Parameters
    ----------
    counts : (S, A, S), or (T, S, A, S) with independent stages; a zero rules a move out
    stages : "independent" for a belief about each stage, or "shared" for one kernel
        With a shared kernel, the mean model's values and information are only approximations.
    options : as for `MDP`, with a ``horizon``

    Examples
    --------
    >>> belief = DirichletMDP(np.ones((2, 1, 2)), rewards=[0, 1], horizon=3, stages="shared")
    >>> belief.update(0, 0, 1).counts[0, 0]
    array([1., 2.])
    """

    stages: Literal["independent", "shared"]
    _template: MDP  # with each move that some stage allows
    _counts: Floats  # (1 or T, the template's transitions)

    def __init__(
        self,
        counts: ArrayLike,
        *,
        stages: Literal["independent", "shared"] = "independent",
        **options: Any,
    ) -> None:
        table = as_floats(counts, "counts")
        if not isinstance(stages, str) or stages not in ("independent", "shared"):
            raise ModelError(f'stages must be "independent" or "shared", not {stages!r}.')
        horizon = as_count(options.get("horizon"), "The horizon of a DirichletMDP")
        depth = horizon if stages == "independent" else 1
        if table.ndim != 3 and not (table.ndim == 4 and len(table) == depth):
            raise ModelError(
                f"counts has shape {table.shape}. It must be (S, A, S) or ({depth}, S, A, S)."
            )
        if (wrong := np.argwhere(~((table >= 0) & (table < np.inf)))).size:
            raise ModelError(
                f"counts{wrong[0].tolist()} is {table[tuple(wrong[0])]}, which is not a count."
            )
        table = table.reshape(-1, *table.shape[-3:])
        possible = (table > 0).any(axis=0)
        template = MDP(possible / np.maximum(possible.sum(axis=2, keepdims=True), 1), **options)
        table = table.swapaxes(1, 2) if options.get("layout") == "action-first" else table
        stage = template._stages[0]
        check_dense((depth, len(stage.dynamics.data)), "the counts", 'Use stages="shared".')
        rows = spread(stage.dynamics.indptr, stage.pairs.positions())
        own = table.reshape(len(table), -1, template.n_states)[:, rows, stage.dynamics.indices]
        self._set(stages=stages, _template=template, _counts=np.resize(own, (depth, own.shape[1])))
        if (empty := np.argwhere(self._totals(self._counts) == 0)).size:
            raise ModelError(
                f"At stage {empty[0, 0]}, {stage.pairs.describe(empty[0, 1])} has no counts."
            )

    @classmethod
    def like(cls, model: MDP, count: float | None = None, **options: Any) -> Self:
        """Knows all of a model but its transitions, which each get this count: 1 / S by default."""
        if not isinstance(model, MDP) or any(
            not np.array_equal(each.cost, model._stages[0].cost) for each in model._stages
        ):
            raise ModelError("like needs an MDP whose payoffs are the same at each stage.")
        shape, stage = (model.n_states, model.n_actions, model.n_states), model._stages[0]
        check_dense(shape, "the counts")
        if not options.keys() & {"costs", "rewards"}:
            if any(each.paid is not None for each in model._stages):
                raise ModelError(
                    "This model's payoffs depend on the next state, and it keeps them only for "
                    "moves that can happen, which would give those away. Pass rewards= or costs= "
                    "to like, of shape (S, A, S)."
                )
            payoffs = model._sign * stage.pairs.scatter(stage.cost, "costs")
            options["costs" if model._sign > 0 else "rewards"] = payoffs
        known: dict[str, Any] = {
            "allowed": stage.pairs.scatter(np.ones(len(stage.pairs), bool), "allowed"),
            "layout": "state-first",
        }
        shared = "initial", "discount", "horizon", "terminal_values", "states", "actions"
        known |= {name: getattr(model, name) for name in shared}
        known["terminal_states"] = np.isin(np.arange(shape[0]), model.terminal_states)
        each = 1 / shape[0] if count is None else as_number(count, "count")
        return cls(np.full(shape, each), **known | options)

    @property
    def n_states(self) -> int:
        return self._template.n_states

    @property
    def n_actions(self) -> int:
        return self._template.n_actions

    @property
    def states(self) -> Sequence[Any]:
        return self._template.states

    @property
    def actions(self) -> Sequence[Any]:
        return self._template.actions

    @property
    def horizon(self) -> int:
        return self._template.horizon or 0

    @property
    def counts(self) -> Floats:
        """(T, S, A, S), or (S, A, S) if the kernel is shared."""
        stage, size = self._template._stages[0], self.n_states
        check_dense(shape := (len(self._counts), size, self.n_actions, size), "the counts")
        result = np.zeros((shape[0], size * self.n_actions, size))
        rows = spread(stage.dynamics.indptr, stage.pairs.positions())
        result[:, rows, stage.dynamics.indices] = self._counts
        return result.reshape(shape[self.stages == "shared" :])

    def update(self, state: Any, action: Any, outcome: Any, stage: int | None = None) -> Self:
        """The posterior after one step. ``outcome`` is the next state."""
        if stage is None and len(self._counts) > 1:
            raise ModelError("The stages are independent, so update needs stage=.")
        pairs, counts = self._template.pairs, self._counts.copy()
        step = pairs.states.index(state), pairs.actions.index(action), pairs.states.index(outcome)
        counts[self._place(Labels("stage", self.horizon).index(stage or 0), *step)] += 1
        return self._with(_counts=counts)

    def sample(self, seed: Seed = None) -> MDP:
        """A model drawn from the belief. In a loop, pass one Generator."""
        return self._model(self._sampled(as_generator(seed)))

    def _sampled(self, rng: np.random.Generator) -> Floats:
        """Each move's probability, up to a factor for each row."""
        indptr = self._indptr
        # In logarithms, since a gamma variable of small shape underflows.
        with np.errstate(divide="ignore"):
            logs = np.log(rng.standard_gamma(self._counts + 1))
            logs -= rng.standard_exponential(logs.shape) / self._counts
        logs -= np.repeat(np.maximum.reduceat(logs, indptr[:-1], axis=1), np.diff(indptr), axis=1)
        return np.asarray(np.exp(logs))

    def mean_model(self) -> MDP:
        """The model with the expected transitions. It has `InformationGain`."""
        return self._informing(self._model(self._counts))

    def regret(self, policy: Any, *, samples: int = 1000, seed: Seed = 0) -> Estimate:
        """E[V* - V(policy)], from sampled models: a float with a ``standard_error``."""
        rng, template, gaps = as_generator(seed), self._template, []
        parts = [
            (share, checked_weights(template, each))
            for share, each in as_policy(policy, template).components
        ]
        for _ in range(as_count(samples, "samples")):
            process, cost = self._process(self._sampled(rng))
            own = sum(share * inner(process.visits(each).occupancy, cost) for share, each in parts)
            gaps.append(max(own - process.optimise(cost, 0.0, Accuracy()).value, 0.0))
        return Estimate(
            float(np.mean(gaps)), np.std(gaps, ddof=1) / samples**0.5 if samples > 1 else np.inf
        )

    def __repr__(self) -> str:
        return f"Dirichlet{repr(self._template)[:-1]}, {self.stages} stages)"

    @cached_property
    def _members(self) -> Members:
        return Members([self._template], Labels("member", 1), varies=True)

    @cached_property
    def _indptr(self) -> np.ndarray:
        return self._template._stages[0].dynamics.indptr.astype(np.int64)

    def _totals(self, per_move: Floats) -> Floats:
        return np.add.reduceat(per_move, self._indptr[:-1], axis=1)

    def _shares(self, per_move: Floats) -> Floats:
        return per_move / np.repeat(self._totals(per_move), np.diff(self._indptr), axis=1)

    def _model(self, weights: Floats) -> MDP:
        first, shares = self._template._stages[0], self._shares(weights)
        costs = (
            [first.cost] * len(shares) if first.paid is None else self._totals(shares * first.paid)
        )
        stages = (
            Stage(first.pairs, replace(first.dynamics, data=data), cost, paid=first.paid)
            for data, cost in zip(shares, costs, strict=True)
        )
        return self._template._with(_stages=tuple(stages), pairs=self._template.pairs)

    def _process(self, weights: Floats) -> tuple[Process, Floats]:
        """The process and the costs of `_model`, which is slow to build for one solve."""
        template, stage = self._template, self._template._stages[0]
        if stage.paid is not None or template.terminal_values.any() or len(weights) == 1:
            return (model := self._model(weights)).process(), model.charges()[0]
        stack, cost = Stack(stage.dynamics, self._shares(weights)), template.charges()[0]
        return FiniteHorizon(stack, template.initial.copy(), template.discount), cost

    def _best_policy(self, weights: Floats) -> Policy:
        process, cost = self._process(weights)
        found = process.optimise(cost, 0.0, Accuracy())
        return Policy._on_pairs(self._template.pairs, found.policy, self._template._idle)

    def _informing(self, model: MDP) -> MDP:
        """What a step would tell about its own row, and the variance form of that."""
        from scipy.special import digamma, entr

        means, totals = self._shares(self._counts), self._totals(self._counts)
        information = self._totals(means * digamma(self._counts + 1) + entr(means))
        information -= digamma(totals + 1)
        variance = self._totals(means * (1 - means)) / (totals + 1)
        return model._with(_information=information.clip(0).ravel(), _variance=variance.ravel())

    def _place(self, stage: int, state: int, action: int, following: int) -> tuple[int, int]:
        seen, moves = self._members.seen, self._template._stages[0].dynamics
        pair, layer = seen.pair(0, state, action), stage % len(self._counts)
        low, high = moves.indptr.item(pair), moves.indptr.item(pair + 1)
        move = low + int(moves.indices[low:high].searchsorted(following))
        if move == high or moves.indices[move] != following or not self._counts[layer, move]:
            raise ImpossibleDataError(
                f"The step from {seen.pairs.describe(pair)} to "
                f"{seen.pairs.states.describe(following)} has a count of zero, so the belief rules "
                "it out. The belief is unchanged."
            )
        return layer, move
