"""The result of `compare`: scores by run and episode, and what they show."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from thermo_mdp.arrays import Frozen, as_level
from thermo_mdp.errors import UndefinedError
from thermo_mdp.figures import new_figure
from thermo_mdp.policies.labels import Labels
from thermo_mdp.simulation import plots
from thermo_mdp.simulation.runs import CLASS_POSTERIOR, METRICS
from thermo_mdp.simulation.statistics import half_width, standard_error
from thermo_solvers.kernels import Floats, Integers

if TYPE_CHECKING:
    import pandas as pd

RESERVED = *METRICS, CLASS_POSTERIOR, "agent", "run", "episode", "truth", "information_ratio"


@dataclass(frozen=True)
class Difference:
    """A mean paired difference, with its standard error and confidence interval."""

    mean: float
    standard_error: float
    low: float
    high: float
    level: float

    @property
    def significant(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > 0 or self.high < 0

    def __repr__(self) -> str:
        return f"{self.mean:.4g} ({100 * self.level:g}% interval {self.low:.4g} to {self.high:.4g})"


class Comparison(Frozen):
    """Each score maps an agent's name to a (runs, episodes) array.

    Attributes
    ----------
    agents : their names
    truths : the true member's label in each run; None for a model outside the family
    seconds : each agent's total time
    interrupted : whether some runs did not finish. The others keep their numbers in `to_frame`.
    """

    agents: tuple[str, ...]
    truths: tuple[Any, ...]
    seconds: dict[str, float]
    interrupted: bool
    scores: Floats  # (runs, agents, metrics, episodes)
    _metrics: Labels
    _numbers: Integers

    def __init__(
        self, agents: list[str], metrics: list[str], scores: Floats, numbers: Integers,
        truths: list[Any], seconds: Floats, interrupted: bool,
    ) -> None:  # fmt: skip
        self._set(
            agents=tuple(agents), truths=tuple(truths), scores=scores, interrupted=interrupted
        )
        self._set(seconds=dict(zip(agents, seconds.tolist(), strict=True)), _numbers=numbers)
        self._set(_metrics=Labels("metric", len(metrics), metrics))

    @property
    def runs(self) -> int:
        return len(self.scores)

    @property
    def episodes(self) -> int:
        return int(self.scores.shape[3])

    @property
    def regret(self) -> dict[str, Floats]:
        """Each episode's (discounted) sum of the true model's Q* gaps, whose mean is V* - V."""
        return self._by_agent("regret")

    @property
    def reward(self) -> dict[str, Floats]:
        """Each episode's (discounted) reward, terminal value included. Of costs, their negative."""
        return self._by_agent("reward")

    @property
    def posterior(self) -> dict[str, Floats]:
        """The exact posterior of the truth after each episode; NaN if it is not a member."""
        return self._by_agent("posterior")

    @property
    def class_posterior(self) -> dict[str, Floats]:
        """In a hierarchical family, the posterior of the truth's class after each episode."""
        if CLASS_POSTERIOR not in self._metrics.names:
            raise UndefinedError("Only a hierarchical family has classes.")
        return self._by_agent(CLASS_POSTERIOR)

    @property
    def information(self) -> dict[str, Floats]:
        """KL(posterior after each episode || before it). Its Bayesian mean is the gain."""
        return self._by_agent("information")

    @property
    def information_ratio(self) -> dict[str, Floats]:
        """(episodes,): mean regret squared, over mean information. Means are over the runs."""
        means = self.scores.mean(axis=0)
        return dict(zip(self.agents, _ratio(means[:, 0], means[:, 3]), strict=True))

    @property
    def measures(self) -> dict[str, dict[str, Floats]]:
        """``measures[term][agent]``. NaN where an agent does not tell enough to compute it."""
        return {name: self._by_agent(name) for name in self._metrics.names if name not in RESERVED}

    def summary(self) -> "pd.DataFrame":
        """A row for each agent: each score's mean total over a run, with its standard error.

        The posterior is the one at the end. The information ratio is that of the mean episode.
        """
        import pandas as pd

        columns = {}
        for metric in self._metrics.names:
            totals = self._totals(metric)
            columns[metric], columns[f"{metric}_se"] = totals.mean(axis=0), standard_error(totals)
            if metric == "information":
                ratio = _ratio(columns["regret"], columns[metric]) / self.episodes
                columns["information_ratio"] = ratio
        return pd.DataFrame(columns, pd.Index(self.agents, name="agent"))

    def difference(
        self, agent: str, baseline: str, metric: str = "regret", *, level: float = 0.95
    ) -> Difference:
        """The agent's total less the baseline's, run by run, with Student's t interval.

        Truths drawn from the prior are stratified, so the interval is then on the wide side.
        """
        level = as_level(level)
        names, totals = Labels("agent", len(self.agents), self.agents), self._totals(metric)
        with np.errstate(invalid="ignore"):
            paired = totals[:, names.index(agent)] - totals[:, names.index(baseline)]
        mean, width = float(paired.mean()), float(half_width(paired, level))
        # Totals that are equal but for rounding must not differ significantly.
        width = max(width, 1e-12 * float(np.abs(totals[:, names.index(agent)]).mean()))
        return Difference(mean, float(standard_error(paired)), mean - width, mean + width, level)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each agent, run and episode."""
        import pandas as pd

        shape = len(self.agents), self.runs, self.episodes
        agent, run, episode = np.indices(shape).reshape(3, -1)
        columns = {
            "agent": np.array(self.agents, object)[agent],
            "run": self._numbers[run],
            "episode": episode,
            "truth": np.fromiter(self.truths, object, self.runs)[run],
        }
        for index, metric in enumerate(self._metrics.names):
            columns[metric] = self.scores[:, :, index].transpose(1, 0, 2).ravel()
        return pd.DataFrame(columns).infer_objects()

    def plot(self) -> Any:
        """A matplotlib Figure of `plot_regret` and, if the truth is a member, the posteriors."""
        count = 1 if self.truths[0] is None else 2 + (CLASS_POSTERIOR in self._metrics.names)
        drawings = [self.plot_regret, self.plot_posterior, self.plot_class_posterior][:count]
        figure, axes = new_figure(len(drawings))
        for draw, own in zip(drawings, axes, strict=True):
            draw(own)
        plots.share_legend(axes)
        return figure

    def plot_regret(
        self, ax: Any = None, bounds: Mapping[str, Callable[[Any], Any]] | None = None
    ) -> Any:
        """Mean cumulative regret by episode, with 95% bands. Returns the Axes.

        ``bounds`` maps names to functions of an array of episode counts: see `thermo_mdp.bounds`.
        """
        totals = {name: each.cumsum(axis=1) for name, each in self.regret.items()}
        counts = np.arange(1, self.episodes + 1)
        curves = {
            name: np.broadcast_to(each(counts), counts.shape)
            for name, each in (bounds or {}).items()
        }
        return plots.by_episode(totals, "cumulative regret", ax, curves)

    def plot_posterior(self, ax: Any = None) -> Any:
        """The mean posterior of the truth by episode, with 95% bands. Returns the Axes."""
        return plots.chances(self.posterior, "posterior of the truth", ax)

    def plot_class_posterior(self, ax: Any = None) -> Any:
        """The same for the truth's class."""
        return plots.chances(self.class_posterior, "posterior of the true class", ax)

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.summary().to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._heading()}</p>{self.summary().to_html(float_format='{:.4g}'.format)}"

    def _heading(self) -> str:
        return f"{self.runs} runs of {self.episodes} episodes{', interrupted' * self.interrupted}"

    def _by_agent(self, metric: str) -> dict[str, Floats]:
        own = self.scores[:, :, self._metrics.index(metric)]
        return {name: own[:, index] for index, name in enumerate(self.agents)}

    def _totals(self, metric: str) -> Floats:
        """(runs, agents)"""
        own = self.scores[:, :, self._metrics.index(metric)]
        return (
            own[:, :, -1]
            if metric in ("posterior", CLASS_POSTERIOR)
            else np.asarray(own.sum(axis=2))
        )


def _ratio(regret: Floats, information: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(regret == 0, 0.0, regret**2 / information)
