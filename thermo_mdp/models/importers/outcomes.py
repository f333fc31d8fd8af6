"""Models in which a step shows more than the next state."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import Frozen, as_floats
from thermo_mdp.errors import ModelError
from thermo_mdp.models.importers.branches import from_branches
from thermo_mdp.models.stage import one_payoff
from thermo_mdp.policies.labels import Labels, adopted, aligned
from thermo_solvers.kernels import Floats, Integers, Mask


class Outcomes(Frozen):
    """Three (S, A, O) arrays: each outcome's probability, next state and cost."""

    probabilities: Floats
    next_states: Integers
    costs: Floats

    def __init__(self, probabilities: Floats, next_states: Integers, costs: Floats) -> None:
        self._set(probabilities=probabilities.copy(), next_states=next_states.copy())
        self._set(costs=costs.copy())

    def within(self, allowed: Mask) -> "Outcomes":
        """Renormalised where the action is allowed, and impossible elsewhere."""
        probabilities = np.zeros(self.probabilities.shape)
        rows = self.probabilities[allowed]
        probabilities[allowed] = rows / rows.sum(axis=1, keepdims=True)
        return Outcomes(probabilities, self.next_states, self.costs)


def read_outcomes(
    probabilities: Any, next_states: Any, costs: Any = None, rewards: Any = None, **options: Any
) -> tuple[dict[str, Any], Outcomes]:
    payoffs, what = one_payoff(costs, rewards)
    chances = as_floats(probabilities, "probabilities")
    targets, shape = as_floats(next_states, "next_states"), chances.shape
    if len(shape) != 3 or not chances.size or targets.shape != shape:
        raise ModelError(
            f"probabilities and next_states must both have shape (S, A, O), "
            f"not {shape} and {targets.shape}."
        )
    for axis, kind in enumerate(("states", "actions")):
        options[kind] = adopted(options.get(kind), axis, payoffs)
    states = Labels("state", shape[0], options["states"])
    actions = Labels("action", shape[1], options["actions"])
    options |= {"states": states.names, "actions": actions.names}
    payoffs = as_floats(aligned(payoffs, what, states, actions), what)
    if payoffs.shape not in (shape[:1], shape[:2], shape):
        raise ModelError(f"{what} must have shape {shape[:2]} or {shape}, not {payoffs.shape}.")
    is_state = np.isin(targets, np.arange(shape[0]))
    if (wrong := np.argwhere(~is_state & (chances > 0))).size:
        state, action, outcome = wrong[0]
        raise ModelError(
            f"next_states is {targets[state, action, outcome]:g} at state {state}, "
            f"action {action}, outcome {outcome}. States run from 0 to {shape[0] - 1}."
        )
    successors = np.where(is_state, targets, 0).astype(np.int64)
    each = np.broadcast_to(payoffs.reshape(payoffs.shape + (1,) * (3 - payoffs.ndim)), shape)
    rows = np.arange(chances.size) // shape[2]
    branches = rows, successors.ravel(), chances.ravel(), each.ravel()
    transitions, expected, _ = from_branches((shape[0], shape[1]), *branches)
    arguments = {"transitions": transitions, what: expected if payoffs.ndim == 3 else payoffs}
    return arguments | options, Outcomes(chances, successors, each if what == "costs" else -each)
