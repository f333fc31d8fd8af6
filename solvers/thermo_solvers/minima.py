"""The hard or soft minimum over each state's pairs, and the policy that attains it."""

import math

import numpy as np

from thermo_solvers.kernels import Floats, Indices, Integers, kernel

# Adding this rounds to a whole number, and leaves that number in the low bits.
ROUNDER = 1.5 * 2.0**52
LN2_HIGH, LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
UNDERFLOW = -700.0


@kernel
def exponentiate(vector: Floats) -> None:
    """exp of entries that are not positive, in place; 0 below `UNDERFLOW`.

    Written out because this loop compiles to vector instructions, and calls to libm do not.
    """
    for index in range(len(vector)):
        exponent = vector[index]
        shifted = exponent * (1 / math.log(2)) + ROUNDER
        whole = shifted - ROUNDER
        remainder = exponent - whole * LN2_HIGH - whole * LN2_LOW
        series = 0.0
        for coefficient in TAYLOR:
            series = series * remainder + coefficient
        power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
        vector[index] = 0.0 if exponent < UNDERFLOW else series * power


@kernel
def soft_minima(
    first: Indices, start: int, stop: int, q: Floats, temperature: float, result: Floats
) -> None:
    """Each state's soft minimum of ``q``, which is overwritten with the Boltzmann weights."""
    beta = 1 / temperature
    for state in range(start, stop):
        best = np.inf
        for pair in range(first[state], first[state + 1]):
            best = q[pair] if q[pair] < best else best
        for pair in range(first[state], first[state + 1]):
            q[pair] = (best - q[pair]) * beta
        result[state] = best
    exponentiate(q[first[start] : first[stop]])
    for state in range(start, stop):
        total = 0.0
        for pair in range(first[state], first[state + 1]):
            total += q[pair]
        share = 1 / total
        for pair in range(first[state], first[state + 1]):
            q[pair] *= share
        result[state] = result[state] - temperature * np.log(total) if total else 0.0


@kernel
def hard_minima(first: Indices, start: int, stop: int, q: Floats, result: Floats) -> None:
    """Each state's minimum of ``q``, which is overwritten with 1 at the first such pair, else 0."""
    for state in range(start, stop):
        best, chosen = np.inf, np.uint64(first[state])
        for pair in range(first[state], first[state + 1]):
            chosen = np.uint64(pair) if q[pair] < best else chosen
            best = q[pair] if q[pair] < best else best
        for pair in range(first[state], first[state + 1]):
            q[pair] = pair == chosen
        result[state] = best if first[state + 1] > first[state] else 0.0


def cheapest(first: Indices, cost: Floats) -> Floats:
    """The policy that takes each state's first pair with the least cost."""
    policy = np.array(cost)
    hard_minima(first, 0, len(first) - 1, policy, np.empty(len(first) - 1))
    return policy


@kernel
def likeliest(first: Indices, choices: Indices, policy: Floats) -> Integers:
    """The choice of each state's first pair with the greatest probability."""
    result = np.zeros(len(first) - 1, np.int64)
    for state in range(len(result)):
        best = -np.inf
        for pair in range(first[state], first[state + 1]):
            if policy[pair] > best:
                best, result[state] = policy[pair], choices[pair]
    return result
