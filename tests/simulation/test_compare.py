import pickle
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from scipy import stats

import thermo_mdp as tm
from learning_reference import Hypotheses
from thermo_mdp import agents


class Wrapped:
    """Drives a built-in agent from Python."""

    def __init__(self, inner):
        self.inner = inner

    def reset(self, belief, rng):
        self.inner.reset(belief, rng)

    def act(self, state, stage):
        action = self.inner.act(state, stage)
        self.action_probabilities = self.inner.action_probabilities
        return action

    def observe(self, outcome):
        self.inner.observe(outcome)


class Counting:
    """Forgets to reset its count, and does ``then`` on the given call."""

    calls = 0

    def __init__(self, at=None, then=None):
        self.steps, self.at, self.then = 0, at, then

    def reset(self, belief, rng):
        pass

    def act(self, state, stage):
        self.steps += 1
        Counting.calls += 1
        return self.then() if Counting.calls == self.at else int(self.steps > 7)

    def observe(self, outcome):
        pass


def every_agent():
    return {
        "idps": agents.IDPS(),
        "optimal": agents.IDPS(candidates="optimal", replan="episode"),
        "one": agents.IDPS(lookahead=1),
        "three": agents.IDPS(lookahead=3),
        "adaptive": agents.AdaptiveIDPS(),
        "thompson": agents.ThompsonSampling(),
        "episodic": agents.ThompsonSampling(replan="episode"),
        "greedy": agents.Greedy(),
        "certain": agents.CertaintyEquivalent(),
        "soft": agents.Planner(tm.Maximize(tm.Reward() + 0.3 * tm.Entropy())),
    }


FAMILIES = {
    "plain": lambda: Hypotheses.random(0, horizon=6).family(),
    "outcomes": lambda: Hypotheses.random(1, horizon=6).family(),
    "stages": lambda: Hypotheses.random(5, horizon=6).family(),
    "blind": tm.scenarios.blind,
    "dosing": tm.scenarios.dosing,
}


@pytest.mark.parametrize("name", FAMILIES)
def test_compiled_and_python_loops_agree(name):
    """Only the compiled loop with no measures skips the gains that cannot change its action."""
    family, options = FAMILIES[name](), {"runs": 6, "episodes": 3}
    wrapped = {name: Wrapped(agent) for name, agent in every_agent().items()}
    driven = tm.compare(family, wrapped, measures=[tm.Entropy()], **options).scores
    assert tm.compare(
        family, every_agent(), measures=[tm.Entropy()], **options
    ).scores == pytest.approx(driven)
    assert tm.compare(family, every_agent(), **options).scores == pytest.approx(driven[:, :, :4])


def test_other_agents_and_workers_change_nobodys_numbers():
    family, options = tm.scenarios.dosing(), {"runs": 12, "episodes": 2, "seed": 5}
    few = {"thompson": agents.ThompsonSampling(), "mine": Counting()}
    alone = tm.compare(family, few, **options)
    among = tm.compare(family, {"first": agents.IDPS(), **few}, n_jobs=2, **options)
    assert np.array_equal(alone.scores, among.scores[:, 1:])
    assert not np.array_equal(alone.scores, tm.compare(family, few, **options | {"seed": 6}).scores)
    assert few["mine"].steps == 0


def test_agents_meet_the_same_noise():
    report = tm.compare(tm.scenarios.chain(), {"a": agents.Greedy(), "b": agents.Greedy()}, runs=9)
    assert np.array_equal(report.reward["a"], report.reward["b"])
    assert len(set(report.reward["a"].ravel())) > 2
    assert not report.difference("a", "b").significant


@pytest.mark.parametrize("seed", range(6))
def test_scores_match_exact_values(seed):
    case = Hypotheses.random(seed)
    family, policy = case.family(), tm.Policy(case.random_policy(seed))
    wear = tm.Expected(np.arange(6).reshape(3, 2), name="wear")
    terms = [tm.Cost(), tm.PolicyKL(), wear, tm.InformationRatio(wear, 1), 2 * wear - tm.Entropy()]
    contenders = {"fixed": policy, "oracle": agents.Oracle()}
    report = tm.compare(family, contenders, runs=900, measures=terms)
    tables = [tm.evaluate(each, {"": policy}, terms).iloc[0] for each in family.models]
    exact = dict(sum(weight * table for weight, table in zip(case.prior, tables, strict=True)))
    exact["information_ratio_measure"] = exact.pop("information_ratio")
    exact |= {
        "regret": case.regret(np.asarray(policy)),
        "reward": -exact["cost"],
        "information": case.gain(np.asarray(policy)),
    }
    row = report.summary().loc["fixed"]
    for metric, value in exact.items():
        assert abs(row[metric] - value) < 4 * row[f"{metric}_se"], metric
    assert not report.regret["oracle"].any()
    assert report.information_ratio["fixed"] == pytest.approx([row.regret**2 / row.information])


def test_measures_that_need_more_than_an_agent_tells():
    terms = [tm.Entropy(), tm.Cost(), tm.InformationGain()]
    report = tm.compare(
        tm.scenarios.reveal(),
        {"mine": Counting(), "idps": agents.IDPS()},
        measures=terms,
        runs=10,
        episodes=2,
    )
    assert np.isnan(report.measures["entropy"]["mine"]).all()
    assert report.measures["cost"]["mine"] == pytest.approx(-report.reward["mine"])
    assert report.measures["information_gain"]["idps"][:, 1].tolist() == [0] * 10
    assert report.posterior["idps"].min() == 1
    assert report.information["idps"][0] == pytest.approx([np.log(10), 0])


def test_truths_are_stratified():
    family = tm.scenarios.reveal(arms=3, prior=[0.5, 0.3, 0.2])
    truths = tm.compare(family, {"a": agents.Greedy()}, runs=20).truths
    assert np.bincount(truths).tolist() == [10, 6, 4]
    assert list(truths) != sorted(truths)


def test_truths_do_not_fall_in_step_with_a_grid():
    model = tm.MDP.one_step(rewards=[0])
    family = tm.ModelFamily.from_function(lambda **_: model, {"a": range(50), "b": range(2)})
    truths = tm.compare(family, {"a": agents.Greedy()}, runs=50).truths
    assert 15 < sum(b for _, b in truths) < 35


def test_a_subclass_learns_from_the_action_that_it_took():
    beliefs = []

    class Probing(agents.Greedy):
        def act(self, state, stage):
            super().act(state, stage)
            beliefs.append(self.belief.probabilities)
            return 10

    report = tm.compare(
        tm.scenarios.reveal(), {"a": Probing()}, truth=7, runs=1, measures=[tm.Entropy()]
    )
    assert beliefs[-1][7] == 1
    assert np.isnan(report.measures["entropy"]["a"]).all()


def test_a_label_may_be_typed_without_its_rounding():
    family = tm.scenarios.dosing(sensitivities=np.linspace(0.1, 0.9, 9))
    assert tm.compare(family, {"a": agents.Greedy()}, truth=0.3, runs=1).truths == (
        family.labels[2],
    )


def test_a_given_truth():
    family, contenders = tm.scenarios.dosing(), {"a": agents.Greedy(), "oracle": agents.Oracle()}
    rebuilt = tm.scenarios.dosing(sensitivities=[0.3]).models[0]
    reports = [
        tm.compare(family, contenders, truth=each, runs=5)
        for each in (0.3, family.models[2], rebuilt)
    ]
    assert {each.truths for each in reports} == {(0.3,) * 5}
    outside = tm.scenarios.dosing(sensitivities=[0.33]).models[0]
    report = tm.compare(family, contenders, truth=outside, runs=300)
    best, summary = tm.Problem(outside, tm.Maximize(tm.Reward())).solve().value, report.summary()
    assert (abs(summary.reward + summary.regret - best) < 4 * summary.reward_se).all()
    assert np.isnan(report.posterior["a"]).all()
    assert len(report.plot().axes) == 1


def test_a_truth_that_every_member_rules_out():
    family, truth = tm.scenarios.chain(p=[1]), tm.scenarios.chain(p=[0]).models[0]
    with pytest.raises(tm.AgentError, match=r"'a' failed in run 0, episode 0, step 0.*rules out"):
        tm.compare(family, {"a": agents.Greedy()}, truth=truth)
    assert not tm.compare(family, {"a": agents.Oracle()}, truth=truth, runs=2).regret["a"].any()


@pytest.mark.parametrize(
    ("then", "message"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: 99, "no action 99")]
)
def test_a_failure_names_agent_run_and_step(then, message, monkeypatch):
    monkeypatch.setattr(Counting, "calls", 0)
    with pytest.raises(
        tm.AgentError, match=f"'mine' failed in run 2, episode 1, step 3.*{message}"
    ) as error:
        tm.compare(tm.scenarios.reveal(), {"mine": Counting(104, then)}, episodes=2)
    assert error.value.report.runs == 2


SCRIPT = """
    import sys, time, thermo_mdp as tm

    class Slow(tm.agents.Greedy):
        def reset(self, belief, rng):
            super().reset(belief, rng)
            time.sleep(0.01)
            print("running", flush=True)

    n_jobs = int(sys.argv[1])
    report = tm.compare(tm.scenarios.reveal(), {"slow": Slow()}, runs=10**5, n_jobs=n_jobs)
    print("kept", report.interrupted, report.runs > 0, len(report.to_frame()) == report.runs)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_keeps_the_finished_runs(n_jobs):
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", restore + textwrap.dedent(SCRIPT), str(n_jobs)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        for _ in range(5):
            process.stdout.readline()
        process.send_signal(signal.SIGINT)
        printed, warned = process.communicate(timeout=60)
    assert "kept True True True" in printed
    assert "Interrupted" in warned


@pytest.fixture(scope="module")
def report():
    contenders = {"_<b>$x^$": agents.ThompsonSampling(), "greedy": agents.Greedy()}
    return tm.compare(tm.scenarios.chain(), contenders, runs=30, episodes=3)


def test_differences_are_paired_t_intervals(report):
    first, second = report.agents
    test = stats.ttest_rel(*(report.reward[name].sum(axis=1) for name in report.agents))
    found = report.difference(first, second, "reward", level=0.9)
    assert (found.low, found.high) == pytest.approx(tuple(test.confidence_interval(0.9)))
    with pytest.raises(tm.ModelError, match="no agent 'idps'"):
        report.difference("idps", second)


def test_the_frame_is_tidy(report):
    frame = pickle.loads(pickle.dumps(report)).to_frame()
    own = frame[frame.agent == "greedy"]
    assert np.array_equal(
        own.pivot(index="run", columns="episode", values="regret"), report.regret["greedy"]
    )
    assert own.groupby("run").truth.first().tolist() == list(report.truths)


def test_names_stay_text(report, tmp_path):
    assert "&lt;b&gt;" in report._repr_html_()
    figure = report.plot()
    figure.savefig(tmp_path / "figure.png")
    assert [text.get_text() for text in figure.axes[1].get_legend().get_texts()] == list(
        report.agents
    )
    assert figure.axes[0].lines[1].get_ydata()[-1] == pytest.approx(
        report.summary().regret["greedy"]
    )


def test_a_bar_only_on_request(capsys):
    tm.compare(tm.scenarios.reveal(), {"a": agents.Greedy()}, runs=3)
    assert capsys.readouterr() == ("", "")
    tm.compare(tm.scenarios.reveal(), {"a": agents.Greedy()}, runs=3, progress=True)
    assert "/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agents": [agents.Greedy()]}, "named agents"),
        ({"agents": {"a": agents.Greedy}}, r"Greedy\(\)"),
        ({"agents": {"a": object()}}, r"no reset\(\)"),
        ({"runs": 0}, "runs"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"truth": 0.5}, "no member 0.5"),
        ({"truth": tm.scenarios.reveal().models[0]}, "number of states"),
        ({"measures": ["cost"]}, "not one"),
        ({"measures": [tm.Expected([1, 2])]}, "shape"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(tm.ModelError, match=message):
        tm.compare(tm.scenarios.chain(), **{"agents": {"a": agents.Greedy()}, **options})


def test_too_many_runs():
    with pytest.raises(tm.TooLargeError):
        tm.compare(tm.scenarios.chain(), {"a": agents.Greedy()}, runs=10**9)
