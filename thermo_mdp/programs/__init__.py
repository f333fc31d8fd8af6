"""Stating, solving and evaluating programs."""

from thermo_mdp.programs.checking import TermReport, check_term
from thermo_mdp.programs.choices import RatioResult, minimize_information_ratio
from thermo_mdp.programs.evaluation import evaluate
from thermo_mdp.programs.exploring import Explorability, explorability
from thermo_mdp.programs.fitting import Fit, fit
from thermo_mdp.programs.frontiers import frontier, plot_frontier
from thermo_mdp.programs.problem import Problem
from thermo_mdp.programs.result import Result
from thermo_mdp.programs.temperature import Temperature, estimate_temperature

__all__ = [
    "Explorability",
    "Fit",
    "Problem",
    "RatioResult",
    "Result",
    "Temperature",
    "TermReport",
    "check_term",
    "estimate_temperature",
    "evaluate",
    "explorability",
    "fit",
    "frontier",
    "minimize_information_ratio",
    "plot_frontier",
]
