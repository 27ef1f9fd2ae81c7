"""A faulty adapter fails its own leaderboard row, and affects no other model."""

import signal
import subprocess
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from support import CLI_COMMAND, Project, format_score_tables, is_running, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.processes]

FAULTY_SOURCE = """
import ctypes, os, pathlib, subprocess, sys, time
import numpy as np
from recarena_adapters import Adapter, Table, Unsuited

class Valid(Adapter):
    def fit(self, train):
        self._scores = np.bincount(train.items, minlength=train.n_items)
        self.inject_fault(train)

    def inject_fault(self, train):
        pass

    def score(self, users):
        return np.tile(self._scores, (len(users), 1))

class Segfaults(Valid):
    def inject_fault(self, train):
        ctypes.string_at(0)

class ExitsInC(Valid):
    def inject_fault(self, train):
        ctypes.CDLL(None).exit(0)

class ExitsInPython(Valid):
    def inject_fault(self, train):
        sys.exit(0)

class Hangs(Valid):
    def inject_fault(self, train):
        child = subprocess.Popen(["sleep", "600"])
        pathlib.Path("pids.part").write_text(f"{os.getpid()} {child.pid}")
        os.replace("pids.part", "pids")
        ctypes.PyDLL(None).sleep(600)  # holds the GIL

class Leaks(Valid):
    def inject_fault(self, train):
        arrays = []
        while True:
            arrays.append(np.ones(1 << 20))

class OnlyNaN(Valid):
    def score(self, users):
        return super().score(users) * np.nan

class Noisy(Valid):
    def inject_fault(self, train):
        for stream in (1, 2):
            os.write(stream, bytes(range(256)) * 4000)

class Raises(Valid):
    def inject_fault(self, train):
        raise KeyError(f"no {os.getcwd()}/weights \\x1b[2J at https://me:hunter2@example.org/x")

class RejectsData(Valid):
    def inject_fault(self, train):
        raise Unsuited("the data has no prices")

class FailsOnce(Valid):
    def inject_fault(self, train):
        if not os.path.exists("tried"):
            pathlib.Path("tried").touch()
            os.abort()

class WrongShape(Valid):
    def score(self, users):
        return self._scores

class BadTable(Valid):
    def tables(self):
        return {"t": Table(["a"], ["b"], np.ones((2, 2)))}

class BadEstimate(Valid):
    def memory_needed(self, size):
        return 1 / 0

class NotInstalled(Valid):
    imports = ("no_such_library",)
"""
EXPECTED_OUTCOMES = {
    "Segfaults": ("failed", "SIGSEGV"),
    "ExitsInC": ("failed", "exited with status 0"),
    "ExitsInPython": ("failed", "exited with status 0"),
    "Hangs": ("timeout", "after 2 s"),
    "Leaks": ("out_of_memory", "300 MB"),
    "OnlyNaN": ("failed", "NaN"),
    "Raises": ("failed", "KeyError"),
    "WrongShape": ("failed", "shape"),
    "BadTable": ("failed", "Table.values must have shape"),
    "BadEstimate": ("failed", "ZeroDivisionError"),
    "RejectsData": ("skipped", "no prices"),
    "NotInstalled": ("unavailable", "no_such_library"),
    "Noisy": ("ok", ""),
}


@pytest.fixture(autouse=True)
def _write_adapters(project):
    project.write_file("faulty.py", FAULTY_SOURCE)


def wait_for_hung_processes():
    wait_until(Path("pids").exists)
    return [psutil.Process(int(pid)) for pid in Path("pids").read_text().split()]


@pytest.fixture(scope="module")
def faulty_run(tmp_path_factory):
    """A run of every faulty adapter beside two valid models, and a run of those two alone."""
    project = Project(tmp_path_factory.mktemp("project"))
    project.write_file("faulty.py", FAULTY_SOURCE)
    valid_models = ["./faulty.py:Valid", "native.bias"]
    models = [*(f"./faulty.py:{name}" for name in EXPECTED_OUTCOMES), *valid_models]
    with chdir(project.directory):
        valid_metrics = project.run(models=valid_models).metrics
        results = project.run(models=models, limits={"seconds": 2, "memory_mb": 300}, fresh=True)
    pids = [int(pid) for pid in (project.directory / "pids").read_text().split()]
    return SimpleNamespace(
        directory=project.directory,
        results=results,
        leaderboard=results.leaderboard.set_index("model"),
        logs={model.name: results.folder / model.log for model in results.manifest.models},
        valid_metrics=valid_metrics,
        running_pids=[p for p in pids if psutil.pid_exists(p) and is_running(psutil.Process(p))],
    )


def test_each_fault_gets_expected_status(faulty_run):
    for name, (status, reason) in EXPECTED_OUTCOMES.items():
        assert faulty_run.leaderboard.loc[name, "status"] == status, name
        assert reason in faulty_run.leaderboard.loc[name, "reason"]


def test_each_failure_writes_log(faulty_run):
    for name, (status, _) in EXPECTED_OUTCOMES.items():
        assert faulty_run.logs[name].is_file() == (status != "ok")
    assert "in inject_fault" in faulty_run.logs["Segfaults"].read_text()


def test_faults_do_not_change_scores_of_other_models(faulty_run):
    scores = faulty_run.leaderboard["ndcg@10"]
    assert scores["Noisy"] == scores["Valid"]
    metrics = faulty_run.results.metrics.query("model != 'Noisy'")
    assert metrics.to_numpy().tolist() == faulty_run.valid_metrics.to_numpy().tolist()


def test_timeout_kills_worker_with_its_children(faulty_run):
    assert faulty_run.running_pids == []


def test_failure_output_is_redacted(faulty_run):
    output = "".join(path.read_text() for path in faulty_run.results.folder.rglob("*.*"))
    assert str(faulty_run.directory) not in output
    assert "hunter2" not in output


def test_model_that_failed_on_one_fold_is_unranked_until_retried(project):
    keys = {"models": ["./faulty.py:FailsOnce", "native.bias"], "split": "kfold"}
    project.write_experiment(**keys)
    assert "FAILED FailsOnce" in project.run_cli("run", "trial.yaml", status=1).stdout
    assert "FailsOnce" not in Path("results/trial/metrics.csv").read_text()
    retried = project.run(**keys)
    assert retried.leaderboard["status"].tolist() == ["ok", "ok"]
    assert format_score_tables(retried) == format_score_tables(project.run(fresh=True, **keys))


@pytest.mark.libraries
def test_uninstallable_library_is_reported_unavailable(project):
    project.write_experiment(
        models=[{"model": "implicit.als", "requires": "implicit==0.0.0"}, "native.bias"]
    )
    finished = project.run_cli("run", "trial.yaml")
    assert "Installing implicit==0.0.0" in finished.stderr
    assert "UNAVAILABLE implicit.als" in finished.stdout
    assert "no version of implicit==0.0.0" in " ".join(finished.stdout.split())


def test_run_with_only_skipped_models_exits_1(project):
    project.write_experiment(models=["./faulty.py:RejectsData"])
    assert "SKIPPED RejectsData" in project.run_cli("run", "trial.yaml", status=1).stdout


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name
)
def test_signal_to_main_process_kills_workers(project, signal_number):
    project.write_experiment(models=["./faulty.py:Hangs"])
    main_process = subprocess.Popen(
        [*CLI_COMMAND, "run", "trial.yaml"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    processes = [
        *wait_for_hung_processes(),
        *psutil.Process(main_process.pid).children(recursive=True),
    ]
    main_process.send_signal(signal_number)
    stderr = main_process.communicate(timeout=2)[1]
    wait_until(lambda: not any(map(is_running, processes)), seconds=2)
    assert "Traceback" not in stderr
    assert main_process.returncode == (130 if signal_number == signal.SIGINT else -signal_number)
