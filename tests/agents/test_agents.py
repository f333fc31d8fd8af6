import itertools

import numpy as np
import pytest

import thermo_mdp as tm
from learning_reference import Hypotheses
from thermo_mdp import agents

SEEDS = range(6)


def first_chances(agent, family, state=0, stage=0, seed=0):
    agent.reset(family, seed)
    action = agent.act(state, stage)
    assert agent.action_probabilities[action] > 0
    return agent.action_probabilities


def mixed_by_ratio(case, policies, state, stage, regret=None, stop=None):
    starts = np.arange(len(case.initial)) == state
    regret = regret or [max(case.regret(each, starts, stage), 0) for each in policies]
    gain = [max(case.gain(each, starts, stage, stop), 0) for each in policies]
    shares = tm.minimize_information_ratio(regret, gain).probabilities
    return shares @ np.array(policies)[:, stage, state]


@pytest.mark.parametrize("seed", range(12))
def test_idps_draws_from_the_best_mixture(seed):
    case = Hypotheses.random(seed)
    policies = [case.random_policy(each) for each in range(6)]
    agent = agents.IDPS(candidates=policies, rollouts=None)
    found = first_chances(agent, case.family(), 0, 1)
    assert found == pytest.approx(mixed_by_ratio(case, policies, 0, 1))


@pytest.mark.parametrize("seed", SEEDS)
def test_idps_over_every_policy(seed):
    case = Hypotheses.random(seed, horizon=2)
    options = [np.eye(2)[each] for each in case.allowed] * 2
    policies = [np.reshape(rows, (2, 3, 2)) for rows in itertools.product(*options)]
    found = first_chances(agents.IDPS(candidates="all", rollouts=None), case.family())
    assert found == pytest.approx(mixed_by_ratio(case, policies, 0, 0))


@pytest.mark.parametrize("seed", SEEDS)
def test_baselines_and_one_step_lookahead(seed):
    case = Hypotheses.random(seed, members=5, actions=4)
    family, q = case.family(), case.q()[:, 1, 0]
    one_hot = np.eye(4)
    assert first_chances(agents.Greedy(), family, 0, 1) == pytest.approx(
        one_hot[(case.prior @ q).argmax()]
    )
    assert first_chances(agents.ThompsonSampling(), family, 0, 1) == pytest.approx(
        case.prior @ one_hot[q.argmax(axis=1)]
    )
    mean_optimal = tm.Problem(family, tm.Maximize(tm.Reward())).solve().policy
    assert first_chances(agents.CertaintyEquivalent(), family, 0, 1) == pytest.approx(
        mean_optimal.probabilities(0, 1)
    )
    policies = [np.broadcast_to(each, (3, 3, 4)) for each in one_hot]
    gaps = list(case.prior @ (q.max(axis=1, keepdims=True) - q))
    expected = mixed_by_ratio(case, policies, 0, 1, gaps, stop=2)
    assert first_chances(agents.IDPS(lookahead=1), family, 0, 1) == pytest.approx(expected)


def test_actions_are_drawn_with_the_stated_chances():
    family = tm.scenarios.blind(prior=[0.8, 0.2])
    agent = agents.IDPS(lookahead=1)
    rng = np.random.default_rng(0)
    assert first_chances(agent, family) == pytest.approx([0.75, 0, 0.25])
    agent.reset(family, rng)
    assert np.mean([agent.act(0, 0) == 2 for _ in range(4000)]) == pytest.approx(0.25, abs=0.025)


def test_lookahead_decides_which_probes_are_seen():
    family = tm.scenarios.gate()
    assert first_chances(agents.IDPS(lookahead=2), family, 3)[-1] == 0
    assert first_chances(agents.IDPS(lookahead=3), family, 3)[-1] > 0


@pytest.mark.parametrize("make", [agents.ThompsonSampling, agents.IDPS, agents.CertaintyEquivalent])
def test_an_episodes_plan_ignores_what_it_shows(make):
    regret = tm.compare(tm.scenarios.reveal(), {"a": make(replan="episode")}, runs=40).regret["a"]
    assert set(regret.ravel().round(9)) <= {0, 20}
    assert regret.max() == pytest.approx(20)


@pytest.mark.parametrize("seed", SEEDS)
def test_bayes_optimal_matches_a_search_of_all_histories(seed):
    case = Hypotheses.random(seed, horizon=2)
    family, least = case.family(), case.least_regret(2)
    assert agents.BayesOptimal(2).regret(family) == pytest.approx(least)
    summary = tm.compare(family, {"a": agents.BayesOptimal()}, episodes=2, runs=1000).summary()
    assert abs(summary.regret["a"] - least) <= 4 * summary.regret_se["a"]


def test_bayes_optimal_values_later_episodes():
    family = tm.scenarios.gate(horizon=4, arms=4)
    regret = tm.compare(family, {"a": agents.BayesOptimal()}, episodes=3, runs=4).regret["a"]
    assert regret[:, 0].max() < 1.8
    family = tm.scenarios.blind(horizon=1, accuracy=1)
    planners = {"all": agents.BayesOptimal(), "one": agents.BayesOptimal(1)}
    assert tm.compare(family, planners, episodes=6, runs=4).summary().regret.tolist() == [1, 3]


def test_bayes_optimal_plans_again_off_its_path():
    agent = agents.BayesOptimal()
    agent.reset(tm.scenarios.chain(), 0)
    agent.act(0, 0)
    agent.observe(0, action=0)
    assert agent.act(4, 7) == 1


def test_size_limits():
    family = tm.scenarios.dosing()
    with pytest.raises(tm.TooLargeError, match='candidates="all"'):
        agents.IDPS(candidates="all").reset(family)
    with pytest.raises(tm.TooLargeError, match="episodes="):
        agents.BayesOptimal(10).regret(family)
    with pytest.raises(tm.TooLargeError, match="'exact' failed in run 0"):
        tm.compare(tm.scenarios.auction(), {"exact": agents.IDPS(rollouts=None)})


def test_regrets_need_not_be_stored(monkeypatch):
    def regret():
        contenders = {"a": agents.IDPS(), "b": agents.AdaptiveIDPS()}
        return tm.compare(tm.scenarios.corridor(), contenders, runs=10, episodes=2).scores

    stored = regret()
    monkeypatch.setattr("thermo_mdp.agents.candidates.MOST_STORED_REGRETS", 0)
    assert regret() == pytest.approx(stored)


@pytest.mark.parametrize("probes", range(2, 9))
def test_adaptive_idps_buys_a_probe_only_if_it_is_cheaper(probes):
    report = tm.compare(
        tm.scenarios.overpriced(probes=probes), {"a": agents.AdaptiveIDPS()}, runs=10
    )
    assert report.regret["a"].mean() == pytest.approx(min(probes, 4.5))


@pytest.mark.parametrize("make", [agents.IDPS, agents.AdaptiveIDPS])
def test_free_information_is_taken_for_later_episodes(make):
    family = tm.scenarios.overpriced(arms=25, probes=10, horizon=10)
    assert tm.compare(family, {"a": make()}, runs=25, episodes=3).summary().regret["a"] <= 12


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_adaptive_idps_ignores_the_scale_of_rewards(scale):
    family = tm.scenarios.gate()
    outcomes = [each.outcomes for each in family.models]
    models = [
        tm.MDP.from_outcomes(
            each.probabilities, each.next_states, costs=scale * each.costs, horizon=20, initial=3
        )
        for each in outcomes
    ]
    report = tm.compare(tm.ModelFamily(models), {"a": agents.AdaptiveIDPS()}, runs=10, episodes=2)
    assert report.summary().regret["a"] / scale == pytest.approx(1.8)


def test_adaptive_idps_does_not_pay_for_what_changes_no_decision():
    def build(best, nuisance):
        chances = np.zeros((1, 3, 4))
        chances[0, :2, :2] = [0.6, 0.4]
        chances[0, best, :2] = [0.4, 0.6]
        chances[0, 2, nuisance] = 1
        rewards = np.broadcast_to([[0, 1, 0, 0]] * 2 + [[0] * 4], (1, 3, 4))
        return tm.MDP.from_outcomes(chances, np.zeros((1, 3, 4), int), rewards=rewards, horizon=20)

    family = tm.ModelFamily.from_function(build, {"best": range(2), "nuisance": range(4)})
    probes = tm.Expected([[0, 0, 1]], name="probes")
    report = tm.compare(
        family, {"a": agents.AdaptiveIDPS(), "b": agents.IDPS(lookahead=1)}, measures=[probes]
    )
    assert report.measures["probes"]["a"].sum() == 0 < report.measures["probes"]["b"].sum()


def test_driving_an_agent_by_labels():
    def build(p):
        return tm.MDP(
            [[[1 - p, p], [1, 0]]] * 2,
            rewards=[[0, 0.3], [1, 1.3]],
            horizon=5,
            layout="state-first",
            states=["low", "high"],
            actions=["try", "rest"],
        )

    agent = agents.Greedy()
    with pytest.raises(tm.ModelError, match="reset"):
        agent.act("low", 0)
    agent.reset(tm.ModelFamily.from_function(build, [0.1, 0.9]))
    with pytest.raises(tm.ModelError, match=r"act\(\) before"):
        agent.observe("low")
    assert agent.act("low", 0) == "try"
    with pytest.raises(tm.ImpossibleDataError, match="Step 1"):
        agent.observe("high", action="rest")
    agent.observe("low")
    assert agent.belief.probabilities == pytest.approx([0.9, 0.1])
    assert agent.act("low", 1) == "rest"
    for state, stage in [("middle", 0), ("low", 5)]:
        with pytest.raises(tm.ModelError, match="there is no"):
            agent.act(state, stage)


def test_an_agent_learns_in_an_environment():
    family, agent = tm.scenarios.corridor(), agents.AdaptiveIDPS()
    env = family.to_gymnasium()
    state, info = env.reset(seed=3)
    agent.reset(family, 0)
    for _ in range(3):
        state, _, _, _, info = env.step(agent.act(state, info["stage"]))
        agent.observe(info["outcome"])
    assert agent.belief.probabilities[env.truth] == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: agents.IDPS(replan="never"), "replan"),
        (lambda: agents.IDPS(candidates="best"), "candidates"),
        (lambda: agents.IDPS(candidates=[]), "candidates"),
        (lambda: agents.IDPS(rollouts=0), "rollouts"),
        (lambda: agents.IDPS(lookahead=0.5), "lookahead"),
        (lambda: agents.IDPS(candidates=[[0]]).reset(tm.scenarios.chain()), "Candidate 0"),
        (lambda: agents.Oracle().reset(tm.scenarios.chain()), "true model"),
        (lambda: agents.Greedy().reset(tm.scenarios.grid(2)), "ModelFamily"),
        (lambda: agents.Planner(tm.Cost()), "Minimize"),
        (lambda: agents.Planner(tm.Minimize(tm.Cost()), model="best"), "sample"),
        (lambda: agents.Planner.kl_control(0), "beta"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises(tm.ModelError, match=message):
        make()
