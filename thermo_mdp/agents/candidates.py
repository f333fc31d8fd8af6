"""The policies among which IDPS chooses."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from thermo_mdp.arrays import MOST_DENSE_ENTRIES, check_size
from thermo_mdp.errors import ModelError, TooLargeError
from thermo_mdp.models import ModelFamily
from thermo_mdp.models.members import Members
from thermo_solvers.dynamics import state_sums
from thermo_solvers.learning.idps import Candidates
from thermo_solvers.learning.plans import ENDED, Choices, Plan, tail_regrets

MOST_CONSTANTS, SPREAD = 12, 5
MOST_POLICIES = 65_536
MOST_STORED_REGRETS = 30_000_000


def read_candidates(candidates: Any) -> str | tuple[Any, ...]:
    if isinstance(candidates, str) and candidates in ("default", "optimal", "all"):
        return candidates
    if isinstance(candidates, str) or not isinstance(candidates, Iterable):
        listed = ()
    else:
        listed = tuple(map(copy.deepcopy, candidates))
    if not listed:
        raise ModelError(
            'candidates must be "default", "optimal", "all" or a list of policies, '
            f"not {candidates!r}."
        )
    return listed


def fixed_candidates(
    asked: str | tuple[Any, ...], belief: ModelFamily, to_the_end: bool
) -> Candidates:
    """With no ``fitted`` ones yet. Regrets ``to_the_end`` are stored if there is room."""
    members, chances = belief._members, np.zeros(0)
    if isinstance(asked, tuple):
        fixed, chances = _listed(members, asked)
    elif asked == "all":
        fixed = _every_policy(members)
    else:
        plans = [*members.optimal, *(_constants(belief) if asked == "default" else ())]
        fixed = np.stack(list({each.tobytes(): each for each in plans}.values()))
    shape = members.horizon + 1, belief.n_states, len(belief)
    is_stored = to_the_end and len(fixed) * math.prod(shape) <= MOST_STORED_REGRETS
    regrets = np.empty((len(fixed) if is_stored else 0, *shape))
    for index in range(len(regrets)):
        regrets[index] = tail_regrets(
            members.seen.tables, members.gaps, Plan(fixed[index], chances), 0
        )
    return Candidates(fixed, chances, regrets, fixed[:0])


def _constants(belief: ModelFamily) -> list[Choices]:
    """Each action throughout; where it is not available, the greedy one."""
    members, count = belief._members, belief.n_actions
    actions = np.linspace(0, count - 1, count if count <= MOST_CONSTANTS else SPREAD).round()
    gaps, own = members.gaps @ belief._weights, members.template.pairs.choices
    return [
        members.plan(members.cheapest(np.where(own == each, -1.0, gaps))).choices
        for each in actions
    ]


def _listed(members: Members, policies: tuple[Any, ...]) -> tuple[Choices, np.ndarray]:
    fixed, chances, offset = [], [], 0
    for index, policy in enumerate(policies):
        try:
            plans = members.plans(policy)
        except ModelError as error:
            raise ModelError(f"Candidate {index}: {error}") from None
        for _, plan in plans:
            fixed.append(np.where(plan.choices < ENDED, plan.choices - offset, plan.choices))
            chances.append(plan.chances)
            offset += len(plan.chances)
    return np.stack(fixed), np.concatenate(chances)


def _every_policy(members: Members) -> Choices:
    """Every deterministic policy on the states and stages that some member can reach."""
    model = members.mean_model(np.full(len(members.models), 1 / len(members.models)))
    process = (model._with(discount=1.0)).process()
    counts = state_sums(process.first, process.support().astype(float)).astype(int)
    free = np.flatnonzero(counts > 1)
    remedy = 'Use candidates="default", or a list.'
    if (digits := np.log10(counts[free]).sum()) > math.log10(MOST_POLICIES) + 1e-9:
        raise TooLargeError(
            f'candidates="all" would be about 10^{digits:.0f} policies; the limit is '
            f"{MOST_POLICIES:,}. {remedy}"
        )
    total = math.prod(counts[free].tolist())
    check_size(total * len(counts), MOST_DENSE_ENTRIES, "The entries of all policies", remedy)
    first = members.plan(members.cheapest(np.zeros(len(model.pairs)))).choices
    result = np.tile(first.ravel(), (total, 1))
    result[:, free] += np.indices(counts[free].tolist(), np.int32).reshape(len(free), total).T
    return result.reshape(total, *first.shape)
