"""Policies that see their own last actions, or a noisy reading in place of the state."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import as_distributions, as_floats, as_generator, check_dense, drawn
from thermo_mdp.errors import ModelError, UndefinedError
from thermo_mdp.policies.labels import Labels, adopted, aligned
from thermo_mdp.policies.pairs import Pairs
from thermo_mdp.policies.policy import Policy, Seed, renumbering
from thermo_solvers.kernels import Floats, Integers

if TYPE_CHECKING:
    import pandas as pd


class MemoryPolicy(Policy):
    """The probability of each action, given what is seen and the last ``memory`` actions.

    ``np.asarray(policy)`` has shape (T, A^memory, Y, A), with no second axis at memory 0 and no
    first without a horizon. That axis numbers the actions in base A, the latest last.

    Parameters
    ----------
    tables : one for each stage, with an axis for each action remembered, then (Y, A)
    sensor : (S, Y) or (T, S, Y), the chance of each reading; by default the state itself is seen
    states, actions : labels

    Examples
    --------
    >>> repeat = MemoryPolicy([[[0.5, 0.5]], [[[1, 0]], [[0, 1]]]])
    >>> repeat.memory, repeat.act(0, stage=1, history=[1])
    (1, 1)
    """

    sensor: Floats | None
    _table: Floats  # (T, A^memory, Y, A)
    _axes: tuple[Labels, Labels, Labels]  # states, readings, actions
    _is_staged: bool

    def __init__(
        self,
        tables: Sequence[ArrayLike],
        *,
        sensor: ArrayLike | None = None,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
    ) -> None:
        arrays = [as_floats(table, "A stage's table") for table in tables]
        if not arrays or arrays[0].ndim != 2 or not arrays[0].size:
            raise ModelError(
                "A MemoryPolicy needs a table for each stage, the first of shape (Y, A)."
            )
        (seen, width), memory = arrays[0].shape, max(each.ndim for each in arrays) - 2
        shape = len(arrays), width**memory, seen, width
        check_dense(shape, "the policy", "Use less memory.")
        table = np.empty(shape)
        for stage, array in enumerate(arrays):
            if array.shape != (needed := (width,) * min(stage, memory) + (seen, width)):
                raise ModelError(
                    f"The table of stage {stage} has shape {array.shape}, not {needed}."
                )
            rows = as_distributions(array, f"row {{}} at stage {stage}".format)
            table[stage] = np.resize(rows, shape[1:])
        labels = Labels(
            "state",
            seen if sensor is None else (1, 1, *as_floats(sensor, "sensor").shape)[-2],
            states,
        )
        chances, readings = read_sensor(sensor, labels, len(arrays))
        if readings.size != seen:
            raise ModelError(
                f"The sensor has {readings.size} readings, but the tables have {seen}."
            )
        axes = labels, readings, Labels("action", width, actions)
        self._set(memory=memory, sensor=chances, _table=table, _axes=axes, _is_staged=True)

    @classmethod
    def _of(
        cls, table: Floats, memory: int, sensor: Floats | None, axes: tuple[Labels, Labels, Labels],
        is_staged: bool,
    ) -> Self:  # fmt: skip
        policy = cls.__new__(cls)
        policy._set(memory=memory, sensor=sensor, _table=table, _axes=axes, _is_staged=is_staged)
        return policy

    @property
    def shape(self) -> tuple[int, ...]:
        stages, contexts, *rest = self._table.shape
        return (stages,) * self._is_staged + (contexts,) * bool(self.memory) + tuple(rest)

    def probabilities(self, state: Hashable, stage: int = 0, history: Sequence[Any] = ()) -> Floats:
        """``state`` is the reading, if there is a sensor. ``history`` lists the earlier actions."""
        _, readings, actions = self._axes
        stage = Labels("stage", len(self._table)).index(stage) if self._is_staged else 0
        if len(history) < (needed := min(stage, self.memory)):
            raise ModelError(
                f"At stage {stage}, this policy needs history= with the last {needed} actions."
            )
        context = 0
        for action in list(history)[len(history) - needed :]:
            context = context * actions.size + actions.index(action, "history")
        return np.array(self._table[stage, context, readings.index(state)])

    def act(
        self, state: Hashable, stage: int = 0, *, seed: Seed = None, history: Sequence[Any] = ()
    ) -> Any:
        row = self.probabilities(state, stage, history)
        return self._axes[2].names[drawn(row, as_generator(seed).random())]

    def most_likely(self) -> Integers:
        return np.asarray(self._table.argmax(axis=3).reshape(self.shape[:-1]))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each history, state or reading, and action with positive probability."""
        import pandas as pd

        _, readings, actions = self._axes
        stage, context, seen, action = np.nonzero(self._table)
        depth = np.minimum(stage, self.memory)
        digits = context[:, None] // actions.size ** np.arange(self.memory)[::-1] % actions.size
        histories = [
            tuple(actions.names[each] for each in row[self.memory - count :])
            for row, count in zip(digits.tolist(), depth.tolist(), strict=True)
        ]
        columns = {"stage": stage} if self._is_staged else {}
        columns |= {"history": np.fromiter(histories, object)} if self.memory else {}
        columns |= {readings.kind: readings.at(seen), "action": actions.at(action)}
        frame = pd.DataFrame({**columns, "probability": self._table[stage, context, seen, action]})
        return frame[context < actions.size**depth].reset_index(drop=True).infer_objects()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self._table.reshape(self.shape).astype(dtype or np.float64)

    def __repr__(self) -> str:
        return f"MemoryPolicy(shape={self.shape}, memory={self.memory})"

    def _by_state(self, pairs: Pairs, what: str = "The policy") -> Floats:
        """(T, A^memory, S, A) in a model's order, with the sensor's noise folded in."""
        states, _, actions = self._axes
        own = (len(self._table),) * self._is_staged + (states.size, actions.size)
        if own not in (pairs.shape, pairs.shape[-2:]):
            raise ModelError(f"{what} is for a model of shape {own}, not {pairs.shape}.")
        table = self._table if self.sensor is None else staged(self.sensor)[:, None] @ self._table
        rows, columns = (
            np.argsort(renumbering(*each))
            for each in ((states, pairs.states), (actions, pairs.actions))
        )
        contexts = np.zeros(1, int)
        for _ in range(self.memory):
            contexts = (contexts[:, None] * actions.size + columns).ravel()
        if (columns != np.arange(actions.size)).any():
            # Early stages use only the last digits, so each table must repeat along the others.
            table = np.stack(
                [np.resize(each[: actions.size**t], each.shape) for t, each in enumerate(table)]
            )
        return np.asarray(table[np.ix_(np.arange(len(table)), contexts, rows, columns)])

    def _weights_on(self, pairs: Pairs, what: str = "The policy") -> tuple[Floats, Integers]:
        if self.memory:
            raise ModelError(
                f"{what} remembers its actions, but here it may depend only on the state."
            )
        table = self._by_state(pairs, what)[:, 0]
        return Policy(table if self._is_staged else table[0])._weights_on(pairs, what)

    @property
    def _weights(self) -> NoReturn:  # type: ignore[override]
        raise UndefinedError("This policy does not choose by the state alone.")


def read_sensor(sensor: Any, states: Labels, horizon: int | None) -> tuple[Floats | None, Labels]:
    """The chances, and the readings' labels: a DataFrame's columns, or their indices."""
    if sensor is None:
        return None, states
    table = as_floats(aligned(sensor, "sensor", states), "sensor")
    if table.shape[:-1] not in ((states.size,), (horizon, states.size)) or not table.size:
        raise ModelError(
            f"sensor must have shape ({states.size}, readings), with the stage first if it varies "
            f"with time; not {table.shape}."
        )
    table = as_distributions(
        table, lambda row: f"the sensor in {states.describe(row % states.size)}"
    )
    return table, Labels("reading", table.shape[-1], adopted(None, 1, sensor))


def staged(sensor: Floats) -> Floats:
    """(T, S, Y), or (1, S, Y) if it is the same at every stage."""
    return sensor.reshape(-1, *sensor.shape[-2:])
