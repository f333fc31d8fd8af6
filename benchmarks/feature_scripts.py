"""NumPy scripts for the jobs of features.py that a user might well write by hand."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import brentq, minimize_scalar
from scipy.special import entr

from planning_script import soft


def checked(moves):
    """A private copy whose rows are known to be distributions."""
    totals = moves.sum(axis=-1)
    if np.abs(totals - 1).max() > 1e-4 or (moves.data if sp.issparse(moves) else moves).min() < 0:
        raise ValueError
    if not sp.issparse(moves):
        return moves / totals[..., None]
    result = moves.copy()
    result.data /= np.repeat(totals, np.diff(result.indptr))
    return result


def from_branches(rows, columns, chances, payoffs):
    moves = sp.csr_array((chances, (rows, columns)))
    return checked(moves), np.bincount(rows, chances * payoffs)


def from_frame(frame):
    codes, _ = pd.factorize(pd.concat([frame["state"], frame["next_state"]]))
    actions, names = pd.factorize(frame["action"])
    rows = codes[: len(frame)] * len(names) + actions
    return from_branches(rows, codes[len(frame) :], *frame[["probability", "cost"]].to_numpy().T)


def from_gymnasium(table):
    rows, chances, columns, rewards, _ = np.array(
        [
            (4 * state + action, *branch)
            for state, actions in table.items()
            for action, branches in actions.items()
            for branch in branches
        ]
    ).T
    return from_branches(rows.astype(int), columns.astype(int), chances, rewards)


def frontier(script, betas):
    rows, values = [], None
    for beta in betas:
        value, values, policy = script.policy_iteration(soft(1 / beta), values)
        rows.append((beta, value, script.kl(policy)))
    return pd.DataFrame(rows)


def temperature(script, counts):
    """The likeliest beta, and the ends of its profile interval."""
    latest = [None]

    def surprise(log_beta):
        _, latest[0], policy = script.policy_iteration(soft(np.exp(-log_beta)), latest[0])
        return -(counts * np.log(policy + 1e-300)).sum()

    best = minimize_scalar(surprise, (-1, 0.5), tol=1e-6)
    return best.x, [
        brentq(lambda x: surprise(x) - best.fun - 1.92, best.x, best.x + side, xtol=1e-6)
        for side in (-1, 1)
    ]


def end_to_end(net, steps):
    joint = np.diag(net.table("x1"))
    for step in range(1, steps):
        joint = joint @ np.einsum("xu,xuy->xy", net.table(f"u{step}"), net.table(f"x{step + 1}"))
    return entr(joint.sum(axis=0)).sum() + entr(joint.sum(axis=1)).sum() - entr(joint).sum()


def gaps_of(moves, costs, horizon):
    """(T, S, A), from (S, A, S) moves or a stack of them by stage."""
    values, gaps = np.zeros(len(costs)), np.empty((horizon, *costs.shape))
    for stage in reversed(range(horizon)):
        q = costs + (moves if moves.ndim == 3 else moves[stage]) @ values
        values = q.min(axis=1)
        gaps[stage] = q - values[:, None]
    return gaps


def thompson(family, episodes, runs):
    """All runs at once."""
    rng, size, horizon = np.random.default_rng(0), family.n_states, family.horizon
    moves = np.array(
        [each.transition_matrix().toarray().reshape(size, -1, size) for each in family.models]
    )
    gaps = np.array(
        [gaps_of(own, each.costs, horizon) for own, each in zip(moves, family.models, strict=True)]
    )
    best, truths = gaps.argmin(axis=3), rng.integers(len(moves), size=runs)
    weights, regret = np.full((runs, len(moves)), 1 / len(moves)), np.zeros((runs, episodes))
    for episode in range(episodes):
        states = np.full(runs, family.models[0].initial.argmax())
        for stage in range(horizon):
            actions = best[drawn(weights, rng), stage, states]
            regret[:, episode] += gaps[truths, stage, states, actions]
            following = drawn(moves[truths, states, actions], rng)
            weights *= moves[:, states, actions, following].T
            weights, states = weights / weights.sum(axis=1, keepdims=True), following
    return regret


def drawn(weights, rng):
    sums = weights.cumsum(axis=-1)
    return (sums <= rng.random((*sums.shape[:-1], 1)) * sums[..., -1:]).sum(axis=-1)


def posterior_sampling(belief, episodes, runs):
    rng, horizon, costs = np.random.default_rng(0), belief.horizon, belief.mean_model().costs[0]
    regret = np.zeros((runs, episodes))

    def sampled(counts):
        weights = rng.standard_gamma(counts) + 1e-300
        return weights / weights.sum(axis=-1, keepdims=True)

    for run in range(runs):
        truth = sampled(counts := belief.counts)
        gaps = gaps_of(truth, costs, horizon)
        for episode in range(episodes):
            best, state = gaps_of(sampled(counts), costs, horizon).argmin(axis=2), 0
            for stage in range(horizon):
                step = stage, state, best[stage, state]
                regret[run, episode] += gaps[step]
                state = drawn(truth[step], rng)
                counts[*step, state] += 1
    return regret


def bernoulli_thompson(arms, pulls, runs):
    rng, regret = np.random.default_rng(0), np.zeros((runs, pulls))
    for run in range(runs):
        means, counts = rng.random(arms), np.ones((2, arms))
        for pull in range(pulls):
            arm = rng.beta(*counts).argmax()
            counts[int(rng.random() > means[arm]), arm] += 1
            regret[run, pull] = means.max() - means[arm]
    return regret
