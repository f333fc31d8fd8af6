"""The linear program that mixes the columns found so far."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from thermo_solvers.kernels import Floats
from thermo_solvers.lagrangian import Column, Lagrangian
from thermo_solvers.loops import UnboundedLoopError

# Rows count in units of this many tolerances, so the LP solver's own 1e-9 is negligible.
UNIT = 1e5
# Columns beyond this many units carry too much rounding to be mixed with the others.
LARGEST_ENTRY = 1e13
HIGHS_OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


@dataclass(frozen=True, eq=False)
class Mix:
    weights: Floats
    value: float
    prices: Floats


@dataclass(frozen=True, eq=False)
class _Stored:
    totals: Floats
    policy: np.ndarray  # one bit a pair, if deterministic
    loop: UnboundedLoopError | None


class Master:
    """Weights on policies sum to 1; weights on rays are free."""

    def __init__(self, lagrangian: Lagrangian) -> None:
        self._lagrangian, self._count = lagrangian, len(lagrangian.equality)
        self._columns: list[_Stored] = []
        self._solver: Any = None
        self.tolerances = np.ones(self._count + 1)

    @property
    def has_policy(self) -> bool:
        return any(column.loop is None for column in self._columns)

    def add(self, column: Column) -> None:
        if not np.isfinite(column.totals).all():
            return
        certain = column.policy == 1
        is_hard = np.count_nonzero(certain) == np.count_nonzero(column.policy)
        policy = np.packbits(certain) if is_hard else column.policy
        lagrangian = self._lagrangian
        if column is lagrangian.best and np.isfinite(column.bound):
            optimum = np.append(column.bound, np.zeros(self._count))  # as far as is known
            self.tolerances = lagrangian.tolerances(optimum, column.sizes, column.slack)
        elif column.loop is None and not self.has_policy:
            self.tolerances = lagrangian.tolerances(column.totals, column.sizes)
        self._columns.append(_Stored(column.totals, policy, column.loop))

    def blend(self, mix: Mix) -> Iterator[tuple[float, Floats]]:
        """The mix's policies with their weights, leaving out rays."""
        size = int(self._lagrangian.process.first[-1])
        for weight, column in zip(mix.weights, self._columns, strict=False):
            if weight > 0 and column.loop is None:
                is_packed = column.policy.dtype == np.uint8
                policy = np.unpackbits(column.policy, count=size) if is_packed else column.policy
                yield float(weight), policy.astype(float, copy=False)

    def occupancy(self, mix: Mix) -> Floats:
        process = self._lagrangian.process
        result = np.zeros(process.first[-1])
        for weight, policy in self.blend(mix):
            result += weight * process.visits(policy).occupancy
        for weight, column in zip(mix.weights, self._columns, strict=False):
            if column.loop:
                result += weight * column.loop.ray
        return result

    def least_violation(self) -> Mix | None:
        """The value is the worst violation, in tolerances."""
        if not self.has_policy:
            return None
        rows, _ = self._rows()
        rows = np.column_stack([rows, -np.ones(len(rows))])
        mix = self._solve(np.append(np.zeros(len(self._columns)), 1.0), rows, np.zeros(len(rows)))
        return mix and Mix(mix.weights[:-1], mix.value * UNIT, mix.prices)

    def least_objective(self, allowance: Floats) -> Mix | None:
        """Each constraint may be violated by its ``allowance``."""
        if not self.has_policy:
            return None
        rows, constraints = self._rows()
        best, unit = self._lagrangian.best, UNIT * self.tolerances[0]
        origin = best.bound if best and np.isfinite(best.bound) else 0.0
        costs = [each.totals[0] - (0 if each.loop else origin) for each in self._columns]
        limits = (allowance / self.tolerances[1:])[constraints] / UNIT
        mix = self._solve(np.array(costs) / unit, rows, limits)
        return mix and Mix(mix.weights, origin + mix.value * unit, mix.prices * unit)

    def _rows(self) -> tuple[Floats, np.ndarray]:
        """A row for each constraint and a negated one for each equality; and whose each is."""
        excess = np.array([each.totals[1:] for each in self._columns]).T
        excess /= UNIT * self.tolerances[1:, None]
        equalities = np.flatnonzero(self._lagrangian.equality)
        return np.vstack([excess, -excess[equalities]]), np.r_[: self._count, equalities]

    def _solve(self, costs: Floats, rows: Floats, limits: Floats) -> Mix | None:
        convex = np.zeros((1, len(costs)))
        convex[0, : len(self._columns)] = [each.loop is None for each in self._columns]
        usable = np.abs(np.vstack([costs, rows])).max(axis=0) < LARGEST_ENTRY
        if not convex[0, usable].any():
            return None
        matrix = np.vstack([rows, convex])[:, usable]
        status, found = self._highs(costs[usable], matrix, limits)
        loops = [each.loop for each in self._columns if each.loop]
        if status == "kUnbounded" and loops:
            raise loops[-1]
        if status != "kOptimal":
            return None
        duals, weights = np.maximum(-np.array(found.row_dual[:-1]), 0), np.zeros(len(costs))
        prices = duals[: self._count].copy()
        prices[self._lagrangian.equality] -= duals[self._count :]
        weights[usable] = np.maximum(found.col_value, 0)
        value = float(costs[usable] @ found.col_value)
        return Mix(weights, value, prices / (UNIT * self.tolerances[1:]))

    def _highs(self, costs: Floats, matrix: Floats, limits: Floats) -> tuple[str, Any]:
        """The last row is to equal 1. SciPy's linprog takes ten times as long to pass this on."""
        import highspy

        highs = self._solver = self._solver or highspy.Highs()
        (height, width), program = matrix.shape, highspy.HighsLp()
        program.num_row_, program.num_col_, program.col_cost_ = height, width, costs
        program.col_lower_, program.col_upper_ = np.zeros(width), np.full(width, np.inf)
        program.row_lower_ = np.append(np.full(len(limits), -np.inf), 1.0)
        program.row_upper_ = np.append(limits, 1.0)
        program.a_matrix_.start_ = np.arange(0, matrix.size + 1, height)
        program.a_matrix_.index_ = np.tile(np.arange(height), width)
        program.a_matrix_.value_ = matrix.T.ravel()
        for method in ("simplex", "ipm"):
            for name, value in (HIGHS_OPTIONS | {"solver": method}).items():
                highs.setOptionValue(name, value)
            highs.passModel(program)
            highs.run()
            if (status := highs.getModelStatus().name) in ("kOptimal", "kUnbounded"):
                break
        return status, highs.getSolution()
