"""Any stated program as an agent."""

import copy
from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.agents.agent import Replan, read_replan
from thermo_mdp.agents.following import Follower, Rules
from thermo_mdp.errors import ModelError
from thermo_mdp.models import MDP, DirichletMDP, LinearMDP, ModelFamily
from thermo_mdp.models.energies import read_beta
from thermo_mdp.models.history import Memory
from thermo_mdp.policies import Policy
from thermo_mdp.programs import Problem
from thermo_mdp.programs.problem import read_program
from thermo_mdp.terms import Constraint, Cost, Minimize, Objective, TransitionKL
from thermo_solvers.minima import cheapest

MOST_REMEMBERED = 2_000_000  # pairs, over all the plans that are kept for reuse


class Planner(Follower):
    """Solves a program on what it believes, and follows the answer.

    Parameters
    ----------
    objective, constraints, memory, sensor : as for `Problem`
        Constraints hold in the model that is planned on, which may not be the true one. With a
        sensor, the agent is told the state and draws its own reading. It learns from outcomes.
    model : "mean" for the posterior-mean model, or "sample" for a member drawn from the belief
    replan : "episode" or "step"
        The latter is refused with constraints, whose budgets would reset, and with terms that are
        not a sum over states.
    options : passed to `Problem.solve`

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> Planner(tm.Maximize(tm.Reward() + 0.1 * tm.Entropy()))
    Planner(Maximize(Reward() + 0.1 * Entropy()))
    """

    _home = "a ModelFamily or a DirichletMDP"

    def __init__(
        self,
        objective: Objective,
        constraints: Iterable[Constraint] = (),
        *,
        model: Literal["mean", "sample"] = "mean",
        replan: Replan = "episode",
        memory: Memory | None = None,
        sensor: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.objective, self.constraints = objective, read_program(objective, constraints)
        if not (isinstance(model, str) and model in ("mean", "sample")):
            raise ModelError(f'A Planner\'s model is "mean" or "sample", not {model!r}.')
        self.model, self.replan, self._options = model, read_replan(replan), options
        self._prepares, self._plans_each_step = self.replan, self.replan == "step"
        self._structure: dict[str, Any] = copy.deepcopy({"memory": memory, "sensor": sensor})
        stated = [objective.expression, *(each.excess for each in self.constraints)]
        terms = [term for each in stated for _, term in each.parts]
        self._needs_weights = model == "mean" or any(term.needs_belief for term in terms)
        obstacles: list[object] = [
            *self.constraints,
            *(term for term in terms if not term.per_state),
        ]
        obstacles += ["a sensor"] * (sensor is not None)
        if replan == "step" and obstacles:
            raise ModelError(
                f'replan="step" cannot keep to {obstacles[0]!r}, which concerns the whole episode '
                'and would start afresh at each step. Use replan="episode".'
            )

    @staticmethod
    def kl_control(beta: float, **options: Any) -> "Planner":
        """Todorov's program: embeds the model as a linear MDP (by least squares, where there is no
        exact embedding), solves that, and acts greedily on its values. ``options`` are `Planner`'s.
        """
        return _KLControl(beta, **options)

    def __repr__(self) -> str:
        limits = f", {list(self.constraints)}" if self.constraints else ""
        return f"Planner({self.objective!r}{limits})"

    def _start(self, belief: ModelFamily) -> None:
        self.policy = None

    @property
    def _is_markov(self) -> bool:
        return self.replan == "step" and self.model == "mean"

    def _fixed_policy(self, belief: ModelFamily) -> Policy | None:
        is_settled = self.replan == "episode" and self.model == "mean"
        return super()._fixed_policy(belief) if is_settled else None

    def _prepare(self) -> None:
        belief = self.belief
        member = belief._draw(self._rng) if self.model == "sample" else None
        key: Hashable = member, belief._weights.tobytes() if self._needs_weights else None

        def plan() -> tuple[Policy, Rules]:
            model = (
                belief.mean_model() if member is None else belief._informing(belief.models[member])
            )
            return self._compiled(self._solve(model))

        room = min(MOST_REMEMBERED // len(self._members.template.pairs), 2 * len(belief)) + 2
        self._follow(*self._memo.get(self._members, key, plan, room))

    def _policy_for(self, belief: DirichletMDP, rng: np.random.Generator) -> Any:
        is_mean = self.model == "mean"
        return self._solve(
            belief.mean_model() if is_mean else belief._informing(belief.sample(rng))
        )

    def _solve(self, model: MDP) -> Any:
        return Problem(model, self.objective, self.constraints, **self._structure).solve(
            **self._options
        )


class _KLControl(Planner):
    def __init__(self, beta: float, **options: Any) -> None:
        super().__init__(Minimize(Cost() + TransitionKL() / read_beta(beta)), (), **options)
        self.beta = beta

    def __repr__(self) -> str:
        return f"Planner.kl_control({self.beta!r})"

    def _solve(self, model: MDP) -> Policy:
        linear = LinearMDP.embed(model, beta=self.beta, approximate=True)
        values = Problem(linear, self.objective).solve(**self._options)._solver_values
        assert values is not None
        weights = cheapest(
            model.pairs.first, model.charges()[0] + model.process().lookahead(values)
        )
        return Policy._on_pairs(model.pairs, weights, model._idle)
