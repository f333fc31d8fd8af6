"""Models, their validation and their importers."""

from thermo_mdp.models.base import Model
from thermo_mdp.models.family import ModelFamily
from thermo_mdp.models.linear import LinearMDP
from thermo_mdp.models.mdp import MDP
from thermo_mdp.models.usage import Usage

__all__ = ["MDP", "LinearMDP", "Model", "ModelFamily", "Usage"]
