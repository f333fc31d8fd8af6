"""What a term can do. Routes ask that, and never which class it is."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model, Usage
from thermo_mdp.models.history import Memory, Unrolled
from thermo_mdp.terms.algebra import Expression
from thermo_mdp.terms.row_costs import Rows
from thermo_solvers.functional import Functional
from thermo_solvers.information.program import Charge
from thermo_solvers.kernels import Floats


@dataclass(frozen=True, eq=False)
class EntropicForm:
    """The expected sum of ``per_pair + log_weight * ln(policy)``, over ``model.pairs``.

    An infinite entry forbids its pair. ``ended`` (S,) is the value of starting in a terminal state.
    ``rows`` is a further convex or concave cost on each state's probabilities.
    """

    per_pair: Floats
    log_weight: float = 0.0
    ended: Floats | None = None
    rows: Rows | None = None

    def functional(self) -> Functional:
        curved = () if self.rows is None else ((self.rows.sign, self.rows),)
        return Functional(self.per_pair, self.log_weight, curved=curved)

    @property
    def bend(self) -> float:
        """Positive if it is convex, and negative if concave."""
        return self.log_weight if self.rows is None else self.rows.sign

    def total(self, usage: Usage) -> float:
        return usage.expected(self.functional()) + self.offset(usage.model)

    def offset(self, model: Model) -> float:
        return 0.0 if self.ended is None else float((model.initial * self.ended).sum())


@dataclass(frozen=True, eq=False)
class RatioForm:
    """regret^2 / gain, for two expressions that are linear in the occupancy."""

    regret: Expression
    gain: Expression


class Term(Expression):
    """A number that depends on the policy.

    A subclass that defines `evaluate` can be measured with `thermo_mdp.evaluate`. One that defines
    `entropic_form` can also be optimised and constrained, on every route.
    """

    default_name: ClassVar[str] = "term"
    needs_belief: bool = False  # whether its value depends on what a learner believes
    is_claimed: bool = False  # whether it is made of a user's NumPy functions
    memory: Memory = 0  # how many of the last actions its value depends on
    # Which information it is, if a known one. Convexity and lower bounds rest on that.
    measures: ClassVar[Literal["transfer", "final", "stationary"] | None] = None
    _name: str | None = None

    def __init__(self, *, name: str | None = None) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise ModelError(f"A term's name must be text, not {name!r}.")
        self._name = name

    @property
    def name(self) -> str:
        return self._name or self.default_name

    @property
    def parts(self) -> "tuple[tuple[float, Term], ...]":
        return ((1.0, self),)

    @property
    def per_state(self) -> bool:
        """Whether it is a sum over steps, each of which depends on the policy in one state."""
        return type(self).entropic_form is not Term.entropic_form

    def entropic_form(self, model: Model) -> EntropicForm | None:
        """The term as a cost for each pair plus a multiple of the policy's log, if it is one."""
        return None

    def ratio_form(self) -> RatioForm | None:
        """The term as a square over a linear expression, if it is one."""
        return None

    @property
    def is_charged(self) -> bool:
        return type(self).charge is not Term.charge

    def charge(self, unrolled: Unrolled, seen: int) -> Charge | None:
        """The term as a smooth function of the occupancy, if policies see ``seen`` actions."""
        return None

    @property
    def calls_back(self) -> bool:
        """Whether evaluating it runs a user's code."""
        return self.is_claimed or not type(self).__module__.startswith("thermo_mdp.")

    @property
    def claim(self) -> str | None:
        """What an answer assumes of it."""
        return None

    def bend(self, model: Model) -> float | None:
        """Of a charge: 1 if it is convex in the occupancy, -1 if concave, 0 if both."""
        return None

    def is_smooth(self, model: Model) -> bool:
        """Whether it has a gradient. If not, only a conic solver can optimise it."""
        return True

    def check(self, model: Model) -> None:
        """Raise `ModelError` if the term means nothing in this model."""

    def evaluate(self, usage: Usage) -> float:
        """The term's value for a policy in a model."""
        if (form := self.entropic_form(usage.model)) is None:
            raise ModelError(f"{self!r} defines neither evaluate nor entropic_form.")
        return form.total(usage)

    def mean(self, usages: Iterable[tuple[float, Usage]]) -> float:
        """The value for a mixture, given each component's weight and usage."""
        return float(sum(share * self.evaluate(usage) for share, usage in usages)) + 0.0

    def __repr__(self) -> str:
        return f"{type(self).__name__}({f'name={self._name!r}' if self._name else ''})"


def by_name(terms: Iterable[Term]) -> dict[str, Term]:
    """Each distinct term once. A repeated name is numbered: "cost", "cost_2", ..."""
    distinct = list({id(term): term for term in terms}.values())
    taken, names = {term.name for term in distinct}, dict[int, str]()
    # Names that the user chose come before those that are only defaults.
    for term in sorted(distinct, key=lambda term: term._name is None):
        name, number = term.name, 1
        while name in names.values() or (number > 1 and name in taken):
            number += 1
            name = f"{term.name}_{number}"
        names[id(term)] = name
    return {names[id(term)]: term for term in distinct}
