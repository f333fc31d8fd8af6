"""Users' costs, each with the same thing written by hand over dense arrays."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import entr, xlogy

import thermo_mdp as tm


def hellinger(prior=None, **options):
    return tm.FDivergence(lambda t: (t**0.5 - 1) ** 2, lambda t: 1 - t**-0.5, prior, **options)


def users_kl(prior=None, **options):
    return tm.FDivergence(lambda t: t * np.log(t), lambda t: np.log(t) + 1, prior, **options)


def total_variation(prior=None, derivative=None):
    return tm.FDivergence(
        lambda t: np.abs(t - 1) / 2, derivative, prior, cvxpy=lambda x, y: cp.abs(x - y) / 2
    )


@dataclass
class Pair:
    """A convex term; ``stated`` takes a `Stated`, and ``measured`` an occupancy with stages."""

    term: Any
    stated: Any
    measured: Any


def per_state(case, term, conic, value):
    """``conic(mass, visits, state)`` and ``value(policy, state)``, for one state."""
    states = np.flatnonzero(~case.terminal)

    def measured(occupancy):
        rows = [(stage[state], state) for stage in occupancy for state in states]
        return sum(row.sum() * value(row / row.sum(), s) for row, s in rows if row.sum() > 0)

    def stated(program):
        return sum(conic(m[s], cp.sum(m[s]), s) for m in program.masses for s in states)

    return Pair(term, stated, measured)


def catalogue(case, rng):
    shape = case.costs.shape
    prior, loads = rng.dirichlet(3 * np.ones(shape[1]), shape[0]), rng.normal(size=shape)
    target = rng.dirichlet(np.ones(shape[0]) * 3)

    def sum_of_squares(program):
        return sum(cp.sum_squares(cp.multiply(loads, mass)) for mass in program.masses)

    def negative_entropy(program):
        visits = cp.sum(sum(program.masses), axis=1)[np.flatnonzero(~case.terminal)]
        return cp.sum(cp.rel_entr(visits, cp.sum(visits)))

    def measured_entropy(occupancy):
        return entr(occupancy.sum()) - entr(occupancy.sum(axis=(0, 2)).clip(0)).sum()

    return {
        "kl": per_state(
            case,
            users_kl(prior, cvxpy=cp.rel_entr),
            lambda mass, visits, s: cp.sum(
                cp.rel_entr(mass[case.live[s]], visits * prior[s][case.live[s]])
            ),
            lambda p, s: xlogy(p, p / prior[s]).sum(),
        ),
        "chi-square": per_state(
            case,
            tm.ChiSquare(prior),
            lambda mass, visits, s: cp.quad_over_lin(mass / prior[s] ** 0.5, visits) - visits,
            lambda p, s: ((p - prior[s]) ** 2 / prior[s]).sum(),
        ),
        "tsallis": per_state(
            case,
            -tm.TsallisEntropy(),
            lambda mass, visits, s: cp.quad_over_lin(mass, visits) - visits,
            lambda p, s: p @ p - 1,
        ),
        "hellinger": per_state(
            case,
            hellinger(prior),
            lambda mass, visits, s: (
                2 * visits
                - 2
                * sum(
                    prior[s, a] ** 0.5 * cp.geo_mean(cp.hstack([mass[a], visits]))
                    for a in np.flatnonzero(case.live[s])
                )
            ),
            lambda p, s: ((p.clip(0) ** 0.5 - prior[s] ** 0.5) ** 2).sum(),
        ),
        "coupled": per_state(
            case,
            tm.PolicyCost(
                lambda p, s: (p * loads[s]).sum(axis=1) ** 2,
                lambda p, s: 2 * (p * loads[s]).sum(axis=1, keepdims=True) * loads[s],
            ),
            lambda mass, visits, s: cp.quad_over_lin(mass @ loads[s], visits),
            lambda p, s: (p @ loads[s]) ** 2,
        ),
        "total variation": per_state(
            case,
            total_variation(prior),
            lambda mass, visits, s: cp.norm1(mass - visits * prior[s]) / 2,
            lambda p, s: np.abs(p - prior[s]).sum() / 2,
        ),
        "state entropy": Pair(-tm.StateEntropy(), negative_entropy, measured_entropy),
        "target": Pair(
            tm.OccupancyKL(target),
            lambda program: negative_entropy(program) - program.expected(np.log(target)[:, None]),
            lambda mass: measured_entropy(mass) - mass.sum(axis=(0, 2)) @ np.log(target),
        ),
        "squares": Pair(
            tm.OccupancyCost(lambda x: cp.sum_squares(cp.multiply(loads, x)), bool(case.horizon)),
            sum_of_squares,
            lambda mass: ((loads * mass) ** 2).sum(),
        ),
        "peak": Pair(
            tm.OccupancyCost(cp.max),
            lambda program: cp.max(sum(program.masses)),
            lambda mass: mass.sum(axis=0).max(),
        ),
    }
