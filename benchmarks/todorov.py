"""Todorov's first-exit problem on a 300 x 300 grid, from arrays to values."""

from functools import partial

import numpy as np
from scipy.sparse.linalg import bicgstab, spsolve

import baselines
import thermo_mdp as tm
from harness import ERROR, check, race, ratio_header, ratio_row, timed

LINEAR_SOLVERS = {
    "Newton, LU": lambda system, rhs: spsolve(system.tocsc(), rhs, permc_spec="MMD_AT_PLUS_A"),
    "Newton, BiCGSTAB": lambda system, rhs: bicgstab(system, rhs, rtol=1e-3, maxiter=3000)[0],
}


def compare(cost, target):
    model = tm.scenarios.linear_grid(300, cost=cost)
    goal, costs = model.n_states - 1, np.full(model.n_states, cost)
    passive = tm.scenarios.linear_grid(300, terminal_states=None, horizon=1).passive()

    def ours():
        own = tm.LinearMDP(passive, costs=costs, terminal_states=[goal], initial=0)
        return tm.Problem(own, tm.Minimize(tm.Cost() + tm.TransitionKL())).solve(tol=ERROR).values

    rivals = {
        name: partial(baselines.todorov_newton, passive, costs, goal, ERROR, solve)
        for name, solve in LINEAR_SOLVERS.items()
    }
    if cost < 0.1:
        rivals = {"spsolve": partial(baselines.todorov_linear, passive, costs, goal)}
    times = {}
    for name, run in rivals.items():
        try:
            with np.errstate(all="ignore"):
                seconds, values = timed(run)
        except baselines.OutOfTimeError:
            continue
        check(f"cost {cost}, {name}", ours(), values)
        times[name] = seconds
    rival = min(times, key=times.get)
    own_time, their_time = race(ours, rivals[rival])
    ratio_row(f"Todorov, grid 300, state cost {cost}", own_time, rival, their_time, target)


def main():
    ratio_header()
    for cost, target in [(1.0, 20), (10.0, 20), (0.01, 1 / 1.3)]:
        compare(cost, target)


if __name__ == "__main__":
    main()
