"""A family's members, sorted into classes."""

from dataclasses import dataclass

import numpy as np

from thermo_mdp.policies.labels import Labels
from thermo_solvers.kernels import Floats, Indices


@dataclass(frozen=True, eq=False)
class Classes:
    """Class ``c`` has the members ``first[c]:first[c + 1]``."""

    labels: Labels
    first: Indices

    def totals(self, weights: Floats) -> Floats:
        """Along the last axis."""
        return np.add.reduceat(weights, self.first[:-1], axis=-1)

    def of(self, member: int) -> int:
        return int(np.searchsorted(self.first, member, side="right")) - 1

    def members(self, index: int) -> slice:
        return slice(*self.first[index : index + 2].tolist())
