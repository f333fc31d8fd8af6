"""Cassandra's text format for POMDPs and MDPs."""

from thermo_mdp.models.cassandra.reading import read_pomdp
from thermo_mdp.models.cassandra.writing import write_pomdp

__all__ = ["read_pomdp", "write_pomdp"]
