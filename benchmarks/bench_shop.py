"""Shops: a real log, sparse lists, and 25 million events."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import recarena
from benchmarks.commands import Workspace, create_workspace
from benchmarks.common import Finding, check_limit, find_user_file
from benchmarks.generated import Shape

SKEWED = Shape(25_000_000, 162_000, 59_000)
HOLDOUT_GB = 3.0  # the peak memory of the `scale` benchmark's whole run


def read_leaderboard(workspace: Workspace, name: str = "bench") -> pd.DataFrame:
    return recarena.Results.read(workspace.directory / "results" / name).leaderboard.set_index(
        "model"
    )


def measure_online_retail(workspace: Workspace) -> Finding:
    result = workspace.run_python(
        "-m", "recarena", "compare", find_user_file("online-retail.csv.xz")
    )
    scores = read_leaderboard(workspace, "online-retail")["ndcg@10"]
    work = f"`compare` on Online Retail (`{scores.index[0]}` leads, at {scores.iloc[0]:.3f})"
    return check_limit(work, result.seconds, 180, "s")


def measure_event_log(workspace: Workspace) -> Finding:
    table = csv.read_csv(SKEWED.write_files()["path"])
    rng = np.random.default_rng(0)
    kinds = pa.array(["view", "cart", "purchase"]).take(
        rng.choice(3, len(table), p=[0.8, 0.1, 0.1])
    )
    pairs = table.select(["userId", "movieId"]).take(rng.integers(0, len(table), len(table)))
    times = pa.array(1_600_000_000 + rng.integers(0, 365 * 86_400, len(table)))
    csv.write_csv(
        pairs.append_column("event", kinds).append_column("time", times),
        workspace.directory / "e.csv",
    )
    del table, pairs, kinds, times
    split = {"method": "temporal", "windows": 4, "days": 7}
    settings = {"dataset": "e.csv", "split": split, "repeat_items": True, "metrics": "ndcg@10"}
    # Peak memory does not depend on the number of iterations.
    als = {"model": "implicit.als", "params": {"iterations": 1}}
    result = workspace.run_experiment(
        settings | {"models": [als, "native.popular"]}, "--jobs", 1, watch_memory=True
    )
    work = f"25 million events in four windows ({result.seconds:.0f} s), all processes"
    return check_limit(work, result.peak_gb, 1.5 * HOLDOUT_GB, "GB")


def measure_sparse_ranking(workspace: Workspace) -> Finding:
    seconds = []
    for n in (1, 10):
        dataset = Shape(300_000 * n, 30_000 * n, 30_000 * n).write_files()["path"]
        workspace.run_experiment(
            {"dataset": dataset, "metrics": "ndcg@10", "models": ["native.rp3beta"]}
        )
        seconds.append(read_leaderboard(workspace).loc["native.rp3beta", "score_seconds"])
    work = f"`rp3beta`'s lists for 10x the users, items and rows ({seconds[1]:.2g} s)"
    return check_limit(work, seconds[1] / seconds[0], 20, "x")


def measure() -> Iterator[Finding]:
    with create_workspace() as workspace:
        yield measure_online_retail(workspace)
        yield measure_sparse_ranking(workspace)
        yield measure_event_log(workspace)
