"""Spreading tasks over joblib's workers, which may be a Dask cluster's."""

import warnings
from collections.abc import Callable, Generator, Iterable
from numbers import Integral
from typing import Any, TypeVar

from thermo_mdp.errors import ModelError

Output = TypeVar("Output")


def check_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ModelError(
            f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}."
        )


def in_order(
    function: Callable[[Any], Output], tasks: Iterable[Any], n_jobs: int | None
) -> Generator[Output, None, None]:
    from joblib import Parallel, delayed

    # Memory-mapped arrays are read-only, for which every kernel would be compiled again.
    workers = Parallel(n_jobs, return_as="generator", max_nbytes=None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*adjusting the input task iterator")
        yield from workers(map(delayed(function), tasks))
