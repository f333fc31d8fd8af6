import numpy as np
import pytest

import thermo_mdp as tm


def test_a_staged_policy():
    table = np.array([[[1, 0], [0.25, 0.75]], [[0, 1], [0.5, 0.5]]])
    policy = tm.Policy(table, states="xy", actions="ab")
    assert np.asarray(policy).tolist() == table.tolist()
    assert policy.probabilities("x", stage=1).tolist() == [0, 1]
    assert policy.most_likely().tolist() == [[0, 1], [1, 0]]
    assert policy.to_frame().iloc[2].tolist() == [0, "y", "b", 0.75]
    with pytest.raises(tm.ModelError, match="no stage 2"):
        policy.probabilities("x", stage=2)


def test_actions_are_drawn_with_their_probabilities():
    policy, rng = tm.Policy([[0.2, 0.8]]), np.random.default_rng(0)
    assert np.mean([policy.act(0, seed=rng) for _ in range(2000)]) == pytest.approx(0.8, abs=0.03)


def test_a_terminal_state_holds_an_allowed_placeholder():
    model = tm.MDP(
        [[[0, 1]] * 3] * 2,
        costs=[[2, 1, 3]] * 2,
        terminal_states=[1],
        allowed=[[1, 1, 1], [0, 0, 1]],
    )
    policy = tm.Problem(model, tm.Minimize(tm.Cost())).solve().policy
    assert np.asarray(policy).tolist() == [[0, 1, 0], [0, 0, 1]]
    assert policy.most_likely().tolist() == [1, 2]
    assert policy.act(1) == 2


def test_a_mixture_draws_one_policy():
    parts = [tm.Policy.deterministic([action], 2) for action in (0, 1)]
    mixture = tm.MixturePolicy([tm.MixturePolicy(parts, [0.5, 0.5]), parts[1]], [0.4, 0.6])
    draws = [mixture.draw(seed) is parts[0] for seed in range(1000)]
    assert np.mean(draws) == pytest.approx(0.2, abs=0.04)
    with pytest.raises(tm.UndefinedError, match="draw"):
        mixture.act(0)
