"""Workers, clusters and threads give the numbers of one process."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster

import thermo_mdp as tm
from thermo_solvers.kernels import kernel


def test_a_dask_cluster_that_loses_a_worker(tmp_path):
    marker, home = tmp_path / "killed", os.getpid()

    class Coin:
        def reset(self, belief, rng):
            self.rng = rng
            if os.getpid() != home and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        def act(self, state, stage):
            return int(self.rng.integers(2))

        def observe(self, outcome):
            pass

    term = tm.FDivergence(lambda t: (t**0.5 - 1) ** 2, lambda t: 1 - t**-0.5)

    def numbers(n_jobs):
        agents = {"mine": Coin(), "thompson": tm.agents.ThompsonSampling()}
        report = tm.compare(tm.scenarios.chain(), agents, runs=12, n_jobs=n_jobs)
        curve = tm.frontier(
            tm.scenarios.garnet(20), tm.Cost(), term, betas=np.arange(1, 21), n_jobs=n_jobs
        )
        return report.scores.tolist(), curve.to_dict()

    alone = numbers(None)
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        assert numbers(-1) == alone
    assert marker.exists()


def test_solves_in_several_threads():
    large, small = tm.scenarios.garnet(5000), tm.scenarios.grid(20)
    problems = [
        tm.Problem(model, tm.Minimize(tm.Cost() + charge), limits)
        for model in (large, small)
        for charge, limits in [
            (0, []),
            (tm.PolicyKL(), []),
            (0, [tm.ChiSquare() <= 30]),
            (tm.PolicyKL() - tm.StateEntropy(), []),
        ]
    ]
    expected = [each.solve().value for each in problems]
    with ThreadPoolExecutor(4) as pool:
        assert [each.value for each in pool.map(tm.Problem.solve, problems * 2)] == expected * 2


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_refusals_need_little_memory():
    script = """
import resource
import numpy as np
import thermo_mdp as tm

resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
long = tm.scenarios.dosing(horizon=200)
for attempt in (
    lambda: tm.Problem(tm.scenarios.garnet(5, horizon=40), tm.thermodynamic_objective(1)).solve(),
    lambda: tm.agents.IDPS(candidates="all").reset(tm.scenarios.dosing()),
    lambda: long.information_gain(np.full(49, 2), exact=True),
):
    try:
        attempt()
    except tm.TooLargeError:
        print("refused")
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["refused"] * 3


def test_kernels_run_where_nothing_can_be_cached():
    namespace = {}
    exec("def double(x):\n    return 2 * x", namespace)  # with no file, numba has no cache folder
    assert kernel(namespace["double"])(2) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c_stops_solvers_that_would_run_for_hours():
    script = """
import os, signal, threading, time
import thermo_mdp as tm

signal.signal(signal.SIGINT, signal.default_int_handler)
problem = tm.Problem(tm.scenarios.garnet(60), tm.Minimize(tm.Cost() + tm.PolicyKL()))
for method, options in {
    "scs": {"eps_abs": 1e-30, "eps_rel": 1e-30, "max_iters": 10**9},
    "clarabel": {"max_step_fraction": 1e-6, "min_terminate_step_length": 0.0, "max_iter": 10**9},
}.items():
    problem.solve(method)
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        problem.solve(method, **options)
    except KeyboardInterrupt:
        print("stopped")
while threading.active_count() > 1:
    time.sleep(0.01)
"""
    command, environment = [sys.executable, "-c", script], os.environ | {"NUMBA_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, env=environment)
    assert done.stdout.split().count("stopped") == 2, done.stderr


def test_an_enumeration_that_runs_out_of_time_claims_nothing():
    model = tm.scenarios.garnet(17, actions=2, horizon=1)
    problem = tm.Problem(model, tm.Minimize(tm.Cost() - tm.TransferEntropy()))
    with pytest.warns(tm.InaccurateWarning, match="out of time"):
        hurried = problem.solve(time_limit=1e-9)
    assert (hurried.status, hurried.gap) == ("inaccurate", np.inf)
    assert hurried.value >= problem.solve().value
