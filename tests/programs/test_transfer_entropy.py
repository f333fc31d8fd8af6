import itertools
import pickle

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

import thermo_mdp as tm
from network_reference import Brute
from reference import METHODS, Case, instance_b
from thermo_mdp import Cost, FinalCorrelation, Minimize, MutualInformation, Problem, TransferEntropy

NOISY = [[0.9, 0.1], [0.2, 0.8]]


def priced(beta, memory=0):
    return Minimize(Cost() + TransferEntropy(memory) / beta)


@pytest.mark.parametrize(
    ("objective", "value", "status"),
    [
        (priced(3), 0.73103683, "stationary"),
        (priced(3, 1), 0.69476843, "stationary"),
        (priced(3, 2), 0.69476843, "optimal"),
        (priced(3, "full"), 0.69476843, "optimal"),
        (tm.thermodynamic_objective(3), 0.68158455, "optimal"),
        (
            Minimize(Cost() + (FinalCorrelation() - TransferEntropy("full")) / 3),
            -0.30329018,
            "optimal",
        ),
    ],
    ids=repr,
)
def test_instance_b(objective, value, status):
    result = Problem(instance_b(), objective).solve()
    assert (result.status, result.value) == (status, pytest.approx(value, abs=1e-8))


@pytest.mark.parametrize(
    ("first", "beta", "best", "full"),
    [(0.6, 1, 0.4, 0.35974998), (0.6, 3, 0.4, 0.20814144), (0.5, 1, 0.5, 0.37988549)],
)
def test_the_uniform_start_is_not_trusted(first, beta, best, full):
    options = {"costs": 1 - np.eye(2), "horizon": 2, "initial": [first, 1 - first]}
    model = tm.MDP([np.eye(2)] * 2, layout="state-first", **options)
    result = Problem(model, priced(beta)).solve()
    assert (result.value, result.value - result.gap) == pytest.approx((best, full), abs=1e-6)
    assert Problem(model, priced(beta, "full")).solve().value == pytest.approx(full, abs=1e-8)


def small(seed, horizon=3):
    case = Case.random("finite horizon", seed, 3, 2)
    case.horizon = horizon
    return case


def random_policy(case, memory, seed):
    rng = np.random.default_rng(seed)
    tables = [
        rng.exponential(size=(2,) * min(stage, memory) + (3, 2)) * case.allowed
        for stage in range(case.horizon)
    ]
    return tm.MemoryPolicy([each / each.sum(axis=-1, keepdims=True) for each in tables])


@pytest.mark.parametrize("memory", [0, 1, 2])
@pytest.mark.parametrize("seed", range(6))
def test_terms_match_the_full_joint(seed, memory):
    case = small(seed)
    model, policy = case.model(), random_policy(case, memory, seed)
    brute = Brute(tm.CausalNetwork.unrolled(model, policy))
    actions = ["u1", "u2", "u3"]
    for charged in range(3) if not case.terminal.any() else [memory, 2]:
        expected = sum(
            case.discount**stage
            * brute.information(
                [f"x{stage + 1}"], [actions[stage]], actions[max(stage - charged, 0) : stage]
            )
            for stage in range(3)
        )
        found = tm.evaluate(model, {"": policy}, [TransferEntropy(charged)]).iloc[0, 0]
        assert found == pytest.approx(expected, abs=1e-12) or (
            case.terminal.any() and found < expected
        )
    if not case.terminal.any():
        found = (
            tm.evaluate(model, {"": policy}, [FinalCorrelation(), tm.Entropy()]).iloc[0].tolist()
        )
        seen = [[f"x{stage + 1}", *actions[:stage]] for stage in range(3)]
        entropy = sum(
            case.discount**stage * (brute.entropy([*each, actions[stage]]) - brute.entropy(each))
            for stage, each in enumerate(seen)
        )
        assert found == pytest.approx(
            [case.discount**3 * brute.information(["x4"], actions), entropy]
        )


@pytest.mark.parametrize("kind", ["priced", "thermodynamic", "budget", "mixed"])
@pytest.mark.parametrize("seed", range(8))
def test_the_two_routes_agree(seed, kind):
    case, rng = small(seed), np.random.default_rng(seed)
    full, wear = TransferEntropy("full"), tm.Expected(rng.random((3, 2)))
    final = 0 if case.terminal.any() else FinalCorrelation()
    model, beta = case.model(), rng.uniform(1, 20)
    level = tm.evaluate(model, {"": random_policy(case, 0, 0)}, [wear, full]).iloc[0].tolist()
    statement = {
        "priced": (priced(beta, "full"), []),
        "thermodynamic": (Minimize(Cost() + (full - final) / beta), []),
        "budget": (Minimize(Cost()), [full <= level[1] + 0.01, wear <= level[0]]),
        "mixed": (
            Minimize(Cost() + (full - 0.5 * final) / beta + 0.05 * tm.PolicyKL()),
            [wear == level[0]],
        ),
    }[kind]
    problem = Problem(model, *statement)
    best = problem.to_cvxpy()[0].solve("CLARABEL", canon_backend="SCIPY")
    for method in METHODS:
        result = problem.solve(method)
        assert (result.status, result.value) == ("optimal", pytest.approx(best, abs=2e-6))
        own = tm.evaluate(model, {"": result}, [statement[0].expression + 0]).iloc[0, 0]
        assert own == pytest.approx(result.value, abs=1e-10)


@pytest.mark.parametrize("seed", range(8))
def test_finite_memory_lies_between_its_bounds(seed):
    model, extra = small(seed, 4).model(), 0.05 * (seed % 3 == 0) * tm.PolicyKL()
    results = [
        Problem(model, Minimize(Cost() + TransferEntropy(memory) / 4 + extra)).solve()
        for memory in (0, 1, "full")
    ]
    assert results[0].value + 1e-7 >= results[1].value >= results[2].value - 1e-7
    assert results[0].value - results[0].gap <= results[2].value + 1e-7


def by_brute_search(objective, constraints, sensor, memory):
    """SLSQP from several starts, on instance B with two steps, through the network alone."""
    shapes = [(2, 2), (2,) * memory + (2, 2)]

    def measured(chances):
        rows = np.stack([chances, 1 - chances], axis=1).clip(0)
        policy = tm.MemoryPolicy([rows[:2], rows[2:].reshape(shapes[1])], sensor=sensor)
        net = tm.CausalNetwork.unrolled(instance_b(horizon=2), policy)
        steps = [net.marginal([f"x{step}", f"u{step}"]) for step in (1, 2)]
        return sum((each * instance_b().costs).sum() for each in steps), sum(
            net.mutual_information(f"x{step}", f"u{step}") for step in (1, 2)
        )

    rng, size = np.random.default_rng(0), 4 + 2 * memory
    limits = [
        {"type": "ineq", "fun": lambda x, each=each: each(*measured(x))} for each in constraints
    ]
    found = [
        minimize(
            lambda x: objective(*measured(x)),
            rng.random(size),
            bounds=[(0, 1)] * size,
            constraints=limits,
            method="SLSQP",
            tol=1e-10,
        )
        for _ in range(3)
    ]
    return min(each.fun for each in found if each.success)


@pytest.mark.parametrize(("sensor", "memory"), [(None, 0), (NOISY, 0), (NOISY, 1), (None, 1)])
def test_general_structures_match_a_direct_search(sensor, memory):
    model, structure = instance_b(horizon=2), {"sensor": sensor, "memory": memory}
    result = Problem(model, priced(5), **structure).solve()
    assert result.status == "stationary"
    assert result.value == pytest.approx(
        by_brute_search(lambda cost, nats: cost + nats / 5, [], sensor, memory), abs=1e-6
    )
    budget = TransferEntropy() <= 0.2
    result = Problem(model, Minimize(Cost()), [budget], **structure).solve(starts=8)
    assert result.value == pytest.approx(
        by_brute_search(lambda cost, _: cost, [lambda _, nats: 0.2 - nats], sensor, memory),
        abs=1e-5,
    )
    looser = Problem(model, Minimize(Cost()), [TransferEntropy() <= 0.201], **structure).solve(
        starts=8
    )
    assert result.dual(budget) == pytest.approx((result.value - looser.value) / 0.001, rel=0.02)


def test_no_information_is_the_best_fixed_plan():
    plans = {plan: np.repeat([plan], 2, axis=0).T for plan in itertools.product([0, 1], repeat=3)}
    result = Problem(instance_b(), Minimize(Cost()), [TransferEntropy() <= 0]).solve()
    assert result.value == pytest.approx(tm.evaluate(instance_b(), plans).cost.min(), abs=1e-6)


@pytest.mark.parametrize("cost", [0.5, 1.0, 2.5])
def test_the_constrained_form_beats_every_sample(cost):
    model, reward = instance_b(horizon=2), TransferEntropy("full") - FinalCorrelation()
    result = Problem(model, tm.Maximize(reward), [Cost() == cost]).solve()
    assert (result.status, result.route, result.terms["cost"]) == (
        "optimal",
        "enumeration",
        pytest.approx(cost),
    )
    values = []
    for corner in itertools.product([0.0, 1.0], repeat=6):
        for node in range(6):

            def policy(share, corner=corner, node=node):
                chances = np.where(np.arange(6) == node, share, corner)
                rows = np.stack([chances, 1 - chances], axis=1)
                return tm.MemoryPolicy([rows[:2], rows[2:].reshape(2, 2, 2)])

            low, high = tm.evaluate(model, {0: policy(0), 1: policy(1)}).cost
            if not corner[node] and (low - cost) * (high - cost) < 0:
                values.append(
                    tm.evaluate(model, {"": policy((cost - low) / (high - low))}, [reward]).iloc[
                        0, 0
                    ]
                )
    assert result.value == pytest.approx(max(values))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("criterion", "mass"), [({"horizon": 1}, 1), ({"discount": 0.75}, 4), ({"average": True}, 1)]
)
def test_rate_distortion(criterion, mass, method):
    model = tm.MDP(np.full((2, 2, 2), 0.5), costs=1 - np.eye(2), layout="state-first", **criterion)
    result = Problem(model, Minimize(Cost() + MutualInformation())).solve(method)
    assert result.status == "optimal"
    assert np.divide(list(result.terms.values()), mass) == pytest.approx(
        [0.26894142, 0.11094407], abs=1e-6
    )


@pytest.mark.parametrize("criterion", ["discounted", "average", "first exit"])
def test_mutual_information_matches_a_direct_search(criterion):
    case = Case.random(criterion, 2, 3, 2)
    model, total = case.model(), Cost() + MutualInformation() / 2

    def value(logits):
        return tm.evaluate(model, {"": softmax(np.outer(logits, [0, 1]), axis=1)}, [total]).iloc[
            0, 0
        ]

    result = Problem(model, Minimize(total)).solve()
    best = min(minimize(value, np.full(3, start)).fun for start in (-2.0, 0.0, 2.0))
    assert result.status == "stationary"
    assert result.value - result.gap <= best
    assert best - 1e-3 <= result.value <= best + 1e-8
    occupancy = result.occupancy[result.occupancy.any(axis=1)]
    shares = occupancy / occupancy.sum()
    ratios = shares / shares.sum(axis=0) / shares.sum(axis=1, keepdims=True)
    assert result.terms["mutual_information"] == pytest.approx(
        (occupancy * np.log(ratios)).sum(), abs=1e-10
    )


def test_the_maze():
    result = Problem(tm.scenarios.maze(), priced(1)).solve()
    assert result.status == "stationary"
    assert result.value <= 57.952903 + 0.01


class Marginal(tm.VariationalTerm):
    def reference(self, occupancy):
        pooled = occupancy.sum(axis=2, keepdims=True)
        return pooled / pooled.sum(axis=3, keepdims=True)

    def cost(self, reference):
        return -np.log(reference / reference.sum(axis=3, keepdims=True))


class Spread(tm.VariationalTerm):
    """The variance of the action's index at each stage."""

    shared, log_weight = ("state",), 0.0

    def reference(self, occupancy):
        return occupancy[..., 1:] / occupancy.sum(axis=3, keepdims=True)

    def cost(self, reference):
        return (np.arange(2) - reference) ** 2


def test_a_users_term_gets_the_same_solver():
    result = Problem(instance_b(), Minimize(Cost() + Marginal() / 3)).solve()
    assert (result.status, result.gap, result.value) == (
        "stationary",
        None,
        pytest.approx(0.73103683, abs=1e-8),
    )
    limited = [
        Problem(instance_b(), Minimize(Cost()), [each <= 0.5]).solve(starts=6)
        for each in (Marginal(), TransferEntropy())
    ]
    assert limited[0].value == pytest.approx(limited[1].value, abs=1e-6)
    total = Cost() + 3 * Spread()
    tables = {each: np.reshape(each, (3, 2)) for each in itertools.product([0, 1], repeat=6)}
    tables = {key: tm.Policy.deterministic(each, 2) for key, each in tables.items()}
    assert Problem(instance_b(), Minimize(total)).solve().value == pytest.approx(
        tm.evaluate(instance_b(), tables, [total]).min().item()
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cost": lambda _, reference: np.zeros(7)}, "does not broadcast"),
        ({"cost": lambda _, reference: np.log(reference)}, "does not minimise"),
        ({"reference": lambda _, occupancy: np.nan * occupancy}, "not finite"),
        ({"shared": ("action",)}, "share only"),
    ],
)
def test_a_wrong_term_is_named(changes, message):
    with pytest.raises(tm.ModelError, match=f"Wrong.*{message}"):
        Problem(instance_b(), Minimize(Cost() + type("Wrong", (Marginal,), changes)())).solve()


def test_a_policy_with_memory_in_use():
    model = instance_b(states=["a", "b"], actions=["left", "right"])
    result = pickle.loads(pickle.dumps(Problem(model, priced(3, 1)).solve()))
    policy, frame = result.policy, result.policy.to_frame()
    assert np.asarray(policy).shape == (3, 2, 2, 2)
    row = frame[(frame.stage == 2) & (frame.history == ("right",)) & (frame.state == "a")]
    assert policy.probabilities("a", 2, ["left", "right"]) == pytest.approx(
        row.probability.to_numpy()
    )
    with pytest.raises(tm.ModelError, match="history="):
        policy.act("a", 1)
    with pytest.raises(tm.UndefinedError):
        _ = result.values
    assert (result.occupancy * model.costs).sum() == pytest.approx(result.terms["cost"])
    flipped = tm.MDP(
        model.transition_matrix().toarray().reshape(2, 2, 2)[::-1, ::-1, ::-1],
        costs=model.costs[::-1, ::-1],
        initial=[0.4, 0.6],
        horizon=3,
        states=["b", "a"],
        actions=["right", "left"],
        layout="state-first",
    )
    assert tm.evaluate(flipped, {"": policy}).cost.item() == pytest.approx(result.terms["cost"])


@pytest.mark.parametrize("sensor", [None, NOISY])
def test_policies_with_memory_in_a_comparison(sensor):
    result = Problem(instance_b(), priced(2, 1), sensor=sensor).solve()

    class Driven(tm.agents.FixedPolicy):
        def observe(self, outcome):
            super().observe(outcome)

    contenders = {
        "planner": tm.agents.Planner(priced(2, 1), sensor=sensor),
        "fixed": result,
        "driven": Driven(result),
    }
    summary = tm.compare(
        instance_b(), contenders, runs=50, episodes=40, measures=[TransferEntropy(1), tm.Entropy()]
    ).summary()
    exact = tm.evaluate(instance_b(), {"": result}, [tm.Reward(), tm.Entropy()]).iloc[0]
    for metric, value in exact.items():
        assert (abs(summary[metric] - 40 * value) <= 4 * summary[f"{metric}_se"] + 1e-6).all()
    assert summary.transfer_entropy.to_numpy() == pytest.approx(
        40 * result.terms["transfer_entropy"]
    )


@pytest.mark.parametrize(
    ("solve", "error", "message"),
    [
        (
            lambda: Problem(instance_b(), priced(3)).solve("scs"),
            tm.NotConvexError,
            "all earlier actions",
        ),
        (
            lambda: Problem(instance_b(), Minimize(Cost() - TransferEntropy())).solve(),
            tm.NotConvexError,
            "TransferEntropy.*sign",
        ),
        (
            lambda: Problem(instance_b(), Minimize(Cost()), [TransferEntropy() >= 1]).solve(),
            tm.NotConvexError,
            "TransferEntropy",
        ),
        (
            lambda: Problem(instance_b(horizon=40), priced(3, "full")).solve(),
            tm.TooLargeError,
            "memory=",
        ),
        (
            lambda: Problem(instance_b(horizon=6), tm.Maximize(TransferEntropy("full"))).solve(),
            tm.TooLargeError,
            "deterministic",
        ),
        (lambda: Problem(tm.scenarios.grid(3), priced(3)), tm.ModelError, "MutualInformation"),
        (
            lambda: Problem(instance_b(), Minimize(MutualInformation())),
            tm.ModelError,
            "TransferEntropy",
        ),
        (
            lambda: Problem(tm.scenarios.grid(3, horizon=2), tm.thermodynamic_objective(1)),
            tm.ModelError,
            "absorbing",
        ),
        (
            lambda: Problem(instance_b(), priced(3), sensor=[[1, 0]]),
            tm.ModelError,
            "sensor must have shape",
        ),
        (
            lambda: Problem(instance_b(allowed=np.eye(2)), priced(3), sensor=NOISY).solve(),
            tm.ModelError,
            "reading 0",
        ),
        (lambda: TransferEntropy(-1), tm.ModelError, "memory"),
        (
            lambda: Problem(instance_b(), priced(3), [Cost() <= 0]).solve(),
            tm.InfeasibleError,
            "0.1965",
        ),
        (
            lambda: Problem(instance_b(), Minimize(Cost()), [TransferEntropy() <= -1]).solve(
                starts=1
            ),
            tm.InfeasibleError,
            "at least",
        ),
        (
            lambda: Problem(
                instance_b(), Minimize(0), [TransferEntropy("full") <= 0.1, Cost() <= 0.3]
            ).solve(),
            tm.InfeasibleError,
            "together",
        ),
        (lambda: tm.agents.Planner(priced(3), replan="step"), tm.ModelError, "TransferEntropy"),
    ],
)
def test_refusals(solve, error, message):
    with pytest.raises(error, match=message):
        solve()


def test_explain_and_time_limit():
    problem = Problem(tm.scenarios.maze(), priced(0.5))
    assert "not convex" in problem.explain()
    with pytest.warns(tm.InaccurateWarning, match="time"):
        result = problem.solve(time_limit=1e-3)
    assert result.value == pytest.approx(
        result.terms["cost"] + 2 * result.terms["transfer_entropy"]
    )
