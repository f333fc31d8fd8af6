"""The learner with the least Bayesian regret, as a yardstick on small problems."""

import numpy as np

from thermo_mdp.agents.agent import Agent
from thermo_mdp.agents.memo import Memo
from thermo_mdp.arrays import as_count
from thermo_mdp.errors import TooLargeError
from thermo_mdp.models import ModelFamily
from thermo_mdp.models.hidden_family import check_fully_observed
from thermo_solvers.kernels import Floats, Integers
from thermo_solvers.learning.belief_tree import MOST_WORK, Layer, TreeTooLargeError, solve_tree


class BayesOptimal(Agent):
    """Plans exactly, over every belief that it could come to hold.

    That is possible when there are few outcomes, or when only their counts matter. Otherwise it
    raises `TooLargeError`.

    Parameters
    ----------
    episodes : how many to plan for, after which it plans for as many again
        By default, all those of a `compare`; elsewhere, one.

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> round(BayesOptimal().regret(tm.scenarios.chain()), 3)
    2.88
    """

    def __init__(self, episodes: int | None = None) -> None:
        self.episodes = None if episodes is None else as_count(episodes, "episodes")
        self._memo = Memo()

    def regret(self, family: ModelFamily) -> float:
        """The exact Bayesian regret over its episodes, which no agent can beat."""
        check_fully_observed(family, "BayesOptimal.regret")
        initial = family._members.template.initial
        return float(initial[initial > 0] @ self._tree(family, np.flatnonzero(initial), 0)[1])

    def _tree(
        self, belief: ModelFamily, states: Integers, stage: int, spent: int = 0
    ) -> tuple[list[Layer], Floats]:
        members, episodes = belief._members, (self.episodes or 1) - spent
        arrays = members.seen.tables, members.gaps, members.template.initial, belief._log_weights
        key = belief._log_weights.tobytes(), states.tobytes(), stage, episodes
        try:
            return self._memo.get(
                members, key, lambda: solve_tree(*arrays, states, stage, episodes), room=2
            )
        except TreeTooLargeError:
            raise TooLargeError(
                f"Planning {episodes} episodes exactly would pass the limit of {MOST_WORK:,} "
                "belief entries. Use fewer episodes=, a shorter horizon, or AdaptiveIDPS."
            ) from None

    def _start(self, belief: ModelFamily) -> None:
        self._layers, self._depth, self._node, self._episode = list[Layer](), 0, -1, -1
        self._next_stage = 0

    def _decide(self, stage: int, state: int, fresh: bool) -> int:
        if fresh:
            self._episode = (self._episode + 1) % (self.episodes or 1)
            self._enter_episode(state)
        is_on_plan = (
            self._node >= 0 and self._depth < len(self._layers) and stage == self._next_stage
        )
        if not (is_on_plan and self._layers[self._depth].states[self._node] == state):
            initial = self._members.template.initial
            states = np.flatnonzero(initial) if stage == 0 and initial[state] else np.array([state])
            self._layers, _ = self._tree(self.belief, states, stage, self._episode)
            self._depth, self._node, self._next_stage = 0, int(states.searchsorted(state)), stage
        layer = self._layers[self._depth]
        place = layer.best.item(self._node) - layer.first_option.item(self._node)
        self._mind.chances[:] = 0.0
        self._mind.chances[place] = 1.0
        return self._members.seen.span(stage, state)[0] + int(place)

    def _observed(self, pair: int, entry: int) -> None:
        seen = self._members.seen
        self._descend(pair - seen.span(*self._last)[0], entry - seen.tables.indptr.item(pair))

    def _descend(self, option: int, branch: int) -> None:
        layer = self._layers[self._depth]
        first = layer.first_branch[layer.first_option.item(self._node) + option]
        self._node = int(layer.child[first + branch]) if layer.chance[first + branch] else -1
        self._depth, self._next_stage = self._depth + 1, self._next_stage + 1

    def _enter_episode(self, state: int) -> None:
        """Follow the plan through the end of the last episode, if that was played out."""
        seen, initial = self._members.seen, self._members.template.initial
        while self._node >= 0 and self._depth < len(self._layers) and initial[state]:
            if self._next_stage == self._horizon:
                self._descend(0, int(np.count_nonzero(initial[:state])))
                self._next_stage = 0
                return
            if len(range(*seen.span(0, int(self._layers[self._depth].states[self._node])))):
                break
            self._descend(0, 0)
        self._node = -1
