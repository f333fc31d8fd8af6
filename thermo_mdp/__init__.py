"""Decisions where information has a price: state a program, solve it, and trust the answer."""

from thermo_mdp import agents, scenarios
from thermo_mdp.errors import (
    AgentError,
    ImpossibleDataError,
    InaccurateWarning,
    InfeasibleError,
    ModelError,
    NotConvexError,
    SolverError,
    ThermoMDPError,
    TooLargeError,
    UnboundedError,
    UndefinedError,
)
from thermo_mdp.models import MDP, Estimate, LinearMDP, ModelFamily, Usage
from thermo_mdp.policies import MixturePolicy, Policy
from thermo_mdp.programs import Problem, RatioResult, Result, evaluate, minimize_information_ratio
from thermo_mdp.simulation import Comparison, Difference, compare
from thermo_mdp.terms import (
    Constraint,
    Cost,
    EntropicForm,
    Entropy,
    Expected,
    InformationGain,
    InformationRatio,
    Maximize,
    Minimize,
    PolicyKL,
    Reward,
    Term,
    TransitionKL,
)

__version__ = "0.1.0"

__all__ = [
    "MDP",
    "AgentError",
    "Comparison",
    "Constraint",
    "Cost",
    "Difference",
    "EntropicForm",
    "Entropy",
    "Estimate",
    "Expected",
    "ImpossibleDataError",
    "InaccurateWarning",
    "InfeasibleError",
    "InformationGain",
    "InformationRatio",
    "LinearMDP",
    "Maximize",
    "Minimize",
    "MixturePolicy",
    "ModelError",
    "ModelFamily",
    "NotConvexError",
    "Policy",
    "PolicyKL",
    "Problem",
    "RatioResult",
    "Result",
    "Reward",
    "SolverError",
    "Term",
    "ThermoMDPError",
    "TooLargeError",
    "TransitionKL",
    "UnboundedError",
    "UndefinedError",
    "Usage",
    "agents",
    "compare",
    "evaluate",
    "minimize_information_ratio",
    "scenarios",
]
