"""Agents for bandits. `ThompsonSampling` and `Greedy` run on them too."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from thermo_mdp.agents.agent import Agent
from thermo_mdp.agents.lenses import BanditLens
from thermo_mdp.arrays import as_count, as_floats, as_number, check_size
from thermo_mdp.errors import ModelError
from thermo_mdp.models.bandits.bandit import MOST_ARMS
from thermo_mdp.programs import RatioResult, minimize_information_ratio
from thermo_mdp.terms.learning import read_form
from thermo_solvers.bandits.worth import table_of_samples, worth
from thermo_solvers.ratio import least_ratio

Form = Literal["information", "variance"]


class IDS(Agent):
    """Draws an arm from the mixture with the least regret^2 / gain. Gain is about the best arm.

    Parameters
    ----------
    form : "information", which needs binary rewards and is then the default; or "variance", the
        variance of an arm's mean given which arm is best
    samples : of the posterior at each step, in a linear bandit. Independent arms need none.

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> agent = IDS()
    >>> agent.reset(tm.BernoulliBandit([70, 1], [30, 1]), rng=0)
    >>> _ = agent.act(0)
    >>> agent.action_probabilities.round(2)
    array([0.77, 0.23])
    """

    _home = "a bandit; for a family of models, use IDPS"

    def __init__(self, *, form: Form | None = None, samples: int = 1000) -> None:
        self.form, self.samples = form and read_form(form), as_count(samples, "samples")

    def _arms(self, lens: BanditLens) -> tuple[int, int, float]:
        if self.form == "information" and not lens.prior.is_binary:
            raise ModelError(
                'The information in a normal reward has no closed form. Use form="variance".'
            )
        is_binary = lens.prior.is_binary and self.form != "variance"
        return least_ratio(*worth(*lens.learner.table(lens.rng, self.samples), is_binary))[:3]


class UCB(Agent):
    """Takes the arm with the highest mean + ``width`` standard deviations.

    By default the width is sqrt(2 ln t) at pull t. In a linear bandit this is LinUCB, and in a
    sparse one it is LinUCB as if no weight were zero.
    """

    _home = "a bandit"

    def __init__(self, width: float | None = None) -> None:
        self.width = None if width is None else as_number(width, "width")

    def _arms(self, lens: BanditLens) -> tuple[int, int, float]:
        means, deviations = lens.learner.moments()
        width = (2 * np.log(lens.pulls + 1)) ** 0.5 if self.width is None else self.width
        arm = int((means + width * deviations).argmax())
        return arm, arm, 0.0


def ids_distribution(samples: ArrayLike, *, form: Form = "variance") -> RatioResult:
    """The IDS mixture over arms, from (n, K) posterior samples of their mean rewards.

    The samples may come from any library; further leading axes, such as chains, are pooled.
    ``form="information"`` takes them as the chances of binary rewards.

    >>> ids_distribution([[0.5, 0.0], [0.5, 0.9]]).probabilities
    array([0., 1.])
    """
    table = as_floats(samples, "samples")
    if table.ndim < 2 or not table.size or not np.isfinite(table).all():
        raise ModelError(
            "samples must be finite numbers, with a row for each draw and a column for each arm."
        )
    check_size(table.shape[-1], MOST_ARMS, "The number of arms", "Put the draws in rows.")
    is_binary = read_form(form) == "information"
    if is_binary and not 0 <= table.min() <= table.max() <= 1:
        raise ModelError('With form="information", samples are chances, from 0 to 1.')
    rows = np.array(table.reshape(-1, table.shape[-1]), order="C")
    return minimize_information_ratio(*worth(*table_of_samples(rows), is_binary))
