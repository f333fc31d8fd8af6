"""Terms that charge for how sharply a policy chooses."""

from typing import Any

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model
from thermo_mdp.models.stage import Stage
from thermo_mdp.terms.priors import Prior
from thermo_mdp.terms.term import EntropicForm, Term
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
        self._prior = Prior(prior, self)

    def entropic_form(self, model: Model) -> EntropicForm:
        return EntropicForm(_surprise(self._prior.on(model)), 1.0)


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
