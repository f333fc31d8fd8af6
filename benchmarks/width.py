"""Each public feature on shapes that nothing was tuned to, at one size and at ten times that."""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.sparse as sp

import thermo_mdp as tm
from harness import header, row, timed

TIME_LIMIT = 5
WORST_GROWTH = 25  # of the time, for ten times the job


def chain_of(steps, chances, size, wraps=False):
    """Action a moves by ``steps[k]`` with ``chances[a][k]``."""
    targets = np.arange(size)[:, None, None] + np.zeros((len(chances), 1), int) + steps
    targets = targets % size if wraps else targets.clip(0, size - 1)
    rows = np.repeat(np.arange(size * len(chances)), len(steps))
    entries = np.tile(np.ravel(chances), size), (rows, targets.ravel())
    return sp.csr_array(entries, shape=(size * len(chances), size))


def queue(size, **criterion):
    moves = chain_of([-1, 0, 1], [[0.2, 0.5, 0.3], [0.4, 0.3, 0.3], [0.6, 0.1, 0.3]], size)
    costs = 0.1 * np.arange(size)[:, None] + [0, 1, 3]
    return tm.MDP(moves, costs=costs, **criterion or {"discount": 0.9999})


def inventory(size, **criterion):
    demand = np.array([1, 4, 6, 4, 1]) / 16
    chances = [np.pad(demand, (order, 9 - order)) for order in range(10)]
    stock = np.arange(size)[:, None]
    costs = 0.01 * stock + 5 * (stock < 3) + 2 * (np.arange(10) > 0)
    return tm.MDP(
        chain_of(np.arange(-4, 10), chances, size), costs=costs, **criterion or {"discount": 0.99}
    )


def ring(size, **criterion):
    moves = chain_of([-1, 0, 1], [[0.9, 0.1, 0], [0, 0.1, 0.9]], size, wraps=True)
    costs = np.random.default_rng(0).random(size)
    return tm.MDP(moves, costs=costs, **criterion or {"discount": 0.999})


def dense(size, actions=4):
    rng, states = np.random.default_rng(0), int((100 * size / actions) ** 0.5)
    moves = rng.dirichlet(np.ones(states), (states, actions))
    return tm.MDP(moves, costs=rng.random((states, actions)), discount=0.99)


def many_actions(size):
    rng = np.random.default_rng(0)
    return tm.MDP(
        rng.dirichlet(np.ones(10), (10, size)), costs=rng.random((10, size)), discount=0.99
    )


def solving(charge=0, limit=None):
    def prepare(model):
        limits = [] if limit is None else [limit(model)]
        objective = tm.Minimize(tm.Cost() + charge)
        return lambda: tm.Problem(model, objective, limits).solve(time_limit=TIME_LIMIT).terms

    return prepare


def half_of(term):
    def limit(model):
        plain = tm.Problem(model, tm.Minimize(tm.Cost())).solve()
        return term <= tm.evaluate(model, {0: plain}, [term]).iloc[0, 0] / 2

    return limit


def reading(use):
    def prepare(model):
        result = tm.Problem(model, tm.Minimize(tm.Cost() + tm.PolicyKL())).solve()
        return lambda: use(model, result)

    return prepare


def as_table(model):
    moves = model.transition_matrix().tocoo()
    state, action = np.divmod(moves.row, model.n_actions)
    columns = {"state": state, "action": action, "next_state": moves.col, "probability": moves.data}
    frame = pd.DataFrame(columns | {"cost": model.costs.ravel()[moves.row]})
    return lambda: tm.MDP.from_frame(frame, discount=0.9)


def fitting(model):
    result = tm.Problem(model, tm.Minimize(tm.Cost() + tm.PolicyKL())).solve()
    data = result.to_frame().assign(count=lambda rows: 20 * rows["probability"])
    return lambda: tm.estimate_temperature(model, data)


def learning(make):
    def prepare(size):
        states = size // 50
        family = tm.ModelFamily.from_function(
            lambda rate: tm.MDP(
                chain_of([-1, 0, 1], [[0.2, 0.8 - rate, rate], [0.5, 0.5 - rate, rate]], states),
                costs=0.1 * np.arange(states)[:, None] + [0, 0.2], horizon=20, initial=5,
            ),
            [0.1, 0.25, 0.4],
        )  # fmt: skip
        return lambda: tm.compare(family, {"agent": make()}, episodes=2, runs=10).to_frame()

    return prepare


MODELS = {
    "queue, discount 0.9999": queue,
    "queue, average": lambda size: queue(size, average=True),
    "queue, first exit": lambda size: queue(size, terminal_states=[0]),
    "inventory": inventory,
    "inventory, horizon 20": lambda size: inventory(size // 5, horizon=20),
    "ring": ring,
    "ring, average": lambda size: ring(size, average=True),
    "dense rows": dense,
    "thousands of actions": many_actions,
}
PROGRAMS = {
    "plain": solving(),
    "KL at 1e-4": solving(1e-4 * tm.PolicyKL()),
    "KL at 0.1": solving(0.1 * tm.PolicyKL()),
    "a KL budget": solving(limit=half_of(tm.PolicyKL())),
    "chi-square": solving(0.1 * tm.ChiSquare()),
    "state entropy": solving(0.1 * tm.PolicyKL() - 0.01 * tm.StateEntropy()),
}
USES = {
    "from_frame": as_table,
    "evaluate": reading(lambda model, result: tm.evaluate(model, {0: result})),
    "to_frame": reading(lambda model, result: result.to_frame()),
    "plot": reading(lambda model, result: plt.close(result.plot())),
    "frontier": reading(
        lambda model, _: tm.frontier(model, tm.Cost(), tm.PolicyKL(), betas=range(1, 9))
    ),
    "estimate_temperature": fitting,
}
AGENTS = {
    "IDPS": tm.agents.IDPS,
    "AdaptiveIDPS": tm.agents.AdaptiveIDPS,
    "ThompsonSampling": tm.agents.ThompsonSampling,
    "CertaintyEquivalent": tm.agents.CertaintyEquivalent,
    "Planner": lambda: tm.agents.Planner(tm.Minimize(tm.Cost() + tm.PolicyKL())),
}


def measure(prepare, size):
    """The times at both sizes, and whether either answer fell short."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tm.InaccurateWarning)
        times = []
        for job in (prepare(size), prepare(10 * size)):
            first = timed(job)[0]
            times.append(first if times and first > 1 else timed(job)[0])
    is_short = any(each.category is tm.InaccurateWarning for each in caught)
    flags = ", grows" * (times[1] > WORST_GROWTH * times[0]) + ", inaccurate" * is_short
    return f"{1e3 * times[0]:,.1f}, {1e3 * times[1]:,.0f}{flags}"


def main(size):
    print(f"\nMilliseconds at a size of {size:,}, and at ten times that.")
    header("model", *PROGRAMS)
    for name, make in MODELS.items():
        row(name, *(measure(lambda n, p=each, m=make: p(m(n)), size) for each in PROGRAMS.values()))
    header("on the inventory", "ms")
    for name, use in USES.items():
        row(f"`{name}`", measure(lambda n, use=use: use(inventory(n)), size))
    header("in a queue with a fiftieth of the states", "ms")
    for name, make in AGENTS.items():
        row(f"`{name}`", measure(learning(make), size))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
