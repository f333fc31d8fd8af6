"""The members of a family on a grid of parameters, and the prior over any members."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_distributions, as_floats, check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.policies.labels import Labels, aligned
from thermo_solvers.kernels import Floats

MOST_MEMBERS = 100_000


class Grid:
    """From one parameter's values, or a mapping from each parameter's name to its values."""

    def __init__(self, grid: Iterable[Any] | Mapping[str, Iterable[Any]]) -> None:
        self._keywords = list(grid) if isinstance(grid, Mapping) else []
        axes = [_values(each) for each in (grid.values() if isinstance(grid, Mapping) else [grid])]
        self._shape = tuple(map(len, axes))
        size = math.prod(self._shape)
        check_size(size, MOST_MEMBERS, "The number of members", "Use a coarser grid.")
        self._points = list(itertools.product(*axes))
        self.labels = [point[0] if len(axes) == 1 else point for point in self._points]

    def map(self, function: Callable[..., Any]) -> list[Any]:
        results = []
        for point, label in zip(self._points, self.labels, strict=True):
            try:
                named = dict(zip(self._keywords, point, strict=False))
                results.append(function(**named) if named else function(*point))
            except ModelError as error:
                raise ModelError(f"Member {label!r}: {error}") from error
        return results

    def flattened(self, prior: Any) -> Any:
        """A function's weights, or a table with an axis for each parameter, as one list."""
        if callable(prior):
            weights = as_floats(self.map(prior), "prior")
            return weights / weights.sum() if 0 < weights.sum() < np.inf else weights
        is_table = not isinstance(prior, Mapping) and np.ndim(prior) > 1
        return np.ravel(prior) if is_table and np.shape(prior) == self._shape else prior


def _values(axis: Any) -> list[Any]:
    if isinstance(axis, str) or not isinstance(axis, Iterable):
        raise ModelError(f"A grid lists each parameter's values, which {axis!r} does not.")
    values = axis.tolist() if isinstance(axis, np.ndarray) else list(axis)
    return [tuple(value) if isinstance(value, list) else value for value in values]


def read_prior(prior: Any, labels: Labels) -> Floats:
    if prior is None:
        return np.full(labels.size, 1 / labels.size)
    if isinstance(prior, Mapping):
        weights = np.zeros(labels.size)
        members = [labels.index(label, "prior") for label in prior]
        np.add.at(weights, members, as_floats(list(prior.values()), "prior"))
    else:
        weights = as_floats(aligned(prior, "prior", labels), "prior")
    if weights.shape != (labels.size,):
        plural = "classes" if labels.kind == "class" else "members"
        raise ModelError(
            f"prior needs one probability for each of the {labels.size} {plural}, "
            f"not shape {weights.shape}."
        )
    return as_distributions(weights, lambda _: "the prior")
