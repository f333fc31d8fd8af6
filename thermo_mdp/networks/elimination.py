"""Variable elimination: a product of tables, summed over all but a few variables."""

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from thermo_mdp.errors import TooLargeError
from thermo_solvers.kernels import Floats

MOST_ENTRIES = 2**25  # of any table on the way
MOST_WORK = 5e9
SMALL = 20_000  # multiply-adds, below which finding a good way to contract costs more than it saves
SAMPLE = "sample", None  # the axis of a batch of cases, which is never summed


class Factor(NamedTuple):
    variables: tuple[Hashable, ...]
    table: Floats


def contract(factors: Sequence[Factor], kept: Sequence[Hashable]) -> tuple[Floats, Floats]:
    """The table over ``kept``, and the log of a scale that multiplies it.

    With `SAMPLE` among the variables it must be kept first, and each case has its own scale.
    """
    sizes = {
        name: size
        for each in factors
        for name, size in zip(each.variables, each.table.shape, strict=True)
    }
    pool, scale = dict(enumerate(factors)), np.zeros(())
    for number, (inputs, output, work) in enumerate(
        plan([each.variables for each in factors], sizes, kept), len(pool)
    ):
        table = _product([pool.pop(each) for each in inputs], output, work)
        if SAMPLE in output:
            others = tuple(axis for axis, name in enumerate(output) if name != SAMPLE)
            peak = np.maximum(table.max(axis=others, keepdims=True), 1e-300)
            table, scale = table / peak, scale + np.log(peak).ravel()
        pool[number] = Factor(output, table)
    (last,) = pool.values()
    return last.table, scale


def plan(
    scopes: Sequence[tuple[Hashable, ...]], sizes: dict[Hashable, int], kept: Sequence[Hashable]
) -> list[tuple[list[int], tuple[Hashable, ...], int]]:
    """Steps that each multiply some factors into a new one. The cheapest variable goes first.

    Raises `TooLargeError` before any table is made.
    """
    live, holders = dict(enumerate(scopes)), defaultdict[Hashable, set[int]](set)
    for number, scope in live.items():
        for name in scope:
            holders[name].add(number)

    def around(name: Hashable) -> dict[Hashable, None]:
        return dict.fromkeys(other for number in sorted(holders[name]) for other in live[number])

    def work(names: Sequence[Hashable] | dict[Hashable, None]) -> int:
        return math.prod(sizes[name] for name in names)

    check_entries(work(kept))
    ranks = {name: rank for rank, name in enumerate(holders) if name not in kept}
    queue = [(work(around(name)), rank, name) for name, rank in ranks.items()]
    heapq.heapify(queue)
    steps, total = list[tuple[list[int], tuple[Hashable, ...], int]](), 0
    while queue:
        cost, _, name = heapq.heappop(queue)
        if name not in ranks or cost != work(involved := around(name)):
            continue
        del ranks[name], involved[name]
        inputs, number, total = sorted(holders.pop(name)), len(scopes) + len(steps), total + cost
        check_entries(cost // sizes[name], total)
        for each in inputs:
            del live[each]
        live[number] = tuple(involved)
        steps.append((inputs, live[number], cost))
        for other in involved:
            holders[other] = (holders[other] - set(inputs)) | {number}
        for other in involved:
            if other in ranks:
                heapq.heappush(queue, (work(around(other)), ranks[other], other))
    return [*steps, (list(live), tuple(kept), work(kept))]


def check_entries(entries: float, work: int = 0) -> None:
    if entries > MOST_ENTRIES or work > MOST_WORK:
        raise TooLargeError(
            f"This needs a table of about 10^{math.log10(entries):.1f} entries, after 10^"
            f"{math.log10(work + 1):.1f} operations; the limits are {MOST_ENTRIES:,} and "
            f"{MOST_WORK:,.0f}. Ask about fewer nodes, or let it be sampled."
        )


def _product(factors: list[Factor], output: tuple[Hashable, ...], work: int) -> Floats:
    while len(factors) > 8:  # einsum takes only so many
        merged = tuple(dict.fromkeys(name for each in factors[-8:] for name in each.variables))
        factors = [*factors[:-8], Factor(merged, _product(factors[-8:], merged, work))]
    numbers: dict[Hashable, int] = {}
    arguments: list[object] = []
    for each in factors:
        arguments += each.table, [numbers.setdefault(name, len(numbers)) for name in each.variables]
    arguments.append([numbers[name] for name in output])
    if work < SMALL or len(factors) == 1:
        return np.asarray(np.einsum(*arguments)) if factors else np.ones(())  # type: ignore[call-overload]
    import opt_einsum

    return np.asarray(opt_einsum.contract(*arguments, optimize="greedy"))
