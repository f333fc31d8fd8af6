"""A model whose state is seen only through observations."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from thermo_mdp.arrays import Frozen, as_floats, is_pandas, is_sparse
from thermo_mdp.errors import ImpossibleDataError, ModelError
from thermo_mdp.models.mdp import MDP
from thermo_mdp.models.stage import one_payoff
from thermo_mdp.models.states import read_initial
from thermo_mdp.models.transitions import Layout, Rows, is_sparse_list
from thermo_mdp.policies.labels import Labels, adopted, aligned
from thermo_solvers.beliefs.problem import Hidden
from thermo_solvers.dynamics import Dynamics
from thermo_solvers.kernels import Floats


class POMDP(Frozen):
    """After each action the state moves, and then shows an observation. Nothing else is seen.

    Parameters
    ----------
    transitions, costs, rewards, layout, states, actions, terminal_values : as for `MDP`
        Payoffs may also be (S, A, S, O). Every action must be available in every state.
    emissions : ``[s', o]`` or ``[s', a, o]``, the chance of each observation in the new state
        With ``layout="action-first"``, ``[a, s', o]``. Either may be sparse, with O columns.
    initial : the first belief; uniform by default
    discount, horizon : at least one
    observations : labels

    Examples
    --------
    >>> hint = POMDP([[[1, 0]], [[0, 1]]], [[0.85, 0.15], [0.15, 0.85]], rewards=[0, 1], horizon=3)
    >>> hint.update(hint.initial, action=0, observation=1)
    array([0.15, 0.85])
    """

    mdp: MDP  # the same model, with its state in view
    _sights: Dynamics  # a row for each (new state, action), over the observations
    _observations: Labels

    def __init__(
        self,
        transitions: Any,
        emissions: Any,
        *,
        costs: Any = None,
        rewards: Any = None,
        initial: Any = None,
        discount: float | None = None,
        horizon: int | None = None,
        terminal_values: Any = None,
        layout: Layout | None = None,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
        observations: Iterable[Hashable] | None = None,
    ) -> None:
        if horizon is None and (discount is None or discount == 1):
            raise ModelError("A POMDP needs a horizon=, or a discount= below 1.")
        payoffs, what = one_payoff(costs, rewards)
        if isinstance(payoffs, list | tuple) and not is_sparse_list(payoffs):
            payoffs = as_floats(payoffs, what)
        is_by_sight = getattr(payoffs, "ndim", 0) == 4
        options: dict[str, Any] = {
            "initial": initial, "discount": discount, "horizon": horizon, "layout": layout,
            "terminal_values": terminal_values, "states": states, "actions": actions,
            what: np.zeros(payoffs.shape[:3]) if is_by_sight else payoffs,
        }  # fmt: skip
        self._set(mdp=_fully_available(MDP(transitions, **options)))
        self._read_emissions(emissions, layout == "action-first", observations)
        if is_by_sight:
            if payoffs.shape[3] != self.n_observations:
                raise ModelError(
                    f"{what} needs an entry for each of {self.n_observations} observations."
                )
            axes = "asno,ano->asn" if layout == "action-first" else "sano,ano->san"
            options |= {"states": self.states, "actions": self.actions}
            options[what] = np.einsum(axes, as_floats(payoffs, what), self._dense()[1])
            self._set(mdp=_fully_available(MDP(transitions, **options)))

    @property
    def n_states(self) -> int:
        return self.mdp.n_states

    @property
    def n_actions(self) -> int:
        return self.mdp.n_actions

    @property
    def n_observations(self) -> int:
        return self._observations.size

    @property
    def states(self) -> Sequence[Any]:
        return self.mdp.states

    @property
    def actions(self) -> Sequence[Any]:
        return self.mdp.actions

    @property
    def observations(self) -> Sequence[Any]:
        return self._observations.names

    @property
    def initial(self) -> Floats:
        return self.mdp.initial

    @property
    def discount(self) -> float:
        return self.mdp.discount

    @property
    def horizon(self) -> int | None:
        return self.mdp.horizon

    def emission_matrix(self) -> Any:
        """A sparse (S * A, O) copy, with row ``s' * A + a``."""
        from scipy.sparse import csr_array

        own = self._sights
        parts = own.data, own.indices.view(np.int32), own.indptr.view(np.int32)
        return csr_array(parts, shape=(own.n_pairs, self.n_observations), copy=True)

    def update(self, belief: Any, action: Any, observation: Any) -> Floats:
        """The (S,) belief after one step, by Bayes' rule."""
        pairs = self.mdp._stages[0].pairs
        taken, seen = pairs.actions.index(action), self._observations.index(observation)
        joint = self._joint(self._belief(belief), taken, seen)
        if not joint.sum() > 0:
            raise ImpossibleDataError(
                f"After {pairs.actions.describe(taken)}, this belief rules out "
                f"{self._observations.describe(seen)}. Check the data, or the model."
            )
        return np.asarray(joint / joint.sum())

    def __repr__(self) -> str:
        details = repr(self.mdp)[4:].replace(
            "actions, ", f"actions, {self.n_observations} observations, "
        )
        return f"POMDP({details}"

    def _belief(self, belief: Any) -> Floats:
        try:
            return read_initial(belief, self.mdp._stages[0].pairs.states)
        except ModelError as error:
            raise ModelError(str(error).replace("initial", "the belief")) from None

    def _joint(self, belief: Floats, action: int, observation: int) -> Floats:
        mass = np.zeros((self.n_states, self.n_actions))
        mass[:, action] = belief
        likelihood = self._sights.expect(
            np.asarray(np.arange(self.n_observations) == observation, float)
        )
        return (
            self.mdp._stages[0].dynamics.inflow(mass.ravel()) * likelihood[action :: self.n_actions]
        )

    def _arrays(self, cost: Floats) -> Hidden:
        """``cost`` is for the pairs of all stages."""
        moves, shape = self.mdp._stages[0].dynamics, (-1, self.n_states, self.n_actions)
        return Hidden(
            moves.arrays[1:], self._sights.arrays[1:], self.n_observations, -cost.reshape(shape),
            float(self.discount), int(self.horizon is not None),
        )  # fmt: skip

    def _dense(self) -> tuple[Floats, Floats]:
        """(A, S, S) transitions and (A, S, O) emissions."""
        moves, sights = (
            each.toarray().reshape(self.n_states, self.n_actions, -1).transpose(1, 0, 2)
            for each in (self.mdp.transition_matrix(), self.emission_matrix())
        )
        return moves, sights

    def _read_emissions(self, emissions: Any, action_first: bool, names: Any) -> None:
        from scipy.sparse import csr_array, vstack

        pairs = self.mdp._stages[0].pairs
        (size, width), names = (self.n_states, self.n_actions), adopted(names, 1, emissions)
        if is_sparse_list(emissions):
            if len({np.shape(each) for each in emissions}) != 1:
                raise ModelError(
                    "emissions lists matrices of different shapes. Each must be (S, O)."
                )
            emissions, action_first = vstack(list(map(csr_array, emissions))), True
        elif not is_sparse(emissions):
            if is_pandas(emissions) and emissions.ndim == 2:
                columns = Labels("observation", emissions.shape[1], names)
                emissions = aligned(emissions, "emissions", pairs.states, columns)
            emissions = as_floats(emissions, "emissions")
        full = (width, size) if action_first else (size, width)
        if emissions.shape[:-1] not in ((size,), (size * width,), full) or not emissions.shape[-1]:
            raise ModelError(
                f"emissions has shape {emissions.shape}. It must be ({size}, O), or "
                f"({full[0]}, {full[1]}, O) in this layout."
            )
        matrix = emissions.reshape(-1, emissions.shape[-1]) if emissions.ndim == 3 else emissions
        states, actions = np.divmod(np.arange(size * width), width)
        rows = actions * size + states if action_first else states * width + actions
        copied = Rows.of(matrix, "emissions").distributions(
            states if matrix.shape[0] == size else rows,
            lambda pair: f"the observations on reaching {pairs.describe(pair)}",
        )
        self._set(_sights=Dynamics(pairs.first, *copied))
        self._set(_observations=Labels("observation", matrix.shape[1], names))


def _fully_available(mdp: MDP) -> MDP:
    if not mdp._stages[0].pairs.complete:
        raise ModelError(
            "A payoff is infinite. In a POMDP the state is hidden, so every action must be "
            "available everywhere; use a large finite penalty."
        )
    return mdp
