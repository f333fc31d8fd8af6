"""IDS on bandits, and the search over all policies of an unknown MDP."""

from functools import partial

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import thermo_mdp as tm
from harness import header, race, ratio_header, ratio_row, row, timed

AGENTS = {"ids": tm.agents.IDS(), "thompson": tm.agents.ThompsonSampling()}
STATES, ACTIONS, HORIZON = 50, 4, 20


def regrets():
    header("bandit", "pulls", "IDS", "Thompson", "IDS / Thompson", "an IDS run", "target")
    for make, pulls in (
        (tm.scenarios.bernoulli_bandit, 1000),
        (tm.scenarios.gaussian_bandit, 1000),
        (tm.scenarios.linear_bandit, 250),
    ):
        tm.compare(make(), AGENTS, runs=1)
        report = tm.compare(make(), AGENTS, episodes=pulls, runs=2000)
        table, seconds = report.summary(), report.seconds["ids"] / report.runs
        share = table["regret"]["ids"] / table["regret"]["thompson"]
        target, is_met = "0.9", share <= 0.9
        if make().is_binary:
            target, is_met = "20, in 25 ms", table["regret"]["ids"] <= 20 and seconds < 0.025
        cells = [f"{each.regret:.1f} ± {each.regret_se:.1f}" for each in table.itertuples()]
        verdict = target + ("" if is_met else ", missed")
        row(make.__name__, pulls, *cells, f"{share:.2f}", f"{1e3 * seconds:.0f} ms", verdict)


def by_hand(counts, rewards, best, solver, **options):
    from scipy.special import digamma

    totals = counts.sum(axis=3, keepdims=True)
    means = counts / totals
    gain = (means * (digamma(counts + 1) - digamma(totals + 1) - np.log(means))).sum(axis=3)
    mass = cp.Variable((HORIZON, STATES * ACTIONS), nonneg=True)
    outflow = sp.kron(sp.eye_array(STATES), np.ones((1, ACTIONS)))
    arrivals = [np.ones(STATES)] + [
        means[t].reshape(-1, STATES).T @ mass[t] for t in range(HORIZON - 1)
    ]
    flow = [outflow @ mass[t] == each for t, each in enumerate(arrivals)]
    regret = best - cp.sum(mass @ rewards.ravel()) / STATES
    learned = cp.sum(cp.multiply(gain.reshape(HORIZON, -1), mass)) / STATES
    return cp.Problem(cp.Minimize(cp.quad_over_lin(regret, learned)), flow).solve(solver, **options)


def search():
    rng = np.random.default_rng(0)
    counts = (
        rng.exponential(size=(HORIZON, STATES, ACTIONS, STATES))
        * rng.exponential(size=(HORIZON, STATES, ACTIONS, 1)) ** 2
        + 0.01
    )
    rewards = rng.random((STATES, ACTIONS))
    belief = tm.DirichletMDP(counts, rewards=rewards, horizon=HORIZON)
    greedy = tm.Problem(belief, tm.Maximize(tm.Reward())).solve()
    best = greedy.value + belief.regret(greedy, samples=100)

    def ours():
        own = tm.DirichletMDP(counts, rewards=rewards, horizon=HORIZON)
        return tm.agents.VanillaIDS().plan(own, best_value=best).ratio

    rivals = {
        each: timed(partial(by_hand, counts, rewards, best, each)) for each in ("SCS", "CLARABEL")
    }
    solver = min(rivals, key=rivals.get)
    tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-12)
    assert abs(by_hand(counts, rewards, best, "CLARABEL", **tight) / ours() - 1) < 1e-6
    own_time, their_time = race(ours, partial(by_hand, counts, rewards, best, solver))
    rival = f"CVXPY, {solver} (off by {abs(rivals[solver][1] / ours() - 1):.0e})"
    ratio_header()
    ratio_row("vanilla IDS: 50 states, 4 actions, horizon 20", own_time, rival, their_time, 50)


if __name__ == "__main__":
    search()
    regrets()
