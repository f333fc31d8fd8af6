import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import thermo_mdp as tm
from reference import Case

RNG = np.random.default_rng(0)
TRANSITIONS, PAYOFFS = RNG.dirichlet(np.ones(3), (3, 3)), RNG.random((3, 3, 3))
TWO_STATES = np.full((2, 1, 2), 0.5)


def action_first(table):
    return table.transpose(1, 0, 2)


@pytest.mark.parametrize(
    ("arrange", "layout"),
    [
        (lambda table: table.tolist(), "state-first"),
        (lambda table: table.reshape(9, 3), None),
        (lambda table: sp.csc_matrix(table.reshape(9, 3)), None),
        (lambda table: sp.coo_array(table), "state-first"),
        (action_first, "action-first"),
        (lambda table: sp.csr_array(action_first(table).reshape(9, 3)), "action-first"),
        (lambda table: [sp.csr_matrix(each) for each in action_first(table)], "action-first"),
    ],
)
def test_every_layout_gives_the_same_model(arrange, layout):
    model = tm.MDP(arrange(TRANSITIONS), rewards=arrange(PAYOFFS), discount=0.9, layout=layout)
    np.testing.assert_allclose(model.transition_matrix().toarray(), TRANSITIONS.reshape(9, 3))
    np.testing.assert_allclose(model.rewards, (TRANSITIONS * PAYOFFS).sum(axis=2))


def test_stored_zeros_are_not_transitions():
    matrix = sp.csr_array(([1.0, 0.0, 0.0, 1.0], [0, 1, 0, 1], [0, 2, 4]))
    with pytest.raises(tm.ModelError, match="2 classes"):
        tm.MDP(matrix, costs=[0, 1], average=True)


def test_a_possible_infinite_cost_makes_the_action_unavailable():
    costs = [[[np.inf, 1], [np.inf, 2], [0, 0]]] * 2
    model = tm.MDP([[[0, 1], [0.5, 0.5], [1, 0]]] * 2, costs=costs, horizon=1)
    assert model.allowed.tolist() == [[True, False, True]] * 2
    assert model.costs.tolist() == [[1, 0, 0]] * 2


def test_the_model_and_the_callers_arrays_never_touch():
    matrix = sp.csr_array([[0.33333, 0.66666], [0, 1]])
    costs, initial, ends = np.array([[1.0], [2]]), np.array([0.5, 0.5]), np.array([1.0, 2])
    model = tm.MDP(matrix, costs=costs, initial=initial, terminal_values=ends, horizon=2)
    before = tm.evaluate(model, {"p": [0, 0]}).cost.item()
    assert matrix.data.tolist() == [0.33333, 0.66666, 1]
    for array in (matrix.data, costs, initial, ends, model.costs, model.transition_matrix().data):
        array[:] = 0
    assert tm.evaluate(model, {"p": [0, 0]}).cost.item() == before
    with pytest.raises(AttributeError, match="cannot be changed"):
        model.discount = 0.5


@pytest.mark.parametrize(
    ("states", "initial"),
    [
        (None, 1),
        (None, np.int64(1)),
        (None, (0, 1)),
        ("ab", "b"),
        ("ab", 1),
        ("ab", {"b": 1}),
        ("ab", pd.Series({"b": 1.0, "a": 0.0})),
        ([1, 0], 0),
        ([(0, 0), (1, 0)], (1, 0)),
    ],
)
def test_ways_to_name_the_start(states, initial):
    model = tm.MDP(TWO_STATES, costs=[0, 0], horizon=1, states=states, initial=initial)
    assert model.initial.tolist() == [0, 1]


@pytest.mark.parametrize("ends", ["b", ["b"], {"b"}, [1], np.array([False, True])])
def test_ways_to_name_terminal_states(ends):
    model = tm.MDP(TWO_STATES, costs=[0, 0], states="ab", terminal_states=ends)
    assert (model.terminal_states.tolist(), model.criterion) == ([1], "first exit")


def test_labelled_tables_are_matched_by_label():
    costs = pd.DataFrame([[4, 3], [2, 1]], ["y", "x"], ["b", "a"])
    model = tm.MDP(np.full((4, 2), 0.5), costs=costs, horizon=1, states="xy", actions="ab")
    assert model.costs.tolist() == [[1, 2], [3, 4]]


def test_terminal_values_have_the_models_sign_and_are_discounted():
    chain = [[[0, 1, 0]], [[0, 0, 1]], [[0, 0, 1]]]
    options = {
        "rewards": [1, 1, 9],
        "terminal_values": [0, 4, 8],
        "discount": 0.5,
        "terminal_states": [2],
    }
    for horizon, values in [(None, [3.5, 5, 8]), (1, [3, 5, 8]), (5, [3.5, 5, 8])]:
        model = tm.MDP(chain, horizon=horizon, **options)
        assert tm.Problem(model, tm.Maximize(tm.Reward())).solve().values == pytest.approx(values)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"discount": None}, "needs a criterion"),
        ({"discount": 1}, "needs a criterion"),
        ({"discount": 1.1}, "between 0 and 1"),
        ({"horizon": 2.5}, "whole number"),
        ({"horizon": 0}, "at least 1"),
        ({"average": True}, "goes with no discount"),
        ({"rewards": [0, 0]}, "exactly one"),
        ({"costs": [0, 0, 0]}, r"costs has shape \(3,\)"),
        ({"costs": [0, np.nan]}, "nan at state 1, action 0"),
        ({"costs": [0, -np.inf]}, "-inf at state 1, action 0"),
        ({"costs": [0, np.inf]}, "No action is available in state 1"),
        ({"costs": [[0], [1, 2]]}, "rectangular"),
        ({"allowed": [[0.5], [1]]}, "true or false"),
        ({"initial": 2}, "initial: there is no state 2"),
        ({"initial": [0.5, 0.6]}, "initial sum to 1.1"),
        ({"terminal_states": [-1]}, "no state -1"),
        ({"terminal_values": [1, 1]}, "never be paid"),
        ({"horizon": 1, "terminal_values": [1, np.inf]}, "inf at state 1"),
        ({"states": ["a", "a"]}, "repeats the label 'a'"),
        ({"states": "abc"}, "3 labels for 2 states"),
        ({"layout": "action-first"}, "does not fit"),
        ({"layout": "rows"}, "not known"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(tm.ModelError, match=cause):
        tm.MDP(TWO_STATES, **{"costs": [0, 1], "discount": 0.9, **options})


def test_a_column_out_of_range_is_refused():
    matrix = sp.csr_array(np.eye(2))
    matrix.indices[1] = 7
    with pytest.raises(tm.ModelError, match="state 1, action 0 has a column out of range"):
        tm.MDP(matrix, costs=[0, 0], discount=0.5)


def test_sizes_past_a_limit_are_refused():
    for attempt in (
        lambda: tm.MDP(TWO_STATES, costs=[0, 0], horizon=10**12),
        lambda: tm.scenarios.garnet(1000, horizon=100_000),
        lambda: tm.scenarios.garnet(10**9),
        lambda: tm.scenarios.grid(10**5),
        lambda: tm.scenarios.linear_grid(150).costs,
    ):
        with pytest.raises(tm.TooLargeError, match="the limit is"):
            attempt()


@pytest.mark.parametrize("seed", range(40))
def test_weak_communication_matches_enumeration(seed):
    """States that recur under some policy must all be able to reach each other."""
    case, rng = Case.random("average", seed, states=5, actions=2), np.random.default_rng(seed)
    case.transitions = np.eye(5)[rng.integers(5, size=(5, 2, 2 - seed % 2))].mean(axis=2)

    def reach(policy):
        step = np.eye(5) + np.einsum("sa,san->sn", policy, case.transitions)
        return np.linalg.matrix_power(step, 5) > 0

    reaches = [reach(policy) for policy in case.deterministic_policies()]
    recurs = np.any([(each <= each.T).all(axis=1) for each in reaches], axis=0)
    if reach(case.allowed)[np.ix_(recurs, recurs)].all():
        assert case.model().criterion == "average"
    else:
        with pytest.raises(tm.ModelError, match="weakly communicating"):
            case.model()
