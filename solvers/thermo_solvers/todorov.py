"""Todorov's linear Bellman equation, for first exit.

When each pair has one successor, z = exp(-V / temperature) obeys
z(s) = sum over pairs of exp(-cost / temperature) * z(successor), with z = 1 at the end.
Since z underflows in ordinary use, the unknown here is its ratio to a running estimate.
"""

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.dynamics import Dynamics, spread, state_sums
from thermo_solvers.kernels import Floats, Indices, kernel
from thermo_solvers.sweeps import Sweeper
from thermo_solvers.workspace import Workspace

# Gauss-Seidel needs a sweep for each step that the controlled walk takes away from the end.
# When those are more than this share of all steps, Newton's method is quicker.
MOST_BACKWARD = 0.1
MOST_SWEEPS = 400
RESCALE_ABOVE = 1e100


def applies(dynamics: Dynamics, temperature: float) -> bool:
    return temperature > 0 and dynamics.deterministic


def solve(workspace: Workspace, cost: Floats, temperature: float, accuracy: Accuracy) -> Floats:
    """Values for the caller to certify: converged if sweeps suit the problem, else a start."""
    ordering = workspace.ordering()
    dynamics, cost = ordering.dynamics, ordering.on_pairs(cost)
    values = np.where(dynamics.running, np.finfo(float).max / 4, 0.0)
    Sweeper(ordering, cost, temperature, 1.0).sweep(values)
    stay, back = ordering.slips
    settled, sweeps = 0, 0
    while settled < len(values) and sweeps < MOST_SWEEPS and not accuracy.expired:
        advantage = cost + values[dynamics.indices] - spread(dynamics.first, values)
        if advantage.min(initial=0.0) < -temperature * np.log(RESCALE_ABOVE):
            break
        weights = np.exp(advantage / -temperature)
        totals = np.maximum(state_sums(dynamics.first, weights), 1e-300)
        if np.mean(state_sums(dynamics.first, weights * (stay + back)) / totals) > MOST_BACKWARD:
            break
        ratios, settled, sweeps = _sweeps(dynamics.first, dynamics.indices, weights, sweeps)
        if not np.isfinite(ratios).all():
            break
        values -= temperature * np.log(ratios)
    return values[ordering.rank]


@kernel
def _sweeps(
    first: Indices, successors: Indices, weights: Floats, sweeps: int
) -> tuple[Floats, int, int]:
    """Sweep until settled, or until the ratios need rescaling. Also returns how many settled."""
    ratios = np.ones(len(first) - 1)
    start, greatest = 0, 1.0
    while sweeps < MOST_SWEEPS and greatest < RESCALE_ABOVE:
        sweeps += 1
        settled = len(ratios)
        for state in range(start, len(ratios)):
            if first[state] == first[state + 1]:
                continue
            total = 0.0
            for pair in range(first[state], first[state + 1]):
                total += weights[pair] * ratios[successors[pair]]
            if abs(total - ratios[state]) > 1e-13 * total:
                settled = min(settled, state)
            ratios[state], greatest = total, max(greatest, total)
        if settled == len(ratios) and start == 0:
            break
        # States settle in order, so the next sweep can skip most of those that have.
        start = 0 if settled == len(ratios) else max(settled - len(ratios) // 16, 0)
    return ratios, settled, sweeps
