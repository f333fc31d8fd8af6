"""Solving convex programs with a smooth cost on the whole occupancy."""

from collections.abc import Iterator

import numpy as np

from thermo_mdp.programs.charged import Charged
from thermo_mdp.programs.charged_routes import judged, new_search, refute
from thermo_mdp.programs.infeasibility import check_feasible
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.result import Solved
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.information.convex import rounds

MOST_ROUNDS, PATIENCE = 30, 3


def descents(lowered: Lowered, accuracy: Accuracy) -> Iterator[Solved]:
    """The best answer after each round, until one is good enough or progress stops."""
    check_feasible(lowered.statement, accuracy)
    charged = Charged(lowered, lowered.statement.structure)
    search, shortfalls = new_search(charged, accuracy, 1), [np.inf] * PATIENCE
    best: Solved | None = None
    for local, bound, measured in rounds(search, lowered.start.local):
        answer, lowered.start.local = judged(search, local, bound, measured), local
        if len(shortfalls) == PATIENCE and answer.violation > 0 and answer.shortfall > 100:
            refute(charged, search, local.multipliers)
        if best is None or answer.shortfall <= best.answer.shortfall:
            best = Solved(charged.policy(local.choices), answer)
        yield best
        shortfalls.append(best.answer.shortfall)
        is_stuck = (
            len(shortfalls) > 2 * PATIENCE and not shortfalls[-1] < 0.7 * shortfalls[-1 - PATIENCE]
        )
        if answer.met or accuracy.expired or is_stuck or len(shortfalls) > MOST_ROUNDS:
            return
