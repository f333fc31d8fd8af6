"""Regret bounds, for ``Comparison.plot_regret(bounds=...)``. Each takes a number or an array.

The last three are the corollaries of Kumar, "Information theoretic learning methods for Markov
decision processes with parametric uncertainty", as printed. They are stated for returns that span
at most 1, and with a probability that depends on ``epsilon``; their proofs are not checked here.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import as_count, as_floats
from thermo_mdp.errors import ModelError


def generic(episodes: ArrayLike, worst_ratio: float, information: float) -> Any:
    """sqrt(worst ratio x information x episodes), on Bayesian regret.

    It holds for an agent whose ratio never passes ``worst_ratio``. ``information`` bounds all that
    can be learned, as the prior's entropy does.

    >>> float(generic(8, worst_ratio=1, information=2))
    4.0
    """
    ratio, nats = _at_least(0, worst_ratio, "worst_ratio"), _at_least(0, information, "information")
    return np.sqrt(ratio * nats * _at_least(0, episodes, "episodes"))


def flat(steps: ArrayLike, members: int, epsilon: float) -> Any:
    """Corollary 1.3.6: ((1 + sqrt(N - 1)) sqrt(epsilon) + 1) sqrt(M ln M / 2), after N steps."""
    growth = 1 + np.sqrt(_at_least(1, steps, "steps") - 1)
    size = as_count(members, "members")
    return (growth * np.sqrt(_at_least(0, epsilon, "epsilon")) + 1) * np.sqrt(
        size * np.log(size) / 2
    )


def hierarchical(steps: ArrayLike, class_sizes: Iterable[int], epsilon: float) -> Any:
    """Corollary 2.2.3: `flat` for the largest class.

    It is zero if each class has one member, so it cannot cover the regret of learning the class.
    """
    sizes = np.ravel(list(class_sizes) if isinstance(class_sizes, Iterable) else class_sizes)
    return flat(
        steps, max((as_count(each, "A class's size") for each in sizes), default=0), epsilon
    )


def partially_observed(
    steps: ArrayLike, transitions: int, observations: int, epsilon: float
) -> Any:
    """Corollary 3.3.2: `flat` for all pairs of a transition law and an observation law."""
    return flat(
        steps,
        as_count(transitions, "transitions") * as_count(observations, "observations"),
        epsilon,
    )


def _at_least(least: float, value: ArrayLike, what: str) -> Any:
    if not (((array := as_floats(value, what)) >= least) & (array < np.inf)).all():
        raise ModelError(f"{what} must be at least {least}, and finite.")
    return array
