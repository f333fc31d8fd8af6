"""Each route under each criterion, on many shapes, at one size and at ten times that."""

import sys
import time
import warnings
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.sparse.linalg import MatrixRankWarning

import thermo_mdp as tm
from baselines import OutOfTimeError
from harness import growth, header, quickest, row, timed
from planning_script import Script, chi_square, greedy, soft
from shapes import MODELS

LONGEST_SCRIPT = 3.0


def priced(charge, choose=None):
    def prepare(model):
        problem, script = tm.Problem(model, tm.Minimize(tm.Cost() + charge)), Script(model)
        return problem, script, [partial(each, choose) for each in script.methods() if choose]

    return prepare


def half_the_information(model):
    plain, script = tm.Problem(model, tm.Minimize(tm.Cost())).solve(), Script(model)
    budget = tm.evaluate(model, {0: plain}, [tm.PolicyKL()]).iloc[0, 0] / 2
    problem = tm.Problem(model, tm.Minimize(tm.Cost()), [tm.PolicyKL() <= budget])
    return problem, script, [partial(script.within_budget, m, budget) for m in script.methods()]


def linear_limit(model):
    """The odd actions are used halfway from the optimum's share to the least."""
    use = tm.Expected(np.ones((model.n_states, 1)) * (np.arange(model.n_actions) % 2))
    ends = {0: tm.Minimize(tm.Cost()), 1: tm.Minimize(use + 1e-9 * tm.Cost())}
    limit = use <= tm.evaluate(model, ends, [use]).iloc[:, 0].mean()
    return tm.Problem(model, tm.Minimize(tm.Cost()), [limit]), None, []


def information_ratio(model):
    best = tm.Problem(model, tm.Minimize(tm.Cost())).solve().value
    gain = np.random.default_rng(0).random((model.n_states, model.n_actions)) ** 8
    return (
        tm.Problem(model, tm.Minimize(tm.InformationRatio(tm.Cost() - 0.9 * best, gain))),
        None,
        [],
    )


RACED = {
    "plain": priced(0, greedy),
    "KL at 1e-4": priced(1e-4 * tm.PolicyKL(), soft(1e-4)),
    "KL at 0.1": priced(0.1 * tm.PolicyKL(), soft(0.1)),
    "a KL budget": half_the_information,
    "chi-square": priced(0.1 * tm.ChiSquare(), chi_square(0.1)),
}
UNRACED = {
    "a linear limit": linear_limit,
    "information ratio": information_ratio,
    "state entropy": priced(0.1 * tm.PolicyKL() - 0.01 * tm.StateEntropy()),
}


def measure(problem, script, methods):
    """Our seconds, the fastest script's, and whether our answer fell short."""
    ours, result = quickest(problem.solve)
    theirs = np.inf if methods else None
    for method in methods:
        script.deadline = time.perf_counter() + min(3 * theirs, LONGEST_SCRIPT)
        with suppress(OutOfTimeError), np.errstate(all="ignore"):
            seconds, (value, *_) = timed(method)
            if abs(value - result.value) > 1e-6 * abs(value):
                raise AssertionError(f"{problem}: {result.value}, but the script has {value}")
            script.deadline = np.inf
            theirs = min(theirs, seconds if seconds > 1 else quickest(method)[0])
    return ours, theirs, result.status == "inaccurate"


def main(size, only=""):
    warnings.simplefilter("ignore", MatrixRankWarning)
    warnings.simplefilter("ignore", tm.InaccurateWarning)
    print(f"\nMilliseconds at a size of {size:,} and at ten times that, with the speed-up at each.")
    for programs in (RACED, UNRACED):
        header("model", *programs)
        for name, make in MODELS.items():
            cells = []
            for prepare in programs.values() if only in name else ():
                both = (measure(*prepare(make(each))) for each in (size, 10 * size))
                ours, theirs, short = zip(*both, strict=True)
                cells.append(growth(ours, theirs) + ", inaccurate" * any(short))
            if cells:
                row(name, *cells)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000, *sys.argv[2:])
