"""Timing rivals side by side, and reporting them against a target."""

import time

import numpy as np

ERROR = 1e-6
WORST_GROWTH = 25  # of the time, for ten times the job


def timed(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def race(ours, theirs, seconds=2.0, least_rounds=3):
    """The median time of each, run in turns so that both meet the same noise."""
    ours()  # compiles, or loads the cache
    times, started = [], time.perf_counter()
    while len(times) < least_rounds or time.perf_counter() - started < seconds:
        times.append((timed(ours)[0], timed(theirs)[0]))
    return tuple(np.median(times, axis=0))


def check(what, found, exact):
    error = np.abs(np.asarray(found) - exact).max()
    if not error <= ERROR:
        raise AssertionError(f"{what} is off by {error:.1e}")


def header(*columns):
    print("\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ratio_header():
    header("work", "ours, ms", "fastest rival", "its ms", "speed-up", "target")


def ratio_row(work, ours, rival, theirs, target):
    ratio = theirs / ours
    verdict = "" if target is None else f"{target:.3g}" + ("" if ratio >= target else ", missed")
    times = [f"{1e3 * each:,.{1 if each > 1e-3 else 3}f}" for each in (ours, theirs)]
    row(
        work,
        times[0],
        rival,
        times[1],
        f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}",
        verdict,
    )


def quickest(job, seconds=0.3):
    """The least time of a few runs, and the last result. The first may include compiling."""
    runs, started = [timed(job)], time.perf_counter()
    while len(runs) < 2 or time.perf_counter() - started < seconds:
        runs.append(timed(job))
    return min(each for each, _ in runs), runs[-1][1]


def growth(ours, theirs=(None, None)):
    """Seconds at one size and at ten times that, with the speed-up over a rival's at each."""
    times = ", ".join(f"{1e3 * each:,.{int(each < 0.01)}f}" for each in ours)
    ratios = [
        "-"
        if its is None
        else "no answer"
        if its == np.inf
        else f"{its / own:,.{int(its < 10 * own)}f}x"
        for own, its in zip(ours, theirs, strict=True)
    ]
    raced = f" ({', '.join(ratios)})" * any(each is not None for each in theirs)
    return times + raced + ", grows" * (ours[1] > WORST_GROWTH * ours[0])
