"""Regularised policy iteration.

For values V and a policy p, the backup T_p V exceeds the best one by at most p's regret. So the
residual T_p V - V bounds the policy's value from above, and less the regret it bounds the optimum
from below. Under first exit, each step is made cheaper by a small margin, which leaves V below its
own backup, and so below the value of every policy that ends.
"""

from dataclasses import replace

import numpy as np

from thermo_solvers.accuracy import Accuracy, Solution
from thermo_solvers.average import Average
from thermo_solvers.dynamics import normalised, spread, state_sums
from thermo_solvers.finite import FiniteHorizon
from thermo_solvers.first_exit import FirstExit
from thermo_solvers.functional import Functional
from thermo_solvers.kernels import EPSILON, Floats, inner, largest
from thermo_solvers.long_run import LongRun
from thermo_solvers.loops import FreeTrapError, UnboundedLoopError
from thermo_solvers.process import SMALL_MODEL, Process
from thermo_solvers.refinement import optimise
from thermo_solvers.regularised.quadratic import Quadratic
from thermo_solvers.regularised.rows import Rows

MOST_ROUNDS, PATIENCE, ROW_STEPS = 500, 25, 8
LONGEST_RUN = 1e5  # steps; a policy that lasts longer may be heading for a loop that pays


def minimise(
    process: Process, functional: Functional, accuracy: Accuracy, values: Floats | None = None,
    policy: Floats | None = None,
) -> Solution:  # fmt: skip
    """Any functional, without its constant. ``values`` and ``policy`` are where to start."""
    if not functional.curved:
        return optimise(process, functional.cost, functional.temperature, accuracy, values)

    def solve(cost: Floats, _: float, own: Accuracy, start: Floats | None) -> Solution:
        return _iterate(process, replace(functional, cost=cost), own, start, policy)

    return optimise(process, functional.cost, functional.heat, accuracy, values, solve)


def _iterate(
    process: Process, functional: Functional, accuracy: Accuracy, values: Floats | None,
    policy: Floats | None,
) -> Solution:  # fmt: skip
    if isinstance(process, FirstExit) and not process.sure_to_end[0].all():
        return _with_traps(process, functional, accuracy)
    quadratic = Quadratic.of(functional)
    if quadratic and isinstance(process, FiniteHorizon):
        return quadratic.induct(process, functional.cost, accuracy)
    if values is None or policy is None or not _is_tame(functional, policy):
        values, policy = _start(process, functional, accuracy)
    # A small chance for each action lets those that were dropped come back in a few steps.
    policy = np.where(policy > 0, policy, 1e-12 * functional.centre(process.first))
    iteration = _Iteration(process, functional, accuracy, values, policy, quadratic)
    best, idle, least = iteration.round(0), 0, np.inf
    for _ in range(MOST_ROUNDS):
        if best.gap <= iteration.aim(best.tolerance) or accuracy.expired or idle > PATIENCE:
            break
        if not iteration.evaluate():
            break
        found = iteration.round(ROW_STEPS)
        idle = 0 if iteration.residual < 0.9 * least or iteration.is_moving else idle + 1
        least = min(least, iteration.residual)
        best = found if found.gap <= best.gap and found.value < np.inf else best
    if isinstance(process, FirstExit) and best.gap == np.inf:
        _check_loops(process, functional, best.policy)
    return best if quadratic else replace(best, policy=_without_traces(process, functional, best))


class _Iteration:
    def __init__(
        self, process: Process, functional: Functional, accuracy: Accuracy, values: Floats,
        policy: Floats, quadratic: Quadratic | None,
    ) -> None:  # fmt: skip
        self._process, self._functional, self._accuracy = process, functional, accuracy
        self._rows = Rows(process.first, functional, normalised(process.first, policy))
        self._quadratic = quadratic
        self._running = process.first[1:] > process.first[:-1]
        self._values = np.where(np.isfinite(values) & self._running, values, 0.0)
        self._can_loop, self._step_aim = isinstance(process, FirstExit), 0.0
        self._least_aim, self.is_moving = 1e-13 * functional.heat, True

    def aim(self, tolerance: float) -> float:
        """On a small model, going well past a default tolerance costs little."""
        is_small = len(self._functional.cost) < SMALL_MODEL / 10 and not self._accuracy.absolute
        return max(tolerance / 100, min(tolerance, self._least_gap)) if is_small else tolerance

    def round(self, row_steps: int) -> Solution:
        """Improve the policy for the present values, and see what both are worth."""
        process, rows, values, first = self._process, self._rows, self._values, self._process.first
        q = self._functional.cost + process.lookahead(values)
        q -= spread(first, values)
        self._excess, regrets = self._choose(q, row_steps)
        upper = float(self._excess.max(where=self._running, initial=-np.inf))
        lower = float((self._excess - regrets).min(where=self._running, initial=np.inf))
        self.residual = max(upper, 0.0) - min(lower, 0.0) if self._can_loop else upper - lower
        magnitude = (
            largest(values) + largest(rows.policy * self._functional.cost) + self._functional.heat
        )
        rounding = 8 * EPSILON * magnitude
        self._least_aim = 2 * rounding
        reach = self._reach = process.duration(rows.policy)
        if not reach < np.inf:
            self._least_gap = 0.0
            return Solution(values, rows.policy, np.inf, np.inf, 0.0)
        if isinstance(process, Average):
            value, width = (upper + lower) / 2, upper - lower
            scale = abs(value)
        else:
            upper, lower = max(upper, 0.0), lower if self._can_loop else min(lower, 0.0)
            width = upper - min(lower, 0.0)
            values = values + self._running * reach * (upper + min(lower, 0.0)) / 2
            starts = values[: len(process.initial)]
            value, scale = inner(process.initial, starts), inner(process.initial, np.abs(starts))
        gap, self._least_gap = reach * (width + rounding), 16 * reach * rounding
        tolerance = self._accuracy.tolerance(scale, reach * rounding, magnitude)
        self._step_aim = max(self.aim(tolerance), self._least_gap) / reach
        if (self._can_loop and lower < rounding) or not gap < np.inf:
            gap = np.inf
        return Solution(values, rows.policy, value, gap, tolerance)

    def _choose(self, q: Floats, row_steps: int) -> tuple[Floats, Floats | float]:
        """Each node's total under its new choice, and the most that another could save."""
        rows, first = self._rows, self._process.first
        if self._quadratic and (row_steps or not self._can_loop):
            rows.policy = q
            return self._quadratic.minima(first, q), 0.0
        regrets = rows.regrets(q)
        if row_steps:
            final = max(self._step_aim / 4, self._least_aim)
            regrets = rows.improve(q, max(0.03 * regrets.max(), final), final, row_steps)
        own = replace(self._functional, cost=q).per_pair(rows.policy)
        return state_sums(first, rows.policy * own), regrets

    def evaluate(self) -> bool:
        """Move the values to about the policy's own. False if that cannot be done."""
        process, policy = self._process, self._rows.policy
        if self._can_loop and not self._reach < LONGEST_RUN:
            _check_loops(process, self._functional, policy)
        if not self._reach < np.inf:
            return False
        residual = self._excess - self._can_loop * self._step_aim / 2 * self._running
        if not np.isfinite(change := process.correction(policy, residual)).all():
            return False
        self._values = self._values + change
        self.is_moving = largest(change) > 1e-4 * (largest(self._values) + self._functional.heat)
        return True


def _is_tame(functional: Functional, policy: Floats) -> bool:
    """A policy for other weights may lie far up a steep cost, from where Newton's method crawls."""
    return largest(functional.curved_cost(policy)) < 1e6 * functional.typical()


def _start(process: Process, functional: Functional, accuracy: Accuracy) -> tuple[Floats, Floats]:
    """The optimum for an entropy that agrees with the cost near its centre."""
    centre, heat = functional.centre(process.first), functional.heat
    cost = functional.gradient(centre) - heat * np.log(centre)
    rough = Accuracy(relative=1e-3, deadline=accuracy.deadline)
    try:
        found = process.optimise(cost, heat, rough)
    except UnboundedLoopError as loop:
        _check_loops(process, functional, normalised(process.first, loop.ray, centre))
        return np.zeros(len(process.first) - 1), process.default_policy() + 1e-3 * centre
    # Far above its centre, the cost may be much steeper than that entropy.
    near = np.minimum(found.policy, 10 * centre)
    rest = spread(process.first, 1 + 1e-6 - state_sums(process.first, near))
    return found.values, near + rest * centre


def _check_loops(process: Process, functional: Functional, policy: Floats) -> None:
    """Raise if the policy has a loop that pays, without its rarest actions or its ways out."""
    assert isinstance(process, FirstExit)
    for kept in (policy > 1e-7, process.workspace.graph.end_components()[1]):
        _check_gains(process, functional, normalised(process.first, policy * kept, policy))


def _check_gains(process: FirstExit, functional: Functional, policy: Floats) -> None:
    first = process.first
    long_run = LongRun(process.workspace, policy)
    if not long_run.count:
        return
    with np.errstate(invalid="ignore"):
        cost = state_sums(first, np.where(policy > 0, policy * functional.per_pair(policy), 0.0))
        mass = long_run.stationary(checked=False)
        gains = long_run.class_totals(np.where(mass > 0, mass * cost, 0.0))
    if gains.min() < -1e-7 * functional.typical():
        mass = mass * (long_run.classes == long_run.classes[gains.argmin()])
        raise UnboundedLoopError(int(mass.argmax()), spread(first, mass) * policy, policy)


def _with_traps(process: FirstExit, functional: Functional, accuracy: Accuracy) -> Solution:
    """States that cannot be sure to end have infinite value, if staying there costs something."""
    (can_end, safe), first = process.sure_to_end, process.first
    rows = Rows(first, functional, functional.centre(first))
    rows.improve(functional.cost, aim := 1e-12 * functional.typical(), aim, 60)
    least = functional.gradient(rows.policy)
    least *= np.abs(least) > 1e-10 * functional.typical()
    try:
        process.optimise(np.where(spread(first, can_end), 1.0, least), 0.0, accuracy)
    except UnboundedLoopError as loop:
        _check_loops(process, functional, rows.policy)
        raise FreeTrapError(loop.state) from None
    live = process.restrict(safe)
    found = _iterate(live, functional.taken(np.flatnonzero(safe), live.first), accuracy, None, None)
    policy = np.where(spread(first, can_end), 0.0, rows.policy)
    policy[safe] = found.policy
    value = np.inf if process.initial[~can_end].any() else found.value
    values = np.where(can_end, found.values, np.inf)
    return Solution(values, policy, value, found.gap, found.tolerance)


def _without_traces(process: Process, functional: Functional, found: Solution) -> Floats:
    """Probabilities that are only on their way to zero are set to it, where that costs nothing."""
    first, policy = process.first, found.policy
    if policy.min(initial=1.0) > 1e-8 or found.gap > found.tolerance:
        return policy
    q = functional.cost + process.lookahead(found.values) - spread(first, found.values)
    shaped = replace(functional, cost=q)
    gradient = shaped.gradient(policy)
    before = state_sums(first, policy * gradient)
    is_trace = (policy <= 1e-8) & (gradient - spread(first, before) > 1e-4 * functional.heat)
    clean = normalised(first, policy * ~is_trace, policy)
    with np.errstate(invalid="ignore"):
        after = state_sums(first, clean * shaped.per_pair(clean))
    is_free = after <= before + 4 * EPSILON * (np.abs(before) + functional.heat)
    return np.where(spread(first, is_free), clean, policy)
