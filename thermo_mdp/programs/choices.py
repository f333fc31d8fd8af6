"""The least information ratio over a list of choices, with no model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import as_distributions, as_floats, is_pandas
from thermo_mdp.errors import ModelError
from thermo_mdp.policies.labels import Labels, adopted, aligned
from thermo_solvers.kernels import Floats, Integers
from thermo_solvers.ratio import Vertex, least_ratio, least_ratio_over

ROUNDING = 1e-12  # a number this far below zero, as a share of the largest, is zero


@dataclass(frozen=True, eq=False)
class RatioResult:
    """The best ``probabilities``, their ``ratio``, and their expected ``regret`` and ``gain``."""

    probabilities: Floats
    ratio: float
    regret: float
    gain: float


def minimize_information_ratio(
    regret: ArrayLike, gain: ArrayLike, contexts: ArrayLike | None = None
) -> RatioResult:
    """The distribution p that minimises (regret . p)^2 / (gain . p), exactly.

    It mixes at most two choices. One with no regret has ratio 0. If none gains anything, the one
    with the least regret is taken, with ratio inf.

    Parameters
    ----------
    regret, gain : (A,), or (C, A) for a choice in each of C contexts; not negative
        An infinite regret makes a choice unavailable.
    contexts : (C,) probabilities; uniform by default. One ratio covers all contexts.

    Examples
    --------
    >>> result = minimize_information_ratio([1, 4], [0.01, 1])
    >>> result.probabilities * 99, round(result.ratio, 4)
    (array([68., 31.]), 11.7539)
    """
    if is_pandas(regret):
        axes = [
            Labels("label", size, adopted(None, axis, regret))
            for axis, size in enumerate(np.shape(regret))
        ]
        regret, gain = aligned(regret, "regret", *axes), aligned(gain, "gain", *axes)
        contexts = aligned(contexts, "contexts", axes[0])
    regrets, gains = _read(regret, "regret"), _read(gain, "gain")
    if regrets.shape != gains.shape:
        raise ModelError(f"regret has shape {regrets.shape}, but gain has shape {gains.shape}.")
    if regrets.ndim == 1 and contexts is not None:
        raise ModelError("With contexts, regret and gain have shape (contexts, choices).")
    if regrets.max() == np.inf:
        if np.isinf(regrets).all(axis=-1).any():
            raise ModelError("Every choice has infinite regret. At least one must be available.")
        gains = np.where(regrets < np.inf, gains, 0.0)
    if regrets.ndim == 2:
        return _in_contexts(regrets, gains, _read_contexts(contexts, len(regrets)))
    safe, bold, share, ratio, _ = least_ratio(regrets, gains)
    probabilities = np.zeros(len(regrets))
    probabilities[bold], probabilities[safe] = share, 1 - share
    means = (float(each[safe] + share * (each[bold] - each[safe])) for each in (regrets, gains))
    return RatioResult(probabilities, ratio, *means)


def _in_contexts(regret: Floats, gain: Floats, contexts: Floats) -> RatioResult:
    rows = np.arange(len(contexts))

    def oracle(on_regret: float, on_gain: float) -> Vertex[Integers]:
        chosen = (
            on_regret * regret - on_gain * gain
            if on_regret
            else np.where(regret < np.inf, -gain, 1)
        ).argmin(axis=1)
        return Vertex(chosen, contexts @ regret[rows, chosen], contexts @ gain[rows, chosen])

    mixture = least_ratio_over(oracle, oracle(1.0, 0.0), lambda *_: False)
    probabilities, means = np.zeros(regret.shape), np.zeros(2)
    for share, vertex in mixture.parts:
        probabilities[rows, vertex.choice] += share
        means += share * vertex.regret, share * vertex.gain
    return RatioResult(probabilities, mixture.ratio, *means.tolist())


def _read(value: ArrayLike, what: str) -> Floats:
    array = np.array(as_floats(value, what), order="C")
    if array.ndim not in (1, 2) or not array.size:
        raise ModelError(f"{what} has shape {array.shape}, not (choices,) or (contexts, choices).")
    if array.min() >= 0 and (what == "regret" or array.max() < np.inf):
        return array
    floor = -ROUNDING * np.abs(array[np.isfinite(array)]).max(initial=0.0)
    wrong = ~(array >= floor) | ((array == np.inf) & (what == "gain"))
    if wrong.any():
        place = ", ".join(map(str, np.argwhere(wrong)[0]))
        raise ModelError(
            f"{what}[{place}] is {array[wrong][0]}. It must be a finite number from 0."
        )
    return array.clip(0)


def _read_contexts(contexts: ArrayLike | None, count: int) -> Floats:
    weights = np.full(count, 1 / count) if contexts is None else as_floats(contexts, "contexts")
    if weights.shape != (count,):
        raise ModelError(f"contexts needs {count} probabilities, one a row, not {weights.shape}.")
    return as_distributions(weights, lambda _: "the contexts")
