"""Solving programs with information charges or a sensor, and saying what the answer is worth."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_count, as_generator
from thermo_mdp.errors import InfeasibleError, TooLargeError
from thermo_mdp.models.history import remembered
from thermo_mdp.programs.charged import Charged
from thermo_mdp.programs.infeasibility import check_feasible, out_of_reach
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.result import Solved
from thermo_solvers.accuracy import Accuracy
from thermo_solvers.dynamics import normalised, owners, uniform
from thermo_solvers.finite import FiniteHorizon
from thermo_solvers.information.bounds import informed_bound, tangent_bound
from thermo_solvers.information.enumeration import free_nodes, least_vertex
from thermo_solvers.information.program import FinalInformation, Program
from thermo_solvers.information.search import Local, Search
from thermo_solvers.kernels import Floats
from thermo_solvers.lagrangian import Answer, verdict
from thermo_solvers.refinement import optimise

LOOSENING = 100  # of the relative tolerance, from that of a Bellman solve
MOST_POLICIES = 2**18


def new_search(charged: Charged, accuracy: Accuracy, starts: Any = None, seed: Any = 0) -> Search:
    starts = None if starts is None else as_count(starts, "starts")
    # A product of the least chances over all stages must not underflow; nor a long chain stall.
    least = min(10 ** (-250 / charged.model.horizon), 1e-13) if charged.model.horizon else 1e-11
    accuracy = replace(accuracy, relative=LOOSENING * accuracy.relative)
    return Search(
        charged.program,
        accuracy,
        charged.actions,
        charged.work,
        max(least, 1e-60),
        starts,
        as_generator(seed),
    )


def by_forward_backward(
    lowered: Lowered, accuracy: Accuracy, starts: Any = None, seed: Any = 0
) -> Solved:
    statement = lowered.statement
    check_feasible(statement, accuracy)
    charged, is_convex = Charged(lowered, statement.structure), statement.shape == "convex"
    search = new_search(charged, accuracy, starts or (1 if is_convex else None), seed)
    local = search.best()
    if is_convex:
        return certified(charged, search, local)
    shortfall = search.shortfall(local)
    bound = lower_bound(charged, charged.program.priced(local.multipliers), search)
    answer = judged(search, local, bound)
    if answer.violation > 0 and shortfall > 1:
        refute(charged, search, local.multipliers)
    return Solved(
        charged.policy(local.choices), replace(answer, shortfall=shortfall, is_local=True)
    )


def certified(charged: Charged, search: Search, local: Local) -> Solved:
    """For a convex program."""
    answer = judged(search, local, convex_bound(search, local.multipliers, local.choices))
    if not answer.met and answer.violation > 0:
        refute(charged, search, local.multipliers)
    return Solved(charged.policy(local.choices), answer)


def convex_bound(search: Search, multipliers: Floats, near: Floats) -> float:
    """A bound on the Lagrangian, from its tangent at a policy that nearly minimises it."""
    priced = replace(search, program=search.program.priced(multipliers), starts=1)
    program, bound, free = priced.program, -np.inf, np.zeros(0)
    aim = search.accuracy.on_totals(search.sizes(near))[0] / 4
    for attempt in range(5):
        near = normalised(program.first, near + search.least)
        value = program.measure(near)[0][0]
        if program.tie is None:
            bound = max(bound, tangent_bound(program, near))
        else:  # one step, so the regret is the tangent's own
            local = priced.polished(near, free)
            return float(program.measure(local.choices)[0][0] - local.residual)
        if value - bound <= aim or search.accuracy.expired:
            break
        if attempt == 0:
            near = normalised(program.first, priced.best().choices + search.least)
        near = priced.mirrored(near, 10 * 5**attempt)
    return bound


def judged(
    search: Search, local: Local, bound: float, measured: tuple[Floats, Floats] | None = None
) -> Answer:
    totals, sizes = measured or search.program.measure(local.choices)
    tolerances, equality = search.accuracy.on_totals(sizes), search.program.equality
    return verdict(totals, equality, bound, local.multipliers, tolerances, 1e-13 * sizes[0])


def lower_bound(charged: Charged, priced: Program, search: Search) -> float:
    """On a Lagrangian that is not convex; -inf if none is known."""
    model, structure, (total,) = charged.model, charged.structure, priced.totals
    functional, terms = total.functional, list(zip(total.weights, charged.terms, strict=True))
    gained = sum(-weight for weight, term in terms if weight < 0)
    if (
        any(weight and not term.measures for weight, term in terms)
        or functional.temperature < 0
        or functional.curved
    ):
        return -np.inf
    # A charge that forgets what the policy remembers can be evaded, so it counts for nothing.
    counted = [
        (weight, term) for weight, term in terms
        if term.measures == "transfer" and remembered(term.memory, model) >= structure.memory
    ]  # fmt: skip
    price = sum(weight for weight, _ in counted)
    # The final correlation is at most the transfer entropy, and at most ln S.
    constant = functional.constant - max(gained - price, 0.0) * math.log(model.n_states)
    price = max(price - gained, 0.0)
    bound = (
        optimise(priced.process, functional.cost, functional.temperature, Accuracy()).bound
        + constant
    )
    if not price:
        return bound
    plain = charged.lowered.process
    assert isinstance(plain, FiniteHorizon)
    origin = charged.unrolled.lifted(np.arange(len(model.pairs)))
    cost = np.zeros(len(model.pairs))
    kept = slice(None) if charged.lowered.kept is None else charged.lowered.kept
    cost[origin] = functional.cost
    cost, actions = cost[kept], model.pairs.choices[kept]
    stages = [(dynamics, actions[pairs], cost[pairs]) for dynamics, _, pairs in plain.slices]
    informed = informed_bound(stages, model.initial, model.discount, price, functional.temperature)
    return max(bound, informed + constant)


def refute(charged: Charged, search: Search, multipliers: Floats) -> None:
    """Raise if every policy breaks one constraint, or the mix of them that the multipliers give."""
    statement, count = charged.lowered.statement, len(multipliers)
    mixed = [multipliers / (np.abs(multipliers).max() or 1.0)] if count > 1 else []
    for weights in [*np.eye(count), *mixed]:
        priced = charged.program.priced(weights, 0.0)
        own = replace(search, program=priced, starts=1)
        least = lower_bound(charged, priced, own)
        if statement.shape == "convex":
            least = max(least, convex_bound(own, np.zeros(0), own.best().choices))
        tolerances = search.accuracy.on_totals(search.sizes(uniform(priced.first)))
        if least > np.abs(weights) @ tolerances[1:]:
            named = [
                each for each, weight in zip(statement.constraints, weights, strict=True) if weight
            ]
            if len(named) > 1:
                raise InfeasibleError(
                    f"No policy meets {' together with '.join(map(repr, named))}."
                )
            raise out_of_reach(named[0], [], least - named[0].excess.constant)


def by_enumeration(lowered: Lowered, accuracy: Accuracy) -> Solved:
    check_feasible(lowered.statement, accuracy)
    charged = Charged(lowered, lowered.statement.structure)
    process, search = charged.program.process, new_search(charged, accuracy)
    assert isinstance(process, FiniteHorizon)
    if (digits := np.log10(free_nodes(process)[1]).sum()) > math.log10(MOST_POLICIES) + 1e-9:
        raise TooLargeError(
            f"{lowered.statement.objective!r} rewards information, so every deterministic policy "
            f"must be tried: about 10^{digits:.0f}, and the limit is {MOST_POLICIES:,}. Check the "
            "sign, or use a shorter horizon."
        )
    limit = charged.program.totals[1].functional if charged.program.equality else None
    slack = 1e-12 * (abs(limit.constant) + limit.typical()) if limit else 0.0
    is_equality = any(charged.program.equality)
    best, is_complete = least_vertex(
        process, _Batched(charged), limit, is_equality, slack, accuracy
    )
    if best is None:
        raise InfeasibleError(f"No policy meets {lowered.statement.constraints[0]!r}.")
    otherwise = np.zeros(len(best))
    otherwise[process.first[:-1][np.diff(process.first) > 0]] = 1.0
    choices = normalised(process.first, best, otherwise)
    local = Local(choices, np.zeros(len(charged.program.equality)), 0.0)
    answer = judged(
        search, local, charged.program.measure(choices)[0][0] if is_complete else -np.inf
    )
    return Solved(charged.policy(choices), replace(answer, multipliers=local.multipliers + np.nan))


class _Batched:
    """A full-memory objective on many occupancies, as a sum of weights times sum z ln z."""

    def __init__(self, charged: Charged) -> None:
        from scipy.sparse import csr_array

        total, first = charged.program.totals[0], charged.program.first
        self._functional, size = total.functional, int(first[-1])

        def grouped(keys: Any) -> Any:
            return csr_array(
                (
                    np.ones(len(keys)),
                    (np.unique(keys, return_inverse=True)[1], np.arange(len(keys))),
                )
            )

        price, self._parts = 0.0, []
        for weight, charge in zip(total.weights, charged.program.charges, strict=True):
            if isinstance(charge, FinalInformation):
                histories, finals = np.divmod(np.arange(charge.landing.shape[0]), charge.n_states)
                self._parts.append((weight, charge.landing))
                for sign, keys in ((-1, histories), (-1, finals), (1, 0 * finals)):
                    self._parts.append((sign * weight, grouped(keys) @ charge.landing))
            else:
                price += weight
        where = charged.unrolled.pooling(charged.unrolled.memory, ("state",)).where
        heat = price + total.functional.temperature
        self._parts += [(heat, grouped(np.arange(size))), (-heat, grouped(owners(first)))]
        self._parts += [
            (-price, grouped(where)),
            (price, grouped(where // charged.model.n_actions)),
        ]

    def __call__(self, occupancies: Floats) -> Floats:
        from scipy.special import entr

        result: Floats = np.einsum("p,pn->n", self._functional.cost, occupancies)
        for weight, matrix in self._parts:
            result -= weight * entr(matrix @ occupancies).sum(axis=0)
        return result
