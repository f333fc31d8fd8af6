"""Dense models and plain solvers that share no code with the library."""

import itertools
import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.special import logsumexp, xlogy

import thermo_mdp as tm

CRITERIA = ["finite horizon", "discounted", "first exit", "average"]
METHODS = ["auto", "scs", "clarabel"]


def instance_b(**options):
    to_zero = np.array([[0.9, 0.3], [0.2, 0.6]])
    transitions = np.stack([to_zero, 1 - to_zero], axis=2)
    options = {"initial": [0.6, 0.4], "horizon": 3, **options}
    return tm.MDP(transitions, costs=[[0, 1], [1.5, 0.25]], layout="state-first", **options)


def loop(rewards, **options):
    """One state that loops, with an action for each reward."""
    return tm.MDP(np.ones((1, len(rewards), 1)), rewards=[rewards], **options)


@dataclass
class Case:
    criterion: str
    transitions: np.ndarray
    costs: np.ndarray
    allowed: np.ndarray
    initial: np.ndarray
    terminal: np.ndarray
    terminal_values: np.ndarray
    discount: float = 1.0
    horizon: int | None = None

    @classmethod
    def random(cls, criterion, seed, states=None, actions=None):
        """Sparse rows, unavailable actions and unreached states. Every policy has one class."""
        rng = np.random.default_rng([seed, CRITERIA.index(criterion)])
        states, actions = states or int(rng.integers(3, 8)), actions or int(rng.integers(2, 5))
        shape = states, actions, states
        transitions = rng.exponential(size=shape) * (rng.random(shape) < 0.4)
        transitions[:, :, -1] += 0.15
        transitions /= transitions.sum(axis=2, keepdims=True)
        allowed = rng.random(shape[:2]) < 0.8
        allowed[:, :2] |= allowed.sum(axis=1, keepdims=True) < 2
        ends = criterion == "first exit" or (criterion != "average" and seed % 2 == 1)
        terminal = (np.arange(states) == states - 1) & ends
        paid = ends or criterion == "finite horizon"
        discount = {"discounted": [0.5, 0.9, 0.99], "finite horizon": [1.0, 0.8]}.get(
            criterion, [1]
        )
        return cls(
            criterion,
            transitions,
            rng.uniform(-1 if seed % 3 else 0.1, 2, shape[:2]),
            allowed,
            rng.dirichlet(np.ones(states)) if seed % 4 < 2 else np.eye(states)[0],
            terminal,
            rng.normal(size=states) * paid,
            float(rng.choice(discount)),
            int(rng.integers(2, 6)) if criterion == "finite horizon" else None,
        )

    def model(self):
        return tm.MDP(
            self.transitions,
            costs=self.costs,
            allowed=self.allowed,
            initial=self.initial,
            terminal_states=self.terminal,
            terminal_values=self.terminal_values if self.terminal_values.any() else None,
            discount=self.discount,
            horizon=self.horizon,
            average=self.criterion == "average",
            layout="state-first",
        )

    @property
    def live(self):
        return self.allowed & ~self.terminal[:, None]

    def random_policy(self, rng):
        weights = rng.exponential(size=self.costs.shape) * self.allowed + 0.05 * self.allowed
        return weights / weights.sum(axis=1, keepdims=True)

    def occupancy(self, policy):
        """(S, A), or (T, S, A)."""
        policy = np.asarray(policy) * self.live
        if self.horizon:
            stages, mass = [], self.initial
            for stage in np.broadcast_to(policy, (self.horizon, *self.costs.shape)):
                stages.append(mass[:, None] * stage)
                mass = self.discount * np.einsum("sa,san->n", stages[-1], self.transitions)
            return np.array(stages)
        chain = np.einsum("sa,san->sn", policy, self.transitions)
        system, rhs = np.eye(len(chain)) - self.discount * chain.T, self.initial
        if self.criterion == "average":
            system[-1], rhs = 1, np.eye(len(chain))[-1]
        return np.linalg.solve(system, rhs)[:, None] * policy

    def stage_costs(self):
        """Costs with the terminal values that follow, shaped like the occupancy."""
        arrival = self.costs + self.discount * self.transitions @ (
            self.terminal_values * self.terminal
        )
        if not self.horizon:
            return arrival
        last = self.costs + self.discount * self.transitions @ self.terminal_values
        return np.array([arrival] * (self.horizon - 1) + [last])

    def start_cost(self):
        return self.initial @ (self.terminal_values * self.terminal)

    def cost(self, policy):
        return (self.occupancy(policy) * self.stage_costs()).sum() + self.start_cost()

    def divergence(self, policy, prior):
        """With a prior of 1, the negative entropy."""
        ratio = np.asarray(policy) / np.where(self.live, prior, 1)
        return xlogy(self.occupancy(policy), np.where(self.live, ratio, 1)).sum()

    def optimum(self, temperature=0.0, prior=1.0):
        """The least cost + temperature * divergence, and the values, by value iteration."""
        extra = -temperature * np.log(np.where(self.live, prior, 1))
        values = self.terminal_values * (True if self.horizon else self.terminal)
        for _ in range(self.horizon or 10_000):
            q = self.costs + extra + self.discount * self.transitions @ values
            q = np.where(self.allowed, q, np.inf)
            best = -temperature * logsumexp(-q / temperature, axis=1) if temperature else q.min(1)
            change = np.where(self.terminal, self.terminal_values, best) - values
            values = values + change
            if self.criterion == "average":
                values -= values[0]
                if np.ptp(change) < 1e-14:
                    break
            elif not self.horizon and not change.any():
                break
        return (change.mean() if self.criterion == "average" else self.initial @ values), values

    def deterministic_policies(self):
        choices = [np.flatnonzero(row) for row in self.allowed]
        return [np.eye(self.costs.shape[1])[list(each)] for each in itertools.product(*choices)]


class Stated:
    """A case's occupancy program, written directly in CVXPY."""

    def __init__(self, case):
        self.case = case
        self.masses = [cp.Variable(case.costs.shape, nonneg=True) for _ in range(case.horizon or 1)]
        self.flow = [cp.multiply(mass, ~case.live) == 0 for mass in self.masses]
        running, arrived = np.flatnonzero(~case.terminal), case.initial
        for mass in self.masses:
            landed = case.discount * sum(
                case.transitions[:, action].T @ mass[:, action] for action in range(mass.shape[1])
            )
            if not case.horizon:
                arrived = landed + (case.criterion != "average") * case.initial
            self.flow.append(cp.sum(mass, axis=1)[running] == arrived[running])
            arrived = landed
        if case.criterion == "average":
            self.flow.append(cp.sum(self.masses[0]) == 1)

    def expected(self, table):
        tables = np.broadcast_to(table, (len(self.masses), *self.case.costs.shape))
        return sum(cp.sum(cp.multiply(*both)) for both in zip(self.masses, tables, strict=True))

    def cost(self):
        return self.expected(self.case.stage_costs()) + self.case.start_cost()

    def divergence(self, prior):
        states, actions = np.nonzero(self.case.live)
        weights = np.broadcast_to(prior, self.case.costs.shape)[states, actions]
        return sum(
            cp.sum(
                cp.rel_entr(mass[states, actions], cp.multiply(weights, cp.sum(mass, 1)[states]))
            )
            for mass in self.masses
        )

    def solve(self, objective, constraints=()):
        problem = cp.Problem(objective, [*constraints, *self.flow])
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-11)
            problem.solve("CLARABEL", max_step_fraction=0.8, accept_unknown=True, **tight)
        return problem.solution.opt_val
