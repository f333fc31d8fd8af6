"""The families of chapters 2 and 3 of Kumar, "Information theoretic learning methods for Markov
decision processes with parametric uncertainty".
"""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from thermo_mdp.arrays import as_count, as_number
from thermo_mdp.errors import ModelError
from thermo_mdp.models import MDP, POMDP, ModelFamily
from thermo_mdp.scenarios.dissertation import SENSITIVITIES, dosing
from thermo_solvers.kernels import Floats

SATURATIONS, POWERS = tuple(range(5, 55, 5)), tuple(step / 2 for step in range(1, 11))
CASES = {
    "transitions": ((0.1, 0.4, 0.7), (0.125,)),
    "observations": ((0.7,), (0.05, 0.25, 0.45)),
    "both": (SENSITIVITIES, tuple(step / 20 for step in range(1, 10))),
}


def hierarchical_dosing(
    *, k2: Iterable[float] = SATURATIONS, k1: float = 4.5, k: Iterable[float] = POWERS,
    most_dose: int = 10, dose_cost: float = 0.0285, noise: float = 0.25, lowest: float = -6,
    highest: float = 4, step: float = 0.25, start: float = 2, horizon: int = 10, prior: Any = None,
    **options: Any,
) -> ModelFamily:  # fmt: skip
    """The log of the disease, s, responds to a dose d by one of two laws, with normal noise.

    In the class "michaelis-menten" it changes by ln(k2 / (k1 + k2 + d)), and in "power" by
    -k ln(1 + d). The reward is -exp(s) - dose_cost * d. States are labelled by s, and ``prior`` is
    over the classes.
    """
    if not (
        as_number(step, "step") > 0 and as_number(lowest, "lowest") < as_number(highest, "highest")
    ):
        raise ModelError("The grid needs a positive step, and lowest below highest.")
    levels = (lowest + step * np.arange(round((highest - lowest) / step) + 1)).round(10)
    doses = np.arange(as_count(most_dose, "most_dose") + 1)
    fixed: dict[str, Any] = {
        "rewards": -np.exp(levels)[:, None] - as_number(dose_cost, "dose_cost") * doses,
        "states": levels,
        "initial": float(start),
        "horizon": horizon,
        "layout": "state-first",
    }

    def build(change: Floats) -> MDP:
        return MDP(_binned(levels[:, None] + change, noise, levels), **fixed | options)

    classes = {
        "michaelis-menten": ModelFamily.from_function(
            lambda own: build(np.log(own / (k1 + own + doses))), k2
        ),
        "power": ModelFamily.from_function(lambda own: build(-own * np.log1p(doses)), k),
    }
    return ModelFamily.hierarchical(classes, prior)


def partially_observed_dosing(
    unknown: Literal["transitions", "observations", "both"] = "both", *,
    sensitivities: Iterable[float] | None = None, biases: Iterable[float] | None = None,
    noise: float = 1.0, prior: Any = None, **options: Any,
) -> ModelFamily:  # fmt: skip
    """`dosing`, seen only through a rounded score of each of X and Y, with normal noise.

    A dose d makes the disease look ``bias * d`` better, and the side effect that much worse.
    Observations are numbered as states are. Members are labelled (sensitivity, bias), whose values
    ``unknown`` chooses unless they are given. ``options`` go to `dosing`.
    """
    if not isinstance(unknown, str) or unknown not in CASES:
        raise ModelError(f"unknown must be one of {list(CASES)}, not {unknown!r}.")
    seen = dosing(
        sensitivities=CASES[unknown][0] if sensitivities is None else sensitivities, **options
    )
    models = dict(zip(seen.labels, seen.models, strict=True))
    scores, doses = np.arange(round(seen.n_states**0.5)), np.arange(seen.n_actions)

    def build(sensitivity: float, bias: float) -> POMDP:
        shift, own = as_number(bias, "A bias") * doses, models[sensitivity]
        disease, effect = (
            _binned(scores[:, None] + sign * shift, noise, scores) for sign in (-1, 1)
        )
        emissions = np.einsum("xdi,ydj->xydij", disease, effect).reshape(
            seen.n_states, len(doses), -1
        )
        return POMDP(
            own.transition_matrix(), emissions, rewards=own.rewards, initial=own.initial,
            horizon=own.horizon, discount=own.discount, terminal_values=own.terminal_values,
        )  # fmt: skip

    grid = {"sensitivity": list(models), "bias": CASES[unknown][1] if biases is None else biases}
    return ModelFamily.from_function(build, grid, prior)


def _binned(means: Floats, deviation: float, levels: Any) -> Floats:
    """The chance that a normal variable is nearest to each level, along a new last axis."""
    from scipy.special import ndtr

    if not as_number(deviation, "noise") > 0:
        raise ModelError(f"noise must be positive, not {deviation!r}.")
    edges = np.concatenate([[-np.inf], (levels[1:] + levels[:-1]) / 2, [np.inf]])
    scores = (edges - means[..., None]) / deviation
    # Each tail is taken from its own side, where it does not round to nothing.
    above, below = -np.diff(ndtr(-scores)), np.diff(ndtr(scores))
    return np.asarray(np.where(scores[..., :-1] > 0, above, below))
