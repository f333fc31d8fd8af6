"""A number that may have been sampled."""

from typing import Self


class Estimate(float):
    """A number and its ``standard_error``, which is 0 if it is ``exact``."""

    __slots__ = ("exact", "standard_error")
    standard_error: float
    exact: bool

    def __new__(cls, value: float, standard_error: float | None = None) -> Self:
        self = super().__new__(cls, value)
        self.standard_error, self.exact = float(standard_error or 0), standard_error is None
        return self

    def at_least(self, least: float) -> Self:
        """Without the rounding that takes an exact value past a bound. A sample stays unbiased."""
        return type(self)(least) if self.exact and self < least else self

    def __repr__(self) -> str:
        return float.__repr__(self) if self.exact else f"{self:.6g} +- {self.standard_error:.2g}"
