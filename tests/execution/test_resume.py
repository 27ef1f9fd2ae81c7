"""Reruns, interrupted runs and concurrent runs reuse the job cache and give the same scores."""

import json
import os
import random
import re
import resource
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

from recarena import Results
from recarena._utils.cache import get_cache_directory, get_cache_root
from recarena.execution.sources import read_source
from recarena.models import registry
from support import CLI_COMMAND, create_linked_cache, format_score_tables, wait_until

pytestmark = pytest.mark.slow

ADAPTER_SOURCE = """
import time
import numpy as np
from helper import SHIFT
from recarena_adapters import Adapter, Range, param

class Slow(Adapter):
    power: float = param(1.0, Range(-1, 2))
    delay: float = 0.0

    def fit(self, train):
        time.sleep(self.delay)
        user_counts = np.bincount(train.items, minlength=train.n_items)
        self._scores = np.sin(user_counts ** self.power + SHIFT)

    def score(self, users):
        return np.tile(self._scores, (len(users), 1))
"""
TUNED_KEYS = {"split": {"method": "kfold", "folds": 3}, "tune": {"trials": 8}}


@pytest.fixture(autouse=True)
def _write_adapter(project):
    project.write_file("slow.py", ADAPTER_SOURCE)
    project.write_file("helper.py", "SHIFT = 0")


@pytest.fixture
def count_fits(project, capsys):
    """A function that runs an experiment and returns the number of jobs fitted."""

    def run(**keys):
        project.run(**keys)
        return int(re.findall(r"Jobs: (\d+) fitted", capsys.readouterr().err)[-1])

    return run


def list_cached_jobs():
    return sorted(
        path for path in get_cache_directory("jobs").iterdir() if not path.name.startswith(".")
    )


@pytest.mark.processes(user_adapters_only=True)
def test_rerun_fits_only_jobs_affected_by_change(project, count_fits):
    models = ["native.popular", "native.bias"]
    assert count_fits(models=models) == 2
    assert count_fits(models=models) == 0
    assert count_fits(models=models, fresh=True) == 2
    models.append("./slow.py:Slow")
    assert count_fits(models=models) == 1
    project.write_file("helper.py", "SHIFT = 1")
    assert count_fits(models=models) == 1
    project.write_file("slow.py", ADAPTER_SOURCE.replace("np.sin", "np.cos"))
    assert count_fits(models=models) == 1
    project.ratings[::-1].to_parquet("same.parquet")
    assert count_fits(models=models, dataset="same.parquet") == 0
    assert (
        count_fits(
            models=[*models, {"model": "native.bias", "name": "b", "params": {"user_damping": 1}}]
        )
        == 1
    )
    assert count_fits(models=models, seed=1) == 3
    project.ratings.loc[:9, "rating"] = 6 - project.ratings["rating"][:10]
    project.ratings.to_csv("ratings.csv", index=False)
    assert count_fits(models=models) == 3


def test_corrupt_cache_entry_is_recomputed(project, count_fits):
    keys = {"split": "kfold", "models": ["native.popular"]}
    expected = format_score_tables(project.run(**keys))
    truncated, flipped, emptied, swapped, intact = list_cached_jobs()
    truncated.write_bytes(truncated.read_bytes()[:-100])
    flipped.write_bytes(flipped.read_bytes()[:-200] + b"\1" * 200)
    emptied.write_bytes(b"")
    swapped.write_bytes(intact.read_bytes())
    assert count_fits(**keys) == 4
    assert format_score_tables(Results.read("results/trial")) == expected


def test_cached_job_must_meet_current_limits(project):
    models = [{"model": "./slow.py:Slow", "params": {"delay": 0.6}}]
    assert project.run(models=models).leaderboard["status"].tolist() == ["ok"]
    tighter = project.run(models=models, limits={"seconds": 0.3})
    assert tighter.leaderboard["status"].tolist() == ["timeout"]


def test_repeatedly_killed_run_matches_uninterrupted_run(project):
    models = [{"model": "./slow.py:Slow", "params": {"delay": 0.05}}, "native.bias"]
    keys = {"models": models, "split": {"method": "kfold", "folds": 4}, "tune": {"trials": 15}}
    project.write_experiment(**keys)
    rng = random.Random(0)
    for _ in range(20):
        job_count = len(list_cached_jobs())
        with subprocess.Popen(
            [*CLI_COMMAND, "run", "trial.yaml"], stderr=subprocess.DEVNULL
        ) as main_process:
            if rng.random() < 0.7:  # while jobs are running, rather than during start-up
                wait_until(
                    lambda n=job_count: (
                        len(list_cached_jobs()) > n or main_process.poll() is not None
                    )
                )
            time.sleep(rng.uniform(0, 0.12))
            main_process.kill()
    assert len(list_cached_jobs()) > 10
    assert format_score_tables(project.run(**keys)) == format_score_tables(
        project.run(fresh=True, **keys)
    )


@pytest.mark.parametrize("max_file_bytes", [2_000, 30_000])
@pytest.mark.processes
def test_full_disk_corrupts_no_results_or_jobs(project, max_file_bytes):
    """A limit on the size of files fails writes as a full disk does, and needs no privileges."""
    earlier = format_score_tables(project.run())
    keys = {"metrics": ["ndcg@60"], "split": "kfold"}
    project.write_experiment(**keys)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    assert (
        "File too large"
        in project.run_cli("run", "trial.yaml", status=1, preexec_fn=limit_file_size).stderr
    )
    assert format_score_tables(Results.read("results/trial")) == earlier
    assert not list(get_cache_directory("jobs").glob(".*"))
    assert format_score_tables(project.run(**keys)) == format_score_tables(
        project.run(fresh=True, **keys)
    )


def test_concurrent_runs_sharing_cache_match_for_any_job_count(project):
    keys = {"models": ["./slow.py:Slow", "native.bias"], **TUNED_KEYS}
    project.write_experiment(**keys)
    runs = [
        subprocess.Popen([*CLI_COMMAND, "run", "trial.yaml", "--out", n, "--jobs", n]) for n in "12"
    ]
    assert [run.wait() for run in runs] == [0, 0]
    one, two = (format_score_tables(Results.read(f"{n}/results/trial")) for n in "12")
    assert one == two == format_score_tables(project.run(fresh=True, jobs=1, **keys))


def test_replaced_results_are_archived(project):
    earlier = format_score_tables(project.run())
    project.run()
    assert not Path("results/.earlier").exists()
    project.run(models=["native.random"])
    (archived,) = Path("results/.earlier").iterdir()
    assert format_score_tables(Results.read(archived)) == earlier


def test_dask_run_with_killed_worker_matches_local_run(project, tmp_path):
    distributed = pytest.importorskip("distributed")
    models = [{"model": "./slow.py:Slow", "params": {"delay": 0.1}}, "native.bias", "implicit.als"]
    keys = {"models": models, **TUNED_KEYS}
    project.write_experiment(**keys)
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None, "processes": True}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        address = cluster.scheduler_address
        nodes = []
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads=1"]
        for name in ("first", "second"):
            cache = create_linked_cache(tmp_path / name, get_cache_root())
            flags = ["--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
            variables = os.environ | {"RECARENA_CACHE": str(cache)}
            nodes.append(subprocess.Popen([*worker, *flags], env=variables, cwd=cache))
        try:
            client.wait_for_workers(2, timeout=60)
            main_process = subprocess.Popen(
                [*CLI_COMMAND, "run", "trial.yaml", "--scheduler", address]
            )
            wait_until(lambda: len(list_cached_jobs()) > 12)
            assert all(any((tmp_path / name / "scratch").iterdir()) for name in ("first", "second"))
            nodes[0].kill()
            assert main_process.wait(timeout=180) == 0
        finally:
            for node in nodes:
                node.kill()
                node.wait()
    on_cluster = Results.read("results/trial")
    assert on_cluster.manifest.machine["dask_workers"] == 2
    assert format_score_tables(on_cluster) == format_score_tables(project.run(fresh=True, **keys))


@pytest.mark.libraries
def test_leaderboard_holds_two_versions_of_library(project, count_fits):
    assert count_fits(models=["lightgbm.gbdt", "native.popular"], metrics="ndcg@10") == 2
    old = {"model": "lightgbm.gbdt", "name": "old", "requires": ["lightgbm==4.6.0"]}
    assert count_fits(models=["lightgbm.gbdt", old], metrics="ndcg@10") == 1
    manifest = json.loads(Path("results/trial/manifest.json").read_text())
    packages = [manifest["environments"][m["environment"]]["packages"] for m in manifest["models"]]
    assert [versions["lightgbm"] for versions in packages] == ["4.7.0", "4.6.0"]
    assert all("scipy" in versions and "pandas" not in versions for versions in packages)


@pytest.fixture
def stale_cache(project, monkeypatch, tmp_path):
    """Switch to a cache with one recent job, one old job and one old environment."""
    project.run()
    old, recent = (path.read_bytes() for path in list_cached_jobs())
    monkeypatch.setenv("RECARENA_CACHE", str(tmp_path / "unlinked"))
    (get_cache_directory("environments") / "old" / "bin").mkdir(parents=True)
    for name, content in (("old", old), ("recent", recent)):
        (get_cache_directory("jobs") / name).write_bytes(content)
    for section in ("jobs", "environments"):
        os.utime(get_cache_directory(section) / "old", (0, 0))


def test_cache_command_counts_entries(project, stale_cache):
    assert re.search(r"jobs +2 entries", project.run_cli("cache").stdout)


def test_cache_prune_removes_only_old_entries(project, stale_cache):
    assert re.search(r"environments +0 entries", project.run_cli("cache", "--prune").stdout)
    assert [path.name for path in list_cached_jobs()] == ["recent"]


def write_shift_wheel(directory, shift):
    """Write a wheel whose version is 1.0 for any `shift`. Return its requirement line."""
    path = directory / "shifts-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("shifts.py", f"SHIFT = {shift}")
        archive.writestr(
            "shifts-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: shifts\nVersion: 1.0"
        )
        archive.writestr("shifts-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("shifts-1.0.dist-info/RECORD", "")
    return f"shifts @ {path.as_uri()}"


@pytest.mark.libraries
@pytest.mark.processes
def test_job_key_distinguishes_wheels_of_same_version(project):
    source = ADAPTER_SOURCE.replace("from helper import SHIFT", "")
    project.write_file(
        "slow.py", source.replace("time.sleep(self.delay)", "from shifts import SHIFT")
    )
    scores = []
    for shift in (0, 2):
        model = {"model": "./slow.py:Slow", "requires": write_shift_wheel(project.directory, shift)}
        scores.append(project.run(models=[model]).leaderboard["ndcg@10"][0])
    assert scores[0] != pytest.approx(scores[1])
    assert str(project.directory) not in Path("results/trial/manifest.json").read_text()
    assert "identical" in project.run_cli("verify", "results/trial", "--yes").stdout


@pytest.fixture
def models_with_path(project):
    """An experiment's `models`, where a parameter is the absolute path of the file `w`."""
    project.write_file(
        "slow.py", ADAPTER_SOURCE.replace("delay: float", 'weights: str = ""\n    delay: float')
    )
    return [{"model": "./slow.py:Slow", "params": {"weights": str(project.write_file("w", "1"))}}]


@pytest.mark.processes(user_adapters_only=True)
def test_file_named_by_parameter_invalidates_cached_job(project, count_fits, models_with_path):
    models = models_with_path
    assert [count_fits(models=models), count_fits(models=models)] == [2, 0]
    project.write_file("w", "22")
    assert count_fits(models=models) == 1


def test_path_in_parameter_is_redacted_in_results(project, models_with_path):
    project.run(models=models_with_path)
    assert not any(str(project.directory) in f.read_text() for f in Path("results/trial").iterdir())
    inodes = [path.stat().st_ino for path in list_cached_jobs()]
    project.run_cli("export", "results/trial", "--to", "out")
    # `export` resolved the redacted path, so it reused the cached jobs.
    assert [path.stat().st_ino for path in list_cached_jobs()] == inodes


@pytest.mark.processes(user_adapters_only=True)
def test_source_edit_during_run_is_not_cached(project):
    source = ADAPTER_SOURCE.replace(
        "time.sleep(self.delay)", "open('helper.py', 'w').write('SHIFT = 10')"
    )
    project.write_file("slow.py", source)
    leaderboard = project.run(models=["./slow.py:Slow"]).leaderboard
    assert "edited during the run" in leaderboard["reason"][0]
    assert len(list_cached_jobs()) == 1  # the baseline's


def test_source_digest_includes_imported_built_in_modules(project):
    project.write_file("sub.py", "from recarena_adapters.native.mf.rsvd import RSVD")
    files = {path.name for path in read_source(registry.find("./sub.py:RSVD").ref).stamps}
    assert {"sub.py", "rsvd.py", "sgd_kernel.py", "primitives.py", "topk.py"} <= files
    assert not {"rbm.py", "registry.py"} & files
