"""Agents that follow a policy for a whole episode."""

import copy
from typing import Any

import numpy as np

from thermo_mdp.agents.agent import Agent
from thermo_mdp.agents.memo import Memo
from thermo_mdp.errors import ModelError
from thermo_mdp.models import MDP, DirichletMDP, ModelFamily
from thermo_mdp.models.observations import check_alike
from thermo_mdp.models.usage import as_policy, checked_table
from thermo_mdp.policies import Policy
from thermo_mdp.policies.policy import one_of
from thermo_mdp.programs import Problem
from thermo_mdp.terms import Cost, Minimize
from thermo_solvers.learning.rules import Following, Recalling

# For each of a policy's components, with its weight.
Rules = list[tuple[float, Following | Recalling]]


class Follower(Agent):
    def __init__(self) -> None:
        self._memo = Memo()

    def _compiled(self, policy: Any) -> tuple[Policy, Rules]:
        policy = as_policy(policy, self._members.template)
        return policy, [(share, self._rule_of(table)) for share, table in policy.components]

    def _rule_of(self, table: Policy) -> Following | Recalling:
        members = self._members
        if not table.memory:
            return Following(members.plans(table)[0][1])
        chances = np.ascontiguousarray(checked_table(members.template, table))
        return Recalling(chances, members.seen.pairs.choices, np.zeros(2, np.int32))

    def _observed(self, pair: int, entry: int) -> None:
        if isinstance(rule := self._rule, Recalling):  # the action taken may not be the one advised
            _, contexts, _, width = rule.table.shape
            rule.context[1] = (int(rule.context[0]) * width + int(rule.actions[pair])) % contexts

    def _fixed_policy(self, belief: ModelFamily) -> Policy | None:
        self.reset(belief, 0)
        self._prepare()
        return self.policy

    def _follow(self, policy: Policy, rules: Rules) -> None:
        self.policy, self._rule = policy, one_of(rules, self._rng)
        if isinstance(self._rule, Recalling):  # rules are shared between runs; contexts are not
            self._rule = self._rule._replace(context=np.zeros(2, np.int32))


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

    def _policy_for(self, belief: DirichletMDP, rng: np.random.Generator) -> Any:
        return self._given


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

    @property
    def _truth(self) -> MDP:
        if self.model is None:
            raise ModelError(
                "Outside compare, an Oracle must be given the true model: Oracle(model)."
            )
        return self.model

    def _policy_for(self, belief: DirichletMDP, rng: np.random.Generator) -> Any:
        return self._memo.get(self._truth, 0, Problem(self._truth, Minimize(Cost())).solve)

    def _start(self, belief: ModelFamily) -> None:
        model = self._truth

        def solve() -> tuple[Policy, Rules]:
            check_alike(self._members.template, model, "The oracle's model", "the family")
            return self._compiled(Problem(model, Minimize(Cost())).solve())

        self._follow(*self._memo.get(self._members, model, solve, room=len(belief)))
