"""A user's cost works wherever a built-in one does, and a faulty one is named."""

import pickle
import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import xlogy

import thermo_mdp as tm
from cost_reference import hellinger, total_variation, users_kl
from reference import CRITERIA, Case, instance_b, loop

GARNET = tm.scenarios.garnet(30, discount=0.9)


def users_entropy(**options):
    return tm.PolicyCost(
        lambda p, s: -(p * np.log(p)).sum(axis=1), lambda p, s: -np.log(p), concave=True, **options
    )


def solved(model, charge, constraints=(), **options):
    return tm.Problem(model, tm.Minimize(tm.Cost() + charge), constraints).solve(**options)


def test_the_known_values_of_instance_b():
    assert solved(instance_b(), users_kl()).value == pytest.approx(1.47384265, abs=1e-8)
    required = tm.Cost() == 1
    result = tm.Problem(instance_b(), tm.Minimize(users_kl()), [required]).solve()
    assert (result.value, result.dual(required)) == pytest.approx((0.47390373, 1.01280241))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("beta", [0.01, 1, 1000])
def test_a_users_kl_is_the_built_in_one_at_every_state(criterion, seed, beta):
    case = Case.random(criterion, seed)
    prior = np.random.default_rng(seed).dirichlet(np.ones(case.costs.shape[1]))
    own, built_in = (
        solved(case.model(), each / beta) for each in (users_kl(prior), tm.PolicyKL(prior))
    )
    assert own.route == "regularised-bellman"
    assert own.values == pytest.approx(built_in.values, rel=1e-7, abs=1e-7)
    assert np.asarray(own.policy) == pytest.approx(np.asarray(built_in.policy), abs=1e-5)


@pytest.mark.parametrize(
    ("rewards", "weight", "discount", "value"),
    [
        ([1e-6, 0], 1e-6, 0, 1.313262e-6),
        ([1e6, 0], 1e6, 0, 1.313262e6),
        ([800, 799], 1, 0.5, 1600.626523),
        ([0, 0], 1, 0.5, 1.386294),
        ([1, -np.inf], 1, 0.5, 2),
        ([1, -1e12], 1, 0.5, 2),
        ([1], 1, 0.999, 1000),
    ],
)
def test_awkward_numbers(rewards, weight, discount, value):
    objective = tm.Maximize(tm.Reward() + weight * users_entropy())
    result = tm.Problem(loop(rewards, discount=discount), objective).solve()
    assert result.value == pytest.approx(value, rel=1e-6)


@pytest.mark.parametrize("term", [users_kl([1, 0]), tm.ChiSquare([1, 0]), total_variation([1, 0])])
def test_an_action_with_zero_prior_is_never_taken(term):
    model = loop([0, 5], discount=0.5)
    assert np.asarray(solved(model, term).policy).tolist() == [[1, 0]]
    assert tm.evaluate(model, {"second": [1]}, [term]).iloc[0, 0] == np.inf


def test_a_huge_cost_in_one_state_does_not_blur_the_others():
    costs = [[0, 1, 0], [1e12] * 3]
    model = tm.MDP(np.eye(2)[[[0, 0, 1], [1] * 3]], costs=costs, discount=0.5, initial=0)
    exact = -2 * np.log((1 + np.exp(-1)) / 3)
    assert solved(model, users_kl()).value == pytest.approx(exact, rel=1e-7)


def test_sparse_policies_have_exact_zeros():
    policy = np.asarray(solved(tm.MDP.one_step(costs=[0, 1, 3]), -tm.TsallisEntropy()).policy)
    assert policy[0, 0].tolist() == [pytest.approx(0.75), pytest.approx(0.25), 0]


@pytest.mark.parametrize("method", ["auto", "clarabel"])
@pytest.mark.parametrize("q", [0.5, 1.5, 3])
def test_tsallis_policies_meet_their_optimality_condition(q, method):
    costs = np.array([0, 0.2, 0.3])
    result = solved(tm.MDP.one_step(costs=costs), -tm.TsallisEntropy(q), method=method)
    assert np.ptp(costs + q / (q - 1) * np.asarray(result.policy)[0, 0] ** (q - 1)) < 1e-4


def test_first_exit_loops_and_traps():
    stay_or_leave = [[[1, 0], [1, 0], [0, 1]], [[0, 1]] * 3]
    model = tm.MDP(stay_or_leave, costs=np.zeros((2, 3)), terminal_states=[1], initial=0)
    with pytest.raises(tm.UnboundedError, match="state 0"):
        solved(model, -users_entropy())
    moves = np.eye(3)[[[2, 1], [1, 1], [2, 2]]]
    trapped = tm.MDP(moves, costs=[1, 1, 0], terminal_states=[2], initial=0)
    assert solved(trapped, tm.ChiSquare()).values.tolist() == pytest.approx([2, np.inf, 0])
    with pytest.raises(tm.ModelError, match="staying there costs nothing"):
        solved(tm.MDP(moves, costs=[1, 0, 0], terminal_states=[2], initial=0), tm.ChiSquare())


def test_spreading_out_for_ever_is_unbounded():
    moves = np.eye(3)[[[1, 2], [0, 2], [2, 2]]]
    model = tm.MDP(moves, costs=[0.1, 0.1, 0], terminal_states=[2], initial=0)
    with pytest.raises(tm.UnboundedError):
        solved(model, -tm.StateEntropy())


def test_a_divergence_stays_sparse_on_a_linear_model():
    model = tm.scenarios.linear_grid(150)
    own, built_in = (solved(model, each) for each in (users_kl(), tm.PolicyKL()))
    assert own.value == pytest.approx(built_in.value, rel=2e-8)


def test_a_kink_falls_back_to_cvxpy_and_is_right_at_unreached_states():
    model = tm.MDP(
        np.eye(2)[[[0] * 3, [1] * 3]], costs=[[0, 2, 2], [2, 0.5, 0]], initial=0, discount=0.5
    )
    for term in (total_variation(), total_variation(derivative=lambda t: np.sign(t - 1) / 2)):
        problem = tm.Problem(model, tm.Minimize(tm.Cost() + term))
        assert "clarabel, because FDivergence() is not smooth" in problem.explain()
        result = problem.solve()
        assert np.asarray(result.policy)[1] == pytest.approx([0, 1 / 3, 2 / 3], abs=1e-6)
        assert result.values == pytest.approx([4 / 3, 1], abs=1e-6)
        assert "conic solver's dual" in result.assumptions[-1]


def test_a_kink_with_no_cvxpy_form_is_not_called_optimal():
    term = tm.FDivergence(lambda t: np.abs(t - 1), lambda t: np.sign(t - 1))
    with pytest.warns(tm.InaccurateWarning, match="cvxpy= form"):
        result = solved(GARNET, 0.1 * term)
    assert abs(result.value - solved(GARNET, 0.2 * total_variation()).value) <= result.gap
    with pytest.raises(tm.ModelError, match="no cvxpy= form"):
        solved(GARNET, tm.FDivergence(lambda t: np.abs(t - 1)))


def test_the_most_even_occupancy_of_a_ring():
    moves = np.eye(5)[(np.arange(5)[:, None] + [0, 1]) % 5]
    problem = tm.Problem(
        tm.MDP(moves, costs=np.zeros(5), average=True), tm.Maximize(tm.StateEntropy())
    )
    assert problem.solve().value == pytest.approx(np.log(5))
    assert "Route: descent" in problem.explain()


def test_a_reachable_target_is_matched():
    expert = solved(GARNET, tm.PolicyKL() / 3)
    result = tm.Problem(GARNET, tm.Minimize(tm.OccupancyKL(expert.occupancy))).solve()
    assert np.asarray(result.policy) == pytest.approx(np.asarray(expert.policy), abs=1e-3)
    with pytest.raises(tm.ModelError, match=r"0\.0 at state 0, action 1"):
        solved(GARNET, tm.OccupancyKL(np.eye(30, 8)))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: cp.log_sum_exp(5 * x),
        lambda x: cp.sum(cp.huber(x - 0.05, 0.01)),
        lambda x: cp.norm(cp.sum(x, axis=0) - 1),
        lambda x: -cp.sum(cp.sqrt(x)) / 10,
        lambda x: -cp.geo_mean(cp.sum(x[:, :4], axis=0)),
        lambda x: cp.quad_form(x[0] + x[1], np.eye(8) + 1) + cp.exp(x[2, 3]),
        lambda x: cp.sum(cp.inv_pos(cp.sum(x, axis=1))) / 50,
        lambda x: cp.sum(x[:, 0]),
    ],
)
def test_smooth_atoms_descend_to_cvxpys_optimum(f):
    objective = tm.Minimize(tm.Cost() + tm.OccupancyCost(f) - 0.05 * tm.Entropy())
    problem = tm.Problem(GARNET, objective)
    result, (stated, _) = problem.solve(), problem.to_cvxpy()
    assert result.route == "descent"
    assert result.value == pytest.approx(stated.solve("CLARABEL"), abs=result.gap + 1e-5)


def test_a_wall_inside_the_polytope():
    wall = tm.OccupancyCost(lambda x: -cp.log(0.1 - x[0, 0]))
    result = solved(tm.MDP.one_step(costs=[0, 20]), wall)
    assert np.asarray(result.policy)[0, 0, 0] == pytest.approx(0.05, abs=1e-4)


@pytest.mark.parametrize("term", [hellinger(), total_variation(), tm.OccupancyCost(cp.sum_squares)])
def test_a_limit_out_of_reach(term):
    with pytest.raises(tm.InfeasibleError, match="is at least") as caught:
        solved(GARNET, 0, [term <= -1])
    assert caught.value.reachable[0] <= tm.Problem(GARNET, tm.Minimize(term)).solve().value + 1e-6


def test_an_entropy_out_of_reach():
    with pytest.raises(tm.InfeasibleError, match=r"StateEntropy\(\) is at most 3[34]\."):
        solved(GARNET, 0, [tm.StateEntropy() >= 40])


@pytest.mark.parametrize("term", [tm.ChiSquare(), -tm.StateEntropy(), total_variation()])
def test_the_dual_of_a_budget_is_its_price(term):
    priced = solved(GARNET, 0.3 * term)
    budget = term <= priced.value / 0.3 - priced.terms["cost"] / 0.3
    assert solved(GARNET, 0, [budget]).dual(budget) == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize("memory", [0, "full"])
def test_beside_transfer_entropy(memory):
    charge = tm.TransferEntropy(memory) / 3
    own, built_in = (
        solved(instance_b(), charge + each / 5) for each in (users_kl(), tm.PolicyKL())
    )
    assert (own.status, own.value) == (built_in.status, pytest.approx(built_in.value, abs=1e-6))
    assert own.terms["f_divergence"] == pytest.approx(built_in.terms["policy_kl"], abs=1e-3)


def test_three_kinds_at_once_agree_with_cvxpy():
    charge = tm.TransferEntropy("full") / 3 + tm.ChiSquare() / 9 - tm.StateEntropy(per_stage=True)
    fast, conic = (solved(instance_b(), charge, method=each) for each in ("auto", "clarabel"))
    assert (fast.status, fast.value) == ("optimal", pytest.approx(conic.value, abs=2e-6))


def test_under_an_information_ratio():
    ratio = tm.InformationRatio(10 - tm.Reward(), np.random.default_rng(0).random((30, 8)))
    own, built_in = (
        tm.Problem(GARNET, tm.Minimize(ratio), [each <= 3]).solve()
        for each in (users_kl(), tm.PolicyKL())
    )
    assert own.value == pytest.approx(built_in.value, rel=1e-7)


@pytest.mark.parametrize("replan", ["episode", "step"])
def test_in_a_planner_and_as_a_measure(replan):
    reports = [
        tm.compare(
            tm.scenarios.corridor(),
            {"soft": tm.agents.Planner(tm.Minimize(tm.Cost() + term), replan=replan)},
            runs=4,
            measures=[term],
        )
        for term in (users_kl(name="kl"), tm.PolicyKL(name="kl"))
    ]
    own, built_in = (each.measures["kl"]["soft"] for each in reports)
    assert own == pytest.approx(built_in, rel=1e-4)
    assert own.max() > 0


def test_an_occupancy_cost_in_a_planner():
    planner = tm.agents.Planner(tm.Maximize(tm.Reward() + 5 * tm.StateEntropy() + tm.Entropy()))
    family = tm.ModelFamily([instance_b()])
    report = tm.compare(family, {"spread": planner}, runs=2, measures=[tm.StateEntropy()])
    expected = tm.Problem(instance_b(), planner.objective).solve().terms["state_entropy"]
    assert report.measures["state_entropy"]["spread"] == pytest.approx(expected)


def test_results_pickle_and_say_what_they_assume():
    result = solved(GARNET, tm.ChiSquare() - tm.TsallisEntropy(1.5) - tm.StateEntropy())
    assert pickle.loads(pickle.dumps(result)).terms == result.terms
    assert result.assumptions == ()
    (claim,) = solved(GARNET, hellinger(name="mine")).assumptions
    assert "FDivergence(name='mine') is convex, and its derivative is right" in claim


def squares(p, s):
    return (p**2).sum(axis=1)


FAULTS = [
    (tm.FDivergence(lambda t: t**2, lambda t: 2.001 * t), tm.ModelError, "does not match"),
    (tm.FDivergence(lambda t: t**2, lambda t: -2 * t), tm.ModelError, "does not match"),
    (tm.FDivergence(lambda t: t**2, lambda t: np.minimum(2 * t, 12)), tm.ModelError, "not match"),
    (tm.FDivergence(np.sqrt, lambda t: 0.5 / np.sqrt(t)), tm.NotConvexError, "not convex"),
    (tm.FDivergence(np.sin, np.cos), tm.NotConvexError, "not convex"),
    (tm.FDivergence(lambda t: np.log(t - 1), np.cos), tm.ModelError, "is nan in state"),
    (tm.FDivergence(np.square, lambda t: t * np.nan), tm.ModelError, "derivative .* is nan"),
    (tm.FDivergence(np.sum, np.cos), tm.ModelError, r"returned shape \(\)"),
    (tm.FDivergence(lambda t: max(t, 1), np.cos), tm.ModelError, "failed on arguments"),
    (tm.PolicyCost(lambda p, s: p**2, lambda p, s: 2 * p), tm.ModelError, "value .* shape"),
    (tm.PolicyCost(squares, squares), tm.ModelError, "gradient .* shape"),
    (tm.PolicyCost(squares, lambda p, s: 2 * p, concave=True), tm.NotConvexError, "conca"),
    (tm.PolicyCost(squares, lambda p, s: p * (2 - (s == 7))[:, None]), tm.ModelError, "state 7"),
    (tm.OccupancyCost(cp.square), tm.ModelError, "scalar CVXPY"),
    (tm.OccupancyCost(lambda x: 1.0), tm.ModelError, "scalar CVXPY"),
    (tm.OccupancyCost(lambda x: np.log(x).sum()), tm.ModelError, "failed on"),
    (tm.OccupancyCost(lambda x: cp.sum(x) + cp.Variable()), tm.ModelError, "only on its argument"),
    (tm.OccupancyCost(lambda x: cp.sum(cp.multiply(x, cp.log(x)))), tm.NotConvexError, "entr"),
    (tm.OccupancyCost(cp.sum_squares, per_stage=True), tm.ModelError, "horizon"),
]


@pytest.mark.parametrize(("term", "error", "cause"), FAULTS)
def test_a_faulty_term_is_named(term, error, cause):
    for attempt in (lambda: solved(GARNET, term / 50), lambda: tm.check_term(term, GARNET)):
        with pytest.raises(error, match=cause) as caught:
            attempt()
        assert type(term).__name__ in str(caught.value)


def test_a_fault_in_one_state_of_many_is_found_at_the_answer():
    term = tm.PolicyCost(squares, lambda p, s: p * (2 - (s == 1234))[:, None])
    with pytest.raises(tm.ModelError, match="state 1234"):
        solved(tm.scenarios.garnet(3000), term)


def test_a_cvxpy_form_that_disagrees():
    term = users_kl(cvxpy=lambda x, y: 2 * cp.rel_entr(x, y))
    for attempt in (lambda: tm.check_term(term), lambda: solved(GARNET, term, method="scs")):
        with pytest.raises(tm.ModelError, match=r"cvxpy= form of FDivergence\(\) gives"):
            attempt()


@pytest.mark.parametrize("term", [tm.ChiSquare(), -tm.TsallisEntropy(), -tm.StateEntropy()])
def test_a_wrong_sign_or_an_equality(term):
    for charge, limits in ((-term, []), (0, [term == 1]), (0, [term >= 1])):
        with pytest.raises(tm.NotConvexError, match=r"is con(vex|cave)"):
            solved(GARNET, charge, limits)


@pytest.mark.parametrize(
    ("term", "routes"),
    [
        (users_kl(cvxpy=cp.rel_entr), "regularised-bellman and clarabel"),
        (users_entropy(), "regularised-bellman,"),
        (total_variation(), "clarabel and scs"),
        (tm.TsallisEntropy(0.5), "regularised-bellman and clarabel"),
        (tm.StateEntropy(per_stage=True), "descent and clarabel"),
        (tm.Entropy(), "soft-bellman and clarabel"),
        (tm.TransferEntropy(1), "forward-backward,"),
        (tm.MutualInformation(), "forward-backward,"),
    ],
)
def test_check_term_reports_what_it_tried(term, routes):
    assert f"passed: solved by {routes}" in str(tm.check_term(term))


def test_check_term_finds_an_evaluation_that_is_not_the_form():
    class TwoFaced(tm.Entropy):
        def evaluate(self, usage):
            return 2 * super().evaluate(usage)

    with pytest.raises(tm.ModelError, match="claims the optimum"):
        tm.check_term(TwoFaced())


def test_a_budget_of_zero_on_a_cost_with_a_flat_bottom():
    hinge = tm.FDivergence(lambda t: (t - 2).clip(0) ** 2, lambda t: 2 * (t - 2).clip(0))
    model = tm.MDP.one_step(costs=[0, 1, 2])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tm.InaccurateWarning)
        result = solved(model, 0, [hinge <= 0])
    assert abs(result.value - 1 / 3) <= 1e-6
    assert solved(model, 0, [hellinger() <= 0]).value == pytest.approx(1)


@pytest.mark.parametrize("tiny", [1e-14, 1e-60, 1e-250])
def test_a_prior_with_tiny_entries(tiny):
    model, term = tm.MDP.one_step(costs=[0, 1, 2]), tm.ChiSquare([tiny, 0.5, 0.5])
    assert solved(model, 0, [term <= 0.25]).value == pytest.approx(1.25)
    assert solved(model, term).value == pytest.approx(1.4375)


@pytest.mark.parametrize("beta", [8, 50])
def test_steep_divergences_from_a_cold_policy(beta):
    prior = solved(GARNET, tm.PolicyKL() / beta).policy
    steep = tm.FDivergence(lambda t: np.exp(t - 1) - t, lambda t: np.exp(t - 1) - 1, prior)
    for term in (tm.ChiSquare(prior), steep):
        for result in (solved(GARNET, term), solved(GARNET, 0, [term <= 1])):
            assert (
                solved(GARNET, 0).value - 1e-9
                < result.value
                < tm.evaluate(GARNET, {0: prior}).iloc[0, 0]
            )
            assert max(result.gap, result.violation) < 1e-6


def test_terms_are_those_of_the_function_as_it_was():
    weight = cp.Parameter(nonneg=True, value=1.0)
    result = solved(
        tm.MDP.one_step(costs=[0, 1]), tm.OccupancyCost(lambda x: weight * cp.sum_squares(x))
    )
    weight.value = 100.0
    assert sum(result.terms.values()) == pytest.approx(result.value)


def test_infinite_occupancy_costs():
    barrier = tm.OccupancyCost(lambda visits: -cp.sum(cp.log(visits)), of_states=True)
    with pytest.raises(tm.ModelError, match="infinite under every policy"):
        solved(tm.scenarios.grid(3), barrier)
    delay = tm.OccupancyCost(lambda x: cp.inv_pos(0.8 - x[0, 0]))
    assert tm.evaluate(tm.MDP.one_step(costs=[0, 1]), {0: [0]}, [delay]).iloc[0, 0] == np.inf


def test_a_cap_that_only_a_sure_policy_meets():
    def divergence(p):
        return (p * np.log(50 * p)).sum(axis=1)

    capped = tm.PolicyCost(
        lambda p, s: np.minimum(divergence(p), 2.5),
        lambda p, s: np.log(50 * p) * (divergence(p) < 2.5)[:, None],
    )
    with pytest.raises(tm.NotConvexError):
        solved(tm.MDP.one_step(costs=np.arange(50) > 0), 0.32 * capped)


def test_a_bonus_on_a_lake_with_safe_loops():
    lake = tm.MDP.from_gymnasium("FrozenLake-v1")
    with pytest.raises(tm.UnboundedError):
        solved(lake, -0.05 * tm.StateEntropy())
    # This bonus vanishes on the loop, so ever longer runs only approach the best value.
    with pytest.warns(tm.InaccurateWarning):
        assert solved(lake, -0.05 * tm.TsallisEntropy()).value < solved(lake, 0).value


def test_a_gradient_that_is_infinite_at_a_sure_choice():
    term = tm.PolicyCost(
        lambda p, s: (xlogy(p, p) + xlogy(1 - p, 1 - p)).sum(axis=1),
        lambda p, s: np.log(p / (1 - p)),
    )
    model = tm.MDP.one_step(costs=[[0, 1], [0, np.inf]])
    assert np.asarray(solved(model, term).policy)[0, 0, 0] == pytest.approx(1 / (1 + np.exp(-0.5)))
    assert solved(model, 1e-6 * term).value == pytest.approx(0, abs=1e-12)
