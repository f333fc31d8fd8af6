"""A family of POMDPs as a family of MDPs, so that agents need no second set of rules.

Given each member's state filter, the next observation's likelihood and each action's regret are
known. So the filters serve as an observed state. The chart has a state for some typical ones, and
a last state for the present filters, whose rows are filled in exactly before each decision. Later
steps move to the nearest typical filters, which is exact if those are all that can occur.
"""

from dataclasses import replace
from threading import RLock
from typing import Any

import numpy as np

from thermo_mdp.models import MDP, ModelFamily
from thermo_mdp.models.filters import Filters
from thermo_solvers.dynamics import owners
from thermo_solvers.kernels import EPSILON, Floats, Integers
from thermo_solvers.learning.idps import Candidates
from thermo_solvers.learning.tables import Moves, running_sums

ENTRIES, FEWEST_STATES, MOST_STATES = 800_000, 16, 200
SAMPLES, FEATURES = 3000, 400
# Runs share a chart. Each decision first rewrites all that it reads of the present.
LOCK = RLock()


class Chart:
    """Without ``looks_ahead`` there is one typical state, for agents that need only the present."""

    def __init__(self, arrays: Filters, looks_ahead: bool) -> None:
        self._arrays, self._looks_ahead, model = arrays, looks_ahead, arrays.models[0]
        self._compared, self._horizon = _diverse(arrays), len(arrays.rewards[0])
        self._width, self._sights = model.n_actions, model.n_observations
        typical = self._typical() if looks_ahead else arrays.initial[None]
        self._features, self.now = self._described(typical), len(typical)
        self.family = self._as_family(typical)
        members = self._members = self.family._members
        gaps = np.zeros((self._horizon, self.now + 1, self._width, len(arrays.models)))
        for stage, state in np.ndindex(self._horizon, self.now):
            gaps[stage, state] = self._gaps(typical[state], stage)
        members.gaps = gaps.reshape(-1, gaps.shape[3])
        self._tables = members.seen.tables
        self._pairs = slice(self.now * self._width, None)
        self._entries = slice(-self._width * self._sights, None)

    def clear(self) -> None:
        """So that setting an agent up does not depend on what ran before."""
        self._by_stage[:, self.now] = 0.0
        self._members.optimal[:, :, self.now] = self.now * self._width
        self._tables.informative[self._pairs] = False

    def owners_of(self, candidates: Candidates) -> Integers:
        """The member whose plan each is; or -1, for a constant action."""
        unclaimed: dict[bytes, int] = {}
        for member, plan in enumerate(self._members.optimal[:, :, :-1]):
            unclaimed.setdefault(plan.tobytes(), member)
        return np.array([unclaimed.pop(plan.tobytes(), -1) for plan in candidates.fixed[:, :, :-1]])

    def show(
        self, filters: Floats, stage: int, candidates: Candidates | None, members: Integers
    ) -> None:
        """Fill in the present."""
        tables, now, first = self._tables, self.now, self.now * self._width
        gaps = self._by_stage[stage, now] = self._gaps(filters, stage)
        best = self._members.optimal[:, stage, now] = first + gaps.argmin(axis=0)
        if not self._looks_ahead:
            return
        chances = self._arrays.chances(filters).transpose(1, 2, 0)
        rows = np.ascontiguousarray(chances).reshape(-1, len(filters))
        following = self._following(filters)
        for table in (tables, tables.moves):
            table.likelihood[self._entries] = rows
            table.successor[self._entries] = following.ravel()
        starts = np.arange(0, len(rows) + 1, self._sights, dtype=np.uint32)
        tables.cumulative[:, self._entries] = running_sums(starts, rows)
        tables.entropy[self._pairs] = -(chances * np.log(chances + 1e-300)).sum(axis=1)
        tables.informative[self._pairs] = np.ptp(chances, axis=2).max(axis=1) > 8 * EPSILON
        tables.cost[self._pairs] = self._costs(filters).T
        if candidates is None:
            return
        actions = np.where(members < 0, candidates.fixed[:, stage, 0], best[members] - first)
        candidates.fixed[:, stage, now] = first + actions
        nearest = self._nearest(self._described(filters[None]))[0]
        candidates.fitted[:, stage, now] = (
            first + candidates.fitted[:, stage, nearest] % self._width
        )
        for action in np.unique(actions) if len(candidates.regrets) else ():
            own = np.flatnonzero(actions == action)
            landing = np.zeros((now + 1, len(filters)))
            np.add.at(landing, following[action], chances[action])
            later = np.einsum("csm,sm->cm", candidates.regrets[own, stage + 1, :now], landing[:now])
            candidates.regrets[own, stage, now] = gaps[action] + tables.discount * later

    @property
    def _by_stage(self) -> Floats:
        """A view of the gaps, made anew since a pickle would part it from them."""
        return self._members.gaps.reshape(self._horizon, self.now + 1, self._width, -1)

    def _gaps(self, filters: Floats, stage: int) -> Floats:
        """(A, M). Actions that tie but for rounding must tie exactly."""
        values = self._arrays.action_values(filters, stage)
        gaps = values.max(axis=1, keepdims=True) - values
        return np.asarray((gaps * (gaps > 1e-12 * np.abs(values))).T)

    def _costs(self, filters: Floats) -> Floats:
        """(M, A)"""
        return np.asarray((filters[:, None] @ self._step_costs)[:, 0])

    def _described(self, filters: Floats) -> Floats:
        """Points whose distances are Hellinger distances, over a few members that differ most."""
        return np.sqrt(filters[:, self._compared]).reshape(len(filters), -1)

    def _nearest(self, points: Floats) -> Integers:
        return np.asarray(np.einsum("pf,nf->pn", points, self._features).argmax(axis=1))

    def _following(self, filters: Floats) -> Integers:
        """(A, O): the typical state that is nearest after each step."""
        own, count = filters[self._compared], self._sights
        copies = np.broadcast_to(own, (count, *own.shape))
        after = [
            self._few.step(copies, action, np.arange(count))[0] for action in range(self._width)
        ]
        return self._nearest(np.sqrt(after).reshape(self._width * count, -1)).reshape(-1, count)

    def _typical(self) -> Floats:
        """Filters met in simulated episodes, each drawn by its distance from those before it."""
        arrays, rng, met = self._arrays, np.random.default_rng(0), [self._arrays.initial]
        count = ENTRIES // (len(arrays.models) * self._width * self._sights)
        while len(met) < min(SAMPLES, 10_000_000 // arrays.initial.size):
            filters = arrays.initial
            truth = rng.integers(len(arrays.models))
            straying = rng.random() ** 2
            for stage in range(max(self._horizon - 1, 1)):
                action = int(arrays.policies[truth]._choose(filters[truth][None], stage)[0])
                action = int(rng.integers(self._width)) if rng.random() < straying else action
                chances = (
                    filters[truth] @ arrays.moves[truth, action] @ arrays.sights[truth, action]
                )
                met.append(
                    filters := arrays.step(filters, action, rng.choice(self._sights, p=chances))[0]
                )
        points, chosen, distances = self._described(np.array(met)), [0], np.full(len(met), np.inf)
        while len(chosen) < np.clip(count, FEWEST_STATES, MOST_STATES):
            distances = np.minimum(distances, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
            if distances.max() < 1e-14:
                break
            chosen.append(int(rng.choice(len(met), p=distances / distances.sum())))
        return np.array([met[each] for each in chosen])

    def _as_family(self, typical: Floats) -> ModelFamily:
        arrays, model = self._arrays, self._arrays.models[0]
        self._few = Filters([arrays.models[each] for each in self._compared])
        self._step_costs = np.array([each.mdp.costs for each in arrays.models])
        chances = np.array([arrays.chances(each) for each in typical]).transpose(1, 0, 2, 3)
        following = np.array([self._following(each) for each in typical])
        costs = np.array([self._costs(each) for each in typical]).transpose(1, 0, 2)
        finals = np.array([each.mdp._sign * each.mdp.terminal_values for each in arrays.models])
        finals = np.einsum("nms,ms->mn", typical, finals)
        # The present can show anything, so that each observation has an entry to fill in.
        room = (0, 1), (0, 0), (0, 0)
        shared: dict[str, Any] = {
            "horizon": self._horizon,
            "discount": model.discount,
            "initial": 0,
        }
        family = ModelFamily(
            MDP.from_outcomes(
                np.pad(own, room, constant_values=1 / self._sights), np.pad(following, room),
                costs=np.pad(cost, room[:2]), terminal_values=np.pad(final, room[0]), **shared,
            )
            for own, cost, final in zip(chances, costs, finals, strict=True)
        )  # fmt: skip
        seen, count = family._members.seen, self._width * self._sights
        tables, moves = seen.tables, seen.tables.moves
        # Merged moves would change in number, so the present keeps one for each observation.
        kept = int(moves.indptr[self.now * self._width])
        own = kept + np.arange(1, self._width + 1, dtype=np.uint32) * self._sights
        moves = Moves(
            np.append(moves.indptr[: -self._width], own).astype(np.uint32),
            np.append(moves.successor[:kept], tables.successor[-count:]),
            np.vstack([moves.likelihood[:kept], tables.likelihood[-count:]]),
        )
        ranges = np.ptp(tables.likelihood, axis=1)
        is_informative = np.bincount(owners(tables.indptr), ranges > 8 * EPSILON) > 0
        family._members.seen = replace(
            seen, tables=tables._replace(moves=moves, informative=is_informative)
        )
        return family


def _diverse(arrays: Filters) -> list[int]:
    """A few members, each as far as can be from those before it."""
    count, chosen = max(FEATURES // arrays.initial.shape[1], 3), [0]
    distances = np.full(len(arrays.models), np.inf)
    while len(chosen) < count:
        own = sum(
            np.abs(table - table[chosen[-1]]).sum(axis=(1, 2, 3))
            for table in (arrays.moves, arrays.sights)
        )
        if not (distances := np.minimum(distances, own)).any():
            break
        chosen.append(int(distances.argmax()))
    return chosen
