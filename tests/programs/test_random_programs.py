"""Every route, criterion and term on seeded random models, against independent solvers."""

import os

import cvxpy as cp
import numpy as np
import pytest

import thermo_mdp as tm
from reference import CRITERIA, METHODS, Case, Stated

SEEDS = range(int(os.environ.get("THERMO_MDP_TEST_SEEDS", "4")))
ROUNDING = 2e-11  # of the reference

every_criterion = pytest.mark.parametrize("criterion", CRITERIA)
every_method = pytest.mark.parametrize("method", METHODS)
every_seed = pytest.mark.parametrize("seed", SEEDS)


def regularised(case, kind, rng):
    """An objective, with the temperature and prior that state it for the reference."""
    temperature, prior = 10 ** rng.uniform(-2, 0.7), case.random_policy(rng)
    return {
        "plain": (tm.Minimize(tm.Cost()), 0.0, 1.0),
        "entropy": (tm.Maximize(tm.Reward() + temperature * tm.Entropy()), temperature, 1.0),
        "kl": (tm.Minimize(tm.Cost() + temperature * tm.PolicyKL(prior)), temperature, prior),
    }[kind]


@every_criterion
@every_method
@every_seed
@pytest.mark.parametrize("kind", ["plain", "entropy", "kl"])
def test_unconstrained_matches_value_iteration(criterion, method, seed, kind):
    case = Case.random(criterion, seed)
    objective, temperature, prior = regularised(case, kind, np.random.default_rng(seed))
    result = tm.Problem(case.model(), objective).solve(method)
    best, values = case.optimum(temperature, prior)
    own = case.cost(result.policy) + temperature * case.divergence(result.policy, prior)

    assert result.status == "optimal"
    assert result.gap <= result.tol <= (1e-7 if method == "auto" else 1e-5) * (1 + abs(best))
    assert -ROUNDING <= own - best <= result.gap + ROUNDING
    assert abs(objective.sign * result.value - own) <= result.gap / 2 + ROUNDING
    np.testing.assert_allclose(result.occupancy, case.occupancy(result.policy), atol=1e-9)
    np.testing.assert_allclose(np.asarray(result.policy).sum(axis=-1), 1)
    if criterion == "average":
        values = values - case.occupancy(result.policy).sum(axis=1) @ values
    np.testing.assert_allclose(objective.sign * result.values, values, rtol=1e-6, atol=1e-5)


@every_criterion
@every_seed
@pytest.mark.parametrize("kind", ["plain", "entropy", "kl"])
@pytest.mark.parametrize("tol", [3.0, 0.1, 1e-3])
def test_a_loose_gap_still_bounds_the_error(criterion, seed, kind, tol):
    case = Case.random(criterion, seed, states=25, actions=3)
    objective, temperature, prior = regularised(case, kind, np.random.default_rng(seed))
    result = tm.Problem(case.model(), objective).solve(tol=tol)
    best, _ = case.optimum(temperature, prior)
    own = case.cost(result.policy) + temperature * case.divergence(result.policy, prior)

    assert result.gap <= tol
    assert own - best <= result.gap + ROUNDING
    assert objective.sign * result.value == pytest.approx(own, rel=1e-7, abs=1e-9)


def constrained(case, kind, rng, terms):
    """One program for both libraries. A random policy sets the limits, so it is feasible."""
    cost, expected, divergence, minimize, maximize = terms
    wear, tear = rng.normal(size=(2, *case.costs.shape))
    witness, prior = case.random_policy(rng), case.random_policy(rng)
    worn, torn = ((case.occupancy(witness) * table).sum() for table in (wear, tear))
    budget, entropy = case.divergence(witness, prior), -case.divergence(witness, 1.0)
    temperature = 10 ** rng.uniform(-2, 0)
    if kind == "linear":
        return minimize(cost()), [expected(wear) <= worn, expected(tear) >= torn]
    if kind == "linear equality":
        return maximize(-cost()), [expected(wear) == worn]
    if kind == "soft":
        objective = maximize(-cost() - temperature * divergence(1.0))
        return objective, [expected(wear) <= worn, expected(tear) == torn]
    if kind == "budget":
        return minimize(cost()), [divergence(prior) <= budget]
    if kind == "least information":
        return minimize(divergence(prior)), [cost() == case.cost(witness)]
    limits = [-divergence(1.0) >= entropy, divergence(prior) <= budget, expected(wear) <= worn]
    return minimize(cost() + 3), limits


@every_criterion
@every_method
@every_seed
@pytest.mark.parametrize(
    "kind", ["linear", "linear equality", "soft", "budget", "least information", "mixed"]
)
def test_constrained_matches_handwritten_cvxpy(criterion, method, seed, kind):
    case = Case.random(criterion, seed)
    stated = Stated(case)

    def divergence(prior):
        return -tm.Entropy() if np.isscalar(prior) else tm.PolicyKL(prior)

    def program(*terms):
        return constrained(case, kind, np.random.default_rng(seed), terms)

    objective, limits = program(tm.Cost, tm.Expected, divergence, tm.Minimize, tm.Maximize)
    theirs = program(stated.cost, stated.expected, stated.divergence, cp.Minimize, cp.Maximize)
    result, best = tm.Problem(case.model(), objective, limits).solve(method), stated.solve(*theirs)

    assert result.status == "optimal"
    assert abs(result.value - best) <= result.gap + 2e-8 * (1 + abs(best))
    # Multipliers need not be unique, but any right ones make the constraints redundant.
    priced = sum(
        result.dual(own) * other.expr for own, other in zip(limits, theirs[1], strict=True)
    )
    relaxed = stated.solve(cp.Minimize(objective.sign * theirs[0].expr + priced))
    assert relaxed == pytest.approx(objective.sign * best, rel=1e-6, abs=1e-6)

    def measured(table):
        return (case.occupancy(result.policy) * table).sum()

    # The same program once more, on the returned policy's numbers.
    own, holds = program(
        lambda: Measured(case.cost(result.policy)),
        lambda table: Measured(measured(table)),
        lambda prior: Measured(case.divergence(result.policy, prior)),
        float,
        float,
    )
    assert result.value == pytest.approx(own, rel=1e-9, abs=1e-9)
    assert result.violation == pytest.approx(max(0, *holds), abs=1e-9)


class Measured(float):
    """A number whose comparisons give the size of the breach."""

    __hash__ = None

    def __neg__(self):
        return Measured(-float(self))

    def __le__(self, limit):
        return float(self) - limit

    def __ge__(self, limit):
        return limit - float(self)

    def __eq__(self, limit):
        return abs(float(self) - limit)


@every_criterion
@every_method
@every_seed
def test_an_infeasible_limit_reports_the_range_of_all_policies(criterion, method, seed):
    case = Case.random(criterion, seed)
    stated = Stated(case)
    low, high = (stated.solve(sense(stated.cost())) for sense in (cp.Minimize, cp.Maximize))
    limit = [tm.Cost() <= low - 0.01, tm.Cost() >= high + 0.01, tm.Cost() == high + 1][seed % 3]
    objective = tm.Minimize(tm.PolicyKL() if seed % 2 else tm.Reward())
    with pytest.raises(tm.InfeasibleError) as caught:
        tm.Problem(case.model(), objective, [limit]).solve(method)
    assert caught.value.reachable == pytest.approx((low, high), rel=1e-6, abs=1e-6)


@every_criterion
@every_seed
def test_to_cvxpy_states_the_same_program(criterion, seed):
    case = Case.random(criterion, seed, states=6, actions=3)
    terms = tm.Cost, tm.Expected, lambda _: -tm.Entropy(), tm.Minimize, tm.Maximize
    objective, limits = constrained(case, "soft", np.random.default_rng(seed), terms)
    problem = tm.Problem(case.model(), objective, limits)
    result, (exported, occupancy) = problem.solve(), problem.to_cvxpy()
    with np.errstate(all="ignore"):
        exported.solve("CLARABEL", canon_backend="SCIPY", max_step_fraction=0.8)

    assert exported.solution.opt_val == pytest.approx(result.value, rel=1e-6, abs=1e-6)
    np.testing.assert_allclose(occupancy.value, result.occupancy, rtol=1e-3, atol=1e-3)
    for limit, theirs in zip(limits, exported.constraints, strict=False):
        assert theirs.dual_value == pytest.approx(result.dual(limit), rel=1e-3, abs=1e-4)
