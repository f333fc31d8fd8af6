"""Models, their validation and their importers."""

from thermo_mdp.models.bandits import (
    Bandit,
    BernoulliBandit,
    GaussianBandit,
    LinearBandit,
    SparseLinearBandit,
)
from thermo_mdp.models.base import Model
from thermo_mdp.models.cassandra import read_pomdp, write_pomdp
from thermo_mdp.models.dirichlet import DirichletMDP
from thermo_mdp.models.family import ModelFamily
from thermo_mdp.models.hidden_family import POMDPFamily
from thermo_mdp.models.linear import LinearMDP
from thermo_mdp.models.mdp import MDP
from thermo_mdp.models.pomdp import POMDP
from thermo_mdp.models.usage import Usage

__all__ = [
    "MDP",
    "POMDP",
    "Bandit",
    "BernoulliBandit",
    "DirichletMDP",
    "GaussianBandit",
    "LinearBandit",
    "LinearMDP",
    "Model",
    "ModelFamily",
    "POMDPFamily",
    "SparseLinearBandit",
    "Usage",
    "read_pomdp",
    "write_pomdp",
]
