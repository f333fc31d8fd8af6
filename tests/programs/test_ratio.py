import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import thermo_mdp as tm
from learning_reference import Hypotheses, least_ratio_by_pairs
from reference import CRITERIA, METHODS, Case, instance_b


def test_the_worked_example():
    result = tm.minimize_information_ratio([1, 4], [0.01, 1])
    assert result.probabilities == pytest.approx([68 / 99, 31 / 99])
    assert result.ratio == pytest.approx(11.7539, abs=5e-5)


@pytest.mark.parametrize("kind", ["uniform", "ties", "wide", "convex"])
def test_the_search_matches_all_pairs(kind):
    rng = np.random.default_rng(0)
    for _ in range(300):
        regret, gain = rng.random((2, rng.integers(1, 30)))
        if kind == "ties":
            regret, gain = np.ceil(4 * regret), np.floor(4 * gain)
        elif kind == "wide":
            regret, gain = 10 ** (24 * regret - 12), 10 ** (24 * gain - 12)
        elif kind == "convex":
            regret = 0.1 + gain**3
        result = tm.minimize_information_ratio(regret, gain)
        chosen = result.probabilities
        assert result.ratio == pytest.approx(least_ratio_by_pairs(regret, gain), rel=1e-10, abs=0)
        assert np.count_nonzero(chosen) <= 2
        assert (chosen.sum(), chosen @ regret, chosen @ gain) == pytest.approx(
            (1, result.regret, result.gain), rel=1e-10, abs=0
        )


@pytest.mark.parametrize(
    ("regret", "gain", "probabilities", "ratio"),
    [
        ([1, 0], [5, 0], [0, 1], 0),
        ([0, 0], [2, 1], [1, 0], 0),
        ([2, 1, 3], [0, 0, 0], [0, 1, 0], np.inf),
        ([1, 3], [0, 1], [0.5, 0.5], 8),
        ([1, 1], [1, 1], [1, 0], 1),
        ([np.inf, 2], [9, 1], [0, 1], 4),
        ([-1e-17, 1], [0, 1], [1, 0], 0),
    ],
)
def test_corners(regret, gain, probabilities, ratio):
    results = [
        tm.minimize_information_ratio(each(regret), each(gain)) for each in (list, np.atleast_2d)
    ]
    for result in results:
        assert result.ratio == pytest.approx(ratio)
        assert result.probabilities.ravel() == pytest.approx(probabilities)
    if np.isfinite(regret).all():
        term = tm.InformationRatio([np.clip(regret, 0, None)], [gain])
        for method in METHODS:
            result = tm.Problem(tm.MDP.one_step(costs=gain), tm.Minimize(term)).solve(method)
            assert (result.status, result.value) == ("optimal", pytest.approx(ratio, abs=1e-6))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("of_gain", [1e-12, 1, 1e12])
@pytest.mark.parametrize("of_regret", [1e-12, 1, 1e12])
def test_scales(of_regret, of_gain, method):
    term = tm.InformationRatio(of_regret * np.array([[1, 4]]), of_gain * np.array([[0.01, 1]]))
    result = tm.Problem(tm.MDP.one_step(costs=[0, 0]), tm.Minimize(term)).solve(method)
    assert result.value * of_gain / of_regret**2 == pytest.approx(11.7539, rel=1e-5)
    assert result.policy.probabilities(0)[1] == pytest.approx(31 / 99, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_contexts_match_cvxpy(seed):
    rng = np.random.default_rng(seed)
    (regret, gain), contexts = rng.random((2, 6, 5)) ** 2, rng.dirichlet(np.ones(6))
    result = tm.minimize_information_ratio(regret, gain, contexts)
    chosen = cp.Variable((6, 5), nonneg=True)
    means = [contexts @ cp.sum(cp.multiply(chosen, each), axis=1) for each in (regret, gain)]
    best = cp.Problem(cp.Minimize(cp.quad_over_lin(*means)), [chosen.sum(axis=1) == 1])
    assert result.ratio == pytest.approx(best.solve("CLARABEL"), rel=1e-6, abs=1e-7)
    assert result.regret == pytest.approx(contexts @ (result.probabilities * regret).sum(axis=1))


def test_series_are_matched_by_label():
    regret, gain = pd.Series({"a": 1, "b": 4}), pd.Series({"b": 1, "a": 0.01})
    assert tm.minimize_information_ratio(regret, gain).probabilities[1] == pytest.approx(31 / 99)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, -1], [1, 1]), r"regret\[1\] is -1"),
        (([1, 1], [np.nan, 1]), r"gain\[0\] is nan"),
        (([1, 1], [1, np.inf]), r"gain\[1\] is inf"),
        (([1, 1], [1]), "shape"),
        (([], []), "shape"),
        (([np.inf], [1]), "available"),
        (([[1]], [[1]], [0.5]), "sum to 0.5"),
    ],
)
def test_bad_choices(arguments, message):
    with pytest.raises(tm.ModelError, match=message):
        tm.minimize_information_ratio(*arguments)


def statements(case, seed):
    rng, model = np.random.default_rng(seed), case.model()
    regret, gain, wear = (tm.Expected(each) for each in rng.random((3, *case.costs.shape)) ** 2)
    ratio = tm.InformationRatio(regret, gain)
    uniform = case.allowed / case.allowed.sum(axis=1, keepdims=True)
    typical = tm.evaluate(model, {"": uniform}, [wear, ratio, tm.Cost()]).iloc[0].tolist()
    signed = tm.Expected(rng.normal(size=case.costs.shape))
    return model, {
        "alone": (tm.Minimize(ratio), []),
        "scaled": (tm.Maximize(3 - 2 * ratio), []),
        "limited": (tm.Minimize(ratio), [wear <= typical[0]]),
        "held": (tm.Minimize(ratio), [wear == typical[0]]),
        "budget": (tm.Minimize(ratio), [tm.PolicyKL() <= 0.1]),
        "signed": (tm.Minimize(tm.InformationRatio(signed + 0.2, gain + 0.2 * signed + 0.5)), []),
        "beside": (tm.Minimize(ratio + tm.Cost() + 0.1 * tm.PolicyKL()), []),
        "as a limit": (tm.Minimize(tm.Cost()), [ratio <= typical[1]]),
    }


KINDS = ["alone", "scaled", "limited", "held", "budget", "signed", "beside", "as a limit"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(2))
def test_routes_agree_with_plain_cvxpy(seed, criterion, kind):
    model, stated = statements(Case.random(criterion, seed), seed)
    problem = tm.Problem(model, *stated[kind])
    plain = problem.to_cvxpy()[0]
    best = plain.solve("CLARABEL", canon_backend="SCIPY")
    for method in METHODS:
        result = problem.solve(method)
        assert result.status == "optimal"
        assert result.value == pytest.approx(best, rel=2e-5, abs=2e-6)
        expression = problem.objective.expression
        own = tm.evaluate(model, {"": result}, [expression]).iloc[0, 0]
        assert result.value == pytest.approx(own, rel=1e-9, abs=1e-12)
        for constraint, its in zip(problem.constraints, plain.constraints, strict=False):
            assert result.dual(constraint) == pytest.approx(
                float(np.sum(its.dual_value)), rel=1e-2, abs=1e-3
            )


def test_the_least_ratio_over_all_policies_of_a_belief():
    family = Hypotheses.random(0).family()
    best = family.probabilities @ [
        tm.Problem(each, tm.Maximize(tm.Reward())).solve().value for each in family.models
    ]
    problem = tm.Problem(
        family, tm.Minimize(tm.InformationRatio(best - tm.Reward(), tm.InformationGain()))
    )
    result = problem.solve()
    assert result.route == "two-point"
    assert "mean model" in problem.explain()
    assert result.value == pytest.approx(problem.solve("clarabel").value, rel=1e-6)
    terms = result.terms
    assert terms["information_ratio"] == pytest.approx(
        (best - terms["reward"]) ** 2 / terms["information_gain"]
    )
    with pytest.raises(tm.UndefinedError, match="ratio"):
        _ = result.values


def test_no_regret_but_for_rounding_has_ratio_zero():
    model = instance_b()
    ratio = tm.InformationRatio(tm.Cost() - 0.1965, 0)
    result = tm.Problem(model, tm.Minimize(ratio)).solve()
    assert (result.value, result.terms["information_ratio"]) == (0, 0)


@pytest.mark.parametrize("method", METHODS)
def test_no_regret_and_no_gain_beside_other_terms(method):
    model, ratio = tm.MDP.one_step(costs=[1, 0]), tm.InformationRatio([[0, 1]], [[0, 0]])
    for statement in [
        (tm.Minimize(ratio + tm.Cost()), []),
        (tm.Minimize(tm.Cost()), [ratio <= 0.5]),
    ]:
        assert tm.Problem(model, *statement).solve(method).value == pytest.approx(1)


def test_a_loop_that_teaches_without_end():
    model = tm.MDP(
        [[[1, 0], [0, 1]], [[0, 1], [0, 1]]],
        costs=[[3, 1], [0, 0]],
        initial=0,
        terminal_states=[1],
        layout="state-first",
    )
    result = tm.Problem(
        model, tm.Minimize(tm.InformationRatio(tm.Cost(), [[1, 0], [0, 0]]))
    ).solve()
    assert result.value == pytest.approx(12)  # (1 + 3 n)^2 / n, at n = 1/3


def test_wrong_statements():
    model, ratio = instance_b(), tm.InformationRatio(tm.Cost(), [[1, 0], [0, 1]])
    for objective, constraints in [
        (tm.Maximize(ratio), []),
        (tm.Minimize(tm.Cost()), [ratio >= 1]),
        (tm.Minimize(tm.Cost()), [ratio == 1]),
    ]:
        with pytest.raises(tm.NotConvexError, match="InformationRatio"):
            tm.Problem(model, objective, constraints).solve()
    with pytest.raises(tm.NotConvexError, match=r"Entropy\(\) is not linear"):
        tm.Problem(model, tm.Minimize(tm.InformationRatio(tm.Cost(), tm.Entropy()))).solve()
    with pytest.raises(tm.ModelError, match="needs a belief"):
        tm.Problem(model, tm.Maximize(tm.InformationGain()))


def test_infeasible_statements_give_the_range():
    model, ratio = instance_b(), tm.InformationRatio(tm.Cost(), [[1, 0], [0, 1]])
    least = tm.Problem(model, tm.Minimize(ratio)).solve().value
    with pytest.raises(tm.InfeasibleError, match="InformationRatio") as error:
        tm.Problem(model, tm.Minimize(tm.Cost()), [ratio <= least / 2]).solve()
    assert error.value.reachable[0] == pytest.approx(least, rel=1e-5)
    for objective in (ratio, ratio + tm.Cost()):
        with pytest.raises(tm.InfeasibleError, match=r"0\.1965 to 3\.957"):
            tm.Problem(model, tm.Minimize(objective), [tm.Cost() <= 0.1]).solve()


@pytest.mark.parametrize("seed", range(6))
def test_information_gain_is_that_of_one_step(seed):
    case = Hypotheses.random(seed, horizon=1 + (seed % 3 == 2))
    policy, mean = case.random_policy(seed), case.family().mean_model()
    occupancy = tm.Problem(mean, tm.Minimize(tm.PolicyKL(policy))).solve().state_occupancy
    expected = sum(
        case.gain(policy, occupancy[stage], stage, stage + 1) for stage in range(case.horizon)
    )
    assert tm.evaluate(mean, {"": policy}, [tm.InformationGain()]).iloc[0, 0] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_least_ratio_is_at_most_half_the_members(seed):
    """Proposition 1.3.5, where the return is seen and its range is 1."""
    rng, members = np.random.default_rng(seed), 2 + seed % 4
    options = {"rewards": [0, 0, 0], "terminal_values": [0, 0.4, 1], "horizon": 3, "initial": 0}
    models = [tm.MDP(rng.dirichlet(np.full(3, 0.3), (3, 2)), **options) for _ in range(members)]
    family = tm.ModelFamily(models, rng.dirichlet(np.ones(members)))
    policies = [tm.Problem(each, tm.Maximize(tm.Reward())).solve() for each in models]
    regret, gain = (
        [of(each) for each in policies] for of in (family.regret, family.information_gain)
    )
    assert tm.minimize_information_ratio(regret, gain).ratio <= members / 2
