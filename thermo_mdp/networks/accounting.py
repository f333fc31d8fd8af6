"""The generalised second law on a network: E[sigma] >= Theta = I_fin - I_tr - I_ini.

See Ito and Sagawa, "Information flow and entropy production on Bayesian networks".
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_distributions, as_floats
from thermo_mdp.errors import ModelError
from thermo_mdp.estimate import Estimate
from thermo_mdp.models.energies import BALANCE, boltzmann, read_beta
from thermo_mdp.networks.elimination import Factor, contract
from thermo_mdp.networks.joint import Entropies, Given, Joint, Sampling, conditional_entropy


@dataclass(frozen=True)
class InformationExchange:
    """I_ini, I_tr, I_fin and Theta, in nats. Each is a float with a ``standard_error``."""

    initial: Estimate
    transfer: Estimate
    final: Estimate
    theta: Estimate


@dataclass(frozen=True)
class Thermodynamics:
    """Means over all runs. Energies are in the caller's units, and the rest in nats.

    ``heat`` is absorbed by the system and ``work`` is done on it. ``free_energy`` is the change in
    E - H / beta. ``slack`` is ``entropy_production - theta``, which the second law keeps from being
    negative; it equals beta * (work - free_energy) - theta.
    """

    work: float
    heat: float
    free_energy: float
    entropy_production: float
    theta: Estimate
    slack: Estimate
    exchange: InformationExchange


class Chain:
    """The system's nodes x_1..x_N, and the other nodes c that lead to them."""

    def __init__(self, joint: Joint) -> None:
        self.joint = joint
        self.system = [name for name, node in joint.nodes.items() if node.role == "system"]
        if not self.system:
            raise ModelError('The network has no node with role="system".')
        self.others = [
            each for each in joint.closure(self.system) if joint.nodes[each].role != "system"
        ]

    def exchange(self, sampling: Sampling) -> InformationExchange:
        joint, first, last, others = self.joint, self.system[0], self.system[-1], self.others
        causes = joint.nodes[first].parents
        initial: Entropies = [(1, [first]), (1, causes), (-1, [first, *causes])]
        final: Entropies = [(1, [last]), (1, others), (-1, [last, *others])]
        # Given its system parents and all earlier c, a node depends on its parents alone.
        transfer: Entropies = [(1, others), (-1, Given(others))]
        theta = final + [(-weight, names) for weight, names in initial + transfer]
        found = [
            *joint.measure([initial], sampling),
            *joint.measure([transfer, final, theta], sampling),
        ]
        parts = [each.at_least(0) for each in found[:3]]
        return InformationExchange(parts[0], parts[1], parts[2], found[3])

    def steps(self, tables: Mapping[Any, Any], what: str) -> list[tuple[Hashable, Hashable, Any]]:
        """Each system node after the first, the one before it, and its entry of ``tables``."""
        if not isinstance(tables, Mapping):
            raise ModelError(f"{what} must map each system node after the first to an array.")
        if odd := [
            *(each for each in self.system[1:] if each not in tables),
            *(each for each in tables if each not in self.system[1:]),
        ]:
            raise ModelError(
                f"{what} needs an array for each system node after the first, and no others: "
                f"check node {odd[0]!r}."
            )
        for before, node in pairwise(self.system):
            if before not in self.joint.nodes[node].parents:
                raise ModelError(
                    f"Node {node!r} needs {before!r} as a parent, even if its table ignores it."
                )
        return [
            (node, before, as_floats(tables[node], f"{what} of {node!r}"))
            for before, node in pairwise(self.system)
        ]

    def entropy_change(self) -> float:
        first, last = (
            conditional_entropy(self.joint.marginal([each]), 0)
            for each in (self.system[0], self.system[-1])
        )
        return last - first

    def thermodynamics(
        self, energies: Mapping[Any, Any], start: Any, end: Any, beta: float, sampling: Sampling
    ) -> Thermodynamics:
        joint, beta, heat = self.joint, read_beta(beta), 0.0
        for node, before, energy in self.steps(energies, "energies"):
            controls = [each for each in joint.nodes[node].parents if each != before]
            table = np.moveaxis(
                joint.factor(node).table, joint.nodes[node].parents.index(before), -2
            )
            energy = _fitted(energy, table.shape[:-1], f"The energies of {node!r}")
            law = boltzmann(energy, beta)
            if table.shape[-2] != table.shape[-1] or not np.abs(
                np.einsum("...x,...xy", law, table) - law
            ).max() <= BALANCE * len(law.T):
                raise ModelError(
                    f"The table of {node!r} does not keep the Boltzmann law of its energies at "
                    f"beta={beta:g}, so it is not a relaxation in that bath."
                )
            rise = np.einsum("...xy,...y->...x", table, energy) - energy
            heat += float((joint.marginal([*controls, before]) * rise).sum())
        ends = [(self.system[-1], end, "end"), (self.system[0], start, "start")]
        after, before_all = (
            float(
                joint.marginal([node])
                @ _fitted(as_floats(energy, what), (joint.nodes[node].size,), what)
            )
            for node, energy, what in ends
        )
        change = after - before_all
        entropy = self.entropy_change()
        exchange = self.exchange(sampling)
        production = entropy - beta * heat
        slack = Estimate(
            production - exchange.theta,
            None if exchange.theta.exact else exchange.theta.standard_error,
        )
        return Thermodynamics(
            change - heat,
            heat,
            change - entropy / beta,
            production,
            exchange.theta,
            slack,
            exchange,
        )


class EntropyProduction:
    """sigma = ln p(x_1) - ln p(x_N) + the sum over steps of ln(forward / backward)."""

    def __init__(self, chain: Chain, backward: Mapping[Any, Any]) -> None:
        self._chain, self._backward = chain, dict[Hashable, Any]()
        for node, before, table in chain.steps(backward, "backward"):
            forward = chain.joint.factor(node).table
            axis = chain.joint.nodes[node].parents.index(before)
            if table.shape != (shape := forward.swapaxes(axis, -1).shape):
                raise ModelError(
                    f"The backward table of {node!r} has shape {table.shape}, not {shape}."
                )
            rows = as_distributions(
                table, partial("row {1} of the backward table of {0!r}".format, node)
            )
            self._backward[node] = rows.swapaxes(axis, -1)

    @cached_property
    def mean(self) -> float:
        """E[sigma], which is infinite if a step that can happen cannot be reversed."""
        from scipy.special import rel_entr

        joint, total = self._chain.joint, self._chain.entropy_change()
        for node, backward in self._backward.items():
            mass = joint.marginal(joint.nodes[node].parents)
            total += float(
                mass[mass > 0] @ rel_entr(joint.factor(node).table, backward).sum(axis=-1)[mass > 0]
            )
        return total

    @cached_property
    def fluctuation_average(self) -> float:
        """E[exp(Theta - sigma)]. It is 1 if the backward support lies inside the forward one."""
        # What is left is p(x_N, c), from a second copy of the earlier states, times the backward
        # steps, summed over the runs that can happen.
        chain, factors = self._chain, []
        earlier = set(chain.system[:-1])
        for name in [*chain.others, *chain.system]:
            variables, table = chain.joint.factor(name)
            factors.append(Factor(tuple((each, each in earlier) for each in variables), table))
            factors.append(
                Factor(
                    tuple((each, False) for each in variables),
                    (table > 0) * self._backward.get(name, 1.0),
                )
            )
        return float(contract(factors, [])[0])

    @cached_property
    def slack(self) -> Estimate:
        """E[sigma] - Theta, which is never negative."""
        theta = self._chain.exchange(Sampling()).theta
        return Estimate(self.mean - theta, None if theta.exact else theta.standard_error)

    def __repr__(self) -> str:
        return f"EntropyProduction(mean={self.mean:.9g})"


def _fitted(energy: Any, shape: tuple[int, ...], what: str) -> Any:
    if energy.shape not in (shape, shape[-1:]) or not np.isfinite(energy).all():
        raise ModelError(
            f"{what} must be finite numbers of shape {shape}; the shape is {energy.shape}."
        )
    return np.broadcast_to(energy, shape)
