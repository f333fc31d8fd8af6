"""A file as words, each of which knows its line."""

import math
from bisect import bisect_right

from thermo_mdp.errors import ModelError

HEADERS = "discount", "values", "states", "actions", "observations"
KEYWORDS = {*HEADERS, "start", "t", "o", "r"}
END = "the end of the file"  # no word has spaces
COMMAS = " Write decimals with a point, and no commas between numbers."


class Tokens:
    def __init__(self, text: str, source: str) -> None:
        self.words, self._starts, self._source, self.at = list[str](), list[int](), source, 0
        for line in text.split("\n"):
            self._starts.append(len(self.words))
            self.words += line.partition("#")[0].replace(":", " : ").split()
        self.count = len(self.words)
        self.words += [END] * 3

    def where(self, place: int | None = None) -> str:
        place = min(self.at if place is None else place, self.count - 1)
        return f"{self._source}, line {max(bisect_right(self._starts, place), 1)}"

    def begins_line(self, place: int) -> bool:
        return self._starts[bisect_right(self._starts, place) - 1] == place

    def fault(self, cause: str, place: int | None = None) -> ModelError:
        return ModelError(f"{self.where(place)}: {cause}")

    def shown(self, place: int | None = None) -> str:
        word = self.words[self.at if place is None else place]
        return word if word is END else repr(word[:40])

    @property
    def keyword(self) -> str | None:
        """The one that begins a statement here. Without its colon, such a word is just a name."""
        word, following = self.words[self.at].lower(), self.words[self.at + 1]
        if word == "start" and following.lower() in ("include", "exclude"):
            return f"start {following.lower()}" if self.words[self.at + 2] == ":" else None
        return word if following == ":" and word in KEYWORDS else None

    def rest(self) -> range:
        """Skips to the next statement, and gives the places on the way."""
        start = self.at
        while self.at < self.count and not self.keyword:
            if self.words[self.at + 1] == ":":
                raise self.fault(f"{self.shown()} is not a keyword of this format.")
            self.at += 1
        return range(start, self.at)

    def numbers(self, places: range, are_chances: bool) -> list[float]:
        result = []
        for place in places:
            try:
                value = float(word := self.words[place])
            except ValueError:
                value = math.nan
            if not math.isfinite(value) or "_" in word:
                hint = COMMAS if "," in word else ""
                raise self.fault(f"expected a number, not {self.shown(place)}.{hint}", place)
            if are_chances and not 0 <= value <= 1 + 1e-4:
                raise self.fault(f"{word} is not a probability.", place)
            result.append(value)
        return result
