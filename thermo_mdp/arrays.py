"""Reading users' numbers, limiting their size, and keeping them from change."""

import importlib
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from thermo_mdp.errors import ModelError, TooLargeError
from thermo_solvers.kernels import Floats, Integers

# Probabilities that sum to within this of 1 were rounded, and are renormalised.
ROUNDED_SUM = 1e-4
MOST_DENSE_ENTRIES = 250_000_000
MOST_TRANSITIONS = 2_000_000_000


class Frozen:
    """Attributes are set once, through ``_set``. Public arrays are read-only, also unpickled."""

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray) and not name.startswith("_"):
                value.flags.writeable = False
        vars(self).update(fields)

    def _with(self, **fields: Any) -> Self:
        """A copy that shares all other fields, cached ones too."""
        result = object.__new__(type(self))
        vars(result).update(vars(self))
        result._set(**fields)
        return result

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A {type(self).__name__} cannot be changed; build a new one.")


def optional_module(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {error.name}. Install it with: pip install "thermo-mdp[{extra}]"'
        ) from None


def is_sparse(value: object) -> bool:
    """Whether this is a SciPy sparse matrix, without the cost of importing SciPy."""
    return hasattr(value, "tocsr")


def is_pandas(value: object) -> bool:
    return hasattr(value, "iloc")


def as_generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ModelError(f"seed must be a whole number from 0, not {seed!r}.") from None


def drawn(weights: Floats, noise: Any) -> Any:
    """The index, along the last axis, on which each uniform number falls."""
    sums = weights.cumsum(axis=-1)
    if sums.ndim == 1:
        return sums.searchsorted(noise * sums[-1], "right")
    return (sums <= noise[..., None] * sums[..., -1:]).sum(axis=-1)


def distinct(keys: Integers) -> Integers:
    """As np.unique, whose hashing is many times slower on long runs of increasing numbers."""
    keys = np.sort(keys, kind="stable")
    return np.asarray(keys[np.diff(keys, prepend=keys[:1] - 1) != 0])


def as_floats(value: Any, what: str) -> Floats:
    """A float array, which may share memory with ``value``."""
    if is_sparse(value):
        check_dense(value.shape, what)
        value = value.toarray()
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ModelError(f"{what} has masked entries. Mark unavailable actions with allowed=.")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "c":
            raise TypeError("it is complex")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must be a rectangular array of real numbers: {error}") from None


def as_number(value: Any, what: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ModelError(f"{what} must be a finite number, not {value!r}.")
    return float(value)


def as_probability(value: Any, what: str) -> float:
    if not 0 <= as_number(value, what) <= 1:
        raise ModelError(f"{what} must lie between 0 and 1, not {value!r}.")
    return float(value)


def as_level(value: Any) -> float:
    if not 0 < as_number(value, "level") < 1:
        raise ModelError(f"level must lie between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def as_count(value: Any, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ModelError(f"{what} must be a whole number, at least 1, not {value!r}.")
    return int(value)


def as_distributions(array: Floats, describe: Callable[[int], str]) -> Floats:
    """A copy whose last axis sums to 1. ``describe`` names a row, given its flat index."""
    rows = array.reshape(-1, array.shape[-1])
    totals = rows.sum(axis=1)
    wrong = ~(np.abs(totals - 1) <= ROUNDED_SUM) | (rows < 0).any(axis=1)
    if wrong.any():
        row = int(wrong.argmax())
        raise not_a_distribution(describe(row), rows[row])
    return np.asarray(rows / totals[:, None]).reshape(array.shape)


def not_a_distribution(subject: str, row: Floats) -> ModelError:
    if not np.isfinite(row).all():
        fault = f"include {row[~np.isfinite(row)][0]}"
    elif (row < 0).any():
        fault = f"include the negative number {row.min():g}"
    else:
        fault = f"sum to {row.sum():.6g}"
    return ModelError(
        f"The probabilities of {subject} {fault}. "
        f"They must be non-negative and sum to 1 (within {ROUNDED_SUM:g})."
    )


def check_size(size: int, limit: int, what: str, remedy: str) -> None:
    if size > limit:
        raise TooLargeError(f"{what} would be {size:,}; the limit is {limit:,}. {remedy}")


def check_dense(shape: tuple[int, ...], what: str, remedy: str = "Use a smaller model.") -> None:
    subject = f"The number of entries in {what}, as a dense array of shape {shape},"
    check_size(math.prod(shape), MOST_DENSE_ENTRIES, subject, remedy)
