"""`compare`: reading its arguments, and spreading its runs over workers."""

import warnings
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from thermo_mdp.agents import FixedPolicy
from thermo_mdp.arrays import MOST_DENSE_ENTRIES, as_count, as_generator, check_size
from thermo_mdp.errors import AgentError, ModelError
from thermo_mdp.models import MDP, POMDP, Bandit, DirichletMDP, ModelFamily, POMDPFamily
from thermo_mdp.policies import Policy
from thermo_mdp.policies.policy import Seed
from thermo_mdp.programs import Result
from thermo_mdp.programs.evaluation import columns_of
from thermo_mdp.simulation.comparison import RESERVED, Comparison
from thermo_mdp.simulation.hidden_runs import HiddenStudy, hidden_truths
from thermo_mdp.simulation.measures import Measures
from thermo_mdp.simulation.open_runs import BanditStudy, DirichletStudy
from thermo_mdp.simulation.runs import CLASS_POSTERIOR, METRICS, TRUTHS, Study, stream
from thermo_mdp.simulation.truths import Truths
from thermo_mdp.terms import Expression
from thermo_mdp.workers import check_jobs, in_order
from thermo_solvers.kernels import Floats

MOST_STEPS = 50_000_000  # in one run


def compare(
    family: ModelFamily | DirichletMDP | Bandit | MDP | POMDP,
    agents: Mapping[str, Any],
    *,
    episodes: int = 1,
    runs: int = 100,
    seed: Seed = 0,
    truth: Any = None,
    measures: Iterable[Expression] = (),
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Simulate each agent on the same runs, and score them on the task.

    Within a run, all agents face one true model and the same noise, and each keeps its belief from
    one episode to the next. Each has its own random stream, set by the seed and its name, so
    adding an agent or changing ``n_jobs`` changes nobody's numbers.

    After Ctrl-C, the finished runs are returned with a warning, and marked ``interrupted``.

    In a bandit, each episode is one pull.

    Parameters
    ----------
    agents : a mapping from names to agents, policies or results
        An agent is any object with ``reset(belief, rng)``, ``act(state, stage)`` and
        ``observe(outcome)``. Each run gets a deep copy. With POMDPs, ``state`` is the last
        observation, or None at stage 0.
    truth : a member's label, any model like the members, or a bandit's means
        By default it is drawn from the prior
    measures : terms to add up over each episode, such as ``PolicyKL()``
    n_jobs : joblib's number of workers; -1 for all cores
    progress : whether to show a bar; by default, on long work in a terminal or a notebook

    Raises
    ------
    AgentError : naming the agent, run and step. Its ``report`` holds the finished runs.

    Examples
    --------
    >>> import thermo_mdp as tm
    >>> agents = {"idps": tm.agents.IDPS(), "greedy": tm.agents.Greedy()}
    >>> report = compare(tm.scenarios.reveal(), agents, runs=10)
    >>> [float(report.regret[name].mean()) for name in agents]
    [1.0, 4.5]
    """
    family = ModelFamily([family]) if isinstance(family, MDP | POMDP) else family
    if not isinstance(family, ModelFamily | DirichletMDP | Bandit):
        raise ModelError(
            f"compare needs a ModelFamily, a DirichletMDP or a bandit, not {type(family).__name__}."
        )
    episodes, runs = as_count(episodes, "episodes"), as_count(runs, "runs")
    check_jobs(n_jobs)
    named, columns = _read_agents(agents), _read_measures(measures)
    metrics = [*METRICS, *[CLASS_POSTERIOR] * bool(getattr(family, "_classes", None)), *columns]
    shape = runs, len(named), len(metrics), episodes
    check_size(
        runs * shape[1] * shape[2] * episodes, MOST_DENSE_ENTRIES, "The report", "Use fewer runs."
    )
    root = int(as_generator(seed).integers(2**63))
    study = _study(family, named, columns, truth, episodes, runs, root)
    names = study.truths.labels() if isinstance(study, Study) else [None] * runs
    scores, seconds, done = np.empty(shape), np.zeros(len(named)), np.zeros(runs, bool)

    def report() -> Comparison:
        labels = [label for label, is_done in zip(names, done, strict=True) if is_done]
        return Comparison(
            list(named),
            metrics,
            scores[done],
            np.flatnonzero(done),
            labels,
            seconds,
            not done.all(),
        )

    try:
        with closing(_finished(study, runs, n_jobs)) as finished, _bar(runs, progress) as bar:
            for run, scores[run], own_seconds in finished:
                done[run], seconds = True, seconds + own_seconds
                bar.update()
    except AgentError as error:
        error.report = report() if done.any() else None
        raise
    except KeyboardInterrupt:
        if not done.any():
            raise
        warnings.warn(f"Interrupted: the report has {done.sum()} of {runs} runs.", stacklevel=2)
    return report()


def _study(
    belief: ModelFamily | DirichletMDP | Bandit, agents: dict[str, Any],
    columns: dict[str, Expression], truth: Any, episodes: int, runs: int, seed: int,
) -> Study | BanditStudy:  # fmt: skip
    if isinstance(belief, Bandit):
        if columns:
            raise ModelError("A bandit has no states, so it takes no measures=.")
        return BanditStudy(belief, agents, BanditStudy.truth_of(belief, truth), episodes, seed)
    spending, rng = Measures(columns, belief), stream(seed, TRUTHS)
    steps = episodes * belief._members.horizon * (belief.n_actions if spending.needs_chances else 1)
    check_size(steps, MOST_STEPS, "The record of one run", "Use fewer episodes.")
    if isinstance(belief, DirichletMDP):
        truths = DirichletStudy.truths_of(belief, truth, runs)
        return DirichletStudy(belief, agents, truths, spending, episodes, seed, truth is None)
    if isinstance(belief, POMDPFamily):
        truths, arrays = hidden_truths(belief, truth, runs, rng)
        return HiddenStudy(belief, agents, truths, spending, episodes, seed, arrays)
    return Study(belief, agents, Truths.of(belief, truth, runs, rng), spending, episodes, seed)


def _finished(
    study: Study | BanditStudy, runs: int, n_jobs: int | None
) -> Generator[tuple[int, Floats, Floats], None, None]:
    # The first run is done here, so that workers find the kernels compiled and the tables built.
    yield study.run(0)
    yield from in_order(study.run, range(1, runs), n_jobs)


def _bar(runs: int, progress: bool | None) -> Any:
    from tqdm.auto import tqdm

    hidden = None if progress is None else not progress
    return tqdm(total=runs, unit="run", disable=hidden, delay=0 if progress else 1, leave=False)


def _read_agents(agents: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(agents, Mapping) or not agents:
        raise ModelError('compare needs named agents, as in {"idps": tm.agents.IDPS()}.')
    result = {}
    for name, agent in agents.items():
        if not isinstance(name, str):
            raise ModelError(f"An agent's name must be text, not {name!r}.")
        if isinstance(agent, type):
            raise ModelError(f"Agent {name!r} is a class. Call it: {agent.__name__}().")
        agent = FixedPolicy(agent) if isinstance(agent, Policy | Result | np.ndarray) else agent
        if missing := [
            each for each in ("reset", "act", "observe") if not callable(getattr(agent, each, None))
        ]:
            raise ModelError(
                f"Agent {name!r} has no {missing[0]}(). An agent needs reset(belief, rng), "
                "act(state, stage) and observe(outcome)."
            )
        result[name] = agent
    return result


def _read_measures(measures: Iterable[Expression] | None) -> dict[str, Expression]:
    """A name that the report already uses gets a suffix."""
    columns = columns_of(() if measures is None else measures)
    return {f"{name}_measure" if name in RESERVED else name: each for name, each in columns.items()}
