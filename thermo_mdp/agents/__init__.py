"""Learners that act in a model which they do not know."""

from thermo_mdp.agents.agent import Agent
from thermo_mdp.agents.bandits import IDS, UCB
from thermo_mdp.agents.baselines import CertaintyEquivalent, Greedy, ThompsonSampling
from thermo_mdp.agents.bayes_optimal import BayesOptimal
from thermo_mdp.agents.contextual import ConditionalIDS, ContextualIDS
from thermo_mdp.agents.following import FixedPolicy, Oracle
from thermo_mdp.agents.idps import IDPS, AdaptiveIDPS, HierarchicalIDPS
from thermo_mdp.agents.planner import Planner
from thermo_mdp.agents.tabular import RegularizedIDS, SurrogateIDS, VanillaIDS

__all__ = [
    "IDPS",
    "IDS",
    "UCB",
    "AdaptiveIDPS",
    "Agent",
    "BayesOptimal",
    "CertaintyEquivalent",
    "ConditionalIDS",
    "ContextualIDS",
    "FixedPolicy",
    "Greedy",
    "HierarchicalIDPS",
    "Oracle",
    "Planner",
    "RegularizedIDS",
    "SurrogateIDS",
    "ThompsonSampling",
    "VanillaIDS",
]
