"""The top of a likelihood, and how far each parameter can move from it.

A parameter is its unit times sinh of a coordinate: like a logarithm, but able to change sign.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thermo_mdp.programs.likelihood import Likelihood
from thermo_solvers.kernels import Floats

STEP = 1e-4  # of a coordinate, for differences
FARTHEST = 1e4  # times the size of the start, or of the best guess
RIDGE, FLAT = 2e-4, 1e-6
VAGUE = 20.0  # a standard error, in coordinates
MOST_CLIMBS = 5


class Finding(NamedTuple):
    standard_error: float
    interval: tuple[float, float]
    fault: str | None = None


class Surface:
    """The first ``count`` of the values are free."""

    def __init__(self, likelihood: Likelihood, start: Floats, limits: Floats, count: int) -> None:
        self._likelihood, self._limits, self._count = likelihood, limits[:count], count
        self.best = start
        self._higher: Floats | None = None
        for index in range(min(count, len(start) - 1)):
            self._rescale(index)
        sizes = np.where(start != 0, np.abs(start), 1.0)[:count]
        self._climb_in(np.where(self.best[:count] != 0, np.abs(self.best[:count]), sizes), sizes)
        # A parameter near zero is best measured in units of its own uncertainty.
        slopes = self._slopes(likelihood.roots, self._top, list(range(count)))
        errors = self._units * np.cosh(self._top) / (np.linalg.norm(slopes, axis=0) + 1e-100)
        self._climb_in(np.maximum(np.abs(self.best[:count]), np.minimum(errors, sizes)) / 10, sizes)

    def _climb_in(self, units: Floats, sizes: Floats) -> None:
        self._units, self._sizes = units, np.maximum(sizes, np.abs(self.best[: self._count]))
        reach = FARTHEST * self._sizes
        self._box = np.arcsinh(self._limits.T.clip(-reach, reach) / units)
        self._move_to(self._climb(np.arcsinh(self.best[: self._count] / units)))

    def findings(self, level: float) -> list[Finding]:
        """A profile may come upon a higher top, and then all begin again from there."""
        from scipy.special import ndtri

        for _ in range(MOST_CLIMBS):
            top, self._higher = self._top, None
            result = self._findings(float(ndtri((1 + level) / 2)))
            if self._higher is None:
                break
            self._move_to(self._climb(self._higher))
            if self._top is top:
                break
        return result

    def _move_to(self, top: Floats) -> None:
        self._top, self.best = top, self._values(top)
        self._height, self._higher = self._likelihood.log(self.best), None

    def _values(self, point: Floats) -> Floats:
        own = (self._units * np.sinh(point)).clip(*self._limits.T)
        return np.append(own, self.best[self._count :])

    def _rescale(self, index: int) -> None:
        """By tens, until that does harm. Far too cold a program gives the data no chance at all."""
        likelihood, (low, high) = self._likelihood, self._limits[index]
        is_own = np.arange(len(self.best)) == index
        for factor in (0.1, 10.0):
            size = self.best[index]
            for _ in range(12):
                size *= factor
                trials = [
                    np.where(is_own, each, self.best)
                    for each in (size, -size)
                    if low <= each <= high
                ]
                if (trial := max(trials, key=likelihood.log, default=None)) is None:
                    break
                if (rise := likelihood.log(trial) - likelihood.log(self.best)) > 0.1:
                    self.best = trial
                elif rise < -0.1 and not (factor < 1 and likelihood.impossible(trial)):
                    break

    def _slopes(
        self, function: Callable[[Floats], Floats], point: Floats, free: list[int]
    ) -> Floats:
        """Central differences; on one side only at a bound, or where the program fails."""
        centre, columns = function(self._values(point)), []
        for index in free:
            sides = []
            for step in (STEP, -STEP):
                moved = point + step * (np.arange(len(point)) == index)
                if self._box[0, index] <= moved[index] <= self._box[1, index]:
                    sides.append((function(self._values(moved)) - centre) / step)
            sides = [each for each in sides if np.isfinite(each).all()]
            columns.append(np.mean(sides, axis=0) if sides else np.zeros(len(centre)))
        return np.array(columns).reshape(len(free), len(centre)).T

    def _climb(self, point: Floats, held: int | None = None, enough: float = 1e-9) -> Floats:
        """Until a step gains less than ``enough`` in log-likelihood."""
        from scipy.optimize import least_squares

        free = [each for each in range(self._count) if each != held]
        point = np.asarray(point.clip(*self._box))
        residuals = self._likelihood.residuals

        def whole(shift: Floats) -> Floats:
            moved = point.copy()
            moved[free] += shift - 1  # the first trust region is as wide as the start is long
            return moved

        size = (residuals(self._values(point)) ** 2).sum() / 2
        if not free or not size < np.inf:
            return point
        low, high = self._box[:, free] - point[free] + 1
        if not np.abs(self._slopes(residuals, point, free)).max() > FLAT:
            return point
        with np.errstate(all="ignore"):
            found = least_squares(
                lambda shift: residuals(self._values(whole(shift))),
                np.ones(len(free)),
                lambda shift: self._slopes(residuals, whole(shift), free),
                (low, high),
                ftol=max(enough / (size + 1), 1e-15),
                xtol=1e-8,
                max_nfev=100,
            )
        return whole(found.x) if found.cost <= size else point

    def _findings(self, quantile: float) -> list[Finding]:
        if not self._count:
            return []
        slopes = self._slopes(self._likelihood.roots, self._top, list(range(self._count)))
        lengths = np.linalg.norm(slopes, axis=0)
        is_flat = lengths < FLAT * np.sqrt(self._likelihood.counts.sum())
        scaled = slopes / np.where(is_flat, np.inf, lengths)
        squares, axes = np.linalg.eigh(scaled.T @ scaled + np.diag(is_flat))
        is_null = squares < RIDGE**2
        is_tied = (axes[:, is_null] ** 2).sum(axis=1) > 1e-4
        spreads = (axes[:, ~is_null] / squares[~is_null]) @ axes[:, ~is_null].T
        spreads /= np.outer(*[np.where(is_flat, 1.0, lengths)] * 2)
        result = []
        for index in range(self._count):
            error = np.inf if is_flat[index] or is_tied[index] else spreads[index, index] ** 0.5
            along = axes[:, is_null] @ axes[index, is_null] / lengths.clip(FLAT)
            along = along if is_tied[index] else spreads[index]
            ends = [
                self._end(index, side * along / along[index], error, quantile) for side in (-1, 1)
            ]
            interval, cause = (ends[0][0], ends[1][0]), None
            least, most = sorted(root for _, root in ends)
            if is_tied[index]:
                cause = "other parameters can make up for a change in it"
            elif most < quantile / 2:
                cause = "the likelihood of these choices hardly depends on it"
            elif not np.isfinite(interval).all() or (least < 0.1 and error > VAGUE):
                cause = "the choices put no limit on its size"
            error *= self._units[index] * float(np.cosh(self._top[index]))
            result.append(Finding(np.inf if cause else float(error), interval, cause))
        return result

    def _end(self, index: int, along: Floats, error: float, quantile: float) -> tuple[float, float]:
        """Where sqrt(2 x the profile's fall) reaches the quantile, or values end; and that root."""
        side = int(along[index] > 0)
        room = abs(self._box[side, index] - self._top[index])
        inside, outside, point = (0.0, 0.0), None, self._top
        distance = min(quantile * error, 1.0, room)
        for _ in range(40):
            guess = point + (distance - inside[0]) * along
            plain = np.where(np.arange(len(point)) == index, guess, point)
            guess = max(plain, guess.clip(*self._box), key=self._log)
            trial = self._climb(guess, index, 1e-4)
            if (fall := self._height - self._log(trial)) < -1e-2:
                self._higher = trial
            root = float(np.sqrt(2 * max(fall, 0.0)))
            if abs(root - quantile) < 1e-3:
                break
            if root < quantile:
                inside, point = (distance, root), trial
            else:
                outside = distance, root
            if outside is None and distance >= room:
                return float(self._limits[index, side]), root
            if outside is None:
                distance = min(
                    distance * min(1.01 * quantile / max(root, 1e-9), 4), distance + 2, room
                )
                continue
            if outside[0] - inside[0] < 1e-5 * min(outside[0], 1.0) + 1e-12:
                # The edge of the values that give a program. A far one is only an overflow.
                trial, root = point, inside[1]
                if (
                    outside[1] == np.inf
                    and abs(self._values(point)[index]) > 100 * self._sizes[index]
                ):
                    return float(self._limits[index, side]), root
                break
            share = (
                (quantile - inside[1]) / (outside[1] - inside[1])
                if outside[1] < 10 * quantile
                else 0.5
            )
            distance = inside[0] + min(max(share, 0.02), 0.98) * (outside[0] - inside[0])
        return float(self._values(trial)[index]), root

    def _log(self, point: Floats) -> float:
        return self._likelihood.log(self._values(point))
