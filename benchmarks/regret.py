"""Bayesian regret of each agent: the tables of docs/idps.md."""

import thermo_mdp as tm
from harness import header, row
from held_out import FAMILIES
from thermo_mdp import agents

RUNS = 2000
# Episodes, and the least regret that any agent of a prototype reached.
SCENARIOS = {
    "chain": (10, 3.07),
    "chain_with_jump": (3, 6.50),
    "auction": (6, 0.0200),
    "dosing": (10, 0.154),
    "reveal": (1, 1.0),
    "overpriced": (1, 4.5),
    "corridor": (10, 3.49),
    "gate": (10, 1.80),
    "blind": (10, 9.9),
}
AGENTS = {
    "Thompson": agents.ThompsonSampling(),
    "greedy": agents.Greedy(),
    "`IDPS()`": agents.IDPS(),
    "`lookahead=1`": agents.IDPS(lookahead=1),
    "`AdaptiveIDPS()`": agents.AdaptiveIDPS(),
}


def study(name, family, episodes, best_known=float("inf")):
    """The target: within 25% of the best, and never significantly worse than Thompson sampling."""
    report = tm.compare(family, AGENTS, episodes=episodes, runs=RUNS, n_jobs=-1, progress=False)
    summary, adaptive = report.summary(), "`AdaptiveIDPS()`"
    cells = [
        f"{mean:.3g} ± {round(error, 9):.1g}"
        for mean, error in summary[["regret", "regret_se"]].values
    ]
    excess = summary.regret[adaptive] / min(best_known, summary.regret.min())
    against = report.difference(adaptive, "Thompson")
    verdict = "ties" if not against.significant else "wins" if against.mean < 0 else "loses"
    row(name, episodes, *cells, f"{excess:.2f}" + ", missed" * bool(excess > 1.25), verdict)


if __name__ == "__main__":
    columns = "episodes", *AGENTS, "adaptive / best", "adaptive against Thompson"
    header("scenario", *columns)
    for name, (episodes, best_known) in SCENARIOS.items():
        study(name, getattr(tm.scenarios, name)(), episodes, best_known)
    header("family", *columns)
    for name, (build, grid) in FAMILIES.items():
        study(name, tm.ModelFamily.from_function(build, grid), 10)
