"""A finite set of candidate models, with a belief about which is true."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import Frozen, as_generator, drawn
from thermo_mdp.errors import ImpossibleDataError, ModelError, UndefinedError
from thermo_mdp.estimate import Estimate
from thermo_mdp.models.gain import policy_gain
from thermo_mdp.models.hierarchy import Classes
from thermo_mdp.models.mdp import MDP
from thermo_mdp.models.members import Members
from thermo_mdp.models.pomdp import POMDP
from thermo_mdp.models.priors import Grid, read_prior
from thermo_mdp.policies.labels import Labels
from thermo_mdp.policies.policy import Seed
from thermo_solvers.kernels import Floats, pointers
from thermo_solvers.learning.episodes import learn
from thermo_solvers.learning.plans import tail_regrets
from thermo_solvers.learning.tables import pair_information, pair_variance


class ModelFamily(Frozen):
    """Models that differ in their probabilities or payoffs, and the chance that each is true.

    A family is a belief. It cannot be changed: `update` returns the posterior. A learner sees
    outcomes, which are next states unless the models are from `MDP.from_outcomes`. A reward is
    evidence only through the outcome.

    Parameters
    ----------
    models : MDPs or POMDPs, or a mapping from labels to them
        They share their states, available actions, start and criterion.
    prior : (M,) probabilities, or a mapping from labels to them; uniform by default
    labels : a name for each member

    Examples
    --------
    >>> coins = {p: MDP([[[1 - p, p]]] * 2, rewards=[0, 1], horizon=5) for p in (0.2, 0.6)}
    >>> ModelFamily(coins).update(state=0, action=0, outcome=1).probabilities
    array([0.25, 0.75])
    """

    _members: Members
    _log_weights: Floats
    _weights: Floats
    _steps: int  # observations since the prior
    _classes: Classes | None = None

    def __init__(
        self,
        models: Iterable[MDP | POMDP] | Mapping[Any, MDP | POMDP],
        prior: ArrayLike | Mapping[Any, float] | None = None,
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        if isinstance(models, Mapping):
            models, labels = list(models.values()), list(models) if labels is None else labels
        listed = list(models) if isinstance(models, Iterable) else []
        if not listed:
            raise ModelError(f"A ModelFamily needs a list of one or more MDPs, not {models!r}.")
        names = Labels("member", len(listed), labels, argument="labels")
        weights = read_prior(prior, names)
        if isinstance(listed[0], POMDP):
            from thermo_mdp.models.hidden_family import POMDPFamily

            # Not in __new__, since the models may come from a generator that can be read once.
            object.__setattr__(self, "__class__", POMDPFamily)
        self._read(listed, names)
        with np.errstate(divide="ignore"):
            self._set(_weights=weights, _log_weights=np.log(weights), _steps=0)

    def _read(self, models: Sequence[Any], labels: Labels) -> None:
        self._set(_members=Members(models, labels))

    @classmethod
    def hierarchical(cls, classes: "Mapping[Any, ModelFamily]", prior: Any = None) -> Self:
        """Two levels: which class of models is true, and which member of it.

        Each family's belief is the prior within its class, and ``prior`` is over the classes.
        Members are labelled (class, own label).

        >>> coin = lambda p: MDP([[[1 - p, p]]] * 2, rewards=[0, 1], horizon=5)
        >>> bent, fair = ModelFamily.from_function(coin, [0.1, 0.9]), ModelFamily([coin(0.5)])
        >>> belief = ModelFamily.hierarchical({"bent": bent, "fair": fair}).update(0, 0, 1)
        >>> belief.class_probabilities.round(6), belief.probabilities_within("bent").round(6)
        (array([0.5, 0.5]), array([0.1, 0.9]))
        """
        families = list(classes.values()) if isinstance(classes, Mapping) else []
        if not families or not all(isinstance(each, ModelFamily) for each in families):
            raise ModelError(
                "hierarchical needs a mapping from each class's name to its ModelFamily."
            )
        names = Labels("class", len(families), classes, argument="classes")
        labels = [(name, own) for name, family in classes.items() for own in family.labels]
        result = cls([model for each in families for model in each.models], labels=labels)
        with np.errstate(divide="ignore"):
            tops = zip(np.log(read_prior(prior, names)), families, strict=True)
        logs = np.concatenate([top + family._log_weights for top, family in tops])
        first = pointers(np.array(list(map(len, families))))
        result = result._believing(logs, np.exp(logs), 0)._with(_classes=Classes(names, first))
        return result._continuing(families)

    def _continuing(self, families: Sequence[Any]) -> Self:
        """With whatever its classes know of the present episode."""
        return self

    @classmethod
    def from_function(
        cls,
        build: Callable[..., MDP | POMDP],
        grid: Iterable[Any] | Mapping[str, Iterable[Any]],
        prior: Any = None,
    ) -> Self:
        """A member ``build(value)`` for each value in ``grid``, which is its label.

        A mapping gives ``build(**point)`` for each point of the product of its values, labelled by
        the tuple of them. ``prior`` may also be a function, called like ``build``, that gives a
        weight in any scale.

        >>> build = lambda p, prize: MDP([[[1 - p, p]]] * 2, rewards=[0, prize], horizon=5)
        >>> ModelFamily.from_function(build, {"p": [0.2, 0.6], "prize": [1, 2]}).labels
        ((0.2, 1), (0.2, 2), (0.6, 1), (0.6, 2))
        """
        points = Grid(grid)
        prior = points.flattened(prior)
        return cls(points.map(build), prior, points.labels)

    @property
    def models(self) -> tuple[MDP, ...]:
        return self._members.models

    @property
    def labels(self) -> Sequence[Any]:
        return self._members.labels.names

    @property
    def probabilities(self) -> Floats:
        """(M,): the belief."""
        return self._weights.copy()

    @property
    def log_probabilities(self) -> Floats:
        """These stay finite for any member that the data has not ruled out."""
        return self._log_weights.copy()

    @property
    def classes(self) -> Sequence[Any]:
        """The names of a hierarchical family's classes."""
        return self._hierarchy.labels.names

    @property
    def class_probabilities(self) -> Floats:
        return self._hierarchy.totals(self._weights)

    def probabilities_within(self, name: Any) -> Floats:
        """The belief about a class's members, if that class is true."""
        logs = self._log_weights[self._hierarchy.members(self._hierarchy.labels.index(name))]
        if logs.max() == -np.inf:
            raise UndefinedError(
                f"The class {name!r} is ruled out, so nothing is believed within it."
            )
        weights = np.exp(logs - logs.max())
        return np.asarray(weights / weights.sum())

    @property
    def _hierarchy(self) -> Classes:
        if self._classes is None:
            raise UndefinedError(
                "This family has no classes. Build it with ModelFamily.hierarchical."
            )
        return self._classes

    @property
    def n_states(self) -> int:
        return self._members.template.n_states

    @property
    def n_actions(self) -> int:
        return self._members.template.n_actions

    @property
    def states(self) -> Sequence[Any]:
        return self._members.template.states

    @property
    def actions(self) -> Sequence[Any]:
        return self._members.template.actions

    @property
    def horizon(self) -> int | None:
        return self._members.template.horizon

    def update(self, state: Any, action: Any, outcome: Any, stage: int | None = None) -> Self:
        """The posterior after one step. ``stage`` is needed if the models vary with time.

        Raises
        ------
        ImpossibleDataError : if every member with any weight rules the outcome out
        """
        seen = self._members.seen
        if stage is None and seen.tables.state_stride:
            raise ModelError("These models vary with time, so update needs stage=.")
        stage = self._stage(stage or 0)
        pair = seen.pair(stage, seen.pairs.states.index(state), seen.pairs.actions.index(action))
        index = seen.outcomes.index(outcome)
        posterior = self.log_probabilities, self.probabilities
        if not learn(seen.tables, seen.entry(pair, index), pair, *posterior):
            raise self._impossible(self._steps, pair, index)
        return self._believing(*posterior, self._steps + 1)

    def sample(self, seed: Seed = None) -> MDP:
        """A member, drawn from the belief. In a loop, pass one Generator."""
        return self.models[self._draw(as_generator(seed))]

    def mean_model(self) -> MDP:
        """The model with the expected transitions and payoffs. It has `InformationGain`."""
        return self._informing(self._members.mean_model(self._weights))

    def regret(self, policy: Any, *, state: Any = None, stage: int = 0) -> float:
        """E[V* - V(policy)] under the belief, from ``initial`` or from a state at a stage.

        ``policy`` is (T, S) actions, (T, S, A) probabilities, or any form that `evaluate` takes.
        """
        members, starts, stage = self._members, self._starts(state, stage), self._stage(stage)
        total = 0.0
        for share, plan in members.plans(policy):
            regrets = tail_regrets(members.seen.tables, members.gaps, plan, stage)[stage]
            total += share * float(starts @ regrets @ self._weights)
        return total

    def information_gain(
        self,
        policy: Any,
        *,
        state: Any = None,
        stage: int = 0,
        exact: bool | None = None,
        rollouts: int | None = None,
        seed: Seed = 0,
    ) -> Estimate:
        """I(member; the rest of the episode), in nats: a float with a ``standard_error``.

        By default it is exact if the histories are few, and else sampled from 8,192 rollouts.
        ``exact=True`` raises `TooLargeError` in place of sampling; ``rollouts=`` always samples.
        """
        plans, starts = self._members.plans(policy), self._starts(state, stage)
        tables, stage = self._members.seen.tables, self._stage(stage)
        return policy_gain(tables, plans, self._weights, starts, stage, exact, rollouts, seed)

    def to_gymnasium(self, truth: Any = None) -> Any:
        """An environment that runs one member: ``truth``, or one drawn at each seeded reset."""
        from thermo_mdp.models.environment import Environment

        weights = self._weights
        if truth is not None:
            weights = np.arange(len(self)) == self._members.labels.index(truth, "truth")
        return Environment(self._members, np.asarray(weights, float))

    def __len__(self) -> int:
        return len(self._weights)

    def __repr__(self) -> str:
        return f"ModelFamily({len(self)} members, each {self._members.template!r})"

    def _believing(self, log_weights: Floats, weights: Floats, steps: int) -> Self:
        return self._with(_log_weights=log_weights, _weights=weights, _steps=steps)

    def _draw(self, rng: np.random.Generator) -> int:
        return int(drawn(self._weights, rng.random()))

    def _informing(self, model: MDP) -> MDP:
        """A model like the members, which also knows what this belief would learn from a step."""
        tables = self._members.seen.tables
        return model._with(
            _information=pair_information(tables, self._weights),
            _variance=pair_variance(tables, self._weights),
        )

    def _impossible(self, earlier_steps: int, pair: int, outcome: int) -> ImpossibleDataError:
        seen = self._members.seen
        return ImpossibleDataError(
            f"Step {earlier_steps + 1} went from {seen.pairs.describe(pair)} to "
            f"{seen.outcomes.describe(outcome)}, which every member with any weight rules out. "
            "The belief is unchanged. Check the data, or add a member that allows it."
        )

    def _stage(self, stage: int) -> int:
        return 0 if self.horizon is None else Labels("stage", self.horizon).index(stage)

    def _starts(self, state: Any, stage: int) -> Floats:
        template = self._members.template
        if self._members.horizon and state is not None:
            return np.asarray(np.arange(self.n_states) == template.pairs.states.index(state), float)
        if stage:
            raise ModelError("With stage=, give the state= to start from.")
        return template.initial
