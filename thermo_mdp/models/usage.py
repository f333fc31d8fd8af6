"""A policy at work in a model: what terms are evaluated on."""

from dataclasses import dataclass

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.models.base import Model
from thermo_mdp.policies import Policy
from thermo_solvers.kernels import Floats
from thermo_solvers.process import Visits


@dataclass(frozen=True, eq=False)
class Usage:
    """A policy, and how often it takes each of ``model.pairs``."""

    model: Model
    policy: Policy
    probabilities: Floats
    visits: Visits

    @property
    def per_pair(self) -> Floats:
        """The expected (discounted) number of visits to each pair, which may be infinite."""
        if self.visits.endless is None:
            return self.visits.occupancy
        return np.where(self.visits.endless > 0, np.inf, self.visits.occupancy)

    @property
    def occupancy(self) -> Floats:
        """The same as an (S, A) or (T, S, A) array."""
        return np.asarray(self.model.pairs.scatter(self.per_pair, "the occupancy"))

    def total(self, per_pair: Floats) -> float:
        """The expected sum of a number for each pair."""
        return self.visits.total(per_pair)


def usages(model: Model, policy: Policy) -> list[tuple[float, Usage]]:
    """Each component of the policy in the model, with its weight."""
    process, pairs, result = model.process(), model.pairs, []
    for share, table in policy.components:
        probabilities, strays = table._weights_on(pairs)
        if strays.size:
            node, action = divmod(int(strays[0]), model.n_actions)
            raise ModelError(
                f"The policy takes {pairs.actions.describe(action)} in "
                f"{pairs.describe_node(node)}, where it is not available."
            )
        visits = process.visits(probabilities)
        if not visits.reliable:
            raise ModelError(
                "The policy takes so long to end or to mix, some 1e10 steps or more, that "
                "rounding swamps its totals. Give the model a discount or a horizon."
            )
        result.append((share, Usage(model, table, probabilities, visits)))
    return result
