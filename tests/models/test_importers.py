import io

import gymnasium
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from quantecon.markov import random_discrete_dp

import thermo_mdp as tm
from reference import instance_b

TABLE = """\
state,action,next_state,probability,reward
new,use,new,0.6,3
new,use,worn,0.25,1
new,use,worn,0.15,5
worn,use,worn,1,1
worn,scrap,gone,1,12
"""


def values(model):
    return tm.Problem(model, tm.Maximize(tm.Reward())).solve().values


def read(text, **options):
    options = {"discount": 0.9, "terminal_states": ["gone"], **options}
    return tm.MDP.from_frame(pd.read_csv(io.StringIO(text)), **options)


@pytest.mark.parametrize(
    ("name", "options", "n_states"),
    [
        ("FrozenLake8x8-v1", {}, 64),
        ("CliffWalking-v1", {"is_slippery": True}, 48),
        ("Taxi-v4", {"is_rainy": True}, 501),
    ],
)
def test_gymnasium_values_solve_the_environments_own_equation(name, options, n_states):
    env = gymnasium.make(name, **options)
    model = tm.MDP.from_gymnasium(env, discount=0.95)
    found = values(model)
    assert model.n_states == n_states
    for state, actions in env.unwrapped.P.items():
        q = [
            sum(p * (r + 0.95 * found[n] * (not end)) for p, n, r, end in rows)
            for rows in actions.values()
        ]
        assert state in model.terminal_states or max(q) == pytest.approx(found[state], abs=1e-7)


def test_a_solved_policy_earns_its_value_in_the_environment():
    env = gymnasium.make("CliffWalking-v1")
    result = tm.Problem(tm.MDP.from_gymnasium(env), tm.Maximize(tm.Reward())).solve()
    (state, _), total, ended = env.reset(seed=0), 0, False
    while not ended:
        state, reward, ended, _, _ = env.step(result.policy.act(state))
        total += reward
    assert total == pytest.approx(result.value) == -13


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "CartPole-v1", "no table of transitions"),
        (lambda: "Nowhere-v0", "cannot make"),
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: gymnasium.wrappers.ClipReward(gymnasium.make("Taxi-v4"), 0, 1), "ClipReward"),
    ],
)
def test_environments_that_their_table_does_not_describe(make, cause):
    with pytest.raises(tm.ModelError, match=cause):
        tm.MDP.from_gymnasium(make(), discount=0.9)


@pytest.mark.parametrize("form", [{}, {"sa_pair": True}, {"sparse": True}])
def test_quantecon_in_every_form(form):
    ddp = random_discrete_dp(6, 6, beta=0.9, k=3, random_state=0, **form)
    assert values(tm.MDP.from_quantecon(ddp)) == pytest.approx(ddp.solve().v)


def test_mdptoolbox_in_every_form():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(3), (3, 3)), rng.random((3, 3, 3))

    def cells(table):
        return np.fromiter(map(sp.csr_matrix, table), object)

    expected = (transitions * rewards).sum(axis=2).T
    for given in [
        (transitions, rewards),
        (cells(transitions), cells(rewards)),
        (tuple(transitions), expected),
    ]:
        model = tm.MDP.from_mdptoolbox(*given, discount=0.9)
        np.testing.assert_allclose(model.rewards, expected)
        np.testing.assert_allclose(model.transition_matrix()[[1]].toarray()[0], transitions[1, 0])


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ", "),
        TABLE.replace("next_state,probability", "Next State,PROBABILITY"),
        TABLE.replace("\nworn,use", "\n,,,,\nworn,use") + ",,,,\n",
        TABLE.replace("\n", ",note\n"),
    ],
)
def test_a_table_as_people_type_it(text):
    model = read(text)
    assert (model.states, model.actions) == (("new", "worn", "gone"), ("use", "scrap"))
    assert model.allowed.tolist() == [[True, False], [True, True], [False, False]]
    assert values(model) == pytest.approx([(2.8 + 0.9 * 0.4 * 12) / (1 - 0.9 * 0.6), 12, 0])


def test_an_accent_is_the_same_however_it_is_encoded():
    text = TABLE.replace("use", "re\u0301use", 1).replace(",use", ",r\u00e9use")
    assert read(text).actions == ("r\u00e9use", "scrap")


def test_numbered_states_keep_their_order_and_their_identity():
    text = "state,action,next_state,probability,cost\n1,0,0,1,2\n,,,,\n0,0,{},1,3\n"
    assert read(text.format(2), terminal_states=[2]).states == range(3)
    assert read(text.format("gone")).states == (1, 0, "gone")
    assert values(read(text.format("gone"))) == pytest.approx([-4.7, -3, 0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("reward", "gain"), "either reward or cost.*'gain'"),
        (TABLE.replace(",", ";"), "state;action"),
        (TABLE.replace("0.25", '"0,25"'), "Row 1 has the probability '0,25'"),
        (TABLE.replace("0.25", ""), "Row 1 has no probability"),
        (TABLE.replace("0.25", "0.2"), "state 'new', action 'use' sum to 0.95"),
        (TABLE.replace("0.25", "0.55").replace("0.15", "-0.15"), "negative"),
        (TABLE.replace("use,new", "use,New"), "No action is available in state 'New'"),
    ],
)
def test_a_broken_table_names_the_cause(text, cause):
    with pytest.raises(tm.ModelError, match=cause):
        read(text)


def test_outcomes_are_kept_and_folded():
    chances, targets = [[[0.2, 0.3, 0.5]], [[1, 0, 0]]], [[[1, 1, 0]], [[1, -1, -1]]]
    model = tm.MDP.from_outcomes(
        chances, targets, costs=[[[10, 0, 2]], [[1, np.nan, 0]]], horizon=1
    )
    assert model.transition_matrix().toarray().tolist() == [[0.5, 0.5], [0, 1]]
    assert model.costs.tolist() == [[3], [1]]
    assert model.outcomes.probabilities.tolist() == chances
    with pytest.raises(tm.ModelError, match="state 0, action 0, outcome 1"):
        tm.MDP.from_outcomes(chances, [[[1, 2, 0]], [[1, 0, 0]]], costs=[0, 0], horizon=1)


@pytest.mark.parametrize("method", ["auto", "clarabel"])
def test_stages_match_backward_induction(method):
    rng = np.random.default_rng(0)
    transitions, costs = rng.dirichlet(np.ones(3), (4, 3, 2)), rng.random((4, 3, 2))
    costs[1, 0, 0] = costs[3, 2, 1] = np.inf
    stages = [{"transitions": p, "costs": c} for p, c in zip(transitions, costs, strict=True)]
    stages[2] = tm.MDP(horizon=1, **stages[2])
    model = tm.MDP.from_stages(stages, discount=0.9, terminal_values=[1, 2, 3], initial=1)
    expected = np.array([1.0, 2, 3])
    for stage in reversed(range(4)):
        expected = -np.log(np.exp(-costs[stage] - 0.9 * transitions[stage] @ expected).sum(axis=1))
    result = tm.Problem(model, tm.Minimize(tm.Cost() - tm.Entropy())).solve(method)
    assert result.values == pytest.approx(expected)
    assert result.value == pytest.approx(expected[1])
    assert model.allowed.tolist() == np.isfinite(costs).tolist()


def test_stages_that_are_models_keep_their_start_and_must_agree():
    model = tm.MDP.from_stages([instance_b(horizon=1)] * 3)
    assert tm.Problem(model, tm.Minimize(tm.Cost())).solve().value == pytest.approx(0.1965)
    ended = tm.MDP.from_stages([instance_b()] * 2, terminal_states=[1])
    assert values(ended) == pytest.approx(values(instance_b(horizon=2, terminal_states=[1])))
    with pytest.raises(tm.ModelError, match="Stage 1 differs from stage 0 in its discount"):
        tm.MDP.from_stages([instance_b(), instance_b(discount=0.5)])
    with pytest.raises(tm.ModelError, match="only the last stage's are paid"):
        tm.MDP.from_stages([instance_b(terminal_values=[1, 2]), instance_b()])
    with pytest.raises(tm.ModelError, match="Stage 1: The probabilities"):
        tm.MDP.from_stages([instance_b(), {"transitions": [[[0.5]]], "costs": [0]}])


def test_one_step_is_a_softmax_in_each_context():
    rewards = pd.DataFrame([[1, 0], [0, 2]], ["sun", "rain"], ["walk", "ride"])
    model = tm.MDP.one_step(rewards=rewards, initial={"sun": 0.25, "rain": 0.75})
    result = tm.Problem(model, tm.Maximize(tm.Reward() + tm.Entropy())).solve()
    assert result.value == pytest.approx(0.25 * np.log(1 + np.e) + 0.75 * np.log(1 + np.e**2))
    assert result.policy.probabilities("rain")[0] == pytest.approx(1 / (1 + np.e**2))
