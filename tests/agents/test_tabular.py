"""Unknown MDPs: Dirichlet beliefs, and information-directed sampling over whole policies."""

import itertools

import numpy as np
import pytest
from scipy.special import digamma, gammaln

import thermo_mdp as tm


def one_step(*rows, **options):
    """From the first state, each action draws a terminal state with these counts."""
    size = len(rows[0]) + 1
    counts = np.zeros((size, len(rows), size))
    counts[0, :, 1:] = rows
    ends = {"terminal_states": np.arange(size) > 0, "initial": 0, "horizon": 1}
    return tm.DirichletMDP(counts, rewards=np.zeros(size), **ends | options)


@pytest.mark.parametrize(("counts", "gain"), [([1, 1], 0.19314718), ([1, 2, 3], 0.14473760)])
def test_the_information_in_a_step(counts, gain):
    belief, terms = one_step(counts), [tm.InformationGain(), tm.InformationGain(form="variance")]
    found = tm.evaluate(belief.mean_model(), {0: np.zeros(belief.n_states, int)}, terms).iloc[0]
    variance = np.random.default_rng(0).dirichlet(counts, 200_000).var(axis=0).sum()
    assert found.tolist() == [pytest.approx(gain), pytest.approx(variance, rel=0.01)]


def test_two_beta_arms():
    belief = one_step([70, 30], [1, 1], terminal_values=[0, 1, 0])
    policy, ratio = tm.agents.VanillaIDS().plan(belief, best_value=0.74603960)
    assert (policy.probabilities(0)[1], ratio) == pytest.approx((0.17739014, 0.17327723), abs=1e-6)
    regret = belief.regret([0, 0, 0], samples=3000)
    assert abs(regret - 0.04603960) < 4 * regret.standard_error


@pytest.mark.parametrize("discount", [1, 0.6])
@pytest.mark.parametrize("seed", range(4))
def test_vanilla_ids_against_every_policy_and_cvxpy(seed, discount):
    rng = np.random.default_rng(seed)
    counts = rng.exponential(size=(3, 2, 2, 2)) * 10 ** rng.uniform(-1, 2, (3, 2, 2, 1))
    rewards = rng.random((2, 2))
    belief = tm.DirichletMDP(
        counts, rewards=rewards, horizon=3, layout="state-first", discount=discount
    )
    means = counts / counts.sum(axis=3, keepdims=True)
    gains = (
        means
        * (digamma(counts + 1) - digamma(counts.sum(axis=3, keepdims=True) + 1) - np.log(means))
    ).sum(axis=3)
    best = tm.Problem(belief, tm.Maximize(tm.Reward())).solve().value + 0.3

    def worth(policy):
        mass, value, gain = np.full(2, 0.5), 0.0, 0.0
        for stage, table in enumerate(policy):
            occupancy = mass[:, None] * table
            value = value + discount**stage * (occupancy * rewards).sum()
            gain = gain + (occupancy * gains[stage]).sum()
            mass = np.einsum("sa,san->n", occupancy, means[stage])
        return best - value, gain

    every = [
        worth(np.eye(2)[np.reshape(each, (3, 2))]) for each in itertools.product([0, 1], repeat=6)
    ]
    policy, ratio = tm.agents.VanillaIDS().plan(belief, best_value=best)
    regret, gain = worth(np.asarray(policy))
    assert [ratio, regret**2 / gain] == pytest.approx(
        [tm.minimize_information_ratio(*np.transpose(every)).ratio] * 2
    )
    if discount == 1:
        stated = tm.Minimize(tm.InformationRatio(best - tm.Reward(), tm.InformationGain()))
        assert tm.Problem(belief, stated).to_cvxpy()[0].solve(
            "CLARABEL", canon_backend="SCIPY"
        ) == pytest.approx(ratio, rel=1e-4)


def test_updates_and_samples():
    counts = np.array([[[1e-4, 3e-4]], [[0, 2]]])
    shared, apart = (
        tm.DirichletMDP(counts, costs=[0, 1], horizon=2, stages=each)
        for each in ("shared", "independent")
    )
    assert (shared.update(0, 0, 1).counts - counts).round().sum() == 1
    assert np.argwhere(apart.update(0, 0, 1, stage=1).counts != counts).tolist() == [[1, 0, 0, 1]]
    rng = np.random.default_rng(0)
    rows = [apart.sample(rng).transition_matrix(1).toarray() for _ in range(1000)]
    assert np.mean(rows, axis=0) == pytest.approx(np.array([[0.25, 0.75], [0, 1]]), abs=0.05)
    with pytest.raises(tm.ImpossibleDataError, match="count of zero"):
        shared.update(1, 0, 0)
    with pytest.raises(tm.ModelError, match="needs stage="):
        apart.update(0, 0, 1)


def test_an_episodes_information_is_a_dirichlet_divergence():
    belief = tm.DirichletMDP(
        [[[2, 1]], [[1, 1]]], costs=[0, 1], horizon=3, initial=0, stages="shared"
    )
    stays = tm.MDP([[[1, 0]], [[0, 1]]], costs=[0, 1], horizon=3, initial=0)
    report = tm.compare(belief, {"only": np.zeros(2, int)}, runs=1, truth=stays)
    divergence = gammaln(6) - gammaln(5) - gammaln(3) + gammaln(2) + 3 * (digamma(5) - digamma(6))
    assert report.information["only"].item() == pytest.approx(divergence)


def test_bayesian_regret_is_the_beliefs_own():
    belief = tm.DirichletMDP.like(tm.scenarios.river_swim(states=3, horizon=4))
    agents = {"right": tm.agents.FixedPolicy(["right"] * 3), "oracle": tm.agents.Oracle()}
    report, expected = tm.compare(belief, agents, runs=300), belief.regret(["right"] * 3)
    table = report.summary().loc["right"]
    assert abs(table["regret"] - expected) < 4 * np.hypot(
        table["regret_se"], expected.standard_error
    )
    assert not report.regret["oracle"].any()


@pytest.mark.parametrize(
    ("truth", "stages"),
    [(tm.scenarios.river_swim(), "shared"), (tm.scenarios.deep_sea(depth=3), "independent")],
)
def test_the_agents_learn(truth, stages):
    agents = {
        "vanilla": tm.agents.VanillaIDS(samples=8),
        "kl": tm.agents.RegularizedIDS(0.5),
        "variance": tm.agents.RegularizedIDS(form="variance"),
        "posterior sampling": tm.agents.ThompsonSampling(),
        "soft": tm.agents.Planner(tm.Minimize(tm.Cost() + tm.PolicyKL() / 200), model="sample"),
    }
    belief = tm.DirichletMDP.like(truth, stages=stages)
    report = tm.compare(belief, agents, episodes=60, runs=3, truth=truth, measures=[tm.Entropy()])
    best = tm.Problem(truth, tm.Maximize(tm.Reward())).solve().value
    assert max(each[:, -10:].mean() for each in report.regret.values()) < 0.2 * best
    assert report.measures["entropy"]["soft"].max() > 0 == report.measures["entropy"]["kl"].max()


@pytest.mark.parametrize("epsilon", [0, 0.05, 100])
def test_each_cell_shares_its_members_policies(epsilon):
    family = tm.scenarios.dosing()
    cells = tm.agents.SurrogateIDS(epsilon).partition(family)
    models = dict(zip(family.labels, family.models, strict=True))
    results = {
        label: tm.Problem(model, tm.Maximize(tm.Reward())).solve()
        for label, model in models.items()
    }
    assert sorted(itertools.chain(*cells)) == list(family.labels)
    assert (len(cells) == 1) == (epsilon == 100)
    for cell in cells:
        for label in cell:
            values = tm.evaluate(models[label], {each: results[each] for each in cell})["reward"]
            assert values.min() >= results[label].value - epsilon - 1e-9


def test_surrogate_ids_does_not_pay_for_small_differences():
    """A probe shows the best arm, which is worth much or little."""

    def family(prize):
        def build(best):
            shown = np.eye(2)[[[0, 0, best]]]
            rewards = [[prize * (best == 0), prize * (best == 1), -0.01]]
            return tm.MDP.from_outcomes(shown, np.zeros((1, 3, 2)), rewards=rewards, horizon=1)

        return tm.ModelFamily.from_function(build, [0, 1])

    agents = {"surrogate": tm.agents.SurrogateIDS(0.1)}
    for prize, information in ((0.05, 0), (1, np.log(2))):
        report = tm.compare(family(prize), agents, episodes=10, runs=10)
        assert report.summary()["information"].item() == pytest.approx(information)


def test_payoffs_by_transition_do_not_give_the_kernel_away():
    paid = np.tile([0.0, 1.0], (2, 2, 1))
    model = tm.MDP([[[0.9, 0.1], [0.1, 0.9]]] * 2, rewards=paid, horizon=1, layout="state-first")
    with pytest.raises(tm.ModelError, match="depend on the next state"):
        tm.DirichletMDP.like(model)
    belief = tm.DirichletMDP.like(model, rewards=paid)
    assert tm.Problem(belief, tm.Maximize(tm.Reward())).solve().value == pytest.approx(0.5)


@pytest.mark.parametrize("options", [{}, {"discount": 0.8, "terminal_states": [2]}])
@pytest.mark.parametrize("size", [4, 30])
def test_a_sampled_regret_is_that_of_the_sampled_model(size, options):
    rng = np.random.default_rng(0)
    counts, costs = rng.random((5, size, 3, size)), rng.random((size, 3))
    belief, policy = tm.DirichletMDP(counts, costs=costs, horizon=5, **options), np.ones(size, int)
    table = tm.evaluate(belief.sample(7), {"own": policy, "best": tm.Minimize(tm.Cost())})["cost"]
    assert belief.regret(policy, samples=1, seed=7) == pytest.approx(table["own"] - table["best"])
