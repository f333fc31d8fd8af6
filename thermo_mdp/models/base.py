"""What every model holds once its input has been read."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from thermo_mdp.arrays import MOST_DENSE_ENTRIES, Frozen, check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.models.criterion import (
    Criterion,
    check_communicating,
    check_staged_size,
    new_process,
    read_criterion,
)
from thermo_mdp.models.energies import Bath
from thermo_mdp.models.stage import Stage
from thermo_mdp.models.states import per_state, read_initial
from thermo_mdp.policies.labels import Labels
from thermo_mdp.policies.pairs import Pairs
from thermo_solvers.dynamics import spread
from thermo_solvers.kernels import Floats, Indices, Integers, Mask
from thermo_solvers.process import Process


class Model(Frozen):
    """Stages, a start and a criterion. Build one with `MDP` or `LinearMDP`."""

    criterion: Criterion
    discount: float  # 1 where there is none
    horizon: int | None
    initial: Floats
    terminal_states: Integers
    terminal_values: Floats  # in the sign of the costs or rewards that were given
    _stages: tuple[Stage, ...]  # one, unless the model varies with time
    _sign: float  # -1 if the model was given rewards
    _idle: Indices
    # Of a model that stands for a belief: what each pair would teach it, stage after stage.
    _information: Floats | None = None
    _variance: Floats | None = None  # the variance form of that
    _cells: Integers | None = None  # of a grid: each state's row and column, or -1 if it has none
    _bath: Bath | None = None  # of a model built from energies

    def _assemble(
        self, stages: Sequence[Stage], idle: Indices, sign: float, terminal: Mask, *,
        initial: Any, discount: Any, horizon: Any, average: Any, terminal_values: Any,
    ) -> Self:  # fmt: skip
        states, can_end = stages[0].pairs.states, bool(terminal.any())
        criterion, discount, horizon = read_criterion(discount, horizon, average, can_end)
        if horizon is not None:
            check_staged_size([stage.dynamics for stage in stages], horizon)
        for stage in stages:
            if (bare := np.flatnonzero(~stage.dynamics.running & ~terminal)).size:
                raise ModelError(
                    f"No action is available in {states.describe(bare[0])}. "
                    "Allow one, or list the state in terminal_states."
                )
        if criterion == "average":
            check_communicating(stages[0].dynamics, states)
        if terminal_values is None:
            terminal_values = np.zeros(states.size)
        elif horizon is None and not can_end:
            raise ModelError(
                "terminal_values would never be paid: give terminal_states or horizon."
            )
        else:
            terminal_values = per_state(terminal_values, states, "terminal_values")
        self._set(criterion=criterion, discount=discount, horizon=horizon)
        self._set(initial=read_initial(initial, states), terminal_values=terminal_values)
        self._set(terminal_states=np.flatnonzero(terminal))
        self._set(_stages=tuple(stages), _sign=sign, _idle=idle)
        return self

    @property
    def n_states(self) -> int:
        return len(self.initial)

    @property
    def n_actions(self) -> int:
        return self._stages[0].pairs.actions.size

    @property
    def states(self) -> Sequence[Any]:
        """The states' labels; by default ``range(S)``."""
        return self._stages[0].pairs.states.names

    @property
    def actions(self) -> Sequence[Any]:
        return self._stages[0].pairs.actions.names

    @property
    def average(self) -> bool:
        return self.criterion == "average"

    @property
    def deterministic(self) -> bool:
        """Whether each action has just one successor."""
        return all(stage.dynamics.deterministic for stage in self._stages)

    @property
    def allowed(self) -> Mask:
        """(S, A), or (T, S, A) if the model varies with time. False in terminal states."""
        return np.asarray(self._table(lambda stage: np.ones(len(stage.pairs), bool), "allowed"))

    @property
    def costs(self) -> Floats:
        """The expected cost of one step, shaped as `allowed`, and 0 where that is false."""
        return np.asarray(self._table(lambda stage: stage.cost, "costs"))

    @property
    def rewards(self) -> Floats:
        return 0 - self.costs

    def transition_matrix(self, stage: int = 0) -> Any:
        """A sparse (S * A, S) copy. Row ``s * A + a`` is empty where `allowed` is false."""
        from scipy.sparse import csr_array

        own, n_rows = self._stage(stage), self.n_states * self.n_actions
        remedy = "For a LinearMDP, use .passive()."
        check_size(n_rows, MOST_DENSE_ENTRIES, "The number of rows", remedy)
        rows = spread(own.dynamics.indptr, own.pairs.positions())
        entries = own.dynamics.data, (rows.astype(np.int32), own.dynamics.indices.view(np.int32))
        return csr_array(entries, shape=(n_rows, self.n_states))

    @cached_property
    def pairs(self) -> Pairs:
        """The available pairs, at every stage. Terms give one number for each of them."""
        if self.horizon is None:
            return self._stages[0].pairs
        return Pairs.in_sequence([stage.pairs for stage in self._timeline])

    def per_pair(self, of_stage: Callable[[Stage], Floats]) -> Floats:
        """Join a vector over each stage's pairs into one over `pairs`."""
        if len(self._stages) > 1:
            return np.concatenate([of_stage(stage) for stage in self._stages])
        vector = of_stage(self._stages[0])
        return vector if self.horizon is None else np.tile(vector, self.horizon)

    def charges(self) -> tuple[Floats, Floats]:
        """Each pair's cost, with the terminal costs it leads to; and the cost of starting ended."""
        cost, on_arrival = self.per_pair(lambda stage: stage.cost), np.zeros(self.n_states)
        if not self.terminal_values.any():
            return cost, on_arrival
        at_the_end = self._sign * self.terminal_values
        on_arrival[self.terminal_states] = at_the_end[self.terminal_states]
        cost = cost + self.per_pair(lambda stage: stage.dynamics.expect(self.discount * on_arrival))
        if self.horizon is not None:
            last = self._stages[-1].dynamics
            cost[len(cost) - last.n_pairs :] += last.expect(
                self.discount * (at_the_end - on_arrival)
            )
        return cost, on_arrival

    def process(self) -> Process:
        """The solvers' view of this model, good for one solve."""
        stages = [stage.dynamics for stage in self._timeline]
        return new_process(self.criterion, stages, self.initial.copy(), self.discount)

    def __repr__(self) -> str:
        details = [f"{self.n_states} states", f"{self.n_actions} actions", self.criterion]
        details += [f"horizon {self.horizon}"] if self.horizon else []
        details += [f"discount {self.discount}"] if self.discount < 1 else []
        return f"{type(self).__name__}({', '.join(details)})"

    @property
    def _timeline(self) -> tuple[Stage, ...]:
        return self._stages * ((self.horizon or 1) // len(self._stages))

    def _stage(self, stage: int) -> Stage:
        if self.horizon is None:
            return self._stages[0]
        return self._stages[Labels("stage", self.horizon).index(stage) % len(self._stages)]

    def _table(self, of_stage: Callable[[Stage], Any], what: str) -> Any:
        tables = [stage.pairs.scatter(of_stage(stage), what) for stage in self._stages]
        return tables[0] if len(tables) == 1 else np.stack(tables)
