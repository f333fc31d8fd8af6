import numpy as np
import pytest

import thermo_mdp as tm
from learning_reference import Hypotheses
from thermo_mdp.agents import CertaintyEquivalent, Planner, ThompsonSampling

PLAIN = tm.Maximize(tm.Reward())


@pytest.mark.parametrize("replan", ["step", "episode"])
@pytest.mark.parametrize("seed", range(3))
def test_the_plain_program_is_certainty_equivalence(seed, replan):
    agents = {"planner": Planner(PLAIN, replan=replan), "own": CertaintyEquivalent(replan=replan)}
    report = tm.compare(Hypotheses.random(seed).family(), agents, runs=20, episodes=3)
    assert report.regret["planner"] == pytest.approx(report.regret["own"])
    assert report.regret["own"].any()


def test_planning_on_a_sample_is_thompson_sampling():
    agents = {"planner": Planner(PLAIN, model="sample"), "own": ThompsonSampling(replan="episode")}
    report = tm.compare(tm.scenarios.reveal(arms=4), agents, runs=400, episodes=4)
    assert not report.difference("planner", "own", level=0.999).significant
    assert report.summary().regret["planner"] == pytest.approx(30, rel=0.15)


def test_a_budget_holds_in_a_known_model():
    model = tm.scenarios.dosing().models[4]
    planner = Planner(PLAIN, [tm.PolicyKL() <= 2])
    summary = tm.compare(model, {"a": planner}, runs=400, measures=[tm.PolicyKL()]).summary()
    assert abs(summary.policy_kl["a"] - 2) < 4 * summary.policy_kl_se["a"]


@pytest.mark.parametrize("model", ["mean", "sample"])
def test_information_gain_makes_a_planner_probe(model):
    curious = Planner(
        tm.Minimize(tm.Cost() - tm.InformationGain() / 0.5), model=model, replan="step"
    )
    assert (
        tm.compare(tm.scenarios.reveal(), {"a": curious}, runs=10).regret["a"].tolist()
        == [[1]] * 10
    )


def test_kl_control_is_greedy_on_the_linear_values():
    model = tm.scenarios.dosing(horizon=6).models[6]
    agent = Planner.kl_control(2)
    agent.reset(tm.ModelFamily([model]))
    agent.act(42, 0)
    linear = tm.LinearMDP.embed(tm.scenarios.dosing(horizon=5).models[6], beta=2, approximate=True)
    ahead = tm.Problem(linear, tm.Minimize(tm.Cost() + tm.TransitionKL() / 2)).solve().values
    q = model.costs + (model.transition_matrix() @ ahead).reshape(49, 4)
    assert q[np.arange(49), agent.policy.most_likely()[0]] == pytest.approx(q.min(axis=1))


def test_stepwise_planning_is_refused_for_whole_episodes():
    ratio = tm.InformationRatio(40 - tm.Reward(), tm.InformationGain())
    with pytest.raises(tm.ModelError, match="PolicyKL"):
        Planner(PLAIN, [tm.PolicyKL() <= 1], replan="step")
    with pytest.raises(tm.ModelError, match="InformationRatio"):
        Planner(tm.Minimize(ratio), replan="step")
    report = tm.compare(tm.scenarios.dosing(), {"a": Planner(tm.Minimize(ratio))}, runs=2)
    assert report.information["a"].min() > 0


def test_an_infeasible_program_names_the_agent():
    with pytest.raises(tm.AgentError, match=r"'greedy'.*No policy meets Reward\(\) >= 100"):
        tm.compare(tm.scenarios.dosing(), {"greedy": Planner(PLAIN, [tm.Reward() >= 100])})
