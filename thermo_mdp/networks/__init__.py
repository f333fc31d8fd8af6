"""The Bayesian network between a system and its controller, and what flows along it."""

from thermo_mdp.networks.accounting import EntropyProduction, InformationExchange, Thermodynamics
from thermo_mdp.networks.network import CausalNetwork

__all__ = ["CausalNetwork", "EntropyProduction", "InformationExchange", "Thermodynamics"]
