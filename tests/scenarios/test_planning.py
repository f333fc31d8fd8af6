import numpy as np
import pytest

import thermo_mdp as tm


@pytest.mark.parametrize("states", [4, 30, 500])
def test_garnet(states):
    model, width = tm.scenarios.garnet(states, seed=1), min(states, 10)
    matrix = model.transition_matrix()
    assert (model.n_actions, model.discount) == (8, 0.99)
    assert set(np.diff(matrix.indptr)) == {width}
    assert (matrix.data**2).sum() / (8 * states) == pytest.approx(2 / (width + 1), rel=0.1)
    assert (matrix != tm.scenarios.garnet(states, seed=1).transition_matrix()).nnz == 0
    assert (matrix != tm.scenarios.garnet(states, seed=2).transition_matrix()).nnz > 0


def test_grid_moves():
    model = tm.scenarios.grid(3)
    moves = model.transition_matrix().toarray().reshape(9, 4, 9)
    right = model.actions.index("right")
    assert moves[4, right] == pytest.approx([0, 0.1, 0, 0, 0, 0.8, 0, 0.1, 0])
    assert moves[2, right] == pytest.approx([0, 0, 0.9, 0, 0, 0.1, 0, 0, 0])
    assert (model.initial[0], model.terminal_states.tolist()) == (1, [8])


@pytest.mark.parametrize("seed", range(3))
def test_walls_leave_the_start_connected(seed):
    model = tm.scenarios.grid(30, blocked=0.35, seed=seed, discount=None)
    result = tm.Problem(model, tm.Minimize(tm.Cost())).solve()
    assert model.n_states == pytest.approx(0.65 * 900, rel=0.1)
    assert 58 * 0.5 < result.value < np.inf
    assert np.isinf(result.values).any()


def test_a_bad_seed():
    with pytest.raises(tm.ModelError, match="seed must be"):
        tm.scenarios.garnet(5, seed=-1)


def test_too_many_walls():
    with pytest.raises(tm.ModelError, match="connects the start"):
        tm.scenarios.grid(30, blocked=0.9)
