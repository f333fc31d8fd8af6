"""Acting in a family of POMDPs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from thermo_mdp.agents.chart import LOCK, Chart
from thermo_mdp.errors import ModelError
from thermo_mdp.models import POMDPFamily
from thermo_mdp.models.filters import Filters, check_like
from thermo_mdp.policies import BeliefPolicy

if TYPE_CHECKING:
    from thermo_mdp.agents.agent import Agent


class HiddenLens:
    """Holds an agent's exact belief, and lets its rule decide on the family's `Chart`."""

    def __init__(self, agent: "Agent", belief: POMDPFamily, rng: Any) -> None:
        if getattr(agent, "candidates", "default") not in ("default", "optimal"):
            raise ModelError('On a family of POMDPs, candidates= must be "default" or "optimal".')
        if agent._looks_ahead is None:
            raise ModelError(
                f"{agent!r} does not run on a family of POMDPs. IDPS and its variants do; so do "
                "ThompsonSampling and Greedy and, in compare, Oracle and solved policies."
            )
        self.belief, self.action, charts = belief, -1, belief._arrays.charts
        with LOCK:
            if agent._looks_ahead not in charts:
                charts[agent._looks_ahead] = Chart(belief._arrays, agent._looks_ahead)
            self._chart: Chart = charts[agent._looks_ahead]
        chart = self._chart
        charted = chart.family._believing(belief._log_weights, belief._weights, belief._steps)
        with LOCK:
            chart.clear()
            agent._reset(charted._with(_classes=belief._classes), rng)
            self._candidates = getattr(
                getattr(agent._rule, "flat", agent._rule), "candidates", None
            )
            self._owners = (
                np.zeros(0, int) if self._candidates is None else chart.owners_of(self._candidates)
            )

    def act(self, agent: "Agent", state: Any, stage: int) -> Any:
        stage, chart = self.belief._stage(stage), self._chart
        self.belief = self.belief if stage else self.belief.restart()
        if stage != len(self.belief._past):
            raise ModelError(
                f"The episode is at stage {len(self.belief._past)}, not {stage}. With a hidden "
                "state, no step can be skipped: call observe() after each act()."
            )
        agent._mind.log_weights[:] = self.belief._log_weights
        agent._mind.weights[:] = self.belief._weights
        with LOCK:
            chart.show(self.belief._filters, stage, self._candidates, self._owners)
            self.action = agent._decide(stage, chart.now, not stage) % self.belief.n_actions
        agent._last = stage, chart.now
        return self.belief.actions[self.action]

    def chances(self, agent: "Agent") -> Any:
        return agent._own_chances()

    def observe(self, outcome: Any, action: Any) -> None:
        taken = self.belief.actions[self.action] if action is None else action
        self.belief, self.action = self.belief.update(taken, outcome), -1


class Tracker:
    """Follows a `BeliefPolicy`, on the filter of the model that it was planned for."""

    def __init__(self, policy: BeliefPolicy) -> None:
        self._policy, self._arrays = policy, Filters([policy.model])

    def reset(self, belief: POMDPFamily, rng: Any) -> None:
        check_like(belief.models[0], self._policy.model, "The policy's model", "the first member")

    def act(self, state: Any, stage: int) -> Any:
        self._filter: Any = self._filter if stage else self._arrays.initial
        self._action = int(self._policy._choose(self._filter, stage)[0])
        return self._policy.model.actions[self._action]

    def observe(self, observation: Any) -> None:
        seen = self._policy.model._observations.index(observation)
        self._filter, _ = self._arrays.step(self._filter, self._action, seen)

    @property
    def action_probabilities(self) -> Any:
        return np.arange(self._policy.model.n_actions) == self._action
