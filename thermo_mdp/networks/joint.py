"""The joint distribution of a network: marginals, entropies and samples."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_count, as_generator, check_dense, drawn
from thermo_mdp.errors import ModelError, TooLargeError, UndefinedError
from thermo_mdp.estimate import Estimate
from thermo_mdp.networks.elimination import MOST_ENTRIES, SAMPLE, Factor, check_entries, contract
from thermo_mdp.networks.screening import Screen
from thermo_solvers.kernels import Floats, Integers

DEFAULT_SAMPLES, BATCH = 4096, 4096
SMALL_JOINT = 4096
LONG_NETWORK, MOST_IN_SUMMARY = 16, 20_000  # nodes, and entries

Cases = dict[Hashable, Integers]


@dataclass(frozen=True, eq=False)
class Node:
    parents: tuple[Hashable, ...]
    role: str
    size: int
    table: Floats | None  # [parents..., own value]
    rank: int  # its place in a topological order


@dataclass(frozen=True)
class Sampling:
    """``exact`` is True to refuse what is too large, False to sample anyway, or None."""

    exact: bool | None = None
    samples: int | None = None
    seed: Any = 0

    def __post_init__(self) -> None:
        if self.samples is not None and (self.exact or as_count(self.samples, "samples") < 2):
            raise ModelError("samples must be at least 2, and does not go with exact=True.")

    @property
    def tries_exact(self) -> bool:
        return self.exact is not False and self.samples is None


class Given(tuple[Hashable, ...]):
    """In place of some nodes together: each of them given its parents."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Given) and tuple(self) == tuple(other)

    __hash__ = tuple.__hash__


# The sum of weight * H(nodes); and, one case at a time, of -weight * ln p(nodes).
Entropies = list[tuple[float, Sequence[Hashable]]]


class Joint:
    def __init__(self) -> None:
        self.nodes: dict[Hashable, Node] = {}
        self._past = _Past(self)

    def copy(self) -> "Joint":
        result = Joint()
        result.nodes = dict(self.nodes)
        return result

    def ordered(self, names: Iterable[Hashable]) -> list[Hashable]:
        return sorted(set(names), key=lambda name: self.nodes[name].rank)

    def closure(self, names: Iterable[Hashable], start: int = 0) -> list[Hashable]:
        """These nodes and their ancestors, in order, from the rank ``start`` on."""
        found, waiting = set[Hashable](), list(names)
        while waiting:
            if (name := waiting.pop()) not in found and (node := self.nodes[name]).rank >= start:
                found.add(name)
                waiting += node.parents
        return self.ordered(found)

    def factor(self, name: Hashable) -> Factor:
        if (table := self.nodes[name].table) is None:
            raise UndefinedError(f"Node {name!r} has no table yet. Use the network of a result.")
        return Factor((*self.nodes[name].parents, name), table)

    def factors(self, names: Sequence[Hashable]) -> list[Factor]:
        """Tables whose product has these nodes' joint distribution."""
        if self._past.size != len(self.nodes):
            self._past = _Past(self)
        start, summary = self._past.before(names)
        return [*summary, *map(self.factor, self.closure(names, start))]

    def marginal(self, names: Sequence[Hashable]) -> Floats:
        return contract(self.factors(names), names)[0]

    def measure(self, sums: list[Entropies], sampling: Sampling) -> list[Estimate]:
        """Each sum of entropies: all exact, or all from the same sampled cases."""
        keyed = [self._merged(each) for each in sums]
        parts = sorted(
            {names for each in keyed for _, names in each}, key=lambda names: -len(names)
        )
        if sampling.tries_exact:
            try:
                links = {names: self._links(names) for names in parts}
                values = {
                    names: sum(map(self._conditional_entropy, own)) for names, own in links.items()
                }
                return [Estimate(sum(w * values[names] for w, names in each)) for each in keyed]
            except TooLargeError:
                if sampling.exact:
                    raise
        cases = self.sample([name for names in parts for name in names], sampling)
        logs = {names: self.log_probability(names, cases) for names in parts}
        return [estimate(-sum(w * logs[names] for w, names in each)) for each in keyed]

    def _merged(self, entropies: Entropies) -> list[tuple[float, tuple[Hashable, ...]]]:
        weights = defaultdict[tuple[Hashable, ...], float](float)
        for weight, names in entropies:
            weights[names if isinstance(names, Given) else tuple(self.ordered(names))] += weight
        return [(weight, names) for names, weight in weights.items() if weight and names]

    def _links(self, names: tuple[Hashable, ...]) -> list[tuple[tuple[Hashable, ...], int]]:
        """The chain rule, with each node given only what screens it off from those before it.

        Each link is some nodes, and how many of the first are given.
        """
        if isinstance(names, Given):
            return [
                ((*self.nodes[name].parents, name), len(self.nodes[name].parents)) for name in names
            ]
        if self._size(names) <= SMALL_JOINT or len(names) <= 2:
            return [(names, 0)]
        links, screen = list[tuple[tuple[Hashable, ...], int]](), Screen(self.nodes)
        for place, name in enumerate(names):
            check_entries(self._size(scope := (*screen.boundary([name]), name)))
            screen.know([name])
            if len(scope) == place + 1:  # nothing is screened off, so one table has all so far
                links = [(scope, 0)]
            else:
                links.append((scope, len(scope) - 1))
        return links

    def _conditional_entropy(self, link: tuple[tuple[Hashable, ...], int]) -> float:
        return conditional_entropy(self.marginal(link[0]), link[1])

    def _size(self, names: Iterable[Hashable]) -> float:
        return float(np.exp(min(sum(np.log(self.nodes[name].size) for name in names), 700)))

    def sample(self, names: Iterable[Hashable], sampling: Sampling) -> Cases:
        count, rng = sampling.samples or DEFAULT_SAMPLES, as_generator(sampling.seed)
        needed, cases = self.closure(list(names)), dict[Hashable, Integers]()
        check_dense(
            (count, max(len(needed), *(self.nodes[each].size for each in needed), 1)),
            "the samples",
            "Use fewer.",
        )
        for name in needed:
            rows = self.factor(name).table[tuple(cases[each] for each in self.nodes[name].parents)]
            cases[name] = drawn(rows, rng.random(count))
        return cases

    def log_probability(self, names: tuple[Hashable, ...], cases: Cases) -> Floats:
        """Of what each case shows at these nodes."""
        result, seen = np.zeros(len(next(iter(cases.values()), ()))), set(names)
        if isinstance(names, Given):
            for variables, table in map(self.factor, names):
                result += np.log(table[tuple(cases[name] for name in variables)])
            return result
        factors = self.factors(names)
        sliced = [each.variables for each in factors if not seen.isdisjoint(each.variables)]
        entries = sum(self._size(set(variables) - seen) for variables in sliced)
        stride = int(np.clip(MOST_ENTRIES // (entries + 1), 1, BATCH))
        for start in range(0, len(result), stride):
            part = slice(start, start + stride)
            table, scale = contract(
                [_observed(each, seen, cases, part) for each in factors], [SAMPLE]
            )
            result[part] = np.log(table) + scale
        return result


class _Past:
    """For each rank, the joint distribution of the earlier nodes that later ones depend on.

    With it, a question about one step of a long network does not start from the first.
    """

    def __init__(self, joint: Joint) -> None:
        self._joint, self._order, self.size = joint, list(joint.nodes), len(joint.nodes)
        self._last_use = {name: node.rank for name, node in joint.nodes.items()}
        for node in joint.nodes.values():
            self._last_use |= dict.fromkeys(node.parents, node.rank)
        self._tables = {0: Factor((), np.ones(()))}

    def before(self, names: Sequence[Hashable]) -> tuple[int, list[Factor]]:
        """The latest rank whose table still has all the earlier of these nodes; and that table."""
        nodes = self._joint.nodes
        if not names or self.size < LONG_NETWORK:
            return 0, []
        wanted = min(*(self._last_use[name] for name in names), max(nodes[n].rank for n in names))
        while (rank := len(self._tables) - 1) < wanted:
            known, name = self._tables[rank], self._order[rank]
            live = tuple(each for each in (*known.variables, name) if self._last_use[each] > rank)
            if nodes[name].table is None or self._joint._size(live) > MOST_IN_SUMMARY:
                wanted = rank
                break
            table = contract([known, self._joint.factor(name)], live)[0]
            self._tables[rank + 1] = Factor(live, table)
        return wanted, [self._tables[wanted]]


def _observed(factor: Factor, seen: set[Hashable], cases: Cases, part: slice) -> Factor:
    known = [axis for axis, name in enumerate(factor.variables) if name in seen]
    if not known:
        return factor
    table = np.moveaxis(factor.table, known, range(len(known)))
    table = table[tuple(cases[factor.variables[axis]][part] for axis in known)]
    return Factor((SAMPLE, *(name for name in factor.variables if name not in seen)), table)


def conditional_entropy(table: Floats, given: int) -> float:
    """Of the other axes, given the first few."""
    from scipy.special import entr

    outer = table.sum(axis=tuple(range(given, table.ndim)))
    return float(entr(table).sum() - entr(outer).sum())


def estimate(cases: Any) -> Estimate:
    return Estimate(
        np.mean(cases), np.std(cases, ddof=1) / len(cases) ** 0.5 if np.ndim(cases) else None
    )
