"""Inputs that often break MDP and convex-optimisation libraries, on every route."""

import tracemalloc

import gymnasium
import numpy as np
import pytest
import scipy.sparse as sp

import thermo_mdp as tm
from reference import METHODS, loop


@pytest.fixture(params=METHODS)
def best(request):
    """Maximise reward plus a weighted entropy, or any other bonus."""

    def solve(model, tau=0.0, bonus=0.0):
        objective = tm.Maximize(tm.Reward() + tau * tm.Entropy() + bonus)
        result = tm.Problem(model, objective).solve(request.param)
        assert result.status == "optimal"
        return result

    return solve


def close(expected, within=1e-6):
    return pytest.approx(expected, abs=within)


def moves(successors, **options):
    """Deterministic transitions, from each state's successor under each action."""
    table = np.eye(len(successors))[np.array(successors)]
    return tm.MDP(table, layout="state-first", **options)


@pytest.mark.parametrize("third", [0.333333, np.float32(1 / 3), 0.33336])
@pytest.mark.parametrize("form", [np.asarray, lambda table: sp.csr_array(table[:, 0])])
def test_rounded_rows_are_renormalised(best, third, form):
    model = tm.MDP(form(np.full((3, 1, 3), third)), rewards=[1, 1, 1], discount=0.999)
    assert best(model).value == close(1000, 1e-8)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([0.5, 0.4], "sum to 0.9"),
        ([1.2, -0.2], "negative"),
        ([np.nan, 1], "nan"),
        ([0, 0], "sum to 0"),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, lambda table: sp.coo_array(table.reshape(6, 2))])
def test_wrong_rows_are_named(row, cause, form):
    table = np.full((2, 3, 2), 0.5)
    table[1, 2] = row
    with pytest.raises(tm.ModelError, match=f"state 'wet', action 'run' .*{cause}"):
        tm.MDP(
            form(table),
            costs=[0, 0],
            horizon=1,
            states=["dry", "wet"],
            actions=["sit", "walk", "run"],
        )


def test_repeated_successors_add_up(best):
    model = tm.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), discount=0.9)
    assert best(model).value == close(0.068891)


def test_termination_is_honoured(best):
    model = tm.MDP.from_gymnasium(gymnasium.make("Taxi-v4"), discount=0.9)
    assert best(model).value == close(-1.263323)


def test_no_bonus_after_the_end(best):
    model = moves([[1, 1], [1, 1]], rewards=[0, 0], discount=0.9, terminal_states=[1], initial=0)
    assert best(model, tau=1).value == close(np.log(2))


@pytest.mark.parametrize("staying", [-1, -1e-9, 0])
def test_endless_policies_are_passed_over(best, staying):
    model = moves([[0, 1], [1, 1]], rewards=[[staying, -5], [0, 0]], terminal_states=[1], initial=0)
    result = best(model)
    assert result.value == close(-5)
    assert result.terms["reward"] == close(-5)


@pytest.mark.parametrize(
    ("successors", "staying", "tau"), [([0, 0, 1], 0, 1), ([0, 1, 1], 0, 1), ([0, 1, 1], 1e-6, 0)]
)
def test_an_endless_bonus_is_unbounded(best, successors, staying, tau):
    model = moves(
        [successors, [1] * 3], rewards=[staying, 0], terminal_states=["out"], states=["in", "out"]
    )
    with pytest.raises(tm.UnboundedError, match="state 'in'"):
        best(model, tau)


@pytest.mark.parametrize(("initial", "value"), [(0, -2), (None, -np.inf)])
def test_no_way_out_is_infinite_there_and_right_elsewhere(best, initial, value):
    successors = [[2, 1], [3, 3], [2, 2], [3, 3]]
    result = best(moves(successors, costs=np.ones(4), terminal_states=[3], initial=initial))
    assert result.values == close([-2, -1, -np.inf, 0])
    assert [result.value, result.terms["reward"]] == close([value, value])


def test_several_classes_are_named():
    with pytest.raises(tm.ModelError, match=r"\{state 'a'\}, \{state 'b'\}"):
        moves([[0], [1]], costs=[0, 1], average=True, states="ab")


def test_a_periodic_chain_has_its_gain(best):
    result = best(moves([[1], [2], [0]], rewards=[0, 1, 5], average=True, initial=0))
    assert result.value == close(2)
    assert result.values == close([-5 / 3, 1 / 3, 4 / 3])


@pytest.mark.parametrize("scale", [1e-21, 1e-6, 1e6])
def test_scale_does_not_matter(best, scale):
    result = best(loop([scale, 0], discount=0), tau=scale)
    assert result.value / scale == close(1.313262)
    assert np.asarray(result.policy)[0, 0] == close(0.731059)


def test_large_rewards_do_not_overflow(best):
    assert best(loop([800, 799], discount=0.5), tau=1).value == close(1600.626523)


def test_unreached_states_get_their_own_policy(best):
    result = best(moves([[0, 0], [1, 1]], rewards=[[0, 0], [1, 0]], discount=0.5, initial=0), tau=1)
    assert np.asarray(result.policy)[1] == close([0.731059, 0.268941])
    assert result.values[1] == close(2.626523)
    assert not result.occupancy[1].any()


def test_no_early_stop(best):
    assert best(loop([1], discount=0.999)).value == close(1000, 1e-8)


@pytest.mark.parametrize(("tau", "value"), [(0, 0), (1, 1.386294)])
def test_flat_rewards(best, tau, value):
    assert best(loop([0, 0], discount=0.5), tau).value == close(value)


def test_the_divergence_is_from_the_prior(best):
    result = best(loop([0, 0], discount=0.5), bonus=-tm.PolicyKL([0.9, 0.1]))
    assert result.value == close(0, 1e-9)
    assert np.asarray(result.policy)[0] == close([0.9, 0.1])


def test_a_zero_prior_forbids_the_action(best):
    result = best(loop([0, 5], discount=0.5), bonus=-tm.PolicyKL([1, 0]))
    assert result.value == close(0, 1e-12)
    assert np.asarray(result.policy).tolist() == [[1, 0]]
    assert result.terms == {"reward": 0, "entropy": 0, "policy_kl": 0}


@pytest.mark.parametrize(
    "payoffs",
    [
        {"rewards": [[1, -np.inf]]},
        {"costs": [[-1, np.inf]]},
        {"rewards": [[1, np.nan]], "allowed": [[True, False]]},
        {"rewards": np.ma.array([[1, 9]], mask=[[False, True]])},
    ],
)
def test_unavailable_actions(best, payoffs):
    result = best(tm.MDP([[[1], [0]]], discount=0.5, **payoffs), tau=1)
    assert result.value == close(2)
    assert np.asarray(result.policy).tolist() == [[1, 0]]


def test_soft_backup(best):
    assert best(loop([1, 0], discount=0.5), tau=1).value == close(2.626523)


def test_sparse_input_stays_sparse(best):
    def ring(size):
        steps = sp.eye_array(size, k=1) + sp.eye_array(size, k=1 - size)
        return best(tm.MDP(steps, rewards=np.ones(size), discount=0.9)).value

    ring(100)  # imports and compiles
    tracemalloc.start()
    value, (_, peak) = ring(100_000), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert value == close(10)
    assert peak < 500e6  # a dense matrix would take 80 GB


def test_ambiguous_axes_need_a_layout():
    with pytest.raises(tm.ModelError, match=r"state-first.*action-first"):
        tm.MDP(np.full((2, 2, 2), 0.5), costs=[0, 1], discount=0.9)


def test_reward_on_an_outcome(best):
    model = tm.MDP.from_outcomes([[[0.25, 0.75]]], [[[0, 0]]], rewards=[[[8, 0]]], horizon=1)
    assert best(model).value == close(2)


@pytest.mark.parametrize(
    ("discount", "values"), [(0.9, [26.244, 29.484, 33.484]), (0.96, [74.6496, 78.1056, 82.1056])]
)
def test_the_forest_of_pymdptoolbox(best, discount, values):
    wait = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
    model = tm.MDP.from_mdptoolbox(
        [wait, [[1, 0, 0]] * 3], [[0, 0], [0, 1], [4, 2]], discount=discount
    )
    assert best(model).values == close(values)


def test_the_two_states_of_quantecon(best):
    from quantecon.markov import DiscreteDP

    ddp = DiscreteDP([[5, 10], [-1, -np.inf]], [[(0.5, 0.5), (0, 1)], [(0, 1), (0.5, 0.5)]], 0.95)
    assert best(tm.MDP.from_quantecon(ddp)).values == close([-8.571429, -20])
