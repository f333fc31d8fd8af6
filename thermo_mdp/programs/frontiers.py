"""The best performance for each amount of information."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from thermo_mdp.arrays import as_floats
from thermo_mdp.errors import ModelError
from thermo_mdp.figures import PLAIN, own_axes
from thermo_mdp.models import DirichletMDP, Model, ModelFamily
from thermo_mdp.programs.evaluation import columns_of
from thermo_mdp.programs.problem import read_program
from thermo_mdp.programs.result import Result
from thermo_mdp.programs.sweep import Sweep
from thermo_mdp.terms import Constraint, Cost, Expression, Maximize, Minimize, Objective, Reward
from thermo_mdp.terms.algebra import as_expression
from thermo_mdp.workers import check_jobs, in_order
from thermo_solvers.kernels import Floats

if TYPE_CHECKING:
    import pandas as pd

RESERVED = "beta", "budget", "value", "gap", "status", "result"
LONGEST_STRETCH = 16


def frontier(
    model: Model | ModelFamily | DirichletMDP,
    performance: Objective | Expression,
    information: Expression,
    *,
    betas: Iterable[float] | None = None,
    budgets: Iterable[float] | None = None,
    constraints: Iterable[Constraint] = (),
    keep_results: bool = False,
    n_jobs: int | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """Solve for each price of information, or each budget. Each solve starts from the last ones.

    Parameters
    ----------
    performance : ``Cost()`` or ``Reward()``, a sum with one of them, or any objective
    information : a convex term, which is paid for or limited; or a concave one, such as
        ``Entropy()``, which is rewarded or required
    betas : inverse temperatures, each of which divides the information; inf is allowed
    budgets : limits on the information. ``beta`` is then one over the limit's dual
    keep_results : add a column with each `Result`
    n_jobs : joblib's workers, each of which takes a stretch of the curve
    options : ``memory`` and ``sensor`` go to `Problem`, and the rest to `Problem.solve`

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> curve = frontier(tm.MDP.one_step(costs=[0, 1]), tm.Cost(), tm.PolicyKL(), betas=[1, 3])
    >>> curve[["beta", "cost", "policy_kl"]].round(4)
       beta    cost  policy_kl
    0   1.0  0.2689     0.1109
    1   3.0  0.0474     0.5023
    """
    import pandas as pd

    if (betas is None) == (budgets is None):
        raise ModelError("A frontier needs either betas= or budgets=.")
    model = model.mean_model() if isinstance(model, ModelFamily | DirichletMDP) else model
    objective, information = _directed(performance), as_expression(information)
    check_jobs(n_jobs)
    shared = model, objective, information, read_program(objective, constraints)
    sweep = Sweep(*shared, dict(options))
    points = _read_points(betas, "betas") if budgets is None else _read_points(budgets, "budgets")
    names = [*columns_of([objective.expression]), *columns_of([information])]
    names = [name + "_term" * (name in RESERVED) for name in names]
    names[1] += "_2" * (names[0] == names[1])
    # From much information to little: the first solves are then the nearest to a plain one.
    order = np.unique(points)[:: -1 if budgets is None or sweep.sign > 0 else 1].tolist()

    def stretch(own: list[float]) -> dict[float, dict[str, Any]]:
        rows = {}
        for point, result, beta in Sweep(*shared, dict(options)).run(
            own, budgets is not None, own[0] == order[0]
        ):
            totals = (_total(each, result) for each in (objective.expression, information))
            row: dict[str, Any] = {} if budgets is None else {"budget": point}
            row |= {"beta": beta, **dict(zip(names, totals, strict=True)), "value": result.value}
            row |= {"gap": np.nan if result.gap is None else result.gap, "status": result.status}
            rows[point] = row | ({"result": result._settled()} if keep_results else {})
        return rows

    # The stretches do not depend on the workers, so neither do the numbers.
    count = -(-len(order) // (LONGEST_STRETCH if sweep.starts_warm else 1))
    stretches = [each.tolist() for each in np.array_split(order, count)]
    rows = {
        point: row for each in in_order(stretch, stretches, n_jobs) for point, row in each.items()
    }
    return pd.DataFrame(
        [rows.get(point, {"budget": point, "status": "infeasible"}) for point in points.tolist()],
        columns=list(rows[order[0]]),
    )


def plot_frontier(
    curve: "pd.DataFrame", points: "pd.DataFrame | None" = None, ax: Any = None
) -> Any:
    """Draw a `frontier`, with the named rows of a table from `evaluate`. Returns the Axes."""
    names = [name for name in curve.columns if name not in RESERVED][:2]
    if (
        len(names) < 2
        or "beta" not in curve
        or not set(names) <= set(names if points is None else points)
    ):
        raise ModelError(f"plot_frontier needs a frontier, and points with its columns {names}.")
    (performance, information), ax = names, own_axes(ax)
    curve = curve.sort_values(information)
    ax.plot(curve[information], curve[performance], marker=".")
    for name, row in () if points is None else points.iterrows():
        place = row[information], row[performance]
        ax.plot(*place, "o")
        ax.annotate(str(name), place, xytext=(5, 5), textcoords="offset points", **PLAIN)
    ax.margins(x=0.05 if points is None else 0.15)  # room for the names
    ax.set_xlabel(information, **PLAIN)
    ax.set_ylabel(performance, **PLAIN)
    return ax


def _total(expression: Expression, result: Result) -> float:
    return float(expression._total(partial(result._statement.value_of, usages=result._usages)))


def _directed(performance: Objective | Expression) -> Objective:
    if isinstance(performance, Objective):
        return performance
    expression = as_expression(performance)
    signs = {Cost: 1.0, Reward: -1.0}
    if not (net := sum(weight * signs.get(type(term), 0.0) for weight, term in expression.parts)):
        raise ModelError(
            f"Say whether more of {expression!r} is better: wrap it in Maximize or Minimize."
        )
    return (Minimize if net > 0 else Maximize)(expression)


def _read_points(given: Any, what: str) -> Floats:
    points = np.atleast_1d(as_floats(list(given) if isinstance(given, Iterable) else given, what))
    is_valid = points > 0 if what == "betas" else np.isfinite(points)
    if points.ndim != 1 or not len(points) or not is_valid.all():
        kind = "positive" if what == "betas" else "finite"
        raise ModelError(f"{what} must list at least one number, all {kind}; not {given!r}.")
    return points
