"""Convex costs on the whole occupancy, written in CVXPY."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_floats, check_dense
from thermo_mdp.errors import ModelError, NotConvexError
from thermo_mdp.models import Model, Usage
from thermo_mdp.models.history import Unrolled
from thermo_mdp.policies.labels import aligned
from thermo_mdp.terms.callbacks import Callback
from thermo_mdp.terms.differentiation import Tape, has_gradient
from thermo_mdp.terms.linear import own_copy
from thermo_mdp.terms.occupancy_charge import OnOccupancy
from thermo_mdp.terms.term import Term
from thermo_solvers.information.program import Pooling
from thermo_solvers.kernels import Floats


class OccupancyCost(Term):
    """``f(occupancy)``, for a convex or concave CVXPY expression.

    Parameters
    ----------
    f : takes an (S, A) CVXPY expression: the expected (discounted) visits, summed over stages
    per_stage : sum f over each stage's occupancy instead
    of_states : f takes the (S,) visits to states, which is faster, and needs no S x A array

    Examples
    --------
    >>> import cvxpy as cp, thermo_mdp as tm
    >>> model, wear = tm.MDP.one_step(costs=[0, 1]), OccupancyCost(cp.sum_squares)
    >>> round(tm.Problem(model, tm.Minimize(tm.Cost() + wear)).solve().value, 6)
    0.875
    """

    default_name = "occupancy_cost"
    _steepness: float | None = None  # as a multiple of an entropy's, where that is known

    def __init__(
        self,
        f: Callable[[Any], Any],
        per_stage: bool = False,
        *,
        of_states: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self._f = Callback.of(f, "function", self)
        self._per_stage, self._of_states = bool(per_stage), bool(of_states)

    @property
    def calls_back(self) -> bool:
        return self._steepness is None

    def check(self, model: Model) -> None:
        if self._per_stage and model.horizon is None:
            raise ModelError(f"{self!r} has per_stage=True, which needs a model with a horizon=.")

    def bend(self, model: Model) -> float | None:
        expression = self._stated(model)[0]
        if expression.is_affine():
            return 0.0
        if not expression.is_dcp():
            raise NotConvexError(
                f"{self!r} is neither convex nor concave by CVXPY's rules. Write x * ln(x) as "
                "-cvxpy.entr(x), and x * ln(x / y) as cvxpy.rel_entr(x, y)."
            )
        return 1.0 if expression.is_convex() else -1.0

    def is_smooth(self, model: Model) -> bool:
        return has_gradient(self._stated(model)[0])

    def charge(self, unrolled: Unrolled, seen: int) -> OnOccupancy:
        model = unrolled.model
        shared = ("stage",) * (not self._per_stage) + ("action",) * self._of_states
        pooling = unrolled.pooling(0, shared)
        pooling = Pooling(pooling.where, (pooling.shape[0], *self._shape(model)))
        return OnOccupancy(
            repr(self),
            pooling,
            self._function(model),
            Tape(*self._stated(model)),
            unrolled.process,
            self._steepness,
        )

    def evaluate(self, usage: Usage) -> float:
        return self.mean([(1.0, usage)])

    def mean(self, usages: Iterable[tuple[float, Usage]]) -> float:
        used = list(usages)
        self.check(model := used[0][1].model)
        occupancy = np.asarray(sum(share * usage.per_pair for share, usage in used))
        if not np.isfinite(occupancy).all():
            raise ModelError(f"The policy may never end, so {self!r} has no value.")
        return self.charge(Unrolled.of(model, 0), 0).value(occupancy)

    def _function(self, model: Model) -> Callable[[Any], Any]:
        return self._f

    def _shape(self, model: Model) -> tuple[int, ...]:
        return (model.n_states,) if self._of_states else (model.n_states, model.n_actions)

    def _stated(self, model: Model) -> tuple[Any, Any]:
        import cvxpy as cp

        check_dense(shape := self._shape(model), f"the argument of {self!r}", "Use of_states=True.")
        variable = cp.Variable(shape, nonneg=True)
        expression = self._function(model)(variable)
        if not isinstance(expression, cp.Expression) or expression.size != 1:
            given = f"shape {expression.shape}" if np.ndim(expression) else repr(expression)
            raise ModelError(
                f"The function of {self!r} must return a scalar CVXPY expression, not {given}."
            )
        is_unset = any(each.value is None for each in expression.parameters())
        if is_unset or any(each is not variable for each in expression.variables()):
            raise ModelError(f"{self!r} may depend only on its argument, and on known numbers.")
        return expression, variable


class StateEntropy(OccupancyCost):
    """The state occupancy's mass, times the entropy of its normalised form. It is concave.

    Terminal states are never occupied. With ``per_stage``, it is summed over the stages.
    """

    default_name = "state_entropy"
    _steepness = 1.0

    def __init__(self, per_stage: bool = False, *, name: str | None = None) -> None:
        super().__init__(_entropy, per_stage, of_states=True, name=name)


class OccupancyKL(OccupancyCost):
    """The occupancy's mass, times the KL divergence of its normalised form from ``target``'s.

    Parameters
    ----------
    target : (S,) or (S, A), in any units; positive wherever a policy has a choice to make
    """

    default_name = "occupancy_kl"
    _steepness = 1.0

    def __init__(self, target: Any, per_stage: bool = False, *, name: str | None = None) -> None:
        super().__init__(_entropy, per_stage, name=name)
        self._target = own_copy(target, f"The target of {self!r}")
        self._of_states = self._target.ndim == 1

    def _function(self, model: Model) -> Callable[[Any], Any]:
        pairs, what = model.pairs, f"The target of {self!r}"
        target = as_floats(aligned(self._target, what, pairs.states, pairs.actions), what)
        if target.shape != self._shape(model):
            raise ModelError(
                f"{what} has shape {target.shape}. It must be {pairs.shape[-2:-1]} or "
                f"{pairs.shape[-2:]}."
            )
        used = np.zeros(target.shape, bool)
        positions = pairs.positions() // (model.n_actions if self._of_states else 1)
        used.flat[positions % used.size] = True
        wrong = np.argwhere(~np.isfinite(target) | (target < 0) | (used & (target == 0)))
        if wrong.size:
            place = ", ".join(
                axis.describe(index)
                for axis, index in zip((pairs.states, pairs.actions), wrong[0], strict=False)
            )
            raise ModelError(
                f"{what} is {target[tuple(wrong[0])]} at {place}. It must be positive wherever a "
                "run could go; mix in a little of a uniform target."
            )
        surprise = -np.log(target / (target.sum() or 1.0), out=np.zeros(target.shape), where=used)
        return lambda visits: _expected(surprise, visits) - _entropy(visits)


def _entropy(visits: Any) -> Any:
    import cvxpy as cp

    # Against the mean rather than the total, both arguments are of one size, as solvers prefer.
    total = cp.sum(visits)
    return np.log(visits.size) * total - cp.sum(cp.rel_entr(visits, total / visits.size))


def _expected(table: Floats, visits: Any) -> Any:
    import cvxpy as cp

    return cp.sum(cp.multiply(table, visits))
