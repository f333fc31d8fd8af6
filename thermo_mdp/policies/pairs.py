"""Which state-action pairs exist, and where each sits in a dense array."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thermo_mdp.arrays import check_dense
from thermo_mdp.policies.labels import Labels
from thermo_solvers.dynamics import owners
from thermo_solvers.kernels import Floats, Indices, Integers, Mask, pointers


@dataclass(frozen=True, eq=False)
class Pairs:
    """Node ``n`` (a state, or ``stage * S + state``) offers ``choices[first[n]:first[n + 1]]``."""

    first: Indices
    choices: Indices
    states: Labels
    actions: Labels
    horizon: int | None = None

    @classmethod
    def where(cls, mask: Mask, states: Labels, actions: Labels) -> "Pairs":
        """The true entries of an (S, A) or (T, S, A) mask."""
        rows = mask.reshape(-1, actions.size)
        choices = np.tile(np.arange(actions.size, dtype=np.uint32), len(rows))
        horizon = len(mask) if mask.ndim == 3 else None
        if mask.all():
            first = np.arange(0, mask.size + 1, actions.size, dtype=np.uint32)
            return cls(first, choices, states, actions, horizon)
        first = pointers(np.einsum("ij->i", rows, dtype=np.uint32))
        return cls(first, choices[rows.ravel()], states, actions, horizon)

    @classmethod
    def in_sequence(cls, stages: "list[Pairs]") -> "Pairs":
        first = pointers(np.concatenate([each.first[1:] - each.first[:-1] for each in stages]))
        choices = np.concatenate([each.choices for each in stages])
        return cls(first, choices, stages[0].states, stages[0].actions, len(stages))

    def __len__(self) -> int:
        return len(self.choices)

    @property
    def shape(self) -> tuple[int, ...]:
        plane = self.states.size, self.actions.size
        return plane if self.horizon is None else (self.horizon, *plane)

    @property
    def complete(self) -> bool:
        return len(self) == (len(self.first) - 1) * self.actions.size

    def positions(self) -> Integers:
        """Each pair's index in the flattened dense array, which increases."""
        if self.complete:
            return np.arange(len(self), dtype=np.uint32)
        return self._sparse_positions

    @cached_property
    def _sparse_positions(self) -> Integers:
        return owners(self.first).astype(np.int64) * self.actions.size + self.choices

    def gather(self, table: Floats) -> Floats:
        """Each pair's entry of a dense or (A,) table. Just a view, if every pair exists."""
        if table.ndim == 1:
            return table[self.choices]
        return table.ravel() if self.complete else table.ravel()[self.positions()]

    def scatter(self, per_pair: Any, what: str, fill: float = 0) -> Any:
        check_dense(self.shape, what, "to_frame() lists only the pairs that exist.")
        table = np.full(self.shape, fill, per_pair.dtype)
        table.reshape(-1)[self.positions()] = per_pair
        return table

    def locate(self, positions: Integers) -> Integers:
        """The pair at each position of the flattened dense array; -1 where there is none."""
        own = np.append(self.positions().astype(np.int64), -1)
        found = np.searchsorted(own[:-1], positions)
        return np.where(own[found] == positions, found, -1)

    def describe_node(self, node: int) -> str:
        stage, state = divmod(int(node), self.states.size)
        return self.states.describe(state) + ("" if self.horizon is None else f" at stage {stage}")

    def describe(self, pair: int) -> str:
        node = int(np.searchsorted(self.first, pair, side="right")) - 1
        return f"{self.describe_node(node)}, {self.actions.describe(self.choices[pair])}"

    def columns(self) -> dict[str, Any]:
        """Stage (if any), state and action of each pair, for a DataFrame."""
        stages, states = np.divmod(owners(self.first).astype(np.int64), self.states.size)
        columns = {"state": self.states.at(states), "action": self.actions.at(self.choices)}
        return columns if self.horizon is None else {"stage": stages, **columns}
