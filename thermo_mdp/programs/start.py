"""What one solve can hand to the next, when their programs differ only in weights or limits."""

from dataclasses import dataclass, replace

import numpy as np

from thermo_solvers.information.search import Local
from thermo_solvers.kernels import Floats
from thermo_solvers.process import Process

MOST_POINTS = 5
MOST_GROWTH = 100  # of errors, through the weights of an extrapolation


@dataclass
class Start:
    """Routes read what they can use, and leave their own findings."""

    process: Process | None = None
    values: Floats | None = None
    policy: Floats | None = None
    occupancy: Floats | None = None
    multipliers: Floats | None = None
    local: Local | None = None


class Trail:
    """The latest solves along a curve."""

    def __init__(self, process: Process) -> None:
        self._process, self._past = process, list[tuple[float, Start]]()

    def add(self, place: float, start: Start, is_sound: bool) -> None:
        """An infinite place, such as free information, may not even have the same pairs."""
        is_sound = is_sound and bool(np.isfinite(place))
        self._past = [*self._past[1 - MOST_POINTS :], (place, start)] if is_sound else []

    def start_at(self, place: float) -> Start:
        """By a polynomial through the latest points, with fewer of them if they lie badly."""
        if not (past := self._past):
            return Start(self._process)
        while len(past) > 1:
            places = np.array([each for each, _ in past])
            with np.errstate(all="ignore"):
                spans = (places[:, None] - places + np.eye(len(past))).prod(axis=1)
                weights = np.prod(place - places) / (place - places) / spans
            if np.abs(weights).sum() <= MOST_GROWTH:
                return _combined(weights, [each for _, each in past])
            past = past[1:]
        return replace(past[0][1])


def _combined(weights: Floats, past: list[Start]) -> Start:
    start = replace(past[-1])
    for name in ("values", "occupancy", "multipliers"):
        arrays = [getattr(each, name) for each in past]
        if any(each is None or not np.isfinite(each).all() for each in arrays):
            continue
        result = weights[0] * arrays[0]
        for weight, array in zip(weights[1:], arrays[1:], strict=True):
            result += weight * array
        # A multiplier that changes much in one step is on no smooth curve.
        if name != "multipliers" or (np.abs(result - arrays[-1]) <= np.abs(arrays[-1]) / 2).all():
            setattr(start, name, result)
    return start
