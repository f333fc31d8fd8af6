"""Ready-made models."""

from thermo_mdp.scenarios.garnets import garnet
from thermo_mdp.scenarios.grids import grid, linear_grid

__all__ = ["garnet", "grid", "linear_grid"]
