"""Gymnasium's tabular environments."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import optional_module
from thermo_mdp.errors import ModelError
from thermo_mdp.models.importers.branches import from_branches, only_where
from thermo_mdp.models.states import read_initial, read_terminal
from thermo_mdp.policies.labels import Labels


def read_gymnasium(env: Any, **options: Any) -> dict[str, Any]:
    core = _tabular_core(env)
    n_states, n_actions = int(core.observation_space.n), int(core.action_space.n)
    try:
        table = [
            (state * n_actions + action, *branch)
            for state in range(n_states)
            for action in range(n_actions)
            for branch in core.P[state][action]
        ]
        rows, probabilities, successors, rewards, ends = np.array(table, dtype=float).T
    except (LookupError, TypeError, ValueError) as error:
        raise ModelError(
            "P[state][action] must list (probability, next_state, reward, terminated) "
            f"for every state and action, counted from 0: {error!r}"
        ) from None
    if (wrong := np.flatnonzero(~np.isin(successors, np.arange(n_states)))).size:
        state, action = divmod(int(rows[wrong[0]]), n_actions)
        raise ModelError(f"P[{state}][{action}] leads to {successors[wrong[0]]:g}, not a state.")
    successors, ends = successors.astype(np.int64), (ends != 0) & (probabilities != 0)
    states = Labels("state", n_states, options.pop("states", None))
    own_start = getattr(core, "initial_state_distrib", None)
    initial = read_initial(options.pop("initial", own_start), states)

    entered_running = np.bincount(successors[~ends & (probabilities != 0)], minlength=n_states) > 0
    terminal = (np.bincount(successors[ends], minlength=n_states) > 0) & ~entered_running
    # A start there has not terminated, unless the state can only repeat its ending for nothing.
    origins = rows.astype(np.int64) // n_actions
    is_active = np.bincount(origins, ~ends | (rewards != 0), n_states) > 0
    terminal &= (initial == 0) | ~is_active
    terminal |= read_terminal(options.pop("terminal_states", None), states)
    redirected = ends & ~terminal[successors]
    successors[redirected] = n_states
    extra = int(redirected.any())

    branches = rows.astype(np.int64), successors, probabilities, rewards
    transitions, expected, allowed = from_branches((n_states + extra, n_actions), *branches)
    allowed[:n_states] = only_where(
        allowed[:n_states], options, states, Labels("action", n_actions)
    )
    if extra and np.shape(options.get("terminal_values", ())) == (n_states,):
        options["terminal_values"] = np.append(options["terminal_values"], 0.0)
    return {
        "transitions": transitions,
        "rewards": expected,
        "allowed": allowed,
        "initial": np.pad(initial, (0, extra)),
        "terminal_states": np.pad(terminal, (0, extra), constant_values=True),
        "states": [*states.names, "end"] if extra else states.names,
        "cells": _cells(core, n_states, extra),
        **options,
    }


def _cells(core: Any, n_states: int, extra: int) -> Any:
    """FrozenLake has a ``desc`` and CliffWalking a ``shape``, with a state for each cell."""
    shape = getattr(core, "shape", None) or np.shape(getattr(core, "desc", ()))
    if not (isinstance(shape, tuple) and len(shape) == 2 and shape[0] * shape[1] == n_states):
        return None
    return np.pad(np.argwhere(np.ones(shape)), ((0, extra), (0, 0)), constant_values=-1)


def _tabular_core(env: Any) -> Any:
    gymnasium = optional_module("gymnasium", "gym")
    if isinstance(env, str):
        try:
            env = gymnasium.make(env)
        except gymnasium.error.Error as error:
            raise ModelError(f"Gymnasium cannot make {env!r}: {error}") from None
    harmless = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"}
    harmless |= {"RecordVideo", "RenderCollection", "HumanRendering"}
    while isinstance(env, gymnasium.Wrapper):
        if type(env).__name__ not in harmless:
            raise ModelError(
                f"The wrapper {type(env).__name__} may change rewards, actions or observations, "
                "which the table P would not show. Pass env.unwrapped to use the table as it is."
            )
        env = env.env
    spaces = [getattr(env, name, None) for name in ("observation_space", "action_space")]
    if not hasattr(env, "P") or not all(hasattr(space, "n") for space in spaces):
        raise ModelError(
            f"{type(env).__name__} has no table of transitions. from_gymnasium needs discrete "
            "states and actions and a table P, as FrozenLake, Taxi and CliffWalking have."
        )
    if getattr(env, "fickle_passenger", False):
        raise ModelError(
            "Taxi's table P leaves out the fickle passenger. Set fickle_passenger=False."
        )
    return env
