"""How kernels are compiled, and how they are spread over cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, partial, wraps
from itertools import pairwise
from threading import Thread
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Integers = NDArray[np.integer[Any]]
# Unsigned, so that numba emits no test for a negative index in the inner loops.
Indices = NDArray[np.uint32]

EPSILON = float(np.finfo(np.float64).eps)
# Handing work to another thread costs about as much as this many multiply-adds.
WORK_PER_THREAD = 100_000
OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINED = {"fastmath": {"contract"}, "forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
# In a kernel, int() keeps a number's width, and each width is compiled apart.
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uint64)

Function = TypeVar("Function", bound=Callable[..., Any])
Output = TypeVar("Output")


def kernel(function: Function, reorder: bool = False) -> Function:
    """Compile with numba. Infinities and NaN keep their meaning; sums may ``reorder``."""
    freedoms = {"contract", "reassoc"} if reorder else {"contract"}
    options = OPTIONS | {"fastmath": freedoms, "nogil": True}
    compiled = numba.njit(**options)(function)
    # With no writable folder at all, as in some containers, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """For a helper in an inner loop that allocates nothing, and returns no array.

    Without ``_nrt=False``, each call counts references to its arrays, at four times the cost.
    """
    return cast(Function, numba.njit(**INLINED)(function))


def by_type(test: Callable[..., bool], if_so: Function, otherwise: Function) -> Function:
    """One of two `inlined` helpers, by a test on the numba types of the arguments."""

    def helper(*arguments: Any) -> Any:
        raise TypeError("This runs only inside a kernel.")

    @wraps(otherwise)
    def choose(*types: Any) -> Function:
        return if_so if test(*types) else otherwise

    overload(helper, jit_options=INLINED, strict=False)(choose)
    return cast(Function, helper)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "thermo_solvers")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(function: Callable[..., Output], count: int, work: int, *args: Any) -> list[Output]:
    """Call ``function(start, stop, *args)`` on slices of ``range(count)``, one for each thread.

    Plain threads rather than numba's ``parallel=True``, whose back ends are each unsafe
    either after a fork or when called from several threads, and which compiles slowly.
    """
    parts = min(work // WORK_PER_THREAD, count, numba.config.NUMBA_NUM_THREADS)
    if parts < 2:
        return [function(0, count, *args)]
    own, *others = pairwise(count * part // parts for part in range(parts + 1))
    futures = [_pool().submit(function, *piece, *args) for piece in others]
    return [function(*own, *args), *(future.result() for future in futures)]


def on_threads(function: Callable[[Any], Output], items: Iterable[Any]) -> list[Output]:
    """For long tasks that spend their time in kernels, and may call `in_parallel` themselves."""
    pool = ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def interruptibly(function: Callable[[], Output]) -> Output:
    """For one long call that releases the GIL. After Ctrl-C it ends in the background."""
    future = Future[Output]()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    while not wait([future], 0.1).done:  # on Windows, only a wait that ends hears Ctrl-C
        pass
    return future.result()


@partial(kernel, reorder=True)
def inner(left: Floats, right: Floats) -> float:
    """The dot product, kept from BLAS, whose idle threads spin on the cores that ours need."""
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@inlined
def copy_into(target: Floats, source: Floats) -> None:
    """Assigning to a slice would take a second longer to compile."""
    for index in range(len(source)):
        target[index] = source[index]


@kernel
def add_into(target: Floats, weight: float, source: Floats) -> None:
    for index in range(len(source)):
        target[index] += weight * source[index]


def pointers(counts: Integers | Mask) -> Indices:
    """Where each of several runs starts, given their lengths, and where the last one ends."""
    result = np.zeros(len(counts) + 1, np.uint32)
    np.cumsum(counts, out=result[1:])
    return result


@kernel
def largest(vector: Floats) -> float:
    """The greatest absolute entry; NaN if there is one."""
    # Without their signs, floats sort as their bits do, and a maximum of integers vectorises.
    bits, greatest = vector.view(np.int64), 0
    for index in range(len(bits)):
        greatest = max(greatest, bits[index] & 0x7FFF_FFFF_FFFF_FFFF)
    return float(np.int64(greatest).view(np.float64))
