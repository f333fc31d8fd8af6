"""Weighted sums of terms, and the objectives and constraints made from them."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn

from thermo_mdp.arrays import as_number
from thermo_mdp.errors import ModelError, NotConvexError

if TYPE_CHECKING:
    from thermo_mdp.terms.term import Term


class Expression:
    """A weighted sum of terms, plus a constant. Comparing one makes a `Constraint`."""

    __array_ufunc__ = None  # so that a NumPy number on the left defers to these operators
    __hash__ = object.__hash__

    @property
    def parts(self) -> "tuple[tuple[float, Term], ...]":
        raise NotImplementedError

    @property
    def constant(self) -> float:
        return 0.0

    def _total(self, value_of: "Callable[[Term], Any]") -> Any:
        """Given each term's value. One with no weight is not asked for, as it may be infinite."""
        return self.constant + sum(weight * value_of(term) for weight, term in self.parts if weight)

    def __add__(self, other: "Expression | float") -> "Expression":
        other = as_expression(other)
        weights: dict[int, tuple[float, Term]] = {}
        for weight, term in self.parts + other.parts:
            weights[id(term)] = weight + weights.get(id(term), (0.0,))[0], term
        return Sum(tuple(weights.values()), self.constant + other.constant)

    def __mul__(self, factor: float) -> "Expression":
        factor = self._as_weight(factor, "*")
        parts = tuple((as_number(weight * factor, "A weight"), term) for weight, term in self.parts)
        return Sum(parts, self.constant * factor)

    def __truediv__(self, divisor: float) -> "Expression":
        if isinstance(divisor, float) and abs(divisor) == float("inf"):
            return self * 0.0  # beta = inf: information is free
        if self._as_weight(divisor, "/") == 0:
            raise ModelError(
                f"{self!r} is divided by zero. For no control at all, require it <= 0."
            )
        return self * (1 / float(divisor))

    def __radd__(self, other: float) -> "Expression":
        return self + other

    def __rmul__(self, factor: float) -> "Expression":
        return self * factor

    def __neg__(self) -> "Expression":
        return self * -1.0

    def __pos__(self) -> "Expression":
        return self

    def __sub__(self, other: "Expression | float") -> "Expression":
        return self + -as_expression(other)

    def __rsub__(self, other: float) -> "Expression":
        return -self + other

    def __le__(self, other: "Expression | float") -> "Constraint":
        return Constraint(self, "<=", as_expression(other))

    def __ge__(self, other: "Expression | float") -> "Constraint":
        return Constraint(self, ">=", as_expression(other))

    def __eq__(self, other: "Expression | float") -> "Constraint":  # type: ignore[override]
        return Constraint(self, "==", as_expression(other))

    def __lt__(self, other: object) -> NoReturn:
        raise ModelError("A constraint uses <=, >= or ==. Strict ones have no optimum.")

    __gt__ = __ne__ = __lt__

    def _as_weight(self, value: Any, operator: str) -> float:
        if isinstance(value, Expression):
            raise NotConvexError(
                f"({self!r}) {operator} ({value!r}) is not convex. Terms scale only by numbers."
            )
        return as_number(value, f"The weight on {self!r}")


class Sum(Expression):
    def __init__(self, parts: "tuple[tuple[float, Term], ...]", constant: float) -> None:
        self._parts, self._constant = parts, constant

    @property
    def parts(self) -> "tuple[tuple[float, Term], ...]":
        return self._parts

    @property
    def constant(self) -> float:
        return self._constant

    def __repr__(self) -> str:
        pieces = [
            (weight, f"{term!r}" if abs(weight) == 1 else f"{abs(weight):.10g} * {term!r}")
            for weight, term in self.parts
        ]
        if self.constant or not pieces:
            pieces.append((self.constant, f"{abs(self.constant):.10g}"))
        text = "".join(f" {'-' if sign < 0 else '+'} {piece}" for sign, piece in pieces)
        return ("-" if pieces[0][0] < 0 else "") + text[3:]


@dataclass(frozen=True, eq=False)
class Constraint:
    """A limit on expected totals, made by comparing terms: ``Expected(wear) <= 4``."""

    left: Expression
    relation: Literal["<=", ">=", "=="]
    right: Expression
    # Lets a result that was pickled, or made in another process, still find this constraint.
    key: uuid.UUID = field(default_factory=uuid.uuid4, init=False)

    @property
    def excess(self) -> Expression:
        """What must be at most zero or, for an equality, zero."""
        return self.right - self.left if self.relation == ">=" else self.left - self.right

    def __bool__(self) -> NoReturn:
        raise ModelError(
            f"The constraint {self!r} has no truth value. Write a range as two constraints: "
            "[term >= low, term <= high]."
        )

    def __repr__(self) -> str:
        return f"{self.left!r} {self.relation} {self.right!r}"


class Objective:
    """An expression and a direction."""

    sign: ClassVar[float]  # the factor that makes it a minimisation

    def __init__(self, expression: Expression | float) -> None:
        self.expression = as_expression(expression)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.expression!r})"


class Minimize(Objective):
    """Seek the policy with the least expected total.

    >>> from thermo_mdp import Cost, PolicyKL
    >>> Minimize(Cost() + PolicyKL() / 4)
    Minimize(Cost() + 0.25 * PolicyKL())
    """

    sign = 1.0


class Maximize(Objective):
    """Seek the policy with the greatest expected total."""

    sign = -1.0


def as_expression(value: Any) -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, type) and issubclass(value, Expression):
        raise ModelError(
            f"{value.__name__} is a class. Call it to make a term: {value.__name__}()."
        )
    return Sum((), as_number(value, "What goes with a term, if not another term,"))
