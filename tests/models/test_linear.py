"""Todorov's model, against its equations in z = exp(-beta V)."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import logsumexp, rel_entr

import thermo_mdp as tm
from reference import CRITERIA, METHODS, Case, instance_b


def solve(model, beta=1.0, method="auto"):
    return tm.Problem(model, tm.Minimize(tm.Cost() + tm.TransitionKL() / beta)).solve(method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(3))
def test_the_desirability_equation(criterion, method, seed):
    rng, beta = np.random.default_rng(seed), [0.5, 1, 3][seed]
    passive = rng.random((6, 6)) * (rng.random((6, 6)) < 0.5) + np.roll(np.eye(6), 1, axis=1)
    passive /= passive.sum(axis=1, keepdims=True)
    costs, ends = rng.random(6), rng.random(6)
    operator, z = np.exp(-beta * costs)[:, None] * passive, np.exp(-beta * ends)
    if criterion == "finite horizon":
        options = {"horizon": 4, "terminal_values": ends}
        ahead = np.linalg.matrix_power(operator, 3) @ z
        z = operator @ ahead
    elif criterion == "first exit":
        options = {"terminal_states": [5], "terminal_values": ends}
        z[:5] = np.linalg.solve(np.eye(5) - operator[:5, :5], operator[:5, 5] * z[5])
        ahead = z
    elif criterion == "discounted":
        options = {"discount": 0.8}
        for _ in range(300):
            z = operator @ z**0.8
        ahead = z**0.8
    else:
        options, (roots, vectors) = {"average": True}, np.linalg.eig(operator)
        ahead = np.abs(vectors[:, roots.real.argmax()])
        z = np.array([roots.real.max()])
    result = solve(tm.LinearMDP(passive, costs=costs, **options), beta, method)
    controlled = passive * ahead / (passive @ ahead)[:, None]

    assert result.status == "optimal"
    assert result.value == pytest.approx(-np.log(z).mean() / beta, abs=1e-7)
    np.testing.assert_allclose(
        result.controlled_transitions().toarray()[:5], controlled[:5], atol=1e-4
    )
    np.testing.assert_allclose(
        np.asarray(result.policy).reshape(-1, 6)[:5], controlled[:5], atol=1e-4
    )


@pytest.mark.parametrize("cost", [1e-3, 0.3, 1, 10, 1e4])
def test_a_long_walk_where_z_underflows(cost):
    """On a line with a reflecting end, z(k) is proportional to cosh(rate * (k + 1/2))."""
    size, steps = 3000, np.arange(3000)
    passive = sp.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(size, size)).tolil()
    passive[0, 0] = 0.5
    result = solve(tm.LinearMDP(passive, costs=np.full(size, cost), terminal_states=[size - 1]))
    phase = (cost + np.log1p(np.sqrt(-np.expm1(-2 * cost)))) * (steps + 0.5)
    log_z = np.logaddexp(phase, -phase)
    assert result.route == "todorov"
    assert np.abs(result.values - (log_z[-1] - log_z)).max() <= result.gap


@pytest.mark.parametrize("spread", [0, 1, 300])
def test_a_grid_solves_its_equation_whatever_the_costs(spread):
    passive = tm.scenarios.linear_grid(40).passive()
    costs = 10 + spread * np.random.default_rng(0).random(1600) ** 8
    result = solve(tm.LinearMDP(passive, costs=costs, terminal_states=[1599]))
    backed_up = costs[:-1] - logsumexp(-result.values, b=passive.toarray()[:-1], axis=1)
    np.testing.assert_allclose(result.values[:-1], backed_up, atol=1e-7)


def test_repeated_entries_are_one_move():
    passive = sp.csr_array(([0.25, 0.5, 0.25, 1], [1, 0, 1, 1], [0, 3, 4]))
    model = tm.LinearMDP(passive, costs=[[0, 2], [0, 0]], horizon=1, initial=0)
    entropy = tm.Problem(model, tm.Maximize(tm.Entropy())).solve().value
    assert [entropy, solve(model).value] == pytest.approx([np.log(2), -np.log(0.5 + 0.5 / np.e**2)])


def test_a_large_result_stays_sparse():
    result = solve(tm.scenarios.linear_grid(150))
    assert result.controlled_transitions().sum(axis=1)[:-1] == pytest.approx(1)
    assert result.to_frame().occupancy.sum() == pytest.approx(result.terms["cost"])
    with pytest.raises(tm.TooLargeError, match="to_frame"):
        np.asarray(result.policy)


def test_bad_passive_dynamics():
    with pytest.raises(tm.ModelError, match=r"passive in state 'b' sum to 0\.5"):
        tm.LinearMDP([[1, 0], [0.5, 0]], costs=[0, 0], horizon=1, states="ab")
    with pytest.raises(tm.ModelError, match=r"\(S, S\)"):
        tm.LinearMDP(np.ones((2, 3)) / 3, costs=[0, 0], horizon=1)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("beta", [0.3, 1, 2])
def test_an_embedding_keeps_each_actions_cost_and_bounds_the_optimum(criterion, beta):
    case = Case.random(criterion, 3, states=9, actions=3)
    case.costs += 5  # or the relaxation of a first-exit model may profit by never ending
    linear = tm.LinearMDP.embed(case.model(), beta=beta)
    passive = linear.passive().toarray()
    state_costs = linear.costs.sum(1) / linear.allowed.sum(1).clip(1)
    for state, action in np.argwhere(case.live):
        divergence = rel_entr(case.transitions[state, action], passive[state]).sum()
        assert state_costs[state] + divergence / beta == pytest.approx(case.costs[state, action])
    assert solve(linear, beta).value < case.optimum()[0]


def test_an_inexact_embedding_must_be_asked_for():
    model = tm.MDP([[[1], [1]]], costs=[[1, 3]], horizon=1, states=["only"])
    with pytest.raises(tm.ModelError, match=r"no exact embedding of state 'only'.*approximate"):
        tm.LinearMDP.embed(model)
    assert solve(tm.LinearMDP.embed(model, approximate=True)).value == pytest.approx(2)
    with pytest.raises(tm.ModelError, match="underflows"):
        tm.LinearMDP.embed(instance_b(), beta=1e4)
