"""A program: a model, an objective and constraints."""

import time
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import Frozen, as_number
from thermo_mdp.errors import InaccurateWarning, ModelError, NotConvexError
from thermo_mdp.models import POMDP, DirichletMDP, Model, ModelFamily
from thermo_mdp.models.history import Memory
from thermo_mdp.networks import CausalNetwork
from thermo_mdp.networks.unrolling import outline
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.result import Result
from thermo_mdp.programs.routes import ROUTES, Route, by_solver, solved
from thermo_mdp.programs.start import Start
from thermo_mdp.programs.statement import Statement
from thermo_mdp.terms import Constraint, Objective
from thermo_mdp.terms.probing import spot_check
from thermo_solvers.accuracy import DEFAULT_RELATIVE, Accuracy


class Problem(Frozen):
    """Find the policy that is best for ``objective``, among those that meet ``constraints``.

    A `ModelFamily` stands for its mean model. A `POMDP` takes a linear objective alone.

    Parameters
    ----------
    memory : how many of its last actions a decision sees, or "full"; by default, the most that any
        term names
    sensor : (S, Y) or (T, S, Y), the chance of each reading, which is seen in place of the state

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> model = tm.MDP.one_step(rewards=[1, 0])
    >>> budget = tm.PolicyKL() <= 0.1
    >>> result = Problem(model, tm.Maximize(tm.Reward()), [budget]).solve()
    >>> result.status, round(result.value, 4), round(result.dual(budget), 4)
    ('optimal', 0.7198, 1.0599)
    """

    model: Model
    objective: Objective
    constraints: tuple[Constraint, ...]
    _statement: Statement

    def __new__(cls, model: Any = None, *_: Any, **__: Any) -> "Problem":
        if cls is Problem and isinstance(model, POMDP):
            from thermo_mdp.programs.hidden import HiddenProblem

            return super().__new__(HiddenProblem)
        return super().__new__(cls)

    def __init__(
        self,
        model: Model | ModelFamily | DirichletMDP | POMDP,
        objective: Objective,
        constraints: Iterable[Constraint] = (),
        *,
        memory: Memory | None = None,
        sensor: ArrayLike | None = None,
    ) -> None:
        model = model.mean_model() if isinstance(model, ModelFamily | DirichletMDP) else model
        if not isinstance(model, Model):
            raise ModelError(
                f"A Problem needs an MDP, a LinearMDP or a POMDP, not {type(model).__name__}."
            )
        listed = read_program(objective, constraints)
        self._set(model=model, objective=objective, constraints=listed)
        self._set(_statement=Statement(model, objective, listed, memory, sensor))

    def solve(
        self,
        method: str = "auto",
        *,
        tol: float | None = None,
        time_limit: float | None = None,
        **solver_options: Any,
    ) -> Result:
        """Solve, and check the answer.

        Parameters
        ----------
        method : "auto", "scs", "clarabel", or the name of any installed CVXPY solver
        tol : the gap and violation to reach, as an absolute amount
            By default 1e-8 of the size of the value, or 1e-6 through CVXPY or forward-backward.
        time_limit : seconds, after which the best policy so far is evaluated and returned
            A POMDP has 10 by default, and a tolerance of 2e-5 of its value.
        solver_options : passed on to the CVXPY solver
            The forward-backward route takes a number of ``starts``, and a ``seed`` for them.

        Raises
        ------
        NotConvexError, InfeasibleError, UnboundedError, SolverError
        """
        return self._solve(Start(), method, tol, time_limit, solver_options)._settled()

    def _solve(
        self, start: Start, method: str = "auto", tol: float | None = None,
        time_limit: float | None = None, options: dict[str, Any] | None = None,
        relative: float = DEFAULT_RELATIVE,
    ) -> Result:  # fmt: skip
        started, options = time.perf_counter(), options or {}
        deadline = started + (positive(time_limit, "time_limit") or float("inf"))
        accuracy = Accuracy(positive(tol, "tol"), relative, deadline)
        route, lowered = self._route(method, options), self._lowered(start)
        with lowered.named_errors():
            found = solved(lowered, route.solve(lowered, accuracy, **options))
        lowered.check_claims(found.policy)
        answer = found.answer
        result = Result(self._statement, found, route.name, time.perf_counter() - started)
        if not answer.met:
            cause = 'stopped making progress, perhaps at rounding; try a larger tol, or "clarabel"'
            if answer.is_local:
                cause = (
                    "stopped short of a feasible stationary point; try a larger tol, or more starts"
                )
            if any(rows.cvxpy is None for rows in lowered.claimed):
                cause = "stopped making progress; if a term is not smooth, give it a cvxpy= form"
            if accuracy.expired:
                cause = "ran out of time; raise time_limit"
            elif method.lower() != "auto":
                cause = 'fell short; try method="auto", or tighter solver options'
            message = (
                f"The gap is {answer.gap:.2g} and the violation {result.violation:.2g}, against a "
                f"tolerance of {result.tol:.2g}. The {route.name} route {cause}."
            )
            warnings.warn(message, InaccurateWarning, stacklevel=3)
        return result

    def explain(self, method: str = "auto") -> str:
        """Whether the program is convex, which route would solve it, and why."""
        stands_in = "" if self.model._information is None else ", the mean model of a belief"
        lines = [f"{self.objective!r} on {self.model!r}{stands_in}"]
        lines += [f"  subject to {constraint!r}" for constraint in self.constraints]
        if bare := self._statement.formless():
            lines.append(f"No route: {_only_evaluates(bare[0])}")
        elif fault := self._statement.why_not_convex():
            lines.append(f"No route: {fault}")
        else:
            route = self._route(method, {})
            if self._statement.is_charged and self._statement.shape != "convex":
                lines.append(f"The program is not convex, {self._statement.obstacle}.")
            else:
                lines.append("The program is convex in the occupancy.")
            reason = route.reason.format(kinked=" and ".join(map(repr, self._statement.kinked)))
            lines.append(f"Route: {route.name}, because {reason}.")
        return "\n".join(lines)

    def to_cvxpy(self) -> tuple[Any, Any]:
        """The CVXPY problem and its occupancy variable, of shape (S, A) or (T, S, A).

        With full memory it is (T, A^(T-1), S, A), as for a `MemoryPolicy`.
        Its value is in the objective's units, and its first constraints are this problem's.
        Nothing that a solver then says of it is checked.
        """
        from thermo_mdp.programs import charged_conic, occupancy

        export = charged_conic.export if self._statement.is_charged else occupancy.export
        return export(self._lowered())

    def network(self, *, steps: int | None = None) -> CausalNetwork:
        """What each decision may see, as a network whose controller has no tables yet."""
        structure = self._statement.structure
        return outline(self.model, structure.memory, structure.sensor, steps)

    def __repr__(self) -> str:
        return f"Problem({self.model!r}, {self.objective!r}, {list(self.constraints)})"

    def _restated(self, objective: Objective, constraints: tuple[Constraint, ...]) -> "Problem":
        """Another program on this model and structure, which reuses the terms' forms."""
        statement = self._statement.restated(objective, constraints)
        return self._with(objective=objective, constraints=constraints, _statement=statement)

    def _lowered(self, start: Start | None = None) -> Lowered:
        if bare := self._statement.formless():
            raise ModelError(_only_evaluates(bare[0]))
        if fault := self._statement.why_not_convex():
            raise NotConvexError(fault)
        lowered = Lowered(self._statement, start)
        for rows in lowered.claimed:
            spot_check(rows, np.random.default_rng(0))
        return lowered

    def _route(self, method: str, options: dict[str, Any]) -> Route:
        if not isinstance(method, str):
            raise ModelError(f'method must be "auto" or the name of a solver, not {method!r}.')
        if method.lower() == "auto":
            route = next(route for route in ROUTES if route.accepts(self._statement))
            if strays := [name for name in options if name not in route.options]:
                taken = " and ".join(route.options) or "no solver options"
                raise ModelError(f"The {route.name} route takes {taken}, but got {strays}.")
            return route
        from thermo_mdp.programs.conic_solver import solver_name

        solver = solver_name(method)
        return Route(
            solver.lower(),
            "it was asked for; CVXPY solves for the occupancy, and Bellman backups check it",
            lambda _: True,
            lambda lowered, accuracy, **own: by_solver(lowered, accuracy, solver, own),
        )


def read_program(objective: Objective, constraints: Any) -> tuple[Constraint, ...]:
    """Check both, and give each distinct constraint."""
    if not isinstance(objective, Objective):
        raise ModelError(
            f"The objective must be tm.Minimize(...) or tm.Maximize(...), not {objective!r}."
        )
    listed = (
        tuple(constraints or ()) if isinstance(constraints, Iterable | None) else (constraints,)
    )
    for constraint in listed:
        if not isinstance(constraint, Constraint):
            raise ModelError(
                f"{constraint!r} is not a constraint. Compare a term, as in Expected(x) <= 4."
            )
    return tuple({constraint.key: constraint for constraint in listed}.values())


def _only_evaluates(term: object) -> str:
    return f"{term!r} can be evaluated but not optimised, as it has no entropic_form."


def positive(value: float | None, what: str) -> float | None:
    if value is None or (what == "time_limit" and value == float("inf")):
        return None
    if not as_number(value, what) > 0:
        raise ModelError(f"{what} must be positive, not {value!r}.")
    return float(value)
