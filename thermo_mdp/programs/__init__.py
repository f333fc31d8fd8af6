"""Stating, solving and evaluating programs."""

from thermo_mdp.programs.choices import RatioResult, minimize_information_ratio
from thermo_mdp.programs.evaluation import evaluate
from thermo_mdp.programs.problem import Problem
from thermo_mdp.programs.result import Result

__all__ = ["Problem", "RatioResult", "Result", "evaluate", "minimize_information_ratio"]
