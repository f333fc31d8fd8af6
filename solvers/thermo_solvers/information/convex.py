"""Convex costs on the whole occupancy: descend, until a tangent certifies the answer."""

from collections.abc import Iterator

import numpy as np

from thermo_solvers.accuracy import Accuracy
from thermo_solvers.dynamics import normalised, spread
from thermo_solvers.first_exit import FirstExit
from thermo_solvers.information.bounds import tangent_bound
from thermo_solvers.information.descent import Descent
from thermo_solvers.information.program import NoGradientError, Program
from thermo_solvers.information.search import SMALL_WORK, Local, Search
from thermo_solvers.kernels import Floats
from thermo_solvers.long_run import LongRun
from thermo_solvers.loops import UnboundedLoopError

ROUND_SWEEPS = 600
ENDLESS, MOST_LOOPS = 1e12, 20


def rounds(
    search: Search, start: Local | None = None
) -> Iterator[tuple[Local, float, tuple[Floats, Floats]]]:
    """Ever better policies, each with the best bound so far and what `Program.measure` gives."""
    program, accuracy = search.program, search.accuracy
    choices = _soft_start(program) if start is None else start.choices
    choices = normalised(
        program.first, choices + 1e-9 * program.totals[0].functional.centre(program.first)
    )
    _check_bounded(program, program.process.uniform_policy())
    sizes, bound, share = search.sizes(choices), -np.inf, 1 / 3
    descent = Descent(program, accuracy, sizes, search.least, search.work > SMALL_WORK, True)
    if start is not None:
        descent.multipliers = start.multipliers
    if accuracy.absolute is None and search.work < SMALL_WORK / 10:
        share = 1e-3  # on a small program, going well past a default tolerance costs little
    while True:
        tolerances = search.accuracy.on_totals(sizes)
        descent.most_sweeps = descent.sweeps + ROUND_SWEEPS
        slope = descent.solve(choices, share * tolerances)
        choices = slope.choices
        occupancy = program.process.visits(choices, descent.occupancy).occupancy
        _, sizes = measured = program.measure(choices, occupancy)
        _check_bounded(program, choices)
        sharp = Accuracy(search.accuracy.on_totals(sizes)[0] / 20)
        priced = program.priced(slope.multipliers)
        bound = max(bound, tangent_bound(priced, choices, sharp, occupancy))
        yield Local(choices, slope.multipliers, slope.regret), bound, measured
        share /= 10 if descent.sweeps < descent.most_sweeps else 1


def _soft_start(program: Program) -> Floats:
    """Without the charges, and warm enough that no action is lost."""
    own, process = program.totals[0].functional, program.process
    even = own.centre(process.first)
    heat = max(own.heat, 0.1 * own.typical(), 0.03 * program.curvature(program.totals[0]))
    cost = own.gradient(even) - heat * np.log(even)
    try:
        return process.optimise(cost, heat, Accuracy(relative=1e-3)).policy + 1e-6 * even
    except UnboundedLoopError:
        return process.default_policy() + 0.1 * even


def _check_bounded(program: Program, choices: Floats) -> None:
    """Raise if the policy, without its ways out, still gains at each of very many steps."""
    if not isinstance(process := program.process, FirstExit):
        return
    inside = process.workspace.graph.end_components()[1]
    long_run = LongRun(
        process.workspace, policy := normalised(process.first, choices * inside, choices)
    )
    for label in range(min(long_run.count, MOST_LOOPS)):
        mass = long_run.stationary(checked=False) * (long_run.classes == label)
        ray = spread(process.first, mass) * policy
        try:
            (value, *excesses), sizes = program.measure(policy, ENDLESS * ray)
        except NoGradientError:
            continue
        if value < -1e-6 * sizes[0] and max(excesses, default=0) <= 0 and not any(program.equality):
            raise UnboundedLoopError(int(mass.argmax()), ray, policy)
