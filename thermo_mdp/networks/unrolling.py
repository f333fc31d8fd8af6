"""From a model and what its decisions see, to a network."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import MOST_DENSE_ENTRIES, as_count, check_dense, check_size
from thermo_mdp.errors import ModelError, UndefinedError
from thermo_mdp.models import Model, ModelFamily
from thermo_mdp.models.history import Unrolled
from thermo_mdp.models.usage import as_policy, checked_table, checked_weights
from thermo_mdp.networks.network import CausalNetwork
from thermo_mdp.policies import MemoryPolicy, Policy
from thermo_solvers.kernels import Floats

DEFAULT_STEPS, MOST_STEPS = 3, 100_000


class Builder:
    """Adds the system's side, one step at a time. Stages count from 0, and nodes from 1."""

    def __init__(
        self, source: Model | ModelFamily, steps: int | None, with_tables: bool = True
    ) -> None:
        if not isinstance(source, Model | ModelFamily):
            raise ModelError(
                f"A network needs a model or a ModelFamily, not {type(source).__name__}."
            )
        self.family = source if isinstance(source, ModelFamily) else None
        self.models: tuple[Model, ...] = (
            source.models if isinstance(source, ModelFamily) else (source,)
        )
        self.model, self.net = self.models[0], CausalNetwork()
        self.steps = (
            (self.model.horizon or DEFAULT_STEPS) if steps is None else as_count(steps, "steps")
        )
        if self.steps > (self.model.horizon or self.steps):
            raise ModelError(f"steps={steps} is past the horizon, {self.model.horizon}.")
        check_size(self.steps, MOST_STEPS, "The network's steps", "Give fewer steps=.")
        self.has_outcomes = self.family is not None and self.family.models[0].outcomes is not None
        self._tables: dict[tuple[int, ...], Floats] = {}
        self._with_tables = with_tables
        if self.family:
            self.add("parameter", self.family.probabilities, [], "parameter")
        self.add("x1", np.array(self.model.initial), [], "system")

    def add(self, name: str, table: Floats, parents: list[str], role: str) -> None:
        self.net._insert(name, table, parents, role, table.shape[-1])

    def step(self, stage: int) -> None:
        """What follows the action. A state that has ended, or lacks the action, stays."""
        causes, following = [f"x{stage + 1}", f"u{stage + 1}"], f"x{stage + 2}"
        hidden = ["parameter"] if self.family else []
        if self.family and self.has_outcomes:
            chances, landings = self._outcomes(self.family)
            self.add(f"o{stage + 1}", chances, hidden + causes, "observation")
            self.add(following, landings, [*causes, f"o{stage + 1}"], "system")
            return
        table = self._transitions(stage) if self._with_tables else None
        self.net._insert(following, table, hidden + causes, "system", self.model.n_states)

    def _transitions(self, stage: int) -> Floats:
        key = tuple(id(model._stage(stage).dynamics) for model in self.models)
        if key not in self._tables:
            shape = len(self.models), self.model.n_states, self.model.n_actions, self.model.n_states
            check_dense(
                (len(self._tables) + 1, *shape), "the network's transitions", "Use a smaller model."
            )
            table = np.stack(
                [model.transition_matrix(stage).toarray() for model in self.models]
            ).reshape(shape)
            members, states, actions = np.nonzero(~table.any(axis=3))
            table[members, states, actions, states] = 1.0
            self._tables[key] = table if self.family else table[0]
        return self._tables[key]

    def _outcomes(self, family: ModelFamily) -> tuple[Floats, Floats]:
        if not self._tables:
            seen, size = family._members.seen, self.model.n_states
            shape = size, self.model.n_actions, seen.outcomes.size
            check_dense(
                (max(size, len(family)), *shape), "the network's outcomes", "Use a smaller model."
            )
            chances = np.zeros((len(family), *shape))
            landings = np.tile(np.arange(size)[:, None, None], shape[1:])
            pairs, outcomes = np.divmod(seen.keys(), shape[2])
            where = (*np.divmod(seen.pairs.positions()[pairs], shape[1]), outcomes)
            chances[:, *where], landings[where] = seen.tables.likelihood.T, seen.tables.successor
            chances[..., 0] += ~chances.any(axis=3)
            self._tables = {(0,): chances, (1,): np.eye(size)[landings]}
        return self._tables[0,], self._tables[1,]


def _at(sensor: Floats, stage: int) -> Floats:
    return np.array(sensor if sensor.ndim == 2 else sensor[stage])


def _remembered(stage: int, memory: int) -> list[str]:
    return [f"u{earlier + 1}" for earlier in range(max(stage - memory, 0), stage)]


def outline(model: Model, memory: int, sensor: Floats | None, steps: int | None) -> CausalNetwork:
    fits = len(model._stages) * model.n_states**2 * model.n_actions <= MOST_DENSE_ENTRIES // 10
    builder = Builder(model, steps, fits)
    for stage in range(builder.steps):
        seen = f"x{stage + 1}"
        if sensor is not None:
            builder.add(
                seen := f"y{stage + 1}", _at(sensor, stage), [f"x{stage + 1}"], "observation"
            )
        builder.net._insert(
            f"u{stage + 1}",
            None,
            [*_remembered(stage, memory), seen],
            "controller",
            model.n_actions,
        )
        builder.step(stage)
    return builder.net


def unroll(source: Any, policy: Any, steps: int | None, readings: bool) -> CausalNetwork:
    builder = Builder(source, steps)
    model, policy = builder.model, as_policy(policy, builder.model)
    if len(policy.components) > 1:
        raise UndefinedError("A mixture has no one network. Use one of its .components.")
    policy = policy.components[0][1]
    by_state = _by_state(model, policy, builder.family)
    sensed = (
        policy
        if readings and isinstance(policy, MemoryPolicy) and policy.sensor is not None
        else None
    )
    if sensed and (sensed._axes[0].names, sensed._axes[2].names) != (model.states, model.actions):
        raise ModelError("With readings=True, the policy must have the model's own labels.")
    for stage in range(builder.steps):
        seen, table, earlier = f"x{stage + 1}", by_state, _remembered(stage, policy.memory)
        if sensed and sensed.sensor is not None:
            builder.add(
                seen := f"y{stage + 1}", _at(sensed.sensor, stage), [f"x{stage + 1}"], "observation"
            )
            table = sensed._table
        own = table[stage % len(table), : model.n_actions ** len(earlier)]
        builder.add(
            f"u{stage + 1}",
            own.reshape((model.n_actions,) * len(earlier) + own.shape[1:]),
            [*earlier, seen],
            "controller",
        )
        builder.step(stage)
    return builder.net


def _by_state(model: Model, policy: Policy, family: ModelFamily | None) -> Floats:
    """(T, A^memory, S, A). After the end, actions are drawn as they are in the runs that go on,
    so that they tell nothing.
    """
    if policy.memory:
        table = checked_table(model, policy)
    else:
        table = model.pairs.scatter(checked_weights(model, policy), "the policy")
        table = table.reshape(-1, 1, *table.shape[-2:])
    if len(model.terminal_states):
        undiscounted = (family.mean_model() if family else model)._with(
            discount=1.0 if model.horizon else model.discount
        )
        unrolled = Unrolled.of(undiscounted, policy.memory)
        occupancy = unrolled.process.visits(
            table.ravel()[unrolled.pooling(policy.memory).where]
        ).occupancy
        taken = unrolled.pooling(policy.memory, ("state",)).pool(occupancy) + 1e-300
        table[:, :, model.terminal_states] = taken / taken.sum(axis=3, keepdims=True)
    return np.asarray(table)
