"""Learners that do not weigh information."""

import numpy as np

from thermo_mdp.agents.agent import Agent, Replan, read_replan
from thermo_mdp.agents.lenses import BanditLens
from thermo_mdp.models import DirichletMDP, ModelFamily
from thermo_mdp.policies import Policy
from thermo_solvers.learning.rules import LeastGap, MeanOptimal, Sampling


class _Replanning(Agent):
    def __init__(self, *, replan: Replan | None = None) -> None:
        """By default it replans at each step in a family, and each episode in a `DirichletMDP`."""
        self.replan = "step" if replan is None else read_replan(replan)
        self._plans_each_step = replan == "step"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(replan={self.replan!r})"


class ThompsonSampling(_Replanning):
    """Draws a member from the belief, at each step or each episode, and follows its best policy.

    On a hierarchical family, that is the same as drawing a class and then a member: Algorithm 2.
    """

    _looks_ahead = False

    def _start(self, belief: ModelFamily) -> None:
        self._rule = Sampling(self._members.optimal, self.replan == "step", np.zeros(1, np.int32))

    def _policy_for(self, belief: DirichletMDP, rng: np.random.Generator) -> Policy:
        return belief._best_policy(belief._sampled(rng))

    def _arms(self, lens: BanditLens) -> tuple[int, int, float]:
        arm = int(lens.learner.draw(lens.rng, 1).argmax())
        return arm, arm, 0.0


class CertaintyEquivalent(_Replanning):
    """Follows the best policy of the posterior-mean model, found at each step or each episode."""

    _home = "a ModelFamily or a DirichletMDP; for a bandit, use Greedy"

    def _start(self, belief: ModelFamily) -> None:
        choices = np.empty((self._horizon, belief.n_states), np.int32)
        self._rule = MeanOptimal(self.replan == "step", choices, np.zeros(len(belief)))

    def _policy_for(self, belief: DirichletMDP, rng: np.random.Generator) -> Policy:
        return belief._best_policy(belief._counts)


class Greedy(Agent):
    """Takes the action with the best posterior mean of Q*; of several, the first."""

    _home = "a ModelFamily or a bandit; for a DirichletMDP, use CertaintyEquivalent"
    _looks_ahead = False

    def _start(self, belief: ModelFamily) -> None:
        self._rule = LeastGap(self._members.gaps)

    def _arms(self, lens: BanditLens) -> tuple[int, int, float]:
        arm = int(lens.learner.means(lens.rng).argmax())
        return arm, arm, 0.0
