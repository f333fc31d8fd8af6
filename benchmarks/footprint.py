"""Latency on small models, start-up time, and memory on a very large model."""

import os
import resource
import subprocess
import sys
import tempfile

import numpy as np

import thermo_mdp as tm
from harness import header, row, timed

FIRST_SOLVE = """
import thermo_mdp as tm
objective = tm.Maximize(tm.Reward() + 0.1 * tm.Entropy())
assert tm.Problem(tm.scenarios.{model}, objective).solve().status == "optimal"
"""


def report(work, figure, unit, target):
    verdict = "" if figure < target else ", missed"
    row(work, f"{figure:.3g} {unit}", f"under {target} {unit}{verdict}")


def small_solve(model, temperature):
    transitions, rewards, ends = model.transition_matrix(), model.rewards, model.terminal_states

    def solve():
        own = tm.MDP(transitions, rewards=rewards, discount=0.99, terminal_states=ends)
        return tm.Problem(own, tm.Maximize(tm.Reward() + temperature * tm.Entropy())).solve().value

    return 1e3 * np.median([timed(solve)[0] for _ in range(500)])


def start_up(model):
    """Seconds in a new interpreter: with an empty numba cache, then with a warm one."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", FIRST_SOLVE.format(model=model)]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        runs = [
            timed(lambda: subprocess.run(command, env=environment, check=True)) for _ in range(6)
        ]
    return runs[0][0], np.median([seconds for seconds, _ in runs[1:]])


def million_states(temperature):
    """Prints the whole process's peak memory, over the matrix's size, and the solve's time."""
    states = 1_000_000
    model, rng = tm.scenarios.garnet(states), np.random.default_rng(1)
    limits = [tm.Expected(rng.random((states, 8))) <= limit for limit in (40, 35)]
    objective = tm.Maximize(tm.Reward() + temperature * tm.Entropy())
    result = tm.Problem(model, objective, limits).solve()
    assert result.status == "optimal"
    assert all(result.dual(limit) > 0 for limit in limits)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(peak / (states * 8 * (10 * 12 + 4)), result.seconds)


def main():
    header("work", "measured", "target")
    for name in ("garnet(100)", "grid(10)"):
        model = tm.scenarios.garnet(100) if "garnet" in name else tm.scenarios.grid(10)
        for temperature in (0, 0.1):
            report(f"`{name}`, tau {temperature}", small_solve(model, temperature), "ms", 1)
        cold, warm = start_up(name)
        report(f"import and solve `{name}`, first time", cold, "s", 15)
        report(f"import and solve `{name}`, cache warm", warm, "s", 1.5)
    for temperature in (0.1, 0):
        output = subprocess.check_output([sys.executable, __file__, str(temperature)], text=True)
        ratio, seconds = map(float, output.split())
        work = f"garnet 1,000,000, tau {temperature}, two limits ({seconds:.0f} s): peak memory"
        report(work, ratio, "matrices", 3)


if __name__ == "__main__":
    million_states(float(sys.argv[1])) if sys.argv[1:] else main()
