"""What the built-in agents share: a belief, and the steps by which anyone can drive them."""

import copy
import time
from typing import Any, ClassVar, Literal

import numpy as np

from thermo_mdp.agents.lenses import BanditLens, Lens, lens_for
from thermo_mdp.agents.unrolling import unroll_learner
from thermo_mdp.arrays import as_generator
from thermo_mdp.errors import ModelError, ThermoMDPError, UndefinedError
from thermo_mdp.models import Bandit, DirichletMDP, ModelFamily
from thermo_mdp.models.gain import too_large_to_enumerate
from thermo_mdp.models.hidden_family import check_fully_observed
from thermo_mdp.networks import CausalNetwork
from thermo_mdp.policies import Policy
from thermo_mdp.policies.policy import Seed
from thermo_solvers.kernels import Floats
from thermo_solvers.learning.episodes import IMPOSSIBLE, Record, World, learn, play
from thermo_solvers.learning.rules import Mind, decide

Replan = Literal["step", "episode"]

LONGEST_CALL = 0.05  # seconds in compiled code, which cannot hear Ctrl-C


class Agent:
    """Call `reset` once, then `act` and `observe` in turn. Stage 0 begins an episode.

    States, actions and outcomes go by their labels, which by default are their indices.

    >>> import thermo_mdp as tm
    >>> agent = tm.agents.IDPS()
    >>> agent.reset(tm.scenarios.reveal(arms=4), rng=0)
    >>> agent.act(state=0, stage=0)  # the probe
    4
    >>> agent.observe(2)
    >>> agent.belief.probabilities
    array([0., 0., 1., 0.])
    """

    _needs_belief: ClassVar[bool] = True
    # How often `_prepare` must run: at each step, at each episode, or never.
    _prepares: Replan | None = None
    _prior: ModelFamily | None = None
    _rule: Any
    # For a family of POMDPs: whether its rule reads later states; None if it cannot run on one.
    _looks_ahead: ClassVar[bool | None] = None
    _lens: Lens | None = None
    _home = "a ModelFamily"  # what it is for
    _plans_each_step = False  # on a DirichletMDP
    policy: Policy | None = None  # the one in use, if it follows one

    def reset(self, belief: ModelFamily | DirichletMDP | Bandit, rng: Seed = None) -> None:
        """Forget everything, and start from this belief. ``rng`` is a seed or a Generator."""
        if not isinstance(belief, ModelFamily | DirichletMDP | Bandit):
            raise ModelError(
                f"An agent starts from a ModelFamily or another belief, not "
                f"{type(belief).__name__}. For one known model, use ModelFamily([model])."
            )
        self._lens = lens_for(self, belief, rng := as_generator(rng))
        if self._lens is None:
            assert isinstance(belief, ModelFamily)
            self._reset(belief, rng)

    def _reset(self, belief: ModelFamily, rng: Seed) -> None:
        self._horizon, self._members = belief._members.horizon, belief._members
        self._tables, self._rng = belief._members.seen.tables, as_generator(rng)
        self._mind = Mind(
            belief.log_probabilities, belief.probabilities,
            self._rng.integers(2**64, size=1, dtype=np.uint64), np.zeros(belief.n_actions),
            wants_chances=True, needs_belief=self._needs_belief,
        )  # fmt: skip
        self._steps, self._last, self._pair = belief._steps, (self._horizon, -1), -1
        self._start(belief)
        self._prior = belief

    def act(self, state: Any = None, stage: int = 0) -> Any:
        """The action to take. In a bandit or a family of POMDPs, ``state`` is ignored."""
        if self._lens:
            return self._lens.act(self, state, stage)
        stage, seen = self._started._stage(stage), self._members.seen
        index = seen.pairs.states.index(state)
        seen.check_running(stage, index)
        pair = self._decide(stage, index, fresh=stage == 0 or stage < self._last[0])
        self._last, self._pair = (stage, index), pair
        return seen.pairs.actions.names[seen.pairs.choices[pair]]

    def observe(self, outcome: Any, *, action: Any = None) -> None:
        """Learn from what followed the last `act`. Give ``action`` if another one was taken."""
        if self._lens and self._lens.action >= 0:
            self._lens.observe(outcome, action)
            return
        if self._lens or (self._started and self._pair < 0):
            raise ModelError("There is no step to observe. Call act() before each observe().")
        prior, seen, pair = self._started, self._members.seen, self._pair
        if action is not None:
            pair = seen.pair(*self._last, seen.pairs.actions.index(action))
        index, mind = seen.outcomes.index(outcome), self._mind
        entry = seen.entry(pair, index)
        if (
            not learn(seen.tables, entry, pair, mind.log_weights, mind.weights)
            and mind.needs_belief
        ):
            raise prior._impossible(self._steps, pair, index)
        self._steps, self._pair = self._steps + 1, -1
        self._observed(pair, entry)

    @property
    def belief(self) -> Any:
        """The posterior so far."""
        if self._lens:
            return self._lens.belief
        prior, mind = self._started, self._mind
        return prior._believing(mind.log_weights.copy(), mind.weights.copy(), self._steps)

    @property
    def action_probabilities(self) -> Floats:
        """(A,): the chances in the last `act`, given any draw that serves the whole episode."""
        if (result := self._lens.chances(self) if self._lens else self._own_chances()) is None:
            raise ModelError("There is no decision yet. Call act() first.")
        return result

    def _own_chances(self) -> Floats | None:
        result, seen = np.zeros(self._started.n_actions), self._members.seen
        if self._last[1] < 0:
            return None
        low, high = seen.span(*self._last)
        result[seen.pairs.choices[low:high]] = self._mind.chances[: high - low]
        return result

    def network(self, family: ModelFamily, *, steps: int | None = None) -> CausalNetwork:
        """One episode as a network, with the true member as the node ``"parameter"``.

        Nodes are named as in `CausalNetwork.unrolled`. An agent that learns within the episode has
        belief nodes ``"b1"``, ..., with a value for each belief that it can reach. Sampled gains
        are taken from one seed.
        """
        check_fully_observed(family, "An agent's network")
        if policy := copy.deepcopy(self)._fixed_policy(family):
            return CausalNetwork.unrolled(family, policy, steps=steps)
        if not self._is_markov:
            raise UndefinedError(
                f"{self!r} carries more than its belief from step to step, so it has no network. "
                'Use an agent with replan="step", or unroll one of its policies.'
            )
        return unroll_learner(self, family, steps)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    @property
    def _is_markov(self) -> bool:
        """Whether its chances depend only on its belief, the state and the stage."""
        return getattr(self, "replan", "step") == "step"

    def _fixed_policy(self, belief: ModelFamily) -> Policy | None:
        """The policy of its first episode, if that is settled before the episode begins."""
        return None

    @property
    def _started(self) -> ModelFamily:
        if self._prior is None:
            raise ModelError(f"{self!r} has no belief yet. Call reset(family) first.")
        return self._prior

    def _start(self, belief: ModelFamily) -> None:
        """Set ``_rule``, for a new run."""
        raise self._misplaced()

    def _policy_for(self, belief: DirichletMDP, rng: np.random.Generator) -> Any:
        raise self._misplaced()

    def _arms(self, lens: BanditLens) -> tuple[int, int, float]:
        """Two arms, and the chance of the second."""
        raise self._misplaced()

    def _misplaced(self) -> ModelError:
        return ModelError(f"{self!r} does not run on this kind of belief. It is for {self._home}.")

    def _prepare(self) -> None:
        """Whatever must be done in Python before a decision."""

    def _observed(self, pair: int, entry: int) -> None:
        """For an agent that keeps more than its belief."""

    def _decide(self, stage: int, state: int, fresh: bool) -> int:
        if self._prepares == "step" or (fresh and self._prepares):
            self._prepare()
        self._mind.chances.fill(0.0)
        pair = decide(self._rule, self._tables, self._mind, stage, state, fresh)
        if pair < 0:
            raise _gain_too_large()
        return pair

    @property
    def _is_compiled(self) -> bool:
        """False once a subclass has changed how it acts or learns."""
        methods = self.act, self.observe, self._decide
        own = Agent.act, Agent.observe, Agent._decide
        is_own = [getattr(method, "__func__", None) for method in methods] == list(own)
        return is_own and self._prepares != "step" and not self._lens

    def _play(self, world: World, record: Record, episodes: range, where: list[int]) -> None:
        """The same steps as `act` and `observe`, compiled. ``where[0]`` follows the step."""
        tables, horizon, stride = self._tables, self._horizon, 8
        self._mind = self._mind._replace(wants_chances=bool(record.chances.size))
        step, stop = episodes.start * horizon, episodes.stop * horizon
        while step < stop:
            where[0], until = step, min(step + stride, stop)
            if self._prepares:
                self._prepare()
                until = step + horizon
            started = time.perf_counter()
            step, fault = play(self._rule, tables, self._mind, world, record, step, until)
            stride = 4 * stride if time.perf_counter() - started < LONGEST_CALL else stride // 2 + 1
            if fault:
                where[0] = step
                raise self._fault(fault, world, record, step)

    def _fault(self, fault: int, world: World, record: Record, step: int) -> ThermoMDPError:
        if fault != IMPOSSIBLE:
            return _gain_too_large()
        pair, entry = record.pairs.item(step), record.entries.item(step)
        earlier = self._steps + int((record.pairs.ravel()[:step] >= 0).sum())
        return self._started._impossible(earlier, pair, world.outcome[entry])


def read_replan(replan: Any) -> Replan:
    if replan == "step":
        return "step"
    if replan == "episode":
        return "episode"
    raise ModelError(f'replan must be "step" or "episode", not {replan!r}.')


def _gain_too_large() -> ThermoMDPError:
    return too_large_to_enumerate("Give the agent a number of rollouts=.")
