"""The families of chapter 1 of Kumar, "Information theoretic learning methods for Markov decision
processes with parametric uncertainty". In each, ``prior`` is uniform by default, and other
``options`` go to `MDP`.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from thermo_mdp.arrays import as_count, as_floats, as_number, as_probability
from thermo_mdp.errors import ModelError
from thermo_mdp.models import MDP, ModelFamily

BIDS = tuple(step / 20 for step in range(20))
SENSITIVITIES = tuple(step / 10 for step in range(1, 10))


def chain(
    *, p: Iterable[float] = (0.8, 0.2), states: int = 5, horizon: int = 50, prior: Any = None,
    **options: Any,
) -> ModelFamily:  # fmt: skip
    """Action 0 advances with probability p, else returns to the start for a reward of 2. In the
    last state, advancing stays and pays 10. Action 1 swaps the two probabilities.
    """
    options |= {"horizon": horizon}
    return ModelFamily.from_function(lambda own: _chain(states, own, None, options), p, prior)


def chain_with_jump(
    *, members: Iterable[tuple[float, float]] = ((0.6, 0.6), (0.9, 0.4)), states: int = 5,
    horizon: int = 50, prior: Any = None, **options: Any,
) -> ModelFamily:  # fmt: skip
    """`chain`, with a third action that moves two states on (round the end) with probability g,
    else stays, for no reward. ``members`` are pairs (g, p).
    """
    options |= {"horizon": horizon}
    return ModelFamily.from_function(
        lambda own: _chain(states, own[1], own[0], options), members, prior
    )


def _chain(size: int, advance: float, jump: float | None, options: dict[str, Any]) -> MDP:
    advance, own = as_probability(advance, "p"), np.arange(as_count(size, "states"))
    transitions, rewards = np.zeros((2, size, 2 if jump is None else 3, size))
    for action, chance in enumerate((advance, 1 - advance)):
        transitions[own, action, np.minimum(own + 1, size - 1)] += chance
        transitions[own, action, 0] += 1 - chance
    rewards[:, :2, 0], rewards[-1, :2, -1] = 2, 10
    if jump is not None:
        transitions[own, 2, (own + 2) % size] += as_probability(jump, "g")
        transitions[own, 2, own] += 1 - jump
    options = {"initial": 0, **options}
    return MDP(transitions, rewards=rewards, layout="state-first", **options)


def auction(
    *, demands: Iterable[float] = (1, 3, 5, 7, 9, 11), inventory: int = 10,
    bids: Sequence[float] = BIDS, holding_cost: float = 0.01,
    observe: Literal["bids", "sale"] = "bids", most_bids: int = 20, discount: float = 0.95,
    horizon: int = 60, prior: Any = None, **options: Any,
) -> ModelFamily:  # fmt: skip
    """Selling an inventory by Vickrey auctions, with unknown Poisson demand.

    The state is the inventory, and action ``a`` sets the minimum bid ``bids[a]``. The outcome is
    the number of bids, with ``most_bids`` or more pooled; or only whether there was a sale.
    """
    from scipy.special import erf, gammainc, gammaln, xlogy

    if observe not in ("bids", "sale"):
        raise ModelError(f'observe must be "bids" or "sale", not {observe!r}.')
    bid, stock = as_floats(bids, "bids"), np.arange(as_count(inventory, "inventory") + 1)
    if bid.ndim != 1 or not ((bid >= 0) & (bid <= 1)).all():
        raise ModelError("bids must list minimum bids between 0 and 1.")
    counts = np.arange((as_count(most_bids, "most_bids") if observe == "bids" else 1) + 1)
    shape = len(stock), len(bid), len(counts)
    following = np.broadcast_to((stock[:, None, None] - (counts > 0)).clip(0), shape)
    fixed = {"initial": inventory, "terminal_states": [0], "discount": discount, "horizon": horizon}

    def build(demand: float) -> MDP:
        if not as_number(demand, "A demand") > 0:
            raise ModelError(f"A demand must be positive, not {demand!r}.")
        rate = demand * (1 - bid[:, None]) ** 2
        chances = np.exp(xlogy(counts, rate) - rate - gammaln(counts + 1))
        chances[:, -1:] = gammainc(counts[-1], rate)
        revenue = 1 - (3 * bid - 1) * chances[:, 0] / 2
        revenue -= 0.75 * math.sqrt(math.pi / demand) * erf((1 - bid) * math.sqrt(demand))
        rewards = revenue - holding_cost * stock[:, None]
        return MDP.from_outcomes(
            np.broadcast_to(chances, shape), following, rewards=rewards, **fixed | options
        )

    return ModelFamily.from_function(build, demands, prior)


def dosing(
    *, sensitivities: Iterable[float] = SENSITIVITIES, worst: int = 6,
    most_dose: int = 3, dose_cost: float = 0.05, horizon: int = 20, prior: Any = None,
    **options: Any,
) -> ModelFamily:  # fmt: skip
    """Response-guided dosing, for a patient whose sensitivity to side effects is unknown.

    Disease X and side effect Y run from 0 to ``worst``, and the state is ``X * (worst + 1) + Y``.
    The action is the dose. Treatment starts at the worst disease, with no side effect.
    """
    size, doses = as_count(worst, "worst") + 1, np.arange(as_count(most_dose, "most_dose") + 1)
    disease, effect = np.divmod(np.arange(size**2), size)
    rewards = (
        2 - (disease**2 + effect**2) / worst**2 - as_number(dose_cost, "dose_cost") * doses[:, None]
    )
    own, strength = np.eye(size), doses[1:, None, None] / most_dose
    up, down = own[(np.arange(size) + 1).clip(max=worst)], own[(np.arange(size) - 1).clip(0)]

    def build(sensitivity: float) -> MDP:
        harm, cure = as_probability(sensitivity, "A sensitivity") * strength, 0.7 + 0.3 * strength
        diseases = [0.3 * up + 0.7 * own, *(cure * down + (1 - cure) * own)]
        effects = [0.7 * down + 0.3 * own, *(harm * up + (1 - harm) * own)]
        transitions = np.stack(list(map(np.kron, diseases, effects)), axis=1).clip(0)
        fixed: dict[str, Any] = {
            "initial": worst * size,
            "horizon": horizon,
            "layout": "state-first",
        }
        return MDP(
            transitions, rewards=np.broadcast_to(rewards, transitions.shape), **fixed | options
        )

    return ModelFamily.from_function(build, sensitivities, prior)
