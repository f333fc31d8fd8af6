"""Transfer-entropy programs and networks."""

import resource
import subprocess
import sys

import numpy as np

import thermo_mdp as tm
from harness import header, race, ratio_header, ratio_row, row, timed
from thermo_mdp.programs.charged import Charged
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.information.alternation import Alternation

BEST_KNOWN = {
    10: 49.271049,
    3: 52.315692,
    1: 57.952903,
    0.5: 62.356667,
    0.3: 64.840282,
    0.1: 67.055026,
}
RESIDUAL = 1e-5


def priced(model, beta, memory=0):
    return tm.Problem(model, tm.Minimize(tm.Cost() + tm.TransferEntropy(memory) / beta))


def plain_iteration(model, beta, references):
    """Arimoto-Blahut, action-major, to the same residual as ours."""
    size, width, horizon = model.n_states, model.n_actions, model.horizon
    order = np.arange(size * width).reshape(size, width).T.ravel()
    moves, costs = model.transition_matrix()[order], beta * model.costs.T
    inflow = moves.T.tocsr()
    policies = np.empty((horizon, width, size))
    while True:
        values = beta * model.terminal_values
        for stage in reversed(range(horizon)):
            q = costs + (moves @ values).reshape(width, size)
            least = q.min(axis=0)
            weights = references[stage, :, None] * np.exp(least - q)
            totals = weights.sum(axis=0)
            values, policies[stage] = least - np.log(totals), weights / totals
        mass, marginals = model.initial, np.empty_like(references)
        for stage in range(horizon):
            occupancy = policies[stage] * mass
            marginals[stage], mass = occupancy.sum(axis=1), inflow @ occupancy.ravel()
        if np.log((marginals / references).max(axis=1)).sum() / beta <= RESIDUAL:
            return model.initial @ values / beta
        references = marginals + 1e-14


def accelerated_iteration(model, beta, references):
    problem = priced(model, beta)
    program = Charged(problem._lowered(), problem._statement.structure).program
    alternation = Alternation(program, Accuracy())
    point = alternation.descend(alternation.start([references[:, None, None]]), RESIDUAL)
    if point.residual > RESIDUAL:
        raise AssertionError(f"The residual is {point.residual}.")
    return point.value


def race_one_start(beta):
    """Both start from the marginals of a nearly optimal policy, with a tenth of uniform noise."""
    maze = tm.scenarios.maze()
    occupancy = tm.Problem(maze, tm.Minimize(tm.Cost() + tm.PolicyKL() / 10)).solve().occupancy
    start = 0.9 * occupancy.sum(axis=1) + 0.1 / 4
    ours, theirs = race(
        lambda: accelerated_iteration(maze, beta, start),
        lambda: plain_iteration(maze, beta, start),
        1,
        1,
    )
    ratio_row(f"maze, beta {beta}, one start", ours, "NumPy Arimoto-Blahut", theirs, 20)


def large(states, horizon):
    """Runs in its own process, so that the peak memory is its own."""
    priced(tm.scenarios.garnet(8000, actions=4, horizon=2), 3).solve(starts=1)
    result = priced(tm.scenarios.garnet(states, actions=4, horizon=horizon), 3).solve()
    if result.status != "stationary":
        raise AssertionError(result)
    print(
        f"{result.seconds:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"
    )


def time_network(with_controller):
    rng, net = np.random.default_rng(0), tm.CausalNetwork()
    net.add("x0", rng.dirichlet(np.ones(50)), role="system")
    for step in range(200):
        parents = [f"x{step}"]
        if with_controller:
            net.add(f"u{step}", rng.dirichlet(np.full(50, 0.1), 50), parents, "controller")
            parents.append(f"u{step}")
        net.add(
            f"x{step + 1}", rng.dirichlet(np.full(50, 0.1), (50,) * len(parents)), parents, "system"
        )
    seconds, _ = race(lambda: net.mutual_information("x0", "x200", exact=True), lambda: None, 1)
    kind = "with a controller" if with_controller else "a chain"
    row(f"I(first; last) over 200 steps of 50-state nodes, {kind}", f"{seconds:.3f} s", "under 1 s")


def main():
    priced(tm.scenarios.maze(horizon=3), 1).solve()
    header("work", "value", "less the best known before", "lower bound", "seconds", "target")
    for beta, best in BEST_KNOWN.items():
        seconds, result = timed(priced(tm.scenarios.maze(), beta).solve)
        verdict = "0.01, 5 s" + ", missed" * (result.value > best + 0.01 or seconds > 5)
        cells = (
            f"{result.value:.6f}",
            f"{round(result.value - best, 6) + 0:.6f}",
            f"{result.value - result.gap:.2f}",
        )
        row(f"maze, beta {beta}", *cells, f"{seconds:.1f}", verdict)
    ratio_header()
    for beta in BEST_KNOWN:
        race_one_start(beta)
    header("work", "measured", "target")
    for states, horizon in ((10_000, 100), (20_000, 100), (10_000, 200)):
        command = [sys.executable, __file__, str(states), str(horizon)]
        measured = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        target = "under 60 s and 1 GB" if states * horizon == 10**6 else "at most twice that row"
        row(
            f"transfer entropy, garnet {states:,}, 4 actions, horizon {horizon}",
            measured.strip(),
            target,
        )
    time_network(with_controller=False)
    time_network(with_controller=True)


if __name__ == "__main__":
    large(*map(int, sys.argv[1:])) if sys.argv[1:] else main()
