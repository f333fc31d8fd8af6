"""A Bayesian network whose nodes have roles."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.arrays import as_distributions, as_floats
from thermo_mdp.errors import ModelError
from thermo_mdp.estimate import Estimate
from thermo_mdp.networks.accounting import (
    Chain,
    EntropyProduction,
    InformationExchange,
    Thermodynamics,
)
from thermo_mdp.networks.joint import Entropies, Joint, Node, Sampling
from thermo_mdp.networks.screening import Screen
from thermo_solvers.kernels import Floats

Names = Iterable[Hashable] | Hashable


class CausalNetwork:
    """Discrete nodes, each with a table given its parents. Information is in nats.

    Nodes with ``role="system"`` form a chain, in the order that they are added.

    Measures are exact, by variable elimination, where that is small enough, and else sampled. They
    are floats with a ``standard_error``. ``exact=True`` raises `TooLargeError` in place of that,
    and ``samples=`` (with a ``seed=``) always samples.

    Examples
    --------
    >>> net = CausalNetwork()
    >>> net.add("x1", [0.5, 0.5], role="system")
    >>> net.add("m1", [[0.9, 0.1], [0.1, 0.9]], parents=["x1"], role="controller")
    >>> round(net.mutual_information(["x1"], ["m1"]), 6)
    0.368064
    """

    def __init__(self) -> None:
        self._joint, self._last_system = Joint(), list[Hashable]()

    @staticmethod
    def unrolled(
        model: Any, policy: Any, *, steps: int | None = None, readings: bool = False
    ) -> "CausalNetwork":
        """A policy at work in a model or a `ModelFamily`.

        States are ``"x1"``, ``"x2"``, ..., and actions ``"u1"``, .... A family adds a
        ``"parameter"``, and any outcomes ``"o1"``, .... With ``readings``, a sensor adds ``"y1"``,
        .... ``steps`` is by default the horizon, or 3 if there is none.
        """
        from thermo_mdp.networks.unrolling import unroll

        return unroll(model, policy, steps, readings)

    def add(
        self, name: Hashable, table: ArrayLike, parents: Names = (), role: str = "other"
    ) -> None:
        """Add a node after its parents. ``table[parents..., own value]`` is its distribution."""
        own = tuple(self._listed(parents))
        self._check_place(name, own, role)
        array = as_floats(table, f"The table of {name!r}")
        needed = tuple(self._joint.nodes[each].size for each in own)
        if array.shape[:-1] != needed or not array.ndim or not array.size:
            raise ModelError(
                f"The table of {name!r} has shape {array.shape}. It needs an axis for each parent, "
                f"{needed}, and then one for its own value."
            )

        def describe(row: int) -> str:
            values = zip(own, np.unravel_index(row, needed) if own else (), strict=True)
            return f"node {name!r}" + "".join(f", {parent} = {value}" for parent, value in values)

        self._insert(name, as_distributions(array, describe), own, role, array.shape[-1])

    @property
    def nodes(self) -> list[Hashable]:
        return list(self._joint.nodes)

    @property
    def graph(self) -> Any:
        """A networkx.DiGraph copy. Each node has its ``role`` and its ``size``."""
        import networkx as nx

        graph = nx.DiGraph()
        for name, node in self._joint.nodes.items():
            graph.add_node(name, role=node.role, size=node.size)
            graph.add_edges_from((parent, name) for parent in node.parents)
        return graph

    def role(self, name: Hashable) -> str:
        return self._node(name).role

    def parents(self, name: Hashable) -> list[Hashable]:
        return list(self._node(name).parents)

    def ancestors(self, name: Hashable) -> list[Hashable]:
        """In topological order."""
        return self._joint.closure(self._node(name).parents)

    def table(self, name: Hashable) -> Floats:
        return np.array(self._joint.factor(self._known([name])[0]).table)

    def d_separated(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Whether the graph alone makes two sets of nodes independent, given a third."""
        import networkx as nx

        known = set(self._known(given))
        left, right = (set(self._known(each)) - known for each in (first, second))
        return not left & right and bool(nx.is_d_separator(self.graph, left, right, known))

    def marginal(self, names: Names) -> Floats:
        """The joint distribution of some nodes, with an axis for each."""
        return np.array(self._joint.marginal(self._known(names)))

    def entropy(self, names: Names, given: Names = (), **sampling: Any) -> Estimate:
        """H(names | given)."""
        return self._measure([(1, self._known(names))], self._known(given), sampling)

    def mutual_information(
        self, first: Names, second: Names, given: Names = (), **sampling: Any
    ) -> Estimate:
        """I(first; second | given)."""
        left, right = self._known(first), self._known(second)
        return self._measure(
            [(1, left), (1, right), (-1, left + right)], self._known(given), sampling
        )

    def transfer_entropy(self, source: Names, target: Names, **sampling: Any) -> Estimate:
        """The sum over k of I(target[k]; source[:k] | target[:k]), for two series of nodes."""
        sources, targets = self._known(source), self._known(target)
        sums: Entropies = [(1, targets)]
        screen = Screen(self._joint.nodes)
        for step, own in enumerate(targets):
            given = screen.boundary([own])
            sums += [(-1, [own, *given]), (1, given)]
            screen.know([own, *sources[step : step + 1]])
        return self._joint.measure([sums], Sampling(**sampling))[0].at_least(0)

    def information_sets(self) -> dict[str, Any]:
        """The nodes behind I_ini, I_tr and I_fin, as arguments of `mutual_information`.

        ``"initial"`` and ``"final"`` are (first, second); ``"transfer"`` lists triples.
        """
        chain, nodes = Chain(self._joint), self._joint.nodes
        read = [
            [each for each in nodes[name].parents if nodes[each].role == "system"]
            for name in chain.others
        ]
        return {
            "initial": (chain.system[:1], self.parents(chain.system[0])),
            "transfer": [
                ([name], read[place], chain.others[:place])
                for place, name in enumerate(chain.others)
                if read[place]
            ],
            "final": (chain.system[-1:], chain.others),
        }

    def information_exchange(self, **sampling: Any) -> InformationExchange:
        """I_ini, I_tr, I_fin and Theta, between the system and all else that leads to it."""
        return Chain(self._joint).exchange(Sampling(**sampling))

    def entropy_production(self, backward: Mapping[Any, ArrayLike]) -> EntropyProduction:
        """``backward`` maps each system node after the first to the table of the reversed step.

        That has the axes of the node's own, with the places of the two system states swapped.
        """
        # Its fields are computed later, when more nodes may have been added.
        return EntropyProduction(Chain(self._joint.copy()), backward)

    def thermodynamics(
        self, energies: Mapping[Any, ArrayLike], *, start: ArrayLike, end: ArrayLike,
        beta: float = 1.0, **sampling: Any,
    ) -> Thermodynamics:  # fmt: skip
        """Work, heat and free energy, where each step is a relaxation in one bath.

        ``energies`` maps each system node after the first to E[its other parents..., state] during
        the step that leads to it. ``start`` and ``end`` are those before and after all steps.
        """
        return Chain(self._joint).thermodynamics(energies, start, end, beta, Sampling(**sampling))

    def plot(self, ax: Any = None) -> Any:
        """Draw it with a lane for each role, and time running to the right. Returns the Axes."""
        from thermo_mdp.networks.drawing import draw

        return draw(self._joint.nodes, ax)

    def __repr__(self) -> str:
        edges = sum(len(node.parents) for node in self._joint.nodes.values())
        return f"CausalNetwork({len(self._joint.nodes)} nodes, {edges} edges)"

    def _insert(
        self,
        name: Hashable,
        table: Floats | None,
        parents: Sequence[Hashable],
        role: str,
        size: int,
    ) -> None:
        self._joint.nodes[name] = Node(tuple(parents), role, size, table, len(self._joint.nodes))
        self._last_system = [name] if role == "system" else self._last_system

    def _check_place(self, name: Hashable, parents: tuple[Hashable, ...], role: str) -> None:
        nodes = self._joint.nodes
        if not isinstance(name, Hashable) or not (isinstance(role, str) and role):
            raise ModelError(
                f"A node needs a name such as text, and a role; not {name!r} and {role!r}."
            )
        if name in nodes or name in parents:
            raise ModelError(
                f"Node {name!r} is already there, or is its own parent. A network has no cycles: "
                "give each step its own node."
            )
        for parent in parents:
            if parent not in nodes or parents.count(parent) > 1:
                raise ModelError(
                    f"Node {name!r} has the parent {parent!r}, which is repeated or not there yet. "
                    "Add parents first; a network has no cycles."
                )
            if role == nodes[parent].role == "system" and parent not in self._last_system:
                raise ModelError(
                    f"System node {name!r} has the parent {parent!r}, which skips a step. Its only "
                    f"system parent can be {self._last_system[0]!r}."
                )

    def _listed(self, names: Any) -> list[Hashable]:
        is_one = isinstance(names, str) or not isinstance(names, Iterable)
        return (
            [names]
            if is_one or (isinstance(names, tuple) and names in self._joint.nodes)
            else list(names)
        )

    def _known(self, names: Names) -> list[Hashable]:
        return [name for name in dict.fromkeys(self._listed(names)) if self._node(name)]

    def _node(self, name: Hashable) -> Node:
        if name not in self._joint.nodes:
            raise ModelError(f"There is no node {name!r}. The first are {self.nodes[:5]}.")
        return self._joint.nodes[name]

    def _measure(
        self, entropies: Entropies, given: list[Hashable], sampling: dict[str, Any]
    ) -> Estimate:
        if given:
            screen = Screen(self._joint.nodes)
            screen.know(given)
            given = screen.boundary(name for _, names in entropies for name in names)
        sums: Entropies = [(weight, [*names, *given]) for weight, names in entropies]
        sums.append((-sum(weight for weight, _ in entropies), given))
        return self._joint.measure([sums], Sampling(**sampling))[0].at_least(0)
