"""Acting on a belief that is not a finite family of MDPs. A lens holds it for the agent."""

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from thermo_mdp.agents.hidden import HiddenLens
from thermo_mdp.arrays import drawn
from thermo_mdp.models import Bandit, DirichletMDP, POMDPFamily
from thermo_mdp.models.usage import as_policy, checked_table, checked_weights
from thermo_mdp.policies.labels import Labels
from thermo_mdp.policies.policy import one_of
from thermo_solvers.kernels import Floats

if TYPE_CHECKING:
    from thermo_mdp.agents.agent import Agent


class Lens(Protocol):
    action: int  # the index of the one that awaits its outcome, or -1

    @property
    def belief(self) -> Any: ...

    def act(self, agent: "Agent", state: Any, stage: int) -> Any: ...

    def observe(self, outcome: Any, action: Any) -> None:
        """``action`` is None if the advice was taken."""

    def chances(self, agent: "Agent") -> Floats | None:
        """None before the first decision."""


def lens_for(agent: "Agent", belief: Any, rng: np.random.Generator) -> Lens | None:
    if isinstance(belief, POMDPFamily):
        return HiddenLens(agent, belief, rng)
    if isinstance(belief, DirichletMDP):
        return DirichletLens(belief, rng)
    return BanditLens(belief, rng) if isinstance(belief, Bandit) else None


class BanditLens:
    def __init__(self, prior: Bandit, rng: np.random.Generator) -> None:
        self.prior, self.learner, self.rng = prior, prior._learner(), rng
        self.action, self.pulls, self._mixture = -1, 0, (-1, -1, 0.0)

    @property
    def belief(self) -> Bandit:
        return self.prior._from(self.learner)

    def act(self, agent: "Agent", state: Any, stage: int) -> Any:
        safe, bold, share = self._mixture = agent._arms(self)
        self.action = bold if share and self.rng.random() < share else safe
        return self.prior.actions[self.action]

    def observe(self, outcome: Any, action: Any) -> None:
        arm = self.action if action is None else self.prior._arms.index(action)
        self.learner.learn(arm, self.prior._reward(outcome))
        self.action, self.pulls = -1, self.pulls + 1

    def chances(self, agent: "Agent") -> Floats | None:
        safe, bold, share = self._mixture
        return (
            None
            if safe < 0
            else np.bincount([safe, bold], [1 - share, share], self.prior.n_actions).astype(float)
        )


class DirichletLens:
    def __init__(self, prior: DirichletMDP, rng: np.random.Generator) -> None:
        self._prior, self._counts, self._rng = prior, prior._counts.copy(), rng
        self._stages = Labels("stage", prior.horizon)
        self._last = prior.horizon, -1
        self.action = -1
        self._context, self._chances = 0, None

    @property
    def belief(self) -> DirichletMDP:
        return self._prior._with(_counts=self._counts.copy())

    def act(self, agent: "Agent", state: Any, stage: int) -> Any:
        model = self._prior._template
        stage, index = self._stages.index(stage), model.pairs.states.index(state)
        if (is_fresh := stage == 0 or stage < self._last[0]) or agent._plans_each_step:
            self._follow(agent)
            self._context = 0 if is_fresh else self._context
        self._chances = self._table[stage, self._context, index]
        self._prior._members.seen.check_running(0, index)
        self._last, self.action = (stage, index), int(drawn(self._chances, self._rng.random()))
        return model.actions[self.action]

    def observe(self, outcome: Any, action: Any) -> None:
        pairs = self._prior._template.pairs
        taken = self.action if action is None else pairs.actions.index(action)
        self._counts[self._prior._place(*self._last, taken, pairs.states.index(outcome))] += 1
        self._context = (self._context * pairs.actions.size + taken) % self._table.shape[1]
        self.action = -1

    def chances(self, agent: "Agent") -> Floats | None:
        return None if self._chances is None else np.array(self._chances)

    def _follow(self, agent: "Agent") -> None:
        model = self._prior._template
        policy = agent.policy = as_policy(agent._policy_for(self.belief, self._rng), model)
        table = one_of(policy.components, self._rng)
        if table.memory:
            self._table = checked_table(model, table)
        else:
            self._table = model.pairs.scatter(checked_weights(model, table), "the policy")[:, None]
