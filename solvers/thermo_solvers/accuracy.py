"""When to stop, and what a solver hands back."""

import time
from dataclasses import dataclass

import numpy as np

from thermo_solvers.kernels import Floats

DEFAULT_RELATIVE = 1e-8
# Where the value is near zero, a default tolerance is this many times what rounding leaves,
# kept between these shares of the largest number involved.
ROUNDING_ROOM = 16
TIGHTEST_RELATIVE, LOOSEST_RELATIVE = 1e-12, 1e-6


@dataclass(frozen=True)
class Accuracy:
    """The gap to reach: ``absolute`` if given, else ``relative`` to the size of the values."""

    absolute: float | None = None
    relative: float = DEFAULT_RELATIVE
    deadline: float = float("inf")

    def tolerance(self, scale: float, rounding: float, magnitude: float) -> float:
        """``rounding`` is the gap that adding up numbers of this ``magnitude`` leaves."""
        if self.absolute is not None:
            return self.absolute
        floor = max(ROUNDING_ROOM * rounding, TIGHTEST_RELATIVE * magnitude)
        floor = min(floor, LOOSEST_RELATIVE * magnitude)
        return max(self.relative * scale, floor)

    def on_totals(self, sizes: Floats) -> Floats:
        """On an objective's gap, then on each violation: within reason, no looser than that."""
        if self.absolute is not None:
            return np.full(len(sizes), self.absolute)
        own = self.relative * sizes
        return np.asarray(np.clip(own[0], own / 1000, own))

    @property
    def expired(self) -> bool:
        return time.perf_counter() > self.deadline


@dataclass(frozen=True, eq=False)
class Solution:
    """At every state, the policy's value and the optimum lie within ``gap / 2`` of ``values``.

    Under the average criterion that holds for ``value``, and ``values`` are relative.
    """

    values: Floats
    policy: Floats
    value: float
    gap: float
    tolerance: float

    @property
    def bound(self) -> float:
        return self.value - self.gap / 2 if self.gap < np.inf else -np.inf
