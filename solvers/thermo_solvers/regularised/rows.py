"""The best choice at every node at once: minimise q . p + cost(p) over each simplex."""

from functools import cached_property

import numpy as np

from thermo_solvers.dynamics import spread, state_sums
from thermo_solvers.functional import Functional
from thermo_solvers.kernels import Floats, Indices, in_parallel, kernel
from thermo_solvers.regularised.steps import NUDGE, coupled_step, separable_step

OVERSHOOT = 0.25  # the slope allowed at the end of a step, as a share of that at its start
MOST_CUTS = 12
MOST_HESSIAN_ENTRIES = 100_000_000  # past this, steps leave out how actions interact


class Rows:
    """Holds a positive policy, and the slope there of all that is curved in ``functional``."""

    def __init__(self, first: Indices, functional: Functional, policy: Floats) -> None:
        self.first, self._functional = first, functional
        self.policy = policy

    @cached_property
    def slope(self) -> Floats:
        return self._slope(self.policy)

    @cached_property
    def _width(self) -> int:
        return int(np.diff(self.first).max(initial=1))

    @cached_property
    def _is_coupled(self) -> bool:
        fits = self._width * len(self.policy) <= MOST_HESSIAN_ENTRIES
        return fits and not all(rows.is_separable for _, rows in self._functional.curved)

    def regrets(self, q: Floats) -> Floats:
        """At each node, a bound on what any other choice would save."""
        return _regrets(self.first, self.policy, self.slope, q)

    def improve(self, q: Floats, aim: float, final_aim: float, most_steps: int) -> Floats:
        """Until no regret is above ``aim``. Gives the regrets."""
        for count in range(most_steps):
            if (regrets := self.regrets(q)).max(initial=0.0) <= aim:
                return regrets
            # Near a kink, steps that overshoot can cycle.
            self._step(q, regrets, min(aim, 100 * final_aim), OVERSHOOT * (count < 4))
        return self.regrets(q)

    def response(self, q: Floats, pushes: list[Floats]) -> list[Floats]:
        """How far the best policy for ``q`` falls, for each unit of a push that is added to it."""
        first, regrets = self.first, self.regrets(q) + 1e-9 * self._functional.heat
        if self._is_coupled:
            nudged = self._nudged_in_turn()
            return [self._coupled(nudged, q, regrets, 0.0, -each) for each in pushes]
        ease = self._separable(q, regrets, 0.0)[1]
        totals = state_sums(first, ease) + 1e-300
        return [
            ease * (each - spread(first, state_sums(first, ease * each) / totals))
            for each in pushes
        ]

    def _slope(self, policy: Floats) -> Floats:
        temperature = self._functional.temperature
        result = temperature * np.log(policy) if temperature else None
        for weight, rows in self._functional.curved:
            part = weight * rows.slope(policy)
            result = part if result is None else result + part
        assert result is not None
        return result

    def _separable(self, q: Floats, regrets: Floats, aim: float) -> tuple[Floats, Floats]:
        nudged, (step, ease) = self._slope(self.policy * (1 - NUDGE)), np.empty((2, len(q)))
        shared = self.first, self.policy, self.slope, nudged, q, regrets, aim, step, ease
        in_parallel(separable_step, len(regrets), 10 * len(q), *shared)
        return step, ease

    def _nudged_in_turn(self) -> Floats:
        places = np.arange(len(self.policy)) - spread(self.first, self.first[:-1])
        result = np.empty((self._width, len(places)))
        for place, row in enumerate(result):
            row[:] = self._slope(self.policy * np.where(places == place, 1 - NUDGE, 1.0))
        return result

    def _coupled(
        self, nudged: Floats, q: Floats, regrets: Floats, aim: float, push: Floats
    ) -> Floats:
        step = np.empty(len(q))
        shared = self.first, self.policy, self.slope, nudged, q, regrets, aim, push, step
        in_parallel(coupled_step, len(regrets), 10 * nudged.size, *shared)
        return step

    def _step(self, q: Floats, regrets: Floats, aim: float, overshoot: float) -> None:
        first, start = self.first, self.policy
        if self._is_coupled:
            step = self._coupled(self._nudged_in_turn(), q, regrets, aim, np.zeros(0))
        else:
            step = self._separable(q, regrets, aim)[0]
        shares = np.ones(len(regrets))
        trial = start + step
        for _ in range(MOST_CUTS):
            slope = self._slope(trial)
            if not _shorten(first, start, step, self.slope, slope, q, aim, overshoot, shares):
                break
            trial = start + spread(first, shares) * step
        else:
            slope = self._slope(trial)
        self.policy, self.slope = trial, slope


@kernel
def _regrets(first: Indices, policy: Floats, slope: Floats, q: Floats) -> Floats:
    result = np.zeros(len(first) - 1)
    for node in range(len(result)):
        least = np.inf
        for pair in range(first[node], first[node + 1]):
            least = min(least, q[pair] + slope[pair])
        for pair in range(first[node], first[node + 1]):
            result[node] += policy[pair] * (q[pair] + slope[pair] - least)
    return result


@kernel
def _shorten(
    first: Indices, policy: Floats, step: Floats, before: Floats, after: Floats, q: Floats,
    aim: float, overshoot: float, shares: Floats,
) -> bool:  # fmt: skip
    """Cut the share of each step that went well past the lowest point on its line."""
    any_cut = False
    for node in range(len(shares)):
        level, falling, rising, drift = 0.0, 0.0, 0.0, 0.0
        for pair in range(first[node], first[node + 1]):
            level += policy[pair] * (q[pair] + before[pair])
            drift += policy[pair] * (after[pair] - before[pair])
        for pair in range(first[node], first[node + 1]):
            falling -= step[pair] * (q[pair] + before[pair] - level)
            rising += step[pair] * (q[pair] + after[pair] - level - drift)
        if rising > overshoot * abs(falling) and rising * shares[node] > 1e-3 * aim:
            shares[node] *= min(max(falling / (abs(falling) + rising), 0.1), 0.9)
            any_cut = True
    return any_cut
