"""A reference policy, as given and on a model's pairs."""

from typing import Any

from thermo_mdp.arrays import as_distributions, as_floats
from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model
from thermo_mdp.policies import Policy
from thermo_mdp.policies.labels import aligned
from thermo_mdp.terms.linear import own_copy
from thermo_solvers.dynamics import uniform
from thermo_solvers.kernels import Floats


class Prior:
    """(A,), (S, A), (T, S, A), a `Policy`, or None for uniform on the available actions."""

    def __init__(self, given: Any, term: object) -> None:
        self._subject = f"prior of {term!r}"
        is_fixed = given is None or isinstance(given, Policy)
        self._given = given if is_fixed else own_copy(given, f"The {self._subject}")

    def on(self, model: Model) -> Floats:
        """The probability of each of the model's pairs."""
        if self._given is None:
            return uniform(model.pairs.first)
        if isinstance(self._given, Policy):
            return self._given._weights_on(model.pairs, f"The {self._subject}")[0]
        if (table := self._table(model)).ndim == 3:
            return model.pairs.gather(table)
        return model.per_pair(lambda stage: stage.pairs.gather(table))

    def _table(self, model: Model) -> Floats:
        pairs, what = model.pairs, f"The {self._subject}"
        axes = [pairs.actions] if self._given.ndim == 1 else [pairs.states, pairs.actions]
        table = as_floats(aligned(self._given, what, *axes), what).copy()
        if table.shape not in (pairs.shape, pairs.shape[-2:], pairs.shape[-1:]):
            raise ModelError(
                f"{what} has shape {table.shape}. It must be {pairs.shape[-1:]} or {pairs.shape}."
            )
        if table.ndim == 1:
            return as_distributions(table, lambda _: f"the {self._subject}")
        # Rows of terminal states are never used, and often left blank.
        table[..., model.terminal_states, :] = 1 / model.n_actions
        describe = pairs.describe_node if table.ndim == 3 else pairs.states.describe
        return as_distributions(table, lambda row: f"the {self._subject} in {describe(row)}")
