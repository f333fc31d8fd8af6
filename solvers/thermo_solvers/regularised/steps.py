"""Newton steps on each node's simplex, with curvature from differences of the slope.

A probability that should fall gets the extra curvature (its slope - the level) / p. So it stays
positive, and vanishes quadratically.
"""

import numpy as np

from thermo_solvers.kernels import EPSILON, Floats, Indices, Integers, inlined, kernel

NUDGE = 1e-6  # of a probability, taken off it for a difference
DAMPING = 0.01  # times the regret: the least curvature
DEEPEST = 1 - 1e-4  # the share of a probability that a coupled step may take


@inlined
def _floor(probability: float, slack: float, aim: float) -> float:
    """Below this a probability no longer matters, and would take longer to come back."""
    return max(min(1e-3 * aim / (abs(slack) + 1e-300), 1e-9, probability), 1e-300)


@kernel
def separable_step(
    start: int, stop: int, first: Indices, policy: Floats, slope: Floats, nudged: Floats,
    q: Floats, regrets: Floats, aim: float, step: Floats, ease: Floats,
) -> None:  # fmt: skip
    """``nudged`` is the slope with all probabilities nudged. ``ease`` gets 1 / curvature."""
    for node in range(start, stop):
        own = range(first[node], first[node + 1])
        if not regrets[node] > aim / 4:
            for pair in own:
                step[pair] = ease[pair] = 0.0
            continue
        # Until the end, ``step`` holds each pair's curvature times its probability.
        least, total, level = np.inf, 0.0, 0.0
        for pair in own:
            least = min(least, q[pair] + slope[pair])
        for pair in own:
            rise = max(slope[pair] - nudged[pair], 2 * EPSILON * abs(slope[pair]))
            step[pair] = rise * (1 / NUDGE) + DAMPING * regrets[node] * policy[pair]
            weight = policy[pair] / step[pair]
            total += weight
            level += weight * (q[pair] + slope[pair] - least)
        level /= total
        # The sum of the steps is convex in the level, and this level is too high.
        for _ in range(40):
            excess, rate, size = 0.0, 0.0, 0.0
            for pair in own:
                slack = q[pair] + slope[pair] - least - level
                inverse = 1 / (step[pair] + max(slack, 0.0))
                ease[pair] = policy[pair] * inverse
                excess -= ease[pair] * slack
                size += ease[pair] * abs(slack)
                rate += ease[pair] * step[pair] * inverse
            level -= excess / rate
            if excess <= 0.02 * size:
                break
        excess, give = -1.0, 1e-300
        for pair in own:
            slack = q[pair] + slope[pair] - least - level
            factor = (step[pair] - min(slack, 0.0)) / (step[pair] + max(slack, 0.0))
            floor = _floor(policy[pair], slack * len(own), aim)
            step[pair] = max(policy[pair] * factor, floor)
            excess += step[pair]
            give += ease[pair] if step[pair] > floor else 0.0
        # What the floors hold back comes off the softest entries; a stiff one would go uphill.
        total = 0.0
        for pair in own:
            slack = q[pair] + slope[pair] - least - level
            if step[pair] > _floor(policy[pair], slack * len(own), aim):
                step[pair] -= min(excess * ease[pair] / give, step[pair] / 2)
            total += step[pair]
        for pair in own:
            step[pair] = max(step[pair] / total - policy[pair], (1e-12 - 1) * policy[pair])


@kernel
def coupled_step(
    start: int, stop: int, first: Indices, policy: Floats, slope: Floats, nudged: Floats,
    q: Floats, regrets: Floats, aim: float, push: Floats, step: Floats,
) -> None:  # fmt: skip
    """``nudged[k]`` is the slope with each node's k-th probability nudged.

    Given a ``push``, the step is the linear response to it, which ignores the bounds.
    """
    width = len(nudged)
    hessian, system = np.empty((width, width)), np.empty((width, width))
    slack, pull, move = np.empty(width), np.empty(width), np.empty(width)
    free = np.empty(width, np.int64)
    for node in range(start, stop):
        base, size = np.int64(first[node]), np.int64(first[node + 1] - first[node])
        chances, own = policy[base : base + size], step[base : base + size]
        for a in range(size):
            own[a] = 0.0
        if size < 2 or not regrets[node] > aim / 4:
            continue
        level, noise, top = 0.0, 0.0, 0
        for a in range(size):
            level += chances[a] * (q[base + a] + slope[base + a])
            noise += 8 * EPSILON * chances[a] * abs(slope[base + a])
            top = a if chances[a] > chances[top] else top
        for a in range(size):
            slack[a] = q[base + a] + slope[base + a] - level
            for b in range(size):  # nudging the likelier of the two leaves less rounding
                row, column = (a, b) if chances[b] >= chances[a] else (b, a)
                change = slope[base + row] - nudged[column, base + row]
                hessian[a, b] = change / (NUDGE * chances[column])
            rounding = (noise + 8 * EPSILON * abs(slope[base + a])) / NUDGE
            hessian[a, a] += (max(slack[a], 0.0) + rounding) / chances[a] + DAMPING * regrets[node]
        count = 0
        for a in range(size):
            if a != top:  # which takes up the others' changes
                free[count], count = a, count + 1
            pull[a] = push[base + a] if len(push) else slack[a]
        while count:
            _solve_free(hessian, pull, free, count, top, system, move)
            share, blocked, total = 1.0, -1, 0.0
            for place in range(count):
                a, total = free[place], total + move[place]
                floor = _floor(chances[a], slack[a] * size, aim)
                room = max(min(DEEPEST * chances[a], chances[a] - floor) + own[a], 0.0)
                if not len(push) and -share * move[place] > room:
                    share, blocked = room / -move[place], place
            if not len(push) and share * total > 0.99 * chances[top] + own[top]:
                share, blocked = (0.99 * chances[top] + own[top]) / total, -1
            own[top] -= share * total
            for place in range(count):
                own[free[place]] += share * move[place]
                for b in range(size):
                    pull[b] += share * move[place] * (hessian[b, free[place]] - hessian[b, top])
            if blocked < 0:
                break
            free[blocked], count = free[count - 1], count - 1


@inlined
def _solve_free(
    hessian: Floats, pull: Floats, free: Integers, count: int, top: int, system: Floats,
    move: Floats,
) -> None:  # fmt: skip
    """By elimination, with pivots kept positive where rounding would not."""
    for i in range(count):
        a, move[i] = free[i], pull[top] - pull[free[i]]
        for j in range(count):
            b = free[j]
            system[i, j] = hessian[a, b] - hessian[a, top] - hessian[top, b] + hessian[top, top]
    for i in range(count):
        least = 1e-7 * (abs(hessian[free[i], free[i]]) + abs(hessian[top, top]))
        system[i, i] = max(abs(system[i, i]), least)
        for j in range(i + 1, count):
            factor = system[j, i] / system[i, i]
            move[j] -= factor * move[i]
            for k in range(i + 1, count):
                system[j, k] -= factor * system[i, k]
    for i in range(count - 1, -1, -1):
        for k in range(i + 1, count):
            move[i] -= system[i, k] * move[k]
        move[i] /= system[i, i]
