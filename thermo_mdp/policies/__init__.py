"""Policies, which know nothing of any model."""

from thermo_mdp.policies.beliefs import BeliefPolicy
from thermo_mdp.policies.memory import MemoryPolicy
from thermo_mdp.policies.policy import MixturePolicy, Policy

__all__ = ["BeliefPolicy", "MemoryPolicy", "MixturePolicy", "Policy"]
