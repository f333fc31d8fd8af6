"""POMDPs: the field's model files, and learning on the largest dosing family."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import thermo_mdp as tm
from harness import header, row, timed

FILES = Path(__file__).parents[2] / "shared" / "pomdp"
# SARSOP's bounds after at most 10 s on one core, as listed beside the files; one where they met.
LISTED = {
    "tiger_95.pomdp": [19.3714],
    "shuttle_95.pomdp": [32.8897],
    "4x3_95.pomdp": [1.88988],
    "cheese.pomdp": [3.48620],
    "1d.pomdp": [1.26034],
    "4x4.pomdp": [3.73227],
    "heavenhell_1.pomdp": [13.8586],
    "parr95.95.pomdp": [7.20103],
    "network.pomdp": [293.185, 293.626],
    "hallway.original.pomdp": [0.9714, 1.2193],
    "tag_avoid.pomdp": [-6.327, -1.411],
}


def solved(name, seconds):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tm.InaccurateWarning)
        problem = tm.Problem(tm.read_pomdp(FILES / name), tm.Maximize(tm.Reward()))
        return problem.solve(time_limit=seconds)


def files():
    solved("4x3_95.pomdp", 10)
    header("file", "value", "upper bound", "seconds", "listed", "target")
    for name, listed in LISTED.items():
        seconds, result = timed(partial(solved, name, 4.5))
        target, is_met = "the lower bound in 5 s", result.value >= listed[0] and seconds < 5
        if len(listed) == 1:
            target, is_met = "1e-3 in 2 s", abs(result.value - listed[0]) < 1e-3 and seconds < 2
        bounds = f"{result.value:.5f}", f"{result.value + result.gap:.5f}"
        verdict = target + ("" if is_met else ", missed")
        row(name, *bounds, f"{seconds:.2f}", " to ".join(map(str, listed)), verdict)


def reading(path):
    return np.median([timed(partial(tm.read_pomdp, path))[0] for _ in range(3)])


def main():
    if FILES.exists():
        files()
    header("work", "measured", "target")
    if FILES.exists():
        row("reading tag_avoid.pomdp", f"{reading(FILES / 'tag_avoid.pomdp'):.3f} s", "under 0.5 s")
    with tempfile.TemporaryDirectory() as folder:
        for states in (300, 3000):
            tm.write_pomdp(tm.scenarios.garnet(states), path := Path(folder) / "garnet.mdp")
            size = path.stat().st_size / 1e6
            row(
                f"reading a file of {size:.1f} MB",
                f"{reading(path) / size:.3f} s for each MB",
                "alike",
            )

    agents = {"idps": tm.agents.IDPS(), "thompson": tm.agents.ThompsonSampling()}
    tm.compare(tm.scenarios.partially_observed_dosing("transitions", horizon=2), agents, runs=1)
    family = tm.scenarios.partially_observed_dosing("both")
    seconds, _ = timed(lambda: tm.compare(family, agents, episodes=10, runs=50))
    work = "81 POMDPs, 50 runs of 10 episodes: IDPS and Thompson, with planning"
    row(work, f"{seconds:.0f} s", "under 120 s")


if __name__ == "__main__":
    main()
