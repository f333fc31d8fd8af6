"""Constrained programs and the CVXPY route, against the same programs written by hand."""

import warnings
from functools import partial

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import thermo_mdp as tm
from harness import ERROR, check, race, ratio_header, ratio_row, timed
from thermo_mdp.programs.conic_solver import SETTINGS

DISCOUNT, TEMPERATURE = 0.99, 0.1


class Program:
    """Maximum entropy on a garnet, with two limits that both bind."""

    def __init__(self, states, constrained=True, temperature=TEMPERATURE):
        model = tm.scenarios.garnet(states, seed=1)
        self.transitions, self.rewards = model.transition_matrix(), model.rewards
        self.usages = np.random.default_rng(1).random((2 if constrained else 0, states, 8))
        self.limits, self.temperature = [40.0, 35.0][: len(self.usages)], temperature

    def ours(self, method="auto", tol=None):
        model = tm.MDP(self.transitions, rewards=self.rewards, discount=DISCOUNT)
        limits = [
            tm.Expected(x) <= limit for x, limit in zip(self.usages, self.limits, strict=True)
        ]
        objective = tm.Maximize(tm.Reward() + self.temperature * tm.Entropy())
        result = tm.Problem(model, objective, limits).solve(method, tol=tol)
        assert result.status == "optimal"
        return result.value

    def by_hand(self, solver, **settings):
        """With the occupancy scaled to sum to S, which is several times faster than without."""
        states, actions = self.rewards.shape
        scale = states * (1 - DISCOUNT)
        mass = cp.Variable(states * actions, nonneg=not self.temperature)
        outflow = sp.kron(sp.eye_array(states), np.ones((1, actions)), format="csr")
        constraints = [(outflow - DISCOUNT * self.transitions.T) @ mass == scale / states]
        for usage, limit in zip(self.usages, self.limits, strict=True):
            constraints.append(usage.ravel() @ mass <= scale * limit)
        objective = self.rewards.ravel() @ mass
        if self.temperature:
            objective -= self.temperature * cp.sum(cp.rel_entr(mass, outflow.T @ (outflow @ mass)))
        problem = cp.Problem(cp.Maximize(objective), constraints)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            problem.solve(solver, **settings)
        return problem.solution.opt_val / scale

    def loosest(self, solver, exact):
        """The hand-written program at the loosest tolerance that still reaches the error."""
        for tol in 10.0 ** np.arange(-6, -12, -1):
            keys = [key for key in SETTINGS[solver] if key.startswith(("eps", "tol"))]
            run = partial(self.by_hand, solver, **SETTINGS[solver] | dict.fromkeys(keys, tol))
            seconds, value = timed(run)
            if abs(value - exact) <= ERROR:
                return seconds, solver, run
        raise AssertionError(f"{solver} never comes within {ERROR} of {exact}")


def main():
    ratio_header()
    program = Program(1000)
    exact = program.ours(tol=ERROR / 20)
    check("multipliers", program.ours(tol=ERROR), exact)
    _, solver, run = min(program.loosest(solver, exact) for solver in SETTINGS)
    own_time, their_time = race(partial(program.ours, tol=ERROR), run)
    ratio_row("garnet 1,000, tau 0.1, two limits", own_time, f"CVXPY, {solver}", their_time, 100)

    # The same solver settings on both sides: this measures what the route adds to the solver.
    cases = {
        "garnet 1,000, tau 0.1, two limits": program,
        "garnet 300, tau 0.1": Program(300, constrained=False),
        "garnet 300, two limits": Program(300, temperature=0.0),
    }
    for name, case in cases.items():
        for solver, settings in SETTINGS.items():
            ours, theirs = partial(case.ours, solver), partial(case.by_hand, solver, **settings)
            check(f"{name}, {solver}", [ours(), theirs()], case.ours(tol=ERROR / 20))
            own_time, their_time = race(ours, theirs)
            label = f'{name}, `method="{solver.lower()}"`'
            ratio_row(label, own_time, "by hand", their_time, 1 / 1.3)


if __name__ == "__main__":
    main()
