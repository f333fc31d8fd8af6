"""One stage of a model: its pairs, where they lead and what they cost."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_floats, is_sparse
from thermo_mdp.errors import ModelError
from thermo_mdp.models.transitions import Transitions, is_sparse_list, stack_sparse
from thermo_mdp.policies.labels import Labels, aligned
from thermo_mdp.policies.pairs import Pairs
from thermo_solvers.dynamics import Dynamics, owners, spread, state_sums
from thermo_solvers.kernels import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Stage:
    """Terminal states and unavailable actions have no pairs."""

    pairs: Pairs
    dynamics: Dynamics
    cost: Floats
    passive: Floats | None = None  # of a linear MDP: each pair's uncontrolled probability
    paid: Floats | None = None  # the cost of each transition, if it depends on the next state

    def expected(self, table: Any, what: str) -> Floats:
        """Each pair's expected entry of an (S,), (S, A), (S, A, S) or sparse (S * A, S) table."""
        n_states, n_actions = self.pairs.shape
        if table.shape == (n_states, n_actions) and is_sparse(table):
            return _entries(table, owners(self.pairs.first), self.pairs.choices)
        if table.shape == (n_states, n_actions):
            return self.pairs.gather(table)
        if table.shape == (n_states,):
            return np.asarray(spread(self.pairs.first, as_floats(table, what)))
        if (entries := self._by_transition(table)) is not None:
            return state_sums(self.dynamics.indptr, self.dynamics.data * entries)
        raise ModelError(
            f"{what} has shape {table.shape}. It must be (S,), (S, A) or (S, A, S), "
            f"where S = {n_states} and A = {n_actions}."
        )

    def _by_transition(self, table: Any) -> Floats | None:
        n_states, n_actions = self.pairs.shape
        flat = n_states * n_actions, n_states
        if (
            table.shape not in ((n_states, n_actions, n_states), flat)
            or table.shape == self.pairs.shape
        ):
            return None
        rows = spread(self.dynamics.indptr, self.pairs.positions())
        return _entries(table.reshape(flat), rows, self.dynamics.indices)

    def keeping(self, kept: Mask) -> "Stage":
        chosen = np.flatnonzero(kept)
        dynamics = self.dynamics.take(chosen)
        pairs = replace(self.pairs, first=dynamics.first, choices=self.pairs.choices[chosen])
        passive = None if self.passive is None else self.passive[chosen]
        paid = None if self.paid is None else self.paid[spread(self.dynamics.indptr, kept)]
        return Stage(pairs, dynamics, self.cost[chosen], passive, paid)

    def priced(self, payoffs: Any, what: str) -> "Stage":
        """With costs from ``payoffs``. A pair whose cost is infinite is unavailable."""
        sign, paid = -1.0 if what == "rewards" else 1.0, self._by_transition(payoffs)
        if paid is None:
            payoff = self.expected(payoffs, what)
        else:
            payoff = state_sums(self.dynamics.indptr, self.dynamics.data * paid)
        stage = replace(self, cost=sign * payoff, paid=None if paid is None else sign * paid)
        if np.isfinite(stage.cost).all():
            return stage
        if (wrong := np.flatnonzero(~(stage.cost > -np.inf))).size:
            raise ModelError(
                f"{what} is {payoff[wrong[0]]} at {self.pairs.describe(wrong[0])}. It must be "
                f"finite, or {'-inf' if what == 'rewards' else 'inf'} for an unavailable action."
            )
        return stage.keeping(stage.cost < np.inf)


def one_payoff(costs: Any, rewards: Any) -> tuple[Any, str]:
    if (costs is None) == (rewards is None):
        raise ModelError("Give exactly one of costs= and rewards=.")
    return (costs, "costs") if rewards is None else (rewards, "rewards")


def read_table(table: Any, what: str, states: Labels, actions: Labels) -> Any:
    """A float array or a sparse matrix."""
    return table if is_sparse(table) else as_floats(aligned(table, what, states, actions), what)


def read_stage(
    source: Transitions, payoffs: Any, what: str, allowed: Any, terminal: Mask,
    states: Labels, actions: Labels,
) -> tuple[Stage, Indices]:  # fmt: skip
    """The stage, and an allowed action for each state. Rows that are never used are not checked."""
    shape = states.size, actions.size
    payoffs = _read_payoffs(payoffs, what, source, states, actions)
    mask = np.ones(shape, bool) if allowed is None else read_allowed(allowed, states, actions)
    if not is_sparse(payoffs) and np.isinf(payoffs).any():
        barred = payoffs == (np.inf if what == "costs" else -np.inf)
        if payoffs.shape in (shape, (*shape, states.size)):
            mask &= ~barred.reshape(*shape, -1).all(axis=2)
    idle = np.zeros(states.size, np.uint32)
    idle[terminal] = mask[terminal].argmax(axis=1)
    mask[terminal] = False
    pairs = Pairs.where(mask, states, actions)
    rows = source.row_of(pairs.positions())
    dynamics = Dynamics(pairs.first, *source.rows.distributions(rows, pairs.describe))
    return Stage(pairs, dynamics, np.zeros(0)).priced(payoffs, what), idle


def _read_payoffs(payoffs: Any, what: str, source: Transitions, *axes: Labels) -> Any:
    """Payoffs that depend on the next state follow the layout of the transitions."""
    if isinstance(payoffs, np.ma.MaskedArray):
        payoffs = np.ma.filled(payoffs.astype(float), np.inf if what == "costs" else -np.inf)
    if is_sparse_list(payoffs):
        payoffs = stack_sparse(payoffs, what)
    payoffs = read_table(payoffs, what, *axes)
    n_states, n_actions = source.n_states, source.n_actions
    if is_sparse(payoffs) and payoffs.shape == (n_states, n_actions):
        return as_floats(payoffs, what)
    if source.action_first and payoffs.ndim == 3:
        return payoffs.transpose(1, 0, 2)
    if source.action_first and payoffs.shape == (n_states * n_actions, n_states):
        rows = source.row_of(np.arange(n_states * n_actions))
        return payoffs.tocsr()[rows] if is_sparse(payoffs) else payoffs[rows]
    return payoffs


def read_allowed(allowed: Any, states: Labels, actions: Labels) -> Mask:
    table = as_floats(aligned(allowed, "allowed", states, actions), "allowed")
    if table.shape != (states.size, actions.size) or not ((table == 0) | (table == 1)).all():
        raise ModelError(
            f"allowed must be true or false for each state and action: shape "
            f"{(states.size, actions.size)}. It has shape {table.shape}."
        )
    return np.ascontiguousarray(table == 1)


def _entries(table: Any, rows: np.ndarray, columns: np.ndarray) -> Floats:
    if not is_sparse(table):
        return np.asarray(table[rows, columns])
    if not len(rows):
        return np.zeros(0)
    return np.asarray(table.tocsr()[rows, columns], dtype=float).ravel()


def linear_stage(passive: Dynamics, states: Labels) -> Stage:
    """A pair for each move of a chain, with no costs yet."""
    first, successors, data = passive.indptr[passive.first], passive.indices, passive.data
    within_rows = np.ones(len(data), bool)
    within_rows[passive.indptr[:-1]] = False
    if (within_rows[1:] & (successors[1:] <= successors[:-1])).any():
        matrix = passive.matrix()
        matrix.sum_duplicates()
        first = matrix.indptr.astype(np.uint32)[passive.first]
        successors, data = matrix.indices.astype(np.uint32), matrix.data
    moves = Dynamics(
        first, np.arange(len(data) + 1, dtype=np.uint32), successors, np.ones(len(data))
    )
    pairs = Pairs(first, successors, states, Labels("move to state", states.size, states.names))
    return Stage(pairs, moves, np.zeros(0), data)
