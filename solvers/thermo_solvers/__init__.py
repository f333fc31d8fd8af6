"""Numerical solvers for thermo_mdp: arrays in, arrays out.

Everything here minimises ``cost + temperature * ln(policy)``, summed over the visits to
state-action *pairs*. A state with no pairs is terminal, and its value is zero.
"""
