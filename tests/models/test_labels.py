"""Labelled input means the same in whatever order its labels come."""

import numpy as np
import pandas as pd
import pytest

import thermo_mdp as tm

STAY = np.ones((1, 2, 1))
FORWARD, BACKWARD = pd.DataFrame({"x": [0.0], "y": [1.0]}), pd.DataFrame({"y": [1.0], "x": [0.0]})


def test_a_model_without_labels_takes_those_of_its_costs():
    model = tm.MDP(STAY, costs=FORWARD, horizon=1)
    result = tm.Problem(model, tm.Minimize(tm.Cost() + 2 * tm.Expected(BACKWARD))).solve()
    assert (result.value, result.policy.act(0)) == (0, "x")


def test_outcomes_and_single_choices_follow_labels():
    targets = np.zeros((1, 2, 1))
    model = tm.MDP.from_outcomes(STAY, targets, costs=BACKWARD, actions="xy", horizon=1)
    assert model.costs.tolist() == [[0, 1]]
    assert tm.MDP.one_step(costs=BACKWARD.iloc[0]).actions == ("y", "x")


def test_passive_columns_follow_its_rows():
    passive = pd.DataFrame([[0.1, 0.9], [1, 0]], ["a", "b"], ["b", "a"])
    model = tm.LinearMDP(passive, costs=[1, 0], horizon=1)
    assert model.passive().toarray().tolist() == [[0.9, 0.1], [0, 1]]


def test_a_policy_keeps_the_labels_of_its_frame():
    model = tm.MDP(STAY, costs=[[0, 5]], actions="xy", horizon=1)
    policies = {"frame": BACKWARD, "policy": tm.Policy(BACKWARD), "label": ["y"], "index": [1]}
    assert tm.evaluate(model, policies).cost.tolist() == [5] * 4


def test_numbers_that_are_labels_are_not_indices():
    model = tm.MDP(STAY, costs=[[0, 5]], actions=[1, 2], horizon=1)
    assert tm.evaluate(model, {"one": [1], "two": [2]}).cost.tolist() == [0, 5]
    with pytest.raises(tm.ModelError, match="no action 0"):
        tm.evaluate(model, {"index": [0]})


def test_a_mask_of_whole_numbers_is_refused():
    with pytest.raises(tm.ModelError, match="Give booleans"):
        tm.MDP(np.eye(3), costs=[1, 1, 0], terminal_states=np.array([0, 0, 1]))
