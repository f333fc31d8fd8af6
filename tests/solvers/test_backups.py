import numpy as np
import pytest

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
