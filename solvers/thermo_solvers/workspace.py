"""What one solve has learnt about the dynamics, shared by all its steps."""

from functools import cached_property

from thermo_solvers.dynamics import Dynamics
from thermo_solvers.elimination import banded_order
from thermo_solvers.graph import Graph, radius_of_ball
from thermo_solvers.kernels import Floats, Integers
from thermo_solvers.krylov import Pattern
from thermo_solvers.ordering import Ordering

# Plain sweeps are quick under a discount up to this, however slowly the chain mixes.
HEAVY_DISCOUNT = 0.75
BALL = 4000
NARROW = 20  # places that a move may go along a band, within which factorising it is quick


class Workspace:
    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics = dynamics
        self._stalled = False
        self.prefers_elimination = False  # for stationary distributions
        self._ordering: Ordering | None = None

    def is_slow(self, discount: float) -> bool:
        """Whether to renumber the states. It costs a few backups, and pays on local dynamics."""
        return self._stalled or (discount > HEAVY_DISCOUNT and self._is_local)

    def found_slow(self) -> None:
        self._stalled = True

    @property
    def is_narrow(self) -> bool:
        return self.band[1] <= NARROW

    def ordering(self, cost: Floats | None = None) -> Ordering:
        """Fixed by the first call. Where nothing is terminal, cheap states come first."""
        if self._ordering is None:
            self._ordering = Ordering(self.graph, cost)
        return self._ordering

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.dynamics)

    @cached_property
    def band(self) -> tuple[Integers, int]:
        return banded_order(self.dynamics)

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(self.ordering().dynamics)

    @cached_property
    def _is_local(self) -> bool:
        """Where a chain mixes well, the states within reach at least double with each step."""
        size = min(self.dynamics.n_states // 2, BALL)
        return size > 1 and 2 ** min(radius_of_ball(*self.dynamics.arrays[:3], size), 60) > size
