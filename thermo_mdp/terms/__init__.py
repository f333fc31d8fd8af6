"""Costs, information terms, their algebra and constraints."""

from thermo_mdp.terms.algebra import Constraint, Expression, Maximize, Minimize, Objective
from thermo_mdp.terms.information import Entropy, PolicyKL, TransitionKL
from thermo_mdp.terms.learning import InformationGain, InformationRatio
from thermo_mdp.terms.linear import Cost, Expected, Reward
from thermo_mdp.terms.occupancy import OccupancyCost, OccupancyKL, StateEntropy
from thermo_mdp.terms.per_state import ChiSquare, FDivergence, PolicyCost, TsallisEntropy
from thermo_mdp.terms.term import EntropicForm, Term
from thermo_mdp.terms.variational import (
    FinalCorrelation,
    MutualInformation,
    TransferEntropy,
    VariationalTerm,
    thermodynamic_objective,
)

__all__ = [
    "ChiSquare",
    "Constraint",
    "Cost",
    "EntropicForm",
    "Entropy",
    "Expected",
    "Expression",
    "FDivergence",
    "FinalCorrelation",
    "InformationGain",
    "InformationRatio",
    "Maximize",
    "Minimize",
    "MutualInformation",
    "Objective",
    "OccupancyCost",
    "OccupancyKL",
    "PolicyCost",
    "PolicyKL",
    "Reward",
    "StateEntropy",
    "Term",
    "TransferEntropy",
    "TransitionKL",
    "TsallisEntropy",
    "VariationalTerm",
    "thermodynamic_objective",
]
