"""Ready-made models and families."""

from thermo_mdp.scenarios.dissertation import auction, chain, chain_with_jump, dosing
from thermo_mdp.scenarios.garnets import garnet
from thermo_mdp.scenarios.grids import grid, linear_grid
from thermo_mdp.scenarios.hidden_dosing import hierarchical_dosing, partially_observed_dosing
from thermo_mdp.scenarios.mazes import maze
from thermo_mdp.scenarios.probes import blind, corridor, gate, overpriced, reveal

__all__ = [
    "auction",
    "blind",
    "chain",
    "chain_with_jump",
    "corridor",
    "dosing",
    "garnet",
    "gate",
    "grid",
    "hierarchical_dosing",
    "linear_grid",
    "maze",
    "overpriced",
    "partially_observed_dosing",
    "reveal",
]
