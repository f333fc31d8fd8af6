"""A program as it was stated, with what each of its terms can do in the model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model, Usage
from thermo_mdp.programs.structure import Shape, Structure, check_stationary
from thermo_mdp.terms import Constraint, EntropicForm, Expression, Objective, Term
from thermo_mdp.terms.row_costs import Rows
from thermo_mdp.terms.term import RatioForm, by_name
from thermo_solvers.functional import Functional
from thermo_solvers.kernels import Floats


class Statement:
    """``expressions`` holds the objective, to be minimised, then each constraint's excess."""

    def __init__(
        self, model: Model, objective: Objective, constraints: Sequence[Constraint],
        memory: Any = None, sensor: Any = None,
        known: dict[Term, EntropicForm | None] | None = None,
    ) -> None:  # fmt: skip
        self.model, self.objective, self.constraints = model, objective, tuple(constraints)
        self.expressions = [objective.expression * objective.sign]
        self.expressions += [constraint.excess for constraint in constraints]
        self.equality = [constraint.relation == "==" for constraint in constraints]
        stated = [term for each in self.expressions for _, term in each.parts]
        ratios = [form for term in stated if (form := term.ratio_form())]
        self._inner = [side for form in ratios for side in (form.regret, form.gain)]
        self.terms = by_name(stated + [term for each in self._inner for _, term in each.parts])
        self._seen, self._known = (memory, sensor), {} if known is None else known
        for term in self.terms.values():
            if term not in self._known:
                self._known[term] = _checked_form(term, model)
        self._forms = {name: self._known[term] for name, term in self.terms.items()}
        self._bends = {id(term): term.bend(model) for term in stated if term.is_charged}
        self.structure = Structure.of(model, stated, memory, sensor)
        check_stationary(
            model, [term for each in self.expressions for _, term in self.charged(each)]
        )

    def restated(self, objective: Objective, constraints: Sequence[Constraint]) -> "Statement":
        return Statement(self.model, objective, constraints, *self._seen, self._known)

    def value_of(self, term: Term, usages: list[tuple[float, Usage]]) -> float:
        """As `Term.mean`, without working out the term's form again."""
        form = self._known[term]
        if (
            form is None
            or type(term).evaluate is not Term.evaluate
            or type(term).mean is not Term.mean
        ):
            return term.mean(usages)
        return sum(share * form.total(usage) for share, usage in usages) + 0.0

    def charged(self, expression: Expression) -> list[tuple[float, Term]]:
        """The parts that have a weight, and depend on the whole occupancy."""
        return [(weight, term) for weight, term in expression.parts if weight and term.is_charged]

    def informational(self, expression: Expression) -> list[tuple[float, Term]]:
        """The charged parts whose shape depends on what decisions see."""
        return [each for each in self.charged(expression) if self._bends[id(each[1])] is None]

    def curved(self, expression: Expression) -> list[tuple[float, Rows]]:
        """The convex costs on each state's probabilities, with their weights."""
        forms = self.forms(expression)
        return [(weight * form.bend, form.rows) for weight, _, form in forms if form.rows]

    @property
    def is_curved(self) -> bool:
        return any(map(self.curved, self.expressions))

    @cached_property
    def kinked(self) -> list[Term]:
        """The terms that have a weight and no gradient."""
        return [term for term in self.weighted if not term.is_smooth(self.model)]

    @property
    def weighted(self) -> list[Term]:
        return list({id(t): t for each in self.expressions for w, t in each.parts if w}.values())

    def is_plain(self, constraint: Constraint) -> bool:
        """Whether it is a smooth sum over steps."""
        excess, kinked = constraint.excess, set(map(id, self.kinked))
        has_kinks = any(weight and id(term) in kinked for weight, term in excess.parts)
        return not (self.ratios(excess) or self.charged(excess) or has_kinks)

    @property
    def is_informational(self) -> bool:
        """Whether it has a sensor, or charges for what the actions tell."""
        return self.structure.sensor is not None or any(map(self.informational, self.expressions))

    @property
    def is_charged(self) -> bool:
        """Whether Bellman equations on the model's own states are not enough."""
        return self.structure.sensor is not None or any(map(self.charged, self.expressions))

    @cached_property
    def shape(self) -> Shape:
        """Of a charged program. A concave one has at most one constraint, which is linear."""
        if not self.is_informational:
            return "convex"
        objective, *limits = self.expressions
        own, *others = (
            self.structure.shape(self.model, self.informational(each), self.temperature(each))
            for each in self.expressions
        )
        if own == "concave" and (parts := self.informational(objective)):
            is_pure = len(parts) == len(self.charged(objective)) and not self.curved(objective)
            is_simple = len(limits) <= 1 and all(map(self._is_linear, limits))
            return "concave" if is_pure and is_simple else "neither"
        return "convex" if {own, *others} == {"convex"} else "neither"

    @property
    def obstacle(self) -> str:
        """Why a charged program is not convex."""
        if self.structure.sensor is not None:
            return "as decisions see only a reading"
        if self.shape == "concave":
            return "as it rewards information"
        if self.structure.memory < (self.model.horizon or 1) - 1:
            return "as decisions do not see all earlier actions"
        terms = (term for each in self.expressions for _, term in self.informational(each))
        return f"because of {' and '.join(dict.fromkeys(map(repr, terms)))}"

    def forms(self, expression: Expression) -> list[tuple[float, Term, EntropicForm]]:
        """The parts that have both a weight and an entropic form."""
        forms = {id(self.terms[name]): form for name, form in self._forms.items()}
        found = [(weight, term, forms[id(term)]) for weight, term in expression.parts]
        return [(weight, term, form) for weight, term, form in found if weight and form]

    def ratios(self, expression: Expression) -> list[tuple[float, Term, RatioForm]]:
        """The parts that have both a weight and a ratio form."""
        found = [(weight, term, term.ratio_form()) for weight, term in expression.parts]
        return [(weight, term, form) for weight, term, form in found if weight and form]

    @property
    def has_ratios(self) -> bool:
        return any(self.ratios(each) for each in self.expressions)

    def formless(self) -> list[Term]:
        """The terms that can only be evaluated."""
        everywhere = self.expressions + self._inner
        weighted = {id(term) for each in everywhere for weight, term in each.parts if weight}
        bare = [self.terms[name] for name, form in self._forms.items() if form is None]
        return [
            term
            for term in bare
            if id(term) in weighted and not (term.ratio_form() or term.is_charged)
        ]

    def temperature(self, expression: Expression) -> float:
        """The net weight on ln(policy). The expression is convex if that is not negative."""
        weights = [weight * form.log_weight for weight, _, form in self.forms(expression)]
        net = sum(weights)
        return float(net) if abs(net) > 1e-15 * sum(map(abs, weights)) else 0.0

    def functional(self, expression: Expression) -> Functional:
        """All but the expression's ratios."""
        cost, constant = None, expression.constant
        for weight, _, form in self.forms(expression):
            constant += weight * form.offset(self.model)
            if form.per_pair.strides != (0,) or form.per_pair[:1].any():
                part = form.per_pair if weight == 1 else weight * form.per_pair
                cost = part if cost is None else cost + part
        cost = (
            np.zeros(len(self.model.pairs)) if cost is None else np.require(cost, float, ["C", "W"])
        )
        curved = tuple(self.curved(expression))
        return Functional(cost, self.temperature(expression), constant, curved)

    def offsets(self) -> Floats:
        """What the objective adds to the solvers' values at each state."""
        objective = self.expressions[0]
        result = np.full(self.model.n_states, objective.constant)
        for weight, _, form in self.forms(objective):
            if form.ended is not None:
                result += weight * form.ended
        return result

    def why_not_convex(self) -> str | None:
        """None if the program is convex, or has a route that does not need that."""
        if self.is_charged and self.has_ratios:
            return "An information ratio cannot go with a sensor, or a cost on the whole occupancy."
        if self.kinked and (self.has_ratios or self.shape != "convex"):
            return f"{self.kinked[0]!r} is not smooth, which a ratio or a local search needs."
        if self.is_charged and self.shape == "concave":
            return None
        places = [self.objective, *self.constraints]
        for place, expression, is_equality in zip(
            places, self.expressions, [False, *self.equality], strict=True
        ):
            temperature = self.temperature(expression)
            curved = is_equality and temperature != 0
            for weight, term, form in self.forms(expression):
                wrong_way = weight * form.log_weight < 0 and temperature < 0
                barred = (weight < 0 or is_equality) and np.isinf(form.per_pair).any()
                if form.rows:
                    wrong_way = wrong_way or is_equality or weight * form.bend < 0
                if wrong_way or barred or (curved and form.log_weight):
                    return f"{place!r} is not convex. {_hint(term, form.bend, is_equality)}"
            for weight, term in self.charged(expression):
                if (bend := self._bends[id(term)]) is not None:
                    if bend and (is_equality or weight * bend < 0):
                        return f"{place!r} is not convex. {_hint(term, bend, is_equality)}"
                elif is_equality or (weight < 0 and term.measures != "final"):
                    return (
                        f"{place!r} is not convex. {term!r} can be minimised, or limited with <=. "
                        "Check its sign. Rewarding it needs full memory, and at most one "
                        "constraint, which is linear."
                    )
            for weight, term, ratio in self.ratios(expression):
                if weight < 0 or is_equality:
                    return f"{place!r} is not convex. {_hint(term, 1.0, is_equality)}"
                for side in (ratio.regret, ratio.gain):
                    if not self._is_linear(side):
                        return (
                            f"{term!r} needs a linear regret and gain, and {side!r} is not linear."
                        )
        return None

    def _is_linear(self, expression: Expression) -> bool:
        is_finite = all(np.isfinite(form.per_pair).all() for *_, form in self.forms(expression))
        return is_finite and not (
            self.temperature(expression)
            or self.ratios(expression)
            or self.charged(expression)
            or self.curved(expression)
        )


def _checked_form(term: Term, model: Model) -> EntropicForm | None:
    term.check(model)
    form = term.entropic_form(model)
    if form is None:
        return None
    if np.shape(form.per_pair) != (len(model.pairs),):
        raise ModelError(
            f"{term!r} gives shape {np.shape(form.per_pair)}; it must give one number for each "
            f"of the model's {len(model.pairs)} pairs."
        )
    if not np.min(form.per_pair, initial=0.0) > -np.inf:
        pair = int((form.per_pair > -np.inf).argmin())
        raise ModelError(f"{term!r} is {form.per_pair[pair]} at {model.pairs.describe(pair)}.")
    return form


def _hint(term: Term, curvature: float, is_equality: bool) -> str:
    shape, goal, bound = ("convex", "minimised", "<=")
    if curvature < 0:
        shape, goal, bound = ("concave", "maximised", ">=")
    if is_equality:
        return f"{term!r} is {shape}, so it cannot be held equal to a value. Limit it with {bound}."
    return f"{term!r} is {shape}: it can be {goal}, or limited with {bound}. Check its sign."
