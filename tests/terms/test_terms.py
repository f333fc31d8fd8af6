import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import thermo_mdp as tm
from reference import METHODS, Case, instance_b, loop


def test_algebra():
    cost, entropy = tm.Cost(), tm.Entropy()
    expression = 1 - (np.float64(2) * cost - entropy / 4 + 3) + sum([cost, cost, cost])
    assert repr(expression) == "Cost() + 0.25 * Entropy() - 2"
    assert repr(np.float64(2) >= cost) == "Cost() <= 2"
    assert repr((cost >= entropy + 1).excess) == "Entropy() - Cost() + 1"


@pytest.mark.parametrize(
    ("attempt", "error", "cause"),
    [
        (lambda: tm.Cost() * tm.Entropy(), tm.NotConvexError, r"Entropy\(\)"),
        (lambda: tm.PolicyKL() / 0, tm.ModelError, "divided by zero"),
        (lambda: tm.Cost() * np.nan, tm.ModelError, "finite number"),
        (lambda: tm.Cost() * np.ones(2), tm.ModelError, "finite number"),
        (lambda: tm.Cost() < 1, tm.ModelError, "Strict"),
        (lambda: 0 <= tm.Cost() <= 1, tm.ModelError, "two constraints"),
        (lambda: tm.Minimize(tm.Cost), tm.ModelError, "Call it"),
        (lambda: tm.Cost(name=3), tm.ModelError, "name must be text"),
    ],
)
def test_misuse(attempt, error, cause):
    with pytest.raises(error, match=cause):
        attempt()


def test_infinite_beta_makes_information_free():
    objective = tm.Maximize(tm.Reward() - tm.PolicyKL([1, 0]) / np.inf)
    assert tm.Problem(loop([0, 5], horizon=1), objective).solve().value == 5


def test_repeated_names_are_numbered_around_the_users_own():
    terms = [tm.Cost(), tm.Cost(), tm.Reward(name="cost_2"), tm.Entropy(name="cost")]
    assert list(tm.evaluate(instance_b(), {"p": [0, 1]}, terms)) == [
        "cost_3",
        "cost_4",
        "cost_2",
        "cost",
    ]


def test_expected_in_every_shape():
    case, rng = Case.random("finite horizon", 1, states=7, actions=3), np.random.default_rng(0)
    policy, by_successor = case.random_policy(rng), rng.random((7, 3, 7))
    occupancy, by_stage = case.occupancy(policy), rng.random((case.horizon, 7, 3))
    averaged = (by_successor * case.transitions).sum(axis=2)
    for given, meant in [
        (by_stage[0, :, 0], by_stage[0, :, :1]),
        (by_stage[0], by_stage[0]),
        (np.asfortranarray(by_stage[0]), by_stage[0]),
        (sp.csr_array(by_stage[0]), by_stage[0]),
        (by_stage, by_stage),
        (by_successor, averaged),
        (sp.coo_array(by_successor.reshape(21, 7)), averaged),
    ]:
        found = tm.evaluate(case.model(), {"p": policy}, [tm.Expected(given)]).expected.item()
        assert found == pytest.approx((occupancy * meant).sum())


def test_a_cube_must_say_what_its_first_axis_is():
    model, cube = instance_b(horizon=2), np.array([np.zeros((2, 2)), np.ones((2, 2))])
    with pytest.raises(tm.ModelError, match="staged=True or staged=False"):
        tm.evaluate(model, {"p": [0, 0]}, [tm.Expected(cube)])
    both = [tm.Expected(cube, staged=True), tm.Expected(cube, staged=False)]
    assert tm.evaluate(model, {"p": [0, 0]}, both).loc["p"].tolist() == pytest.approx(
        [1, 0.4 + 0.38]
    )


def test_priors_in_every_form():
    model, row = instance_b(actions=["a", "b"]), np.array([0.2, 0.8])
    priors = [
        row,
        [row] * 2,
        [[row] * 2] * 3,
        tm.Policy([row] * 2),
        pd.Series({"b": 0.8, "a": 0.2}),
    ]
    table = tm.evaluate(model, {"p": [0, 0]}, [tm.PolicyKL(prior) for prior in priors])
    assert table.loc["p"].tolist() == pytest.approx([-3 * np.log(0.2)] * 5)


def test_the_default_prior_covers_the_available_actions_and_a_given_one_is_literal():
    terms = [tm.PolicyKL(), tm.PolicyKL(np.ones(3) / 3)]
    table = tm.evaluate(loop([0, 0, -np.inf], horizon=1), {"p": [[0.5, 0.5, 0]]}, terms)
    assert table.loc["p"].tolist() == pytest.approx([0, np.log(1.5)])


def test_terms_keep_their_own_arrays():
    wear, prior = np.ones((2, 2)), np.full(2, 0.5)
    terms = [tm.Expected(wear), tm.PolicyKL(prior)]
    wear[:], prior[:] = 0, 0
    assert tm.evaluate(instance_b(), {"p": [0, 0]}, terms).loc["p"].tolist() == pytest.approx(
        [3, 3 * np.log(2)]
    )


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (tm.Expected(np.ones(5), name="wear"), r"name='wear'\) has shape \(5,\)"),
        (tm.Expected([[0, 0], [np.nan, 0]]), "nan at state 1 at stage 0, action 0"),
        (tm.PolicyKL([[0.5, 0.5], [1, 1]]), "in state 1 sum to 2"),
        (tm.PolicyKL([1, 0, 0]), r"shape \(3,\)"),
        (tm.PolicyKL([0, 1]), "available in state 1 at stage 0 has zero prior"),
        (tm.TransitionKL(), "LinearMDP.embed"),
    ],
)
def test_terms_that_do_not_fit_the_model(term, cause):
    with pytest.raises(tm.ModelError, match=cause):
        tm.Problem(instance_b(allowed=[[1, 1], [1, 0]]), tm.Minimize(term)).solve()


def test_a_prior_may_not_split_an_average_model():
    model = tm.MDP(np.eye(2)[[[0, 1], [1, 0]]], costs=[0, 1], average=True, layout="state-first")
    with pytest.raises(tm.ModelError, match=r"zero prior.*2 classes"):
        tm.Problem(model, tm.Minimize(tm.Cost() + tm.PolicyKL([1, 0]))).solve()


class Sharpness(tm.Term):
    def entropic_form(self, model):
        return tm.EntropicForm(np.full(len(model.pairs), np.log(model.n_actions)), log_weight=1)


class Peak(tm.Term):
    def evaluate(self, usage):
        return usage.occupancy.max()


@pytest.mark.parametrize("method", METHODS)
def test_a_users_term_gets_the_same_routes(method):
    result = tm.Problem(instance_b(), tm.Minimize(tm.Cost() + Sharpness())).solve(method)
    assert result.value == pytest.approx(1.47384265)


def test_a_term_that_only_evaluates():
    assert tm.evaluate(instance_b(horizon=1), {"p": [0, 0]}, [Peak()]).term.item() == 0.6
    with pytest.raises(tm.ModelError, match=r"Peak\(\) can be evaluated but not optimised"):
        tm.Problem(instance_b(), tm.Minimize(Peak())).solve()
