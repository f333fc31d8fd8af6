"""POMDPs, and the bounds of the point-based solver."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import thermo_mdp as tm
from hidden_reference import Dense, showing, tiger

FILES = Path(__file__).parents[3] / "shared" / "pomdp"
BEST = tm.Maximize(tm.Reward())


def roughly(problem, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tm.InaccurateWarning)
        return problem.solve(**options)


@pytest.mark.parametrize("tol", [None, 0.5])
@pytest.mark.parametrize("discount", [1, 0.7])
@pytest.mark.parametrize("seed", range(8))
def test_the_bounds_hold_the_optimum_and_the_policy_achieves_its_value(seed, discount, tol):
    case = Dense.random(seed, 2 + seed % 3, 2 + seed % 2, 2 + seed // 6)
    result = tm.Problem(case.model(horizon=4, discount=discount), BEST).solve(tol=tol)
    own, best = (case.value(case.initial, 4, discount, each) for each in (result.policy.act, None))
    assert result.status == "optimal"
    assert result.value - 1e-12 <= own <= best + 1e-12 <= result.value + result.gap + 2e-12
    assert result.policy.value(case.initial) == pytest.approx(result.value)


@pytest.mark.parametrize("seed", range(6))
def test_discounted_bounds_against_a_long_horizon(seed):
    case = Dense.random(seed)
    endless, cut = (
        tm.Problem(case.model(discount=0.6, **options), BEST).solve(tol=1e-4)
        for options in ({}, {"horizon": 40})
    )
    assert endless.value <= cut.value + cut.gap + 1e-7
    assert cut.value <= endless.value + endless.gap + 1e-7
    tail = np.abs(case.rewards).max() * 0.6**10 / 0.4
    assert case.value(case.initial, 10, 0.6, endless.policy.act) >= endless.value - tail


@pytest.mark.parametrize("options", [{"discount": 0.9}, {"horizon": 6}, {"discount": 0}])
def test_a_state_in_view_gives_the_mdps_values(options):
    model = tm.scenarios.garnet(12, initial=3, **options)
    plain = tm.Problem(model, BEST).solve()
    hidden = tm.Problem(showing(model), BEST).solve(tol=1e-7)
    assert hidden.value == pytest.approx(plain.value, abs=2e-7)
    assert hidden.policy.act(3) == plain.policy.act(3)


def test_the_tiger():
    model = tiger(discount=0.95)
    result = pickle.loads(pickle.dumps(tm.Problem(model, BEST).solve()))
    assert result.terms == {"reward": pytest.approx(19.3714, abs=1e-3)}
    belief, actions = model.initial, []
    for _ in range(3):
        actions.append(result.policy.act(belief))
        belief = model.update(belief, actions[-1], "growl")
    assert actions == ["listen", "listen", "right"]
    assert "point-based" in str(result)
    with pytest.raises(tm.UndefinedError, match="acts on beliefs"):
        result.plot()


def test_costs_constants_and_terminal_values():
    case, fees = Dense.random(1), np.arange(6.0).reshape(3, 2)
    model = case.model(horizon=3, terminal_values=[1, 1, 1])
    result = tm.Problem(model, tm.Minimize(2 * tm.Cost() + tm.Expected(fees) + 5)).solve(tol=1e-9)
    case.rewards = 2 * case.rewards - fees
    assert result.value == pytest.approx(5 - 2 - case.value(case.initial, 3))
    assert (result.policy.vectors()[0] @ case.initial).min() == pytest.approx(result.value)


def test_all_layouts_give_one_model():
    case = Dense.random(0, 3, 2, 4)
    stacked = [sp.csr_array(each) for each in case.sights.transpose(1, 0, 2)]
    forms = [
        (case.moves.transpose(1, 0, 2), case.sights.transpose(1, 0, 2), "action-first"),
        (case.moves.transpose(1, 0, 2), stacked, "action-first"),
        (case.moves, sp.csr_array(case.sights.reshape(6, 4)), None),
    ]
    for moves, sights, layout in forms:
        model = tm.POMDP(moves, sights, rewards=case.rewards, horizon=2, layout=layout)
        assert model.emission_matrix().toarray() == pytest.approx(case.sights.reshape(6, 4))


def test_a_reward_on_the_observation():
    model = tm.POMDP([[[1]]], [[0.25, 0.75]], rewards=[[[[8, 0]]]], horizon=1)
    assert tm.Problem(model, BEST).solve().value == pytest.approx(2)


def test_a_limit_on_time_leaves_true_bounds():
    problem = tm.Problem(Dense.random(0, 12, 4, 5).model(discount=0.98), BEST)
    with pytest.warns(tm.InaccurateWarning, match="ran out of time"):
        early = problem.solve(tol=1e-9, time_limit=1e-9)
    later = roughly(problem, time_limit=0.3)
    assert early.value <= later.value <= later.value + later.gap <= early.value + early.gap


@pytest.mark.parametrize(
    "term",
    [tm.Entropy(), tm.TransferEntropy(), tm.StateEntropy(), tm.InformationGain(), tm.ChiSquare()],
)
def test_terms_that_are_not_supported(term):
    with pytest.raises(tm.ModelError, match=f"POMDPs do not support {type(term).__name__}"):
        tm.Problem(tiger(horizon=3), tm.Minimize(tm.Cost() + term))


def test_bad_input():
    blind, stay = [[1, 0], [1, 0]], [[[1, 0]], [[0, 1]]]
    with pytest.raises(tm.ModelError, match="do not support constraints"):
        tm.Problem(tiger(horizon=3), BEST, [tm.Cost() <= 1])
    with pytest.raises(
        tm.ModelError, match=r"observations on reaching state 1, action 0 sum to 0\.9"
    ):
        tm.POMDP(stay, [[1, 0], [0.5, 0.4]], rewards=[0, 0], horizon=1)
    with pytest.raises(tm.ModelError, match=r"emissions has shape \(3, 2\)"):
        tm.POMDP(stay, [[1, 0]] * 3, rewards=[0, 0], horizon=1)
    with pytest.raises(tm.ModelError, match="needs a horizon"):
        tm.POMDP(stay, blind, rewards=[0, 0])
    with pytest.raises(tm.ImpossibleDataError, match="observation 1"):
        tm.POMDP(stay, blind, rewards=[0, 0], horizon=1).update([0.5, 0.5], 0, 1)


@pytest.mark.skipif(not FILES.exists(), reason="the public model files are not here")
@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("tiger_95.pomdp", 19.3714, None),
        ("shuttle_95.pomdp", 32.8897, None),
        ("4x3_95.pomdp", 1.88988, None),
        ("cheese.pomdp", 3.48620, None),
        ("1d.pomdp", 1.26034, None),
        ("4x4.pomdp", 3.73227, None),
        ("heavenhell_1.pomdp", 13.8586, None),
        ("parr95.95.pomdp", 7.20103, None),
        ("test12.mdp", 15.789474, None),
        ("network.pomdp", 293.185, 293.626),
        ("hallway.original.pomdp", 0.9714, 1.2193),
        ("tag_avoid.pomdp", -6.327, -1.411),
    ],
)
def test_the_public_files(name, low, high):
    problem = tm.Problem(tm.read_pomdp(FILES / name), BEST)
    if high is None:
        assert problem.solve(time_limit=np.inf).value == pytest.approx(low, abs=1e-3)
    else:
        result = roughly(problem, time_limit=0.2)
        assert result.value <= high
        assert result.value + result.gap >= low


def test_hundreds_of_stages_against_dynamic_programming_on_the_count_of_hints():
    horizon, reset = 300, np.full((2, 2), 0.5)
    left = 1 / (1 + (0.15 / 0.85) ** np.arange(-30.0, 31))
    hears_left, values = 0.15 + 0.7 * left, np.zeros(61)
    for _ in range(horizon):
        later = np.pad(values, 1, "edge")
        listening = hears_left * later[2:] + (1 - hears_left) * later[:-2] - 1
        values = np.maximum(listening, 10 - 110 * np.minimum(left, 1 - left) + values[30])
    model = tm.POMDP(
        [np.eye(2), reset, reset], [[[0.85, 0.15], [0.15, 0.85]], reset, reset],
        rewards=[[-1, -100, 10], [-1, 10, -100]], horizon=horizon, layout="action-first",
    )  # fmt: skip
    result = tm.Problem(model, BEST).solve(time_limit=120)
    assert result.status == "optimal"
    assert result.value - 1e-8 <= values[30] <= result.value + result.gap + 1e-8
