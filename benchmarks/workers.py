"""Two workers against one, on comparisons that are long enough to be worth spreading."""

from functools import partial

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


if __name__ == "__main__":
    main()
