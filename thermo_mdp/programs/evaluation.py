"""Measuring given policies against terms."""

from collections.abc import Hashable, Iterable, Mapping
from operator import methodcaller
from typing import TYPE_CHECKING, Any

from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model
from thermo_mdp.models.usage import as_policy, usages
from thermo_mdp.programs.problem import Problem
from thermo_mdp.programs.result import Result
from thermo_mdp.terms import Cost, Expression, Objective, Reward, Term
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
        (S,) or (T, S) actions, or a `Problem` or an objective to solve
    terms : terms, or sums of them; by default the model's own cost or reward, and every other
        term of the programs that were solved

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
    policies = {name: _solved(each, model) for name, each in policies.items()}
    results = [each for each in policies.values() if isinstance(each, Result)]
    columns, rows = columns_of(_terms_of(results, model) if terms is None else terms), []
    for name, policy in policies.items():
        try:
            used = usages(model, as_policy(policy, model))
        except ModelError as error:
            raise ModelError(f"Policy {name!r}: {error}") from None
        rows.append([each._total(methodcaller("mean", used)) for each in columns.values()])
    index = pd.Index(list(policies), name="policy", tupleize_cols=False)
    table = pd.DataFrame(rows, index, list(columns), dtype=float)
    return table if terms is not None else _without_repeats(table, columns)


def _solved(given: Any, model: Model) -> Any:
    given = Problem(model, given) if isinstance(given, Objective) else given
    return given.solve() if isinstance(given, Problem) else given


def _terms_of(results: list[Result], model: Model) -> list[Term]:
    """A term that needs a belief is left out where the model has none."""
    stated = [term for each in results for term in each._statement.terms.values()]
    return [
        Cost() if model._sign > 0 else Reward(),
        *(
            term
            for term in stated
            if not (isinstance(term, Cost | Reward) and term._name is None)
            and not (term.needs_belief and model._information is None)
        ),
    ]


def _without_repeats(table: "pd.DataFrame", columns: dict[str, Any]) -> "pd.DataFrame":
    """Each program may have its own copy of a term."""
    kept = {
        (repr(term), table[name].to_numpy().tobytes()): name
        for name, term in reversed(columns.items())
    }
    names = [name for name in columns if name in kept.values()]
    return table[names].set_axis(list(by_name(columns[name] for name in names)), axis=1)


def columns_of(terms: Iterable[Expression]) -> dict[str, Expression]:
    """Terms by their names, then sums of them as they print."""
    asked = list(terms) if isinstance(terms, Iterable) else [terms]
    if strays := [each for each in asked if not isinstance(each, Expression)]:
        raise ModelError(f"Only terms, such as Cost(), can be measured; {strays[0]!r} is not one.")
    columns: dict[str, Expression] = {**by_name(each for each in asked if isinstance(each, Term))}
    return columns | {repr(each): each for each in asked if not isinstance(each, Term)}
