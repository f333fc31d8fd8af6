"""Random families, and sums over all their histories that share no code with the library."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from scipy.special import rel_entr

import thermo_mdp as tm

EPISODIC = Path(__file__).parents[2] / "shared" / "episodic"
EPISODIC_NAMES = ["dynamic_pricing_poisson", "machine_repair_bernoulli", "queue_control_finite_set"]


def episodic(name):
    if not EPISODIC.exists():
        pytest.skip("the published models are not here")
    data = json.loads((EPISODIC / f"{name}.json").read_text())
    shared = {"horizon": data["horizon"], "initial": data["initial"], "layout": "state-first"}
    models = [
        tm.MDP(rows, **{data["sense"] + "s": payoffs}, terminal_values=data["terminal"], **shared)
        for rows, payoffs in zip(data["transitions"], data["payoffs"], strict=True)
    ]
    return tm.ModelFamily(models), data


@dataclass
class Hypotheses:
    chances: np.ndarray  # (M, T, S, A, O)
    rewards: np.ndarray  # the same
    following: np.ndarray  # (S, A, O)
    final: np.ndarray  # (M, S)
    allowed: np.ndarray
    terminal: np.ndarray
    initial: np.ndarray
    prior: np.ndarray
    discount: float
    kind: str

    @classmethod
    def random(cls, seed, members=3, horizon=3, states=3, actions=2):
        """In turn: plain models, rich outcomes, and models that vary with time."""
        rng, kind = np.random.default_rng(seed), ["plain", "outcomes", "stages"][seed % 3]
        shape = members, horizon if kind == "stages" else 1, states, actions, states
        chances = rng.exponential(size=shape) * (rng.random(shape) < 0.7)
        chances[..., 0] += 0.05
        chances /= chances.sum(axis=-1, keepdims=True)
        following = np.broadcast_to(np.arange(states), shape[2:])
        if kind == "outcomes":
            following = rng.integers(states, size=shape[2:])
        allowed = rng.random(shape[2:4]) < 0.85
        allowed[:, -1] |= ~allowed.any(axis=1)
        allowed[0] = True
        full = members, horizon, *shape[2:]
        return cls(
            np.broadcast_to(chances, full),
            np.broadcast_to(rng.normal(size=shape), full),
            following,
            rng.normal(size=(members, states)),
            allowed,
            (np.arange(states) == states - 1) & (seed % 2 == 1),
            rng.dirichlet(np.ones(states)),
            rng.dirichlet(np.full(members, 2)),
            [1.0, 0.8][seed // 2 % 2],
            kind,
        )

    @property
    def horizon(self):
        return self.chances.shape[1]

    def model(self, member):
        chances, rewards = self.chances[member], self.rewards[member]
        options = {
            "initial": self.initial,
            "discount": self.discount,
            "terminal_states": self.terminal,
            "terminal_values": self.final[member],
        }
        step = {"allowed": self.allowed, "layout": "state-first"}
        if self.kind == "stages":
            stages = [
                {"transitions": p, "rewards": r, **step}
                for p, r in zip(chances, rewards, strict=True)
            ]
            return tm.MDP.from_stages(stages, **options)
        options |= {"horizon": self.horizon, "rewards": rewards[0]}
        if self.kind == "outcomes":
            return tm.MDP.from_outcomes(chances[0], self.following, allowed=self.allowed, **options)
        return tm.MDP(chances[0], **step, **options)

    def family(self):
        return tm.ModelFamily([self.model(member) for member in range(len(self.prior))], self.prior)

    def random_policy(self, seed):
        shape = self.horizon, *self.allowed.shape
        table = np.random.default_rng(seed).exponential(size=shape) * self.allowed
        table[0, 0] = np.arange(shape[2]) == 0
        return table / table.sum(axis=2, keepdims=True)

    def q(self, policy=None):
        """(M, T, S, A), of the policy or of each member's best."""
        values, result = self.final, np.zeros(self.chances.shape[:4])
        for stage in reversed(range(self.horizon)):
            ahead = self.rewards[:, stage] + self.discount * values[:, self.following]
            q = result[:, stage] = (self.chances[:, stage] * ahead).sum(axis=3)
            own = (
                np.where(self.allowed, q, -np.inf).max(axis=2)
                if policy is None
                else (q * policy[stage]).sum(axis=2)
            )
            values = np.where(self.terminal, self.final, own)
        return np.where(self.allowed, result, -np.inf) if policy is None else result

    def regret(self, policy, starts=None, stage=0):
        loss = self.q()[:, stage].max(axis=2) - (self.q(policy) * policy)[:, stage].sum(axis=2)
        return self.prior @ (loss * ~self.terminal) @ (self.initial if starts is None else starts)

    def gain(self, policy, starts=None, stage=0, stop=None):
        def below(likelihood, state, now):
            if now == (stop or self.horizon) or self.terminal[state]:
                joint = self.prior * likelihood
                return rel_entr(joint, self.prior * joint.sum()).sum()
            return sum(
                below(
                    likelihood
                    * policy[now, state, action]
                    * self.chances[:, now, state, action, outcome],
                    landing,
                    now + 1,
                )
                for (action, outcome), landing in np.ndenumerate(self.following[state])
            )

        starts = self.initial if starts is None else starts
        return sum(
            below(np.full(len(self.prior), share), state, stage)
            for state, share in enumerate(starts)
        )

    def least_regret(self, episodes):
        q = self.q()
        gaps = q.max(axis=3, keepdims=True) - q

        def below(joint, state, stage, left):
            if stage == self.horizon or self.terminal[state]:
                return begin(joint, left - 1)
            return min(
                self.discount**stage * joint @ gaps[:, stage, state, action]
                + sum(
                    below(
                        joint * self.chances[:, stage, state, action, outcome],
                        landing,
                        stage + 1,
                        left,
                    )
                    for outcome, landing in enumerate(self.following[state, action])
                )
                for action in np.flatnonzero(self.allowed[state])
            )

        def begin(joint, left):
            return left and sum(
                below(joint * share, state, 0, left) for state, share in enumerate(self.initial)
            )

        return begin(self.prior, episodes)


def least_ratio_by_pairs(regret, gain):
    """Every pair of choices, each by its closed form."""
    regret, gain = np.asarray(regret, float), np.asarray(gain, float)
    more_regret, more_gain = regret - regret[:, None], gain - gain[:, None]
    with np.errstate(all="ignore"):
        share = np.nan_to_num(regret[:, None] / more_regret - 2 * gain[:, None] / more_gain)
        share = np.where((more_regret > 0) & (more_gain > 0), share.clip(0, 1), 0)
        mixed = regret[:, None] + share * more_regret
        return np.where(mixed == 0, 0, mixed**2 / (gain[:, None] + share * more_gain)).min()
