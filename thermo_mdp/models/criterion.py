"""The four ways to add up a run, and what each asks of a model."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from thermo_mdp.arrays import as_count, as_number, check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.policies.labels import Labels
from thermo_solvers.average import Average
from thermo_solvers.discounted import Discounted
from thermo_solvers.dynamics import Dynamics
from thermo_solvers.finite import FiniteHorizon
from thermo_solvers.first_exit import FirstExit
from thermo_solvers.graph import Graph
from thermo_solvers.kernels import Floats
from thermo_solvers.process import Process

Criterion = Literal["finite horizon", "discounted", "first exit", "average"]

LONGEST_HORIZON = 1_000_000
MOST_STAGED_PAIRS = 250_000_000


def read_criterion(
    discount: Any, horizon: Any, average: Any, can_end: bool
) -> tuple[Criterion, float, int | None]:
    """The criterion, the discount (1 if there is none) and the horizon."""
    factor = 1.0 if discount is None else as_number(discount, "discount")
    if not 0 <= factor <= 1:
        raise ModelError(f"discount must lie between 0 and 1, not {discount!r}.")
    if not isinstance(average, bool | np.bool_):
        raise ModelError(f"average must be True or False, not {average!r}.")
    if average:
        if factor < 1 or horizon is not None or can_end:
            raise ModelError("average=True goes with no discount, horizon or terminal_states.")
        return "average", 1.0, None
    if horizon is not None:
        horizon = as_count(horizon, "horizon")
        check_size(horizon, LONGEST_HORIZON, "The horizon", "Use discount= or average=True.")
        return "finite horizon", factor, horizon
    if factor < 1:
        return "discounted", factor, None
    if not can_end:
        raise ModelError(
            "The model needs a criterion, or its total would never end: give horizon=, "
            "a discount= below 1, terminal_states=, or average=True."
        )
    return "first exit", 1.0, None


def check_staged_size(stages: Sequence[Dynamics], horizon: int) -> None:
    size = sum(max(stage.n_pairs, stage.n_states) for stage in stages) * horizon // len(stages)
    what = "The number of state-action pairs, over all stages,"
    check_size(size, MOST_STAGED_PAIRS, what, "Shorten the horizon, or use discount=.")


def check_communicating(dynamics: Dynamics, states: Labels, subject: str = "the model") -> None:
    """With several classes the best gain can depend on the start, and one number would mislead."""
    labels, _ = Graph(dynamics).end_components()
    count = int(labels.max()) + 1
    if count > 1:
        classes = []
        for label in range(min(count, 5)):
            members = np.flatnonzero(labels == label)
            names = ", ".join(states.describe(state) for state in members[:4])
            classes.append(f"{{{names}{', ...' if len(members) > 4 else ''}}}")
        raise ModelError(
            f"average=True needs a weakly communicating model, but {subject} has {count} classes "
            f"of states where a policy can stay for ever, not all reachable from each other: "
            f"{', '.join(classes)}{', ...' if count > 5 else ''}. "
            "Solve each class alone, or use discount=."
        )


def new_process(
    criterion: Criterion, stages: Sequence[Dynamics], initial: Floats, discount: float
) -> Process:
    if criterion == "finite horizon":
        return FiniteHorizon(stages, initial, discount)
    if criterion == "discounted":
        return Discounted(stages[0], initial, discount)
    return (
        FirstExit(stages[0], initial) if criterion == "first exit" else Average(stages[0], initial)
    )
