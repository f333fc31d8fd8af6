import pytest

import thermo_mdp as tm
from thermo_mdp import agents


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("chain", {0.8: 172.872448}),
        ("chain_with_jump", {(0.6, 0.6): 141.1918, (0.9, 0.4): 175.6706}),
        ("auction", {1: 1.0271, 3: 2.8030, 5: 3.5765, 7: 4.0508, 9: 4.3797, 11: 4.6298}),
        ("dosing", {0.1: 37.3808, 0.5: 36.8414, 0.9: 36.2526}),
        ("gate", {3: 12}),
    ],
)
def test_optimal_values(name, values):
    family = getattr(tm.scenarios, name)()
    for label, value in values.items():
        model = family.models[family.labels.index(label)]
        assert tm.Problem(model, tm.Maximize(tm.Reward())).solve().value == pytest.approx(
            value, abs=5e-5
        )


def test_seeing_only_sales_teaches_less():
    policy = [5] * 11
    gains = [
        tm.scenarios.auction(observe=each, horizon=2).information_gain(policy)
        for each in ("sale", "bids")
    ]
    assert 0 < gains[0] < gains[1]


def test_no_dose_is_given_at_the_printed_cost():
    for model in tm.scenarios.dosing(dose_cost=6).models:
        assert not tm.Problem(model, tm.Maximize(tm.Reward())).solve().policy.most_likely().any()


# Episodes, then the regret of Thompson sampling, greedy, IDPS and one-step IDPS in a prototype.
PROTOTYPE = {
    "chain": (10, 4.57, 3.07, 3.11, 3.07),
    "chain_with_jump": (3, 9.96, 6.58, 6.50, 6.58),
    "auction": (6, 0.0401, 0.0208, 0.0232, 0.0200),
    "dosing": (10, 0.285, 0.159, 0.154, 0.160),
    "reveal": (1, 4.5, 4.5, 1.0, 1.0),
    "overpriced": (1, 4.5, 4.5, 8.0, 4.5),
    "corridor": (10, 23.1, 17.4, 4.75, 17.4),
    "gate": (10, 22.3, 16.2, 1.80, 16.2),
    "blind": (10, 100, 100, 9.9, 10.1),
}


@pytest.mark.parametrize("name", PROTOTYPE)
def test_the_regret_table(name):
    episodes, *expected = PROTOTYPE[name]
    contenders = {
        "thompson": agents.ThompsonSampling(),
        "greedy": agents.Greedy(),
        "idps": agents.IDPS(),
        "one step": agents.IDPS(lookahead=1),
        "adaptive": agents.AdaptiveIDPS(),
    }
    report = tm.compare(getattr(tm.scenarios, name)(), contenders, episodes=episodes, runs=180)
    summary = report.summary()
    for agent, regret in zip(contenders, expected, strict=False):
        assert abs(summary.regret[agent] - regret) <= 3.5 * summary.regret_se[agent] + 0.03 * regret
    assert summary.regret["adaptive"] <= 1.25 * min(expected) + 2 * summary.regret_se["adaptive"]
    assert report.difference("adaptive", "thompson", level=0.99).low <= 0
