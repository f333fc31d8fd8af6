"""Decisions where information has a price: state a program, solve it, and trust the answer."""

from thermo_mdp import scenarios
from thermo_mdp.errors import (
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
from thermo_mdp.models import MDP, LinearMDP, Usage
from thermo_mdp.policies import MixturePolicy, Policy
from thermo_mdp.programs import Problem, Result, evaluate
from thermo_mdp.terms import (
    Constraint,
    Cost,
    EntropicForm,
    Entropy,
    Expected,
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
    "Constraint",
    "Cost",
    "EntropicForm",
    "Entropy",
    "Expected",
    "InaccurateWarning",
    "InfeasibleError",
    "LinearMDP",
    "Maximize",
    "Minimize",
    "MixturePolicy",
    "ModelError",
    "NotConvexError",
    "Policy",
    "PolicyKL",
    "Problem",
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
    "evaluate",
    "scenarios",
]
