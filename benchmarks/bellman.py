"""Plain and maximum-entropy planning, from arrays to values, against NumPy and QuantEcon."""

import itertools
from functools import partial

import numpy as np
import scipy.sparse as sp
from quantecon.markov import DiscreteDP

import baselines
import thermo_mdp as tm
from harness import ERROR, check, race, ratio_header, ratio_row, timed

LONGEST_RIVAL = 60.0


def arrays(model):
    """Transitions with terminal states looping, as the rivals need, and rewards."""
    transitions, actions = model.transition_matrix(), model.n_actions
    ends = np.repeat(model.terminal_states, actions)
    rows = ends * actions + np.tile(np.arange(actions), len(model.terminal_states))
    loops = (np.ones(len(ends)), (rows.astype(np.int32), ends.astype(np.int32)))
    return transitions + sp.csr_array(loops, shape=transitions.shape), model.rewards


def rivals(transitions, rewards, ends, discount, temperature):
    """Each takes a time budget. They get their preferred layout for free."""
    states, actions = rewards.shape
    layout = baselines.action_major(transitions, rewards)
    running = ~np.isin(np.arange(states), ends)

    def with_numpy(variant, budget):
        return variant(baselines.Bellman(*layout, discount, temperature, running, budget), ERROR)

    found = {
        f"NumPy {name}": partial(with_numpy, each) for name, each in baselines.VARIANTS.items()
    }
    pairs = np.divmod(np.arange(rewards.size), actions)

    def with_quantecon(sweeps, budget):
        problem = DiscreteDP(rewards.ravel(), transitions, discount, *pairs)
        # It has no time limit, so a limit on iterations stands in, far past the budget.
        limit = int(10 + min(budget, LONGEST_RIVAL) / (4e-10 * transitions.nnz))
        solution = problem.solve("mpi", epsilon=2 * ERROR, max_iter=limit, k=sweeps)
        if solution.num_iter == limit:
            raise baselines.OutOfTimeError
        return solution.v

    if not temperature:
        found |= {f"QuantEcon mpi {k}": partial(with_quantecon, k) for k in (5, 20)}
    return found


def compare(name, model, discount, temperature, target):
    transitions, rewards = arrays(model)
    ends, initial = model.terminal_states, model.initial

    def ours(tol=ERROR):
        own = tm.MDP(
            transitions, rewards=rewards, discount=discount, terminal_states=ends, initial=initial
        )
        objective = tm.Maximize(tm.Reward() + temperature * tm.Entropy())
        return tm.Problem(own, objective).solve(tol=tol).values

    # Every finishing rival confirms these values, so they are not checked against themselves.
    exact = ours(ERROR / 20)
    check(name, ours(), exact)
    best, finished = LONGEST_RIVAL, []
    for rival, run in rivals(transitions, rewards, ends, discount, temperature).items():
        try:
            seconds, values = timed(partial(run, 1.5 * best))
        except baselines.OutOfTimeError:
            continue
        check(f"{name}, {rival}", np.clip(exact, values - ERROR / 20, values + ERROR / 20), exact)
        best = min(best, seconds)
        finished.append((seconds, rival, partial(run, np.inf)))
    close = [(race(ours, run), rival) for seconds, rival, run in finished if seconds < 1.4 * best]
    (own_time, their_time), rival = min(close, key=lambda entry: entry[0][1] / entry[0][0])
    ratio_row(name, own_time, rival, their_time, target)


def main():
    rehearsal = arrays(tm.scenarios.garnet(50))
    rivals(*rehearsal, [], 0.9, 0)["QuantEcon mpi 5"](1.0)  # compiles its kernels
    for temperatures, on_garnets, on_grids in [([0], 2, 5), ([0.1, 1], 2, 4)]:
        ratio_header()
        for states, temperature in itertools.product([10_000, 100_000], temperatures):
            name = f"garnet {states:,}" + (f", tau {temperature}" if temperature else "")
            compare(name, tm.scenarios.garnet(states, seed=1), 0.99, temperature, on_garnets)
        shapes = itertools.product([100, 300], [0, 0.2], [0.99, 0.999], temperatures)
        for size, blocked, discount, temperature in shapes:
            name = f"grid {size}, {'blocked' if blocked else 'open'}, {discount}"
            name += f", tau {temperature}" if temperature else ""
            model = tm.scenarios.grid(size, blocked=blocked, seed=1)
            compare(name, model, discount, temperature, on_grids)


if __name__ == "__main__":
    main()
