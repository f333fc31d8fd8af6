"""Work that an agent's copies share."""

from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

Kept = TypeVar("Kept")


class Memo:
    """For one family at a time. It never changes an answer."""

    def __init__(self) -> None:
        self._held: tuple[object, dict[Hashable, Any]] = None, {}

    def get(self, owner: object, key: Hashable, build: Callable[[], Kept], room: int = 1) -> Kept:
        """Past ``room`` keys, the newest gives way, since the oldest recur in every run."""
        if (held := self._held)[0] is not owner:
            held = self._held = owner, {}
        result: Kept | None = held[1].get(key)
        if result is None:
            for spare in list(held[1])[room - 1 :]:
                held[1].pop(spare, None)
            result = held[1][key] = build()
        return result

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
