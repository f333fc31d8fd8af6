import numpy as np
import pytest

import thermo_mdp as tm
from reference import Case
from thermo_solvers.pruning import PrunedBackup


@pytest.mark.parametrize("seed", range(6))
def test_pruning_never_changes_a_backup(seed):
    case, rng = Case.random("discounted", seed, states=300, actions=5), np.random.default_rng(seed)
    model, values = case.model(), np.zeros(300)
    backup = PrunedBackup(model.process().dynamics, case.costs[case.live], case.discount)
    for size in 10.0 ** rng.uniform(-4, 2, 40):
        values = values + size * rng.normal(size=300) + rng.normal()
        q = np.where(case.allowed, case.costs + case.discount * case.transitions @ values, np.inf)
        step, greedy = backup(values), backup.greedy()
        np.testing.assert_allclose(step.backed_up, q.min(axis=1) * ~case.terminal, atol=1e-11)
        chosen = case.transitions[np.arange(300), q.argmin(axis=1)][~case.terminal]
        np.testing.assert_allclose(greedy.rows.matrix().toarray(), chosen, atol=1e-15)


def test_the_chosen_rows_follow_choices_whose_runs_start_elsewhere():
    rng, moves = np.random.default_rng(0), np.zeros((60, 2, 60))
    moves[:, 0, :30] = moves[:, 1, 30:] = 1 / 30
    model = tm.MDP(moves, costs=np.zeros(60), discount=0.9)
    backup = PrunedBackup(model.process().dynamics, np.zeros(120), 0.9)
    for slope in (1, -1):
        values = slope * np.arange(60) + rng.random(60)
        step = backup(values)
        np.testing.assert_allclose(0.9 * backup.greedy().rows.expect(values), step.backed_up)
