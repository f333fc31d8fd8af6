"""A policy's information gain in a family: exact, or sampled with a standard error."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import as_count, as_generator
from thermo_mdp.errors import ModelError, TooLargeError
from thermo_mdp.estimate import Estimate
from thermo_solvers.kernels import Floats
from thermo_solvers.learning.gain import MOST_WORK, TOO_LARGE, enumerated_gain, no_trail, roll_out
from thermo_solvers.learning.plans import Plan
from thermo_solvers.learning.tables import Tables
from thermo_solvers.process import log_policy

DEFAULT_ROLLOUTS = 8192
# Rollouts in a batch depend on each other, so the error is read from the spread of batches.
LEAST_BATCHES, LARGEST_BATCH = 32, 1024


def too_large_to_enumerate(remedy: str, limit: int = MOST_WORK) -> TooLargeError:
    return TooLargeError(
        "An exact information gain adds up over every history, and these would need more than "
        f"the limit of {limit:,} likelihoods. {remedy}"
    )


def read_rollouts(exact: bool | None, rollouts: int | None, default: int) -> int:
    if exact and rollouts is not None:
        raise ModelError("An exact gain takes no rollouts. Give exact=True or rollouts=, not both.")
    if (count := as_count(default if rollouts is None else rollouts, "rollouts")) < 2:
        raise ModelError("A standard error needs at least 2 rollouts.")
    return count


def policy_gain(
    tables: Tables, plans: list[tuple[float, Plan]], weights: Floats, starts: Floats, stage: int,
    exact: bool | None, rollouts: int | None, seed: Any,
) -> Estimate:  # fmt: skip
    count = read_rollouts(exact, rollouts, DEFAULT_ROLLOUTS)
    if exact or (exact is None and rollouts is None):
        gain = _enumerated(tables, plans, weights, starts, stage, MOST_WORK // (1 if exact else 8))
        if gain is not None:
            return Estimate(gain)
        if exact:
            raise too_large_to_enumerate("Leave out exact=True to sample it.")
    batches, rng = min(count, max(LEAST_BATCHES, count // LARGEST_BATCH)), as_generator(seed)
    gains, no_gaps = np.zeros(batches), tables.cost[:0]
    for batch in range(batches):
        states = rng.choice(len(starts), count // batches, p=starts).astype(np.int32)
        for share, plan in plans:
            own = int(rng.integers(2**63))
            gain, _ = roll_out(
                tables, plan, no_gaps, weights, stage, states, tables.horizon, own, no_trail()
            )
            gains[batch] += share * gain
    # An event too rare to be drawn could still tell everything.
    unseen = -float(weights @ log_policy(weights)) / count
    return Estimate(gains.mean(), np.hypot(gains.std(ddof=1) / batches**0.5, unseen))


def _enumerated(
    tables: Tables, plans: list[tuple[float, Plan]], weights: Floats, starts: Floats, stage: int,
    budget: int,
) -> float | None:  # fmt: skip
    total = 0.0
    for share, plan in plans:
        for state in np.flatnonzero(starts).tolist():
            gain, work = enumerated_gain(
                tables, plan, weights, stage, state, tables.horizon, np.inf, budget
            )
            if gain == TOO_LARGE:
                return None
            total, budget = total + share * starts[state] * gain, budget - work
    return total
