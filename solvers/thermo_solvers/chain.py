"""Policy evaluation: the one place where (I - discount * P) x = b is solved.

Each method is tried when the one before stalls. Where the chain mixes well: sweeps with the
constant mode taken out, then plain BiCGSTAB. Where it does not: preconditioned BiCGSTAB, then LU.
A chain on a line or a ring goes straight to elimination.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np

from thermo_solvers.backup import Support
from thermo_solvers.dynamics import Dynamics
from thermo_solvers.elimination import BandFactors
from thermo_solvers.kernels import (
    EPSILON,
    Floats,
    Indices,
    in_parallel,
    inner,
    interruptibly,
    kernel,
    largest,
)
from thermo_solvers.krylov import Factors
from thermo_solvers.products import row_add, row_dot
from thermo_solvers.workspace import Workspace

# Sweeps have stalled when three of them leave more than this share of the residual.
STALLED = 0.55
PLAIN_KRYLOV_STEPS, KRYLOV_STEPS = 30, 60
# LU takes about width ** 3 operations; beyond this width BiCGSTAB is simply given longer.
WIDEST_FOR_LU = 2500
MOST_REFINEMENTS = 40
# With fewer entries than this, renumbering costs less than calls into SciPy.
SMALL_CHAIN = 20_000
LARGE_CHAIN = 200_000  # states, past which one solve may take seconds
# Without the symmetric mode, SuperLU undoes this ordering, and can take a hundred times as long.
SUPERLU = {
    "permc_spec": "MMD_AT_PLUS_A",
    "diag_pivot_thresh": 0.0,
    "relax": 1,
    "panel_size": 4,
    "options": {"SymmetricMode": True},
}
# A chain's rows are merged into a dense table once they hold this many times its entries.
WORTH_MERGING = 8


class OrderedChain:
    """A slowly mixing chain. Vectors and policy are in the workspace's order."""

    def __init__(self, workspace: Workspace, policy: Support, discount: float) -> None:
        self._ordering = ordering = workspace.ordering()
        self._policy, self._discount = policy, discount
        self._lu: Any = None
        self._band: BandFactors | None = None
        if ordering.is_banded:
            self._band = BandFactors(policy.rows, policy.weights, discount, ordering.reach)
        else:
            self._factors = Factors(workspace.pattern, policy, discount)

    def approximate(self, rhs: Floats, reduction: float, transposed: bool = False) -> Floats:
        if self._band:
            return self._band.solve(rhs, transposed)
        # Below 1e-8, the recurrences drift.
        job = partial(self._iterate, rhs, max(reduction, 1e-8), transposed)
        return interruptibly(job) if len(rhs) > LARGE_CHAIN else job()

    def _iterate(self, rhs: Floats, reduction: float, transposed: bool) -> Floats:
        if self._lu is None:
            size = largest(rhs) or 1.0  # inner products must not underflow
            for limit in (KRYLOV_STEPS, 20 * KRYLOV_STEPS):
                solution, remains = self._factors.solve(rhs / size, reduction, transposed, limit)
                if remains <= max(reduction, 0.1) or not rhs.any():
                    return solution * size
                if self._ordering.width <= WIDEST_FOR_LU:
                    break
            else:
                return solution * size if remains < 1 else rhs
            self._lu = self._factorise()
        return np.asarray(self._lu.solve(rhs, "T" if transposed else "N"))

    def _factorise(self) -> Any:
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        matrix = self._ordering.dynamics.under(self._policy.dense(len(self._ordering.pairs)))
        # The nudge keeps pivots positive when the chance of ending is lost in rounding.
        system = (1 + 4 * EPSILON) * eye_array(matrix.shape[0]) - self._discount * matrix
        return splu(system.tocsc(), **SUPERLU)


class Chain:
    """The chain of a policy, given as a `Support` or as a probability for each pair."""

    def __init__(self, workspace: Workspace, policy: Support | Floats, discount: float) -> None:
        self._workspace, self._discount = workspace, discount
        if not isinstance(policy, Support):
            policy = Support(workspace.dynamics, policy)
        if policy.pairs is None and not policy.rows.has_runs:  # long rows are as quick in place
            used = policy.weights > 0
            if 2 * np.count_nonzero(used) <= len(used):
                policy = Support.on(policy.rows, policy.weights, used)
        self._policy = policy

    def step(self, vector: Floats, transposed: bool = False) -> Floats:
        """``discount * P @ vector``, or the same with the transpose of P."""
        rows, size = self._moves.rows, len(vector)
        shared = *rows.for_products, self._moves.weights, self._discount, vector
        if not transposed:
            result = np.empty(size)
            in_parallel(_pull, size, len(rows.data), *shared, result)
            return result
        # Always two halves, so that rounding does not depend on the number of threads.
        halves = np.zeros((2, size))
        in_parallel(_push, 2, len(rows.data), *shared, halves)
        return np.asarray(halves[0] + halves[1])

    def solve(
        self, rhs: Floats, transposed: bool = False, precision: float = 1e-14,
        start: Floats | None = None,
    ) -> Floats:  # fmt: skip
        """Refine until the residual is ``precision`` times the solution, or no longer falls."""
        best = solution = rhs if start is None else start
        least, failures = np.inf, 0
        for _ in range(MOST_REFINEMENTS):
            residual = rhs + self.step(solution, transposed) - solution
            size, goal = largest(residual), precision * largest(solution)
            failures = 0 if size < least / 2 else failures + 1
            if size < least:
                best, least = solution, size
            if not size > goal or failures > 2:
                break
            solution = solution + self.approximate(residual, goal / size / 4, transposed)
        return best

    def approximate(self, rhs: Floats, reduction: float, transposed: bool = False) -> Floats:
        """A solution that leaves about ``reduction`` times the residual of zero."""
        workspace = self._workspace
        if not workspace.is_slow(self._discount):
            if (solution := self.without_order(rhs, reduction, transposed)) is not None:
                return solution
            workspace.found_slow()
        states, rank = workspace.ordering().states, workspace.ordering().rank
        return self._ordered.approximate(rhs[states], min(reduction, 0.1), transposed)[rank]

    def without_order(
        self, rhs: Floats, reduction: float, transposed: bool = False
    ) -> Floats | None:
        """The methods for a chain that mixes well. None if they stall."""
        solution = self._by_sweeps(rhs, reduction, transposed)
        if solution is None and len(self._policy.rows.data) > SMALL_CHAIN:
            return self._by_plain_krylov(rhs, reduction, transposed)
        return solution

    def _by_sweeps(self, rhs: Floats, reduction: float, transposed: bool) -> Floats | None:
        """Sum the Neumann series, solving for the constant mode at each step."""
        is_running = self._policy.rows.running
        running = is_running.astype(float)
        if transposed or not is_running.all():
            leak = running - self.step(running, transposed)
            total_leak = inner(running, leak)
        else:
            leak, total_leak = running * (1 - self._discount), len(rhs) * (1 - self._discount)
        share = 1 / total_leak if total_leak > 0 else 0.0
        solution, residual, sizes = np.zeros(len(rhs)), rhs.copy(), []
        goal = reduction * largest(rhs)
        while True:
            sizes.append(_deflate(solution, residual, running, leak, share))
            if sizes[-1] <= goal:
                return solution
            if len(sizes) > 3 and not sizes[-1] < STALLED * sizes[-4]:
                return None
            residual = self.step(residual, transposed)

    def _by_plain_krylov(self, rhs: Floats, reduction: float, transposed: bool) -> Floats | None:
        """Copes with a few slow modes of any shape, as when a rare exit is all that ends a run."""
        from scipy.sparse.linalg import LinearOperator, bicgstab

        shape, size = (len(rhs),) * 2, largest(rhs)
        system = LinearOperator(shape, lambda x: x - self.step(x, transposed), dtype=float)
        with np.errstate(all="ignore"):
            options = {"rtol": min(max(reduction, 1e-6), 0.01), "maxiter": PLAIN_KRYLOV_STEPS}
            solution, failed = bicgstab(system, rhs / size, **options)
        return None if failed else np.asarray(solution * size)

    @cached_property
    def _moves(self) -> Support:
        """With very many actions, one dense row for each state is much less to read."""
        rows, size = self._policy.rows, self._policy.rows.n_states
        if len(rows.data) < max(WORTH_MERGING * size**2, SMALL_CHAIN):
            return self._policy
        table, places = np.zeros((size, size)), np.arange(size + 1, dtype=np.uint32)
        in_parallel(_merge, size, len(rows.data), *rows.for_products, self._policy.weights, table)
        merged = Dynamics(
            places, places * np.uint32(size), np.tile(places[:-1], size), table.ravel()
        )
        return Support(merged, np.ones(size))

    @cached_property
    def _ordered(self) -> OrderedChain:
        ordering = self._workspace.ordering()
        policy = ordering.on_pairs(self._policy.dense(len(ordering.pairs)))
        return OrderedChain(self._workspace, Support(ordering.dynamics, policy), self._discount)


@kernel
def _pull(
    start: int, stop: int, first: Indices, indptr: Indices, indices: Indices, data: Floats,
    weights: Floats, discount: float, vector: Floats, result: Floats,
) -> None:  # fmt: skip
    for state in range(start, stop):
        total = 0.0
        for pair in range(first[state], first[state + 1]):
            if weights[pair]:
                total += weights[pair] * row_dot(indptr, indices, data, pair, vector)
        result[state] = discount * total


@kernel
def _push(
    start: int, stop: int, first: Indices, indptr: Indices, indices: Indices, data: Floats,
    weights: Floats, discount: float, vector: Floats, halves: Floats,
) -> None:  # fmt: skip
    for half in range(start, stop):
        result = halves[half]
        for state in range(len(vector) * half // 2, len(vector) * (half + 1) // 2):
            for pair in range(first[state], first[state + 1]):
                if weights[pair]:
                    mass = discount * weights[pair] * vector[state]
                    row_add(indptr, indices, data, pair, mass, result)


@kernel
def _merge(
    start: int, stop: int, first: Indices, indptr: Indices, indices: Indices, data: Floats,
    weights: Floats, table: Floats,
) -> None:  # fmt: skip
    for state in range(start, stop):
        row = table[state]
        for pair in range(first[state], first[state + 1]):
            if weights[pair]:
                row_add(indptr, indices, data, pair, weights[pair], row)


@kernel
def _deflate(
    solution: Floats, residual: Floats, running: Floats, leak: Floats, share: float
) -> float:
    """Add the constant that makes the residual sum to zero, then add the residual."""
    shift = share * inner(running, residual)
    for state in range(len(solution)):
        residual[state] -= shift * leak[state]
        solution[state] += shift * running[state] + residual[state]
    return largest(residual)
