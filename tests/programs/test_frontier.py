"""Frontiers, tables of objectives, and how results show themselves."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import thermo_mdp as tm
from cost_reference import hellinger, total_variation
from reference import CRITERIA, Case, instance_b

BETAS = [3, 0.5, np.inf, 1, 2, 1, 1.4, 4, 30]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("term", [tm.PolicyKL(), hellinger(), tm.StateEntropy(), tm.Entropy()])
def test_each_point_is_that_of_a_cold_solve(criterion, term):
    model, sign = Case.random(criterion, 1).model(), -1 if "entropy" in term.name else 1
    curve = tm.frontier(model, tm.Cost(), term, betas=BETAS)
    assert curve["beta"].tolist() == BETAS
    for _, point in curve.iterrows():
        cold = tm.Problem(model, tm.Minimize(tm.Cost() + sign * term / point["beta"])).solve()
        assert point["value"] == pytest.approx(cold.value, abs=point["gap"] + cold.gap + 1e-12)
        assert point[term.name] == pytest.approx(cold.terms[term.name], rel=1e-3)
    soft = curve[curve["beta"] <= 3]
    by_budget = tm.frontier(model, tm.Cost(), term, budgets=soft[term.name])
    assert by_budget["cost"].tolist() == pytest.approx(soft["cost"].tolist(), rel=1e-4, abs=1e-4)
    if term.name != "state_entropy":  # whose curve has corners
        assert by_budget["beta"].tolist() == pytest.approx(soft["beta"].tolist(), rel=1e-3)


def test_a_large_frontier_is_as_sharp_as_cold_solves():
    model, betas = tm.scenarios.garnet(2000), np.geomspace(0.1, 100, 12)
    curve = tm.frontier(model, tm.Reward(), tm.PolicyKL(), betas=betas, keep_results=True)
    for beta, reward, result in curve[["beta", "reward", "result"]].to_numpy():
        cold = tm.Problem(model, tm.Maximize(tm.Reward() - tm.PolicyKL() / beta)).solve()
        assert reward == result.terms["reward"] == pytest.approx(cold.terms["reward"], rel=1e-7)


def test_the_ends_of_a_frontier():
    curve = tm.frontier(instance_b(), tm.Cost(), tm.PolicyKL(), budgets=[0, 0.47390373, 9])
    assert curve["cost"].tolist()[1:] == pytest.approx([1, 0.1965])
    assert curve["beta"].tolist() == pytest.approx([0, 1.01280241, np.inf])
    assert tm.frontier(instance_b(), tm.Cost(), tm.Entropy(), budgets=[9, 1])[
        "status"
    ].tolist() == ["infeasible", "optimal"]
    narrow = tm.frontier(instance_b(), tm.Cost(), tm.PolicyKL([1, 0]), betas=[1, 2, np.inf])
    assert narrow["policy_kl"].tolist() == [0, 0, np.inf]


def test_other_routes_and_constraints():
    curve = tm.frontier(instance_b(), tm.Cost(), tm.TransferEntropy(), betas=[1, 3])
    assert (curve["status"][1], curve["value"][1]) == ("stationary", pytest.approx(0.73103683))
    limit = tm.Cost() >= 1
    curve = tm.frontier(
        instance_b(), tm.Cost(), total_variation(), betas=[5, 9], constraints=[limit]
    )
    assert curve["cost"].tolist() == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("performance", "options", "cause"),
    [
        (tm.Cost(), {}, "either betas= or budgets="),
        (tm.Cost(), {"betas": [1, 0]}, "all positive"),
        (tm.Cost(), {"budgets": []}, "at least one"),
        (tm.Expected([1, 2]), {"betas": [1]}, "Maximize or Minimize"),
    ],
)
def test_a_frontier_that_is_ill_posed(performance, options, cause):
    with pytest.raises(tm.ModelError, match=cause):
        tm.frontier(instance_b(), performance, tm.PolicyKL(), **options)


def test_objectives_against_every_term():
    model = instance_b()
    objectives = {
        "kl": tm.Minimize(tm.Cost() + tm.PolicyKL()),
        "colder": tm.Problem(model, tm.Maximize(tm.Reward() - tm.PolicyKL() / 2)),
        "biased": tm.Problem(model, tm.Minimize(tm.Cost() + tm.PolicyKL([0.9, 0.1]))).solve(),
        "feedback": tm.Minimize(tm.Cost() + tm.TransferEntropy(1) / 3),
    }
    table = tm.evaluate(model, objectives)
    assert list(table) == ["cost", "policy_kl", "policy_kl_2", "transfer_entropy"]
    assert table.loc["kl", "cost"] + table.loc["kl", "policy_kl"] == pytest.approx(1.47384265)
    assert (table["cost"] + table["transfer_entropy"] / 3).idxmin() == "feedback"


def test_a_subject_lies_behind_the_frontier():
    model = tm.MDP.one_step(costs=[0, 1, 2])
    curve = tm.frontier(model, tm.Cost(), tm.PolicyKL(), betas=[0.5, 1, 2])
    subject = tm.Policy.from_data(
        model, {"state": [0] * 3, "action": [0, 1, 2], "count": [8, 0, 2]}
    )
    points = tm.evaluate(model, {"$a_": subject}, [tm.Cost(), tm.PolicyKL()])
    ax = tm.plot_frontier(curve, points)
    ax.figure.canvas.draw()
    assert ax.lines[1].get_xydata()[0] == pytest.approx(
        [0.8 * np.log(2.4) + 0.2 * np.log(0.6), 0.4]
    )
    assert ax.texts[0].get_text() == "$a_"
    with pytest.raises(tm.ModelError, match="policy_kl"):
        tm.plot_frontier(curve, points[["cost"]])


def test_a_result_prints_itself_and_labels_stay_text():
    model = tm.MDP.one_step(costs=[[0, 1]], states=["$x^"], actions=["<b>", "$\\no$"])
    limit = tm.PolicyKL(name="<i>") <= 0.1
    result = tm.Problem(model, tm.Minimize(tm.Cost()), [limit]).solve()
    assert "subject to  PolicyKL(name='<i>') <= 0.1, dual 1.0599" in str(result)
    assert "<i>" not in result._repr_html_()
    assert "&lt;i&gt;" in result._repr_html_()
    figure = result.plot()
    figure.canvas.draw()
    assert [each.get_text() for each in figure.axes[1].get_yticklabels()] == ["<b>", "$\\no$"]


def test_a_grid_is_drawn_as_a_map():
    model = tm.scenarios.grid(6, blocked=0.2)
    result = tm.Problem(model, tm.Minimize(tm.Cost())).solve()
    for ax, numbers in (
        (result.plot_values(), result.values),
        (result.plot_occupancy(), result.state_occupancy),
    ):
        assert ax.images[0].get_array().shape == (6, 6)
        assert ax.images[0].get_array().compressed() == pytest.approx(numbers)
    lake = tm.MDP.from_gymnasium("CliffWalking-v1", discount=0.9)
    arrows = tm.Problem(lake, tm.Maximize(tm.Reward())).solve().plot_policy().collections[0]
    moves = {
        (y, x): (v, u) for x, y, u, v in zip(arrows.X, arrows.Y, arrows.U, arrows.V, strict=True)
    }
    assert (moves[3, 0], moves[2, 5], moves[2, 11]) == ((-1, 0), (0, 1), (1, 0))


@pytest.mark.parametrize(
    ("model", "charge", "options", "panels"),
    [
        (tm.scenarios.garnet(3000), tm.PolicyKL(), {}, 3),
        (tm.scenarios.garnet(12, average=True), -tm.StateEntropy(), {"shape": (3, 4)}, 2),
        (tm.scenarios.linear_grid(70), tm.TransitionKL(), {}, 3),
        (tm.scenarios.maze(horizon=5), tm.PolicyKL(), {"stage": 2}, 2),
        (instance_b(), tm.TransferEntropy(1), {}, 2),
    ],
)
def test_every_kind_of_result_plots(model, charge, options, panels):
    figure = tm.Problem(model, tm.Minimize(tm.Cost() + charge)).solve().plot(**options)
    titles = [each.get_title() for each in figure.axes if each.get_title()]
    assert titles == ["value", "policy", "expected visits"][-panels:]
