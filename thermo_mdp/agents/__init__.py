"""Learners that act in a model which they do not know."""

from thermo_mdp.agents.agent import Agent
from thermo_mdp.agents.baselines import CertaintyEquivalent, Greedy, ThompsonSampling
from thermo_mdp.agents.bayes_optimal import BayesOptimal
from thermo_mdp.agents.following import FixedPolicy, Oracle
from thermo_mdp.agents.idps import IDPS, AdaptiveIDPS, HierarchicalIDPS
from thermo_mdp.agents.planner import Planner

__all__ = [
    "IDPS",
    "AdaptiveIDPS",
    "Agent",
    "BayesOptimal",
    "CertaintyEquivalent",
    "FixedPolicy",
    "Greedy",
    "HierarchicalIDPS",
    "Oracle",
    "Planner",
    "ThompsonSampling",
]
