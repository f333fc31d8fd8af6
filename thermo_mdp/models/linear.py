"""Todorov's linearly solvable model."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_floats, is_sparse
from thermo_mdp.errors import ModelError
from thermo_mdp.models.base import Model
from thermo_mdp.models.embedding import embed_stage
from thermo_mdp.models.energies import read_beta
from thermo_mdp.models.stage import linear_stage, one_payoff, read_table
from thermo_mdp.models.states import read_terminal
from thermo_mdp.models.transitions import Rows
from thermo_mdp.policies.labels import Labels, adopted
from thermo_solvers.dynamics import Dynamics
from thermo_solvers.kernels import pointers


class LinearMDP(Model):
    """A model whose action is the next state, chosen among those that ``passive`` allows.

    Todorov's program is ``Minimize(Cost() + TransitionKL() / beta)``. With z = exp(-beta V) its
    Bellman equation is z = exp(-beta * costs) * (passive @ z), and the optimal transitions are
    proportional to ``passive * z``. See Todorov, "Efficient computation of optimal actions".

    Parameters
    ----------
    passive : (S, S), dense or sparse
        The uncontrolled transitions.
    costs, rewards : (S,), or (S, S) for each move
        Exactly one. Terminal states accrue nothing: their costs go in ``terminal_values``.

    The other parameters are those of `MDP`. Action ``a`` is the move to state ``a``, so a policy is
    itself an (S, S) transition matrix; `Result.controlled_transitions` gives it in sparse form.

    Examples
    --------
    >>> LinearMDP([[0.5, 0.5], [0, 1]], costs=[1, 0], terminal_states=[1]).passive().toarray()
    array([[0.5, 0.5],
           [0. , 0. ]])
    """

    def __init__(
        self,
        passive: Any,
        *,
        costs: Any = None,
        rewards: Any = None,
        initial: Any = None,
        discount: float | None = None,
        horizon: int | None = None,
        average: bool = False,
        terminal_states: Any = None,
        terminal_values: Any = None,
        states: Iterable[Hashable] | None = None,
    ) -> None:
        payoffs, what = one_payoff(costs, rewards)
        shape = passive.shape if is_sparse(passive) else as_floats(passive, "passive").shape
        if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
            raise ModelError(f"passive must have shape (S, S), not {shape}.")
        labels = Labels("state", shape[0], adopted(states, 0, passive, payoffs))
        terminal = read_terminal(terminal_states, labels)
        running = np.flatnonzero(~terminal)
        rows = Rows.of(read_table(passive, "passive", labels, labels), "passive")
        parts = rows.distributions(
            running, lambda row: f"passive in {labels.describe(running[row])}"
        )
        stage = linear_stage(Dynamics(pointers(~terminal), *parts), labels)
        stage = stage.priced(read_table(payoffs, what, labels, labels), what)
        self._assemble(
            [stage], np.arange(shape[0], dtype=np.uint32), 1.0 if what == "costs" else -1.0,
            terminal, initial=initial, discount=discount, horizon=horizon, average=average,
            terminal_values=terminal_values,
        )  # fmt: skip

    @staticmethod
    def embed(model: Model, *, beta: float = 1.0, approximate: bool = False) -> "LinearMDP":
        """The linear MDP in which each of the model's actions keeps its cost.

        That is, ``costs[s] + KL(P(. | s, a) || passive[s]) / beta`` equals the model's cost of
        ``(s, a)``. The controller may then choose any other transitions too, so the optimum of
        ``Cost() + TransitionKL() / beta`` is a lower bound on the model's, not equal to it.

        A state whose actions have linearly dependent transitions may have no exact embedding.
        That is a `ModelError` unless ``approximate``, which uses least squares and bounds nothing.
        """
        stages = [embed_stage(stage, read_beta(beta), approximate) for stage in model._stages]
        paid = model.terminal_values if model.terminal_values.any() else None
        return LinearMDP.__new__(LinearMDP)._assemble(
            stages, np.arange(model.n_states, dtype=np.uint32), model._sign,
            ~stages[0].dynamics.running, initial=model.initial, discount=model.discount,
            horizon=model.horizon, average=model.average, terminal_values=paid,
        )  # fmt: skip

    def passive(self, stage: int = 0) -> Any:
        """A sparse (S, S) copy of the uncontrolled transitions. Terminal states' rows are empty."""
        own = self._stage(stage)
        assert own.passive is not None
        return own.dynamics.under(own.passive)
