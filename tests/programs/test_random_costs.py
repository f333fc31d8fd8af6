"""Mixes of convex costs, under each criterion, against CVXPY programs written by hand."""

import os

import cvxpy as cp
import numpy as np
import pytest

import thermo_mdp as tm
from cost_reference import catalogue
from reference import CRITERIA, Case, Stated

SEEDS = range(int(os.environ.get("THERMO_MDP_TEST_SEEDS", 1)))
NAMES = list(catalogue(Case.random("discounted", 0), np.random.default_rng(0)))


def drawn(criterion, name, seed):
    number = 10 * seed + NAMES.index(name)
    rng, case = np.random.default_rng(number), Case.random(criterion, number)
    return rng, case, catalogue(case, rng)


def visits(case, policy):
    return case.occupancy(policy).reshape(-1, *case.costs.shape)


def check(result, case, weighted, optimum):
    """The value is the policy's own, and the gap covers its distance from the optimum."""
    own = case.cost(result.policy)
    own += sum(weight * each.measured(visits(case, result.policy)) for weight, each in weighted)
    noise = 2e-7 * (1 + abs(optimum))
    assert result.status == "optimal"
    assert result.value == pytest.approx(own, abs=result.gap + noise / 100)
    assert abs(own - optimum) <= result.gap + noise
    assert result.gap <= 1e-4 * (1 + abs(optimum))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_one_cost(criterion, name, seed):
    rng, case, costs = drawn(criterion, name, seed)
    weight, cost, stated = 10 ** rng.uniform(-1.5, 0.5), costs[name], Stated(case)
    optimum = stated.solve(cp.Minimize(stated.cost() + weight * cost.stated(stated)))
    problem = tm.Problem(case.model(), tm.Minimize(tm.Cost() + weight * cost.term))
    for method in ["auto"] + ["clarabel"] * (name not in ("hellinger", "coupled")):
        check(problem.solve(method), case, [(weight, cost)], optimum)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_mix_under_constraints(criterion, name, seed):
    rng, case, costs = drawn(criterion, name, seed + 1000)
    # A term with no CVXPY form cannot go with one that needs that route.
    has_kink = name in ("total variation", "peak")
    usable = set(NAMES) - ({"hellinger", "coupled"} if has_kink else {"total variation", "peak"})
    weighted = [
        (10 ** rng.uniform(-1.5, 0), costs[each])
        for each in rng.choice(sorted(usable), rng.integers(3), replace=False)
    ]
    occupancy, wear = visits(case, case.random_policy(rng)), rng.random(case.costs.shape)
    limit, allowance = costs[name].measured(occupancy) + 0.01, (occupancy * wear).sum()
    stated, is_equality = Stated(case), rng.random() < 0.3
    objective = stated.cost() + sum(weight * each.stated(stated) for weight, each in weighted)
    worn = stated.expected(wear), tm.Expected(wear)
    linear = [each == allowance if is_equality else each <= allowance for each in worn]
    optimum = stated.solve(cp.Minimize(objective), [costs[name].stated(stated) <= limit, linear[0]])

    objective = tm.Minimize(tm.Cost() + sum(weight * each.term for weight, each in weighted))
    result = tm.Problem(case.model(), objective, [costs[name].term <= limit, linear[1]]).solve()
    check(result, case, weighted, optimum)
    excess = costs[name].measured(visits(case, result.policy)) - limit
    assert excess <= result.violation + 1e-9 * (1 + abs(limit))
