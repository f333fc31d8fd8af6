"""Families that played no part in the design of `AdaptiveIDPS`."""

import numpy as np
from scipy.stats import poisson

import thermo_mdp as tm


def river(current, prize):
    """Drift left for a sure crumb, or swim right against a current to a prize that may be poor."""
    chances, rewards = np.zeros((2, 6, 2, 3))
    own = np.arange(6)[:, None, None]
    following = np.broadcast_to((own + np.array([-1, 0, 1])).clip(0, 5), (6, 2, 3))
    chances[:, 0, 0], chances[:, 1] = 1, [0.05, current, 0.95 - current]
    chances[5, 1], rewards[0, 0], rewards[5, 1, 2] = [0.05, 0.95 - prize, prize], 0.15, 1
    return tm.MDP.from_outcomes(chances, following, rewards=rewards, initial=0, horizon=20)


def newsvendor(mean):
    """Only sales are seen, so a small order hides the demand."""
    orders, sales = np.arange(11)[:, None], np.arange(11)
    chances = poisson.pmf(sales, mean) * (sales < orders) + poisson.sf(sales - 1, mean) * (
        sales == orders
    )
    rewards = sales - 0.75 * orders
    return tm.MDP.from_outcomes(
        [chances], np.zeros((1, 11, 11), int), rewards=[rewards], horizon=10
    )


def pricing(slope):
    """At the middle price all demand curves cross, so it teaches nothing."""
    prices = np.linspace(0.5, 1.5, 11)
    sold = (0.5 - slope * (prices - 1)).clip(0.01, 0.99)
    chances, rewards = np.stack([1 - sold, sold], axis=1), np.stack([0 * prices, prices], axis=1)
    return tm.MDP.from_outcomes([chances], np.zeros((1, 11, 2), int), rewards=[rewards], horizon=20)


def treasure(door):
    """One of six doors at the end of a hall pays, unseen. A sign the other way hints at which."""
    chances, rewards = np.zeros((2, 8, 8, 6))
    following, cells = np.zeros((8, 8, 6), int), np.arange(8)
    following[:] = cells[:, None, None]
    following[:, 0] = (cells[:, None] - 1).clip(0)
    following[:, 1] = (cells[:, None] + 1).clip(max=7)
    chances[:, :, 0], rewards[7, 2 + door] = 1, 1
    chances[0] = np.where(np.arange(6) == door, 0.7, 0.06)
    return tm.MDP.from_outcomes(chances, following, rewards=rewards, initial=3, horizon=25)


def upkeep(wear, repair):
    """A machine wears at an unknown rate, and a cheap repair may or may not work."""
    own = np.eye(5)
    worse = own[(np.arange(5) + 1).clip(max=4)]
    rows = [(1 - wear) * own + wear * worse, (1 - repair) * own + repair * own[0], 0 * own + own[0]]
    costs = np.arange(5)[:, None] ** 2 / 8 + [0, 0.6, 1.5]
    return tm.MDP(np.stack(rows, axis=1), costs=costs, initial=0, horizon=30, discount=0.97)


def sparse(seed):
    """Random sparse models, whose rewards differ and are not seen."""
    return tm.scenarios.garnet(30, seed=seed, horizon=10)


FAMILIES = {
    "river": (river, {"current": [0.2, 0.45, 0.7], "prize": [0.1, 0.4, 0.8]}),
    "newsvendor": (newsvendor, [1, 2, 3, 4, 5, 6, 8]),
    "pricing": (pricing, [0.2, 0.35, 0.5, 0.7, 0.95]),
    "treasure": (treasure, range(6)),
    "upkeep": (upkeep, {"wear": [0.05, 0.15, 0.3, 0.5], "repair": [0.15, 0.45, 0.8]}),
    "sparse": (sparse, range(12)),
}
