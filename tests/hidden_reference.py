"""Small POMDPs, and plain enumeration that shares no code with the library."""

import itertools
from dataclasses import dataclass

import numpy as np

import thermo_mdp as tm


@dataclass
class Dense:
    moves: np.ndarray  # [s, a, s']
    sights: np.ndarray  # [s', a, o]
    rewards: np.ndarray
    initial: np.ndarray

    @classmethod
    def random(cls, seed, states=3, actions=2, observations=2):
        rng = np.random.default_rng(seed)

        def rows(width):
            table = rng.exponential(size=(states, actions, width)) ** 2
            table *= (table > 0.1) | (table == table.max(axis=2, keepdims=True))
            return table / table.sum(axis=2, keepdims=True)

        initial = np.arange(1.0, states + 1) / np.arange(states + 1).sum()
        return cls(rows(states), rows(observations), rng.normal(size=(states, actions)), initial)

    def model(self, **options):
        shared = {"rewards": self.rewards, "initial": self.initial, "layout": "state-first"}
        return tm.POMDP(self.moves, self.sights, **shared | options)

    def after(self, mass, action):
        """(O, S), not normalised."""
        return (mass @ self.moves[:, action]) * self.sights[:, action].T

    def value(self, mass, steps, discount=1.0, choose=None, stage=0):
        """The optimum, or the value of ``choose(belief, stage)``."""
        if stage == steps or not mass.any():
            return 0.0
        actions = [choose(mass / mass.sum(), stage)] if choose else range(self.rewards.shape[1])
        return max(
            mass @ self.rewards[:, a]
            + discount
            * sum(
                self.value(each, steps, discount, choose, stage + 1) for each in self.after(mass, a)
            )
            for a in actions
        )

    def joint(self, actions, observations):
        """P(the observations, and the last state), summed over every path of states."""
        result = np.zeros(len(self.initial))
        for path in itertools.product(range(len(result)), repeat=len(actions) + 1):
            steps = zip(path, path[1:], actions, observations, strict=False)
            chances = [self.moves[s, a, n] * self.sights[n, a, o] for s, n, a, o in steps]
            result[path[-1]] += self.initial[path[0]] * np.prod(chances)
        return result


def tiger(accuracy=0.85, **options):
    moves = [np.eye(2), np.full((2, 2), 0.5), np.full((2, 2), 0.5)]
    hints = [[[accuracy, 1 - accuracy], [1 - accuracy, accuracy]], *moves[1:]]
    labels = {"actions": ["listen", "left", "right"], "observations": ["growl", "quiet"]}
    rewards = [[-1, -100, 10], [-1, 10, -100]]
    return tm.POMDP(moves, hints, rewards=rewards, layout="action-first", **labels | options)


def showing(model):
    """The POMDP in which an MDP's state is seen."""
    shared = {"initial": model.initial, "horizon": model.horizon, "discount": model.discount}
    return tm.POMDP(
        model.transition_matrix(), np.eye(model.n_states), rewards=model.rewards, **shared
    )
