"""Every other public feature, at one size and at ten times that, beside a NumPy script if any.

A case takes a scale of 1 or 10, and gives our job and perhaps the script's. Where the job itself is
quadratic, as IDPS is in the horizon and IDS in the arms, the size grows by the root of the scale.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.sparse as sp
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from quantecon.markov import DiscreteDP

import feature_scripts as scripts
import thermo_mdp as tm
from baselines import todorov_newton
from harness import growth, header, quickest, row
from planning_script import Script
from shapes import chain_of, dense, hidden_queue, inventory, queue, queues

SOFT = tm.Minimize(tm.Cost() + tm.PolicyKL())


def building(scale):
    model, full = inventory(2000 * scale), dense(2000 * scale)
    moves, costs, size = model.transition_matrix(), model.costs, model.n_states
    table = full.transition_matrix().toarray().reshape(full.n_states, 4, -1)
    yield (
        "`MDP`, sparse",
        lambda: tm.MDP(moves, costs=costs, discount=0.9),
        lambda: scripts.checked(moves),
    )
    yield (
        "`MDP`, dense",
        lambda: tm.MDP(table, costs=full.costs, discount=0.9),
        lambda: scripts.checked(table),
    )
    yield "`MDP`, average", lambda: tm.MDP(moves, costs=costs, average=True)
    names = [f"stock {each}" for each in range(size)]
    yield "`MDP`, labelled", lambda: tm.MDP(moves, costs=costs, discount=0.9, states=names)
    entries = moves.tocoo()
    state, action = np.divmod(entries.row, 10)
    frame = pd.DataFrame(
        {"state": state, "action": action, "next_state": entries.col, "probability": entries.data}
    ).assign(cost=costs.ravel()[entries.row])
    worded = frame.assign(
        **{each: np.array(names)[frame[each]] for each in ("state", "next_state")}
    )
    for kind, own in {"numbers": frame, "text": worded}.items():
        yield (
            f"`from_frame`, {kind}",
            lambda own=own: tm.MDP.from_frame(own, discount=0.9),
            lambda own=own: scripts.from_frame(own),
        )
    by_action = [moves[each::10] for each in range(10)]
    yield (
        "`from_mdptoolbox`",
        lambda: tm.MDP.from_mdptoolbox(by_action, -costs, discount=0.9),
        lambda: scripts.checked(sp.vstack(by_action)),
    )
    theirs = DiscreteDP(-costs.ravel(), moves, 0.9, *np.divmod(np.arange(10 * size), 10))
    yield "`from_quantecon`", lambda: tm.MDP.from_quantecon(theirs)
    lake = gymnasium.make("FrozenLake-v1", desc=generate_random_map(int(30 * scale**0.5), seed=0))
    yield (
        "`from_gymnasium`",
        lambda: tm.MDP.from_gymnasium(lake, discount=0.9),
        lambda: scripts.from_gymnasium(lake.unwrapped.P),
    )
    chances = np.full((size, 10, 5), 0.2)
    landings = (np.arange(size)[:, None, None] + np.arange(10)[:, None] - np.arange(5)) % size
    yield "`from_outcomes`", lambda: tm.MDP.from_outcomes(chances, landings, costs=costs, horizon=5)
    stages = (
        [{"transitions": chain_of([0, 1], [[0.5, 0.5]], 50), "costs": np.ones(50)}] * 50 * scale
    )
    yield "`from_stages`", lambda: tm.MDP.from_stages(stages)
    energies = np.random.default_rng(0).random((int(60 * scale**0.5), 10))
    yield "`from_energies`", lambda: tm.MDP.from_energies(energies, horizon=20)
    passive = chain_of([-1, 0, 1], [[0.3, 0.4, 0.3]], size)
    yield "`LinearMDP`", lambda: tm.LinearMDP(passive, costs=costs[:, 0], terminal_states=[0])
    waiting = queue(2000 * scale)
    yield "`LinearMDP.embed`", lambda: tm.LinearMDP.embed(waiting, approximate=True)
    hidden = hidden_queue(2000 * scale, discount=0.9)
    yield "`POMDP`", lambda: hidden_queue(2000 * scale, discount=0.9)
    with tempfile.TemporaryDirectory() as folder:
        yield "`write_pomdp`", lambda: tm.write_pomdp(hidden, Path(folder, "queue.pomdp"))
        yield "`read_pomdp`", lambda: tm.read_pomdp(Path(folder, "queue.pomdp"))
    members = queues(200, members=10 * scale).models
    yield "`ModelFamily`", lambda: tm.ModelFamily(members)
    known = queue(int(30 * scale**0.5), horizon=20)
    yield "`DirichletMDP`", lambda: tm.DirichletMDP.like(known)


def solving(scale):
    passive = chain_of([-2, -1, 0, 1], [[0.1, 0.3, 0.3, 0.3]], 2000 * scale)
    costs = np.random.default_rng(0).random(2000 * scale)
    linear = tm.LinearMDP(passive, costs=costs, terminal_states=[0])
    todorov = tm.Problem(linear, tm.Minimize(tm.Cost() + tm.TransitionKL()))
    yield (
        "Todorov's problem on a line",
        todorov.solve,
        lambda: todorov_newton(passive, costs, 0, 1e-6, sp.linalg.spsolve),
    )
    staged, steady = queue(200 * scale, horizon=20), queue(200 * scale, discount=0.95)
    for name, model, term in [
        ("`TransferEntropy()`", staged, tm.TransferEntropy()),
        ("`TransferEntropy(1)`", staged, tm.TransferEntropy(1)),
        ("`MutualInformation()`", steady, tm.MutualInformation()),
    ]:
        problem = tm.Problem(model, tm.Minimize(tm.Cost() + 0.3 * term))
        yield f"{name}, one start", lambda problem=problem: problem.solve(starts=1)
    sensor = np.eye(3)[np.arange(staged.n_states).clip(max=8) // 3] * 0.7 + 0.1
    sensed = tm.Problem(staged, tm.Minimize(tm.Cost()), sensor=sensor)
    yield "a sensor, one start", lambda: sensed.solve(starts=1)
    own = tm.FDivergence(lambda t: (t**0.5 - 1) ** 2, lambda t: 1 - t**-0.5)
    for name, model in {"with a horizon": staged, "with a discount": steady}.items():
        yield f"`FDivergence`, {name}", tm.Problem(model, tm.Minimize(tm.Cost() + own)).solve
    conic = tm.Problem(steady, SOFT)
    yield "`to_cvxpy`", conic.to_cvxpy
    yield '`method="clarabel"`', lambda: conic.solve("clarabel")
    for name, criterion in {"horizon 8": {"horizon": 8}, "discount 0.6": {"discount": 0.6}}.items():
        hidden = tm.Problem(hidden_queue(30 * scale, **criterion), tm.Minimize(tm.Cost()))
        yield f"a POMDP, {name}", hidden.solve
    regret, gain = np.random.default_rng(0).random((2, 1000 * scale, 10))
    yield (
        "`minimize_information_ratio`, contexts",
        lambda: tm.minimize_information_ratio(regret, gain),
    )


def using(scale):
    model = inventory(2000 * scale)
    result, script = tm.Problem(model, SOFT).solve(), Script(model)
    policy = np.asarray(result.policy)
    step_costs = (policy * model.costs).sum(axis=1)
    yield (
        "`evaluate`",
        lambda: tm.evaluate(model, {0: policy}),
        lambda: script.evaluate(policy.T, step_costs),
    )
    yield (
        "`frontier`",
        lambda: tm.frontier(model, tm.Cost(), tm.PolicyKL(), betas=range(1, 9)),
        lambda: scripts.frontier(script, range(1, 9)),
    )
    data = result.to_frame().assign(count=lambda rows: 20 * rows["probability"])
    yield (
        "`estimate_temperature`",
        lambda: tm.estimate_temperature(model, data),
        lambda: scripts.temperature(script, 20 * policy.T),
    )
    yield "`Policy.from_data`", lambda: tm.Policy.from_data(model, data)
    yield "`most_likely`", result.policy.most_likely, lambda: policy.argmax(axis=1)
    rng = np.random.default_rng(0)
    yield (
        "`act`, 1,000 times",
        lambda: [result.policy.act(7, seed=rng) for _ in range(1000)],
        lambda: [rng.choice(10, p=policy[7]) for _ in range(1000)],
    )
    yield "`to_frame`", result.to_frame
    yield "`plot`, drawn", lambda: drawn(result.plot())
    own = tm.FDivergence(lambda t: (t**0.5 - 1) ** 2, lambda t: 1 - t**-0.5)
    yield "`check_term`", lambda: tm.check_term(own, model)
    environment = model.to_gymnasium()
    environment.reset(seed=0)
    yield "an environment, 1,000 steps", lambda: [environment.step(2) for _ in range(1000)]


def networks(scale):
    steps, model = 20 * scale, queue(12, horizon=20 * scale)
    result = tm.Problem(model, SOFT).solve()
    net = result.network()
    states, actions = ([f"{kind}{t + 1}" for t in range(steps)] for kind in "xu")
    yield "`network`", result.network
    yield (
        "`mutual_information`",
        lambda: net.mutual_information("x1", states[-1]),
        lambda: scripts.end_to_end(net, steps),
    )
    yield "`entropy` of all states", lambda: net.entropy(states)
    yield "`transfer_entropy`", lambda: net.transfer_entropy(states, actions, samples=500)
    yield "`information_exchange`", lambda: net.information_exchange(samples=500)
    backward = {name: np.full((12, 3, 12), 1 / 12) for name in [*states[1:], f"x{steps + 1}"]}
    yield "`entropy_production`", lambda: net.entropy_production(backward).mean
    engine = tm.MDP.from_energies(
        np.random.default_rng(0).random((4, 3)), horizon=steps, relaxation=0.5
    )
    solved = tm.Problem(engine, SOFT).solve()
    yield "`thermodynamics`", lambda: solved.thermodynamics(samples=500)
    yield "`d_separated`", lambda: net.d_separated("x1", states[-1], "x5")
    yield "`plot`, drawn", lambda: drawn(net.plot().figure)


def learning(scale):
    def job(belief, agent, episodes=5, runs=10):
        return lambda: tm.compare(belief, {"agent": agent}, episodes=episodes, runs=runs)

    agents = tm.agents
    families = {
        "states": queues(40 * scale),
        "members": queues(40, members=3 * scale),
        "stages": queues(40, horizon=int(20 * scale**0.5)),
    }
    for more, family in families.items():
        yield (
            f"`ThompsonSampling`, more {more}",
            job(family, agents.ThompsonSampling()),
            lambda family=family: scripts.thompson(family, 5, 10),
        )
        for agent in (agents.IDPS, agents.AdaptiveIDPS):
            yield f"`{agent.__name__}`, more {more}", job(family, agent())
    family = families["states"]
    for agent in (
        agents.Greedy(),
        agents.CertaintyEquivalent(),
        agents.Planner(SOFT),
        agents.SurrogateIDS(0.1),
        agents.Oracle(),
    ):
        yield f"`{type(agent).__name__}`", job(family, agent)
    yield "`Planner.kl_control`", job(family, agents.Planner.kl_control(1.0))
    classes = tm.ModelFamily.hierarchical({"slow": family, "any": queues(40 * scale, members=4)})
    yield "`HierarchicalIDPS`", job(classes, agents.HierarchicalIDPS())
    yield "`BayesOptimal`", job(queues(40 * scale, horizon=6), agents.BayesOptimal(), episodes=1)
    unknown = tm.DirichletMDP.like(queue(int(10 * scale**0.5), horizon=20))
    yield (
        "`ThompsonSampling`, Dirichlet",
        job(unknown, agents.ThompsonSampling()),
        lambda: scripts.posterior_sampling(unknown, 5, 10),
    )
    for agent in (agents.VanillaIDS, agents.RegularizedIDS):
        yield f"`{agent.__name__}`", job(unknown, agent())
    arms = int(20 * scale**0.5)
    coins = tm.scenarios.bernoulli_bandit(arms=arms)
    yield (
        "`ThompsonSampling`, Bernoulli arms",
        job(coins, agents.ThompsonSampling(), 200),
        lambda: scripts.bernoulli_thompson(arms, 200, 10),
    )
    linear = tm.scenarios.linear_bandit(arms=arms)
    for agent in (agents.IDS, agents.UCB):
        for kind, bandit in {"Bernoulli": coins, "linear": linear}.items():
            yield f"`{agent.__name__}`, {kind} arms", job(bandit, agent(), 200, 2)
    contexts = tm.scenarios.under_exploration(arms=int(16 * scale ** (1 / 3)))
    for agent in (agents.ConditionalIDS, agents.ContextualIDS):
        yield f"`{agent.__name__}`", job(contexts, agent(), 20)
    hidden = tm.ModelFamily(
        [hidden_queue(int(10 * scale**0.5), rate, horizon=5) for rate in (0.1, 0.4)]
    )
    yield "`IDPS`, hidden states", job(hidden, agents.IDPS())
    report = job(queues(40), agents.Greedy(), 50, 20 * scale)()
    yield "a report's `summary` and `to_frame`", lambda: (report.summary(), report.to_frame())
    yield "a report's `plot`, drawn", lambda: drawn(report.plot())


def drawn(figure):
    figure.canvas.draw()
    plt.close(figure)


def measure(cases, scale, only):
    return {
        name: [quickest(job)[0] for job in jobs] + [None]
        for name, *jobs in cases(scale)
        if only in name
    }


def main(only=""):
    warnings.simplefilter("ignore", tm.InaccurateWarning)
    plt.switch_backend("Agg")
    for cases in (building, solving, using, networks, learning):
        small, large = (measure(cases, scale, only) for scale in (1, 10))
        header(cases.__name__, "ms, and speed-up")
        for name, own in small.items():
            row(name, growth(*list(zip(own, large[name], strict=True))[:2]))


if __name__ == "__main__":
    main(*sys.argv[1:])
