"""Information-directed sampling in contexts, from Hao, Lattimore and Qin, "Contextual
information-directed sampling".

A contextual bandit is a family with a horizon of 1. Its states are the contexts, drawn from
``initial``, and each episode is a round.
"""

from abc import abstractmethod

import numpy as np

from thermo_mdp.agents.following import Follower, Rules
from thermo_mdp.errors import ModelError
from thermo_mdp.models import ModelFamily
from thermo_mdp.models.members import Members
from thermo_mdp.policies import Policy
from thermo_mdp.programs import minimize_information_ratio
from thermo_solvers.kernels import Floats
from thermo_solvers.learning.tables import pair_information

MOST_REMEMBERED = 2000  # beliefs, whose policies are kept for reuse


class _InContext(Follower):
    _prepares = "episode"

    @abstractmethod
    def _chances(self, members: Members, weights: Floats, regret: Floats) -> Floats:
        """(contexts, A). ``regret`` is infinite where an action is not available."""

    def _start(self, belief: ModelFamily) -> None:
        if belief.horizon != 1 or len(belief._members.template.terminal_states):
            raise ModelError(
                f"{self!r} needs a family with horizon=1, whose states are all contexts."
            )

    def _prepare(self) -> None:
        members, weights, model = self._members, self._mind.weights, self._members.template

        def plan() -> tuple[Policy, Rules]:
            regret = model.pairs.scatter(members.gaps @ weights, "the regrets", np.inf)[0]
            chances = model.pairs.gather(self._chances(members, weights, regret))
            return self._compiled(Policy._on_pairs(model.pairs, chances, model._idle))

        self._follow(*self._memo.get(members, weights.tobytes(), plan, MOST_REMEMBERED))


class ConditionalIDS(_InContext):
    """The least ratio in each context alone, with information about that context's best action."""

    def _chances(self, members: Members, weights: Floats, regret: Floats) -> Floats:
        pairs, result = members.template.pairs, np.zeros(regret.shape)
        for context, row in enumerate(result):
            tables = members.grouped(members.optimal[:, 0, context])
            gain = pairs.scatter(pair_information(tables, weights), "the gains")[0, context]
            row[:] = minimize_information_ratio(regret[context], gain).probabilities
        return result


class ContextualIDS(_InContext):
    """The least ratio of the means over contexts, with information about the best policy."""

    def _chances(self, members: Members, weights: Floats, regret: Floats) -> Floats:
        model = members.template
        information = pair_information(members.by_best_policy, weights)
        gain = model.pairs.scatter(information, "the gains")[0]
        return minimize_information_ratio(regret, gain, model.initial).probabilities
