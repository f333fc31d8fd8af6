"""The policy interface, for tables of probabilities and mixtures of them."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import (
    Frozen,
    as_count,
    as_distributions,
    as_floats,
    as_generator,
    as_number,
    drawn,
)
from thermo_mdp.errors import ModelError, UndefinedError
from thermo_mdp.policies.labels import Labels, adopted, aligned
from thermo_mdp.policies.observed import Observed
from thermo_mdp.policies.pairs import Pairs
from thermo_solvers.dynamics import normalised, uniform
from thermo_solvers.kernels import Floats, Indices, Integers
from thermo_solvers.minima import likeliest

if TYPE_CHECKING:
    import pandas as pd

Item = TypeVar("Item")
Seed = int | np.random.Generator | None


class Policy(Frozen):
    """The probability of each action in each state, and perhaps at each stage.

    ``np.asarray(policy)`` gives the table. Nothing is decided in a terminal state; a solved
    policy's row there holds a placeholder action, so that every row sums to 1.

    Parameters
    ----------
    probabilities : (S, A) or (T, S, A)
    states, actions : labels; by default, those of a DataFrame

    Examples
    --------
    >>> policy = Policy([[0.25, 0.75], [1, 0]], states=["low", "high"], actions=["wait", "act"])
    >>> policy.probabilities("low")
    array([0.25, 0.75])
    >>> policy.act("high", seed=0)
    'wait'
    """

    memory: int = 0  # how many of its last actions it sees
    _pairs: Pairs
    _weights: Floats
    _idle: Indices | None  # each state's placeholder action

    def __init__(
        self,
        probabilities: ArrayLike,
        *,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
    ) -> None:
        table = as_floats(probabilities, "A policy")
        if table.ndim not in (2, 3) or not table.size:
            raise ModelError(
                f"A policy has shape (S, A) or (T, S, A), not {table.shape}. "
                "For one action in each state, use Policy.deterministic."
            )
        states, actions = adopted(states, 0, probabilities), adopted(actions, 1, probabilities)
        axes = Labels("state", table.shape[-2], states), Labels("action", table.shape[-1], actions)
        table = as_floats(aligned(probabilities, "A policy", *axes), "A policy")
        pairs = Pairs.where(table != 0, *axes)
        table = as_distributions(table, lambda node: f"the policy in {pairs.describe_node(node)}")
        self._set(_pairs=pairs, _weights=pairs.gather(table), _idle=None)

    @classmethod
    def deterministic(cls, actions: ArrayLike, n_actions: int) -> Self:
        """The policy that takes action ``actions[s]``, or ``actions[t, s]``."""
        chosen, n_actions = np.asarray(actions), as_count(n_actions, "n_actions")
        if chosen.dtype.kind not in "iu" or chosen.ndim not in (1, 2) or not chosen.size:
            raise ModelError("A deterministic policy is an (S,) or (T, S) array of action indices.")
        axes = Labels("state", chosen.shape[-1]), Labels("action", n_actions)
        first = np.arange(chosen.size + 1, dtype=np.uint32)
        horizon = len(chosen) if chosen.ndim == 2 else None
        pairs = Pairs(first, chosen.ravel().astype(np.uint32), *axes, horizon)
        if (wrong := np.flatnonzero((chosen < 0) | (chosen >= n_actions))).size:
            raise ModelError(
                f"The policy takes action {chosen.flat[wrong[0]]} in "
                f"{pairs.describe_node(wrong[0])}, but actions run from 0 to {n_actions - 1}."
            )
        return cls._on_pairs(pairs, np.ones(chosen.size), None)

    @classmethod
    def from_data(cls, model: Any, data: Any, *, smoothing: float = 0.0) -> Self:
        """The share of each action among the choices observed in each state.

        ``data`` is as for `thermo_mdp.fit`; without a stage, one table serves all stages.
        ``smoothing`` is added to the count of each available action. A state with no choices gets
        the uniform policy. With few choices in a state, shares overstate the information used.

        >>> import thermo_mdp as tm
        >>> np.asarray(Policy.from_data(tm.MDP.one_step(costs=[0, 1]), [(0, 1)] * 3 + [(0, 0)]))
        array([[[0.25, 0.75]]])
        """
        if not isinstance(pairs := getattr(model, "pairs", None), Pairs):
            raise ModelError(
                f"from_data takes a model and then the data, not {type(model).__name__}."
            )
        if as_number(smoothing, "smoothing") < 0:
            raise ModelError(f"smoothing must not be negative, as {smoothing!r} is.")
        counts = Observed(data).counts(pairs) + smoothing
        return cls._on_pairs(
            pairs, normalised(pairs.first, counts, uniform(pairs.first)), model._idle
        )

    @classmethod
    def _on_pairs(cls, pairs: Pairs, weights: Floats, idle: Indices | None) -> Self:
        policy = cls.__new__(cls)
        policy._set(_pairs=pairs, _weights=weights, _idle=idle)
        return policy

    @property
    def shape(self) -> tuple[int, ...]:
        return self._pairs.shape

    @property
    def components(self) -> "tuple[tuple[float, Policy], ...]":
        """The tables among which this policy draws at the start, with their weights."""
        return ((1.0, self),)

    def probabilities(self, state: Hashable, stage: int = 0) -> Floats:
        """The (A,) probabilities in one state."""
        pairs = self._pairs
        index = node = pairs.states.index(state)
        if pairs.horizon is not None:
            node += Labels("stage", pairs.horizon).index(stage) * pairs.states.size
        row, own = np.zeros(pairs.actions.size), slice(*pairs.first[node : node + 2])
        row[pairs.choices[own]] = self._weights[own]
        if self._idle is not None and own.start == own.stop:
            row[self._idle[index]] = 1.0
        return row

    def act(self, state: Hashable, stage: int = 0, *, seed: Seed = None) -> Any:
        """Draw an action, and return its label. In a loop, pass one Generator as ``seed``."""
        row = self.probabilities(state, stage)
        return self._pairs.actions.names[drawn(row, as_generator(seed).random())]

    def most_likely(self) -> Integers:
        """The index of the likeliest action: (S,) or (T, S)."""
        pairs, (idle, placeholders) = self._pairs, self._placeholders()
        result = likeliest(pairs.first, pairs.choices, self._weights)
        result[idle] = placeholders
        return result.reshape(self.shape[:-1])

    def to_frame(self) -> "pd.DataFrame":
        """A row for each action with positive probability."""
        import pandas as pd

        frame = pd.DataFrame({**self._pairs.columns(), "probability": self._weights})
        return frame[self._weights > 0].reset_index(drop=True).infer_objects()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        table: Floats = self._pairs.scatter(self._weights, "the policy")
        table.reshape(-1, self.shape[-1])[self._placeholders()] = 1.0
        return table.astype(dtype or np.float64, copy=False)

    def __repr__(self) -> str:
        return f"Policy(shape={self.shape})"

    def _placeholders(self) -> tuple[Integers, Integers]:
        nodes = np.flatnonzero(self._pairs.first[1:] == self._pairs.first[:-1])
        return nodes, nodes if self._idle is None else self._idle[nodes % len(self._idle)]

    def _entries(self) -> tuple[Integers, Integers, Floats]:
        """Node, action and probability of each entry of the table, placeholders included."""
        nodes, choices = np.divmod(self._pairs.positions(), self.shape[-1])
        idle_nodes, idle_choices = self._placeholders()
        weights = np.append(self._weights, np.ones(len(idle_nodes)))
        return np.append(nodes, idle_nodes), np.append(choices, idle_choices), weights

    def _weights_on(self, pairs: Pairs, what: str = "The policy") -> tuple[Floats, Integers]:
        """Probabilities for a model's pairs, and the positions of any that the model lacks."""
        if pairs is self._pairs:
            return self._weights, np.zeros(0, np.int64)
        if self.shape not in (pairs.shape, pairs.shape[-2:]):
            raise ModelError(f"{what} has shape {self.shape}, but the model needs {pairs.shape}.")
        nodes, choices, weights = self._entries()
        stages, states = np.divmod(nodes, pairs.states.size)
        nodes = stages * pairs.states.size + renumbering(self._pairs.states, pairs.states)[states]
        choices = renumbering(self._pairs.actions, pairs.actions)[choices]
        positions = nodes * pairs.actions.size + choices
        if pairs.horizon is not None and self._pairs.horizon is None:
            offsets = np.arange(pairs.horizon)[:, None] * pairs.states.size * pairs.actions.size
            positions, weights = (offsets + positions).ravel(), np.tile(weights, pairs.horizon)
        found, result = pairs.locate(positions), np.zeros(len(pairs))
        result[found[found >= 0]] = weights[found >= 0]
        deciding = (pairs.first[1:] > pairs.first[:-1])[positions // pairs.actions.size]
        return result, positions[(found < 0) & deciding & (weights > 0)]


class MixturePolicy(Policy):
    """Draws one of several policies before the first step, and keeps to it.

    A constrained average-cost program may need one, to share time between closed classes.
    """

    _components: tuple[tuple[float, Policy], ...]

    def __init__(self, policies: Sequence[Policy], weights: ArrayLike) -> None:
        shares = as_floats(weights, "weights")
        if not policies or shares.shape != (len(policies),):
            raise ModelError("A mixture needs at least one policy, and one weight for each.")
        shares = as_distributions(shares, lambda _: "the mixture's weights")
        components = tuple(
            (float(share) * inner_share, table)
            for share, policy in zip(shares, policies, strict=True)
            for inner_share, table in policy.components
            if share
        )
        self._set(_components=components)

    @property
    def components(self) -> tuple[tuple[float, Policy], ...]:
        return self._components

    @property
    def shape(self) -> tuple[int, ...]:
        return self._components[0][1].shape

    def draw(self, seed: Seed = None) -> Policy:
        """The policy to follow for one run."""
        return one_of(self._components, as_generator(seed))

    @property
    def _weights(self) -> NoReturn:  # type: ignore[override]
        raise UndefinedError(
            "A mixture has no single table of probabilities: it draws one of several policies at "
            "the start and keeps to it. Use its .components or .draw()."
        )

    _pairs = _idle = _weights

    def __repr__(self) -> str:
        shares = [str(round(share, 6)) for share, _ in self._components]
        return f"MixturePolicy(weights=[{', '.join(shares[:8] + ['...'] * (len(shares) > 8))}])"


def one_of(weighted: Sequence[tuple[float, Item]], rng: np.random.Generator) -> Item:
    if len(weighted) == 1:
        return weighted[0][1]
    return weighted[int(drawn(np.array([share for share, _ in weighted]), rng.random()))][1]


def renumbering(own: Labels, other: Labels) -> Integers:
    """Match by label where both sides have labels, else by position."""
    if not (own.given and other.given) or own.names == other.names:
        return np.arange(own.size)
    return np.array([other.index(name, "The policy's labels") for name in own.names])
