"""Measuring given policies against terms."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model
from thermo_mdp.models.usage import as_policy, usages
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

    if not isinstance(model, Model):
        raise ModelError(
            f"evaluate needs an MDP or a LinearMDP, not {type(model).__name__}. "
            "Of a ModelFamily, take a member or the mean_model()."
        )
    if not isinstance(policies, Mapping):
        raise ModelError('evaluate needs named policies, as in {"mine": policy}.')
    if terms is None:
        terms = [Cost() if model._sign > 0 else Reward()]
    columns, rows = columns_of(terms), []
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


def columns_of(terms: Iterable[Expression]) -> dict[str, Expression]:
    """Terms by their names, then sums of them as they print."""
    asked = list(terms) if isinstance(terms, Iterable) else [terms]
    if strays := [each for each in asked if not isinstance(each, Expression)]:
        raise ModelError(f"Only terms, such as Cost(), can be measured; {strays[0]!r} is not one.")
    columns: dict[str, Expression] = {**by_name(each for each in asked if isinstance(each, Term))}
    return columns | {repr(each): each for each in asked if not isinstance(each, Term)}
