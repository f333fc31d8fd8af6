import numpy as np
import pandas as pd
import pytest

import thermo_mdp as tm
from reference import CRITERIA, Case, instance_b


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(4))
def test_terms_match_dense_linear_algebra(criterion, seed):
    case, rng = Case.random(criterion, seed), np.random.default_rng(seed)
    policy, prior = case.random_policy(rng), case.random_policy(rng)
    terms = [tm.Cost(), tm.Entropy(), tm.PolicyKL(prior), 2 * tm.Reward() + 1]
    expected = [case.cost(policy), -case.divergence(policy, 1), case.divergence(policy, prior)]
    table = tm.evaluate(case.model(), {"random": policy}, terms)
    assert list(table) == ["cost", "entropy", "policy_kl", "2 * Reward() + 1"]
    assert table.loc["random"].tolist() == pytest.approx(
        [*expected, 1 - 2 * expected[0]], abs=1e-10
    )


def test_every_way_to_give_a_policy():
    model = instance_b(states=["x", "y"], actions=["a", "b"])
    policies = {
        "result": tm.Problem(model, tm.Minimize(tm.Cost())).solve(),
        "actions": [0, 1],
        "staged actions": [[0, 1]] * 3,
        "table": np.eye(2),
        "labelled": tm.Policy([[0, 1], [1, 0]], states=["y", "x"], actions=["a", "b"]),
        "frame": pd.DataFrame([[0.0, 1], [1, 0]], ["x", "y"], ["b", "a"]),
    }
    assert tm.evaluate(model, policies).cost.tolist() == pytest.approx([0.1965] * 6)


def test_a_mixture_averages_its_parts():
    first, second = (tm.Policy.deterministic(actions, 2) for actions in ([0, 1], [1, 0]))
    table = tm.evaluate(
        instance_b(),
        {"mix": tm.MixturePolicy([first, second], [0.75, 0.25])},
        [tm.Cost(), tm.Entropy()],
    )
    assert table.loc["mix"].tolist() == pytest.approx([0.75 * 0.1965 + 0.25 * 3.957, 0])


def test_a_policy_that_never_ends():
    model = tm.MDP(
        np.eye(3)[[[1, 2], [1, 2], [2, 2]]], costs=[3, 1, 0], terminal_states=[2], initial=0
    )
    terms = [tm.Cost(), tm.Reward(), tm.Expected([3, 0, 0])]
    assert tm.evaluate(model, {"stay": [0, 0, 0]}, terms).loc["stay"].tolist() == [
        np.inf,
        -np.inf,
        3,
    ]
    assert tm.evaluate(model, {"leave": [1, 0, 0]}, terms).loc["leave"].tolist() == [3, -3, 3]


def test_the_gain_of_a_policy_with_two_classes_depends_on_the_start():
    transitions = [[[0, 0.25, 0.75], [1, 0, 0]], [[0, 1, 0], [1, 0, 0]], [[0, 0, 1], [1, 0, 0]]]
    model = tm.MDP(transitions, costs=[0, 4, 8], average=True, initial=0)
    assert tm.evaluate(model, {"split": [0, 0, 0]}).cost.item() == pytest.approx(7)


def test_leaving_the_prior_costs_infinitely_only_where_the_policy_goes():
    model = tm.MDP(np.eye(3)[[[0, 0], [1, 1], [2, 2]]], costs=[0, 0, 0], discount=0.9, initial=0)
    table = tm.evaluate(model, {"here": [1, 0, 0], "elsewhere": [0, 1, 1]}, [tm.PolicyKL([1, 0])])
    assert table.policy_kl.tolist() == [np.inf, 0]


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ([1, 1], "action 1 in state 1 at stage 0, where it is not available"),
        ([0, 2], "actions run from 0 to 1"),
        ([[0.5, 0.4], [1.0, 0]], "state 0 sum to 0.9"),
        ([0.0, 1.0, 0.0], r"shape \(3,\)"),
        (np.eye(2, dtype=int), "could be actions by stage, or probabilities"),
    ],
)
def test_bad_policies(policy, cause):
    with pytest.raises(tm.ModelError, match=f"Policy 'mine'.*{cause}"):
        tm.evaluate(instance_b(horizon=2, allowed=[[1, 1], [1, 0]]), {"mine": policy})


def test_a_run_too_long_for_floating_point_is_refused():
    """Against a drift of 9 to 1, the time to the end grows ninefold with each state."""

    def duration(size):
        steps = 0.1 * np.eye(size, k=-1) + 0.9 * np.eye(size, k=1)
        steps[-1, -1] = 0.9
        model = tm.MDP(steps, costs=np.ones(size), terminal_states=[0], initial=1)
        return tm.evaluate(model, {"drift": [0] * size}).cost.item()

    assert duration(8) == pytest.approx(10 * (9**7 - 1) / 8)
    with pytest.raises(tm.ModelError, match="so long to end"):
        duration(30)


@pytest.mark.parametrize("size", [41, 401])
@pytest.mark.parametrize("barrier", [5, 25, 60])
def test_a_double_well_has_its_boltzmann_distribution(size, barrier):
    position = np.linspace(-1.2, 1.2, size)
    energy = barrier * (position**2 - 1) ** 2 + position
    neighbours = np.eye(size, k=1) + np.eye(size, k=-1)
    metropolis = 0.5 * neighbours * np.exp(np.minimum(energy[:, None] - energy, 0))
    metropolis += np.diag(1 - metropolis.sum(axis=1))
    model = tm.MDP(metropolis, costs=position, average=True)
    mean = np.average(position, weights=np.exp(-energy))
    assert tm.evaluate(model, {"free": [0] * size}).cost.item() == pytest.approx(mean, abs=1e-7)
