"""A model, or a member of a family, as a Gymnasium environment."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import optional_module
from thermo_mdp.errors import ModelError
from thermo_mdp.models.members import Members
from thermo_mdp.policies.labels import Labels
from thermo_solvers.kernels import Floats, kernel
from thermo_solvers.learning.tables import Tables, drawn_entry

gymnasium = optional_module("gymnasium", "gym")


class Environment(gymnasium.Env):  # type: ignore[misc, name-defined]
    """Observations and actions are indices. Rewards are not discounted.

    An episode is ``terminated`` in a terminal state and ``truncated`` at the horizon, and its last
    reward includes the terminal value. ``info`` has the ``stage``, the ``action_mask`` and, after a
    step, the ``outcome`` for a learner. ``truth`` is the label of the member that is running; it
    lasts until the next seeded reset.
    """

    def __init__(self, members: Members, weights: Floats) -> None:
        self._members, self._weights, model = members, weights, members.template
        self.observation_space = gymnasium.spaces.Discrete(model.n_states)
        self.action_space = gymnasium.spaces.Discrete(model.n_actions)
        self._indices = Labels("action", model.n_actions)
        self._member: int | None = None
        self._state, self._stage, self._running = 0, 0, False

    @property
    def truth(self) -> Any:
        return None if self._member is None else self._members.labels.names[self._member]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._member is None:
            self._member = int(self.np_random.choice(len(self._weights), p=self._weights))
        initial = self._members.template.initial
        self._state = int(self.np_random.choice(len(initial), p=initial))
        self._stage, self._running = 0, True
        return self._state, self._info()

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not self._running or self._member is None:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset() first.")
        seen, member = self._members.seen, self._member
        cost, factor, extra = 0.0, 1.0, {}
        if not self._terminated():  # a run may start in a terminal state
            pair = seen.pair(self._stage, self._state, self._action(action))
            entry = _drawn(seen.tables, member, pair, self.np_random.random())
            self._state, self._stage = int(seen.tables.successor[entry]), self._stage + 1
            cost, factor = seen.costs[entry, member], seen.tables.discount
            extra = {"outcome": seen.outcomes.names[seen.outcome[entry]]}
        terminated = self._terminated()
        self._running = not terminated and self._stage != self._members.template.horizon
        if not self._running:
            cost += factor * seen.tables.final_cost[self._state, member]
        truncated = not (self._running or terminated)
        return self._state, float(0 - cost), terminated, truncated, self._info() | extra

    def _action(self, action: Any) -> int:
        if (index := self._indices.find(action)) is None:
            raise ModelError(f"An action is an index in {self.action_space}, not {action!r}.")
        return index

    def _terminated(self) -> bool:
        low, high = self._members.seen.span(0, self._state)
        return low == high

    def _info(self) -> dict[str, Any]:
        seen, mask = self._members.seen, np.zeros(self.action_space.n, np.int8)
        if self._running:
            mask[seen.pairs.choices[slice(*seen.span(self._stage, self._state))]] = 1
        return {"stage": self._stage, "action_mask": mask}


@kernel
def _drawn(tables: Tables, member: int, pair: int, noise: float) -> int:
    return drawn_entry(tables, member, pair, noise)
