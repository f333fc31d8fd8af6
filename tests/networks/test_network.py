import pickle
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

import thermo_mdp as tm
from network_reference import Brute, random_network
from thermo_mdp.networks import joint

SEEDS = range(25)
FAIR = [0.5, 0.5]


def reading(error):
    return np.array([[1 - error, error], [error, 1 - error]])


@pytest.fixture(params=[4096, 1], ids=["small", "by the chain rule"])
def any_size(request, monkeypatch):
    monkeypatch.setattr("thermo_mdp.networks.joint.SMALL_JOINT", request.param)


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("seed", SEEDS)
def test_measures_match_the_full_joint(seed):
    net, rng = random_network(seed, zeros=seed % 2), np.random.default_rng(seed)
    brute = Brute(net)
    for _ in range(4):
        first, second, given = (
            [str(each) for each in rng.choice(net.nodes, size, False)]
            for size in rng.integers([1, 1, 0], 5)
        )
        information = net.mutual_information(first, second, given)
        assert information == pytest.approx(brute.information(first, second, given), abs=1e-12)
        assert net.entropy(first, given) == pytest.approx(
            brute.entropy(first + given) - brute.entropy(given), abs=1e-12
        )
        assert not net.d_separated(first, second, given) or information < 1e-12
    found = net.information_exchange()
    parts = [(brute.joint * each).sum() for each in brute.exchange()]
    assert [found.initial, found.transfer, found.final] == pytest.approx(parts, abs=1e-12)
    assert found.theta == pytest.approx(parts[2] - parts[1] - parts[0], abs=1e-12)
    sets = net.information_sets()
    assert sum(net.mutual_information(*each) for each in sets["transfer"]) == pytest.approx(
        parts[1], abs=1e-12
    )
    assert net.mutual_information(*sets["final"]) == pytest.approx(parts[2], abs=1e-12)


def test_samples_are_unbiased_and_know_their_error():
    scores = []
    for seed in range(60):
        net = random_network(seed, zeros=seed % 2)
        for measure in (
            lambda net=net, **how: net.information_exchange(**how).theta,
            lambda net=net, **how: net.mutual_information("x1", "c3", "y2", **how),
        ):
            sampled = measure(samples=2000, seed=seed)
            assert not sampled.exact
            if sampled.standard_error > 1e-9:
                scores.append((sampled - measure()) / sampled.standard_error)
    assert abs(np.mean(scores)) < 0.35
    assert 0.75 < np.std(scores) < 1.3


def random_backward(net, seed):
    rng = np.random.default_rng(seed)
    system = [name for name in net.nodes if net.role(name) == "system"]
    result = {}
    for before, name in pairwise(system):
        shape = net.table(name).swapaxes(net.parents(name).index(before), -1).shape
        result[name] = rng.dirichlet(np.ones(shape[-1]), shape[:-1])
    return system, result


@pytest.mark.parametrize("seed", SEEDS)
def test_the_second_law_and_the_fluctuation_theorem(seed):
    net = random_network(seed, zeros=seed % 2)
    brute, (system, backward) = Brute(net), random_backward(net, seed)
    production, (initial, transfer, final) = net.entropy_production(backward), brute.exchange()
    sigma = np.log(brute.marginal(system[:1]) + 1e-300) - np.log(
        brute.marginal(system[-1:]) + 1e-300
    )
    for before, name in pairwise(system):
        swapped = [name if each == before else each for each in net.parents(name)]
        sigma = sigma + np.log(brute.spread(net.table(name), [*net.parents(name), name]) + 1e-300)
        sigma = sigma - np.log(brute.spread(backward[name], [*swapped, before]))
    exponent = np.where(brute.joint > 0, final - transfer - initial - sigma, 0)
    assert production.mean == pytest.approx((brute.joint * sigma).sum())
    assert production.fluctuation_average == pytest.approx((brute.joint * np.exp(exponent)).sum())
    assert production.slack >= 0
    assert seed % 2 or production.fluctuation_average == pytest.approx(1)


def engine(error, readings=1):
    net = tm.CausalNetwork()
    net.add("x1", FAIR, role="system")
    for index in range(readings):
        net.add(f"m{index}", reading(error), ["x1"], "controller")
    net.add("x2", np.full((2,) * (readings + 2), 0.5), net.nodes, "system")
    return net


def test_a_bit_read_three_times():
    assert engine(0.1, 3).information_exchange().transfer == pytest.approx(0.59778242, abs=1e-8)


@pytest.mark.parametrize(
    ("error", "assumed", "mean", "average"),
    [(0.1, 0.1, -0.36806421, 1), (0.1, 0.2, -0.33137419, 1), (0, 0.5, 0, 0.5), (0.1, 0, np.inf, 1)],
)
def test_the_szilard_engine(error, assumed, mean, average):
    production = engine(error).entropy_production({"x2": [reading(assumed)] * 2})
    assert (production.mean, production.fluctuation_average) == pytest.approx(
        (mean, average), abs=1e-8
    )
    assert engine(0.1).information_exchange().theta == pytest.approx(-0.36806421, abs=1e-8)


def test_transfer_has_a_direction():
    net = tm.CausalNetwork()
    net.add("y0", FAIR)
    for step in range(6):
        net.add(f"x{step}", FAIR, role="system")
        net.add(f"y{step + 1}", np.eye(2), f"x{step}")
    xs, ys = ([f"{name}{step}" for step in range(6)] for name in "xy")
    assert net.transfer_entropy(xs, ys) == pytest.approx(5 * np.log(2))
    assert net.transfer_entropy(ys, xs) == pytest.approx(0, abs=1e-12)


def long_network(steps=60):
    net = tm.CausalNetwork()
    net.add("x0", FAIR, role="system")
    for step in range(steps):
        net.add(f"m{step}", reading(0.2), [f"x{step}"], "controller")
        net.add(
            f"x{step + 1}",
            np.stack([reading(0.05)] * 2, axis=1),
            [f"x{step}", f"m{step}"],
            "system",
        )
    return net


def test_long_networks():
    net, binary = long_network(), lambda p: -p * np.log(p) - (1 - p) * np.log(1 - p)
    assert net.mutual_information("x0", "x60") == pytest.approx(
        np.log(2) - binary((1 - 0.9**60) / 2), abs=1e-14
    )
    assert net.entropy([f"x{step}" for step in range(61)], exact=True) == pytest.approx(
        np.log(2) + 60 * binary(0.05)
    )
    found = net.information_exchange()
    short = [long_network(steps).information_exchange().transfer for steps in (11, 12)]
    assert (
        abs(found.transfer - short[1] - 48 * (short[1] - short[0]))
        < 4 * found.transfer.standard_error
    )
    with pytest.raises(tm.TooLargeError):
        net.information_exchange(exact=True)
    with pytest.raises(tm.TooLargeError):
        net.marginal(net.nodes)
    assert net.entropy_production(random_backward(net, 0)[1]).fluctuation_average == pytest.approx(
        1
    )


def test_a_node_with_many_children():
    net = tm.CausalNetwork()
    net.add("bias", FAIR)
    for flip in range(100):
        net.add(flip, reading(0.1), "bias")
    assert net.mutual_information("bias", range(100)) == pytest.approx(np.log(2))


def test_the_graph_is_a_copy():
    net = pickle.loads(pickle.dumps(engine(0.1)))
    graph = net.graph
    assert nx.get_node_attributes(graph, "role") == {
        "x1": "system",
        "m0": "controller",
        "x2": "system",
    }
    graph.clear()
    net.table("x1")[0] = 7
    assert (net.ancestors("x2"), net.marginal("x1").tolist()) == (["x1", "m0"], FAIR)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("x1", np.eye(2), ["x2"]), "'x1'.*no cycles"),
        (("z", np.eye(2), ["z"]), "'z'.*no cycles"),
        (("z", np.eye(2), ["w"]), "'z' has the parent 'w'"),
        (("x3", np.eye(2), ["x1"], "system"), "'x3'.*skips a step"),
        (("z", np.eye(3), ["x1"]), r"'z' has shape \(3, 3\)"),
        (("z", [[1, 0], [0.5, 0.4]], ["x1"]), "'z', x1 = 1 sum to 0.9"),
    ],
)
def test_bad_nodes(arguments, message):
    net = engine(0.1)
    with pytest.raises(tm.ModelError, match=message):
        net.add(*arguments)
    assert len(net.nodes) == 3


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda net: net.entropy("x9"), "no node 'x9'"),
        (lambda net: net.entropy_production({}), "'x2'"),
        (lambda net: net.entropy_production({"x2": np.eye(2)}), "'x2' has shape"),
        (
            lambda net: net.thermodynamics({"x2": [0, 1]}, start=[0, 0], end=[0, 0]),
            "'x2' does not keep the Boltzmann",
        ),
    ],
)
def test_bad_questions(ask, message):
    with pytest.raises(tm.ModelError, match=message):
        ask(engine(0.1))


def test_drawing_keeps_lanes_and_names(tmp_path):
    net = engine(0.1)
    net.add("$a^$", FAIR, role="$b^$")
    ax = net.plot()
    ax.figure.savefig(tmp_path / "network.png")
    places = {text.get_text(): text.get_position() for text in ax.texts}
    assert places["x1"][1] == places["x2"][1] != places["m0"][1] != places["$a^$"][1]
    assert places["x1"][0] < places["m0"][0] < places["x2"][0]


@pytest.mark.parametrize("room", [6, 10_000])
@pytest.mark.parametrize("seed", range(8))
def test_summaries_of_the_past_change_no_answer(seed, room, monkeypatch):
    for name, value in {"LONG_NETWORK": 0, "MOST_IN_SUMMARY": room, "SMALL_JOINT": 1}.items():
        monkeypatch.setattr(joint, name, value)
    net, rng = random_network(seed), np.random.default_rng(seed)
    for extra in range(2):
        brute = Brute(net)
        for size in (1, 2, 3, 6):
            names = rng.permutation(net.nodes[-3 * size :])[:size].tolist()
            assert net.entropy(names) == pytest.approx(brute.entropy(names), abs=1e-12)
        sampled = net.entropy(names[:3], samples=4000)
        assert abs(sampled - brute.entropy(names[:3])) < 5 * sampled.standard_error
        size = net.marginal(net.nodes[0]).size
        net.add(f"late{extra}", rng.dirichlet([1, 1], size), net.nodes[:1])
