"""A policy at work in a model: what terms are evaluated on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_floats
from thermo_mdp.errors import ModelError
from thermo_mdp.models.base import Model
from thermo_mdp.models.history import Unrolled
from thermo_mdp.policies import MemoryPolicy, Policy
from thermo_mdp.policies.labels import aligned
from thermo_mdp.policies.pairs import Pairs
from thermo_solvers.dynamics import normalised
from thermo_solvers.functional import Functional
from thermo_solvers.kernels import Floats
from thermo_solvers.process import Process, Visits


@dataclass(frozen=True, eq=False)
class Usage:
    """A policy, and how often it takes each of ``model.pairs``.

    For a policy with memory, ``probabilities`` are its means over what it remembers.
    """

    model: Model
    policy: Policy
    probabilities: Floats
    visits: Visits

    @property
    def per_pair(self) -> Floats:
        """The expected (discounted) number of visits to each pair, which may be infinite."""
        if self.visits.endless is None:
            return self.visits.occupancy
        return np.where(self.visits.endless > 0, np.inf, self.visits.occupancy)

    @property
    def occupancy(self) -> Floats:
        """The same as an (S, A) or (T, S, A) array."""
        return np.asarray(self.model.pairs.scatter(self.per_pair, "the occupancy"))

    def total(self, per_pair: Floats) -> float:
        """The expected sum of a number for each pair."""
        return self.visits.total(per_pair)

    @property
    def memory(self) -> int:
        return self.policy.memory

    def expected(self, functional: Functional) -> float:
        """The expected sum of what a functional charges at each step."""
        if not (self.memory and (functional.temperature or functional.curved)):
            return self.total(functional.per_pair(self.probabilities))
        unrolled, policy, occupancy = self.remembering(0)
        own = functional.taken(unrolled.lifted(np.arange(len(functional.cost))), unrolled.first)
        return Visits(occupancy).total(own.per_pair(policy))

    def remembering(self, memory: int) -> tuple[Unrolled, Floats, Floats]:
        """The model unrolled over at least this many actions; the policy and occupancy there."""
        if self.visits.endless is not None:
            raise ModelError("The policy may never end, so its information has no total.")
        if not (memory or self.memory):
            return Unrolled.of(self.model, 0), self.probabilities, self.visits.occupancy
        return _unrolled(self.model, self.policy, max(memory, self.memory))


def usages(
    model: Model,
    policy: Policy,
    process: Process | None = None,
    near: Floats | None = None,
    precision: float = 1e-12,
) -> list[tuple[float, Usage]]:
    """Each component of the policy in the model, with its weight. The rest may save time."""
    process, result = process or model.process(), []
    for share, table in policy.components:
        if table.memory:
            unrolled, _, occupancy = _unrolled(model, table, table.memory)
            occupancy = unrolled.projected(occupancy)
            probabilities = normalised(process.first, occupancy, process.uniform_policy())
            result.append((share, Usage(model, table, probabilities, Visits(occupancy))))
            continue
        probabilities = checked_weights(model, table)
        visits = process.visits(probabilities, near, precision)
        if not visits.reliable:
            raise ModelError(
                "The policy takes so long to end or to mix, some 1e10 steps or more, that "
                "rounding swamps its totals. Give the model a discount or a horizon."
            )
        result.append((share, Usage(model, table, probabilities, visits)))
    return result


def _unrolled(model: Model, table: Policy, memory: int) -> tuple[Unrolled, Floats, Floats]:
    by_state = checked_table(model, table) if table.memory else None
    unrolled = Unrolled.of(model, memory)
    if by_state is None:
        policy = unrolled.lifted(checked_weights(model, table))
    else:
        policy = by_state.ravel()[unrolled.pooling(table.memory).where]
    return unrolled, policy, unrolled.process.visits(policy).occupancy


def checked_table(model: Model, policy: Policy) -> Floats:
    """The (T, A^memory, S, A) probabilities of a policy with memory."""
    assert isinstance(policy, MemoryPolicy)
    table, barred = policy._by_state(pairs := model.pairs), ~model.allowed
    barred[..., model.terminal_states, :] = False
    if (strays := np.flatnonzero(table.any(axis=1) & barred)).size:
        raise _unavailable(pairs, int(strays[0]))
    return table


def _unavailable(pairs: Pairs, position: int) -> ModelError:
    node, action = divmod(position, pairs.actions.size)
    return ModelError(
        f"The policy takes {pairs.actions.describe(action)} in "
        f"{pairs.describe_node(node)}, where it is not available."
    )


def checked_weights(model: Model, table: Policy) -> Floats:
    """The probability of each of the model's pairs."""
    probabilities, strays = table._weights_on(pairs := model.pairs)
    if strays.size:
        raise _unavailable(pairs, int(strays[0]))
    return probabilities


def as_policy(policy: Any, model: Model) -> Policy:
    """From a `Policy`, a result that has one, a table of probabilities, or actions."""
    if isinstance(held := getattr(policy, "policy", policy), Policy):
        return held
    pairs = model.pairs
    given = aligned(policy, "The policy", pairs.states, pairs.actions)
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ModelError(f"A policy must be a rectangular array: {error}") from None
    as_table = array.dtype.kind in "fiubO" and array.shape in (pairs.shape, pairs.shape[-2:])
    as_actions = array.shape in (pairs.shape[:-1], (model.n_states,))
    if as_actions and as_table and array.dtype.kind != "f" and (array.sum(axis=1) == 1).all():
        raise ModelError(
            f"Whole numbers of shape {array.shape} could be actions by stage, or probabilities. "
            "Wrap them in Policy.deterministic(...) or Policy(...)."
        )
    # What is given for a terminal state is never used, and often left blank.
    if as_table and (array.dtype.kind == "f" or not as_actions):
        table = as_floats(array, "A policy").copy()
        table[..., model.terminal_states, :] = 1 / model.n_actions
        return Policy(table, states=model.states, actions=model.actions)
    if not as_actions:
        raise ModelError(
            f"It has shape {array.shape}. Give probabilities of shape {pairs.shape}, "
            f"or actions of shape {pairs.shape[:-1]}."
        )
    deciding, chosen = np.ones(array.shape, bool), np.zeros(array.shape, np.int64)
    deciding[..., model.terminal_states] = False
    if array.dtype.kind in "iu" and not pairs.actions.given:
        chosen[deciding] = array[deciding]
    else:
        chosen[deciding] = [pairs.actions.index(key) for key in array[deciding].tolist()]
    return Policy.deterministic(chosen, model.n_actions)
