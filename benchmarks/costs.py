"""Users' own costs, linear programs and frontiers."""

import warnings
from functools import partial

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import thermo_mdp as tm
from conic import DISCOUNT, TEMPERATURE, Program
from harness import ERROR, check, header, race, ratio_header, ratio_row, row, timed
from thermo_mdp.programs.conic_solver import SETTINGS

DIVERGENCES = {
    "KL": (lambda t: t * np.log(t), lambda t: np.log(t) + 1),
    "chi-square": (lambda t: (t - 1) ** 2, lambda t: 2 * (t - 1)),
    "Hellinger": (lambda t: (np.sqrt(t) - 1) ** 2, lambda t: 1 - 1 / np.sqrt(t)),
}


def arrays(states):
    model = tm.scenarios.garnet(states, seed=1)
    return model.transition_matrix(), model.rewards


def solved(transitions, rewards, bonus, tol=ERROR):
    model = tm.MDP(transitions, rewards=rewards, discount=DISCOUNT)
    result = tm.Problem(model, tm.Maximize(tm.Reward() + bonus())).solve(tol=tol)
    assert result.status == "optimal"
    return result.value


def exploration():
    """State entropy as a user would write it, with a policy entropy."""
    spread = tm.OccupancyCost(lambda mass: cp.sum(cp.entr((1 - DISCOUNT) * cp.sum(mass, axis=1))))
    return spread / (1 - DISCOUNT) + TEMPERATURE * tm.Entropy()


def exploration_by_hand(transitions, rewards, solver, **settings):
    """With the occupancy scaled to sum to S."""
    states, actions = rewards.shape
    scale, mass, visits = states * (1 - DISCOUNT), cp.Variable(rewards.size), cp.Variable(states)
    outflow = sp.kron(sp.eye_array(states), np.ones((1, actions)), format="csr")
    flow = [visits == outflow @ mass, visits - DISCOUNT * transitions.T @ mass == scale / states]
    objective = rewards.ravel() @ mass + cp.sum(cp.entr(visits))
    objective -= TEMPERATURE * cp.sum(cp.rel_entr(mass, outflow.T @ visits))
    problem = cp.Problem(cp.Maximize(objective), flow)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        problem.solve(solver, **settings)
    return (problem.solution.opt_val + states * np.log(states)) / scale


def fastest(by_hand, solvers, exact):
    """The solver that is fastest at the loosest tolerance that still reaches the error."""
    found = []
    for solver in solvers:
        keys = [key for key in SETTINGS.get(solver, ()) if key.startswith(("eps", "tol"))]
        for tol in 10.0 ** np.arange(-6, -12 if keys else -7, -1):
            run = partial(by_hand, solver, **SETTINGS.get(solver, {}) | dict.fromkeys(keys, tol))
            seconds, value = timed(run)
            if abs(value - exact) <= ERROR:
                found.append((seconds, solver, run))
                break
    return min(found)[1:]


def frontiers(name, model, **points):
    ((kind, values),) = points.items()

    def cold():
        totals = []
        for each in values:
            objective, limits = tm.Cost(), [tm.PolicyKL() <= each]
            if kind == "betas":
                objective, limits = tm.Cost() + tm.PolicyKL() / each, []
            totals.append(tm.Problem(model, tm.Minimize(objective), limits).solve().terms["cost"])
        return totals

    def warm():
        return tm.frontier(model, tm.Cost(), tm.PolicyKL(), **points)["cost"]

    check(name, warm() / cold() / 10, 0.1)
    own_time, their_time = race(warm, cold)
    ratio_row(f"frontier, 30 {kind}, {name}", own_time, "cold solves", their_time, 2)


def main():
    ratio_header()
    garnet = arrays(1000)
    exact = solved(*garnet, exploration, ERROR / 20)
    check("state entropy", solved(*garnet, exploration), exact)
    solver, run = fastest(partial(exploration_by_hand, *garnet), SETTINGS, exact)
    own_time, their_time = race(partial(solved, *garnet, exploration), run)
    ratio_row("`OccupancyCost`, garnet 1,000", own_time, f"CVXPY, {solver}", their_time, 30)

    garnet = arrays(10_000)
    built_in = partial(solved, *garnet, lambda: -TEMPERATURE * tm.PolicyKL())
    for name, functions in DIVERGENCES.items():
        ours = partial(solved, *garnet, lambda own=functions: -TEMPERATURE * tm.FDivergence(*own))
        if name == "KL":
            check(name, ours(), built_in())
        own_time, their_time = race(ours, built_in)
        ratio_row(f"`FDivergence`, {name}, garnet 10,000", own_time, "`PolicyKL`", their_time, 0.1)

    linear = Program(1000, temperature=0.0)
    solver, run = fastest(linear.by_hand, ["HIGHS", "CLARABEL"], linear.ours(tol=ERROR / 20))
    own_time, their_time = race(partial(linear.ours, tol=ERROR), run)
    ratio_row("linear, two limits, garnet 1,000", own_time, f"CVXPY, {solver}", their_time, 20)

    models = {"garnet 10,000": tm.scenarios.garnet(10_000), "grid 100": tm.scenarios.grid(100)}
    for name, model in models.items():
        frontiers(name, model, betas=np.geomspace(0.1, 100, 30))
        frontiers(name, model, budgets=np.linspace(2, 60, 30))

    header("work", "measured", "target")
    garnet = arrays(100_000)
    seconds, _ = timed(partial(solved, *garnet, exploration))
    row("`OccupancyCost`, garnet 100,000", f"{seconds:.1f} s", "under 30 s")
    seconds, _ = timed(partial(solved, *garnet, lambda: -0.1 * tm.FDivergence(*functions)))
    row("`FDivergence`, Hellinger, garnet 100,000", f"{seconds:.1f} s", "")


if __name__ == "__main__":
    main()
