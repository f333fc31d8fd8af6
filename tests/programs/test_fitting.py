"""Recovering known parameters from simulated choices."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import logit
from scipy.stats import binom, chi2

import thermo_mdp as tm
from cost_reference import hellinger
from reference import instance_b

MODEL = tm.scenarios.garnet(6, discount=0.8)
COIN = tm.MDP.one_step(costs=[0, 1])
EFFORT = np.linspace(0, 1, 8) * np.ones((6, 1))


def soft(beta, model=MODEL):
    return tm.Problem(model, tm.Minimize(tm.Cost() + tm.PolicyKL() / beta))


def choices(problem, each_state, seed=0, lapse=0.0):
    table = np.asarray(problem.solve().policy)
    counts = np.random.default_rng(seed).multinomial(
        each_state, (1 - lapse) * table + lapse / table.shape[-1]
    )
    places = np.indices(table.shape).reshape(table.ndim, -1)
    names = ["stage", "state", "action"][-table.ndim :]
    return pd.DataFrame({**dict(zip(names, places, strict=True)), "count": counts.ravel()})


def covers(found, **truth):
    return all(
        found.intervals[name][0] < value < found.intervals[name][1] for name, value in truth.items()
    )


@pytest.mark.parametrize("start", [1e-8, 1, 1e7])
def test_a_coin_has_a_closed_form(start):
    found = tm.fit(lambda beta: soft(beta, COIN), [(0, 0)] * 30 + [(0, 1)] * 10, {"beta": start})

    def fall(p):
        return 2 * (binom.logpmf(30, 40, 0.75) - binom.logpmf(30, 40, p)) - chi2.ppf(0.95, 1)

    assert found["beta"] == pytest.approx(np.log(3), abs=1e-5)
    assert found.standard_errors["beta"] == pytest.approx((40 * 0.75 * 0.25) ** -0.5, rel=1e-4)
    ends = logit([brentq(fall, 0.1, 0.75), brentq(fall, 0.75, 0.999)])
    assert found.intervals["beta"] == pytest.approx(ends, abs=1e-3)
    assert found.aic == pytest.approx(2 - 2 * (30 * np.log(0.75) + 10 * np.log(0.25)))


def test_intervals_cover_the_truth_as_often_as_they_say():
    fits = [
        tm.estimate_temperature(MODEL, choices(soft(4), 15, seed), level=0.8).fit
        for seed in range(60)
    ]
    assert 0.65 < np.mean([covers(each, beta=4) for each in fits]) < 0.93


def test_a_users_cost_with_a_lapse_rate_and_a_negative_weight():
    def program(beta, effort):
        return tm.Problem(
            MODEL, tm.Minimize(tm.Cost() + effort * tm.Expected(EFFORT) + hellinger() / beta)
        )

    data = choices(program(6, -0.3), 3000, lapse=0.1)
    found = tm.fit(program, data, {"beta": 1, "effort": 0.5}, lapse=True, level=0.999)
    assert covers(found, beta=6, effort=-0.3, lapse=0.1)
    assert found["effort"] == pytest.approx(-0.3, abs=0.03)
    assert found.aic < tm.fit(soft, data, {"beta": 1}, lapse=True).aic - 10
    assert found.to_frame()["identifiable"].all()


def test_the_weight_of_an_occupancy_cost():
    def program(spread):
        return tm.Problem(
            MODEL, tm.Maximize(tm.Reward() + 0.2 * tm.Entropy() + spread * tm.StateEntropy())
        )

    found = tm.fit(program, choices(program(2), 20_000), {"spread": 0.5}, level=0.999)
    assert covers(found, spread=2)
    assert found.standard_errors["spread"] < 0.3


def test_a_parameter_of_the_model():
    def program(beta, discount):
        return soft(beta, tm.MDP(MODEL.transition_matrix(), costs=np.arange(6), discount=discount))

    data = choices(program(2, 0.6), 5000)
    found = tm.fit(
        program, data, {"beta": 1, "discount": 0.9}, bounds={"discount": (0, 1)}, level=0.999
    )
    assert covers(found, beta=2, discount=0.6)
    assert np.ptp(found.intervals["discount"]) < 0.5


def test_a_policy_with_memory():
    def program(beta):
        return tm.Problem(instance_b(), tm.Minimize(tm.Cost() + tm.TransferEntropy("full") / beta))

    policy, rng, rows = program(3).solve().policy, np.random.default_rng(0), []
    for _ in range(500):
        history = []
        for stage, state in enumerate(rng.integers(2, size=3).tolist()):
            history.append(policy.act(state, stage, seed=rng, history=history))
            rows.append((state, history[-1], stage))
    found = tm.fit(program, rows, {"beta": 2}, level=0.999)
    assert covers(found, beta=3)
    best = found.result.policy
    chances = [
        best.probabilities(s, t, [row[1] for row in rows[n - t : n]])[a]
        for n, (s, a, t) in enumerate(rows)
    ]
    assert found.log_likelihood == pytest.approx(np.log(chances).sum(), abs=0.01)
    with pytest.raises(tm.ModelError, match="in order"):
        tm.fit(program, rows[::-1], {"beta": 2})


def test_only_beta_times_the_cost_is_identifiable():
    def program(beta, scale, effort):
        cost = scale * tm.Cost() + tm.PolicyKL() / beta + effort / beta * tm.Expected(EFFORT)
        return tm.Problem(MODEL, tm.Minimize(cost))

    with pytest.warns(tm.NotIdentifiableWarning, match="other parameters can make up"):
        found = tm.fit(program, choices(soft(3), 500), {"beta": 1, "scale": 1, "effort": 1})
    assert found.identifiable == {"beta": False, "scale": False, "effort": True}
    assert found["beta"] * found["scale"] == pytest.approx(3, rel=0.1)
    assert "beta is not identifiable" in str(found)


def test_actions_of_equal_value_say_nothing():
    flat = tm.MDP.one_step(costs=[1, 1])
    with pytest.warns(tm.NotIdentifiableWarning, match="hardly depends"):
        found = tm.estimate_temperature(flat, [(0, 0), (0, 1), (0, 1)])
    assert (found.identifiable, found.interval) == (False, (-np.inf, np.inf))
    with pytest.warns(tm.NotIdentifiableWarning, match="hardly depends"):
        tm.fit(lambda beta: soft(beta, flat), [(0, 0), (0, 1)], {"beta": 1})
    with pytest.warns(tm.NotIdentifiableWarning, match="perform alike"):
        assert np.isnan(tm.estimate_temperature(flat, performance=1).beta)


def test_flawless_choices_bound_beta_only_from_below():
    with pytest.warns(tm.NotIdentifiableWarning, match="no limit"):
        found = tm.estimate_temperature(COIN, [(0, 0)] * 20)
    assert found.interval == (
        pytest.approx(logit(np.exp(-chi2.ppf(0.95, 1) / 40)), abs=0.01),
        np.inf,
    )
    with pytest.warns(tm.NotIdentifiableWarning, match="one side only"):
        assert tm.estimate_temperature(COIN, performance=0).beta == np.inf


def test_choices_worse_than_the_prior_have_a_negative_beta():
    data = [(0, 0)] * 10 + [(0, 1)] * 30
    assert tm.estimate_temperature(COIN, data).beta == pytest.approx(-np.log(3), abs=1e-4)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_costs_in_any_units(scale):
    found = tm.estimate_temperature(tm.MDP.one_step(costs=[0, scale]), [(0, 0)] * 3 + [(0, 1)])
    assert found.beta * scale == pytest.approx(np.log(3), abs=1e-4)


@pytest.mark.parametrize(("cost", "beta"), [(1, 1.01280241), (3, -0.87111240)])
def test_the_temperature_of_a_performance(cost, beta):
    assert tm.estimate_temperature(instance_b(), performance=cost).beta == pytest.approx(beta)


def test_a_performance_is_in_the_models_own_sign():
    reward = soft(2.5).solve().terms["cost"] * -1
    assert tm.estimate_temperature(MODEL, performance=reward).beta == pytest.approx(2.5)
    with pytest.raises(tm.InfeasibleError, match="range"):
        tm.estimate_temperature(MODEL, performance=100)


def test_a_choice_that_the_program_never_makes():
    data, options = [(0, 0)] * 9 + [(0, 1)], {"prior": [1, 0]}
    with pytest.raises(tm.ModelError, match=r"action 1.*lapse=True"):
        tm.estimate_temperature(COIN, data, **options)
    found = tm.fit(lambda: tm.Problem(COIN, tm.Minimize(tm.Cost())), data, {}, lapse=True)
    assert found["lapse"] == pytest.approx(0.2, abs=1e-5)


def test_a_lapse_rate_of_zero_is_on_its_bound():
    data = choices(soft(4), 10**7)
    found = tm.fit(soft, data.assign(count=data["count"] / 1e4), {"beta": 1}, lapse=True)
    assert found.intervals["lapse"][0] == 0 <= found["lapse"] < 0.01 < found.intervals["lapse"][1]


def test_choices_from_a_file():
    states = [(0, 0), (0, 1), (1, 1)]
    model = tm.MDP.one_step(costs=np.zeros((3, 2)), states=states, actions=["1", "0"])
    text = 'Subject, State ,ACTION\n7,"(0, 1)",0\n\n7,"(0,1) ",0\n,,\n7,"(0, 1)",1\n7,"(0, 0)",1\n'
    policy = tm.Policy.from_data(model, pd.read_csv(io.StringIO(text)))
    assert np.asarray(policy)[0] == pytest.approx(np.array([[1, 0], [1 / 3, 2 / 3], [0.5, 0.5]]))


def test_shares_by_stage_or_pooled():
    model, rows = instance_b(), [(0, 0, 0), (0, 1, 2), (0, 1, 2)]
    assert np.asarray(tm.Policy.from_data(model, rows))[:, 0, 1].tolist() == [0, 0.5, 1]
    pooled = tm.Policy.from_data(model, [row[:2] for row in rows], smoothing=1)
    assert np.asarray(pooled)[:, 0, 1] == pytest.approx([0.6] * 3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([], "no rows"),
        ([0, 1], r"list of \(state, action\)"),
        ("choices.csv", "must be a DataFrame"),
        ([(0, 0)], "stage column"),
        ([(0, 0, 0), (2, 0, 0)], "Row 1 of the data: there is no state 2"),
        ([(0, 0, 3)], "no stage 3"),
        ([(1, 1, 0)], "Row 0 of the data takes action 1 in state 1, where it is not available"),
        ({"state": [0], "choice": [0]}, "one column each for state and action"),
        ({"state": [0, 0], "action": [0, None], "stage": [0, 0]}, "Row 1 has no action"),
        ({"state": [0], "action": [0], "count": [-1]}, "count -1"),
    ],
)
def test_data_that_do_not_fit_the_model(data, cause):
    with pytest.raises(tm.ModelError, match=cause):
        tm.estimate_temperature(instance_b(allowed=[[True, True], [True, False]]), data)


def test_a_logarithm_has_no_limit_where_floats_end():
    with pytest.warns(tm.NotIdentifiableWarning, match="no limit"):
        found = tm.fit(
            lambda log: soft(math.exp(log), COIN), [(0, 0)] * 55 + [(0, 1)] * 45, {"log": 0}
        )
    assert found.intervals["log"][0] == -np.inf


def test_bounds_do_not_make_flawless_choices_informative():
    cheap = tm.MDP.one_step(costs=[0, 0.01])
    assert tm.estimate_temperature(
        cheap, [(0, 0)] * 1100 + [(0, 1)] * 1000, bounds={"beta": (0, 50)}
    ).beta == pytest.approx(100 * np.log(1.1), rel=1e-4)
    with pytest.warns(tm.NotIdentifiableWarning, match="no limit"):
        tm.estimate_temperature(COIN, [(0, 0)] * 20, bounds={"beta": (0, 50)})


def test_tied_parameters_still_have_profiles():
    data, start = [(0, 0)] * 75 + [(0, 1)] * 25, {"a": 1, "b": 1}
    with pytest.warns(tm.NotIdentifiableWarning, match="make up"):
        found = tm.fit(lambda a, b: soft(a * b, COIN), data, start, bounds={"a": (0.9, 1.1)})
    assert found.intervals["b"] == pytest.approx((0.661 / 1.1, 1.570 / 0.9), abs=0.005)


def test_the_temperature_of_an_entropy_that_could_pay_for_ever():
    model = tm.scenarios.grid(4, discount=None)
    data = choices(tm.Problem(model, tm.Minimize(tm.Cost() - tm.Entropy() / 3)), 2000)
    found = tm.estimate_temperature(model, data[data["state"] < 15], information=tm.Entropy())
    assert found.beta == pytest.approx(3, rel=0.05)


def test_a_performance_on_top_of_a_large_fixed_cost():
    found = tm.estimate_temperature(tm.MDP.one_step(costs=[1e6, 1e6 + 1]), performance=1e6 + 0.005)
    assert found.beta == pytest.approx(np.log(199), abs=0.005)
