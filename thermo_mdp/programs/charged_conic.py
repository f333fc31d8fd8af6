"""Convex programs with information charges, in CVXPY.

With full memory, let a_t = H(x_t | the actions before t). Then the transfer entropy of stage t is

    a_t - a_{t+1} + H(x_{t+1} | x_t, u_t) - H(x_t | x_{t+1}, all actions to t),

and the a_t cancel but for the first, the last and what a discount or a terminal state leaves. Each
entropy that remains has a negative sign, or is linear.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import entr

from thermo_mdp.arrays import check_size
from thermo_mdp.errors import NotConvexError, SolverError
from thermo_mdp.programs.charged import Charged
from thermo_mdp.programs.charged_routes import certified, new_search, refute
from thermo_mdp.programs.conic_solver import MOST_PAIRS, NOISE_LEVELS, call_solver
from thermo_mdp.programs.infeasibility import check_feasible
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.occupancy import exported, flow_and_totals
from thermo_mdp.programs.result import Solved
from thermo_mdp.terms.occupancy_charge import OnOccupancy
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.dynamics import normalised, owners, uniform
from thermo_solvers.information.search import Local
from thermo_solvers.kernels import Floats, Integers

MOST_ENTRIES = 500_000
# Unused histories sit at the tips of their cones, where SCS never reaches its usual tolerance.
SETTINGS = {"SCS": {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iters": 10_000}}


def by_cvxpy(lowered: Lowered, accuracy: Accuracy, solver: str, options: dict[str, Any]) -> Solved:
    charged = convex(lowered)
    check_feasible(lowered.statement, accuracy)
    program, search = charged.program, new_search(charged, accuracy, 1)
    pairs, even = np.flatnonzero(program.process.support()), uniform(program.first)
    unit = program.process.mean_mass()
    sizes = np.array(
        [each.functional.typical() + program.curvature(each) or 1.0 for each in program.totals]
    )
    mass, options = cp.Variable(len(pairs), nonneg=True), SETTINGS.get(solver, {}) | options
    totals, flow = stated(charged, mass, pairs, 1 / unit)
    try:
        found, multipliers, _ = call_solver(
            totals, sizes, program.equality, flow, mass, solver, options, accuracy
        )
    except SolverError:
        if program.equality:
            refute(charged, search, search.best().multipliers)
        raise
    occupancy = np.zeros(len(even))
    occupancy[pairs] = unit * found
    choices = normalised(program.first, occupancy, even, NOISE_LEVELS[1] * unit)
    return certified(charged, search, Local(choices, multipliers, 0.0))


def export(lowered: Lowered) -> tuple[Any, Any]:
    """Over a variable of shape (T, A^(T-1), S, A), or that of the policy if there is no memory."""
    charged = convex(lowered)
    pooling = charged.unrolled.pooling(charged.unrolled.memory)
    shape = pooling.shape if charged.unrolled.memory else lowered.model.pairs.shape
    pairs = np.flatnonzero(charged.program.process.support())
    return exported(
        lowered, shape, pooling.where[pairs], lambda mass: stated(charged, mass, pairs, 1.0)
    )


def convex(lowered: Lowered) -> Charged:
    statement = lowered.statement
    if statement.shape != "convex" or statement.structure.sensor is not None:
        raise NotConvexError(
            f"{statement.objective!r} is not convex in the occupancy, {statement.obstacle}, so "
            'CVXPY cannot state it. Use method="auto".'
        )
    charged = Charged(lowered, statement.structure)
    if statement.is_informational:
        entries = int(len(charged.actions) * lowered.model._stages[-1].dynamics.row_length)
        check_size(
            entries, MOST_ENTRIES, "The number of cones", "Use less memory, or a shorter horizon."
        )
    check_size(len(charged.actions), MOST_PAIRS, "The conic variables", "Use smooth terms.")
    return charged


def stated(
    charged: Charged, mass: Any, pairs: Integers, scale: float, source: Floats | None = None
) -> tuple[list[Any], list[Any]]:
    """``scale`` times the objective and each constraint's excess, and the flow constraints."""
    totals = charged.program.totals
    total, flow = flow_and_totals(
        charged.program.process, mass, pairs, scale, [each.functional for each in totals], source
    )
    cones = _Cones(charged, mass, pairs, scale)
    result = []
    for each in totals:
        weights = [
            (weight, term.measures)
            for weight, term in zip(each.weights, charged.terms, strict=True)
        ]
        final = -sum(weight for weight, kind in weights if kind == "final")
        price = sum(weight for weight, kind in weights if kind not in ("final", None))
        result.append(total(each.functional) + cones.information(price, min(final, price)))
        for weight, charge in zip(each.weights, charged.program.charges, strict=True):
            if weight and isinstance(charge, OnOccupancy):
                result[-1] += weight * charge.conic(mass, pairs, scale, flow)
    return result, flow


class _Cones:
    def __init__(self, charged: Charged, mass: Any, pairs: Integers, scale: float) -> None:
        self._charged, self._mass, self._pairs, self._scale = charged, mass, pairs, scale

    def information(self, price: float, final: float) -> Any:
        """price * transfer entropy - final * final correlation."""
        model = self._charged.model
        if not price:
            return 0.0
        if model.horizon is None:
            return price * self._with_fixed_states()
        moves, stages, histories = self._charged.unrolled.landings()
        moves = moves[self._pairs].tocoo()
        stages, histories = stages[self._pairs], histories[self._pairs]
        joint = csr_array((moves.data, (np.arange(moves.nnz), moves.row)), (moves.nnz, len(stages)))
        _, branches = np.unique(np.column_stack([stages, histories]), axis=0, return_inverse=True)
        branch = branches.ravel()[moves.row]
        landing, each = branch * model.n_states + moves.col, np.arange(moves.nnz)
        is_last = stages[moves.row] == model.horizon - 1
        goes_on = ~np.isin(moves.col, model.terminal_states)
        starts = np.delete(model.initial, model.terminal_states)
        total = self._scale * (entr(starts).sum() - entr(starts.sum()))
        total += np.bincount(moves.row, entr(moves.data), len(stages)) @ self._mass
        total += self._surprise(joint, each, landing, each >= 0)
        total += self._surprise(joint, np.where(goes_on, -1 - branch, landing), branch, ~is_last)
        if model.discount < 1:
            total += (1 - model.discount) * self._surprise(
                joint, landing, branch, ~is_last & goes_on
            )
        total *= price
        if (rest := price - model.discount * final) > 1e-14 * price:
            total += rest * self._surprise(joint, landing, branch, is_last)
        if final:
            total += model.discount * final * self._surprise(joint, moves.col, 0 * each, is_last)
        return total

    def _surprise(self, joint: Any, fine: Integers, coarse: Integers, used: Any) -> Any:
        """Minus the entropy of ``fine`` given ``coarse``, over used rows of ``joint @ mass``."""
        rows = np.flatnonzero(used)
        _, leaders, groups = np.unique(fine[rows], return_index=True, return_inverse=True)
        _, parents, counts = np.unique(
            coarse[rows][leaders], return_inverse=True, return_counts=True
        )
        split = np.flatnonzero(counts[parents] > 1)  # the others are certain, and make poor cones
        if not len(split):
            return 0.0
        parts = (
            csr_array((np.ones(len(rows)), (groups, rows)), (len(leaders), joint.shape[0])) @ joint
        )
        wholes = csr_array((np.ones(len(leaders)), (parents, np.arange(len(leaders))))) @ parts
        return cp.sum(cp.rel_entr(parts[split] @ self._mass, wholes[parents[split]] @ self._mass))

    def _with_fixed_states(self) -> Any:
        """Mutual information, where no policy changes how often each state is visited."""
        process, actions = self._charged.program.process, self._charged.actions[self._pairs]
        states = owners(process.first)
        visits = np.bincount(states, process.visits(process.uniform_policy()).occupancy)
        by_action = csr_array((np.ones(len(actions)), (actions, np.arange(len(actions)))))
        independent = diags_array(visits[states[self._pairs]] / visits.sum()) @ by_action.T
        return cp.sum(cp.rel_entr(self._mass, independent @ (by_action @ self._mass)))
