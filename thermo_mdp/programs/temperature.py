"""The temperature behind observed choices, or behind a required performance."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_number
from thermo_mdp.errors import ModelError, NotIdentifiableWarning, UnboundedError
from thermo_mdp.models import Model, ModelFamily
from thermo_mdp.programs.fitting import Fit, fit
from thermo_mdp.programs.infeasibility import span
from thermo_mdp.programs.problem import Problem
from thermo_mdp.programs.result import Result
from thermo_mdp.programs.sweep import sign_of
from thermo_mdp.terms import Cost, Expression, Minimize, PolicyKL
from thermo_mdp.terms.algebra import as_expression
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.refinement import typical_size


@dataclass(frozen=True, eq=False)
class Temperature:
    """``beta`` is negative for behaviour that is worse than the prior's.

    ``interval`` and ``fit`` are None when it comes from a performance.
    """

    beta: float
    identifiable: bool
    result: Result
    interval: tuple[float, float] | None = None
    fit: Fit | None = None

    @property
    def temperature(self) -> float:
        return 1 / self.beta if self.beta else np.inf

    def __repr__(self) -> str:
        interval = (
            "" if self.interval is None else ", interval=({:.4g}, {:.4g})".format(*self.interval)
        )
        return f"Temperature(beta={self.beta:.6g}{interval}, identifiable={self.identifiable})"


def estimate_temperature(
    model: Model | ModelFamily,
    data: Any = None,
    *,
    performance: float | None = None,
    prior: Any = None,
    information: Expression | None = None,
    **options: Any,
) -> Temperature:
    """The beta for which ``Minimize(Cost() + information / beta)`` explains what was seen.

    Only beta times the cost shows in behaviour, so beta is in the units of the model's costs.

    Parameters
    ----------
    data : observed choices, as for `fit`, which also takes the other ``options``
    performance : instead, the expected total cost or, if the model has rewards, reward
    prior, information : the latter is rewarded if concave, and is by default ``PolicyKL(prior)``

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> estimate_temperature(tm.MDP.one_step(costs=[0, 1]), performance=0.25)
    Temperature(beta=1.09861, identifiable=True)
    """
    if (data is None) == (performance is None):
        raise ModelError("estimate_temperature needs either data or performance=.")
    if (prior is not None and information is not None) or (data is None and options):
        raise ModelError("prior= cannot go with information=, nor fit's options with performance=.")
    charge = PolicyKL(prior) if information is None else as_expression(information)
    model, charge = (alone := Problem(model, Minimize(charge))).model, charge * sign_of(alone)
    if performance is not None:
        return _from_performance(model, charge, model._sign * as_number(performance, "performance"))

    def program(beta: float) -> Problem:
        return Problem(model, Minimize(beta * Cost() + charge))

    found = fit(
        program,
        data,
        {"beta": _first_guess(model, program, options.get("bounds") or {})},
        **options,
    )
    beta = found["beta"]
    result = Problem(model, Minimize(Cost() + charge / beta)).solve() if beta > 0 else found.result
    return Temperature(beta, found.identifiable["beta"], result, found.intervals["beta"], found)


def _first_guess(model: Model, program: Callable[[float], Problem], bounds: Any) -> float:
    """One nat for a step's cost; colder if the program would then never end."""
    low, high = bounds.get("beta", (None, None))
    beta = 1 / (typical_size(model.charges()[0]) or 1.0)
    for _ in range(8 if model.criterion == "first exit" else 0):
        with suppress(UnboundedError):
            program(beta).solve()
            break
        beta *= 3
    return float(np.clip(beta, low, high))


def _from_performance(model: Model, charge: Expression, cost: float) -> Temperature:
    """The multiplier of the least information for that cost is beta."""
    required = Cost() == cost
    problem = Problem(model, Minimize(charge), [required])
    lowered = problem._lowered()
    least, most = span(lowered, lowered.constraints[0], [], Accuracy(relative=1e-12))
    width = min(most - least, abs(cost) + lowered.constraints[0].typical())
    room = 1e-8 * width + 1e-11 * abs(cost)
    # A large cost that all policies pay must not loosen the constraint.
    result = problem.solve(tol=room / 10 if 0 < width < 1e-3 * abs(cost) else None)
    if least < -room and most > room:
        return Temperature(result.dual(required), True, result)
    beta = np.inf if most > room else -np.inf
    cause = "so extreme a performance limits it on one side only"
    if most - least <= 2 * room:
        beta, cause = np.nan, "all policies perform alike"
    warnings.warn(f"beta is not identifiable: {cause}.", NotIdentifiableWarning, stacklevel=3)
    return Temperature(beta, False, result)
