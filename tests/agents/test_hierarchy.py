"""Families with classes, and the agent that chooses at both levels."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import thermo_mdp as tm


def coins(*chances, prior=None):
    return tm.ModelFamily.from_function(
        lambda p: tm.MDP([[[1 - p, p]]] * 2, rewards=[0, 1], horizon=5), chances, prior
    )


def test_the_data_count_once_at_the_top():
    family = tm.ModelFamily.hierarchical({"bent": coins(0.1, 0.9), "fair": coins(0.5)})
    assert family.labels == (("bent", 0.1), ("bent", 0.9), ("fair", 0.5))
    once = family.update(0, 0, 1)
    assert once.class_probabilities == pytest.approx([0.5, 0.5])
    assert once.update(1, 0, 1).class_probabilities == pytest.approx(np.array([0.41, 0.25]) / 0.66)


def test_a_class_keeps_its_belief_when_its_weight_underflows():
    classes = {"low": coins(0.001, 0.002, prior=[0.9, 0.1]), "high": coins(0.9)}
    belief = tm.ModelFamily.hierarchical(classes, {"low": 0.75, "high": 0.25})
    assert belief.probabilities == pytest.approx([0.675, 0.075, 0.25])
    for _ in range(200):
        belief = belief.update(0, 0, 1)
    assert belief.class_probabilities.tolist() == [0, 1]
    assert belief.probabilities_within("low") == pytest.approx([9 * 0.5**200, 1], rel=1e-9, abs=0)


@pytest.mark.parametrize("seed", range(12))
def test_the_two_level_choice_against_its_definition(seed):
    rng = np.random.default_rng(seed)
    rewards = rng.random((3, 3))

    def some(count):
        moves = rng.dirichlet([0.3] * 3, (count, 3, 3))
        options = {"rewards": rewards, "horizon": 3, "initial": 0, "layout": "state-first"}
        return tm.ModelFamily([tm.MDP(each, **options) for each in moves])

    classes = {"a": some(2), "b": some(3), "c": some(1)}
    family = tm.ModelFamily.hierarchical(classes, [0.5, 0.3, 0.2])
    policies = [np.array([[action] * 3, *rng.integers(3, size=(2, 3))]) for action in (0, 1, 2) * 2]
    policies = [tm.Policy.deterministic(each, 3) for each in policies]

    def worth(belief):
        return np.array([[belief.regret(each), belief.information_gain(each)] for each in policies])

    proposals = np.array(
        [tm.minimize_information_ratio(*worth(each).T).probabilities for each in classes.values()]
    )
    top = tm.minimize_information_ratio(*(proposals @ worth(family)).T).probabilities
    agent = tm.agents.HierarchicalIDPS(candidates=policies, rollouts=None)
    agent.reset(family, 0)
    agent.act(0)
    assert agent.action_probabilities == pytest.approx((top @ proposals).reshape(2, 3).sum(axis=0))


def test_reports_show_both_levels():
    family = tm.scenarios.hierarchical_dosing(k2=[5, 50], k=[0.5, 1, 5])
    agents = {
        "two levels": tm.agents.HierarchicalIDPS(replan="episode"),
        "thompson": tm.agents.ThompsonSampling(),
    }
    report = tm.compare(family, agents, episodes=2, runs=10, measures=[tm.Cost()])
    own, whole = report.posterior["thompson"], report.class_posterior["thompson"]
    assert (whole >= own - 1e-12).all()
    assert report.summary().loc["thompson", "class_posterior"] == pytest.approx(whole[:, -1].mean())
    assert list(report.measures) == ["cost"]
    assert report.plot().axes[2].get_ylabel() == "posterior of the true class"
    plt.close("all")


def test_the_dosing_laws():
    family = tm.scenarios.hierarchical_dosing()
    levels, row = np.array(family.states), family.states.index(2.0) * 11 + 4
    assert (len(family), len(levels), family.class_probabilities.tolist()) == (
        20,
        41,
        pytest.approx([0.5, 0.5]),
    )
    for label, change in (
        (("michaelis-menten", 10), np.log(10 / 18.5)),
        (("power", 1.5), -1.5 * np.log(5)),
    ):
        model = family.models[family.labels.index(label)]
        assert model.transition_matrix().toarray()[row] @ levels == pytest.approx(2 + change)
        assert model.rewards.ravel()[row] == pytest.approx(-np.exp(2) - 4 * 0.0285)


def test_a_flat_family_has_no_classes():
    with pytest.raises(tm.AgentError, match=r"ModelFamily\.hierarchical"):
        tm.compare(coins(0.1, 0.9), {"agent": tm.agents.HierarchicalIDPS()})
    with pytest.raises(tm.ModelError, match="mapping from each class"):
        tm.ModelFamily.hierarchical([coins(0.5)])
