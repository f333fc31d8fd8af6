"""Column generation: mix the policies found so far, and let the mix price the next one.

Every functional is convex in the occupancy, so a mix does at least as well as its parts
promise. This needs no smoothness, and proves infeasibility or unboundedness where they hold.
"""

import numpy as np

from thermo_solvers.average import Average
from thermo_solvers.dynamics import normalised
from thermo_solvers.lagrangian import Answer, Column, InfeasibleProgramError, Lagrangian, violations
from thermo_solvers.master import Master, Mix

# Prices are drawn this far towards the best so far, which damps their swings.
SMOOTHING = 0.5
BASE_ROUNDS, ROUNDS_PER_CONSTRAINT = 200, 100
SPARE_ROUNDS = 8
MOST_LINGERING = 14
# A mix may use a loop that none of its policies enters. These shares of a policy that goes
# everywhere open a way in; smaller ones cost less, but make the chain harder to evaluate.
ENTRY_SHARES = 1e-10, 1e-9, 1e-8, 1e-7, 1e-6, 1e-4


class ColumnGeneration:
    def __init__(self, lagrangian: Lagrangian) -> None:
        self._lagrangian, self._master = lagrangian, Master(lagrangian)
        count = len(lagrangian.equality)
        self._rounds = BASE_ROUNDS + ROUNDS_PER_CONSTRAINT * count
        self._allowance = np.zeros(count)
        self._mix: Mix | None = None
        self._loops = 0

    def add(self, column: Column) -> None:
        self._master.add(column)
        self._loops += column.loop is not None
        if column.loop and self._loops <= MOST_LINGERING:
            # A ray's rates miss the entropy of choosing when to leave. A real policy has it.
            process = self._lagrangian.process
            near = column.policy + 0.3**self._loops * process.uniform_policy()
            lingering = normalised(process.first, near)
            self._master.add(self._lagrangian.measure(lingering))

    def find_feasible(self) -> bool:
        """Add columns until some mix meets the constraints. False if that stays undecided."""
        lagrangian, master = self._lagrangian, self._master
        if not master.has_policy:
            master.add(lagrangian.measure(lagrangian.process.default_policy()))
        stride, spare_rounds = 1.0, SPARE_ROUNDS
        for _ in range(self._rounds):
            if (mix := master.least_violation()) is None:
                return False
            self._mix, self._allowance = mix, mix.value * master.tolerances[1:]
            # Violations within tolerance still buy objective, so a few more rounds shrink them.
            spare_rounds -= mix.value <= 0.5
            if mix.value <= 1e-3 or spare_rounds < 0:
                return True
            if lagrangian.accuracy.expired:
                return False
            margin = 0.5 * np.abs(mix.prices) @ master.tolerances[1:]
            column = lagrangian.minimise(mix.prices, objective_weight=0.0)
            if column.bound > margin:
                raise InfeasibleProgramError
            self.add(column)
            if column.loop and lagrangian.best and mix.prices.any():
                # A ray may add nothing new; the objective keeps a step in this direction bounded.
                direction = mix.prices / np.abs(mix.prices / lagrangian.natural).max()
                self.add(
                    column := lagrangian.minimise(lagrangian.best.multipliers + stride * direction)
                )
                stride *= 0.3 if column.loop else 1.5
        return False

    def find_bound(self, ray: Column) -> None:
        """Look for multipliers at which the Lagrangian is bounded, going well past each ray.

        With entropy it is unbounded on the very edge of its domain, where the mix's prices lie.
        """
        lagrangian, push = self._lagrangian, np.zeros(len(self._allowance))
        for round_number in range(60):
            if (mix := self._best_mix()) is None or lagrangian.accuracy.expired:
                return
            rates = np.where(np.abs(ray.totals) > 1e-12 * ray.sizes, ray.totals, 0.0)
            direction = np.sign(rates[1:]) * (violations(rates[1:], lagrangian.equality) > 0)
            if ray.loop and lagrangian.temperatures[0] and rates[0] <= 0 and not direction.any():
                raise ray.loop
            push = push / 2 + direction * lagrangian.natural * 1.5**round_number
            prices = mix.prices + (push if round_number % 2 else mix.prices + push / 1000)
            ray = lagrangian.minimise(np.where(lagrangian.equality, prices, np.maximum(prices, 0)))
            self.add(ray)
            if ray.loop is None:
                return

    def improve(self) -> None:
        """Add columns until the best mix meets the best bound."""
        lagrangian, smoothing = self._lagrangian, SMOOTHING
        for _ in range(self._rounds):
            if (mix := self._best_mix()) is None or lagrangian.accuracy.expired:
                return
            best, tolerance = lagrangian.best, self._master.tolerances[0]
            if smoothing < 1e-10 or (best and mix.value - best.bound <= tolerance / 4):
                return
            centre = best.multipliers if best else mix.prices
            self.add(column := lagrangian.minimise(mix.prices + smoothing * (centre - mix.prices)))
            if not np.isfinite(column.totals).all():
                smoothing = (1 + smoothing) / 2
                continue
            priced = column.totals[0] + mix.prices @ column.totals[1:]
            if column.loop:
                cuts = priced < -1e-12 * (column.sizes[0] + np.abs(mix.prices) @ column.sizes[1:])
            else:
                cuts = priced < mix.value + np.abs(mix.prices) @ self._allowance - tolerance / 16
            smoothing = SMOOTHING if cuts else smoothing / 30

    def answer(self, dual: Column) -> Answer:
        """One policy with the occupancy of the latest mix."""
        lagrangian, process = self._lagrangian, self._lagrangian.process
        if self._mix is None:
            return lagrangian.assess([(1.0, process.default_policy())], dual)
        occupancy = self._master.occupancy(self._mix)
        otherwise = process.default_policy() if dual.loop else dual.policy
        answers = [lagrangian.assess(process.recover(occupancy, otherwise), dual)]
        if self._loops and not answers[0].met:
            everywhere = process.visits(process.uniform_policy()).occupancy
            for share in ENTRY_SHARES:
                opened = (1 - share) * occupancy + share * everywhere
                answers.append(lagrangian.assess(process.recover(opened, otherwise), dual))
        if isinstance(process, Average) and not answers[0].met:
            # Classes that barely touch make one policy's gain too sensitive to evaluate.
            answers.append(lagrangian.assess(list(self._master.blend(self._mix)), dual))
        if dual.loop is None and not answers[0].met:
            answers.append(lagrangian.answer(dual))
        return min(answers, key=lambda answer: answer.shortfall)

    def _best_mix(self) -> Mix | None:
        mix = self._master.least_objective(self._allowance)
        if mix is None:  # on the edge of feasibility, rounding decides
            self._allowance = np.maximum(self._allowance, self._master.tolerances[1:] / 10)
            mix = self._master.least_objective(self._allowance)
        self._mix = mix or self._mix
        return mix
