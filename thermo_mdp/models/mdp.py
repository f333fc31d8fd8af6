"""The Markov decision process, and the ways to build one."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import as_floats, is_pandas
from thermo_mdp.errors import ModelError
from thermo_mdp.models import importers
from thermo_mdp.models.base import Model
from thermo_mdp.models.energies import read_bath
from thermo_mdp.models.importers.outcomes import Outcomes
from thermo_mdp.models.stage import one_payoff, read_stage
from thermo_mdp.models.states import read_terminal
from thermo_mdp.models.transitions import Layout, read_transitions
from thermo_mdp.policies.labels import Labels, adopted
from thermo_solvers.dynamics import spread

if TYPE_CHECKING:
    import pandas as pd


class MDP(Model):
    """A finite Markov decision process.

    The criterion follows from the arguments: finite horizon if ``horizon`` is given, else
    discounted if ``discount < 1``, else first exit if there are ``terminal_states``, or
    ``average``. The model copies what it needs, and cannot be changed.

    Parameters
    ----------
    transitions : dense (S, A, S), or sparse (S * A, S) with row ``s * A + a``
        Rows that sum to within 1e-4 of 1 are renormalised.
    costs, rewards : (S,), (S, A) or (S, A, S)
        Exactly one. A cost of inf, or a reward of -inf, makes the action unavailable.
    initial : a state, (S,) probabilities or a mapping; uniform by default
    discount : between 0 and 1. It applies to information terms too.
    horizon : the number of decisions
    average : whether totals are per step, in the long run
    terminal_states : states, or an (S,) mask. Nothing accrues in them.
    terminal_values : (S,) or a mapping, in the sign of the costs or rewards
        Paid on reaching a terminal state or the horizon, and discounted.
    allowed : (S, A) booleans
    layout : "state-first" or "action-first"
        The latter reads ``transitions[a, s, s']``, and 3-D payoffs likewise. Required for a dense
        array with as many actions as states.
    states, actions : labels; by default, those of a pandas table of payoffs

    Examples
    --------
    >>> MDP([[[0.5, 0.5]], [[0, 1]]], costs=[1, 0], terminal_states=[1])
    MDP(2 states, 1 actions, first exit)
    """

    outcomes: Outcomes | None = None  # what a learner sees, if more than the next state

    def __init__(
        self,
        transitions: Any,
        *,
        costs: Any = None,
        rewards: Any = None,
        initial: Any = None,
        discount: float | None = None,
        horizon: int | None = None,
        average: bool = False,
        terminal_states: Any = None,
        terminal_values: Any = None,
        allowed: ArrayLike | None = None,
        layout: Layout | None = None,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
    ) -> None:
        payoffs, what = one_payoff(costs, rewards)
        source = read_transitions(transitions, layout)
        states = adopted(states, 0, payoffs, allowed)
        actions = adopted(actions, 1, payoffs, allowed)
        axes = Labels("state", source.n_states, states), Labels("action", source.n_actions, actions)
        terminal = read_terminal(terminal_states, axes[0])
        stage, idle = read_stage(source, payoffs, what, allowed, terminal, *axes)
        self._assemble(
            [stage], idle, 1.0 if what == "costs" else -1.0, terminal, initial=initial,
            discount=discount, horizon=horizon, average=average, terminal_values=terminal_values,
        )  # fmt: skip

    @staticmethod
    def from_gymnasium(env: Any, **options: Any) -> "MDP":
        """From an environment that lists its transitions in ``P``, or the id of one.

        The start is the environment's own. A state entered only by terminating steps is terminal;
        any other terminating step leads to one extra state, ``"end"``. A time limit is not read:
        pass ``horizon=``. Other ``options`` are those of `MDP`, such as ``discount=``.
        """
        arguments = importers.read_gymnasium(env, **options)
        cells = arguments.pop("cells")
        return MDP(**arguments)._with(_cells=cells)

    @staticmethod
    def from_mdptoolbox(transitions: Any, rewards: Any, **options: Any) -> "MDP":
        """From pymdptoolbox's ``P[a][s, s']`` and ``R``: (S,), (S, A) or ``R[a][s, s']``."""
        unpacked = importers.unpack(transitions), importers.unpack(rewards)
        return MDP(unpacked[0], rewards=unpacked[1], layout="action-first", **options)

    @staticmethod
    def from_quantecon(ddp: Any, **options: Any) -> "MDP":
        """From a ``DiscreteDP`` in either of its forms. Its ``beta`` is the discount."""
        return MDP(**importers.read_quantecon(ddp, **options))

    @staticmethod
    def from_frame(frame: "pd.DataFrame", **options: Any) -> "MDP":
        """From columns state, action, next_state, probability, and reward or cost.

        Pairs with no rows are unavailable, and repeated rows add up. Numeric labels are sorted;
        others keep their order of appearance, unless ``states=`` or ``actions=`` gives one.
        """
        return MDP(**importers.read_frame(frame, **options))

    @staticmethod
    def from_outcomes(probabilities: ArrayLike, next_states: ArrayLike, **options: Any) -> "MDP":
        """From ``probabilities[s, a, o]`` and ``next_states[s, a, o]`` for each outcome ``o``.

        ``costs=`` or ``rewards=`` has shape (S,), (S, A) or (S, A, O).
        """
        arguments, outcomes = importers.read_outcomes(probabilities, next_states, **options)
        model = MDP(**arguments)
        model._set(outcomes=outcomes.within(model.allowed))
        return model

    @staticmethod
    def from_stages(stages: "Sequence[MDP | Mapping[str, Any]]", **options: Any) -> "MDP":
        """A finite-horizon model that varies with time, from one entry for each decision.

        An entry is a mapping of `MDP` arguments (``transitions``, ``costs`` or ``rewards``,
        ``allowed``), or an `MDP`, whose own horizon is ignored. Unless ``options`` say otherwise,
        the start is the first entry's and the terminal values are the last one's.
        """
        joined, arguments = importers.read_stages(stages, MDP, **options)
        return MDP.__new__(MDP)._assemble(joined, **arguments)

    @staticmethod
    def one_step(*, costs: Any = None, rewards: Any = None, **options: Any) -> "MDP":
        """One choice among A actions, in a context drawn from ``initial``.

        Payoffs have shape (S, A), or (A,) for a single context.

        >>> MDP.one_step(rewards=[1, 0, 2])
        MDP(1 states, 3 actions, finite horizon, horizon 1)
        """
        from scipy.sparse import csr_array

        payoffs, what = one_payoff(costs, rewards)
        if is_pandas(payoffs):
            payoffs = payoffs if payoffs.ndim == 2 else payoffs.to_frame(0).T
        else:
            payoffs = np.atleast_2d(as_floats(payoffs, what))
        if payoffs.ndim != 2 or not payoffs.size:
            raise ModelError(f"{what} must have shape (S, A) or (A,), not {payoffs.shape}.")
        rows = np.arange(payoffs.size)
        staying = csr_array((np.ones(len(rows)), (rows, rows // payoffs.shape[1])))
        return MDP(staying, horizon=1, **{what: payoffs}, **options)

    @staticmethod
    def from_energies(
        energies: ArrayLike, *, horizon: int, beta: float = 1.0, start: Any = None, end: Any = None,
        relaxation: ArrayLike | float = 1.0, initial: Any = None,
        states: Iterable[Hashable] | None = None, actions: Iterable[Hashable] | None = None,
    ) -> "MDP":  # fmt: skip
        """A system in a heat bath. An action sets the control, and ``Cost()`` is the work done.

        Parameters
        ----------
        energies : (S, A), of each state under each control
        horizon : how many times the control is set, after each of which the system relaxes
        beta : the bath's inverse temperature
        start, end : the controls before and after; by default the first, and the same as ``start``
        relaxation : (S, A, S) transitions that obey detailed balance; or the chance, in one step,
            of relaxing fully to the Boltzmann law
        initial : by default, the Boltzmann law of the ``start`` control

        >>> MDP.from_energies([[0, 1, 0], [0, 0, 1]], horizon=1)
        MDP(2 states, 3 actions, finite horizon, horizon 1)
        """
        labels = adopted(states, 0, energies), adopted(actions, 1, energies)
        bath, axes = read_bath(energies, beta, start, end, *labels)
        shared: dict[str, Any] = {
            "states": axes[0].names,
            "actions": axes[1].names,
            "horizon": horizon,
        }
        model = MDP(
            bath.transitions(relaxation, *axes), costs=bath.energies[:, :, None] - bath.energies.T,
            initial=bath.boltzmann[bath.start] if initial is None else initial,
            terminal_values=bath.energies[:, bath.end], layout="state-first", **shared,
        )  # fmt: skip
        later = model._stages[0]
        held = spread(later.pairs.first, bath.energies[:, bath.start])
        assert later.paid is not None
        first = replace(
            later, cost=later.cost - held, paid=later.paid - spread(later.dynamics.indptr, held)
        )
        return model._with(_stages=(first, *[later] * (horizon - 1)), _bath=bath)

    def to_gymnasium(self) -> Any:
        """This model as an environment. See `thermo_mdp.models.environment.Environment`."""
        from thermo_mdp.models.family import ModelFamily

        return ModelFamily([self]).to_gymnasium()
