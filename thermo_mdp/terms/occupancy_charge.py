"""A function of the occupancy, as the solvers see it: values, tangents and a conic form."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.terms.differentiation import Tape
from thermo_solvers.information.program import NoGradientError, Pooling
from thermo_solvers.kernels import Floats, Integers, inner
from thermo_solvers.process import Process

# Tangents are taken at an occupancy raised by this share of its mean. Any point gives a valid one,
# and at a state that is hardly visited the true one is too steep to bound anything.
FLOOR = 1e-11


@dataclass(frozen=True, eq=False)
class OnOccupancy:
    """The sum of a function over the first axis of the pooled occupancy."""

    term: str
    pooling: Pooling
    function: Callable[[Any], Any]
    tape: Tape
    process: Process
    steepness: float | None

    @cached_property
    def log_weight(self) -> float:
        """From how far it sags near an even spread of visits, against how far an entropy does."""
        if self.steepness is not None:
            return self.steepness
        table, move = self._probe
        low, middle, high = (self.tape.value(table + share * move) for share in (-1, 0, 1))
        if not np.isfinite(sag := abs(low + high - 2 * middle)):
            return 1.0
        return float(max(sag / (move * move / table).sum(), 1e-3 * abs(middle) / table.sum()))

    @cached_property
    def _probe(self) -> tuple[Floats, Floats]:
        size = len(self.pooling.where)
        table = self.pooling.pool(np.full(size, self.process.rough_mass() / max(size, 1)))[0]
        bare, table = table * self._reached[0], table * self._reached[0] + 1e-100
        if np.isinf(self.tape.value(bare)) and np.isfinite(self.tape.value(table)):
            raise ModelError(
                f"{self.term} is infinite under every policy, as some visits are always zero: to "
                "terminal or unreachable states, or by unavailable actions. Leave those out."
            )
        return table, 0.1 * table * np.random.default_rng(0).uniform(-1, 1, table.shape)

    @cached_property
    def is_trusted(self) -> bool:
        """Whether CVXPY's derivatives of these atoms agree with their values."""
        table, move = self._probe
        value, gradient = self.tape.tangent(table)
        low, high = (self.tape.value(table + share * move) for share in (-1e-4, 1e-4))
        parts = 1e-4 * gradient * move
        room = (
            1e-12 * (abs(value) + self.log_weight * table.sum())
            + 1e-7 * np.abs(parts).sum()
            + abs(low + high - 2 * value)
        )
        return bool(abs((high - low) / 2 - parts.sum()) <= room)

    def value(self, occupancy: Floats) -> float:
        tables = self.pooling.pool(occupancy)
        if not all(map(self.tape.covers, tables)):
            return self.tape.beyond
        if np.isnan(result := sum(map(self.tape.value, tables))):
            result = sum(map(self.tape.value, tables + 1e-300))  # the limit, as of 0 * ln(0)
        if np.isnan(result):
            raise ModelError(f"{self.term} is nan at this occupancy.")
        return float(result)

    def tangent(self, policy: Floats, occupancy: Floats) -> tuple[Floats, float]:
        if not self.is_trusted:
            raise NoGradientError
        tables, result, offset = self.pooling.pool(occupancy), np.zeros(len(occupancy)), 0.0
        tables += (FLOOR * tables.mean() + 1e-100) * self._reached + 1e-100
        for table in tables:
            value, gradient = self.tape.tangent(table)
            offset += value - inner(np.ravel(gradient), table.ravel())
            table[...] = gradient
        self.pooling.add(1.0, tables, result)
        return result, offset

    @cached_property
    def _reached(self) -> Floats:
        return np.minimum(self.pooling.pool(self.process.support().astype(float)), 1.0)

    def conic(self, mass: Any, pairs: Integers, scale: float, links: list[Any]) -> Any:
        """``scale`` times the value, where ``mass`` is ``scale`` times these pairs' occupancy.

        Constraints that it needs are added to ``links``.
        """
        import cvxpy as cp
        from cvxpy.atoms.affine.wraps import nonneg_wrap
        from scipy.sparse import csr_array

        (stages, *shape), where = self.pooling.shape, self.pooling.where[pairs].astype(np.int64)
        size = int(np.prod(shape))
        entries = np.full(len(pairs), 1 / scale), (where, np.arange(len(pairs)))
        pool, total = csr_array(entries, (stages * size, len(pairs))), 0.0
        for start in range(0, stages * size, size):
            table = cp.reshape(pool[start : start + size] @ mass, tuple(shape), order="C")
            total += cp.sum(_with_named_sums(self.function(nonneg_wrap(table)), links))
        return scale * total


def _with_named_sums(node: Any, links: list[Any], is_spread: bool = False) -> Any:
    """A total that is spread over an array gets a variable, or the program's matrix is dense."""
    import cvxpy as cp
    from cvxpy.atoms.affine.wraps import nonneg_wrap

    if node.is_constant() or not node.args:
        return node
    if is_spread and node.size == 1 and node.is_affine():
        links.append((total := cp.Variable(node.shape)) == node)
        return nonneg_wrap(total) if node.is_nonneg() else total
    return node.copy([_with_named_sums(each, links, node.size > 1) for each in node.args])
