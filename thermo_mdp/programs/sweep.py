"""A series of programs that differ in one price or budget, each solved from the ones before."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from thermo_mdp.errors import InfeasibleError, ModelError
from thermo_mdp.models import POMDP, Model
from thermo_mdp.models.usage import usages
from thermo_mdp.programs.problem import Problem
from thermo_mdp.programs.result import Result
from thermo_mdp.programs.start import Trail
from thermo_mdp.terms import Constraint, Expression, Minimize, Objective
from thermo_solvers.accuracy import DEFAULT_RELATIVE
from thermo_solvers.kernels import Floats


def sign_of(minimising: Problem) -> float:
    """-1 if what the problem minimises is concave, and so is meant as a bonus."""
    statement = minimising._statement
    return -1.0 if statement.why_not_convex() and not statement.is_informational else 1.0


class Sweep:
    """``sign`` is -1 if the information is concave, and so is rewarded."""

    def __init__(
        self, model: Model, objective: Objective, information: Expression,
        constraints: tuple[Constraint, ...], options: dict[str, Any],
    ) -> None:  # fmt: skip
        if isinstance(model, POMDP):
            raise ModelError("POMDPs have no frontier. Use model.mdp with a sensor=.")
        self._objective, self._information, self._constraints = objective, information, constraints
        structure = {name: options.pop(name, None) for name in ("memory", "sensor")}
        self._method, self._tol = options.pop("method", "auto"), options.pop("tol", None)
        self._time_limit, self._options = options.pop("time_limit", None), options
        self._first = Problem(model, Minimize(information), **structure)
        self.sign, statement = sign_of(self._first), self._first._statement
        self.starts_warm = (
            not (statement.is_informational or statement.kinked) and self._method == "auto"
        )
        self._solves, self._visits = Trail(model.process()), Trail(model.process())

    def run(
        self, points: list[float], are_budgets: bool, is_first: bool
    ) -> Iterator[tuple[float, Result, float]]:
        """Each feasible point, its result and its beta. A thread finds occupancies meanwhile."""
        waiting: list[tuple[float, Future[Result], float]] = []
        with ThreadPoolExecutor(1) as pool:
            for point in points:
                place = point if are_budgets else float(np.log(point))
                try:
                    result, beta, near = self._solve(point, place, are_budgets)
                except InfeasibleError:
                    if is_first and not waiting:
                        raise
                    break  # the budgets that remain are tighter still
                waiting.append((point, pool.submit(self._measured, result, place, near), beta))
                if len(waiting) > 1:
                    earlier, measured, beta = waiting.pop(0)
                    yield earlier, measured.result(), beta
        yield from ((point, measured.result(), beta) for point, measured, beta in waiting)

    def _solve(
        self, point: float, place: float, is_budget: bool
    ) -> tuple[Result, float, Floats | None]:
        objective, information, limits = self._objective, self._information, list[Constraint]()
        if is_budget:
            limits.append(information <= point if self.sign > 0 else information >= point)
        else:
            charge = information * (self.sign * objective.sign) / point
            objective = type(objective)(objective.expression + charge)
        problem = self._first._restated(objective, (*limits, *self._constraints))
        start = self._solves.start_at(place)
        result = problem._solve(start, self._method, self._tol, self._time_limit, self._options)
        self._solves.add(place, start, result.status == "optimal")
        if is_budget:
            point = 1 / dual if (dual := result.dual(limits[0])) else np.inf
        return result, point, start.occupancy

    def _measured(self, result: Result, place: float, near: Floats | None) -> Result:
        start, model = self._visits.start_at(place), result.model
        near = near if near is not None and len(near) == len(model.pairs) else start.occupancy
        precision = 1e-12 if self._tol else DEFAULT_RELATIVE / 4
        result._set(_usages=usages(model, result.policy, start.process, near, precision))
        start.occupancy = result._usages[0][1].visits.occupancy
        self._visits.add(place, start, True)
        return result
