"""A solved program, and what the answer is worth."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from thermo_mdp.arrays import Frozen
from thermo_mdp.errors import ModelError, UndefinedError
from thermo_mdp.figures import html_table
from thermo_mdp.models import Model, Usage
from thermo_mdp.models.usage import usages
from thermo_mdp.networks import CausalNetwork, Thermodynamics
from thermo_mdp.policies import MemoryPolicy, Policy
from thermo_mdp.programs.statement import Statement
from thermo_mdp.terms import Constraint
from thermo_solvers.dynamics import state_sums
from thermo_solvers.kernels import EPSILON, Floats, inner
from thermo_solvers.lagrangian import Answer

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Solved:
    """An answer whose policy is not a plain table on the program's pairs."""

    policy: Policy
    answer: Answer
    route: str | None = None  # if another took over
    assumption: str | None = None  # that the bound rests on


class Result(Frozen):
    """What `Problem.solve` returns. Terms and occupancies are computed when first read.

    Attributes
    ----------
    status : "optimal" if ``gap`` and ``violation`` are within tolerance; "stationary" for the best
        stationary point found of a program that is not convex; else "inaccurate"
    value : the objective under ``policy``; per step if the model has ``average=True``
    gap : a bound on how far ``value`` is from the optimum; None if none is known
    violation : the worst breach of a constraint
    tol : the tolerance that ``gap`` was held to
    assumptions : what the status rests on that was not proved, such as a user's derivative
    route, seconds : how it was solved, and how long that took
    """

    status: Literal["optimal", "stationary", "inaccurate"]
    value: float
    gap: float | None
    violation: float
    tol: float
    policy: Policy
    route: str
    seconds: float
    assumptions: tuple[str, ...]
    _statement: Statement
    _multipliers: Floats
    _solver_values: Floats | None

    def __init__(self, statement: Statement, found: Solved, route: str, seconds: float) -> None:
        answer, terms = found.answer, statement.weighted
        claims = [*(term.claim for term in terms), found.assumption]
        # A large constant in the objective can make the value coarser than the solve was.
        rounding = EPSILON * abs(float(answer.value)) if np.isfinite(answer.value) else 0.0
        status = "stationary" if answer.is_local else "optimal"
        has_no_bound = answer.is_local and answer.gap == np.inf
        self._set(
            status=status if answer.met else "inaccurate",
            value=float(statement.objective.sign * answer.value) + 0.0,
            gap=None if has_no_bound else max(float(answer.gap), rounding),
            violation=float(answer.violation),
            tol=max(float(answer.tolerance), rounding),
            policy=found.policy,
            assumptions=tuple(filter(None, claims)),
            route=found.route or route,
            seconds=seconds,
            _statement=statement,
            _multipliers=answer.multipliers,
            _solver_values=answer.values,
        )

    @property
    def model(self) -> Model:
        return self._statement.model

    @property
    def terms(self) -> dict[str, float]:
        """Each term's value, without its weight, by name."""
        return dict(self._terms)

    @cached_property
    def values(self) -> Floats:
        """(S,): the objective from each state at the first stage, if ``policy`` is followed.

        With ``average=True``, the bias, whose mean under the stationary distribution is zero.
        """
        model, statement, values = self.model, self._statement, self._solver_values
        if statement.ratios(statement.expressions[0]):
            raise UndefinedError("A ratio is not a sum over steps, so states have no values.")
        if statement.charged(statement.expressions[0]) or self.policy.memory:
            raise UndefinedError(
                "What information costs depends on where runs start, so states have no values."
            )
        if len(self.policy.components) > 1:
            raise UndefinedError(
                "This optimum is a mixture of policies with different gains, so it has no bias."
            )
        if values is None:
            policy, cost = self._usages[0][1].probabilities, self._step_costs
            values = model.process().values(policy, np.where(policy > 0, cost, 0.0))
        if model.average:
            values = values - inner(self.state_occupancy, values)
        else:
            values = values[: model.n_states] + statement.offsets()
        return _read_only(statement.objective.sign * values + 0.0)

    @cached_property
    def occupancy(self) -> Floats:
        """(S, A) or (T, S, A): the expected (discounted) number of times each action is taken."""
        return _read_only(self.model.pairs.scatter(self._per_pair, "the occupancy"))

    @cached_property
    def state_occupancy(self) -> Floats:
        """(S,) or (T, S): `occupancy` summed over actions, at any size of model."""
        pairs = self.model.pairs
        return _read_only(state_sums(pairs.first, self._per_pair).reshape(pairs.shape[:-1]))

    def dual(self, constraint: Constraint) -> float:
        """The constraint's multiplier, with CVXPY's sign.

        For an inequality it is not negative: the objective's gain for each unit that the limit is
        relaxed. For ``left == right``, it is the gain for each unit that ``right`` is raised.
        """
        keys = [each.key for each in self._statement.constraints]
        if not isinstance(constraint, Constraint) or constraint.key not in keys:
            raise UndefinedError(
                f"{constraint!r} is not one of this problem's constraints. "
                "Pass the same object that was given to Problem."
            )
        if np.isnan(self._multipliers).any():
            raise UndefinedError("An optimum found by enumeration has no multipliers.")
        return float(self._multipliers[keys.index(constraint.key)]) + 0.0

    def controlled_transitions(self, stage: int = 0) -> Any:
        """The sparse (S, S) transitions under the policy. Terminal states' rows are empty."""
        dynamics, pairs = self.model._stage(stage).dynamics, self.model.pairs
        offset = int(pairs.first[0 if pairs.horizon is None else stage * dynamics.n_states])
        return dynamics.under(self._probabilities[offset : offset + dynamics.n_pairs])

    def to_frame(self) -> "pd.DataFrame":
        """A row for each available action (and stage): its probability and occupancy."""
        import pandas as pd

        columns = self.model.pairs.columns()
        if len(self.policy.components) == 1:
            columns["probability"] = self._probabilities
        return pd.DataFrame({**columns, "occupancy": self._per_pair}).infer_objects()

    def network(self, *, steps: int | None = None, readings: bool = False) -> CausalNetwork:
        """The system and the solved controller as a network: see `CausalNetwork.unrolled`.

        A sensor's noise is folded into the controller, so that the network's transfer entropy is
        the one that was charged. With ``readings``, they are nodes, and it counts what they tell.
        """
        return CausalNetwork.unrolled(self.model, self.policy, steps=steps, readings=readings)

    def thermodynamics(self, **options: Any) -> Thermodynamics:
        """Work, heat, free energy and the second law, for a model from `MDP.from_energies`.

        ``options`` go to `CausalNetwork.information_exchange`.
        """
        if (bath := self.model._bath) is None:
            raise UndefinedError("This model has no energies. Build it with MDP.from_energies.")
        steps = {f"x{stage + 2}": bath.energies.T for stage in range(self.model.horizon or 0)}
        ends = {"start": bath.energies[:, bath.start], "end": bath.energies[:, bath.end]}
        return self.network().thermodynamics(steps, **ends, beta=bath.beta, **options)

    def plot(self, *, stage: int | None = None, shape: tuple[int, int] | None = None) -> Any:
        """A figure of the values (if states have them), the policy and the occupancy.

        A grid is drawn as a map: one from `scenarios` or Gymnasium, any model whose states are
        labelled (row, column), or one whose states run row by row through ``shape``. With a
        horizon and no ``stage``, values are the first stage's, and the rest covers all stages.
        """
        from thermo_mdp.programs.plots import Picture

        return Picture(self, stage, shape).figure()

    def plot_values(self, ax: Any = None, **options: Any) -> Any:
        """One panel of `plot`, with the same options. Returns the Axes."""
        return self._panel("values", ax, **options)

    def plot_policy(self, ax: Any = None, **options: Any) -> Any:
        """On a map, arrows show the mean move, and colours the entropy of the choice."""
        return self._panel("policy", ax, **options)

    def plot_occupancy(self, ax: Any = None, **options: Any) -> Any:
        return self._panel("occupancy", ax, **options)

    def _panel(self, name: str, ax: Any, stage: int | None = None, shape: Any = None) -> Any:
        from thermo_mdp.programs.plots import Picture

        return getattr(Picture(self, stage, shape), name)(ax)

    def __str__(self) -> str:
        heading, rows = self._summary()
        width = max(len(name) for name, _ in rows)
        return "\n".join([heading, *(f"  {name:{width}}  {text}" for name, text in rows)])

    def _repr_html_(self) -> str:
        return html_table(*self._summary())

    def _summary(self) -> tuple[str, list[tuple[str, str]]]:
        statement = self._statement
        gap = "no bound is known" if self.gap is None else f"{self.gap:.2g}"
        rows = [("status", self.status), ("value", f"{self.value:.9g}"), ("gap", gap)]
        rows += [("violation", f"{self.violation:.2g}")] * bool(statement.constraints)
        rows.append(("route", f"{self.route}, in {self.seconds:.2g} s"))
        try:
            rows += [(name, f"{value:.7g}") for name, value in self.terms.items()]
        except (ModelError, UndefinedError) as error:
            rows.append(("terms", str(error)))
        for constraint, dual in zip(statement.constraints, self._multipliers, strict=False):
            rows.append(
                ("subject to", f"{constraint!r}" + f", dual {dual + 0:.6g}" * (not np.isnan(dual)))
            )
        rows += [("assumes", each) for each in self.assumptions]
        return f"{statement.objective!r} on {self.model!r}", rows

    def __repr__(self) -> str:
        gap = None if self.gap is None else f"{self.gap:.2g}"
        return (
            f"Result(status={self.status!r}, value={self.value:.9g}, gap={gap}, "
            f"route={self.route!r})"
        )

    def _settled(self) -> "Result":
        """A user's function may give something else later, as when it reads a loop's variable."""
        if any(term.calls_back for term in self._statement.terms.values()):
            with suppress(ModelError):
                self._set(_terms=self._terms)
                if self._solver_values is None and not self._statement.is_charged:
                    self._set(_step_costs=self._step_costs)
        return self

    @cached_property
    def _step_costs(self) -> Floats:
        objective = self._statement.functional(self._statement.expressions[0])
        return objective.per_pair(self._usages[0][1].probabilities)

    @cached_property
    def _usages(self) -> list[tuple[float, Usage]]:
        return usages(self.model, self.policy)

    @cached_property
    def _terms(self) -> dict[str, float]:
        statement = self._statement
        return {
            name: statement.value_of(term, self._usages) for name, term in statement.terms.items()
        }

    @property
    def _probabilities(self) -> Floats:
        """For a policy with memory or a sensor, the mean over what else it sees."""
        is_plain = not isinstance(self.policy, MemoryPolicy)
        return self.policy._weights if is_plain else self._usages[0][1].probabilities

    @property
    def _per_pair(self) -> Floats:
        return np.asarray(sum(share * usage.per_pair for share, usage in self._usages))


def _read_only(array: Floats) -> Floats:
    array.flags.writeable = False
    return array
