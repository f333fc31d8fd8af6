"""Programs on a POMDP."""

import time
import warnings
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NoReturn

from thermo_mdp.errors import InaccurateWarning, ModelError, UndefinedError
from thermo_mdp.models import POMDP
from thermo_mdp.policies import BeliefPolicy
from thermo_mdp.programs.problem import Problem, positive, read_program
from thermo_mdp.programs.result import Result, Solved
from thermo_mdp.programs.start import Start
from thermo_mdp.programs.statement import Statement
from thermo_mdp.terms import Constraint, Objective
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.beliefs.search import MOST_BYTES, RELATIVE, Search
from thermo_solvers.lagrangian import Answer, over

TIME_LIMIT = 10.0


class HiddenProblem(Problem):
    """What `Problem` gives for a `POMDP`."""

    model: POMDP  # type: ignore[assignment]

    def __init__(
        self, model: POMDP, objective: Objective, constraints: Iterable[Constraint] = (), *,
        memory: Any = None, sensor: Any = None,
    ) -> None:  # fmt: skip
        if read_program(objective, constraints) or memory is not None or sensor is not None:
            raise ModelError(
                "POMDPs do not support constraints, memory= or sensor=. Price a constraint in the "
                "objective, or state the program on model.mdp with a sensor=."
            )
        for weight, term in objective.expression.parts:
            form = (
                term.entropic_form(model.mdp) if term.per_state and not term.needs_belief else None
            )
            if weight and (form is None or form.bend or not form.per_pair.max() < float("inf")):
                raise ModelError(
                    f"POMDPs do not support {term!r}. They take Cost(), Reward() and Expected(...)."
                )
        self._set(model=model, objective=objective, constraints=())
        self._set(_statement=Statement(model.mdp, objective, ()))

    def explain(self, method: str = "auto") -> str:
        return (
            f"{self.objective!r} on {self.model!r}\nThe value is convex in the belief, but has no "
            "small exact form.\nRoute: point-based, because the state is hidden; a search over "
            "beliefs narrows the gap between a policy's value and an upper bound."
        )

    def to_cvxpy(self) -> NoReturn:
        raise UndefinedError("A POMDP is not a convex program in the occupancy.")

    def network(self, *, steps: int | None = None) -> NoReturn:
        raise UndefinedError(
            "A POMDP's policy may remember all that it saw, so it has no small network."
        )

    def _solve(
        self, start: Start, method: str = "auto", tol: float | None = None,
        time_limit: float | None = None, options: dict[str, Any] | None = None,
        relative: float = RELATIVE,
    ) -> Result:  # fmt: skip
        if method != "auto" or options:
            raise ModelError("A POMDP has one route, which takes only tol= and time_limit=.")
        started, statement, sign = time.perf_counter(), self._statement, self.objective.sign
        tol = positive(tol, "tol")
        limit = positive(TIME_LIMIT if time_limit is None else time_limit, "time_limit")
        functional = statement.functional(statement.expressions[0])
        search = Search(self.model._arrays(functional.cost), self.model.mdp.process())
        search.run(Accuracy(tol, RELATIVE), search.work)  # one trial: compiling is not timed
        accuracy = Accuracy(tol, RELATIVE, time.perf_counter() + (limit or float("inf")))
        search.run(accuracy)
        gap, tolerance, is_late = search.gap, search.tolerance(accuracy), accuracy.expired
        policy = BeliefPolicy(self.model, search.plans(), -sign, sign * functional.constant)
        answer = Answer(
            [], functional.constant - search.lower, gap, tolerance, over(gap, tolerance)
        )
        if not answer.met:
            cause = "ran out of time; raise time_limit" if is_late else "stopped making progress"
            cause = f"filled its {MOST_BYTES / 1e9:g} GB" if search.is_full else cause
            warnings.warn(
                f"The gap is {gap:.2g}, against a tolerance of {tolerance:.2g}. The policy "
                f"achieves its value, and a better one may gain up to the gap. "
                f"The point-based route {cause}.",
                InaccurateWarning,
                stacklevel=3,
            )
        return HiddenResult(
            statement, Solved(policy, answer), "point-based", time.perf_counter() - started
        )


class HiddenResult(Result):
    """``value`` is a bound that the policy achieves, and the optimum is within ``gap`` of it."""

    policy: BeliefPolicy

    @property
    def model(self) -> POMDP:  # type: ignore[override]
        result: POMDP = self.policy.model
        return result

    @cached_property
    def _terms(self) -> dict[str, float]:
        expression = self._statement.objective.expression
        if len(expression.parts) != 1 or not expression.parts[0][0]:
            raise UndefinedError("In a POMDP, only the whole objective's value is known.")
        return dict.fromkeys(
            self._statement.terms, (self.value - expression.constant) / expression.parts[0][0]
        )

    def _undefined(self, *_: Any, **__: Any) -> NoReturn:
        raise UndefinedError(
            "A POMDP's policy acts on beliefs, so there is no table over states. Use "
            "result.policy.value(belief) and .act(belief), or simulate it with compare."
        )

    values = occupancy = state_occupancy = property(_undefined)
    controlled_transitions = to_frame = network = thermodynamics = plot = _panel = _undefined
