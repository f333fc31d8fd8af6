"""What each decision may see, and what kind of program that makes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model
from thermo_mdp.models.history import read_memory, remembered
from thermo_mdp.policies.labels import Labels
from thermo_mdp.policies.memory import read_sensor
from thermo_mdp.terms import Term
from thermo_solvers.dynamics import spread
from thermo_solvers.kernels import Floats

Shape = Literal["convex", "concave", "neither"]


@dataclass(frozen=True, eq=False)
class Structure:
    memory: int  # the actions that a decision sees
    tracked: int  # those that a decision or a term sees
    sensor: Floats | None
    readings: Labels

    @classmethod
    def of(cls, model: Model, terms: list[Term], memory: Any, sensor: Any) -> "Structure":
        named = max((remembered(read_memory(term.memory), model) for term in terms), default=0)
        seen = named if memory is None else remembered(read_memory(memory), model)
        return cls(seen, max(seen, named), *read_sensor(sensor, model.pairs.states, model.horizon))

    def shape(self, model: Model, weighted: list[tuple[float, Term]], temperature: float) -> Shape:
        """Of a sum of charged terms and ``temperature`` times ln(policy), in the occupancy."""
        last, net = (model.horizon or 1) - 1, {"transfer": 0.0, "final": 0.0}
        for weight, term in weighted:
            if term.measures == "stationary" and (model.horizon == 1 or _is_inert(model)):
                net["transfer"] += weight
            elif term.measures in net and remembered(term.memory, model) == last:
                net[term.measures] += weight
            else:
                return "neither"
        if self.memory < last or (self.sensor is not None and model.horizon != 1):
            return "neither"
        slack = 1e-14 * abs(net["transfer"])
        if temperature >= 0 and -net["transfer"] - slack <= net["final"] <= 0:
            return "convex"
        is_concave = temperature <= 0 <= net["final"] <= -net["transfer"] + slack
        return "concave" if is_concave and self.sensor is None and model.horizon else "neither"


def check_stationary(model: Model, terms: list[Term]) -> None:
    for term in terms:
        if term.measures == "stationary" and (model.horizon or 1) > 1:
            raise ModelError(
                f"{term!r} is for stationary policies, and this model has a horizon of "
                f"{model.horizon}. Use TransferEntropy()."
            )


def _is_inert(model: Model) -> bool:
    """Whether each state's actions all have the same transitions."""
    dynamics = model._stages[0].dynamics
    matrix = dynamics.matrix()
    differences = matrix - matrix[spread(dynamics.first, dynamics.first[:-1])]
    return model.horizon is None and not np.abs(differences.data).max(initial=0.0) > 1e-15
