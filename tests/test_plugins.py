"""Users' own adapters, metrics and splitters: in files, at entry points and in notebooks."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena_adapters import Adapter, Range, param

METRICS_SOURCE = """
import numpy as np
import recarena
from factor import FACTOR

class Hits(recarena.Metric):
    "Scaled precision."

    def per_query(self, answers):
        return FACTOR * answers.hits.mean(axis=1)

class Bias(recarena.Metric):
    needs = "ratings"
    higher_is_better = False

    def per_query(self, answers):
        return answers.predicted - answers.actual - 10

class Short(recarena.Metric):
    def per_query(self, answers):
        return np.zeros(2)

class Buggy(recarena.Metric):
    def per_query(self, answers):
        return answers.nothing
"""
SPLITTERS_SOURCE = """
import recarena

class Window(recarena.Splitter):
    "A window of days."

    start: int = 300

    def split(self, rows, context):
        day = (rows.times - 1_600_000_000) // 86_400
        last = min(self.start, day.max() - 100)
        yield recarena.Partition(day < last, (day >= last) & (day < last + 100))

class Leaky(recarena.Splitter):
    def split(self, rows, context):
        yield recarena.Partition(context.random(rows) < 0.9, context.random(rows) > 0.8)
"""
ADAPTER_TEMPLATE = """
import numpy as np
from recarena_adapters import Adapter, Choice, Range, param
{preamble}

class M(Adapter):
    {body}

    def fit(self, train):
        self._scores = np.bincount(train.items, minlength=train.n_items) * 1.0

    def score(self, users):
        return np.tile(self._scores, (len(users), 1))
"""


@pytest.fixture(autouse=True)
def _write_plugin_files(project):
    project.write_file("metrics.py", METRICS_SOURCE)
    project.write_file("factor.py", "FACTOR = 1")
    project.write_file("splits.py", SPLITTERS_SOURCE)


def write_adapter(project, body="", preamble=""):
    project.write_file("m.py", ADAPTER_TEMPLATE.format(body=body, preamble=preamble))
    return "./m.py:M"


@pytest.mark.parametrize("split", ["holdout", "cold_items"])
@pytest.mark.slow
def test_plugin_metric_matches_built_in_metric(project, split):
    data = {"path": "ratings.csv", "items": "items.csv"}
    keys = {"models": ["native.content_knn", "native.random"], "tune": {"trials": 3}}
    plugin, built_in = (
        project.run(dataset=data, split=split, metrics=[metric], **keys)
        for metric in ("./metrics.py:Hits@5", "precision@5")
    )
    for table in ("trials", "slices", "metrics"):
        np.testing.assert_allclose(
            getattr(plugin, table)["value"], getattr(built_in, table)["value"]
        )
    assert (plugin.leaderboard["Hits@5_low"] < plugin.leaderboard["Hits@5"]).all()
    if (
        split == "holdout"
    ):  # where items are resampled, only a built-in metric attributes hits to items
        np.testing.assert_allclose(plugin.comparisons["p"], built_in.comparisons["p"], rtol=1e-4)


def test_rank_by_accepts_negative_plugin_metric_by_class_name(project):
    keys = {"metrics": ["rmse", "./metrics.py:Bias"], "rank_by": "Bias"}
    row = project.run(models=["native.bias"], **keys).leaderboard.iloc[0]
    assert row["Bias_low"] < row["Bias"] < row["Bias_high"] < -9


def test_metrics_import_sibling_modules_from_their_directories(project):
    (project.directory / "other").mkdir()
    project.write_file("other/metrics.py", METRICS_SOURCE.replace("class Hits", "class Double"))
    project.write_file("other/factor.py", "FACTOR = 2")
    leaderboard = project.run(
        metrics=["./metrics.py:Hits@5", "other/metrics.py:Double@5"]
    ).leaderboard
    np.testing.assert_allclose(leaderboard["Double@5"], 2 * leaderboard["Hits@5"])


def test_plugin_splitter_with_options_may_omit_rows(project):
    split = {"method": "./splits.py:Window", "start": 250}
    results = project.run(split=split, tune={"trials": 2})
    day, (fold,) = (project.ratings["time"] - 1_600_000_000) // 86_400, results.manifest.folds
    assert (fold.train_rows, fold.test_rows) == ((day < 250).sum(), day.between(250, 349).sum())
    assert [step.rows for step in fold.steps] == [(day >= 350).sum()]
    assert results.manifest.split.description == "a window of days"
    assert len(results.trials)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metrics": ["./metrics.py:Hits"]}, "needs a cut-off"),
        ({"metrics": ["./metrics.py:Absent@5"]}, "defines no class Absent"),
        ({"metrics": ["./splits.py:Window@5"]}, "not a subclass of recarena.Metric"),
        ({"metrics": ["./metrics.py:Short@5"]}, "for each of the .* queries"),
        ({"metrics": ["./metrics.py:Buggy@5"]}, r"AttributeError.*metrics.py, line 24"),
        ({"split": "./splits.py:Leaky"}, "both the training and the test set"),
        ({"split": {"method": "./splits.py:Window", "strat": 1}}, "did you mean 'start'"),
    ],
)
def test_faulty_plugin_raises_input_error(project, keys, message):
    with pytest.raises(recarena.InputError, match=message):
        project.run(**keys)


@pytest.mark.slow
@pytest.mark.processes
def test_plugin_code_runs_only_in_confirmed_verify(project):
    project.run(split="./splits.py:Window", metrics=["./metrics.py:Hits@5"])
    project.write_file("factor.py", "open('ran', 'w'); FACTOR = 1")
    stderr = project.run_cli("verify", "results/trial", status=2).stderr
    assert "splits.py:Window" in stderr
    assert "metrics.py:Hits@5" in stderr
    project.run_cli("report", "results/trial")
    assert not Path("ran").exists()
    assert project.run_cli("verify", "results/trial", "--yes").stdout.count(": identical") == 2


@pytest.mark.slow
def test_entry_points_resolve_each_plugin_type(project, monkeypatch, tmp_path):
    package, dist_info = tmp_path / "site/shoplib", tmp_path / "site/shoplib-1.0.dist-info"
    for directory in (package, dist_info):
        directory.mkdir(parents=True)
    metrics = METRICS_SOURCE.replace("from factor import FACTOR", "FACTOR = 1")
    sources = {"__init__": "", "metrics": metrics, "splits": SPLITTERS_SOURCE}
    for name, source in (
        sources | {"models": ADAPTER_TEMPLATE.format(preamble="", body="")}
    ).items():
        (package / f"{name}.py").write_text(source)
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: shoplib\nVersion: 1.0")
    (dist_info / "entry_points.txt").write_text(
        "[recarena.metrics]\nshop.hits = shoplib.metrics:Hits\n"
        "[recarena.splitters]\nshop.window = shoplib.splits:Window\n"
        "[recarena.adapters]\nshop.model = shoplib.models:M"
    )
    monkeypatch.syspath_prepend(package.parent)
    keys = {"split": "shop.window", "metrics": ["shop.hits@5", "precision@5"]}
    row = project.run(models=["shop.model"], **keys).leaderboard.iloc[0]
    assert row["shop.hits@5"] == pytest.approx(row["precision@5"])
    assert "shoplib.models" not in sys.modules


def test_run_accepts_locally_defined_classes(project):
    sign = -1

    class Unpopular(Adapter):
        power: float = param(1.0, Range(0.5, 2))

        def fit(self, train):
            self._scores = sign * np.bincount(train.items, minlength=train.n_items) ** self.power

        def score(self, users):
            return np.tile(self._scores, (len(users), 1))

    class Hits(recarena.Metric):
        def per_query(self, answers):
            return answers.hits.sum(axis=1)

    class Random(recarena.Splitter):
        fraction: float = 0.5

        def split(self, rows, context):
            test = context.random(rows) < self.fraction
            yield recarena.Partition(~test, test)

    keys = {"metrics": [Hits(k=5)], "split": Random(fraction=0.25), "tune": {"trials": 2}}
    results = recarena.run(
        {"dataset": project.ratings, "models": [Unpopular, "native.popular"], **keys}, report=False
    )
    assert results.leaderboard["model"].tolist() == ["native.popular", "Unpopular"]
    assert results.leaderboard["trials"].tolist() == [0, 2]
    assert results.manifest.folds[0].test_rows == pytest.approx(len(project.ratings) / 4, rel=0.2)


@pytest.mark.processes
@pytest.mark.slow
def test_harness_never_imports_user_adapter(project):
    name = write_adapter(
        project, preamble="import os; print(os.getpid(), file=open('importers', 'a'))"
    )
    project.run(models=[name])
    assert str(os.getpid()) not in Path("importers").read_text().split()


@pytest.mark.libraries
def test_adapter_may_import_requirements_at_module_level(project):
    name = write_adapter(project, 'requires = ("implicit==0.7.3",)', preamble="import implicit")
    assert project.run(models=[name]).leaderboard["status"].tolist() == ["ok"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('algorithm: str = param("a", Choice("a", "b"))', "cannot be named 'algorithm'"),
        ("repeats: int = 3", "cannot be named 'repeats'"),
        ("size: int = param(2, Range(0.5, 4))", "size should be a valid integer"),
        ("size: int = param(2, Range(0, 4), at_least=1)", "size should be at least 1"),
        ("size: float = param(2, Range(0, 4, log=True))", "above 0 on a log scale"),
        ("size: float = param(2, Range(1, 4), when={'kind': 1})", "names no parameter"),
    ],
)
def test_invalid_parameter_declaration_raises_input_error(project, body, message):
    with pytest.raises(recarena.InputError, match=message):
        recarena.model(write_adapter(project, body))


@pytest.mark.slow
def test_search_supports_unannotated_or_negative_parameters(project):
    body = "size = param(2, Range(1, 9)); power: float = param(-1.0, Range(-2, -0.1))"
    name = write_adapter(project, body)
    source = (
        Path("m.py")
        .read_text()
        .replace("* 1.0", "* 1.0; self._scores = np.sin(self._scores * self.power * self.size)")
    )
    project.write_file("m.py", source)
    results = project.run(models=[name], tune={"trials": 6})
    trial_params = pd.DataFrame(map(json.loads, results.trials["params"]))
    assert trial_params["size"].dtype == int
    assert trial_params["power"].between(-2, -0.1).all()
    assert "identical" in project.run_cli("verify", "results/trial", "--yes").stdout


def test_search_omits_inactive_conditional_parameters(project):
    body = (
        "kind: str = param('a', Choice('a', 'b')); on: bool = False; "
        "b: float = param(1.0, Range(0, 2), when={'kind': 'b'}); "
        "off: float = param(1.0, Range(0, 2), when={'on': True})"
    )
    trials = project.run(models=[write_adapter(project, body)], tune={"trials": 8}).trials
    trial_params = [json.loads(params) for params in trials["params"]]
    assert {tuple(sorted(params)) for params in trial_params} == {("kind",), ("b", "kind")}
    assert all(("b" in params) == (params["kind"] == "b") for params in trial_params)
