"""Policies that act on a belief about a hidden state."""

from typing import Any, NoReturn

import numpy as np

from thermo_mdp.errors import UndefinedError
from thermo_mdp.policies.labels import Labels
from thermo_mdp.policies.policy import Policy, Seed
from thermo_solvers.beliefs.search import Plans
from thermo_solvers.kernels import Floats, Integers


class BeliefPolicy(Policy):
    """Takes the action of whichever of its alpha vectors is best for the belief.

    A belief is (S,) probabilities, a mapping or a state. ``model.update`` gives the next one.
    """

    model: Any  # the POMDP that it was planned for
    _plans: Plans
    _sign: float  # from the plans' values to the objective's
    _constant: float

    def __init__(self, model: Any, plans: Plans, sign: float = 1.0, constant: float = 0.0) -> None:
        self._set(model=model, _plans=plans, _sign=sign, _constant=constant)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.model.mdp.pairs.shape)

    def vectors(self, stage: int = 0) -> tuple[Floats, Integers]:
        """The (K, S) alpha vectors, in the objective's sense, and each one's action index."""
        values, actions = self._at(stage)
        return self._sign * values + self._constant, actions.copy()

    def value(self, belief: Any, stage: int = 0) -> float:
        """What the policy is sure to achieve from here, in expectation."""
        best = (self._at(stage)[0] @ self.model._belief(belief)).max()
        return self._sign * float(best) + self._constant

    def probabilities(self, state: Any, stage: int = 0) -> Floats:
        """``state`` is the belief."""
        chosen = self._choose(self.model._belief(state)[None], stage)
        return np.asarray(np.arange(self.model.n_actions) == chosen, float)

    def act(self, state: Any, stage: int = 0, *, seed: Seed = None) -> Any:
        """``state`` is the belief. Returns the action's label."""
        return self.model.actions[self.probabilities(state, stage).argmax()]

    def __repr__(self) -> str:
        return f"BeliefPolicy({len(self._plans.actions)} vectors)"

    def _at(self, stage: int) -> tuple[Floats, Integers]:
        stage = Labels("stage", self.model.horizon).index(stage) if self.model.horizon else 0
        own = slice(*self._plans.first[stage : stage + 2])
        return self._plans.values[own], self._plans.actions[own]

    def _choose(self, beliefs: Floats, stage: int) -> Integers:
        values, actions = self._at(stage)
        return np.asarray(actions[(beliefs @ values.T).argmax(axis=1)])

    @property
    def _weights(self) -> NoReturn:  # type: ignore[override]
        raise UndefinedError(
            "This policy acts on beliefs, so it has no table over states. Use .act(belief) or "
            ".vectors(), or simulate it with compare."
        )

    _pairs = _idle = _weights
