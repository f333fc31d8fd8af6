"""Agents that follow a policy for a whole episode."""

import copy
from typing import Any

from thermo_mdp.agents.agent import Agent, Memo
from thermo_mdp.errors import ModelError
from thermo_mdp.models import MDP, ModelFamily
from thermo_mdp.models.observations import check_alike
from thermo_mdp.models.usage import as_policy
from thermo_mdp.policies import Policy
from thermo_mdp.programs import Problem
from thermo_mdp.terms import Cost, Minimize
from thermo_solvers.learning.rules import Following

Rules = list[tuple[float, Following]]  # for each of a policy's components, with its weight


class Follower(Agent):
    policy: Policy | None = None  # the one in use

    def __init__(self) -> None:
        self._memo = Memo()

    def _compiled(self, policy: Any) -> tuple[Policy, Rules]:
        policy = as_policy(policy, self._members.template)
        return policy, [(share, Following(plan)) for share, plan in self._members.plans(policy)]

    def _follow(self, policy: Policy, rules: Rules) -> None:
        shares = [share for share, _ in rules]
        drawn = self._rng.choice(len(rules), p=shares) if len(rules) > 1 else 0
        self.policy, self._rule = policy, rules[drawn][1]


class FixedPolicy(Follower):
    """Follows one policy, in any form that `evaluate` takes. A mixture draws at each episode."""

    _needs_belief = False

    def __init__(self, policy: Any) -> None:
        super().__init__()
        self._given = copy.deepcopy(policy)

    def _start(self, belief: ModelFamily) -> None:
        self._plan = self._memo.get(self._members, 0, lambda: self._compiled(self._given))
        self._prepares = "episode" if len(self._plan[1]) > 1 else None
        self._prepare()

    def _prepare(self) -> None:
        self._follow(*self._plan)


class Oracle(Follower):
    """Follows the true model's best policy, so it has no regret.

    `compare` tells it the truth, which no other agent sees. Elsewhere, give it the ``model``.
    """

    _needs_belief = False

    def __init__(self, model: MDP | None = None) -> None:
        if not isinstance(model, MDP | None):
            raise ModelError(f"An Oracle knows an MDP, not {type(model).__name__}.")
        super().__init__()
        self.model = model

    def _start(self, belief: ModelFamily) -> None:
        if (model := self.model) is None:
            raise ModelError(
                "Outside compare, an Oracle must be given the true model: Oracle(model)."
            )

        def solve() -> tuple[Policy, Rules]:
            check_alike(self._members.template, model, "The oracle's model", "the family")
            return self._compiled(Problem(model, Minimize(Cost())).solve())

        self._follow(*self._memo.get(self._members, model, solve, room=len(belief)))
