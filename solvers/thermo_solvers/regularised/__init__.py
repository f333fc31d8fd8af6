"""Bellman equations with any convex cost on the choice in each state."""
