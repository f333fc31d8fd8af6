"""Arguments that refer to states: the start, the terminal states and their values."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_distributions, as_floats, is_pandas
from thermo_mdp.errors import ModelError
from thermo_mdp.policies.labels import Labels, aligned
from thermo_solvers.kernels import Floats, Mask


def per_state(value: Any, states: Labels, what: str) -> Floats:
    """An (S,) array of finite numbers, from one or from a mapping that leaves out zeros."""
    if isinstance(value, Mapping) or (is_pandas(value) and value.ndim == 1 and states.given):
        array = np.zeros(states.size)
        keys = [states.index(key, what) for key, _ in value.items()]
        np.add.at(array, keys, as_floats([entry for _, entry in value.items()], what))
    else:
        array = as_floats(aligned(value, what, states), what).copy()
    if array.shape != (states.size,):
        raise ModelError(
            f"{what} needs one number for each state, ({states.size},), not {array.shape}."
        )
    if (wrong := np.flatnonzero(~np.isfinite(array))).size:
        raise ModelError(
            f"{what} is {array[wrong[0]]} at {states.describe(wrong[0])}. It must be finite."
        )
    return array


def read_initial(initial: Any, states: Labels) -> Floats:
    if initial is None:
        return np.full(states.size, 1 / states.size)
    if states.find(initial) is not None or _is_single(initial, states):
        start = np.zeros(states.size)
        start[states.index(initial, "initial")] = 1.0
        return start
    return as_distributions(per_state(initial, states, "initial"), lambda _: "initial")


def read_terminal(terminal_states: Any, states: Labels) -> Mask:
    """From a list of states, one state, or a boolean mask."""
    mask = np.zeros(states.size, bool)
    if terminal_states is None:
        return mask
    if states.find(terminal_states) is not None or _is_single(terminal_states, None):
        terminal_states = [terminal_states]
    if is_pandas(terminal_states) and terminal_states.dtype == bool:
        terminal_states = aligned(terminal_states, "terminal_states", states)
    keys = list(terminal_states)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != states.size:
            raise ModelError(
                f"terminal_states, as a mask, needs {states.size} entries, not {len(keys)}."
            )
        return np.array(keys)
    if len(keys) == states.size > 2 and all(key in (0, 1) for key in keys):
        raise ModelError(
            "terminal_states looks like a mask of 0s and 1s, but whole numbers name states. "
            "Give booleans for a mask."
        )
    mask[[states.index(key, "terminal_states") for key in keys]] = True
    return mask


def _is_single(value: Any, states: Labels | None) -> bool:
    """Whether this can only have been meant as one state."""
    if isinstance(value, tuple) and states is not None:
        return len(value) != states.size and isinstance(states.names[0], tuple)
    return isinstance(value, str) or not isinstance(value, Iterable)
