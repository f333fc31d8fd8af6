"""How long each kind of long solve runs with a time limit, and how long Ctrl-C can go unheard."""

import signal
import sys
import time
import warnings
from contextlib import suppress

import cvxpy as cp
import numpy as np

import thermo_mdp as tm
from harness import header, row
from shapes import dense, hidden_queue, queue, ring

LIMIT = 1.0
garnet, grid = tm.scenarios.garnet, tm.scenarios.grid


def program(model, charge=0, *limits):
    return tm.Problem(model, tm.Minimize(tm.Cost() + charge), limits)


def ratio(size):
    model = grid(size, blocked=0.2)
    gain = np.random.default_rng(0).random((model.n_states, 4)) ** 8
    return tm.Problem(model, tm.Minimize(tm.InformationRatio(tm.Cost(), gain)))


def wear(model):
    return tm.Expected(np.random.default_rng(0).random((model.n_states, model.n_actions))) <= 30


def hellinger():
    return tm.FDivergence(lambda t: (t**0.5 - 1) ** 2, lambda t: 1 - t**-0.5)


# Each takes the size of a model that only compiles the kernels, or else that of the real one.
SOLVES = {
    "`bellman`, a million states": (
        lambda n: program(grid(n, blocked=0.2, discount=0.9999)),
        40,
        1100,
    ),
    "`soft-bellman`, first exit": (
        lambda n: program(grid(n, blocked=0.2, discount=None), 10 * tm.PolicyKL()),
        40,
        1000,
    ),
    "`soft-bellman`, average": (
        lambda n: program(ring(n, average=True), tm.PolicyKL() / 10),
        2000,
        2_000_000,
    ),
    "`soft-bellman`, horizon 100,000": (
        lambda n: program(dense(1000, horizon=n), tm.PolicyKL()),
        10,
        100_000,
    ),
    "`todorov`": (
        lambda n: program(tm.scenarios.linear_grid(n, cost=1e-4), tm.TransitionKL()),
        40,
        1000,
    ),
    "`regularised-bellman`": (lambda n: program(grid(n, blocked=0.2), hellinger()), 40, 700),
    "`multipliers`": (
        lambda n: program(model := garnet(n), tm.PolicyKL(), wear(model)),
        2000,
        500_000,
    ),
    "`column-generation`": (lambda n: program(model := garnet(n), 0, wear(model)), 2000, 300_000),
    "`two-point`": (ratio, 40, 600),
    "`descent`": (lambda n: program(grid(n), tm.PolicyKL() - 0.1 * tm.StateEntropy()), 4, 300),
    "`descent`, then Clarabel": (
        lambda n: program(ring(n, average=True), tm.PolicyKL() / 10 - tm.StateEntropy() / 100),
        50,
        20_000,
    ),
    "`forward-backward`": (
        lambda n: program(garnet(n, actions=4, horizon=100), tm.TransferEntropy()),
        50,
        10_000,
    ),
    "`forward-backward`, full memory": (
        lambda n: program(garnet(4, actions=2, horizon=n), tm.TransferEntropy("full") / 10),
        3,
        14,
    ),
    "`enumeration`": (
        lambda n: program(
            garnet(n, actions=2, horizon=1), -tm.TransferEntropy(), tm.Expected([[0, 1]] * n) <= 0.3
        ),
        3,
        18,
    ),
    "`point-based`": (lambda n: program(hidden_queue(n, discount=0.999)), 10, 20_000),
    "`clarabel`": (lambda n: program(garnet(n), tm.OccupancyCost(cp.max)), 10, 3000),
    "`scs`": (lambda n: program(queue(n), tm.PolicyKL()), 10, 5000),
}


class Listener:
    """Python handles any signal when it would handle Ctrl-C, so an alarm stands in for that."""

    def __enter__(self):
        self.times = [time.perf_counter()]
        signal.signal(signal.SIGALRM, lambda *_: self.times.append(time.perf_counter()))
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        return self

    def __exit__(self, *_):
        signal.setitimer(signal.ITIMER_REAL, 0)
        self.times.append(time.perf_counter())
        self.longest = np.diff(self.times).max()


def main(only=""):
    warnings.simplefilter("ignore", tm.InaccurateWarning)
    header("route", f"seconds with `time_limit={LIMIT:g}`", "longest wait for Ctrl-C", "status")
    for name, (make, small, large) in SOLVES.items():
        if only not in name:
            continue
        method, status = "scs" if "scs" in name else "auto", "no answer"
        make(small).solve(method, time_limit=LIMIT)
        problem = make(large)
        with Listener() as listener, suppress(tm.SolverError):
            status = problem.solve(method, time_limit=LIMIT).status
        wait = "it listens itself" if method == "scs" else f"{listener.longest:.2f}"
        row(name, f"{listener.times[-1] - listener.times[0]:.1f}", wait, status)


if __name__ == "__main__":
    main(*sys.argv[1:])
