"""What an agent spends of any term, in each episode."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thermo_mdp.errors import ModelError
from thermo_mdp.models import MDP, DirichletMDP, ModelFamily, POMDPFamily
from thermo_mdp.models.usage import usages
from thermo_mdp.policies import Policy
from thermo_mdp.terms import EntropicForm, Expression, Term
from thermo_solvers.dynamics import pairs_of, state_sums
from thermo_solvers.kernels import Floats
from thermo_solvers.learning.episodes import Record
from thermo_solvers.learning.tables import Tables


class Measures:
    """A sum over steps is added up along the episode. Any other term is evaluated, in the true
    model, for the ``policy`` that the agent held. What an agent does not tell is NaN.
    """

    def __init__(self, columns: dict[str, Expression], family: Any) -> None:
        self.columns, self._family = columns, family
        self._terms = [term for each in columns.values() for weight, term in each.parts if weight]
        for term in self._terms:
            if term.needs_belief and type(family) in (DirichletMDP, POMDPFamily):
                raise ModelError(
                    f"{term!r} is a measure only in a family of MDPs. See report.information."
                )
            term.check(family._members.template)
        model = family._members.template if isinstance(family, POMDPFamily) else family.mean_model()
        forms = [term.entropic_form(model) for term in self._terms]
        self.needs_policies = any(form is None for form in forms)
        self.needs_chances = any(form is not None and form.bend for form in forms)

    def spent(self, truth: MDP, record: Record, beliefs: Floats, policies: list[Any]) -> Floats:
        """(columns, episodes). ``beliefs`` are the log weights before each episode."""
        run = _Run(self._family, truth, record, beliefs, policies)
        totals = {id(term): run.total(term) for term in self._terms}
        result = np.empty((len(self.columns), len(record.pairs)))
        for row, each in zip(result, self.columns.values(), strict=True):
            row[:] = each._total(lambda term: totals[id(term)])
        return result


@dataclass(frozen=True, eq=False)
class _Run:
    family: ModelFamily
    truth: MDP
    record: Record
    beliefs: Floats
    policies: list[Any]

    def total(self, term: Term) -> Floats:
        count = len(self.record.pairs)
        if not term.needs_belief and (form := term.entropic_form(self.truth)):
            return self._along(form, slice(count))
        result = np.empty(count)
        for episode in range(count):
            model, policy = self.truth, self.policies[episode] if self.policies else None
            if term.needs_belief:
                log_weights = self.beliefs[episode]
                belief = self.family._believing(log_weights, np.exp(log_weights), 0)
                model = belief._informing(model)
            if form := term.entropic_form(model):
                result[episode] = self._along(form, slice(episode, episode + 1))[0]
            elif not isinstance(policy, Policy):
                result[episode] = np.nan
            elif episode and policy is self.policies[episode - 1] and not term.needs_belief:
                result[episode] = result[episode - 1]
            else:
                result[episode] = term.mean(usages(model, policy))
        return result

    def _along(self, form: EntropicForm, episodes: slice) -> Floats:
        tables: Tables = self.family._members.seen.tables
        pairs, states = self.record.pairs[episodes], self.record.states[episodes]
        episode, stage = np.nonzero(pairs >= 0)
        if form.bend:
            # The mean over what it might have done is steadier than what it did, and just as fair.
            chances = self.record.chances[episodes][episode, stage]
            is_told, amounts = ~np.isnan(chances).any(axis=1), np.full(len(stage), np.nan)
            nodes = (stage * self.truth.n_states + states[episode, stage])[is_told]
            places, first = pairs_of(self.truth.pairs.first, nodes)
            chances = chances[is_told][np.arange(chances.shape[1]) < np.diff(first)[:, None]]
            per_pair = form.functional().taken(places, first).per_pair(chances)
            amounts[is_told] = state_sums(first, chances * np.where(chances > 0, per_pair, 0.0))
        else:
            amounts = form.per_pair[stage * tables.pair_stride + pairs[episode, stage]]
        totals = np.bincount(episode, amounts * tables.discount**stage, len(pairs))
        return np.asarray(totals if form.ended is None else totals + form.ended[states[:, 0]])
