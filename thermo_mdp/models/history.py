"""A model whose state also holds the last few actions.

A *context* numbers those actions in base A, with the latest as the last digit. At stage t only the
first A^t contexts occur.
"""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

import numpy as np

from thermo_mdp.errors import ModelError, TooLargeError
from thermo_mdp.models.base import Model
from thermo_mdp.models.stage import Stage
from thermo_solvers.dynamics import Dynamics, owners, spread
from thermo_solvers.finite import FiniteHorizon
from thermo_solvers.information.program import Pooling
from thermo_solvers.kernels import Floats, Indices, Integers, Mask, pointers
from thermo_solvers.process import Process

Memory = int | Literal["full"]

MOST_ENTRIES = 50_000_000


def read_memory(memory: Any) -> Memory:
    if isinstance(memory, str) and memory == "full":
        return "full"
    if isinstance(memory, bool) or not isinstance(memory, Integral) or int(memory) < 0:
        raise ModelError(f'memory must be a number of actions, from 0, or "full", not {memory!r}.')
    return int(memory)


def remembered(memory: Memory, model: Model) -> int:
    """How many actions that is. No decision has more than T - 1 before it."""
    if model.horizon is None:
        if memory:
            raise ModelError(f"memory={memory!r} needs a model with a horizon=.")
        return 0
    return model.horizon - 1 if memory == "full" else min(memory, model.horizon - 1)


@dataclass(frozen=True, eq=False)
class Unrolled:
    """A process whose nodes are (stage, context, state). Without a horizon there is one stage."""

    model: Model
    memory: int
    process: Process
    origin: Integers | None  # each pair's place among the model's; None if they are the same

    @classmethod
    def of(cls, model: Model, memory: int) -> "Unrolled":
        if memory == 0:
            return cls(model, 0, model.process(), None)
        stages, width = model._timeline, model.n_actions
        own = max(model.n_states * width, *(len(stage.dynamics.data) // 2 for stage in stages))
        digits = memory * np.log10(width) + np.log10(own * len(stages))
        if digits > np.log10(MOST_ENTRIES):
            raise TooLargeError(
                f"Remembering {memory} actions, of {width} kinds, would take about 10^{digits:.1f} "
                f"entries; the limit is {MOST_ENTRIES:,}. Use less memory=, or a shorter horizon."
            )
        built: dict[tuple[int, int], Dynamics] = {}
        dynamics, origins, offset = [], [], 0
        for index, stage in enumerate(stages):
            key = id(stage.dynamics), width ** min(index, memory)
            if key not in built:
                built[key] = _in_contexts(stage, key[1], width**memory)
            dynamics.append(built[key])
            origins.append(
                np.tile(np.arange(offset, offset + len(stage.pairs), dtype=np.uint32), key[1])
            )
            offset += len(stage.pairs)
        initial = np.pad(model.initial, (0, (width**memory - 1) * model.n_states))
        process = FiniteHorizon(dynamics, initial, model.discount)
        return cls(model, memory, process, np.concatenate(origins))

    def keeping(self, kept: Mask) -> "Unrolled":
        origin = np.flatnonzero(kept) if self.origin is None else self.origin[kept]
        return Unrolled(self.model, self.memory, self.process.restrict(kept), origin)

    @property
    def first(self) -> Indices:
        return self.process.first

    def shape(self, memory: int) -> tuple[int, int, int, int]:
        model = self.model
        return model.horizon or 1, model.n_actions**memory, model.n_states, model.n_actions

    def lifted(self, per_model_pair: Any) -> Any:
        return per_model_pair if self.origin is None else per_model_pair[self.origin]

    def projected(self, per_pair: Floats) -> Floats:
        if self.origin is None:
            return per_pair
        return np.bincount(self.origin, per_pair, len(self.model.pairs)).astype(float)

    @cached_property
    def actions(self) -> Indices:
        result: Indices = self.lifted(self.model.pairs.choices)
        return result

    def pooling(self, memory: int, shared: tuple[str, ...] = ()) -> Pooling:
        """Into (stages, contexts, states, actions), with the ``shared`` axes summed."""
        stages, contexts, states, actions = self.shape(memory)
        shape = 1 if "stage" in shared else stages, contexts, 1 if "state" in shared else states
        rest, state = np.divmod(np.arange(len(self.process.first) - 1), states)
        stage, context = np.divmod(rest, actions**self.memory)
        rows = np.ravel_multi_index((stage, context, state), shape, mode="wrap")
        actions = 1 if "action" in shared else actions
        if np.prod(shape) * actions > 5 * MOST_ENTRIES:
            raise TooLargeError(
                f"A table of shape {(*shape, actions)} is past the limit of {5 * MOST_ENTRIES:,} "
                "entries. Use a smaller model."
            )
        where = spread(self.process.first, (rows * actions).astype(np.uint32))
        return Pooling(where + self.actions if actions > 1 else where, (*shape, actions))

    def landings(self) -> tuple[Any, Integers, Integers]:
        """Sparse (pairs, S) transitions between the model's states; and each pair's stage and its
        context with its own action added.
        """
        from scipy.sparse import vstack

        rest = owners(self.process.first).astype(np.int64) // self.model.n_states
        stage, context = np.divmod(rest, self.model.n_actions**self.memory)
        moves = vstack([each.dynamics.matrix() for each in self.model._timeline], format="csr")
        moves.sum_duplicates()
        return self.lifted(moves), stage, context * self.model.n_actions + self.actions


def _in_contexts(stage: Stage, used: int, contexts: int) -> Dynamics:
    dynamics, (size, width) = stage.dynamics, stage.pairs.shape
    counts = np.tile(np.diff(dynamics.first), used)
    following = (
        np.arange(used)[:, None] * width + spread(dynamics.indptr, stage.pairs.choices)
    ) % contexts
    return Dynamics(
        pointers(np.pad(counts, (0, (contexts - used) * size))),
        pointers(np.tile(np.diff(dynamics.indptr), used)),
        (following * size + dynamics.indices).astype(np.uint32).ravel(),
        np.tile(dynamics.data, used),
    )
