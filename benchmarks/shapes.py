"""Models unlike the garnets and grids. Their transitions grow in proportion to ``size``."""

import numpy as np
import scipy.sparse as sp

import thermo_mdp as tm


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


def dense(size, actions=4, **criterion):
    rng, states = np.random.default_rng(0), int((100 * size / actions) ** 0.5)
    moves = rng.dirichlet(np.ones(states), (states, actions))
    return tm.MDP(moves, costs=rng.random((states, actions)), **criterion or {"discount": 0.99})


def many_actions(size):
    rng = np.random.default_rng(0)
    return tm.MDP(
        rng.dirichlet(np.ones(10), (10, size)), costs=rng.random((10, size)), discount=0.99
    )


def tandem(size):
    """One server for two queues in a row."""
    side = int(size**0.5)
    own = sp.eye_array(side)
    up, down = (chain_of([step], [[1.0]], side) for step in (1, -1))
    arrival, served = 0.2 * sp.kron(up, own), [sp.kron(down, up), sp.kron(own, down)]
    moves = [arrival + 0.5 * each + 0.3 * sp.eye_array(side**2) for each in served]
    costs = np.add.outer(np.arange(side), 2 * np.arange(side)).ravel() / 10
    return tm.MDP(moves, costs=costs, discount=0.999, layout="action-first")


def replacement(size):
    """An engine wears, until it is replaced by a new one."""
    keeping = chain_of([0, 1, 2], [[0.35, 0.6, 0.05]], size)
    costs = np.column_stack([20 * np.arange(size) / size, np.full(size, 300)])
    return tm.MDP(
        [keeping, keeping[np.zeros(size, int)]], costs=costs, discount=0.9999, layout="action-first"
    )


def savings(size):
    """Each action is next period's wealth, and income is a chain of five levels."""
    wealth, income = np.linspace(0, 10, int(size**0.5)), np.linspace(0.5, 1.5, 5)
    shocks = chain_of([-1, 0, 1], [[0.1, 0.8, 0.1]], 5).toarray()
    cash = np.add.outer(1.02 * wealth, income).ravel()
    costs = -np.log((cash[:, None] - wealth).clip(1e-3))
    rows = sp.vstack([sp.kron(sp.eye_array(len(wealth)), each[None]) for each in shocks])
    return tm.MDP(sp.vstack([rows] * len(wealth)), costs=costs + 3, discount=0.96)


def queues(states, horizon=20, members=3):
    """A family in which the rate of arrivals is unknown."""

    def build(rate):
        moves = chain_of([-1, 0, 1], [[0.2, 0.8 - rate, rate], [0.5, 0.5 - rate, rate]], states)
        costs = 0.1 * np.arange(states)[:, None] + [0, 0.2]
        return tm.MDP(moves, costs=costs, horizon=horizon, initial=5)

    return tm.ModelFamily.from_function(build, np.linspace(0.1, 0.4, members))


def hidden_queue(states, rate=0.3, **criterion):
    """Only whether the queue is long is seen, and that with noise."""
    moves = chain_of([-1, 0, 1], [[0.2, 0.8 - rate, rate], [0.5, 0.5 - rate, rate]], states)
    long = 1 / (1 + np.exp(3 - np.arange(states)))
    costs = 0.1 * np.arange(states)[:, None] + [0, 0.6]
    return tm.POMDP(moves, np.column_stack([1 - long, long]), costs=costs, initial=3, **criterion)


MODELS = {
    "queue, discount 0.9999": queue,
    "queue, average": lambda size: queue(size, average=True),
    "queue, first exit": lambda size: queue(size, terminal_states=[0]),
    "inventory": inventory,
    "inventory, horizon 20": lambda size: inventory(size // 5, horizon=20),
    "two queues": tandem,
    "engine replacement": replacement,
    "savings": savings,
    "ring": ring,
    "ring, average": lambda size: ring(size, average=True),
    "dense rows": dense,
    "dense rows, horizon 20": lambda size: dense(size, horizon=20),
    "thousands of actions": many_actions,
}
