"""Convex costs on the choice in each state, written in NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_number
from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model
from thermo_mdp.terms.callbacks import Callback
from thermo_mdp.terms.differentiation import has_gradient
from thermo_mdp.terms.priors import Prior
from thermo_mdp.terms.row_costs import ChiSquares, Divergence, Squares, Tables
from thermo_mdp.terms.term import EntropicForm, Term
from thermo_solvers.kernels import Floats

Function = Callable[..., Any]


class _PerState(Term):
    _roles: tuple[str, str]
    _sign = 1.0

    def __init__(
        self, function: Function, derivative: Function | None, cvxpy: Function | None,
        name: str | None,
    ) -> None:  # fmt: skip
        super().__init__(name=name)
        self._function = Callback.of(function, self._roles[0], self)
        self._derivative, self._cvxpy = (
            None if each is None else Callback.of(each, role, self)
            for each, role in ((derivative, self._roles[1]), (cvxpy, "cvxpy= form"))
        )

    @property
    def claim(self) -> str | None:
        shape = "convex" if self._sign > 0 else "concave"
        forms = f", and its {self._roles[1]} is right" if self._derivative else ""
        return f"{self!r} is {shape}{forms}. That was spot-checked." if self.is_claimed else None

    def _fields(self, model: Model, *rest: Any) -> tuple[Any, ...]:
        pairs, callbacks = model.pairs, (self._function, self._derivative, self._cvxpy)
        return (
            repr(self),
            self._sign,
            self.is_claimed,
            *callbacks,
            pairs,
            np.arange(len(pairs)),
            pairs.first,
            *rest,
        )

    def is_smooth(self, model: Model) -> bool:
        if self._derivative is None or self._cvxpy is None or not self.is_claimed:
            return self._derivative is not None
        import cvxpy as cp

        form = self.entropic_form(model)
        assert form is not None
        assert form.rows is not None
        pairs = np.arange(len((sample := form.rows.sample).origin))
        return has_gradient(sample.conic(cp.Variable(len(pairs), nonneg=True), pairs)[0])


class PolicyCost(_PerState):
    """The expected sum of ``value(policy(. | s), s)``, for a convex function.

    Parameters
    ----------
    value : (rows, states) -> (n,)
        ``rows`` is (n, A), with zeros for unavailable actions. ``states`` holds each row's state,
        as an index; they may be any of the states, in any order.
    gradient : (rows, states) -> (n, A), or None if there is none
    cvxpy : (occupancy, states) -> the sum of visits * value, for an (n, A) CVXPY expression
        It may also return a pair: that expression, and constraints on variables of its own.
    concave : for a bonus, such as an entropy

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> squares = PolicyCost(lambda p, s: (p**2).sum(axis=1), lambda p, s: 2 * p)
    >>> model = tm.MDP.one_step(costs=[0, 1, 3])
    >>> np.asarray(tm.Problem(model, tm.Minimize(tm.Cost() + squares)).solve().policy).round(6)
    array([[[0.75, 0.25, 0.  ]]])
    """

    default_name = "policy_cost"
    is_claimed = True
    _roles = "value", "gradient"
    _rows = Tables

    def __init__(
        self,
        value: Function,
        gradient: Function | None = None,
        cvxpy: Function | None = None,
        *,
        concave: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(value, gradient, cvxpy, name)
        self._sign = -1.0 if concave else 1.0

    def entropic_form(self, model: Model) -> EntropicForm:
        rows = self._rows(*self._fields(model))
        return EntropicForm(np.broadcast_to(0.0, len(model.pairs)), rows=rows)


class FDivergence(_PerState):
    """The expected sum over steps of ``sum_a prior * f(policy / prior)``, for a convex f.

    An action with zero prior is never taken.

    Parameters
    ----------
    f, derivative : elementwise NumPy functions of the ratios; the latter is None if there is none
    prior : as for `PolicyKL`
    cvxpy : (x, y) -> y * f(x / y), elementwise in CVXPY, such as ``cvxpy.rel_entr``
        It may also return a pair: that expression, and constraints on variables of its own.

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> kl = FDivergence(lambda t: t * np.log(t), lambda t: np.log(t) + 1)
    >>> model = tm.MDP.one_step(costs=[0, 1])
    >>> round(tm.Problem(model, tm.Minimize(tm.Cost() + kl)).solve().value, 6)
    0.379885
    """

    default_name = "f_divergence"
    is_claimed = True
    _roles = "function", "derivative"
    _rows = Divergence

    def __init__(
        self,
        f: Function,
        derivative: Function | None = None,
        prior: Any = None,
        cvxpy: Function | None = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(f, derivative, cvxpy, name)
        self._prior = Prior(prior, self)

    def entropic_form(self, model: Model) -> EntropicForm:
        prior = self._prior.on(model)
        barred = np.broadcast_to(0.0, len(prior)) if prior.all() else np.where(prior, 0.0, np.inf)
        return EntropicForm(barred, rows=self._rows(*self._fields(model, prior)))


class ChiSquare(FDivergence):
    """The expected sum over steps of ``sum_a (policy - prior)^2 / prior``.

    Unlike `PolicyKL`, it drops poor actions altogether.
    """

    default_name = "chi_square"
    is_claimed = False
    _rows = ChiSquares

    def __init__(self, prior: Any = None, *, name: str | None = None) -> None:
        super().__init__(_chi_square, _chi_square_slope, prior, _chi_square_conic, name=name)


class TsallisEntropy(PolicyCost):
    """The expected sum over steps of ``(1 - sum_a policy^q) / (q - 1)``, which is concave.

    It tends to `Entropy` as q goes to 1. Above that, policies are sparse.
    """

    default_name = "tsallis_entropy"
    is_claimed = False

    def __init__(self, q: float = 2.0, *, name: str | None = None) -> None:
        if not as_number(q, "q") > 0 or q == 1:
            raise ModelError(f"q must be positive and not 1, which is Entropy(); it is {q!r}.")
        self.q, self._rows = float(q), Squares if q == 2 else Tables
        forms = (partial(each, self.q) for each in (_tsallis, _tsallis_slope, _tsallis_conic))
        super().__init__(*forms, concave=True, name=name)

    def __repr__(self) -> str:
        return f"TsallisEntropy({self.q:g}{f', name={self._name!r}' if self._name else ''})"


def _chi_square(ratios: Floats) -> Floats:
    return (ratios - 1) ** 2


def _chi_square_slope(ratios: Floats) -> Floats:
    return 2 * (ratios - 1)


def _chi_square_conic(mass: Any, reference: Any) -> tuple[Any, list[Any]]:
    return _power_mean(mass - reference, reference, 2.0)


def _tsallis(q: float, rows: Floats, _: Any) -> Floats:
    return np.asarray((1 - np.einsum("sa->s", rows**q)) / (q - 1))


def _tsallis_slope(q: float, rows: Floats, _: Any) -> Floats:
    return q / (1 - q) * rows ** (q - 1)


def _tsallis_conic(q: float, mass: Any, _: Any) -> tuple[Any, list[Any]]:
    import cvxpy as cp

    visits = cp.Variable(mass.shape[0])
    beside = visits[np.repeat(np.arange(mass.shape[0]), mass.shape[1])]
    powers, cones = _power_mean(cp.vec(mass, order="C"), beside, q)
    return (cp.sum(visits) - cp.sum(powers)) / (q - 1), [*cones, visits == cp.sum(mass, axis=1)]


def _power_mean(x: Any, y: Any, power: float) -> tuple[Any, list[Any]]:
    """A variable held on the convex side of |x|^power * y^(1 - power)."""
    import cvxpy as cp

    mean = cp.Variable(x.shape)
    if power == 2:
        return mean, [cp.SOC(mean + y, cp.vstack([2 * x, mean - y]))]
    cone = cp.PowCone3D(mean, y, x, 1 / power) if power > 1 else cp.PowCone3D(x, y, mean, power)
    return mean, [cone]
