"""A program in CVXPY, over the occupancy mu of the pairs, with nu its sum in each state:

minimise  cost . mu + temperature * sum rel_entr(mu, nu)   subject to the flow of probability.
"""

from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from thermo_mdp.arrays import check_dense
from thermo_mdp.programs.lowered import Lowered, Quotient
from thermo_solvers.dynamics import owners, summation
from thermo_solvers.functional import Functional
from thermo_solvers.kernels import Floats, Integers
from thermo_solvers.process import Process


def flow_and_totals(
    process: Process,
    mass: Any,
    pairs: Integers,
    scale: float,
    functionals: Sequence[Functional],
    source: Floats | None = None,
) -> tuple[Callable[[Functional], Any], list[Any]]:
    """Given ``mass``, ``scale`` times the occupancy of these pairs: a function from a functional
    to ``scale`` times its value, and the flow constraints. The former may add to the latter.
    ``source`` is a further start at each node.
    """
    matrix, rhs = process.flow()
    rhs = rhs if source is None else rhs + source[np.diff(process.first) > 0]
    matrix = matrix.tocsc()[:, pairs].tocsr()
    used = (np.diff(matrix.indptr) > 0) | (rhs != 0)
    flow = [matrix[used] @ mass == scale * rhs[used]]
    negative_entropy = 0.0
    if any(each.temperature for each in functionals):
        # A variable for each state keeps the size linear in the number of actions.
        nodes, owner = np.unique(owners(process.first)[pairs], return_inverse=True)
        totals = summation(process.first, np.ones(process.first[-1]))[nodes][:, pairs]
        state_mass = cp.Variable(len(nodes))
        flow.append(totals @ mass == state_mass)
        negative_entropy = cp.sum(cp.rel_entr(mass, state_mass[owner]))

    def total(functional: Functional) -> Any:
        linear = functional.cost[pairs] @ mass + scale * functional.constant
        for weight, rows in functional.curved:
            curved, links = rows.conic(mass, pairs)
            linear += weight * curved
            flow.extend(links)
        return (
            linear + functional.temperature * negative_entropy if functional.temperature else linear
        )

    return total, flow


def state_over(
    lowered: Lowered, mass: Any, pairs: Integers, scale: float
) -> tuple[list[Any], list[Any]]:
    """``scale`` times the objective and each constraint's excess, and the flow constraints."""
    total, flow = flow_and_totals(lowered.process, mass, pairs, scale, lowered.functionals)

    def ratio(quotient: Quotient) -> Any:
        units = quotient.regret.typical() or 1.0, quotient.gain.typical() or 1.0
        sides = total(quotient.regret) / units[0], total(quotient.gain) / units[1]
        return quotient.weight * units[0] ** 2 / units[1] * cp.quad_over_lin(*sides)

    stated = zip(lowered.functionals, lowered.quotients, strict=True)
    return [sum(map(ratio, quotients), total(rest)) for rest, quotients in stated], flow


def limit(excess: Any, is_equality: bool) -> Any:
    return excess == 0 if is_equality else excess <= 0


def export(lowered: Lowered) -> tuple[Any, Any]:
    """The program in the user's units, over a variable shaped like the policy."""
    everything, pairs = lowered.model.pairs, np.flatnonzero(lowered.process.support())
    positions = everything.positions()[slice(None) if lowered.kept is None else lowered.kept][pairs]
    return exported(
        lowered, everything.shape, positions, lambda mass: state_over(lowered, mass, pairs, 1.0)
    )


def exported(
    lowered: Lowered, shape: tuple[int, ...], positions: Integers,
    state: Callable[[Any], tuple[list[Any], list[Any]]],
) -> tuple[Any, Any]:  # fmt: skip
    """``state`` takes the entries at these flat positions; the others are held at zero."""
    from scipy.sparse import eye_array

    check_dense(shape, "the occupancy variable", 'solve(method="scs") has no such limit.')
    statement, occupancy = lowered.statement, cp.Variable(shape, nonneg=True, name="occupancy")
    flat = cp.reshape(occupancy, (occupancy.size,), order="C")
    selection = eye_array(occupancy.size, format="csr")
    (value, *excesses), flow = state(selection[positions] @ flat)
    if len(unused := np.setdiff1d(np.arange(occupancy.size), positions)):
        flow.append(selection[unused] @ flat == 0)
    limits = list(map(limit, excesses, statement.equality))
    objective = cp.Minimize(value) if statement.objective.sign > 0 else cp.Maximize(-value)
    return cp.Problem(objective, limits + flow), occupancy
