"""Bandits, with and without contexts."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import rel_entr, softmax
from scipy.stats import multivariate_normal

import thermo_mdp as tm

AGENTS = {"ids": tm.agents.IDS(), "thompson": tm.agents.ThompsonSampling()}


def chances(agent, belief):
    agent.reset(belief, 0)
    agent.act()
    return agent.action_probabilities


def by_definition(samples, is_binary):
    best, means = samples.argmax(axis=1), samples.mean(axis=0)
    gain = np.zeros(len(means))
    for arm in np.unique(best):
        given = samples[best == arm].mean(axis=0)
        own = (
            rel_entr(given, means) + rel_entr(1 - given, 1 - means)
            if is_binary
            else (given - means) ** 2
        )
        gain += np.mean(best == arm) * own
    return samples.max(axis=1).mean() - means, gain


@pytest.mark.parametrize("form", ["information", "variance"])
def test_the_mixture_from_samples(form):
    samples = np.random.default_rng(0).beta([70, 1, 3], [30, 1, 2], (4, 500, 3))
    expected = tm.minimize_information_ratio(
        *by_definition(samples.reshape(-1, 3), form == "information")
    )
    found = tm.ids_distribution(samples, form=form)
    assert (*found.probabilities, found.ratio) == pytest.approx(
        (*expected.probabilities, expected.ratio)
    )


@pytest.mark.parametrize(
    "belief",
    [
        tm.BernoulliBandit([70, 1], [30, 1]),
        tm.BernoulliBandit([40, 2, 0.5], [20, 3, 0.5]),
        tm.BernoulliBandit([300_000, 2800], [9_700_000, 95_200]),
        tm.BernoulliBandit([100, 1], [1e6, 2e4]),
        tm.GaussianBandit([1, 0, 0.5], [0.1, 1, 0.3]),
        tm.GaussianBandit([1e6 + 1, 1e6], [1e-5, 1]),
    ],
)
def test_quadrature_against_sampling(belief):
    form = "information" if belief.is_binary else "variance"
    expected = tm.ids_distribution(belief.sample(0, 1_000_000), form=form).probabilities
    assert chances(tm.agents.IDS(), belief) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(
    "prior", [tm.BernoulliBandit([1, 0.5, 0.001], 1), tm.GaussianBandit([0, 0, 0])]
)
def test_a_long_run_decides_as_a_fresh_agent_would(prior):
    agent, rng, means = tm.agents.IDS(), np.random.default_rng(0), [0.5, 0.48, 0.4]
    agent.reset(prior, 0)
    for step in range(3000):
        advised = agent.act()
        arm = advised if step % 50 else step // 50 % 3
        if step % 300 == 0:
            assert agent.action_probabilities == pytest.approx(
                chances(tm.agents.IDS(), agent.belief), abs=0.02
            )
        agent.observe(
            rng.random() < means[arm] if prior.is_binary else rng.normal(means[arm]), action=arm
        )


def test_the_linear_posterior_and_its_information():
    rng = np.random.default_rng(0)
    features, offsets, root = rng.normal(size=(5, 3)), rng.normal(size=5), rng.normal(size=(3, 3))
    prior = belief = tm.LinearBandit(features, [1, 0, 0], root @ root.T, noise=0.5, offsets=offsets)
    arms, rewards = rng.integers(5, size=9), rng.normal(size=9)
    for step in zip(arms, rewards, strict=True):
        before, belief = belief, belief.update(*step)
    precision = np.linalg.inv(prior.covariance)
    covariance = np.linalg.inv(precision + 4 * features[arms].T @ features[arms])
    assert belief.covariance == pytest.approx(covariance)
    assert belief.mean == pytest.approx(
        covariance @ (precision[0] + 4 * (rewards - offsets[arms]) @ features[arms])
    )
    shift, ratio = belief.mean - before.mean, np.linalg.solve(before.covariance, covariance)
    divergence = (
        np.trace(ratio)
        - 3
        - np.linalg.slogdet(ratio)[1]
        + shift @ np.linalg.solve(before.covariance, shift)
    )
    assert prior._information(arms, rewards)[-1] == pytest.approx(divergence / 2)


@pytest.mark.parametrize("seed", range(3))
def test_the_sparse_posterior_against_every_support(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(4, 5)) + rng.normal(size=(4, 1))
    rewards = features @ [2, 0, 0, -1, 0]
    belief = tm.SparseLinearBandit(features, 0.3, 1.5, noise=0.4)
    for arm, reward in enumerate(rewards):
        belief = belief.update(arm, reward)
    supports, logs, means = np.array(list(itertools.product([0, 1], repeat=5))), [], []
    for support in supports:
        covariance = 1.5**2 * (features * support) @ features.T + 0.16 * np.eye(4)
        logs.append(
            multivariate_normal.logpdf(rewards, cov=covariance) + support.sum() * np.log(0.3 / 0.7)
        )
        means.append(1.5**2 * support * (np.linalg.solve(covariance, rewards) @ features))
    samples = belief.sample_weights(0, 200_000)
    shares = np.bincount((samples != 0) @ 2 ** np.arange(4, -1, -1), minlength=32) / len(samples)
    assert shares == pytest.approx(softmax(logs), abs=0.02)
    assert samples.mean(axis=0) == pytest.approx(softmax(logs) @ means, abs=0.04)


def test_the_sparse_sampler_leaves_large_supports_that_fit_the_data():
    belief, rng = tm.scenarios.sparse_bandit(noise=0.1), np.random.default_rng(0)
    means = belief.features[:, :3] @ [2, -1.2, 1] + belief.offsets
    for arm in range(120, 145):
        belief = belief.update(arm, means[arm] + 0.1 * rng.normal())
    assert all(belief.sample_weights(seed)[0, :3].all() for seed in range(30))


def test_a_wide_and_hopeless_arm_changes_nothing():
    narrow = tm.GaussianBandit([0.1, 0], [0.01, 0.3], noise=0.3)
    wide = tm.GaussianBandit([0.1, 0, -5000], [0.01, 0.3, 1000], noise=0.3)
    expected = [*chances(tm.agents.IDS(), narrow), 0]
    assert chances(tm.agents.IDS(), wide) == pytest.approx(expected, abs=0.01)


def test_extreme_scales_and_rounded_covariances():
    vague = tm.compare(tm.GaussianBandit([0, 0], 1e8), AGENTS, episodes=3, runs=2)
    assert vague.to_frame()["information"].max() == pytest.approx(np.log(1e8), abs=3)
    precision = np.linalg.inv(0.7 ** abs(np.subtract.outer(range(6), range(6))))
    assert tm.LinearBandit(np.eye(6), covariance=precision).covariance == pytest.approx(precision)
    large = tm.SparseLinearBandit([[1e5, 2e5, 3e5]], 0.3, slab=1e3, noise=0.1).update(0, 1.0)
    assert large.sample(0) == pytest.approx([1], abs=1)


@pytest.mark.parametrize("units", [[1e4, 1, 0.1], [1, 1e3, 1e-3]])
def test_explorability_in_mixed_units(units):
    found = tm.explorability(np.diag(units))
    assert found.value == pytest.approx(1 / np.sum(np.power(units, -2.0)), rel=1e-5)
    assert found.gap < 1e-4 * found.value


def test_explorability():
    corners = list(itertools.product([-1, 1], repeat=5))
    for features, value in (
        (np.eye(6), 1 / 6),
        (corners, 1),
        (np.diag([1, 2]), 0.8),
        ([[1, 1]], 0),
    ):
        found = tm.explorability(features)
        assert (found.value, found.gap) == pytest.approx((value, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("bandit", "pulls", "listed"),
    [
        (tm.scenarios.bernoulli_bandit(), 1000, {"thompson": 28.2, "ids": 19.0}),
        (tm.scenarios.gaussian_bandit(), 1000, {"thompson": 67.9}),
        (tm.scenarios.linear_bandit(), 250, {"thompson": 38.0}),
    ],
)
def test_the_bandit_table(bandit, pulls, listed):
    table = tm.compare(bandit, AGENTS, episodes=pulls, runs=80).summary()
    for name, regret in listed.items():
        assert abs(table["regret"][name] - regret) <= 4 * table["regret_se"][name]
    assert table["regret"]["ids"] < table["regret"]["thompson"]


def test_ids_buys_costly_probes_when_pulls_are_few():
    bandit = tm.scenarios.sparse_bandit(features=30, probes=30)
    agents = {
        "ids": tm.agents.IDS(samples=200),
        "ucb": tm.agents.UCB(),
        "thompson": AGENTS["thompson"],
    }
    assert tm.compare(bandit, agents, episodes=50, runs=20).summary()["regret"].idxmin() == "ids"


def test_the_pairing_contract_and_a_users_agent():
    class Second:
        def reset(self, belief, rng):
            self.arm = belief.actions[1]

        def act(self, state, stage):
            return self.arm

        def observe(self, outcome):
            assert outcome in (0, 1)

    bandit = tm.BernoulliBandit([1, 1], 1, actions=["old", "new"])
    agents = {
        "mine": Second(),
        "oracle": tm.agents.Oracle(),
        "greedy": tm.agents.Greedy(),
        **AGENTS,
    }
    report = tm.compare(bandit, agents, episodes=30, runs=6, truth=[0.2, 0.7])
    assert report.reward["mine"].tolist() == report.reward["oracle"].tolist()
    assert report.information["mine"][:, 0] == pytest.approx(np.log(2) - 0.5)
    alone = tm.compare(
        bandit, {"ids": AGENTS["ids"]}, episodes=30, runs=6, truth=[0.2, 0.7], n_jobs=2
    )
    assert alone.regret["ids"].tolist() == report.regret["ids"].tolist()


def test_conditional_ids_explores_too_little_or_too_much():
    agents = {"conditional": tm.agents.ConditionalIDS(), "contextual": tm.agents.ContextualIDS()}

    def regrets(family, rounds, runs):
        return tm.compare(family, agents, episodes=rounds, runs=runs).summary()["regret"]

    for arms in (16, 48):
        found = regrets(tm.scenarios.under_exploration(arms=arms), 3 * arms, 48)
        assert found["conditional"] == pytest.approx((arms - 1) / 2, rel=0.1)
        assert found["contextual"] < 2.7
    found = regrets(tm.scenarios.over_exploration(arms=100), 12, 300)
    assert found["contextual"] == pytest.approx(0.1, abs=0.04)
    assert found["conditional"] > 1.5 * found["contextual"]


def test_bounds_on_a_regret_plot():
    family = tm.scenarios.reveal()
    report = tm.compare(family, {"idps": tm.agents.IDPS()}, episodes=3, runs=10)
    ax = report.plot_regret(
        bounds={"$bound": lambda n: tm.bounds.generic(n, 1 / np.log(10), np.log(10))}
    )
    assert ax.lines[-1].get_ydata() == pytest.approx(np.sqrt([1, 2, 3]))
    assert ax.get_legend().get_texts()[-1].get_text() == "$bound"
    plt.close("all")
    printed = (3 * 0.5 + 1) * (6 * np.log(6) / 2) ** 0.5
    bounds = (
        tm.bounds.flat(5, 6, 0.25),
        tm.bounds.hierarchical(5, [2, 6], 0.25),
        tm.bounds.partially_observed(5, 2, 3, 0.25),
    )
    assert bounds == pytest.approx([printed] * 3)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: tm.BernoulliBandit([1, 0], 1), r"successes\[1\] is 0"),
        (lambda: tm.GaussianBandit([0, 0], [1, 1, 1]), "must list 2 numbers"),
        (lambda: tm.LinearBandit(np.eye(2), 0, [[1, 2], [2, 1]]), "negative eigenvalue"),
        (lambda: tm.BernoulliBandit([1], 1).update(0, 0.5), "pays 0 or 1"),
        (lambda: tm.GaussianBandit([1]).update(0, np.nan), "finite"),
        (lambda: tm.ids_distribution([[2, 1]], form="information"), "from 0 to 1"),
        (
            lambda: chances(tm.agents.IDS(form="information"), tm.GaussianBandit([0])),
            "no closed form",
        ),
        (lambda: chances(tm.agents.IDPS(), tm.GaussianBandit([0])), "It is for a ModelFamily"),
        (lambda: chances(tm.agents.IDS(), tm.scenarios.chain()), "use IDPS"),
        (lambda: chances(tm.agents.ContextualIDS(), tm.scenarios.chain()), "horizon=1"),
    ],
)
def test_bad_input(attempt, cause):
    with pytest.raises(tm.ModelError, match=cause):
        attempt()
