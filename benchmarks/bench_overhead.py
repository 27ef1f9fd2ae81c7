"""The harness's overhead."""

import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

import recarena
from benchmarks.commands import Workspace, create_workspace
from benchmarks.common import Finding, check_limit, check_speedup, time_call
from recarena.evaluation import bootstrap
from recarena_adapters.registry import BUILT_IN

ML_100K = {"dataset": "movielens-100k", "metrics": ["ndcg@10", "rmse"]}
# Neural models and rankers are excluded: their fit time would hide the overhead.
LIBRARIES = ("surprise", "implicit", "lightfm", "xlearn", "lenskit", "native")
SLOW = ("lenskit.flex_mf", "native.sasrec", "native.stack")
CLASSICAL = [name for name in BUILT_IN if name.startswith(LIBRARIES) and name not in SLOW]


def measure_all_models(workspace: Workspace) -> Iterator[Finding]:
    experiment = ML_100K | {"split": "kfold", "models": CLASSICAL}
    work = f"{len(CLASSICAL)} models, ML-100K, 5 folds"
    one_core = workspace.run_uncached(experiment, "--jobs", 1)
    leaderboard = recarena.Results.read(workspace.directory / "results/bench").leaderboard
    model_seconds = 5 * (leaderboard["fit_seconds"] + leaderboard["score_seconds"]).sum()
    overhead_percent = 100 * (1 - model_seconds / one_core.seconds)
    yield check_limit(
        f"{work}: time outside fitting and scoring, one core", overhead_percent, 10, "%"
    )
    two_cores = workspace.run_experiment(experiment, "--fresh", "--jobs", 2)
    yield check_speedup(f"{work}: two cores", two_cores.seconds, "one core", one_core.seconds, 1.8)
    rerun = min(workspace.run_experiment(experiment).seconds for _ in range(3))
    yield check_limit(f"{work}: a rerun with nothing changed", rerun, 2, "s")


def measure_idle_job(workspace: Workspace) -> Finding:
    idle = f"{Path(__file__).with_name('idle.py')}:Idle"
    experiment = ML_100K | {"metrics": ["rmse"], "models": [idle]}
    short_seconds, long_seconds = (
        min(
            workspace.run_experiment(
                experiment | {"tune": {"trials": n}}, "--fresh", "--jobs", 1
            ).seconds
            for _ in range(3)
        )
        for n in (5, 105)
    )
    return check_limit(
        "A job that does nothing, tuning on ML-100K",
        1000 * (long_seconds - short_seconds) / 100,
        20,
        "ms",
    )


def measure_recommend_latency() -> Finding:
    with recarena.model("implicit.als", factors=64).fit("movielens-1m") as model:
        seconds = [time_call(lambda user=user: model.recommend(user))[0] for user in range(1, 1001)]
    return check_limit("`model.recommend` for one ML-1M user", 1000 * median(seconds), 2, "ms")


def measure_bootstrap() -> Iterator[Finding]:
    users = 100_000
    rng = np.random.default_rng(0)
    tracemalloc.start()
    units = bootstrap.ResamplingUnits(np.arange(users))
    weights = np.ones(users, np.float32)
    series = [
        [bootstrap.RatioStats(units, rng.random(users, "f4"), weights) for _ in range(5)]
        for _ in range(120)
    ]
    seconds, _ = time_call(lambda: bootstrap.resample(series, seed=0))
    gigabytes = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    work = "The bootstrap for 30 models, 4 metrics, 5 folds and 100,000 users"
    yield check_limit(work, seconds, 10, "s")
    yield check_limit(f"{work}: memory", gigabytes, 1, "GB")


def measure() -> Iterator[Finding]:
    with create_workspace() as workspace:
        help_seconds = min(
            workspace.run_python("-m", "recarena", "--help").seconds for _ in range(5)
        )
        yield check_limit("`recarena --help`", help_seconds, 0.3, "s")
        yield measure_idle_job(workspace)
        yield measure_recommend_latency()
        yield from measure_bootstrap()
        yield from measure_all_models(workspace)
