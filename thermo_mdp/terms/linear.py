"""Terms that are linear in the occupancy."""

from typing import Any

import numpy as np

from thermo_mdp.arrays import as_floats, is_pandas, is_sparse
from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model
from thermo_mdp.models.stage import read_table
from thermo_mdp.terms.term import EntropicForm, Term
from thermo_solvers.kernels import Floats


class Cost(Term):
    """The model's expected total cost, terminal values included. Of rewards, their negative."""

    default_name = "cost"

    def entropic_form(self, model: Model) -> EntropicForm:
        per_pair, ended = model.charges()
        return EntropicForm(per_pair, ended=ended)


class Reward(Term):
    """The negative of `Cost`."""

    default_name = "reward"

    def entropic_form(self, model: Model) -> EntropicForm:
        per_pair, ended = model.charges()
        return EntropicForm(-per_pair, ended=-ended)


class Expected(Term):
    """The expected (discounted) sum of ``array[s, a]`` over a run.

    Parameters
    ----------
    array : (S,), (S, A), (S, A, S) or, with a horizon, (T, S, A)
        State first, whatever the layout of the model's input.
    staged : bool, optional
        Whether the first of three axes is the stage. Needed only when T == S == A.

    Examples
    --------
    >>> Expected([[0, 1], [2, 3]], name="wear") <= 4
    Expected(name='wear') <= 4
    """

    default_name = "expected"

    def __init__(self, array: Any, *, name: str | None = None, staged: bool | None = None) -> None:
        super().__init__(name=name)
        self._array, self._staged = own_copy(array, repr(self)), staged

    def entropic_form(self, model: Model) -> EntropicForm:
        per_pair = self._per_pair(model)
        if not np.isfinite(per_pair).all():
            pair = int(np.isfinite(per_pair).argmin())
            raise ModelError(
                f"{self!r} is {per_pair[pair]} at {model.pairs.describe(pair)}. It must be finite; "
                "to forbid an action, use the model's allowed=."
            )
        return EntropicForm(per_pair)

    def _per_pair(self, model: Model) -> Floats:
        pairs, what = model.pairs, repr(self)
        table = read_table(self._array, what, pairs.states, pairs.actions)
        fits_stages = model.horizon is not None and table.shape == pairs.shape
        if fits_stages and self._staged is None and len(set(table.shape)) == 1 and table.size > 1:
            raise ModelError(
                f"{what} has shape {table.shape}, which could be (T, S, A) or (S, A, S). "
                "Pass staged=True or staged=False."
            )
        if self._staged and not fits_stages:
            raise ModelError(f"{what} has shape {table.shape}, which is not the model's (T, S, A).")
        if fits_stages and self._staged is not False:
            return pairs.gather(table)
        return model.per_pair(lambda stage: stage.expected(table, what))


def own_copy(table: Any, what: str) -> Any:
    """A private copy. Sparse matrices stay sparse, and pandas objects keep their labels."""
    if is_sparse(table) or is_pandas(table):
        return table.copy()
    return np.array(as_floats(table, what), order="C")
