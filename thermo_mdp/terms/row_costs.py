"""NumPy functions of each state's probabilities, on the pairs that a solver works with."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from thermo_mdp.arrays import check_dense
from thermo_mdp.errors import ModelError
from thermo_mdp.policies.pairs import Pairs
from thermo_mdp.terms.callbacks import TINY, Callback
from thermo_solvers.dynamics import normalised, owners, pairs_of, spread, state_sums, uniform
from thermo_solvers.kernels import EPSILON, Floats, Indices, Integers
from thermo_solvers.minima import cheapest

SAMPLED_PAIRS = 1500
STEEPEST = 1e150
LEAST = 1e-100  # a probability of zero has the slope of this one


@dataclass(frozen=True, eq=False)
class Rows(ABC):
    """``sign`` times the callbacks, which makes a convex cost. See `thermo_solvers`' `RowCost`."""

    term: str
    sign: float
    is_claimed: bool  # whether the callbacks are a user's own
    function: Callback
    derivative: Callback | None
    cvxpy: Callback | None
    pairs: Pairs  # the model's
    origin: Integers  # each pair's place among those
    first: Indices

    @property
    def is_separable(self) -> bool:
        return True

    @property
    def stiffness(self) -> Floats | None:
        return None

    @cached_property
    def centre(self) -> Floats:
        return uniform(self.first)

    @abstractmethod
    def _value(self, policy: Floats) -> Floats: ...

    @abstractmethod
    def _slope(self, derivative: Callback, policy: Floats) -> Floats: ...

    @abstractmethod
    def _conic(self, cvxpy: Callback, mass: Any, pairs: Integers) -> tuple[Any, list[Any]]: ...

    def value(self, policy: Floats) -> Floats:
        result = self.sign * self._value(policy)
        if not result.min(initial=0.0) > -np.inf:
            node = int((result > -np.inf).argmin())
            raise self.function.fault(self.sign * result[node], self.describe(node, policy))
        return result

    def slope(self, policy: Floats) -> Floats:
        assert self.derivative is not None
        result = self._slope(self.derivative, policy)
        result = result if self.sign > 0 else -result
        if np.abs(result.sum()) < STEEPEST:
            return result
        if not result.min() > -np.inf:
            pair = int((result > -np.inf).argmin())
            node = int(np.searchsorted(self.first, pair, side="right")) - 1
            raise self.derivative.fault(self.sign * result[pair], self.describe(node, policy))
        return np.minimum(result, STEEPEST)  # an overflow only means that a step went too far

    def conic(self, mass: Any, pairs: Integers) -> tuple[Any, list[Any]]:
        if self.cvxpy is None:
            raise ModelError(
                f"{self.term} has no cvxpy= form. One is needed if any term has no derivative or "
                "is not smooth, beside an information ratio, and with a solver's method=."
            )
        return self._conic(self.cvxpy, mass, pairs)

    def taken(self, places: Integers, first: Indices) -> Self:
        return replace(self, origin=self.origin[places], first=first)

    def describe(self, node: int, policy: Floats) -> str:
        own = slice(*self.first[node : node + 2])
        where = np.searchsorted(self.pairs.first, self.origin[own.start], side="right") - 1
        chances = np.array2string(policy[own], precision=3, threshold=8, separator=", ")
        return f"in {self.pairs.describe_node(int(where))}, at the probabilities {chances}"

    @cached_property
    def sample(self) -> Self:
        """Some nodes, spread evenly; on a small model, each of them several times."""
        counts = np.diff(self.first).astype(np.int64)
        if not len(nodes := np.flatnonzero(counts)):
            return self
        wanted = max(SAMPLED_PAIRS * len(nodes) // len(self.origin), 8)
        nodes = nodes[np.linspace(0, len(nodes), wanted, endpoint=False).astype(int)]
        return self.taken(*pairs_of(self.first, nodes))

    def random_policy(self, rng: np.random.Generator, sharpness: float = 1.0) -> Floats:
        """At an infinite sharpness it is nearly sure. Nodes where it overflows get the centre."""
        mass = rng.random(len(self.origin)) + 1e-3
        if sharpness == np.inf:
            mass = cheapest(self.first, mass) + 1e-3 * self.centre
        elif sharpness != 1:
            mass **= sharpness
        policy = normalised(self.first, mass)
        if self.centre.min(initial=1.0) > 0.01:
            return policy
        return np.where(spread(self.first, self.value(policy) < 1e100), policy, self.centre)

    @cached_property
    def curvature(self) -> float:
        """From how far the cost sags near its centre, against how far the entropy does."""
        from scipy.special import entr

        own, rng = self.sample, np.random.default_rng(0)
        masses = own.centre * rng.uniform(0.3, 1, (2, len(own.origin)))
        one, other = (normalised(own.first, each) for each in masses)
        points, weights = (one, other, (one + other) / 2), np.array([1, 1, -2])
        values = np.array([own.value(each) for each in points])
        if not np.isfinite(values).all():
            which, node = np.argwhere(~np.isfinite(values))[0]
            raise self.function.fault(self.sign * np.inf, own.describe(node, points[which]))
        entropies = -weights @ [entr(each).sum() for each in points]
        sag = (weights @ values).sum() / entropies if entropies > 1e-9 else 0.0
        return float(max(sag, 1e-3 * np.abs(values).sum() / max(values.size, 1))) or 1.0

    def _totals(self, pairs: Integers) -> tuple[Integers, Integers, Any]:
        """The nodes of these pairs, each pair's place among them, and the matrix that sums them."""
        from scipy.sparse import csr_array

        nodes, owner = np.unique(owners(self.first)[pairs], return_inverse=True)
        return nodes, owner, csr_array((np.ones(len(pairs)), (owner, np.arange(len(pairs)))))


@dataclass(frozen=True, eq=False)
class Divergence(Rows):
    """The sum of prior * f(policy / prior), also over the actions that are not available."""

    prior: Floats  # on the model's pairs

    @cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        """The prior and its inverse. A zero prior forbids its pair by other means."""
        own = self.prior[self.origin]
        return own, 1 / np.where(own > 0, own, np.inf)

    @cached_property
    def _unused(self) -> Floats:
        """What the prior's mass on other actions costs, at each node."""
        rest = (1 - state_sums(self.first, self._weights[0])) * (np.diff(self.first) > 0)
        if not (rest > 1e-12).any():
            return np.zeros(len(rest))
        return np.where(rest > 1e-12, self.function.limits((1,), lambda: np.zeros(1)), 0.0) * rest

    @cached_property
    def centre(self) -> Floats:
        return normalised(self.first, self._weights[0] + TINY, self._weights[0])

    def _ratios(self, policy: Floats) -> Floats:
        prior, inverse = self._weights
        return policy * inverse if self._is_whole else np.where(prior > 0, policy * inverse, 1.0)

    @cached_property
    def _is_whole(self) -> bool:
        return bool(self._weights[0].all())

    def _value(self, policy: Floats) -> Floats:
        each = self.function.limits(policy.shape, lambda: self._ratios(policy))
        return state_sums(self.first, self._weights[0] * each) + self._unused

    def _slope(self, derivative: Callback, policy: Floats) -> Floats:
        return derivative.numbers(policy.shape, np.maximum(self._ratios(policy), LEAST))

    def _conic(self, cvxpy: Callback, mass: Any, pairs: Integers) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        nodes, owner, totals = self._totals(pairs)
        prior, visits = self._weights[0], cp.Variable(len(nodes))
        # Pairs that are left out are never taken.
        left = np.maximum(state_sums(self.first, prior)[nodes] - totals @ prior[pairs], 0.0)
        rest = self._unused[nodes]
        if (left > 1e-12).any():
            rest = rest + left * self.function.limits((1,), lambda: np.zeros(1))
        total, links = cvxpy.convex(self.sign, mass, cp.multiply(prior[pairs], visits[owner]))
        return total + self.sign * rest @ visits, [*links, visits == totals @ mass]


@dataclass(frozen=True, eq=False)
class Tables(Rows):
    """Functions of (rows, states): a row of A probabilities for each state that decides."""

    @cached_property
    def _layout(self) -> tuple[Integers, Integers, Integers | None]:
        """The nodes that decide, their states, and each pair's place in the flattened rows."""
        counts, width = np.diff(self.first), self.pairs.actions.size
        nodes = np.flatnonzero(counts)
        check_dense((len(nodes), width), f"the rows of {self.term}", "Use an FDivergence.")
        own = np.searchsorted(self.pairs.first, self.origin[self.first[nodes]], side="right") - 1
        states = own % self.pairs.states.size
        states.flags.writeable = False
        if len(nodes) * width == len(self.origin):
            return nodes, states, None
        rows = np.repeat(np.arange(len(nodes)), counts[nodes])
        return nodes, states, rows * width + self.pairs.choices[self.origin]

    def _rows(self, policy: Floats, fill: float) -> Floats:
        nodes, _, places = self._layout
        if places is None:
            return policy.reshape(len(nodes), self.pairs.actions.size).copy()
        rows = np.full((len(nodes), self.pairs.actions.size), fill)
        rows.reshape(-1)[places] = policy
        return rows

    def _value(self, policy: Floats) -> Floats:
        (nodes, states, _), result = self._layout, np.zeros(len(self.first) - 1)
        result[nodes] = self.function.limits(nodes.shape, lambda: self._rows(policy, 0.0), states)
        return result

    def _slope(self, derivative: Callback, policy: Floats) -> Floats:
        (_, states, places), rows = self._layout, self._rows(policy.clip(LEAST, 1 - EPSILON), TINY)
        result = derivative.numbers(rows.shape, rows, states).ravel()
        return result if places is None else result[places]

    @cached_property
    def is_separable(self) -> bool:
        """Only the solver's speed rests on this."""
        own, rng = self.sample, np.random.default_rng(0)
        policy, moved = own.random_policy(rng, 3), rng.random(len(own.origin)) < 0.5
        return bool((own.slope(policy) == own.slope(policy * (1 - 0.1 * moved)))[~moved].all())

    def _conic(self, cvxpy: Callback, mass: Any, pairs: Integers) -> tuple[Any, list[Any]]:
        import cvxpy as cp
        from scipy.sparse import csr_array

        (nodes, owner, _), width = self._totals(pairs), self.pairs.actions.size
        states = self._layout[1][np.searchsorted(self._layout[0], nodes)]
        places = owner * width + self.pairs.choices[self.origin[pairs]]
        entries = np.ones(len(pairs)), (places, np.arange(len(pairs)))
        scatter = csr_array(entries, (len(nodes) * width, len(pairs)))
        return cvxpy.convex(self.sign, cp.reshape(scatter @ mass, (-1, width), order="C"), states)


class ChiSquares(Divergence):
    """With f = (t - 1)^2."""

    @property
    def stiffness(self) -> Floats | None:
        prior, inverse = self._weights
        # A step would leave too few digits for a pair whose prior is much smaller than that.
        return inverse if prior.min(initial=1.0) > 1e-9 else None


class Squares(Tables):
    """The sum of squares of each row, less 1."""

    @property
    def stiffness(self) -> Floats:
        return np.ones(len(self.origin))
