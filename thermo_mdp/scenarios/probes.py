"""Families where information has a price. The member is which arm is best.

Actions are the arms, then a probe. State 0 is the hub, where arms pay; state k is k probes into a
row. An arm's outcome is its reward, if that is shown, and the last probe's outcome names an arm.
In each, ``prior`` is uniform by default, and other ``options`` go to `MDP`.
"""

from typing import Any

import numpy as np

from thermo_mdp.arrays import as_count, as_probability, check_dense
from thermo_mdp.errors import ModelError
from thermo_mdp.models import MDP, ModelFamily


def reveal(*, arms: int = 10, horizon: int = 20, **options: Any) -> ModelFamily:
    """The best arm pays 1 and the rest 0. A probe pays 0, and shows which is best."""
    return _family(arms, 1, 1.0, 0.0, horizon=horizon, **options)


def overpriced(
    *, arms: int = 10, probes: int = 8, horizon: int = 20, **options: Any
) -> ModelFamily:
    """`reveal`, but it takes 8 probes in a row. In between, an arm pays 0 and resets the count."""
    return _family(arms, probes, 1.0, 0.0, horizon=horizon, **options)


def corridor(
    *, arms: int = 10, probes: int = 3, best: float = 0.6, other: float = 0.4, horizon: int = 20,
    **options: Any,
) -> ModelFamily:  # fmt: skip
    """`overpriced` with 3 probes in a row, and Bernoulli arms."""
    return _family(arms, probes, best, other, horizon=horizon, **options)


def gate(
    *, arms: int = 10, probes: int = 3, best: float = 0.6, other: float = 0.4, horizon: int = 20,
    **options: Any,
) -> ModelFamily:  # fmt: skip
    """`corridor`, but probes can begin only at the start, which is the last state. There every arm
    pays ``best`` and leads to the hub, where a probe does nothing.
    """
    return _family(arms, probes, best, other, gated=True, horizon=horizon, **options)


def blind(
    *, arms: int = 2, accuracy: float = 0.8, horizon: int = 20, **options: Any
) -> ModelFamily:
    """The arms' rewards, 1 or 0, are never seen. A probe pays 0, and names the best arm with
    probability ``accuracy``.
    """
    accuracy = as_probability(accuracy, "accuracy")
    return _family(arms, 1, 1.0, 0.0, shown=False, accuracy=accuracy, horizon=horizon, **options)


def _family(
    arms: int, probes: int, best: float, other: float, *, gated: bool = False, shown: bool = True,
    accuracy: float = 1.0, prior: Any = None, **options: Any,
) -> ModelFamily:  # fmt: skip
    if as_count(arms, "arms") < 2:
        raise ModelError("There must be at least 2 arms.")
    best, other = as_probability(best, "best"), as_probability(other, "other")
    shape = as_count(probes, "probes") + gated, arms + 1, arms
    check_dense((arms, *shape), "the family's outcomes", "Use fewer arms.")
    row = [probes if gated else 0, *range(1, probes)]  # the states from which a probe counts
    following = np.zeros(shape, int)
    following[row[:-1], arms] = np.array(row[1:], int)[:, None]

    def build(winner: int) -> MDP:
        is_best, (chances, rewards) = np.arange(arms) == winner, np.zeros((2, *shape))
        chances[:, :, 0], paying = 1, np.where(is_best, best, other)
        if shown:
            chances[0, :arms, 0], chances[0, :arms, 1], rewards[0, :arms, 1] = 1 - paying, paying, 1
        else:
            rewards[0, :arms, 0] = paying
        chances[row[-1], arms] = np.where(is_best, accuracy, (1 - accuracy) / (arms - 1))
        if gated:
            rewards[-1, :arms] = best
        return MDP.from_outcomes(
            chances, following, rewards=rewards, **{"initial": row[0]} | options
        )

    return ModelFamily.from_function(build, range(arms), prior)
