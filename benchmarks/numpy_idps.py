"""IDPS in vectorised NumPy, with the same default candidates and number of rollouts."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr, rel_entr


class NumpyIDPS:
    """Rollouts run at once for all candidates. Fixed candidates' regrets are stored."""

    def __init__(self, family, rollouts=32):
        self.family, self.rollouts, model = family, rollouts, family.models[0]
        self.size, self.width, self.horizon = model.n_states, model.n_actions, model.horizon
        self.discount, self.running = model.discount, model.allowed.any(axis=1)
        self.likelihood, self.following = _outcome_tables(family)  # (S * A, O, M), (S * A, O)
        self.cumulative = np.ascontiguousarray(self.likelihood.cumsum(axis=1).transpose(2, 0, 1))
        self.entropy = entr(self.likelihood).sum(axis=1)
        self.rewards = np.stack([each.rewards.ravel() for each in family.models], axis=1)
        self.moves = np.stack([each.transition_matrix().toarray() for each in family.models])
        self.stacked = csr_array(self.moves.any(axis=0).astype(float))
        self.move_chances = self.moves[:, *self.stacked.nonzero()].T
        optimal, self.gaps = self._solve_members()
        spread = np.linspace(0, self.width - 1, self.width if self.width <= 12 else 5).round()
        constants = np.broadcast_to(
            spread.astype(int)[:, None, None], (len(spread), *optimal.shape[1:])
        )
        self.fixed = np.unique(np.concatenate([optimal, constants]), axis=0)
        self.regrets = np.stack([self._regrets(self.fixed, stage) for stage in range(self.horizon)])

    def decide(self, weights, state, stage, rng):
        fitted = self._fitted(weights, stage)
        plans = np.concatenate([self.fixed, fitted])
        regrets = [self.regrets[stage, :, state], self._regrets(fitted, stage)[:, state]]
        regret = np.concatenate(regrets) @ weights
        if regret.min() <= 0:
            return plans[regret.argmin(), stage, state]
        gain = self._gains(plans, weights, state, stage, rng)
        more_regret, more_gain = regret - regret[:, None], gain - gain[:, None]
        with np.errstate(all="ignore"):
            share = np.nan_to_num(regret[:, None] / more_regret - 2 * gain[:, None] / more_gain)
            share = share.clip(0, 1) * (more_regret > 0) * (more_gain > 0)
            ratio = (regret[:, None] + share * more_regret) ** 2 / (
                gain[:, None] + share * more_gain
            )
        safe, bold = np.unravel_index(ratio.argmin(), ratio.shape)
        return plans[bold if rng.random() < share[safe, bold] else safe, stage, state]

    def _solve_members(self):
        values = np.stack([each._sign * -each.terminal_values for each in self.family.models])
        self.final = values.T.copy()
        gaps = np.empty((self.horizon, len(self.rewards), len(values)))
        optimal = np.empty((len(values), self.horizon, self.size), int)
        for stage in reversed(range(self.horizon)):
            q = self.rewards.T + self.discount * np.einsum("mps,ms->mp", self.moves, values)
            q = q.reshape(len(values), self.size, self.width)
            optimal[:, stage], best = q.argmax(axis=2), q.max(axis=2)
            gaps[stage] = (best[:, :, None] - q).reshape(len(values), -1).T
            values = np.where(self.running, best, self.final.T)
        return optimal, gaps

    def _fitted(self, weights, stage):
        """The mean model's best plans for reward, information and their sum, in one pass."""
        mean = self.stacked
        mean.data = self.discount * (self.move_chances @ weights)
        reward, final = self.rewards @ weights, self.final @ weights
        information = entr(self.likelihood @ weights).sum(axis=1) - self.entropy @ weights
        payoffs = np.column_stack([reward, information, reward + information])
        ended = values = np.column_stack([final, 0 * final, final])
        plans = np.zeros((3, self.horizon, self.size), int)
        for later in range(self.horizon - 1, stage - 1, -1):
            q = (payoffs + mean @ values).reshape(self.size, self.width, 3)
            plans[:, later] = q.argmax(axis=1).T
            values = np.where(self.running[:, None], q.max(axis=1), ended)
        return plans

    def _regrets(self, plans, stage):
        """(plans, S, M)"""
        rows = np.arange(self.size) * self.width + plans
        ahead = np.zeros((len(self.moves), len(plans), self.size, 1))
        for later in range(self.horizon - 1, stage - 1, -1):
            own = rows[:, later]
            ahead = self.gaps[later, own].transpose(2, 0, 1)[..., None] + self.discount * (
                self.moves[:, own] @ ahead
            )
        return ahead[..., 0].transpose(1, 2, 0)

    def _gains(self, plans, weights, state, stage, rng):
        points = (np.arange(self.rollouts) + rng.random()) / self.rollouts
        truths = weights.cumsum().searchsorted(points).clip(max=len(weights) - 1)
        noise = rng.random((self.horizon - stage, self.rollouts, 1))
        states, which = np.full((len(plans), self.rollouts), state), np.arange(len(plans))[:, None]
        joint = np.tile(weights, (*states.shape, 1))
        for later, draws in enumerate(noise, stage):
            rows = states * self.width + plans[which, later, states]
            outcomes = (self.cumulative[truths, rows, :-1] <= draws).sum(axis=2)
            joint *= self.likelihood[rows, outcomes]
            states = self.following[rows, outcomes]
            if not self.running[states].any():
                break
        joint /= joint.sum(axis=2, keepdims=True)
        return rel_entr(joint, weights).sum(axis=2).mean(axis=1)


def _outcome_tables(family):
    """Only as many columns as a row has possible outcomes. A terminal state shows nothing."""
    model = family.models[0]
    size = model.n_states * model.n_actions
    if model.outcomes is None:
        chances = np.stack([each.transition_matrix().toarray() for each in family.models], axis=2)
        following = np.tile(np.arange(model.n_states), (size, 1))
    else:
        chances = np.stack(
            [each.outcomes.probabilities.reshape(size, -1) for each in family.models], axis=2
        )
        following = model.outcomes.next_states.reshape(size, -1).copy()
    ended = np.flatnonzero(~model.allowed.ravel())
    chances[ended, 0], following[ended, 0] = 1, ended // model.n_actions
    possible = chances.any(axis=2)
    order = np.argsort(~possible, axis=1, kind="stable")[:, : possible.sum(axis=1).max()]
    rows = np.arange(size)[:, None]
    return chances[rows, order], following[rows, order]
