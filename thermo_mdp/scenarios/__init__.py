"""Ready-made models and families."""

from thermo_mdp.scenarios.bandits import (
    bernoulli_bandit,
    gaussian_bandit,
    linear_bandit,
    over_exploration,
    sparse_bandit,
    under_exploration,
)
from thermo_mdp.scenarios.dissertation import auction, chain, chain_with_jump, dosing
from thermo_mdp.scenarios.explorations import deep_sea, river_swim
from thermo_mdp.scenarios.garnets import garnet
from thermo_mdp.scenarios.grids import grid, linear_grid
from thermo_mdp.scenarios.hidden_dosing import hierarchical_dosing, partially_observed_dosing
from thermo_mdp.scenarios.mazes import maze
from thermo_mdp.scenarios.probes import blind, corridor, gate, overpriced, reveal

__all__ = [
    "auction",
    "bernoulli_bandit",
    "blind",
    "chain",
    "chain_with_jump",
    "corridor",
    "deep_sea",
    "dosing",
    "garnet",
    "gate",
    "gaussian_bandit",
    "grid",
    "hierarchical_dosing",
    "linear_bandit",
    "linear_grid",
    "maze",
    "over_exploration",
    "overpriced",
    "partially_observed_dosing",
    "reveal",
    "river_swim",
    "sparse_bandit",
    "under_exploration",
]
