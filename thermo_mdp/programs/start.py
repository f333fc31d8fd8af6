"""What one solve can hand to the next, when their programs differ only in weights or limits."""

from dataclasses import dataclass, replace

import numpy as np

from thermo_solvers.information.search import Local
from thermo_solvers.kernels import Floats
from thermo_solvers.process import Process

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

    def copy(self) -> "Start":
        return replace(self)

    def extrapolate(self, past: "list[tuple[float, Start]]", place: float) -> None:
        """By a polynomial through the latest points, with fewer of them if they lie badly."""
        while len(past) > 1 and np.isfinite(place):
            places = np.array([each for each, _ in past])
            spans = places[:, None] - places + np.eye(len(past))
            weights = np.prod(place - places) / (place - places) / spans.prod(axis=1)
            if np.abs(weights).sum() <= MOST_GROWTH:
                self._combine(weights, [each for _, each in past])
                return
            past = past[1:]

    def _combine(self, weights: Floats, past: "list[Start]") -> None:
        for name in ("values", "occupancy", "multipliers"):
            arrays = [getattr(each, name) for each in past]
            if any(each is None or not np.isfinite(each.sum()) for each in arrays):
                continue
            result = weights[0] * arrays[0]
            for weight, array in zip(weights[1:], arrays[1:], strict=True):
                result += weight * array
            # A multiplier that changes much in one step is on no smooth curve.
            if (
                name != "multipliers"
                or (np.abs(result - arrays[-1]) <= np.abs(arrays[-1]) / 2).all()
            ):
                setattr(self, name, result)
