"""Bandits, each of which is a belief about its arms' mean rewards."""

from thermo_mdp.models.bandits.bandit import Bandit, Learner
from thermo_mdp.models.bandits.independent import BernoulliBandit, GaussianBandit
from thermo_mdp.models.bandits.linear import LinearBandit, SparseLinearBandit

__all__ = [
    "Bandit",
    "BernoulliBandit",
    "GaussianBandit",
    "Learner",
    "LinearBandit",
    "SparseLinearBandit",
]
