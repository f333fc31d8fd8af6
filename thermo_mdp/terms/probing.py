"""Spot checks on what a user's functions claim: convexity, a derivative, and a CVXPY form."""

import warnings

import numpy as np

from thermo_mdp.errors import ModelError, NotConvexError
from thermo_mdp.terms.row_costs import LEAST, Rows
from thermo_solvers.dynamics import spread, state_sums
from thermo_solvers.kernels import Floats

NUDGE = 1e-5
ROUNDING, AGREEMENT = 3e-11, 1e-6


def spot_check(rows: Rows, rng: np.random.Generator, everywhere: bool = False) -> None:
    """At random policies, from nearly even to nearly sure."""
    own = rows if everywhere else rows.sample
    for sharpness in (1, 8, np.inf):
        policy, other = own.random_policy(rng, sharpness), own.random_policy(rng, 3)
        _check_chord(own, policy, other, rows.curvature)
        for share in (0.5, 0.1):
            _check_chord(own, policy, policy + share * (other - policy), rows.curvature)
        if rows.derivative:
            check_tangent(own, policy, rng, rows.curvature)


def check_tangent(rows: Rows, policy: Floats, rng: np.random.Generator, scale: float) -> None:
    """The cost must lie above its tangent at this policy, both near it and far from it."""
    first, policy = rows.first, np.maximum(policy, LEAST * rows.centre)
    value, slope, other = rows.value(policy), rows.slope(policy), rows.random_policy(rng)
    move = NUDGE * policy * (other - spread(first, state_sums(first, policy * other)))
    size = ROUNDING * (np.abs(value) + state_sums(first, np.abs(policy * slope)) + scale)
    rise, room = state_sums(first, slope * move), state_sums(first, np.abs(slope * move))
    up, down = rows.value(policy + move) - value, value - rows.value(policy - move)
    if (wrong := np.maximum(rise - up, down - rise) > size + AGREEMENT * room).any():
        node = int(wrong.argmax())
        if up[node] < down[node] - size[node]:
            raise _not_convex(rows, node, policy, "it bends the wrong way")
        assert rows.derivative is not None
        found, claimed = rows.sign * np.array([(up + down)[node] / 2, rise[node]]) / NUDGE
        raise ModelError(
            f"The {rows.derivative.subject} does not match its value {rows.describe(node, policy)}"
            f". Along one direction it gives a slope of {claimed:.6g}, where differences give "
            f"{found:.6g}."
        )
    far, rise = rows.value(other), state_sums(first, slope * (other - policy))
    if (wrong := far - value - rise < -size - AGREEMENT * (np.abs(rise) + scale)).any():
        raise _not_convex(rows, int(wrong.argmax()), policy, "it crosses its tangent")


def check_conic_form(rows: Rows, rng: np.random.Generator) -> None:
    """The CVXPY form must be the expected sum of the value, whatever each state's visits."""
    import cvxpy as cp

    own = rows.sample
    policy, visits = own.random_policy(rng), rng.exponential(size=len(own.first) - 1)
    occupancy = policy * spread(own.first, visits)
    total, links = own.conic(cp.Constant(occupancy), np.arange(len(policy)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        found = cp.Problem(cp.Minimize(total), links).solve("CLARABEL")
    values = visits * own.value(policy)
    if not abs(found - values.sum()) <= 1e-4 * (np.abs(values).sum() + rows.curvature) + 1e-8:
        assert rows.cvxpy is not None
        raise ModelError(
            f"The {rows.cvxpy.subject} gives {rows.sign * found:.6g} at an occupancy where its "
            f"NumPy form gives {rows.sign * values.sum():.6g}. It must be the sum over states of "
            "visits times the value."
        )


def _check_chord(rows: Rows, one: Floats, other: Floats, scale: float) -> None:
    ends, middle = (rows.value(one) + rows.value(other)) / 2, (one + other) / 2
    if (wrong := rows.value(middle) > ends + ROUNDING * (np.abs(ends) + scale)).any():
        raise _not_convex(rows, int(wrong.argmax()), middle, "it crosses a chord")


def _not_convex(rows: Rows, node: int, policy: Floats, fault: str) -> NotConvexError:
    shape = "convex" if rows.sign > 0 else "concave"
    return NotConvexError(
        f"{rows.term} is not {shape}: {fault} {rows.describe(node, policy)}. Check its sign; "
        "a PolicyCost that is concave, as an entropy is, needs concave=True."
    )
