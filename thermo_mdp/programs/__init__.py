"""Stating, solving and evaluating programs."""

from thermo_mdp.programs.evaluation import evaluate
from thermo_mdp.programs.problem import Problem
from thermo_mdp.programs.result import Result

__all__ = ["Problem", "Result", "evaluate"]
