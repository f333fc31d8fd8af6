import pickle

import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

import thermo_mdp as tm
from learning_reference import EPISODIC_NAMES, Hypotheses, episodic

SEEDS = range(12)


def coin(p, **options):
    return tm.MDP([[[1 - p, p]]] * 2, **{"rewards": [0, 1], "horizon": 4, **options})


@pytest.mark.parametrize("seed", SEEDS)
def test_regret_and_gain_match_enumeration(seed):
    case = Hypotheses.random(seed)
    family, policy = case.family(), case.random_policy(seed)
    assert family.regret(policy) == pytest.approx(case.regret(policy), abs=1e-12)
    gain = family.information_gain(policy)
    assert (gain.exact, gain.standard_error) == (True, 0)
    assert gain == pytest.approx(case.gain(policy), abs=1e-12)
    tail = {"state": 1, "stage": 1}
    assert family.regret(policy, **tail) == pytest.approx(case.regret(policy, [0, 1, 0], 1))
    assert family.information_gain(policy, **tail) == pytest.approx(case.gain(policy, [0, 1, 0], 1))


@pytest.mark.parametrize("members", [3, 60])
def test_sampled_gain_is_unbiased_and_knows_its_error(members):
    scores = []
    for seed in range(40):
        case = Hypotheses.random(seed, members=members)
        family, policy = case.family(), case.random_policy(seed)
        sampled = family.information_gain(policy, rollouts=1024, seed=seed)
        assert not sampled.exact
        scores.append((sampled - family.information_gain(policy)) / sampled.standard_error)
    assert abs(np.mean(scores)) < 0.5
    assert 0.7 < np.std(scores) < 1.4


def test_the_error_allows_for_evidence_too_rare_to_be_drawn():
    rows = [[[[0.5 - rare / 2, 0.5 - rare / 2, rare]]] * 3 for rare in (0, 1e-6)]
    family = tm.ModelFamily([tm.MDP(each, rewards=[0, 0, 0], horizon=30) for each in rows])
    gain = family.information_gain([0, 0, 0])
    assert abs(gain - 15e-6 * np.log(2)) < 2 * gain.standard_error < 1e-3


def test_wide_rows_are_sampled_rightly():
    family, policy = tm.scenarios.auction(horizon=3), np.zeros(11, int)
    sampled = family.information_gain(policy, rollouts=20_000)
    assert abs(sampled - family.information_gain(policy, exact=True)) < 4 * sampled.standard_error


def test_a_long_gain_is_sampled_or_refused():
    family, policy = tm.ModelFamily([coin(p, horizon=3000) for p in (0.2, 0.6)]), np.zeros(2, int)
    assert family.information_gain(policy) == pytest.approx(np.log(2))
    with pytest.raises(tm.TooLargeError, match="exact=True"):
        family.information_gain(policy, exact=True)


def test_a_mixture_averages_its_parts():
    family = tm.scenarios.chain(horizon=5)
    parts = [tm.Policy.deterministic(np.full(5, action), 2) for action in (0, 1)]
    mixture = tm.MixturePolicy(parts, [0.3, 0.7])
    skewed = family.update(0, 0, 1)
    for measure in (skewed.regret, skewed.information_gain):
        assert measure(mixture) == pytest.approx(0.3 * measure(parts[0]) + 0.7 * measure(parts[1]))


@pytest.mark.parametrize("name", EPISODIC_NAMES)
def test_published_models(name):
    family, data = episodic(name)
    regret = [family.regret(np.array(policy)) for policy in data["policies"]]
    gain = [family.information_gain(np.array(policy)) for policy in data["policies"]]
    assert regret == pytest.approx(data["regret"], abs=1e-9, rel=0)
    assert gain == pytest.approx(data["gain"], abs=1e-9, rel=0)
    assert tm.minimize_information_ratio(regret, gain).ratio == pytest.approx(data["ratio"], 1e-7)


@pytest.mark.parametrize("seed", SEEDS)
def test_bayes_rule_and_the_mean_model(seed):
    case = Hypotheses.random(seed)
    family = case.family()
    posterior = family.update(0, 1, 0, stage=2).update(0, 0, 0, stage=1)
    joint = case.prior * case.chances[:, 2, 0, 1, 0] * case.chances[:, 1, 0, 0, 0]
    assert posterior.probabilities == pytest.approx(joint / joint.sum())
    assert family.probabilities == pytest.approx(case.prior)
    mean, weights = posterior.mean_model(), posterior.probabilities
    for stage in range(case.horizon):
        matrices = [each.transition_matrix(stage).toarray() for each in family.models]
        assert mean.transition_matrix(stage).toarray() == pytest.approx(
            np.tensordot(weights, matrices, 1)
        )
    assert mean.rewards == pytest.approx(
        np.tensordot(weights, [each.rewards for each in family.models], 1)
    )
    assert mean.terminal_values == pytest.approx(weights @ case.final)


def test_members_may_be_given_costs_or_rewards():
    family = tm.ModelFamily([coin(0.5), coin(0.5, rewards=None, costs=[0, 3])])
    assert family.mean_model().rewards.ravel().tolist() == [0, -1]


def test_a_long_run_loses_no_member():
    belief = tm.ModelFamily([coin(0.1), coin(0.9)])
    for outcome in [0] * 50_000 + [1] * 50_000:
        belief = belief.update(0, 0, outcome)
    assert belief.probabilities == pytest.approx([0.5, 0.5], abs=1e-6)


def test_impossible_data_names_the_step():
    belief = tm.ModelFamily([coin(0), coin(1)]).update(0, 0, 0)
    with pytest.raises(
        tm.ImpossibleDataError, match="Step 2 went from state 0, action 0 to state 1"
    ):
        belief.update(0, 0, 1)
    assert belief.probabilities.tolist() == [1, 0]


def test_labels_and_priors():
    models = {"fair": coin(0.5), "bent": coin(0.9)}
    for prior in ({"bent": 0.75, "fair": 0.25}, pd.Series({"bent": 0.75, "fair": 0.25})):
        family = pickle.loads(pickle.dumps(tm.ModelFamily(models, prior)))
        assert (family.labels, family.probabilities.tolist()) == (("fair", "bent"), [0.25, 0.75])
    rng = np.random.default_rng(0)
    assert np.mean([family.sample(rng) is family.models[1] for _ in range(2000)]) == pytest.approx(
        0.75, abs=0.03
    )


def test_from_a_function():
    grid = {"p": np.array([0.2, 0.6]), "prize": [1, 3]}
    family = tm.ModelFamily.from_function(
        lambda p, prize: coin(p, rewards=[0, prize]), grid, prior=lambda p, prize: prize
    )
    assert family.probabilities == pytest.approx(np.array([1, 3, 1, 3]) / 8)
    assert family.models[family.labels.index((0.6, 3))].rewards.max() == 3
    with pytest.raises(tm.ModelError, match=r"Member 1\.5: .*negative"):
        tm.ModelFamily.from_function(coin, [0.5, 1.5])
    with pytest.raises(tm.TooLargeError):
        tm.ModelFamily.from_function(coin, {name: range(100) for name in "abcd"})


def outcomes(following):
    return tm.MDP.from_outcomes([[[0.5, 0.5]]] * 2, [[following]] * 2, rewards=[0, 1], horizon=4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "one or more"),
        (([coin(0.5), "text"],), "member 1 must be an MDP"),
        (([coin(0.5), coin(0.5, horizon=5)],), "member 1 differs from member 0 in its horizon"),
        (([coin(0.5), coin(0.5, initial=0)],), "initial"),
        (([coin(0.5), coin(0.5, terminal_states=[1])],), "terminal states"),
        (([coin(0.5), outcomes([0, 1])],), "number of outcomes"),
        (([outcomes([1, 0]), outcomes([0, 1])],), "leads to another state in member 1"),
        (([coin(0.5)] * 2, [0.5, 0.4]), "prior sum to 0.9"),
        (([coin(0.5)] * 2, [1]), "each of the 2 members"),
        (([coin(0.5)] * 2, None, "aa"), "labels= repeats"),
    ],
)
def test_bad_families(arguments, message):
    with pytest.raises(tm.ModelError, match=message):
        tm.ModelFamily(*arguments)


def test_without_a_horizon_it_is_still_a_belief():
    family = tm.ModelFamily([coin(p, horizon=None, discount=0.5) for p in (0.2, 0.6)])
    result = tm.Problem(family.update(0, 0, 1), tm.Maximize(tm.Reward())).solve()
    assert result.values == pytest.approx([0.5, 1.5])
    with pytest.raises(tm.ModelError, match="horizon="):
        family.regret([0, 0])


def test_a_family_that_varies_with_time_needs_the_stage():
    with pytest.raises(tm.ModelError, match="stage="):
        Hypotheses.random(2).family().update(0, 0, 0)


SCENARIOS = "chain chain_with_jump auction dosing reveal overpriced corridor gate blind"


@pytest.mark.parametrize("name", SCENARIOS.split())
def test_scenarios_are_valid_environments(name):
    check_env(getattr(tm.scenarios, name)().to_gymnasium(), skip_render_check=True)


def test_a_plain_model_is_a_valid_environment():
    check_env(tm.scenarios.grid(4).to_gymnasium(), skip_render_check=True)


@pytest.mark.parametrize("seed", range(6))
def test_an_environment_pays_the_policys_value(seed):
    case = Hypotheses.random(seed)
    family, policy = case.family(), tm.Policy(case.random_policy(seed))
    env, rng, totals = family.to_gymnasium(truth=1), np.random.default_rng(0), np.zeros(1500)
    for episode in range(len(totals)):
        (state, info), is_over = env.reset(seed=episode), False
        while not is_over:
            stage = info["stage"]
            state, reward, ended, cut, info = env.step(policy.act(state, stage, seed=rng))
            totals[episode] += case.discount**stage * reward
            is_over = ended or cut
    value = tm.evaluate(family.models[1], {"own": policy}).reward["own"]
    assert abs(totals.mean() - value) < 4 * totals.std() / len(totals) ** 0.5


def test_an_environment_pays_by_the_next_state_and_keeps_its_truth():
    env, paid, truths = tm.scenarios.chain().to_gymnasium(), set(), set()
    env.reset(seed=0)
    for _ in range(10):
        env.reset()
        truths.add(env.truth)
        paid |= {env.step(0)[1] for _ in range(50)}
    assert len(truths) == 1
    assert np.round(sorted(paid), 12).tolist() in ([0, 2], [0, 2, 10])
