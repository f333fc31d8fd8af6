"""Solve programs on Gymnasium's Taxi and FrozenLake and on a large grid; then compare learners."""

import gymnasium
import numpy as np
import pandas as pd

import thermo_mdp as tm


def programs():
    taxi = tm.MDP.from_gymnasium(gymnasium.make("Taxi-v4"), discount=0.9)
    habit = [0.22, 0.22, 0.22, 0.22, 0.06, 0.06]  # mostly drive; seldom pick up or drop off
    yield "Taxi, plain", tm.Problem(taxi, tm.Maximize(tm.Reward()))
    yield "Taxi, maximum entropy", tm.Problem(taxi, tm.Maximize(tm.Reward() + 0.1 * tm.Entropy()))
    yield "Taxi, KL to a habit", tm.Problem(taxi, tm.Minimize(tm.Cost() + tm.PolicyKL(habit) / 5))
    yield (
        "Taxi, 2-nat budget",
        tm.Problem(taxi, tm.Maximize(tm.Reward()), [tm.PolicyKL(habit) <= 2]),
    )

    env = gymnasium.make("FrozenLake-v1")
    lake = tm.MDP.from_gymnasium(env, discount=0.9)
    into_a_hole = np.broadcast_to(env.unwrapped.desc.ravel() == b"H", (16, 4, 16))
    falls, reward = tm.Expected(into_a_hole, name="falls"), tm.Reward()
    yield "Lake, plain", tm.Problem(lake, tm.Maximize(reward))
    yield "Lake, maximum entropy", tm.Problem(lake, tm.Maximize(reward + 0.01 * tm.Entropy()))
    yield "Lake, few falls", tm.Problem(lake, tm.Maximize(reward), [falls <= 0.02])
    yield "Lake, least KL", tm.Problem(lake, tm.Minimize(tm.PolicyKL()), [reward == 0.05])

    grid = tm.scenarios.linear_grid(300)
    yield "Todorov, 300 x 300", tm.Problem(grid, tm.Minimize(tm.Cost() + tm.TransitionKL()))


def solve_programs():
    rows = {}
    for name, problem in programs():
        problem.solve()  # so that the time shown leaves out compilation
        result = problem.solve()
        rows[name] = {
            "status": result.status,
            "value": f"{result.value:.6f}",
            "gap": f"{result.gap:.0e}",
            "route": result.route,
            "ms": f"{1e3 * result.seconds:.1f}",
            "terms": ", ".join(f"{term} {value:.4g}" for term, value in result.terms.items()),
        }
    print(pd.DataFrame.from_dict(rows, orient="index").to_string())


def compare_learners():
    planner = tm.agents.Planner
    agents = {
        "adaptive IDPS": tm.agents.AdaptiveIDPS(),
        "IDPS": tm.agents.IDPS(),
        "Thompson": tm.agents.ThompsonSampling(),
        "greedy": tm.agents.Greedy(),
        "maximum entropy": planner(tm.Maximize(tm.Reward() + 0.05 * tm.Entropy())),
        "information gain": planner(tm.Minimize(tm.Cost() - tm.InformationGain())),
        "transfer entropy": planner(tm.Minimize(tm.Cost() + tm.TransferEntropy() / 10), starts=1),
        "KL control": planner.kl_control(beta=10),
    }
    print("\nTen noisy arms, and a costly probe that shows the best: who learns it most cheaply?")
    report = tm.compare(tm.scenarios.corridor(), agents, episodes=10, runs=100)
    print(report)
    print("Regret of IDPS less Thompson sampling's:", report.difference("IDPS", "Thompson"))
    report.plot().savefig("comparison.png")
    print("Saved comparison.png.")


if __name__ == "__main__":
    print("The first run also compiles the kernels, which takes about a minute.\n")
    solve_programs()
    compare_learners()
