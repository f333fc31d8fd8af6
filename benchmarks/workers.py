"""Two workers against one, on jobs that are long enough to be worth spreading."""

from functools import partial

import numpy as np

import thermo_mdp as tm
from harness import race, ratio_header, ratio_row

JOBS = {
    "`dosing()`, `AdaptiveIDPS`, 1,000 runs": (
        tm.scenarios.dosing, tm.agents.AdaptiveIDPS, {"episodes": 10, "runs": 1000},
    ),
    "`bernoulli_bandit()`, `IDS`, 400 runs": (
        tm.scenarios.bernoulli_bandit, tm.agents.IDS, {"episodes": 1000, "runs": 400},
    ),
}  # fmt: skip


def main():
    ratio_header()
    for name, (belief, agent, sizes) in JOBS.items():
        job = partial(tm.compare, belief(), {"agent": agent()}, **sizes)
        two, one = race(partial(job, n_jobs=2), job)
        ratio_row(name, two, "`n_jobs=1`", one, 1.7)
    maze, betas = tm.scenarios.maze(), np.geomspace(0.5, 10, 24)
    job = partial(tm.frontier, maze, tm.Cost(), tm.TransferEntropy(), betas=betas, starts=3)
    two, one = race(partial(job, n_jobs=2), job)
    ratio_row("`frontier` of the maze, 24 betas", two, "`n_jobs=1`", one, 1.7)


if __name__ == "__main__":
    main()
