"""A cached job is invalidated by any change that could alter its output."""

import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import recarena
import recarena_adapters
from recarena._utils.cache import get_cache_root

pytestmark = [pytest.mark.slow, pytest.mark.processes(user_adapters_only=True)]

ADAPTER_TEMPLATE = """
import importlib, json, os, pathlib, sqlite3, sys
import numpy as np
from recarena_adapters import Adapter

HERE = pathlib.Path(__file__).parent
{preamble}

class M(Adapter):
    directory: str = ""
    x: int | float = 0

    def fit(self, train):
        self._scores = {sign} * np.bincount(train.items, minlength=train.n_items)

    def score(self, users):
        return np.tile(self._scores, (len(users), 1))
"""


def write_adapter(project, name, sign, preamble=""):
    (project.directory / name).parent.mkdir(exist_ok=True)
    project.write_file(name, ADAPTER_TEMPLATE.format(sign=sign, preamble=preamble))
    return f"./{name}:M"


def run_and_get_scores(project, *models):
    leaderboard = project.run(models=list(models), metrics=["ndcg@10"]).leaderboard
    assert set(leaderboard["status"]) == {"ok"}, leaderboard["reason"].tolist()
    return leaderboard.set_index("model")["ndcg@10"]


def make_text_writer(path, template="{:2}"):
    def write(sign, _):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(template.format(sign))

    return write


def write_parquet(sign, _):
    Path("data").mkdir(exist_ok=True)
    pd.DataFrame({"sign": [sign]}).to_parquet("data/part.parquet")


def write_database(sign, _):
    with sqlite3.connect("signs.db") as connection:
        connection.execute(f"pragma user_version = {sign}")
    connection.close()


def set_variable(sign, monkeypatch):
    monkeypatch.setenv("my_sign", str(sign))


# Each value: a function that writes the sign, an expression that reads it, and module-level code.
DEPENDENCIES = {
    "a helper on sys.path": (
        make_text_writer("lib/helper.py", "SIGN = {:2}"),
        "SIGN",
        "sys.path.insert(0, str(HERE / 'li') + 'b'); from helper import SIGN",
    ),
    "a helper through importlib": (
        make_text_writer("helper.py", "SIGN = {:2}"),
        "importlib.import_module('help' + 'er').SIGN",
        "",
    ),
    "a file, on import": (
        make_text_writer("sign.json"),
        "SIGN",
        "SIGN = json.loads(next(HERE.glob('s*.json')).read_text())",
    ),
    "a directory that a parameter names, from compiled code": (
        write_parquet,
        "importlib.import_module('pyarrow.parquet').read_table(self.directory)['sign'][0].as_py()",
        "",
    ),
    "a database": (
        write_database,
        "sqlite3.connect('signs.%s' % 'db').execute('pragma user_version').fetchone()[0]",
        "",
    ),
    "a variable": (set_variable, "int(os.getenv('my_' + 'sign'))", ""),
}


@pytest.mark.parametrize("dependency", DEPENDENCIES)
def test_changed_dependency_invalidates_cached_job(project, monkeypatch, capsys, dependency):
    write_sign, sign, preamble = DEPENDENCIES[dependency]
    model = {
        "model": write_adapter(project, "m.py", sign, preamble),
        "params": {"directory": "data"},
    }
    scores = []
    for value in (1, -1):
        write_sign(value, monkeypatch)
        scores.append(run_and_get_scores(project, model).item())
    assert scores[0] > scores[1]
    capsys.readouterr()
    assert run_and_get_scores(project, model).item() == scores[1]
    assert "Jobs: 0 fitted" in capsys.readouterr().err


def test_model_fit_reads_current_environment_variables(project, monkeypatch):
    name = write_adapter(project, "m.py", "SIGN", "SIGN = int(os.environ['my_sign'])")
    top_scores = []
    for sign in (1, -1):
        set_variable(sign, monkeypatch)
        top_scores.append(
            recarena.model(name).fit("ratings.csv").recommend("u1", 1)["score"].item()
        )
    assert top_scores[0] > 0 > top_scores[1]


def test_adapters_import_sibling_modules_from_their_directories(project):
    models = []
    for directory, sign in (("a", 1), ("b", -1)):
        name = write_adapter(project, f"{directory}/m.py", "self.x", "import config")
        project.write_file(f"{directory}/config.py", f"SIGN = {sign}")
        source = (project.directory / directory / "m.py").read_text()
        project.write_file(f"{directory}/m.py", source.replace("float = 0", "float = config.SIGN"))
        models.append({"model": name, "name": directory})
    scores = run_and_get_scores(project, *models)
    assert scores["a"] > scores["b"]


def test_job_key_distinguishes_integer_from_equal_float(project):
    name = write_adapter(project, "m.py", "(1 if isinstance(self.x, int) else -1)")
    run_and_get_scores(project, {"model": name, "params": {"x": 1}})
    scores = run_and_get_scores(project, {"model": name, "grid": {"x": [1, 1.0]}})
    assert scores["M[x=1]"] > scores["M[x=1.0]"]


def test_cached_job_records_original_machine(project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("platform.system", lambda: "Elsewhere")
        project.run(models=["native.popular"])
    assert "Elsewhere" in project.run(models=["native.popular"]).manifest.machine["system"]
    project.run(models=["native.popular", "native.bias"])
    models = json.loads(Path("results/trial/manifest.json").read_text())["models"]
    assert ["Elsewhere" in model["machines"][0]["system"] for model in models] == [True, False]


@pytest.mark.processes
def test_truncated_kernel_is_recompiled(project):
    project.run()
    kernels = get_cache_root() / "kernels"
    shared_kernels = kernels.resolve()
    kernels.unlink()
    shutil.copytree(shared_kernels, kernels)
    for extension, name in (("nbi", "sort_top"), ("nbc", "fill_")):
        kernel_files = list(kernels.rglob(f"*{name}*.{extension}"))
        assert kernel_files
        for path in kernel_files:
            path.write_bytes(path.read_bytes()[:150])
    assert set(project.run(fresh=True).leaderboard["status"]) == {"ok"}


PRINT_JOB_KEY = """
from recarena.execution.environments import Environment
from recarena.execution.jobs import Job, Runtime
from recarena.execution.limits import Limits
from recarena.execution.sources import read_source
from recarena.protocol.outputs import JobRequest
from recarena_adapters._runtime.loading import PACKAGE_ROOT, ClassRef

ref = ClassRef(str(PACKAGE_ROOT), "recarena_adapters.native.baselines", "Popular")
runtime = Runtime(ref, read_source(ref), None, Environment("", "", {}, ()))
print(Job(runtime, {}, "fold", JobRequest(), 0, Limits()).key)
"""


def test_job_key_changes_only_with_the_code_that_runs_jobs(tmp_path, monkeypatch):
    for package in (recarena, recarena_adapters):
        shutil.copytree(Path(package.__file__).parent, tmp_path / package.__name__)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "recarena-0.dist-info").mkdir()
    (tmp_path / "recarena-0.dist-info/METADATA").write_text("Name: recarena\nVersion: 0.1")
    expected = {
        "recarena_adapters/_runtime/session.py": True,
        "recarena/execution/jobs.py": True,
        "recarena-0.dist-info/METADATA": True,
        "recarena/report/page.py": False,
    }
    previous_key = subprocess.check_output([sys.executable, "-c", PRINT_JOB_KEY])
    changes_key = {}
    for name in expected:
        with (tmp_path / name).open("a") as file:
            file.write("1")  # a valid statement, and another digit of the version
        key = subprocess.check_output([sys.executable, "-c", PRINT_JOB_KEY])
        changes_key[name] = key != previous_key
        previous_key = key
    assert changes_key == expected
