import numpy as np
import pytest

import thermo_mdp as tm
from learning_reference import Hypotheses
from reference import instance_b
from thermo_mdp import agents

NOISY = [[0.9, 0.1], [0.1, 0.9]]


def test_a_problem_shows_what_decisions_see():
    objective = tm.Minimize(tm.Cost() + tm.TransferEntropy(1))
    net = tm.Problem(instance_b(), objective).network()
    assert net.parents("u3") == ["u2", "x3"]
    assert tm.Problem(instance_b(), objective, memory="full", sensor=NOISY).network().parents(
        "u3"
    ) == ["u1", "u2", "y3"]
    with pytest.raises(tm.UndefinedError, match="'u1' has no table"):
        net.entropy("x2")
    assert (
        len(tm.Problem(tm.scenarios.grid(100), tm.Minimize(tm.Cost())).network(steps=2).nodes) == 5
    )


@pytest.mark.parametrize("sensor", [None, NOISY])
def test_the_graph_alone_gives_the_terms(sensor):
    result = tm.Problem(instance_b(), tm.thermodynamic_objective(10), sensor=sensor).solve()
    found = result.network().information_exchange()
    assert (found.transfer, found.final) == pytest.approx(
        (result.terms["transfer_entropy"], result.terms["final_correlation"])
    )
    told = result.network(readings=True).information_exchange().transfer
    assert told == pytest.approx(found.transfer) if sensor is None else told > found.transfer
    less = tm.Problem(
        instance_b(), tm.Minimize(tm.Cost() + tm.TransferEntropy() / 10), sensor=sensor
    ).solve()
    assert less.network().information_exchange().transfer < less.terms["transfer_entropy"]


def history(net):
    return [name for name in net.nodes if name[0] in "xuo"]


@pytest.mark.parametrize("seed", range(6))
def test_a_policy_in_a_family_gains_what_the_graph_says(seed):
    case = Hypotheses.random(seed)
    policy = case.random_policy(seed)
    net = tm.CausalNetwork.unrolled(case.family(), policy)
    assert net.role("parameter") == "parameter"
    assert net.mutual_information("parameter", history(net)) == pytest.approx(case.gain(policy))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "agent",
    [
        agents.ThompsonSampling(),
        agents.IDPS(rollouts=None),
        agents.Planner(tm.Maximize(tm.Reward())),
    ],
    ids=repr,
)
def test_a_learner_gains_what_the_graph_says(agent, seed):
    family = Hypotheses.random(seed).family()
    net = agent.network(family)
    gain = net.mutual_information("parameter", history(net))
    if "b4" in net.nodes:
        assert net.mutual_information("parameter", "b4") == pytest.approx(gain)
    summary = tm.compare(family, {"a": agent}, runs=600).summary()
    assert abs(summary.information["a"] - gain) < 4 * summary.information_se["a"]


def test_learners_without_a_network():
    with pytest.raises(tm.UndefinedError, match="more than its belief"):
        agents.AdaptiveIDPS().network(tm.scenarios.chain())
    with pytest.raises(tm.TooLargeError, match="steps="):
        agents.ThompsonSampling().network(tm.scenarios.dosing())


def test_the_two_level_engine():
    model = tm.MDP.from_energies([[0, 1, 0], [0, 0, 1]], horizon=1)
    result = tm.Problem(model, tm.Minimize(tm.Cost()), sensor=NOISY).solve()
    books = result.thermodynamics()
    assert result.status == "optimal"
    assert (result.value, books.work, -books.heat) == pytest.approx(
        [0.1 - 1 / (1 + np.e)] * 3, abs=1e-8
    )
    assert (books.free_energy, books.exchange.transfer) == pytest.approx((0, 0.36806421), abs=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_no_protocol_beats_the_szilard_bound(seed):
    rng, steps = np.random.default_rng(seed), 1 + seed % 3
    beta, energies = rng.uniform(0.3, 3), rng.normal(size=(2 + seed % 2, 5)) * 2
    model = tm.MDP.from_energies(
        energies, beta=beta, horizon=steps, start=1, end=seed % 4, relaxation=[1, 0.6][seed // 6]
    )
    sensor = rng.dirichlet([0.3, 0.3], len(energies))
    sensors = [sensor] + [np.full(sensor.shape, 0.5)] * (steps - 1)
    result = tm.Problem(model, tm.Minimize(tm.Cost()), memory=1, sensor=sensors).solve(starts=4)
    books, net = result.thermodynamics(), result.network(readings=True)
    equilibrium = -np.log(np.exp(-beta * energies).sum(axis=0)) / beta
    assert (
        books.work
        >= equilibrium[seed % 4]
        - equilibrium[1]
        - net.mutual_information("x1", "y1") / beta
        - 1e-12
    )
    assert books.work == pytest.approx(result.value)
    assert books.slack == pytest.approx(
        beta * (books.work - books.free_energy) - books.theta, abs=1e-12
    )
    assert books.slack > -1e-12
    net = result.network()
    reversed_steps = {f"x{step + 2}": net.table(f"x{step + 2}") for step in range(steps)}
    assert net.entropy_production(reversed_steps).mean == pytest.approx(
        books.entropy_production, abs=1e-10
    )


def test_a_long_protocol_is_sampled():
    model = tm.MDP.from_energies([[0, 2, 0], [0, 0, 2]], horizon=30, relaxation=0.5)
    books = (
        tm.Problem(model, tm.Minimize(tm.Cost() + tm.TransferEntropy() / 20))
        .solve()
        .thermodynamics()
    )
    assert books.slack > 4 * books.slack.standard_error > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relaxation": np.full((2, 2, 2), 0.5)}, "control 1.*detailed balance"),
        ({"relaxation": 2}, "between 0 and 1"),
        ({"energies": [[0, np.inf], [0, 0]]}, "large finite"),
        ({"start": 5}, "no control 5"),
        ({"beta": 0}, "beta"),
    ],
)
def test_bad_energies(options, message):
    with pytest.raises(tm.ModelError, match=message):
        tm.MDP.from_energies(**{"energies": [[0, 1], [0, 0]], "horizon": 1, **options})


def test_only_a_physical_model_has_thermodynamics():
    with pytest.raises(tm.UndefinedError, match="from_energies"):
        tm.Problem(instance_b(), tm.Minimize(tm.Cost())).solve().thermodynamics()
