"""Measuring given policies against terms."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from thermo_mdp.arrays import as_floats
from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model
from thermo_mdp.models.states import aligned
from thermo_mdp.models.usage import usages
from thermo_mdp.policies import Policy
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
        or (S,) or (T, S) action indices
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
    policy = aligned(policy, "The policy", pairs.states, pairs.actions)
    table = as_floats(policy, "A policy").copy()
    is_whole = np.asarray(policy).dtype.kind in "iu"
    as_actions = is_whole and table.shape in (pairs.shape[:-1], (model.n_states,))
    as_table = table.shape in (pairs.shape, pairs.shape[-2:])
    if as_actions and as_table and (table.sum(axis=1) == 1).all():
        raise ModelError(
            f"Whole numbers of shape {table.shape} could be actions by stage, or probabilities. "
            "Wrap them in Policy.deterministic(...) or Policy(...)."
        )
    # What is given for a terminal state is never used, and often left blank.
    if as_actions:
        table[..., model.terminal_states] = 0
        return Policy.deterministic(table.astype(np.int64), model.n_actions)
    if not as_table:
        raise ModelError(
            f"It has shape {table.shape}. Give probabilities of shape {pairs.shape}, "
            f"or integer action indices of shape {pairs.shape[:-1]}."
        )
    table[..., model.terminal_states, :] = 1 / model.n_actions
    return Policy(table, states=model.states, actions=model.actions)
