"""Which of the known nodes matter to some others."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any


class Screen:
    """Known nodes, which may grow in number, and the moral graph of all ancestors met so far."""

    def __init__(self, nodes: Mapping[Hashable, Any]) -> None:
        self._nodes, self._known = nodes, set[Hashable]()
        self._families = defaultdict[Hashable, list[tuple[Hashable, ...]]](list)
        self._met: set[Hashable] = set()

    def know(self, names: Iterable[Hashable]) -> None:
        self._known.update(listed := list(names))
        self._meet(listed)

    def boundary(self, names: Iterable[Hashable]) -> list[Hashable]:
        """The known nodes that screen these off from the rest of the known, in order."""
        self._meet(waiting := list(names))
        found = set(waiting)
        while waiting:
            new = {other for family in self._families[waiting.pop()] for other in family} - found
            found |= new
            waiting += new - self._known
        return sorted(found & self._known, key=lambda name: self._nodes[name].rank)

    def _meet(self, names: list[Hashable]) -> None:
        waiting = list(names)
        while waiting:
            if (child := waiting.pop()) not in self._met:
                self._met.add(child)
                waiting += (parents := self._nodes[child].parents)
                for member in (family := (*parents, child)):
                    self._families[member].append(family)
