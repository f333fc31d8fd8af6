"""Limited-memory BFGS around a plain step that is known to descend, at least if it is short."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.kernels import Floats, add_into, inner, kernel

Found = TypeVar("Found")

MEMORY, MOST_REMEMBERED = 30, 2_000_000  # steps, and numbers over all of them
PATIENCE = 12  # steps without progress, before giving up


@dataclass(frozen=True, eq=False)
class Point(Generic[Found]):
    """The plain step is ``-scaling * gradient``. ``size`` sets the rounding in ``value``."""

    at: Floats
    value: float
    size: float
    gradient: Floats
    scaling: Floats
    residual: float
    found: Found


def minimise(
    evaluate: Callable[[Floats], Point[Found] | None], point: Point[Found], tolerance: float,
    most_steps: int, accuracy: Accuracy, least_gain: float = 0.0, reach: float = np.inf,
) -> Point[Found]:  # fmt: skip
    """Until the residual is within tolerance, or the value no longer falls by ``least_gain``.

    ``evaluate`` gives None outside its domain.
    """
    depth = min(MEMORY, max(MOST_REMEMBERED // max(len(point.at), 1), 4))
    moves, changes = np.empty((2, depth, len(point.at)))
    count, stretch, idle, record = 0, 1.0, 0, (point.value, point.residual)
    for _ in range(most_steps):
        if point.residual <= tolerance or idle >= PATIENCE or accuracy.expired:
            break
        direction = stretch * _direction(point.gradient, point.scaling, moves, changes, count)
        better = _search(evaluate, point, direction.clip(-reach, reach), 4)
        if better is None:
            count, stretch = 0, 1.0
            better = _search(
                evaluate, point, (-point.scaling * point.gradient).clip(-reach, reach), 14
            )
            if better is None:
                break
        move, change = better.at - point.at, better.gradient - point.gradient
        if inner(move, change) > 1e-300:
            moves[count % depth], changes[count % depth] = move, change
            count, stretch = count + 1, 1.0
        else:  # on a plateau or near a saddle, longer steps get away sooner
            stretch = min(2 * stretch, 1e6)
        point, idle = better, idle + 1
        gain = record[0] - point.value
        if gain > max(least_gain, 1e-13 * point.size) or (
            not least_gain and point.residual < record[1] / 2
        ):
            idle, record = 0, (point.value, point.residual)
    return point


def _search(
    evaluate: Callable[[Floats], Point[Found] | None], point: Point[Found], direction: Floats,
    tries: int,
) -> Point[Found] | None:  # fmt: skip
    for attempt in range(tries):
        trial = evaluate(point.at + 0.3**attempt * direction)
        if trial is not None and trial.value <= point.value + 1e-14 * point.size:
            return trial
    return None


@kernel
def _direction(
    gradient: Floats, scaling: Floats, moves: Floats, changes: Floats, count: int
) -> Floats:
    depth, result = len(moves), -gradient
    shares, curvatures = np.empty(depth), np.empty(depth)
    for age in range(min(count, depth)):
        slot = (count - 1 - age) % depth
        curvatures[slot] = inner(moves[slot], changes[slot])
        shares[slot] = inner(moves[slot], result) / curvatures[slot]
        add_into(result, -shares[slot], changes[slot])
    factor = 1.0
    if count:
        slot = (count - 1) % depth
        factor = curvatures[slot] / inner(changes[slot] * scaling, changes[slot])
    result = factor * scaling * result
    for age in range(min(count, depth) - 1, -1, -1):
        slot = (count - 1 - age) % depth
        add_into(
            result, shares[slot] - inner(changes[slot], result) / curvatures[slot], moves[slot]
        )
    return result
