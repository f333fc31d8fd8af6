"""Estimating a program's parameters from observed choices, by maximum likelihood."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from thermo_mdp.arrays import as_floats, as_level, as_number, as_probability
from thermo_mdp.errors import ModelError, NotIdentifiableWarning
from thermo_mdp.figures import html_table
from thermo_mdp.programs.likelihood import Likelihood
from thermo_mdp.programs.problem import Problem
from thermo_mdp.programs.profiles import Surface
from thermo_mdp.programs.result import Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Fit:
    """What `fit` returns. ``fit[name]`` is an estimate.

    Attributes
    ----------
    parameters, standard_errors, intervals, identifiable : by name
        Intervals are from the profile likelihood, at ``level``. A parameter is not identifiable if
        others can make up for it, or if the data put no limit on its size.
    log_likelihood, aic, bic, n_choices : for comparing programs on the same data
    result : the program solved at the estimates, without lapses
    notes : why any parameter is not identifiable
    """

    parameters: dict[str, float]
    standard_errors: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    identifiable: dict[str, bool]
    level: float
    log_likelihood: float
    n_choices: float
    result: Result
    notes: tuple[str, ...]

    @property
    def aic(self) -> float:
        return 2 * len(self.parameters) - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return float(np.log(self.n_choices)) * len(self.parameters) - 2 * self.log_likelihood

    def __getitem__(self, name: str) -> float:
        return self.parameters[name]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        rows = {
            name: (
                value,
                self.standard_errors[name],
                *self.intervals[name],
                self.identifiable[name],
            )
            for name, value in self.parameters.items()
        }
        columns = ["estimate", "standard_error", "low", "high", "identifiable"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    def __repr__(self) -> str:
        heading, rows = self._summary()
        return "\n".join([heading, *(f"  {name}: {text}" for name, text in rows)])

    def _repr_html_(self) -> str:
        return html_table(*self._summary())

    def _summary(self) -> tuple[str, list[tuple[str, str]]]:
        rows = [
            (name, f"{self[name]:.6g} ({100 * self.level:g}% interval {low:.4g} to {high:.4g})")
            for name, (low, high) in self.intervals.items()
        ]
        scores = f"log-likelihood {self.log_likelihood:.2f}, AIC {self.aic:.2f}"
        heading = f"{self.n_choices:,.10g} choices: {scores}"
        return heading, rows + [("note", each) for each in self.notes]


def fit(
    make_problem: Callable[..., Problem],
    data: Any,
    start: Mapping[str, float],
    *,
    lapse: bool | float = False,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    level: float = 0.95,
) -> Fit:
    """The parameters under whose optimal policy the observed choices are likeliest.

    The search is local: it tries other sizes of each start, and then climbs.

    Parameters
    ----------
    make_problem : takes the parameters by name, and gives a `Problem`
        Values for which that is invalid, such as a negative temperature, are avoided.
    data : a DataFrame with the columns state and action, or a list of (state, action)
        A model with a horizon also needs the stage, from 0. A count column weighs the rows.
    start : a first guess for each parameter, by name
    lapse : the chance of choosing at random among the available actions; True to estimate it
    bounds : (low, high) for any of the parameters; None is no bound

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> model = tm.MDP.one_step(costs=[0, 1])
    >>> def program(beta):
    ...     return tm.Problem(model, tm.Minimize(tm.Cost() + tm.PolicyKL() / beta))
    >>> fit(program, [(0, 0)] * 75 + [(0, 1)] * 25, {"beta": 2})
    100 choices: log-likelihood -56.23, AIC 114.47
      beta: 1.09861 (95% interval 0.661 to 1.57)
    """
    if not (callable(make_problem) and isinstance(start, Mapping)):
        raise ModelError('fit takes a function, the data, and a start such as {"beta": 1.0}.')
    level = as_level(level)
    names, is_estimated = list(start), isinstance(lapse, bool | np.bool_) and bool(lapse)
    if is_estimated and "lapse" in names:
        raise ModelError('With lapse=True, no parameter of your own can be named "lapse".')
    values = [as_number(start[name], f"The start of {name!r}") for name in names]
    values.append(0.05 if is_estimated else as_probability(lapse or 0.0, "lapse"))
    limits = np.array([*_limits(start, bounds or {}), (0.0, 1.0)])

    def program(own: Any) -> Problem:
        return make_problem(**dict(zip(names, own.tolist(), strict=True)))

    likelihood = Likelihood(program, data, np.array(values))
    surface = Surface(likelihood, np.array(values), limits, len(names) + is_estimated)
    if choice := likelihood.impossible(surface.best):
        raise ModelError(
            f"The data have a choice that the program never makes, at {choice}. Allow for slips "
            "with lapse=True, or start from a warmer program."
        )
    labels = names + ["lapse"] * is_estimated
    findings = dict(zip(labels, surface.findings(level), strict=True))
    notes = tuple(
        f"{name} is not identifiable: {each.fault}."
        for name, each in findings.items()
        if each.fault
    )
    if notes:
        warnings.warn(" ".join(notes), NotIdentifiableWarning, stacklevel=2)
    return Fit(
        dict(zip(labels, surface.best.tolist(), strict=False)),
        {name: each.standard_error for name, each in findings.items()},
        {name: each.interval for name, each in findings.items()},
        {name: not each.fault for name, each in findings.items()},
        level,
        likelihood.log(surface.best),
        float(likelihood.counts.sum()),
        program(surface.best[:-1]).solve(),
        notes,
    )


def _limits(start: Mapping[str, float], bounds: Mapping[str, Any]) -> list[tuple[float, float]]:
    if strays := [name for name in bounds if name not in start]:
        raise ModelError(f"bounds names {strays[0]!r}, which is not one of {list(start)}.")
    result = []
    for name, value in start.items():
        given = as_floats(bounds.get(name, (None, None)), f"The bounds of {name!r}")
        low, high = (
            np.where(np.isnan(given), [-np.inf, np.inf], given) if given.shape == (2,) else (0, 0)
        )
        if not (low <= value <= high and low < high):
            raise ModelError(f"The bounds of {name!r} must be (low, high), around its start.")
        result.append((float(low), float(high)))
    return result
