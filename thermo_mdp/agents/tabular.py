"""Information-directed sampling for whole MDPs, from Hao and Lattimore, "Regret bounds for
information-directed reinforcement learning".
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from thermo_mdp.agents.agent import Agent
from thermo_mdp.agents.idps import IDPS
from thermo_mdp.agents.memo import Memo
from thermo_mdp.agents.planner import Planner
from thermo_mdp.arrays import as_count, as_generator, as_number
from thermo_mdp.errors import ModelError
from thermo_mdp.models import DirichletMDP, ModelFamily
from thermo_mdp.models.hidden_family import check_fully_observed
from thermo_mdp.policies import Policy
from thermo_mdp.policies.policy import Seed
from thermo_mdp.terms import Cost, InformationGain, Minimize
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.dynamics import normalised, owners
from thermo_solvers.kernels import Floats, inner
from thermo_solvers.learning.plans import Plan, tail_regrets
from thermo_solvers.ratio import Vertex, least_ratio_over


class Directed(NamedTuple):
    policy: Policy
    ratio: float


class VanillaIDS(Agent):
    """Each episode, the least regret^2 / gain among all policies of a `DirichletMDP`.

    Both are linear in the mean model's occupancy, so a few backward passes find it exactly. With a
    shared kernel they are approximations. ``samples`` models estimate the expected best value.
    """

    _home = "a DirichletMDP; for a family of models, use IDPS or SurrogateIDS"

    def __init__(self, *, samples: int = 16) -> None:
        self.samples = as_count(samples, "samples")

    def plan(
        self, belief: DirichletMDP, seed: Seed = None, *, best_value: float | None = None
    ) -> Directed:
        """``best_value`` is E[V*], in the model's sign, if you know it."""
        if not isinstance(belief, DirichletMDP):
            raise self._misplaced()
        model = belief.mean_model()
        process, (cost, ended), pairs = model.process(), model.charges(), model.pairs
        assert model._information is not None
        # Information is not discounted, and the occupancy is.
        discounts = model.discount ** (owners(pairs.first) // model.n_states)
        gain = np.resize(model._information, len(pairs)) / np.maximum(discounts, 1e-150)
        greedy = process.optimise(cost, 0.0, Accuracy())
        if best_value is None:
            own = Policy._on_pairs(pairs, greedy.policy, model._idle)
            least = greedy.value - belief.regret(own, samples=self.samples, seed=as_generator(seed))
        else:
            least = model._sign * as_number(best_value, "best_value") - inner(model.initial, ended)

        def vertex(policy: Floats) -> Vertex[Floats]:
            occupancy = process.visits(policy).occupancy
            regret = inner(occupancy, cost) - least
            return Vertex(occupancy, regret * (regret > 1e-12 * abs(least)), inner(occupancy, gain))

        def oracle(on_regret: float, on_gain: float) -> Vertex[Floats]:
            return vertex(
                process.optimise(on_regret * cost - on_gain * gain, 0.0, Accuracy()).policy
            )

        found = least_ratio_over(
            oracle, vertex(greedy.policy), lambda ratio, bound: ratio - bound <= 1e-10 * ratio
        )
        occupancy = np.asarray(sum(share * each.choice for share, each in found.parts))
        weights = normalised(pairs.first, occupancy, greedy.policy)
        return Directed(Policy._on_pairs(pairs, weights, model._idle), found.ratio)

    def _policy_for(self, belief: DirichletMDP, rng: np.random.Generator) -> Policy:
        return self.plan(belief, rng).policy


class RegularizedIDS(Planner):
    """Plans on the mean model, for reward + ``weight`` * `InformationGain` of this ``form``."""

    def __init__(
        self, weight: float = 1.0, *, form: Literal["information", "variance"] = "information"
    ) -> None:
        self.weight, self.form = as_number(weight, "weight"), form
        super().__init__(Minimize(Cost() - self.weight * InformationGain(form=form)))

    def __repr__(self) -> str:
        return f"RegularizedIDS({self.weight:g}, form={self.form!r})"


class SurrogateIDS(IDPS):
    """Each episode, the least (regret - epsilon)^2 / gain, in a finite family.

    Gain is information about which cell of `partition` is true. Options are as for `IDPS`.
    """

    _looks_ahead = None  # type: ignore[assignment]

    def __init__(
        self, epsilon: float, *, candidates: Any = "default", rollouts: int | None = 32
    ) -> None:
        super().__init__(candidates=candidates, replan="episode", rollouts=rollouts)
        if as_number(epsilon, "epsilon") < 0:
            raise ModelError(f"epsilon must not be negative, as {epsilon!r} is.")
        self.epsilon, self._cells = float(epsilon), Memo()

    def partition(self, family: ModelFamily) -> list[list[Any]]:
        """Cells of labels. Each member's best policy is epsilon-optimal throughout its cell."""
        check_fully_observed(family, "partition")
        return [[family.labels[member] for member in cell] for cell in self._partition(family)]

    def _partition(self, family: ModelFamily) -> list[list[int]]:
        members, cells = family._members, list[list[int]]()
        plans = (Plan(each, np.zeros(0)) for each in members.optimal)
        regrets = (tail_regrets(members.seen.tables, members.gaps, each, 0)[0] for each in plans)
        losses = np.array([members.template.initial @ each for each in regrets])
        is_close = np.maximum(losses, losses.T) <= self.epsilon
        for member in range(len(family)):
            home = next((cell for cell in cells if is_close[member, cell].all()), None)
            if home is None:
                cells.append(home := [])
            home.append(member)
        return cells

    def _start(self, belief: ModelFamily) -> None:
        cells = self._cells.get(self._members, self.epsilon, lambda: self._partition(belief))
        numbers = {member: number for number, cell in enumerate(cells) for member in cell}
        self._tables = self._members.grouped([numbers[each] for each in range(len(belief))])
        self._rule = self._policy_sampling(belief)._replace(allowance=self.epsilon)
