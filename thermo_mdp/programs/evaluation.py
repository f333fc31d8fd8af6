"""Measuring given policies against terms."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from thermo_mdp.arrays import as_floats
from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model
from thermo_mdp.models.usage import usages
from thermo_mdp.policies import Policy
from thermo_mdp.policies.labels import aligned
from thermo_mdp.programs.result import Result
from thermo_mdp.terms import Cost, Expression, Reward, Term
from thermo_mdp.terms.term import by_name

if TYPE_CHECKING:
    import pandas as pd


def evaluate(
    model: Model, policies: Mapping[Hashable, Any], terms: Iterable[Expression] | None = None
) -> "pd.DataFrame":
    """The exact value of each term under each policy: a row for a policy, a column for a term.

    Parameters
    ----------
    policies : a mapping from names to a `Policy`, a `Result`, (S, A) or (T, S, A) probabilities,
        or (S,) or (T, S) actions
    terms : terms, or sums of them; by default the model's own cost or reward

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> model = tm.MDP.one_step(rewards=[1, 0])
    >>> evaluate(model, {"first": [0], "coin": [[0.5, 0.5]]}, [tm.Reward(), tm.Entropy()])
            reward   entropy
    policy
    first      1.0  0.000000
    coin       0.5  0.693147
    """
    import pandas as pd

    if not isinstance(policies, Mapping):
        raise ModelError('evaluate needs named policies, as in {"mine": policy}.')
    if terms is None:
        terms = [Cost() if model._sign > 0 else Reward()]
    asked = [terms] if isinstance(terms, Expression) else list(terms)
    if strays := [each for each in asked if not isinstance(each, Expression)]:
        raise ModelError(f"evaluate measures terms, such as Cost(); {strays[0]!r} is not one.")
    columns: dict[str, Expression] = {**by_name(each for each in asked if isinstance(each, Term))}
    columns |= {repr(each): each for each in asked if not isinstance(each, Term)}
    rows = []
    for name, policy in policies.items():
        try:
            used = usages(model, as_policy(policy, model))
        except ModelError as error:
            raise ModelError(f"Policy {name!r}: {error}") from None
        rows.append(
            [
                each.constant
                + sum(weight * term.mean(used) for weight, term in each.parts if weight)
                for each in columns.values()
            ]
        )
    index = pd.Index(list(policies), name="policy", tupleize_cols=False)
    return pd.DataFrame(rows, index, list(columns), dtype=float)


def as_policy(policy: Any, model: Model) -> Policy:
    if isinstance(policy, Result | Policy):
        return policy.policy if isinstance(policy, Result) else policy
    pairs = model.pairs
    given = aligned(policy, "The policy", pairs.states, pairs.actions)
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ModelError(f"A policy must be a rectangular array: {error}") from None
    as_table = array.dtype.kind in "fiubO" and array.shape in (pairs.shape, pairs.shape[-2:])
    as_actions = array.shape in (pairs.shape[:-1], (model.n_states,))
    if as_actions and as_table and array.dtype.kind != "f" and (array.sum(axis=1) == 1).all():
        raise ModelError(
            f"Whole numbers of shape {array.shape} could be actions by stage, or probabilities. "
            "Wrap them in Policy.deterministic(...) or Policy(...)."
        )
    # What is given for a terminal state is never used, and often left blank.
    if as_table and (array.dtype.kind == "f" or not as_actions):
        table = as_floats(array, "A policy").copy()
        table[..., model.terminal_states, :] = 1 / model.n_actions
        return Policy(table, states=model.states, actions=model.actions)
    if not as_actions:
        raise ModelError(
            f"It has shape {array.shape}. Give probabilities of shape {pairs.shape}, "
            f"or actions of shape {pairs.shape[:-1]}."
        )
    deciding, chosen = np.ones(array.shape, bool), np.zeros(array.shape, np.int64)
    deciding[..., model.terminal_states] = False
    if array.dtype.kind in "iu" and not pairs.actions.given:
        chosen[deciding] = array[deciding]
    else:
        chosen[deciding] = [pairs.actions.index(key) for key in array[deciding].tolist()]
    return Policy.deterministic(chosen, model.n_actions)
