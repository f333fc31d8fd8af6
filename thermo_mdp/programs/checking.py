"""A thorough check of a term, before results are built on it."""

import warnings
from dataclasses import dataclass

import numpy as np

from thermo_mdp.arrays import as_generator
from thermo_mdp.errors import InaccurateWarning, ModelError, SolverError, UnboundedError
from thermo_mdp.models import MDP, Model, ModelFamily
from thermo_mdp.models.history import Unrolled
from thermo_mdp.models.usage import usages
from thermo_mdp.policies import Policy
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.problem import Problem
from thermo_mdp.programs.result import Result
from thermo_mdp.terms import Cost, Minimize, Term
from thermo_mdp.terms.occupancy_charge import OnOccupancy
from thermo_mdp.terms.probing import check_conic_form, spot_check
from thermo_solvers.dynamics import normalised

ROUNDS, MOST_PAIRS = 10, 2000


@dataclass(frozen=True)
class TermReport:
    """What `check_term` found to hold, and what it could not try."""

    term: str
    passed: tuple[str, ...]
    skipped: tuple[str, ...]

    def __str__(self) -> str:
        lines = [f"  passed: {each}" for each in self.passed]
        return "\n".join([self.term, *lines, *(f"  skipped: {each}" for each in self.skipped)])


def check_term(
    term: Term, model: Model | ModelFamily | None = None, *, seed: int = 0
) -> TermReport:
    """Raise `ModelError` or `NotConvexError`, saying what is wrong; or report what was checked.

    The derivative is compared with differences, and convexity is sampled, in every state. Then a
    program with the term is solved on each route, and no other route's policy, nor a random one,
    may beat the bound. ``model`` is by default a small random one, with 4 states and 3 actions.

    >>> import thermo_mdp as tm
    >>> check_term(tm.FDivergence(lambda t: t**2, lambda t: t))
    Traceback (most recent call last):
    thermo_mdp.errors.ModelError: The derivative of FDivergence() does not match its value in ...
    """
    if not isinstance(term, Term):
        raise ModelError(f"check_term needs one term, such as PolicyKL(), not {term!r}.")
    rng, passed, skipped = as_generator(seed), list[str](), list[str]()
    problem = Problem(_small_model(term, rng) if model is None else model, Minimize(term))
    model, statement = problem.model, problem._statement
    for rows in Lowered(statement).rows:
        for _ in range(ROUNDS):
            spot_check(rows, rng, everywhere=len(rows.origin) > MOST_PAIRS)
        passed.append(f"it is {'convex' if rows.sign > 0 else 'concave'} at random policies")
        if rows.derivative:
            passed.append("its derivative agrees with differences")
        if rows.cvxpy:
            check_conic_form(rows, rng)
            passed.append("its CVXPY form agrees with its value")
    charge = None if term.memory else term.charge(Unrolled.of(model, 0), 0)
    if isinstance(charge, OnOccupancy):
        passed.append("CVXPY's rules prove its shape")
        if not statement.kinked and charge.is_trusted:
            passed.append("its derivative agrees with differences")
    others = [_random_policy(model, rng) for _ in range(ROUNDS)]
    if statement.formless():
        if np.isnan([term.mean(usages(model, each)) for each in others]).any():
            raise ModelError(f"{term!r} is nan for a random policy.")
        passed.append("it can be evaluated")
        skipped.append("solving, as it can only be evaluated")
    elif len(model.pairs) > MOST_PAIRS:
        skipped.append(f"solving, as the model has over {MOST_PAIRS:,} pairs; pass a smaller one")
    else:
        sign = -1.0 if statement.why_not_convex() else 1.0
        _check_routes(term, sign, model, others, passed, skipped)
    return TermReport(repr(term), tuple(passed), tuple(skipped))


def _check_routes(
    term: Term, sign: float, model: Model, others: list[Policy], passed: list[str],
    skipped: list[str],
) -> None:  # fmt: skip
    # This weight lets the term matter about as much as the cost does.
    samples = np.array(
        [[each.mean(usages(model, policy)) for each in (Cost(), term)] for policy in others]
    )
    spreads = np.ptp(np.where(np.isfinite(samples), samples, 0.0), axis=0)
    weight = sign * (spreads[0] / spreads[1] if spreads.min() > 1e-9 * spreads.max() else 1.0)
    problem = Problem(model, Minimize(Cost() + weight * term))
    statement, results = problem._statement, list[Result]()
    has_form = statement.shape == "convex" and all(rows.cvxpy for rows in Lowered(statement).rows)
    if not has_form:
        skipped.append("a second route, as there is no convex CVXPY form")
    for method in ["auto"] + ["scs" if statement.kinked else "clarabel"] * has_form:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InaccurateWarning)
            try:
                results.append(problem.solve(method))
            except SolverError as error:
                skipped.append(f"the {method} route: {str(error).partition(';')[0]}")
            except UnboundedError:
                skipped.append("solving, as the term rewards never ending; give a discount")
                return
    if not results:
        return
    if results[0].status == "inaccurate":
        raise ModelError(
            f"With {term!r}, the {results[0].route} route stops at a gap of {results[0].gap:.2g}. "
            "If the term has a kink, give it a cvxpy= form and no derivative."
        )
    found = [[each.terms["cost"], term.mean(each._usages)] for each in results]
    values = np.vstack([found, samples]) @ [1.0, weight]
    for result, own in zip(results, values, strict=False):
        room = (np.inf if result.gap is None else result.gap) + 10 * result.tol
        if (
            abs(own - result.value) > min(room, 1e3 * result.tol)
            or values.min() < result.value - room
        ):
            raise ModelError(
                f"With {term!r}, the {result.route} route claims the optimum {result.value:.9g}, "
                f"but its policy evaluates to {own:.9g}, and the best to {values.min():.9g}. The "
                "term's forms do not describe one convex function."
            )
    routes = " and ".join(each.route for each in results)
    passed.append(f"solved by {routes}, where no policy tried beats a bound")


def _random_policy(model: Model, rng: np.random.Generator) -> Policy:
    mass = rng.exponential(size=len(model.pairs)) ** 2 + 1e-3
    return Policy._on_pairs(model.pairs, normalised(model.pairs.first, mass), model._idle)


def _small_model(term: Term, rng: np.random.Generator) -> Model:
    transitions, costs = rng.dirichlet(np.ones(4), (4, 3)), rng.random((4, 3))
    if term.measures == "stationary":
        return MDP(transitions, costs=costs, discount=0.9)
    return MDP(transitions, costs=costs, horizon=3)
