"""The ratio search against CVXPY, IDPS against NumPy, and whole comparisons."""

import sys
from pathlib import Path

import cvxpy as cp
import numpy as np

import thermo_mdp as tm
from harness import header, race, ratio_header, ratio_row, row, timed
from numpy_idps import NumpyIDPS
from thermo_mdp import agents

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from learning_reference import EPISODIC, EPISODIC_NAMES, episodic


def by_cvxpy(regret, gain, solver):
    chosen = cp.Variable(len(regret), nonneg=True)
    objective = cp.Minimize(cp.quad_over_lin(regret @ chosen, gain @ chosen))
    cp.Problem(objective, [cp.sum(chosen) == 1]).solve(solver)
    shares = chosen.value.clip(0) / chosen.value.clip(0).sum()
    return (regret @ shares) ** 2 / (gain @ shares)


def certified(regret, gain):
    """Our ratio, checked against the bound from its own tangent."""
    found = tm.minimize_information_ratio(regret, gain)
    slope = found.regret / found.gain
    if not (2 * slope * regret - slope**2 * gain).min() >= found.ratio * (1 - 1e-9):
        raise AssertionError("The ratio is not the least.")
    return found.ratio


def race_ratio(size, target):
    regret, gain = np.random.default_rng(0).random((2, size))
    regret += 0.01
    least = certified(regret, gain)
    solver = min(
        ("SCS", "CLARABEL"),
        key=lambda each: sorted(timed(lambda: by_cvxpy(regret, gain, each))[0] for _ in range(2))[
            0
        ],
    )
    ours, theirs = race(
        lambda: tm.minimize_information_ratio(regret, gain), lambda: by_cvxpy(regret, gain, solver)
    )
    error = by_cvxpy(regret, gain, solver) / least - 1
    ratio_row(
        f"ratio, {size:,} choices", ours, f"CVXPY, {solver} (off by {error:.0e})", theirs, target
    )


def first_episodes(family, count=8):
    """Each step of some first episodes of Thompson sampling, when there is the most to work out."""
    env, agent, episodes = family.to_gymnasium(), agents.ThompsonSampling(), []
    for seed in range(count):
        (state, info), steps, is_over = env.reset(seed=seed), [], False
        agent.reset(family, seed)
        while not is_over:
            before = agent.belief.probabilities, state, info["stage"]
            action = agent.act(state, info["stage"])
            state, _, ended, cut, info = env.step(action)
            agent.observe(info["outcome"])
            steps.append((*before, action, info["outcome"]))
            is_over = ended or cut
        episodes.append(steps)
    return episodes


def replay(agent, family, episodes):
    for seed, steps in enumerate(episodes):
        agent.reset(family, seed)
        for _, state, stage, action, outcome in steps:
            agent.act(state, stage)
            agent.observe(outcome, action=action)


def race_idps(name):
    family, rng = getattr(tm.scenarios, name)(), np.random.default_rng(0)
    episodes, agent, rival = first_episodes(family), agents.IDPS(), NumpyIDPS(family)
    steps = [step[:3] for each in episodes for step in each]
    ours, theirs = race(
        lambda: replay(agent, family, episodes),
        lambda: [rival.decide(*step, rng) for step in steps],
    )
    ratio_row(f"an IDPS decision, {name}", ours / len(steps), "NumPy", theirs / len(steps), 10)


def time_published(name):
    family, _ = episodic(name)
    episodes, agent = first_episodes(family, 100), agents.IDPS()
    firsts = [steps[:1] for steps in episodes]
    seconds, _ = race(lambda: replay(agent, family, firsts), lambda: None, 1)
    row(
        f"reset and first IDPS decision, {name}",
        f"{1e6 * seconds / len(firsts):.0f} µs",
        "80 to 540 µs",
    )


def time_comparison(label, contenders, n_jobs, target):
    options = {"episodes": 10, "n_jobs": n_jobs, "progress": False}
    tm.compare(tm.scenarios.dosing(), contenders, runs=1, **options)
    seconds, _ = timed(lambda: tm.compare(tm.scenarios.dosing(), contenders, runs=500, **options))
    row(
        f"`dosing()`, 500 runs of 10 episodes: {label}, `n_jobs={n_jobs}`",
        f"{seconds:.2f} s",
        target,
    )


if __name__ == "__main__":
    ratio_header()
    race_ratio(1_000, 100)
    race_ratio(100_000, None)
    for scenario in ("chain", "chain_with_jump", "auction", "dosing", "corridor"):
        race_idps(scenario)
    header("work", "measured", "target")
    for published in EPISODIC_NAMES if EPISODIC.exists() else ():
        time_published(published)
    three = {
        "idps": agents.IDPS(),
        "thompson": agents.ThompsonSampling(),
        "greedy": agents.Greedy(),
    }
    for workers in (1, 2):
        time_comparison("IDPS, Thompson, greedy", three, workers, "under 15 s")
    time_comparison("`AdaptiveIDPS`", {"a": agents.AdaptiveIDPS()}, 1, "")
    soft = agents.Planner(tm.Maximize(tm.Reward() + 0.1 * tm.Entropy()))
    time_comparison("maximum-entropy `Planner`", {"a": soft}, 1, "")
