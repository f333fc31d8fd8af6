"""Terms that value what a policy would learn."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, Literal

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model, Usage
from thermo_mdp.terms.algebra import Expression, as_expression
from thermo_mdp.terms.linear import Expected
from thermo_mdp.terms.term import EntropicForm, RatioForm, Term
from thermo_solvers.ratio import ratio_of, significant


class InformationGain(Term):
    """The expected sum of I(member; next outcome | s, a) at the present belief, in nats.

    It needs a belief: state the program on a `ModelFamily` or a `DirichletMDP`, or give it to a
    `Planner`. With ``form="variance"``, a step counts the variances of its outcomes' chances.
    ``Minimize(Cost() - InformationGain() / beta)`` is regularized information-directed sampling.

    >>> import thermo_mdp as tm
    >>> objective = tm.Maximize(tm.Reward() + InformationGain())
    >>> tm.Problem(tm.scenarios.reveal(), objective).solve().policy.act(0)  # the probe
    10
    """

    default_name = "information_gain"
    needs_belief = True

    def __init__(
        self, *, form: Literal["information", "variance"] = "information", name: str | None = None
    ) -> None:
        super().__init__(name=name)
        self.form = read_form(form)

    def entropic_form(self, model: Model) -> EntropicForm:
        if (own := model._variance if self.form == "variance" else model._information) is None:
            raise ModelError(
                f"{self!r} needs a belief, and this model is certain. Use a ModelFamily, or its "
                "mean_model(), as the model."
            )
        return EntropicForm(np.resize(own, len(model.pairs)))


class InformationRatio(Term):
    """regret^2 / gain, which is convex. No regret has ratio 0; else no gain has ratio inf.

    Parameters
    ----------
    regret, gain : linear expressions, such as ``best - Reward()``, or arrays for `Expected`

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> ratio = InformationRatio(regret=[[1, 4]], gain=[[0.01, 1]])
    >>> round(tm.Problem(tm.MDP.one_step(costs=[0, 0]), tm.Minimize(ratio)).solve().value, 4)
    11.7539
    """

    default_name = "information_ratio"

    def __init__(self, regret: Any, gain: Any, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self._form = RatioForm(_linear(regret, "regret"), _linear(gain, "gain"))
        parts = self._form.regret.parts + self._form.gain.parts
        self.needs_belief = any(term.needs_belief for _, term in parts)

    def ratio_form(self) -> RatioForm:
        return self._form

    def evaluate(self, usage: Usage) -> float:
        return self.mean([(1.0, usage)])

    def mean(self, usages: Iterable[tuple[float, Usage]]) -> float:
        used = list(usages)
        return float(ratio_of(_total(self._form.regret, used), _total(self._form.gain, used)))


def read_form(form: Any) -> Literal["information", "variance"]:
    if not isinstance(form, str) or form not in ("information", "variance"):
        raise ModelError(f'form must be "information" or "variance", not {form!r}.')
    return "variance" if form == "variance" else "information"


def _linear(value: Any, name: str) -> Expression:
    if isinstance(value, Expression | Real | type):
        return as_expression(value)
    return Expected(value, name=name)


def _total(expression: Expression, usages: list[tuple[float, Usage]]) -> float:
    total, size = expression.constant, abs(expression.constant)
    for weight, term in expression.parts:
        if weight:
            total += weight * term.mean(usages)
            if form := term.entropic_form(usages[0][1].model):
                sizes = (share * usage.total(np.abs(form.per_pair)) for share, usage in usages)
                size += abs(weight) * sum(sizes)
    return significant(total, size)
