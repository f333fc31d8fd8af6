"""Comparing agents on the same runs."""

from thermo_mdp.simulation.comparing import compare
from thermo_mdp.simulation.comparison import Comparison, Difference

__all__ = ["Comparison", "Difference", "compare"]
