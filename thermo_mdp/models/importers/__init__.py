"""Readers that turn other descriptions of a model into the arguments of `MDP`."""

from thermo_mdp.models.importers.environments import read_gymnasium
from thermo_mdp.models.importers.frames import read_frame
from thermo_mdp.models.importers.outcomes import read_outcomes
from thermo_mdp.models.importers.stages import read_stages
from thermo_mdp.models.importers.toolboxes import read_quantecon, unpack

__all__ = [
    "read_frame",
    "read_gymnasium",
    "read_outcomes",
    "read_quantecon",
    "read_stages",
    "unpack",
]
