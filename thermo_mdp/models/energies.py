"""A physical system in a heat bath: its energies, and how it relaxes."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_floats, as_number, as_probability, check_dense
from thermo_mdp.errors import ModelError
from thermo_mdp.policies.labels import Labels, aligned
from thermo_solvers.kernels import Floats

BALANCE = 1e-6  # how far, in probability, a row may be from detailed balance


@dataclass(frozen=True, eq=False)
class Bath:
    energies: Floats  # (S, A)
    beta: float
    start: int
    end: int

    @property
    def boltzmann(self) -> Floats:
        """(A, S)"""
        return boltzmann(self.energies.T, self.beta)

    def transitions(self, relaxation: Any, states: Labels, actions: Labels) -> Floats:
        shape = states.size, actions.size, states.size
        check_dense(shape, "the transitions", "Use fewer states or controls.")
        table = as_floats(relaxation, "relaxation")
        if table.ndim == 0:
            rate = as_probability(float(table), "relaxation")
            return np.asarray(rate * self.boltzmann + (1 - rate) * np.eye(states.size)[:, None])
        if table.shape != shape:
            raise ModelError(
                f"relaxation must be a number, or have shape {shape}, not {table.shape}."
            )
        # From the higher level, so that nothing overflows: p(up) = p(down) * exp(-beta * rise).
        rise = self.energies.T - self.energies[:, :, None]
        misfit = np.abs(table - table.transpose(2, 1, 0) * np.exp(-self.beta * rise.clip(0)))
        if (wrong := np.argwhere((rise >= 0) & (misfit > BALANCE))).size:
            state, action, other = wrong[0]
            raise ModelError(
                f"Under {actions.describe(action)}, relaxation breaks detailed balance between "
                f"{states.describe(state)} and {states.describe(other)}. The chance of going up "
                "must be exp(-beta * the rise in energy) times that of coming down."
            )
        return table


def boltzmann(energies: Floats, beta: float) -> Floats:
    """Along the last axis."""
    weights = np.exp(-beta * (energies - energies.min(axis=-1, keepdims=True)))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def read_beta(beta: Any) -> float:
    if not as_number(beta, "beta") > 0:
        raise ModelError(f"beta must be positive, not {beta!r}.")
    return float(beta)


def read_bath(
    energies: Any, beta: Any, start: Any, end: Any, states: Iterable[Hashable] | None,
    actions: Iterable[Hashable] | None,
) -> tuple[Bath, tuple[Labels, Labels]]:  # fmt: skip
    shape = as_floats(energies, "energies").shape
    if len(shape) != 2 or 0 in shape:
        raise ModelError(f"energies must have shape (states, controls), not {shape}.")
    axes = Labels("state", shape[0], states), Labels("control", shape[1], actions, "actions")
    table = np.array(as_floats(aligned(energies, "energies", *axes), "energies"))
    if (wrong := np.argwhere(~np.isfinite(table))).size:
        raise ModelError(
            f"The energy of {axes[0].describe(wrong[0, 0])} under {axes[1].describe(wrong[0, 1])} "
            f"is {table[tuple(wrong[0])]}. For a wall, use a large finite one, such as 50 / beta."
        )
    first = 0 if start is None else axes[1].index(start, "start")
    last = first if end is None else axes[1].index(end, "end")
    return Bath(table, read_beta(beta), first, last), axes
