"""Families of POMDPs, against enumeration and against the same families with the state in view."""

import itertools

import numpy as np
import pytest
from scipy.special import rel_entr

import thermo_mdp as tm
from hidden_reference import Dense, showing, tiger

AGENTS = {
    "idps": tm.agents.IDPS(),
    "episode": tm.agents.IDPS(replan="episode"),
    "step": tm.agents.IDPS(lookahead=1),
    "adaptive": tm.agents.AdaptiveIDPS(),
    "thompson": tm.agents.ThompsonSampling(),
    "greedy": tm.agents.Greedy(),
}
PRIOR = np.array([0.5, 0.3, 0.2])
TIGERS = tm.ModelFamily.from_function(lambda own: tiger(own, horizon=6), [0.05, 0.95])


def random_family(seed):
    cases = [Dense.random([seed, member]) for member in range(3)]
    return cases, tm.ModelFamily([each.model(horizon=3, discount=0.9) for each in cases], PRIOR)


@pytest.mark.parametrize("seed", range(4))
def test_filters_and_gain_against_enumeration(seed):
    (cases, family), actions, likelihoods = random_family(seed), [0, 1, 1], []
    for seen in itertools.product(range(2), repeat=3):
        joint = np.array([each.joint(actions, seen) for each in cases])
        likelihoods.append(joint.sum(axis=1))
        if total := PRIOR @ likelihoods[-1]:
            belief = family
            for step in zip(actions, seen, strict=True):
                belief = belief.update(*step)
            found = belief.probabilities[:, None] * belief.filters
            assert found == pytest.approx(PRIOR[:, None] * joint / total)
    likelihoods = np.array(likelihoods)
    gain = (rel_entr(likelihoods, (likelihoods @ PRIOR)[:, None]) @ PRIOR).sum()
    assert family.information_gain(actions, exact=True) == pytest.approx(gain)
    sampled = family.information_gain(actions, rollouts=2000)
    assert abs(sampled - gain) <= 4 * sampled.standard_error + 1e-12


@pytest.mark.parametrize("seed", range(3))
def test_regret_against_enumeration(seed):
    cases, family = random_family(seed)
    best = np.array([each.value(each.initial, 3, 0.9) for each in cases])
    own = np.array([each.value(each.initial, 3, 0.9, lambda *_: 1) for each in cases])
    assert family.regret([1, 1, 1]) == pytest.approx(PRIOR @ (best - own), abs=1e-4)
    policy = tm.Problem(family.models[0], tm.Maximize(tm.Reward())).solve()
    report = tm.compare(family, {"first": policy, "oracle": tm.agents.Oracle()}, runs=300)
    summary = report.summary().loc["first"]
    assert abs(summary["regret"] - family.regret(policy)) <= 4 * summary["regret_se"] + 1e-4
    assert (
        abs(summary["information"] - family.information_gain(policy))
        <= 4 * summary["information_se"]
    )
    assert abs(report.reward["oracle"].mean() - PRIOR @ best) < 0.35
    assert not report.regret["oracle"].any()


def small_family(seed):
    rng = np.random.default_rng(seed)
    rewards = rng.random((3, 2))
    return tm.ModelFamily(
        tm.MDP(rng.dirichlet([1] * 3, (3, 2)), rewards=rewards, initial=0, horizon=4)
        for _ in range(3)
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "make",
    [
        tm.agents.Greedy,
        tm.agents.ThompsonSampling,
        lambda: tm.agents.IDPS(rollouts=None),
        lambda: tm.agents.IDPS(lookahead=1),
        lambda: tm.agents.AdaptiveIDPS(rollouts=None, candidates="optimal"),
    ],
)
def test_with_the_state_in_view_agents_decide_as_on_the_mdps(make, seed):
    plain, hidden, family = make(), make(), small_family(seed)
    plain.reset(family, 0)
    hidden.reset(tm.ModelFamily(map(showing, family.models)), 0)
    for stage, (state, following) in enumerate(itertools.pairwise([0, 1, 2, 2, 0])):
        action = plain.act(state, stage)
        hidden.act(None, stage)
        assert hidden.action_probabilities == pytest.approx(plain.action_probabilities, abs=1e-3)
        plain.observe(following)
        hidden.observe(following, action=action)
        assert hidden.belief.probabilities == pytest.approx(plain.belief.probabilities)


def test_directed_agents_pay_to_calibrate_a_sensor():
    """A hint may be reversed. Only a test, which never pays, shows which way it reads."""

    def build(flip):
        hints = np.eye(2)[::-1] if flip else np.eye(2)
        moves = [np.full((2, 2), 0.5), np.full((2, 2), 0.5), [[1, 0], [1, 0]]]
        rewards = [[1, 0, -0.2], [0, 1, -0.2]]
        return tm.POMDP(moves, hints, rewards=rewards, horizon=8, layout="action-first")

    report = tm.compare(tm.ModelFamily.from_function(build, [0, 1]), AGENTS, episodes=3, runs=10)
    regret = report.summary()["regret"]
    assert regret[["idps", "adaptive", "step"]].max() < 2.5
    assert regret[["thompson", "greedy"]].min() > 8


def test_numbers_do_not_depend_on_workers_or_on_other_agents():
    together = tm.compare(TIGERS, AGENTS, episodes=2, runs=4, measures=[tm.Entropy()])
    few = {name: AGENTS[name] for name in ("adaptive", "idps")}
    apart = tm.compare(TIGERS, few, episodes=2, runs=4, n_jobs=2)
    for name in few:
        assert apart.regret[name].tolist() == together.regret[name].tolist()
    assert together.measures["entropy"]["thompson"].min() > 0


def test_a_users_agent_sees_only_observations():
    class Listener:
        def reset(self, belief, rng):
            self.last = None

        def act(self, state, stage):
            assert state == (self.last if stage else None)
            return "listen"

        def observe(self, outcome):
            assert outcome in ("growl", "quiet")
            self.last = outcome

    truth = tiger(0.7, horizon=6)
    report = tm.compare(TIGERS, {"mine": Listener()}, episodes=2, runs=200, truth=truth)
    best, summary = tm.Problem(truth, tm.Maximize(tm.Reward())).solve().value, report.summary()
    assert report.reward["mine"] == pytest.approx(-6)
    assert abs(summary["regret"].item() - 2 * (best + 6)) <= 4 * summary["regret_se"].item() + 1e-9
    assert np.isnan(report.posterior["mine"]).all()
    assert tm.compare(
        TIGERS, {"mine": Listener()}, runs=1, truth=tiger(0.95, horizon=6)
    ).truths == (0.95,)


def test_what_cannot_be_done():
    for agent, cause in (
        (tm.agents.Planner(tm.Minimize(tm.Cost())), "does not run on a family of POMDPs"),
        (tm.agents.IDPS(candidates="all"), "On a family of POMDPs, candidates= must be"),
    ):
        with pytest.raises(tm.AgentError, match=cause):
            tm.compare(TIGERS, {"agent": agent})
    with pytest.raises(tm.ModelError, match="must be a POMDP"):
        tm.ModelFamily([TIGERS.models[0], TIGERS.models[0].mdp])
    agent, sure = tm.agents.Greedy(), tm.ModelFamily([tiger(1.0, horizon=3)])
    agent.reset(sure)
    with pytest.raises(tm.ModelError, match="no step can be skipped"):
        agent.act(None, 1)
    with pytest.raises(tm.ImpossibleDataError, match="Step 2"):
        sure.update("listen", "growl").update("listen", "quiet")


def test_the_dosing_scores():
    family = tm.scenarios.partially_observed_dosing("observations")
    assert family.labels == ((0.7, 0.05), (0.7, 0.25), (0.7, 0.45))
    rng, (disease, effect, dose) = np.random.default_rng(0), (5, 1, 3)
    scores = (
        (rng.normal([disease - 0.45 * dose, effect + 0.45 * dose], size=(200_000, 2)))
        .round()
        .clip(0, 6)
    )
    shares = np.bincount((scores @ [7, 1]).astype(int), minlength=49) / len(scores)
    row = family.models[2].emission_matrix().toarray()[(7 * disease + effect) * 4 + dose]
    assert row == pytest.approx(shares, abs=0.003)
    assert len(tm.scenarios.partially_observed_dosing()) == 81


def coins():
    def coin(error):
        sensor = [[1 - error, error], [error, 1 - error]]
        return tm.POMDP([[[1, 0]], [[0, 1]]], sensor, rewards=[0, 1], horizon=4)

    return tm.ModelFamily.from_function(coin, [0.1, 0.4])


def test_a_hierarchy_continues_its_classes_episode():
    begun = coins().update(0, 1).update(0, 1)
    joined = tm.ModelFamily.hierarchical({"only": begun}).update(0, 1)
    assert joined.probabilities == pytest.approx(begun.update(0, 1).probabilities)
    with pytest.raises(tm.ModelError, match="different steps"):
        tm.ModelFamily.hierarchical({"begun": begun, "fresh": coins()})


def test_what_would_see_the_state_is_refused():
    family = coins()
    with pytest.raises(tm.ModelError, match="not of POMDPs"):
        tm.agents.BayesOptimal().regret(family)
    with pytest.raises(tm.ModelError, match="acts on states"):
        family.regret(tm.Problem(family.models[0].mdp, tm.Minimize(tm.Cost())).solve())
    with pytest.raises(tm.ModelError, match="no frontier"):
        tm.frontier(family.models[0], tm.Cost(), tm.PolicyKL(), betas=[1])
