"""The grammar: a header, a start, and entries of T, O and R."""

import math
from typing import Any

import numpy as np

from thermo_mdp.arrays import ROUNDED_SUM, check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.models.cassandra.tables import ANY, Table
from thermo_mdp.models.cassandra.tokens import HEADERS, Tokens
from thermo_solvers.kernels import Floats

MOST_LABELS, MOST_PAIRS = 10_000_000, 50_000_000


class Axis:
    def __init__(self, kind: str, size: int, names: list[str] | None = None) -> None:
        self.kind, self.size = kind, size
        self.names = None if names == list(map(str, range(len(names or ())))) else names
        self._places = {name: place for place, name in enumerate(self.names or ())} | {"*": ANY}
        # Where some names are numbers, a number could mean either.
        self._takes_numbers = all(
            name == str(place) for place, name in enumerate(self.names or ()) if name.isdecimal()
        )

    def index(self, tokens: Tokens, place: int) -> int:
        if (found := self._places.get(word := tokens.words[place])) is not None:
            return found
        if self._takes_numbers and word.isdecimal() and len(word) < 20 and int(word) < self.size:
            return int(word)
        known = (
            ", ".join(self.names[:5]) + ", ..." * (self.size > 5)
            if self.names
            else f"0 to {self.size - 1}"
        )
        raise tokens.fault(
            f"{tokens.shown(place)} is not one of the {self.kind}s, which are {known}.", place
        )

    def describe(self, index: int) -> str:
        return f"{self.kind} {self.names[index] if self.names else index}"


class Parsed:
    """``tables`` are "t" [a, s, s'], "r" [a, s, s', o] and, if there are observations, "o"."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self._header = tokens, dict[str, range]()
        self._read_header()
        self.states, self.actions = self._axis("states"), self._axis("actions")
        self.observations = self._axis("observations") if "observations" in self._header else None
        size = self.states.size * self.actions.size
        where = tokens.where(self._header["actions"].start)
        check_size(size, MOST_PAIRS, f"{where}: states times actions", "Check the header.")
        self.discount, self.payoff = self._discount(), self._payoff()
        self._axes = {"t": [self.actions, self.states, self.states]}
        self._axes["r"] = self._axes["t"]
        if self.observations:
            self._axes["o"] = [self.actions, self.states, self.observations]
            self._axes["r"] = [*self._axes["t"], self.observations]
        shapes = {name: tuple(axis.size for axis in axes) for name, axes in self._axes.items()}
        check_size(
            math.prod(shapes["r"]), 2**63 - 1, f"{where}: the cells of R", "Check the header."
        )
        self.tables = {name: Table(name.upper(), shape) for name, shape in shapes.items()}
        self.start = self._start()
        while tokens.at < tokens.count:
            self._read_entry()

    def _read_header(self) -> None:
        tokens = self.tokens
        while tokens.at < tokens.count and (keyword := tokens.keyword) not in ("t", "o", "r"):
            if keyword is None:
                hint = " Save the file as UTF-8." * any(
                    each in tokens.words[tokens.at] for each in "\0\ufffd"
                )
                raise tokens.fault(
                    f"expected a keyword such as 'states:', not {tokens.shown()}.{hint}"
                )
            if any(each.split()[0] == keyword.split()[0] for each in self._header):
                raise tokens.fault(f"'{keyword.split()[0]}' is given twice.")
            tokens.at += len(keyword.split()) + 1
            if not (places := tokens.rest()):
                raise tokens.fault(f"nothing follows '{keyword}:'.", places.start - 1)
            self._header[keyword] = places
        missing = {*HEADERS, "start"} - {each.split()[0] for each in self._header}
        for places in self._header.values():
            for place in places[1:]:
                if tokens.words[place].lower() in missing and tokens.begins_line(place):
                    raise tokens.fault(
                        f"{tokens.shown(place)} needs a colon. If it is a name, move it to the "
                        "end of the line before.",
                        place,
                    )

    def _axis(self, keyword: str) -> Axis:
        tokens = self.tokens
        if (places := self._header.get(keyword)) is None:
            raise tokens.fault(f"'{keyword}:' must come before the first entry, and is missing.")
        names = tokens.words[places.start : places.stop]
        if len(names) == 1 and names[0].isdecimal():
            size = int(names[0][:100])
            check_size(
                size,
                MOST_LABELS,
                f"{tokens.where(places.start)}: the number of {keyword}",
                "Check the header.",
            )
            if not size:
                raise tokens.fault(f"there must be at least one of the {keyword}.", places.start)
            return Axis(keyword[:-1], size)
        seen = {"*"}
        for place, name in zip(places, names, strict=True):
            is_count = len(names) == 1 and name.lstrip("+-")[:1].isdecimal()
            if name in seen or is_count or name.endswith(","):
                raise tokens.fault(
                    f"'{keyword}:' takes a whole number, or distinct names with spaces between "
                    f"them; {tokens.shown(place)} does not fit.",
                    place,
                )
            seen.add(name)
        return Axis(keyword[:-1], len(names), names)

    def _discount(self) -> float | None:
        if (places := self._header.get("discount")) is None:
            return None
        if len(numbers := self.tokens.numbers(places, False)) != 1 or not 0 <= numbers[0] <= 1:
            raise self.tokens.fault("the discount must be one number from 0 to 1.", places.start)
        return numbers[0]

    def _payoff(self) -> str:
        places = self._header.get("values", range(0))
        word = " ".join(self.tokens.words[places.start : places.stop]).lower().removesuffix("s")
        if word not in ("", "reward", "cost"):
            raise self.tokens.fault("'values:' must be reward or cost.", places.start)
        return f"{word or 'reward'}s"

    def _start(self) -> Floats:
        tokens, size = self.tokens, self.states.size
        keyword = next((each for each in self._header if each.startswith("start")), "")
        places = self._header.get(keyword, range(0))
        words, names = tokens.words[places.start : places.stop], set(self.states.names or ())
        if not words or (
            len(words) == 1 and words[0].lower() == "uniform" and words[0] not in names
        ):
            return np.full(size, 1 / size)
        is_named = not words[0].lstrip("+-.")[:1].isdecimal() or (
            len(words) != size and words[0] in names
        )
        is_index = len(words) == 1 and words[0].isdecimal() and (size > 1 or words[0] == "0")
        if keyword == "start" and not (is_named or is_index):
            chances = np.array(tokens.numbers(places, True))
            if len(chances) != size or abs(chances.sum() - 1) > ROUNDED_SUM:
                raise tokens.fault(
                    f"the start needs {size} probabilities that sum to 1, not {len(chances)} that "
                    f"sum to {chances.sum():.6g}. To list states by number, use 'start include:'.",
                    places.start,
                )
            return np.asarray(chances / chances.sum())
        listed = np.zeros(size, bool)
        for place in places:
            index = self.states.index(tokens, place)
            listed[slice(None) if index == ANY else index] = True
        if not (listed := listed ^ (keyword == "start exclude")).any():
            raise tokens.fault("the start excludes every state.", places.start)
        return np.asarray(listed / listed.sum())

    def _read_entry(self) -> None:
        tokens, begin = self.tokens, self.tokens.at
        if (keyword := tokens.keyword) not in self._axes:
            raise self._stray(keyword)
        axes, table, index = self._axes[keyword], self.tables[keyword], list[int]()
        tokens.at += 1
        while tokens.words[tokens.at] == ":":
            if len(index) < len(axes):
                index.append(axes[len(index)].index(tokens, tokens.at + 1))
            elif keyword != "r" or self.observations or tokens.words[tokens.at + 1] != "*":
                raise tokens.fault(
                    f"'{table.name}:' takes at most {len(axes)} fields in this file."
                )
            tokens.at += 2
        places, shape = tokens.rest(), table.shape[len(index) :]
        word = tokens.words[places.start].lower() if len(places) == 1 else ""
        if keyword != "r" and shape and word == "uniform":
            table.set(index, 1 / shape[-1], begin)
        elif keyword != "r" and word == "identity" and len(shape) == 2 and shape[0] == shape[1]:
            table.fill(index, [np.arange(shape[0])] * 2, np.ones(1), begin)
        elif keyword == "t" and shape and word == "reset":
            starts = np.flatnonzero(self.start)
            table.fill([*index, ANY][:2], [starts], self.start[starts], begin)
        elif len(numbers := tokens.numbers(places, keyword != "r")) != math.prod(shape):
            needed = " x ".join(map(str, shape or [1]))
            raise tokens.fault(
                f"this '{table.name}:' entry needs {needed} numbers, and has {len(numbers)}.", begin
            )
        elif not shape:
            table.set(index, numbers[0], begin)
        else:
            values = np.reshape(numbers, shape)
            table.fill(index, np.nonzero(values), values[values != 0], begin)

    def _stray(self, keyword: str | None) -> ModelError:
        if keyword == "o":
            return self.tokens.fault("'O:' needs 'observations:' in the header.")
        assert keyword is not None
        assert keyword.split()[0] in (*HEADERS, "start")
        return self.tokens.fault(f"'{keyword}:' must come before the first entry.")

    def matrix(self, name: str) -> Any:
        """Sparse, with row ``a * S + s``. Each row must be a distribution."""
        from scipy.sparse import csr_array

        table = self.tables[name]
        (width, size, columns), cells = table.shape, table.cells()
        values, places = table.at(cells)
        rows = cells[0] * size + cells[1]
        totals = np.bincount(rows, values, width * size)
        if (wrong := np.flatnonzero(np.abs(totals - 1) > ROUNDED_SUM)).size:
            action, state = divmod(int(wrong[0]), size)
            place = int(places[rows == wrong[0]].max(initial=-1))
            raise self.tokens.fault(
                f"the probabilities in {table.name} for {self.actions.describe(action)} and "
                f"{self.states.describe(state)} "
                + (f"sum to {totals[wrong[0]]:.6g}, not 1." if place >= 0 else "are missing."),
                place if place >= 0 else None,
            )
        kept = values != 0
        entries = (values / totals[rows])[kept], (rows[kept], cells[2][kept])
        return csr_array(entries, shape=(width * size, columns))
