"""Models large or awkward enough to need each solver's fallbacks, checked by sparse algebra."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve
from scipy.special import logsumexp, xlogy

import thermo_mdp as tm
from thermo_solvers import chain
from thermo_solvers.minima import exponentiate


def walk(successors, probabilities):
    size, actions, width = successors.shape
    data = np.broadcast_to(probabilities, successors.shape).ravel().astype(float)
    rows = np.repeat(np.arange(size * actions), width)
    return sp.csr_array((data, (rows, successors.ravel())), shape=(size * actions, size))


def line(size, probabilities):
    steps = np.clip(np.arange(size)[:, None] + [-1, 0, 1], 0, size - 1)
    return walk(np.repeat(steps[:, None], len(probabilities), axis=1), probabilities)


def shape(name):
    rng = np.random.default_rng(0)
    if name == "queue":
        service = [[rate, 0.7 - rate, 0.3] for rate in (0.2, 0.35, 0.5)]
        return line(800, service), 0.05 * np.arange(1, 801)[:, None] + [0, 1, 4]
    if name == "river":
        costs = np.ones((400, 2))
        costs[0, 0], costs[-1, 1] = 0.995, 0.01
        return line(400, [[1, 0, 0], [0.05, 0.6, 0.35]]), costs
    if name == "ring":
        return walk((np.arange(900)[:, None, None] + [[1], [-1]]) % 900, 1), 1 + rng.random(
            (900, 2)
        )
    if name == "jumps":
        successors = rng.integers(900, size=(900, 3, 1))
        successors[:, 0, 0] = np.roll(np.arange(900), 1)
        return walk(successors, 1), 0.1 + rng.random((900, 3))
    model = (
        tm.scenarios.garnet(400)
        if name == "garnet"
        else tm.scenarios.grid(28, terminal_states=None)
    )
    return model.transition_matrix(), 0.1 + rng.random(model.costs.shape)


CRITERIA = [{"discount": 0.9}, {"discount": 0.9999}, {"terminal_states": [0]}, {"average": True}]


@pytest.mark.parametrize("name", ["queue", "river", "ring", "jumps", "garnet", "grid"])
@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize("temperature", [0, 1e-3, 0.05])
def test_values_solve_the_bellman_equation(name, criterion, temperature):
    transitions, costs = shape(name)
    model = tm.MDP(transitions, costs=costs, **criterion)
    result = tm.Problem(model, tm.Minimize(tm.Cost() - temperature * tm.Entropy())).solve()
    q = costs + model.discount * (transitions @ result.values).reshape(costs.shape)
    best = -temperature * logsumexp(-q / temperature, axis=1) if temperature else q.min(axis=1)
    running = model.allowed.any(axis=1)

    assert result.status == "optimal"
    assert np.abs(best - result.values - model.average * result.value)[running].max() <= result.gap
    total = result.terms["cost"] - temperature * result.terms["entropy"]
    assert total == pytest.approx(result.value, abs=2 * result.tol)
    if not model.average:
        policy = np.asarray(result.policy) * running[:, None]
        system = sp.eye_array(len(costs)) - model.discount * result.controlled_transitions()
        own = spsolve(system.tocsc(), (policy * costs + temperature * xlogy(policy, policy)).sum(1))
        assert np.abs(own - result.values).max() <= result.gap


def test_lu_takes_over_when_krylov_fails(monkeypatch):
    model = tm.scenarios.grid(20, discount=None)
    problem = tm.Problem(model, tm.Minimize(tm.Cost() + tm.PolicyKL()))
    expected = problem.solve()
    occupancy = expected.occupancy
    monkeypatch.setattr(chain, "KRYLOV_STEPS", 0)
    result = problem.solve()
    np.testing.assert_allclose(result.values, expected.values, atol=1e-6)
    np.testing.assert_allclose(result.occupancy, occupancy, atol=1e-6)


def test_a_rare_exit_from_a_large_well_mixed_model():
    model = tm.scenarios.garnet(3000, terminal_states=[0], discount=None)
    result = tm.Problem(model, tm.Minimize(tm.Reward())).solve()
    assert result.terms["reward"] == pytest.approx(result.value, abs=result.gap)
    assert 0 < result.gap < 1e-8 * result.value


def test_the_exponential_matches_numpy():
    exponents = np.append(-np.geomspace(1e-18, 700, 100_000), [0, -701, -1e300, -np.inf])
    found = exponents.copy()
    exponentiate(found)
    np.testing.assert_allclose(found, np.exp(exponents), rtol=5e-16, atol=1e-304)


@pytest.mark.parametrize(("size", "depth"), [(150, 30), (3000, 30), (20_000, 1500)])
def test_the_stationary_law_across_high_barriers_is_boltzmanns(size, depth):
    rng, places = np.random.default_rng(0), np.arange(size)
    energy = depth * np.sin(5 * np.pi * places / size) ** 2 + rng.random(size)
    steps = (places[:, None] + [-2, -1, 1, 2, 0]) % size
    chances = np.exp((energy[:, None] - energy[steps]).clip(max=0)) / 5
    chances[:, -1] += 1 - chances.sum(axis=1)
    order, costs = rng.permutation(size), rng.random(size)
    moves = walk(steps[:, None], chances[:, None])[order][:, order]
    model = tm.MDP(moves, costs=costs[order], average=True)
    found = tm.evaluate(model, {"only": np.zeros(size, int)}).iloc[0, 0]
    assert found == pytest.approx(np.exp(-energy - logsumexp(-energy)) @ costs, rel=1e-9)


def test_a_state_entropy_on_a_ring_with_many_wells():
    steps = (np.arange(1000)[:, None] + [-1, 0, 1]) % 1000
    moves = walk(np.repeat(steps[:, None], 2, axis=1), [[0.9, 0.1, 0], [0, 0.1, 0.9]])
    model = tm.MDP(moves, costs=np.random.default_rng(0).random(1000), average=True)
    objective = tm.Minimize(tm.Cost() + 0.1 * tm.PolicyKL() - 0.01 * tm.StateEntropy())
    problem = tm.Problem(model, objective)
    result, (conic, _) = problem.solve(), problem.to_cvxpy()
    assert conic.get_problem_data("CLARABEL")[0]["A"].nnz < 100 * model.n_states
    conic.solve("CLARABEL")
    assert result.value == pytest.approx(conic.solution.opt_val, abs=1e-5)


CRITERIA = [{"discount": 0.95}, {"horizon": 7}, {"average": True}, {"terminal_states": [0]}]


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize(("size", "actions", "width"), [(60, 3, 60), (90, 20, 30), (12, 300, 12)])
def test_long_runs_of_successors_match_scattered_ones(size, actions, width, criterion):
    rng = np.random.default_rng(0)
    starts = rng.integers(size - width + 1, size=(size, actions, 1))
    successors, chances = starts + np.arange(width), rng.dirichlet(np.ones(width), (size, actions))
    costs, order = rng.random((size, actions)), np.append(0, 1 + rng.permutation(size - 1))
    runs = tm.MDP(walk(successors, chances), costs=costs, **criterion)
    moves = walk(np.argsort(order)[successors][order], chances[order])
    moves.indices, moves.data = (
        each.reshape(-1, width)[:, ::-1].ravel() for each in (moves.indices, moves.data)
    )
    scattered = tm.MDP(moves, costs=costs[order], **criterion)
    assert [each._stages[0].dynamics.has_runs for each in (runs, scattered)] == [width > 24, False]
    for charge, limits in [(0, []), (0.1 * tm.PolicyKL(), []), (0, [tm.PolicyKL() <= 0.5])]:
        found, expected = (
            tm.Problem(each, tm.Minimize(tm.Cost() + charge), limits).solve()
            for each in (runs, scattered)
        )
        assert found.value == pytest.approx(expected.value, rel=1e-7)
        assert found.terms == pytest.approx(expected.terms, rel=1e-5)
        weight = 0.1 if charge else 0.0
        own = found.terms["cost"] + weight * found.terms.get("policy_kl", 0.0)
        assert own == pytest.approx(found.value, rel=1e-7)


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize("weight", [1e-6, 0.1, 1e4])
def test_quadratic_costs_match_the_general_iteration(criterion, weight):
    model = tm.scenarios.garnet(30, actions=5, **{"discount": None} | criterion)
    prior = np.random.default_rng(0).dirichlet(np.full(5, 0.5), 30) * [1, 1, 0, 1, 1]
    prior /= prior.sum(axis=1, keepdims=True)
    exact = tm.ChiSquare(prior) - 1e-3 * tm.TsallisEntropy()
    general = tm.FDivergence(lambda t: (t - 1) ** 2, lambda t: 2 * (t - 1), prior)
    general += 1e-3 * tm.PolicyCost(lambda p, _: (p**2).sum(axis=1) - 1, lambda p, _: 2 * p)
    steps = tm.Reward() + tm.Expected(np.full(30, 20.0))
    found, expected = (
        tm.Problem(model, tm.Minimize(steps + weight * each)).solve() for each in (exact, general)
    )
    assert abs(found.value - expected.value) <= found.gap + expected.gap
    own = tm.evaluate(model, {0: found}, [steps + weight * general]).iloc[0, 0]
    assert own == pytest.approx(found.value, rel=1e-8)


def test_a_ratio_whose_first_prices_make_runs_too_long_to_evaluate():
    moves = line(300, [[0.2, 0.5, 0.3], [0.4, 0.3, 0.3], [0.6, 0.1, 0.3]])
    costs = 0.1 * np.arange(300)[:, None] + [0, 1, 3]
    model = tm.MDP(moves, costs=costs, terminal_states=[0])
    best = tm.Problem(model, tm.Minimize(tm.Cost())).solve().value
    ratio = tm.InformationRatio(
        tm.Cost() - 0.9 * best, np.random.default_rng(0).random((300, 3)) ** 8
    )
    problem = tm.Problem(model, tm.Minimize(ratio))
    assert problem.solve().value == pytest.approx(problem.to_cvxpy()[0].solve("CLARABEL"), rel=1e-4)


def test_a_queues_gain_does_not_depend_on_lengths_that_it_never_reaches():
    gains = []
    for size in (100, 20_000):
        moves = line(size, [[0.2, 0.5, 0.3], [0.4, 0.3, 0.3], [0.6, 0.1, 0.3]])
        model = tm.MDP(moves, costs=0.1 * np.arange(size)[:, None] + [0, 1, 3], average=True)
        gains.append(tm.Problem(model, tm.Minimize(tm.Cost())).solve().value)
    assert gains[1] == pytest.approx(gains[0], rel=1e-9)
