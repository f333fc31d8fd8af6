"""What a competent user would write in NumPy for a program on one model, under any criterion."""

import time
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.optimize import brentq
from scipy.sparse.linalg import splu, spsolve
from scipy.special import entr

from baselines import OutOfTimeError, action_major

RELATIVE = 1e-8


def greedy(q):
    """Each choice takes (A, S) Q values, and gives the values and the policy."""
    policy = np.zeros(q.shape)
    policy[q.argmin(axis=0), np.arange(q.shape[1])] = 1
    return q.min(axis=0), policy


def soft(temperature):
    def choose(q):
        least = q.min(axis=0)
        weights = np.exp((least - q) / temperature)
        total = weights.sum(axis=0)
        return least - temperature * np.log(total / len(q)), weights / total

    return choose


def chi_square(weight):
    def choose(q):
        least = q.min(axis=0)
        scores = (least - q) / (2 * weight * len(q))
        sums = np.sort(scores, axis=0)[::-1].cumsum(axis=0)
        policy = (scores - ((sums - 1) / np.arange(1, len(q) + 1)[:, None]).max(axis=0)).clip(0)
        return least + (policy * (q - least + weight * len(q) * policy)).sum(
            axis=0
        ) - weight, policy

    return choose


def unpivoted(matrix, rhs):
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    try:
        return splu(matrix.tocsc(), "MMD_AT_PLUS_A", **options).solve(rhs)
    except RuntimeError:  # singular
        raise OutOfTimeError from None


class Script:
    """It holds the model in its preferred layout, which is not timed."""

    def __init__(self, model):
        self.model, self.running = model, model.allowed.any(axis=1)
        self.matrix, self.costs = action_major(model.transition_matrix(), model.costs)
        self.is_dense = self.matrix.nnz > np.prod(self.matrix.shape) / 4
        self.matrix = self.matrix.toarray() if self.is_dense else self.matrix
        self.deadline, self.direct = np.inf, spsolve

    def methods(self):
        if self.model.horizon:
            return [self.induction]
        return [
            self.policy_iteration,
            partial(self.policy_iteration, direct=unpivoted),
            self.sweeps,
        ]

    def backup(self, choose, values):
        if time.perf_counter() > self.deadline:
            raise OutOfTimeError
        ahead = (self.matrix @ (self._discount * values)).reshape(self.costs.shape)
        backed_up, policy = choose(self.costs + ahead)
        return backed_up * self.running, policy * self.running

    def induction(self, choose, start=None):
        """Each method gives the value, the values and the policy."""
        values, policies = np.zeros(len(self.running)), []
        for _ in range(self.model.horizon):
            values, policy = self.backup(choose, values)
            policies.append(policy)
        return self.model.initial @ values, values, policies[::-1]

    def sweeps(self, choose, start=None):
        """Value iteration, stopped on the span of the residual."""
        return self._iterate(choose, start, lambda policy, residual: residual)

    def policy_iteration(self, choose, start=None, direct=spsolve):
        self.direct = direct
        if start is None and self.model.criterion == "first exit":
            start = np.arange(len(self.running), dtype=float) * 1e3  # heads for the exit
        return self._iterate(choose, start, self._solve)

    def evaluate(self, policy, step_costs):
        """The total of a cost for each state."""
        if not self.model.horizon:
            values = self._solve(policy, step_costs)
            return (
                (1 - self._discount) * values.mean()
                if self.model.average
                else self.model.initial @ values
            )
        mass, total = self.model.initial, 0.0
        for own, cost in zip(policy, step_costs, strict=True):
            mass, total = (own * mass).ravel() @ self.matrix, total + mass @ cost
        return total

    def kl(self, policy):
        return self.evaluate(
            policy, np.log(len(self.costs)) * self.running - entr(policy).sum(axis=-2)
        )

    def within_budget(self, method, budget):
        """Brent's method on the log of the temperature, with warm starts."""
        latest = [None, None]

        def excess(log_temperature):
            value, latest[1], policy = method(soft(np.exp(log_temperature)), latest[1])
            latest[0] = value - np.exp(log_temperature) * budget
            return self.kl(policy) - budget

        low = high = 0.0
        if excess(0.0) > 0:
            while excess(high := high + 3) > 0:
                low = high
        else:
            while excess(low := low - 3) < 0:
                high = low
        brentq(excess, low, high, xtol=RELATIVE)
        return latest

    @property
    def _discount(self):
        """A slight one keeps the average criterion's systems regular."""
        return 1 - 1e-10 if self.model.average else self.model.discount

    def _iterate(self, choose, values, step):
        model = self.model
        values = np.zeros(len(self.running)) if values is None else values
        while True:
            backed_up, policy = self.backup(choose, values)
            residual = backed_up - values
            low, high = residual.min(), residual.max()
            if model.average:
                value, error = (low + high) / 2, high - low
            elif model.discount < 1:
                tail = model.discount / (1 - model.discount)
                value = model.initial @ backed_up + tail * (low + high) / 2
                error = tail * (high - low)
            else:
                value = model.initial @ backed_up
                error = abs(value) * max(high, -low) / self.costs[:, self.running].min()
            if error <= RELATIVE * abs(value) or high - low <= 1e-14 * np.abs(values).max():
                return value, values, policy
            values = values + step(policy, residual - residual.mean() * model.average)
            values -= values.min() * model.average

    def _solve(self, policy, step_costs):
        size, weights = len(step_costs), self._discount * policy
        if self.is_dense:
            chain = np.einsum("as,ast->st", weights, self.matrix.reshape(-1, size, size))
            return np.linalg.solve(np.eye(size) - chain, step_costs)
        actions, states = np.nonzero(weights)
        entries = weights[actions, states], (states, actions * size + states)
        chain = sp.csr_array(entries, shape=(size, weights.size)) @ self.matrix
        return self.direct(sp.eye_array(size, format="csr") - chain, step_costs)
