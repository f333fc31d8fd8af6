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
