"""Column generation: mix the policies found so far, and let the mix price the next one.

Every functional is convex in the occupancy, so a mix does at least as well as its parts
promise. This needs no smoothness, and proves infeasibility or unboundedness where they hold.
"""

from dataclasses import dataclass

import numpy as np

from thermo_solvers.kernels import Floats
from thermo_solvers.lagrangian import Answer, Column, InfeasibleProgramError, Lagrangian
from thermo_solvers.loops import UnboundedLoopError

# The master program counts in units of this many tolerances, so its own 1e-9 is negligible.
UNIT = 1e4
# Prices are drawn this far towards the best so far, which damps their swings.
SMOOTHING = 0.5
BASE_ROUNDS, ROUNDS_PER_CONSTRAINT = 200, 100


@dataclass(frozen=True, eq=False)
class _Stored:
    totals: Floats
    policy: np.ndarray  # one bit a pair, if deterministic
    loop: UnboundedLoopError | None


@dataclass(frozen=True, eq=False)
class _Mix:
    weights: Floats
    value: float
    prices: Floats


class Master:
    """The linear program over the columns so far."""

    def __init__(self, lagrangian: Lagrangian) -> None:
        self._lagrangian = lagrangian
        self._columns: list[_Stored] = []
        self._count = len(lagrangian.equality)
        self._rounds = BASE_ROUNDS + ROUNDS_PER_CONSTRAINT * self._count
        self._tolerances = np.ones(self._count + 1)
        self._allowance = np.zeros(self._count)
        self._mix: _Mix | None = None

    def add(self, column: Column) -> None:
        if not np.isfinite(column.totals).all():
            return
        certain = column.policy == 1
        is_hard = np.count_nonzero(certain) == np.count_nonzero(column.policy)
        policy = np.packbits(certain) if is_hard else column.policy
        self._columns.append(_Stored(column.totals, policy, column.loop))
        if column.loop is None:
            self._tolerances = self._lagrangian.tolerances(
                column.totals, column.sizes, column.slack
            )

    def find_feasible(self) -> bool:
        """Add columns until some mix meets the constraints. False if that stays undecided."""
        if all(column.loop for column in self._columns):
            self.add(self._lagrangian.minimise(np.zeros(self._count), objective_weight=0.0))
        for _ in range(self._rounds):
            if (mix := self._least_violation()) is None:
                return False
            self._mix = mix
            if mix.value <= 0.5:
                self._allowance = mix.value * self._tolerances[1:]
                return True
            if self._lagrangian.accuracy.expired:
                return False
            margin = 0.25 * np.abs(mix.prices) @ self._tolerances[1:]
            column = self._lagrangian.minimise(mix.prices, objective_weight=0.0)
            if column.bound > margin:
                raise InfeasibleProgramError
            self.add(column)
        return False

    def improve(self, until_bounded: bool = False) -> None:
        """Add columns until the best mix meets the best bound, or there is a finite bound."""
        lagrangian, smoothing = self._lagrangian, SMOOTHING
        for _ in range(self._rounds):
            if (mix := self._least_objective()) is None:
                return
            self._mix, best = mix, lagrangian.best
            if lagrangian.accuracy.expired:
                return
            if best is None:
                # With entropy the dual is unbounded on the very edge of its domain: overshoot.
                prices = mix.prices * (2 if smoothing else 1)
            elif mix.value - best.bound <= self._tolerances[0] / 4:
                return
            else:
                prices = mix.prices + smoothing * (best.multipliers - mix.prices)
            self.add(column := lagrangian.minimise(prices))
            if until_bounded and lagrangian.best:
                return
            priced = column.totals[0] + mix.prices @ column.totals[1:]
            target = 0.0 if column.loop else mix.value + np.abs(mix.prices) @ self._allowance
            cuts = priced < target - (0 if column.loop else self._tolerances[0] / 16)
            if not (cuts or smoothing):
                return
            smoothing = SMOOTHING if cuts else 0.0

    def answer(self, dual: Column) -> Answer:
        """One policy with the occupancy of the latest mix."""
        process, size = self._lagrangian.process, len(dual.policy)
        if self._mix is None:
            return self._lagrangian.assess([(1.0, process.default_policy())], dual)
        occupancy = np.zeros(size)
        for weight, column in zip(self._mix.weights, self._columns, strict=False):
            if weight > 0 and column.loop:
                occupancy += weight * column.loop.ray
            elif weight > 0:
                policy = column.policy
                if policy.dtype == np.uint8:
                    policy = np.unpackbits(policy, count=size).astype(float)
                occupancy += weight * process.visits(policy).occupancy
        otherwise = process.default_policy() if dual.loop else dual.policy
        return self._lagrangian.assess(process.recover(occupancy, otherwise), dual)

    def _least_violation(self) -> _Mix | None:
        """The value is the worst violation, in tolerances."""
        rows, _ = self._rows()
        rows = np.column_stack([rows, -np.ones(len(rows))])
        mix = self._solve(np.append(np.zeros(len(self._columns)), 1.0), rows, np.zeros(len(rows)))
        return mix and _Mix(mix.weights[:-1], mix.value * UNIT, mix.prices)

    def _least_objective(self) -> _Mix | None:
        rows, constraints = self._rows()
        best, unit = self._lagrangian.best, UNIT * self._tolerances[0]
        origin = best.bound if best and np.isfinite(best.bound) else 0.0
        costs = [each.totals[0] - (0 if each.loop else origin) for each in self._columns]
        limits = (self._allowance / self._tolerances[1:])[constraints] / UNIT
        mix = self._solve(np.array(costs) / unit, rows, limits)
        return mix and _Mix(mix.weights, origin + mix.value * unit, mix.prices * unit)

    def _rows(self) -> tuple[Floats, np.ndarray]:
        """A row for each constraint and a negated one for each equality; and whose each is."""
        excess = np.array([each.totals[1:] for each in self._columns]).reshape(-1, self._count).T
        excess /= UNIT * self._tolerances[1:, None]
        equalities = np.flatnonzero(self._lagrangian.equality)
        return np.vstack([excess, -excess[equalities]]), np.append(range(self._count), equalities)

    def _solve(self, costs: Floats, rows: Floats, limits: Floats) -> _Mix | None:
        from scipy.optimize import linprog

        convex = np.zeros((1, len(costs)))
        convex[0, : len(self._columns)] = [each.loop is None for each in self._columns]
        options = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
        found = linprog(costs, rows, limits, convex, [1.0], options={"presolve": False, **options})
        if found.status == 3:
            raise next(each.loop for each in reversed(self._columns) if each.loop)
        if found.status:
            return None
        duals = np.maximum(-found.ineqlin.marginals, 0)
        prices = duals[: self._count].copy()
        prices[self._lagrangian.equality] -= duals[self._count :]
        return _Mix(np.maximum(found.x, 0), found.fun, prices / (UNIT * self._tolerances[1:]))
