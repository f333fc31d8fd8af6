"""NumPy and SciPy solvers that a competent user would write, as yardsticks.

All maximise reward. Matrices are action-major (row ``a * S + s``), so that the
reduction over actions runs along contiguous memory. Each stops on the span of the
Bellman residual and corrects by its midpoint.
"""

import time

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import bicgstab, spsolve


class OutOfTimeError(Exception):
    """A variant has failed, or has already taken longer than a rival, so it is not the best."""


def action_major(transitions, rewards):
    states, actions = rewards.shape
    rows = (np.arange(states) * actions + np.arange(actions)[:, None]).ravel()
    return transitions[rows], np.ascontiguousarray(rewards.T)


class Bellman:
    """The hard or soft Bellman operator. `running` is 0 at terminal states, else 1."""

    def __init__(self, matrix, rewards, discount, temperature, running, budget=np.inf):
        self.matrix, self.rewards, self.discount = matrix, rewards, discount
        self.temperature, self.ended = temperature, np.flatnonzero(running == 0)
        self.actions, self.states = rewards.shape
        self.deadline = time.perf_counter() + budget

    def backup(self, values):
        if time.perf_counter() > self.deadline:
            raise OutOfTimeError
        q = (self.matrix @ (self.discount * values)).reshape(self.rewards.shape)
        q += self.rewards
        best = q.max(axis=0)
        if self.temperature:
            q -= best
            q *= 1 / self.temperature
            np.exp(q, out=q)
            best += self.temperature * np.log(q.sum(axis=0))
        # Terminal states loop on themselves and earn no entropy.
        best[self.ended] = self.discount * values[self.ended]
        return best, q

    def answer(self, values, backed_up, tol):
        residual = backed_up - values
        low, high = residual.min(), residual.max()
        horizon = self.discount / (1 - self.discount)
        if horizon * (high - low) < 2 * tol:
            return backed_up + horizon * (low + high) / 2
        return None

    def chain(self, q):
        """Discounted transition matrix of the greedy policy."""
        if not self.temperature:
            chain = self.matrix[q.argmax(axis=0) * self.states + np.arange(self.states)]
            chain.data *= self.discount
            return chain
        weights = q * (self.discount / q.sum(axis=0))
        columns = np.arange(weights.size, dtype=np.int32).reshape(weights.shape).T.ravel()
        first = np.arange(0, weights.size + 1, self.actions, dtype=np.int32)
        return sp.csr_array((weights.T.ravel(), columns, first)) @ self.matrix


def value_iteration(bellman, tol):
    values = np.zeros(bellman.states)
    while True:
        backed_up, _ = bellman.backup(values)
        if (answer := bellman.answer(values, backed_up, tol)) is not None:
            return answer
        values = backed_up


def modified_policy_iteration(bellman, tol, sweeps):
    values = np.zeros(bellman.states)
    while True:
        backed_up, q = bellman.backup(values)
        if (answer := bellman.answer(values, backed_up, tol)) is not None:
            return answer
        chain, change, values = bellman.chain(q), backed_up - values, backed_up
        for _ in range(sweeps):
            change = chain @ change
            values += change


def newton(bellman, tol, forcing):
    values = np.zeros(bellman.states)
    identity = sp.eye_array(bellman.states, format="csr")
    while True:
        backed_up, q = bellman.backup(values)
        if (answer := bellman.answer(values, backed_up, tol)) is not None:
            return answer
        system = identity - bellman.chain(q)
        step, _ = bicgstab(system, backed_up - values, rtol=forcing, maxiter=1000)
        values = values + step if np.isfinite(step).all() else backed_up


VARIANTS = {
    "mpi 20": lambda bellman, tol: modified_policy_iteration(bellman, tol, 20),
    "mpi 5": lambda bellman, tol: modified_policy_iteration(bellman, tol, 5),
    "mpi 100": lambda bellman, tol: modified_policy_iteration(bellman, tol, 100),
    "newton 0.1": lambda bellman, tol: newton(bellman, tol, 0.1),
    "newton 0.001": lambda bellman, tol: newton(bellman, tol, 0.001),
    "value iteration": value_iteration,
}


def todorov_linear(passive, costs, goal):
    """Solve z = exp(-costs) * (passive @ z) directly. Right only while z is representable."""
    gain = np.exp(-costs)
    gain[goal] = 0
    source = np.zeros(len(costs))
    source[goal] = 1
    system = sp.eye_array(len(costs)) - sp.diags_array(gain) @ passive
    return -np.log(spsolve(system.tocsc(), source))


def todorov_newton(passive, costs, goal, tol, solve):
    """Newton's method on V = costs - log(passive @ exp(-V)), from the passive policy."""
    first, degree = passive.indptr[:-1], np.diff(passive.indptr)
    running = np.arange(len(costs)) != goal
    identity = sp.eye_array(len(costs), format="csr")
    values = np.zeros(len(costs))
    for _ in range(60):
        ahead = values[passive.indices]
        least = np.minimum.reduceat(ahead, first)
        weights = passive.data * np.exp(np.repeat(least, degree) - ahead)
        total = np.add.reduceat(weights, first)
        residual = (costs + least - np.log(total)) * running - values
        weights *= np.repeat(running / total, degree)
        chain = sp.csr_array((weights, passive.indices, passive.indptr), shape=passive.shape)
        step = solve(identity - chain, residual)
        values += step
        if np.abs(step).max() < tol:
            return values
        if not np.isfinite(step).all():
            break
    raise OutOfTimeError
