"""Terms that charge for how sharply a policy chooses."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import as_distributions, as_floats
from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model
from thermo_mdp.models.stage import Stage
from thermo_mdp.policies import Policy
from thermo_mdp.policies.labels import aligned
from thermo_mdp.terms.linear import own_copy
from thermo_mdp.terms.term import EntropicForm, Term
from thermo_solvers.dynamics import uniform
from thermo_solvers.kernels import Floats


class Entropy(Term):
    """The expected sum of -ln policy(a | s), in nats.

    >>> import thermo_mdp as tm
    >>> model = tm.MDP([[[1], [1]]], rewards=[[1, 0]], discount=0.5)
    >>> round(tm.Problem(model, tm.Maximize(tm.Reward() + Entropy())).solve().value, 6)
    2.626523
    """

    default_name = "entropy"

    def entropic_form(self, model: Model) -> EntropicForm:
        return EntropicForm(np.broadcast_to(0.0, len(model.pairs)), -1.0)


class PolicyKL(Term):
    """The expected sum of ln(policy(a | s) / prior(a | s)), in nats.

    An action with zero prior is never taken. Prior mass on an unavailable action is not shared
    among the others, so such a state costs something even at best.

    Parameters
    ----------
    prior : (A,), (S, A), (T, S, A) or a `Policy`; by default, uniform on the available actions
    """

    default_name = "policy_kl"

    def __init__(self, prior: Any = None, *, name: str | None = None) -> None:
        super().__init__(name=name)
        is_fixed = prior is None or isinstance(prior, Policy)
        self._prior = prior if is_fixed else own_copy(prior, f"The prior of {self!r}")

    def entropic_form(self, model: Model) -> EntropicForm:
        pairs, prior, what = model.pairs, self._prior, f"The prior of {self!r}"
        if prior is None:
            per_pair = model.per_pair(lambda stage: _surprise(uniform(stage.pairs.first)))
        elif isinstance(prior, Policy):
            per_pair = _surprise(prior._weights_on(pairs, what)[0])
        elif (table := self._table(model, what)).ndim == 3:
            per_pair = _surprise(pairs.gather(table))
        else:
            per_pair = model.per_pair(lambda stage: _surprise(stage.pairs.gather(table)))
        return EntropicForm(per_pair, 1.0)

    def _table(self, model: Model, what: str) -> Floats:
        pairs, subject = model.pairs, f"the prior of {self!r}"
        axes = [pairs.actions] if self._prior.ndim == 1 else [pairs.states, pairs.actions]
        table = as_floats(aligned(self._prior, what, *axes), what).copy()
        if table.shape not in (pairs.shape, pairs.shape[-2:], pairs.shape[-1:]):
            raise ModelError(
                f"{what} has shape {table.shape}. It must be {pairs.shape[-1:]} or {pairs.shape}."
            )
        if table.ndim == 1:
            return as_distributions(table, lambda _: subject)
        # Rows of terminal states are never used, and often left blank.
        table[..., model.terminal_states, :] = 1 / model.n_actions
        describe = pairs.describe_node if table.ndim == 3 else pairs.states.describe
        return as_distributions(table, lambda row: f"{subject} in {describe(row)}")


class TransitionKL(Term):
    """The expected sum of KL(controlled(. | s) || passive(. | s)) in a `LinearMDP`, in nats.

    >>> import thermo_mdp as tm
    >>> passive = [[0, 0.5, 0.3, 0.2], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    >>> model = tm.LinearMDP(passive, costs=[0, 0, 0, 0], initial=0,
    ...                      terminal_states=[1, 2, 3], terminal_values=[0, 0, 1, 2])
    >>> round(tm.Problem(model, tm.Minimize(tm.Cost() + TransitionKL())).solve().value, 8)
    0.45030942
    """

    default_name = "transition_kl"

    def entropic_form(self, model: Model) -> EntropicForm:
        return EntropicForm(model.per_pair(lambda stage: _surprise(self._passive(stage))), 1.0)

    def _passive(self, stage: Stage) -> Floats:
        if stage.passive is None:
            raise ModelError(
                f"{self!r} needs passive dynamics, which only a LinearMDP has. "
                "Use LinearMDP.embed(model), or PolicyKL(prior) on this model."
            )
        return stage.passive


def _surprise(prior: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return -np.log(prior)
