import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from recarena._utils.cache import get_cache_root
from recarena.execution.executor import Executor
from recarena.execution.limits import Limits
from recarena.experiment.runner import ExperimentRunner
from recarena.reproduce.load_run import load_run
from recarena.reproduce.verify import verify
from recarena.results.manifest import PROTOCOL_VERSION

pytestmark = pytest.mark.slow

RESULTS = Path("results/trial")
MARKER_ADAPTER = """
import pathlib
from recarena_adapters.native.baselines import Popular

pathlib.Path("ran").touch()

class Marker(Popular):
    pass
"""


def add_to_first_cell(table, column, delta):
    frame = pd.read_csv(RESULTS / table, dtype=str, keep_default_na=False)
    frame.loc[0, column] = str(float(frame.loc[0, column]) + delta)
    frame.to_csv(RESULTS / table, index=False)


def edit_manifest(change):
    manifest = json.loads((RESULTS / "manifest.json").read_text())
    change(manifest)
    (RESULTS / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.libraries
def test_fresh_results_verify_as_identical(project):
    models = ["implicit.als", "native.bias", "native.random"]
    project.run(models=models, tune={"trials": 3}, seeds=2, split={"method": "kfold", "folds": 2})
    assert project.run_cli("verify", RESULTS).stdout.count(": identical") == 3


@pytest.mark.parametrize(
    "cells",
    [
        [("leaderboard.csv", "ndcg@10")],
        [("leaderboard.csv", "ndcg@10_low")],
        [("metrics.csv", "value")],
        [("leaderboard.csv", "ndcg@10"), ("metrics.csv", "value")],
    ],
)
def test_verify_detects_edited_score(project, cells):
    project.run()
    for table, column in cells:
        add_to_first_cell(table, column, 0.0001)
    output = project.run_cli("verify", RESULTS, status=1).stdout
    assert "native.popular: different" in output
    assert "native.bias: identical" in output


def test_small_difference_with_known_cause_is_within_tolerance(project):
    project.run()
    edit_manifest(lambda manifest: manifest["models"][0]["machines"][0].update(processor="another"))
    add_to_first_cell("leaderboard.csv", "ndcg@10", 0.0001)
    add_to_first_cell("metrics.csv", "value", 0.0001)
    output = " ".join(project.run_cli("verify", RESULTS).stdout.split())
    assert "native.popular: within tolerance" in output
    assert "another processor" in output


def test_changed_data_is_detected(project):
    project.run()
    project.ratings.loc[0, "rating"] = 1.5
    project.ratings.to_csv("ratings.csv", index=False)
    assert "hash differs" in project.run_cli("verify", RESULTS, status=1).stdout
    assert "hash differs" in project.run_cli("export", RESULTS, "--to", "x", status=2).stderr


def test_files_option_locates_moved_data(project, tmp_path):
    project.run()
    shutil.move(RESULTS, tmp_path / "received")
    (tmp_path / "moved").mkdir()
    shutil.move("ratings.csv", tmp_path / "moved")
    assert "--files" in project.run_cli("verify", tmp_path / "received", status=2).stderr
    project.run_cli("verify", tmp_path / "received", "--files", tmp_path / "moved")


@pytest.mark.libraries
def test_recorded_versions_are_rebuilt(project):
    project.run(models=["implicit.als"])

    def downgrade_package(manifest):
        key = manifest["models"][0]["environment"]
        manifest["environments"][key]["packages"]["threadpoolctl"] = "3.5.0"

    edit_manifest(downgrade_package)
    assert "identical" in project.run_cli("verify", RESULTS).stdout
    environments = get_cache_root() / "environments"
    assert list(environments.glob("*/lib/*/site-packages/threadpoolctl-3.5.0.dist-info"))


def test_untrusted_adapter_requires_consent(project):
    project.write_file("marker.py", MARKER_ADAPTER)
    project.run(models=["./marker.py:Marker"])
    Path("ran").unlink()
    assert "marker.py:Marker" in project.run_cli("verify", RESULTS, status=2).stderr
    shutil.rmtree(get_cache_root() / "places")  # as on another machine
    assert "--yes" in project.run_cli("export", RESULTS, "--to", "x", status=2).stderr
    assert "--yes" in project.run_cli("recommend", RESULTS, status=2).stderr
    assert not Path("ran").exists()
    assert "identical" in project.run_cli("verify", RESULTS, "--yes").stdout


@pytest.mark.parametrize(
    ("requirement", "message"),
    [
        ("six", "install 'six'"),
        ("numpy @ file:///nowhere/numpy.whl", "install 'numpy @"),
        ("--find-links=.", "not a requirement"),
    ],
)
def test_untrusted_requirement_requires_consent(project, requirement, message):
    project.run()
    entry = {"model": "native.bias", "requires": [requirement]}
    edit_manifest(lambda manifest: manifest["experiment"].update(models=[entry]))
    assert message in project.run_cli("verify", RESULTS, status=2).stderr


def test_recorded_version_rejects_installer_option(project):
    project.run()
    edit_manifest(
        lambda m: [e["packages"].update(numpy="2\n-e .") for e in m["environments"].values()]
    )
    assert "damaged" in project.run_cli("verify", RESULTS, status=2).stderr


@pytest.mark.parametrize("tamper", [lambda f: f[::-1], lambda f: f.assign(ties_leader="True")])
def test_verify_detects_edited_order_or_tie(project, tamper):
    project.run(models=["native.popular", "native.random"])
    path = RESULTS / "leaderboard.csv"
    tamper(pd.read_csv(path, dtype=str, keep_default_na=False)).to_csv(path, index=False)
    assert "The verdicts: different" in project.run_cli("verify", RESULTS, status=1).stdout


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("comparisons.csv", "p_holm"),
        ("comparisons.csv", "p"),
        ("comparisons.csv", "low"),
        ("slices.csv", "value"),
        ("overlap.csv", "overlap"),
        ("leaderboard.csv", "fallback_lists"),
        ("leaderboard.csv", "seed_sd"),
    ],
)
def test_verify_detects_edit_in_any_table(project, table, column):
    project.run(metrics=["ndcg@10"], tune={"trials": 2})
    add_to_first_cell(table, column, 0.01)
    assert ": different" in project.run_cli("verify", RESULTS, status=1).stdout


def test_edited_adapter_gets_no_tolerance(project):
    source = """
        from recarena_adapters import Factors
        from recarena_adapters.native.baselines import Popular

        class Mine(Popular):
            def factorise(self, train):
                fitted = super().factorise(train)
                return Factors(fitted.users, fitted.items // {})
    """
    project.write_file("mine.py", source.format(1))
    project.run(models=["./mine.py:Mine"], metrics=["ndcg@10"])
    project.write_file("mine.py", source.format(2))
    output = " ".join(project.run_cli("verify", RESULTS, "--yes", status=1).stdout.split())
    assert "Mine: different" in output
    assert "code has changed" in output


def test_changed_versions_are_named_as_the_cause(project):
    manifest = project.run(models=["native.popular"], metrics=["ndcg@10"]).manifest
    assert manifest.protocol_version == PROTOCOL_VERSION
    assert (manifest.models[0].adapter_version, manifest.models[0].source_hash) == (1, "")
    add_to_first_cell("leaderboard.csv", "ndcg@10_low", 0.01)
    edit_manifest(lambda stored: stored.update(protocol_version=0))
    edit_manifest(lambda stored: stored["models"][0].update(adapter_version=0))
    run = load_run(RESULTS, None, consent=lambda actions: None)
    run.results.manifest.data.notes.append("The text is embedded by m, at revision abc.")
    dataset = replace(run.prepared.dataset, notes=["The text is embedded by m, at revision def."])
    run = replace(run, prepared=replace(run.prepared, dataset=dataset))
    check = verify(run, jobs=1)[0]
    assert check.result == "different"
    assert "protocol version was 0" in check.detail
    assert "adapter_version was 0 and is 1" in check.detail
    assert "revision was abc and is def" in check.detail


@pytest.mark.libraries
def test_recorded_versions_of_reranker_members_are_rebuilt(project):
    reranker = {"model": "native.stack", "params": {"members": ["implicit.als"], "trees": 5}}
    project.run(models=[reranker], metrics=["ndcg@10"])

    def downgrade_package(manifest):
        (member,) = manifest["models"][0]["members"]
        manifest["environments"][member["environment"]]["packages"]["threadpoolctl"] = "3.5.0"

    edit_manifest(downgrade_package)
    run = load_run(RESULTS, None, consent=lambda actions: None)
    with Executor(Limits()) as executor:
        runner = ExperimentRunner(run.prepared, executor, run.recorded)
        runner.run(run.finished)
    packages = runner.trainer.runtimes["native.stack: implicit.als"].environment.packages
    assert packages["threadpoolctl"] == "3.5.0"
