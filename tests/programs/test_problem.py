"""Routes, options, errors and the fields of a result."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import thermo_mdp as tm
from reference import CRITERIA, Case, instance_b, loop

PLAIN, SOFT = tm.Minimize(tm.Cost()), tm.Minimize(tm.Cost() + tm.PolicyKL())


@pytest.mark.parametrize(
    ("model", "objective", "constraints", "route"),
    [
        (instance_b(), PLAIN, [], "bellman"),
        (instance_b(), SOFT, [], "soft-bellman"),
        (instance_b(), PLAIN, [tm.PolicyKL() <= 1], "multipliers"),
        (instance_b(), PLAIN, [tm.Cost() >= 1], "column-generation"),
        (tm.scenarios.linear_grid(4), tm.Minimize(tm.Cost() + tm.TransitionKL()), [], "todorov"),
    ],
)
def test_explain_names_the_route_that_is_taken(model, objective, constraints, route):
    problem = tm.Problem(model, objective, constraints)
    assert f"convex in the occupancy.\nRoute: {route}, because" in problem.explain()
    assert problem.solve().route == route
    assert "Route: scs" in problem.explain("scs")


@pytest.mark.parametrize(
    ("objective", "constraints", "term"),
    [
        (tm.Minimize(tm.Cost() + tm.Entropy()), [], r"Entropy\(\) is concave"),
        (tm.Maximize(tm.PolicyKL(name="spent")), [], r"PolicyKL\(name='spent'\) is convex"),
        (PLAIN, [tm.PolicyKL() >= 1], r"PolicyKL\(\) is convex"),
        (PLAIN, [tm.Entropy() <= 1], r"Entropy\(\) is concave"),
        (PLAIN, [tm.Entropy() == 1], r"Entropy\(\) is concave, so it cannot be held equal"),
        (tm.Minimize(tm.PolicyKL() - tm.PolicyKL([1, 0], name="b")), [], "name='b'. is convex"),
    ],
)
def test_a_statement_that_is_not_convex_names_the_term(objective, constraints, term):
    problem = tm.Problem(instance_b(), objective, constraints)
    assert "not convex" in problem.explain()
    for attempt in (problem.solve, problem.to_cvxpy, lambda: problem.solve("scs")):
        with pytest.raises(tm.NotConvexError, match=term):
            attempt()


def test_convexity_is_judged_on_the_sum():
    netted = tm.Minimize(tm.Cost() + 3 * tm.PolicyKL() + 2 * tm.Entropy())
    value = tm.Problem(instance_b(), netted).solve().value
    assert value == pytest.approx(1.47384265 + 2 * 3 * np.log(2))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "simplex"}, "not an installed solver.*'clarabel'"),
        ({"tol": 0}, "tol must be positive"),
        ({"time_limit": "soon"}, "time_limit must be a finite number"),
        ({"method": "clarabel", "max_iters": 5}, "does not accept"),
        ({"eps": 1e-3}, "takes no solver options"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(tm.ModelError, match=cause):
        tm.Problem(instance_b(), PLAIN).solve(**options)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.eye(2), PLAIN), "needs an MDP"),
        ((instance_b(), tm.Cost()), "Minimize"),
        ((instance_b(), PLAIN, [True]), "not a constraint"),
    ],
)
def test_bad_statements(arguments, cause):
    with pytest.raises(tm.ModelError, match=cause):
        tm.Problem(*arguments)


def test_any_cvxpy_solver_can_be_named():
    problem = tm.Problem(instance_b(), PLAIN, [tm.Expected([[1, 0], [0, 1]]) <= 2])
    result = problem.solve("SCIPY")
    assert (result.route, result.status) == ("scipy", "optimal")
    assert result.value == pytest.approx(problem.solve().value, abs=1e-8)
    with pytest.raises(tm.SolverError, match="SCIPY gave no answer"):
        tm.Problem(instance_b(), SOFT).solve("scipy")


@pytest.mark.parametrize("constraints", [[], [tm.Entropy() >= 200]])
def test_a_solvers_word_is_not_passed_on(constraints):
    problem = tm.Problem(
        tm.scenarios.garnet(30), tm.Minimize(tm.Cost() + 0.1 * tm.PolicyKL()), constraints
    )
    with pytest.warns(tm.InaccurateWarning, match="scs route fell short"):
        rough = problem.solve("scs", eps_abs=0.1, eps_rel=0.1)
    assert rough.status == "inaccurate"
    assert rough.tol < abs(rough.value - problem.solve(tol=1e-9).value) <= rough.gap + 1e-9


@pytest.mark.parametrize(
    "options", [{}, {"discount": None}, {"average": True, "terminal_states": None}]
)
@pytest.mark.parametrize("limited", [False, True])
def test_out_of_time_gives_an_honest_answer(options, limited):
    model = (
        tm.scenarios.grid(25, **options)
        if not options.get("average")
        else tm.scenarios.garnet(50, average=True)
    )
    exact = tm.Problem(model, SOFT).solve()
    constraints = [tm.PolicyKL() <= 0.8 * exact.terms["policy_kl"]] if limited else []
    problem = tm.Problem(model, SOFT, constraints)
    with pytest.warns(tm.InaccurateWarning, match="ran out of time"):
        result = problem.solve(time_limit=1e-9)
    assert result.status == "inaccurate"
    assert result.value == pytest.approx(result.terms["cost"] + result.terms["policy_kl"])
    assert result.value - problem.solve().value <= result.gap


def test_a_tolerance_below_rounding_is_not_claimed():
    with pytest.warns(tm.InaccurateWarning, match="rounding"):
        result = tm.Problem(tm.scenarios.garnet(50), SOFT).solve(tol=1e-18)
    assert result.status == "inaccurate"
    assert result.gap < 1e-9


def test_a_huge_penalty_does_not_loosen_the_default_tolerance():
    case = Case.random("discounted", 2, states=20, actions=3)
    case.allowed[:], case.costs[:, 0], case.discount = True, 1e12, 0.99
    result = tm.Problem(case.model(), PLAIN).solve()
    assert result.value == pytest.approx(case.optimum()[0], abs=1e-7)


def test_a_budget_of_zero_leaves_the_prior():
    budget = tm.PolicyKL([0.3, 0.7]) <= 0
    result = tm.Problem(loop([1, 0], discount=0.9), tm.Maximize(tm.Reward()), [budget]).solve()
    assert (result.status, result.dual(budget)) == ("optimal", np.inf)
    assert result.value == pytest.approx(3, abs=1e-10)


def test_a_trap_that_costs_nothing_is_ambiguous():
    model = tm.MDP(
        [[[0, 0.5, 0.5]], [[0, 1, 0]], [[0, 0, 1]]], rewards=[1, 0, 0], terminal_states=[2]
    )
    with pytest.raises(tm.ModelError, match=r"from state 1.*terminal_states"):
        tm.Problem(model, PLAIN).solve()
    with pytest.raises(tm.InfeasibleError, match="sure to end from state 0"):
        tm.Problem(model, PLAIN, [tm.Cost() <= 1]).solve()


def test_constraints_ignore_loops_that_no_run_meets():
    successors = np.eye(3)[[[2, 2], [1, 2], [2, 2]]]
    model = tm.MDP(successors, costs=[[1, 3], [-1, 5], [0, 0]], terminal_states=[2], initial=0)
    result = tm.Problem(model, PLAIN, [tm.Cost() >= 2]).solve()
    assert result.values == pytest.approx([2, 5, 0])


def test_a_model_that_has_already_ended():
    model = tm.MDP([[[1]]], costs=[4], terminal_states=[0], terminal_values=[3])
    for method in ("auto", "scs"):
        assert tm.Problem(model, SOFT, [tm.Cost() <= 5]).solve(method).value == 3
        assert tm.Problem(model, SOFT).solve(method).values.tolist() == [3]


def test_fields_of_a_result():
    model = instance_b(states=["calm", "storm"], actions=["hold", "move"])
    wear = tm.Expected([[0, 1], [0, 1]], name="wear")
    limit = wear <= 0.5
    result = tm.Problem(
        model, tm.Maximize(tm.Reward() + tm.Entropy() + 2), [limit, tm.Reward() <= 9]
    ).solve()
    frame = result.to_frame()

    assert list(result.terms) == ["reward", "entropy", "wear", "reward_2"]
    assert model.initial @ result.values == pytest.approx(result.value)
    assert list(frame) == ["stage", "state", "action", "probability", "occupancy"]
    assert frame.query("action == 'move'").occupancy.sum() == pytest.approx(0.5)
    assert frame.probability.tolist() == np.asarray(result.policy).ravel().tolist()
    for stage in (0, 1):
        moved = result.state_occupancy[stage] @ result.controlled_transitions(stage)
        assert moved == pytest.approx(result.state_occupancy[stage + 1])
    with pytest.raises(tm.UndefinedError, match="not one of this problem's"):
        result.dual(wear <= 0.5)


def test_results_are_immutable_and_pickle():
    limit = tm.PolicyKL() <= 1
    problem = tm.Problem(instance_b(), PLAIN, [limit])
    result = problem.solve()
    result.terms.clear()
    assert result.values.shape == (2,)
    for each in (
        result,
        pickle.loads(pickle.dumps(result)),
        pickle.loads(pickle.dumps(problem)).solve(),
    ):
        assert (each.dual(limit), each.terms) == (result.dual(limit), result.terms)
        assert each.terms["policy_kl"] == pytest.approx(1)
        with pytest.raises(AttributeError):
            each.value = 0
        for array in (each.values, each.occupancy, each.model.initial):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0


def test_threads_do_not_change_the_numbers(monkeypatch):
    model = tm.scenarios.garnet(4000)

    def solve(_):
        result = tm.Problem(model, SOFT).solve()
        return result.values.tobytes(), result.occupancy.tobytes()

    with ThreadPoolExecutor(3) as pool:
        answers = set(pool.map(solve, range(3)))
    for threads in (1, 3):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
        assert answers == {solve(None)}


def test_a_solve_imports_no_heavy_library():
    script = """
import sys, thermo_mdp as tm
tm.Problem(tm.scenarios.garnet(9), tm.Minimize(tm.Cost())).solve()
print({"cvxpy", "pandas", "networkx", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("penalty", [1e6, 1e12, 1e30])
@pytest.mark.parametrize("temperature", [0, 0.3])
def test_a_ruinous_state_does_not_blur_the_others(criterion, penalty, temperature):
    case = Case.random(criterion, 3, states=20, actions=3)
    case.allowed[:], case.costs = True, case.costs + 0.4
    case.transitions[:, :, 1] = 0
    case.transitions /= case.transitions.sum(axis=2, keepdims=True)
    case.transitions[:, 0] = np.eye(20)[1]
    case.costs[1] = 1e3
    best, values = case.optimum(temperature)
    case.costs[1] = penalty
    result = tm.Problem(case.model(), tm.Minimize(tm.Cost() - temperature * tm.Entropy())).solve()
    assert abs(result.value - best) <= result.gap + 1e-12 < 1e-6
    assert result.values[2:] - result.values[0] == pytest.approx(values[2:] - values[0], abs=1e-6)


def test_a_barrier_too_high_for_the_bounds_is_not_called_optimal():
    crossing = [[1 - 1e-14, 1e-14], [3e-14, 1 - 3e-14]]
    with pytest.warns(tm.InaccurateWarning, match="rounding"):
        result = tm.Problem(tm.MDP(crossing, costs=[0, 1], average=True), PLAIN).solve()
    assert result.value == pytest.approx(0.25)
