"""Programs whose answers are known from closed forms or published figures."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import entr

import thermo_mdp as tm
from reference import METHODS, instance_b, loop

pytestmark = pytest.mark.parametrize("method", METHODS)


def test_instance_b(method):
    plain = tm.Problem(instance_b(), tm.Minimize(tm.Cost())).solve(method)
    soft = tm.Problem(instance_b(), tm.Minimize(tm.Cost() + tm.PolicyKL([0.5, 0.5]))).solve(method)
    assert plain.value == pytest.approx(0.1965, abs=1e-8)
    assert soft.value == pytest.approx(1.47384265, abs=1e-8)
    assert sum(soft.terms.values()) == pytest.approx(soft.value, abs=1e-12)


@pytest.mark.parametrize(
    ("cost", "beta", "divergence"), [(1, 1.01280241, 0.47390373), (3, -0.87111240, 0.41237126)]
)
def test_the_multiplier_of_a_required_cost_is_beta(method, cost, beta, divergence):
    required = tm.Cost() == cost
    result = tm.Problem(instance_b(), tm.Minimize(tm.PolicyKL()), [required]).solve(method)
    assert result.value == pytest.approx(divergence, abs=2e-8)
    assert result.dual(required) == pytest.approx(beta, abs=1e-7 if method == "auto" else 1e-5)


@pytest.mark.filterwarnings("ignore:.*The scs route fell short")
@pytest.mark.parametrize("cost", [0.1965, 3.957])
def test_a_required_cost_at_the_edge_of_its_range(method, cost):
    """No finite multiplier is optimal here, which leaves SCS on the verge of its tolerance."""
    result = tm.Problem(instance_b(), tm.Minimize(tm.PolicyKL()), [tm.Cost() == cost]).solve(method)
    limit = {"auto": 3e-8, "clarabel": 3e-6, "scs": 1e-3}[method]
    assert abs(result.value - 3 * np.log(2)) <= min(result.gap + 1e-9, limit)


@pytest.mark.parametrize("cost", [0.19, 4])
def test_a_required_cost_out_of_range(method, cost):
    with pytest.raises(tm.InfeasibleError, match=r"Cost\(\) stays in the range 0.1965 to 3.957"):
        tm.Problem(instance_b(), tm.Minimize(tm.PolicyKL()), [tm.Cost() == cost]).solve(method)


def test_the_range_of_an_information_term(method):
    with pytest.raises(tm.InfeasibleError) as caught:
        tm.Problem(instance_b(), tm.Minimize(tm.Cost()), [tm.Entropy() >= 2.1]).solve(method)
    assert caught.value.reachable == pytest.approx((0, 3 * np.log(2)))


def test_constraints_that_only_clash_together(method):
    first, second = tm.Expected([[1, 0, 0]], name="a"), tm.Expected([[0, 1, 0]], name="b")
    limits = [tm.Cost() <= 9, first >= 0.7, second >= 0.5]
    with pytest.raises(tm.InfeasibleError, match=r"'b'\) >= 0.5 together with .*'a'") as caught:
        tm.Problem(loop([0, 0, 0], horizon=1), tm.Minimize(tm.Cost()), limits).solve(method)
    assert caught.value.reachable == pytest.approx((0, 0.3))


def test_an_information_budget_prices_at_the_temperature(method):
    soft = tm.Problem(instance_b(), tm.Minimize(tm.Cost() + tm.PolicyKL() / 2.5)).solve()
    budget = tm.PolicyKL() <= soft.terms["policy_kl"]
    result = tm.Problem(instance_b(), tm.Minimize(tm.Cost()), [budget]).solve(method)
    assert result.value == pytest.approx(soft.terms["cost"], abs=1e-7)
    assert result.dual(budget) == pytest.approx(1 / 2.5, abs=1e-5)


@pytest.mark.parametrize("sense", ["Minimize", "Maximize"])
@pytest.mark.parametrize(
    "limit", [lambda x: x <= 0.1, lambda x: x >= 0.9, lambda x: x == 0.2, lambda x: 0.8 - x == x]
)
def test_duals_have_the_sign_that_cvxpy_gives(method, sense, limit):
    sign, share = (1 if sense == "Maximize" else -1), cp.Variable()
    theirs = limit(share)
    cp.Problem(
        getattr(cp, sense)(sign * (share + cp.entr(share) + cp.entr(1 - share))), [theirs]
    ).solve()
    ours = limit(tm.Reward())
    objective = getattr(tm, sense)(sign * (tm.Reward() + tm.Entropy()))
    result = tm.Problem(loop([1, 0], horizon=1), objective, [ours]).solve(method)
    assert result.dual(ours) == pytest.approx(theirs.dual_value, abs=1e-3)


def test_most_entropy_for_a_mean_duration_is_geometric(method):
    """Without the limit this is unbounded."""
    model = tm.MDP(
        [[[1, 0], [0, 1]]] * 2, costs=[1, 0], terminal_states=[1], initial=0, layout="state-first"
    )
    result = tm.Problem(model, tm.Maximize(tm.Entropy()), [tm.Cost() <= 4]).solve(method)
    assert result.value == pytest.approx(4 * entr([0.25, 0.75]).sum(), abs=1e-6)
    with pytest.raises(tm.UnboundedError):
        tm.Problem(model, tm.Maximize(tm.Entropy()), [tm.Cost() >= 4]).solve(method)


def test_a_limit_can_tame_a_paying_loop(method):
    model = tm.MDP(
        [[[1, 0], [0, 1]]] * 2,
        rewards=[[2, 0], [0, 0]],
        terminal_states=[1],
        initial=0,
        layout="state-first",
    )
    steps = tm.Expected([1, 0]) <= 5
    result = tm.Problem(model, tm.Maximize(tm.Reward()), [steps]).solve(method)
    assert [result.value, result.dual(steps)] == pytest.approx([8, 2], abs=1e-5)


def test_sharing_time_between_two_classes_needs_a_mixture(method):
    stay_or_swap = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    model = tm.MDP(
        stay_or_swap, costs=[[0, 9], [1, 9]], average=True, initial=0, layout="state-first"
    )
    result = tm.Problem(model, tm.Minimize(tm.Cost()), [tm.Expected([1, 0]) <= 0.25]).solve(method)
    assert result.status == "optimal"
    assert result.terms == pytest.approx({"cost": 0.75, "expected": 0.25}, abs=1e-6)
    assert sorted(share for share, _ in result.policy.components) == pytest.approx([0.25, 0.75])
    assert result.to_frame().occupancy.tolist() == pytest.approx([0.25, 0, 0.75, 0], abs=1e-6)
    for field in (lambda: np.asarray(result.policy), lambda: result.values):
        with pytest.raises(tm.UndefinedError, match="mixture"):
            field()


def test_undiscounted_frozen_lake_ends_despite_its_free_loops(method):
    model = tm.MDP.from_gymnasium("FrozenLake-v1")
    result = tm.Problem(model, tm.Maximize(tm.Reward())).solve(method)
    assert [result.value, result.terms["reward"]] == pytest.approx([14 / 17] * 2, abs=1e-7)
    assert np.isfinite(result.occupancy).all()
