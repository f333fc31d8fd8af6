"""Information Directed Policy Sampling."""

from typing import Any

import numpy as np

from thermo_mdp.agents.agent import Agent, Replan, read_replan
from thermo_mdp.agents.candidates import fixed_candidates, read_candidates
from thermo_mdp.agents.memo import Memo
from thermo_mdp.arrays import as_count, check_size
from thermo_mdp.models import ModelFamily
from thermo_solvers.learning.adaptive import EpisodeSampling
from thermo_solvers.learning.hierarchy import ClassSampling
from thermo_solvers.learning.idps import ActionSampling, Candidates, PolicySampling
from thermo_solvers.learning.tables import pair_information

MOST_ROLLOUTS = 1_000_000


class _Directed(Agent):
    _looks_ahead = True

    def __init__(self, candidates: Any, rollouts: int | None) -> None:
        self.candidates, self._memo = read_candidates(candidates), Memo()
        self.rollouts = None if rollouts is None else as_count(rollouts, "rollouts")
        check_size(self.rollouts or 0, MOST_ROLLOUTS, "The rollouts of one decision", "Use fewer.")

    def _candidates(self, belief: ModelFamily, fitted: int, to_the_end: bool) -> Candidates:
        key = belief._weights.tobytes(), to_the_end
        fixed = self._memo.get(
            self._members, key, lambda: fixed_candidates(self.candidates, belief, to_the_end)
        )
        return fixed._replace(fitted=np.zeros((fitted, self._horizon, belief.n_states), np.int32))


class IDPS(_Directed):
    """Draws a policy from the mixture with the least regret^2 / gain, and takes its first action.

    This is Algorithm 1 of Kumar's dissertation. Regret and gain run to the end of the episode.

    Parameters
    ----------
    candidates : "default", "optimal", "all", or a list of policies
        "optimal" is each member's best policy. The default adds each constant action (a spread of
        five, if there are over a dozen), and the posterior-mean model's best policies for reward,
        for one-step information, and for their sum. "all" is every deterministic policy.
    replan : "step", or "episode" to keep to the drawn policy until the episode ends
    lookahead : a number of steps to which regret and gain are cut
        With 1 and the default candidates, each action's Q* gap is set against its next outcome.
    rollouts : for each gain that has too many histories to add up; None to always add them up
    """

    def __init__(
        self,
        *,
        candidates: Any = "default",
        replan: Replan = "step",
        lookahead: int | None = None,
        rollouts: int | None = 32,
    ) -> None:
        super().__init__(candidates, rollouts)
        self.replan = read_replan(replan)
        self.lookahead = None if lookahead is None else as_count(lookahead, "lookahead")

    def _start(self, belief: ModelFamily) -> None:
        if self.lookahead == 1 and self.candidates == "default" and self.replan == "step":
            self._rule = ActionSampling(self._members.gaps)
        else:
            self._rule = self._policy_sampling(belief)

    def _policy_sampling(self, belief: ModelFamily) -> PolicySampling:
        steps = min(self.lookahead or self._horizon, self._horizon)
        candidates = self._candidates(
            belief, 3 * (self.candidates == "default"), steps == self._horizon
        )
        each_step, committed = self.replan == "step", np.zeros(1, np.int32)
        return PolicySampling(
            self._members.gaps, candidates, self.rollouts or 0, steps, each_step, committed, 0.0
        )


class HierarchicalIDPS(IDPS):
    """Algorithm 3 of Kumar's dissertation, for `ModelFamily.hierarchical`. Options are `IDPS`'s.

    Each class proposes the mixture of candidates with the least ratio if it were true. The agent
    draws from the mixture of proposals with the least ratio under the whole belief.
    """

    def _start(self, belief: ModelFamily) -> None:
        self._rule = ClassSampling(self._policy_sampling(belief), belief._hierarchy.first)


class AdaptiveIDPS(_Directed):
    """Minimises the information ratio of the whole episode, over experiments of every length.

    An option is one step of any action, or any number of steps of a candidate, followed by the
    mean model's best policy. Its regret and gain include what the episode has already spent and
    learned. The choice is made afresh at each step, with one random number for the episode. Gain
    is information about which policy is best, so a parameter that changes no decision is ignored.

    Parameters
    ----------
    candidates, rollouts : as for `IDPS`. The mean model's policies are always candidates.
    """

    _is_markov = False

    def __init__(self, *, candidates: Any = "default", rollouts: int | None = 32) -> None:
        super().__init__(candidates, rollouts)

    def _start(self, belief: ModelFamily) -> None:
        candidates = self._candidates(belief, 3, True)
        # If no one step can tell which policy is best, the way there lies through other facts.
        if pair_information(self._members.by_best_policy, belief._weights).any():
            self._tables = self._members.by_best_policy
        self._rule = EpisodeSampling(
            self._members.gaps, candidates, self.rollouts or 0, np.zeros(3)
        )
