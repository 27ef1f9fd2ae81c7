"""Results, reports and exports stay consistent when two processes write to one directory."""

import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import recarena
from recarena.report import contents
from recarena.report.write import GENERATED_NOTICE, write_report
from recarena.reproduce.export import export
from recarena.reproduce.load_run import load_run
from recarena.results.store import write_results
from support import generate_ratings

pytestmark = pytest.mark.slow


@pytest.fixture
def run_interleaved(project, monkeypatch):
    """Start `second` when `first` is about to rename its temporary file to `file_name`."""

    def run_interleaved(first, second, file_name):
        replace = Path.replace
        futures = []

        def start_second_then_replace(source, target):
            if target.name == file_name and not futures:
                futures.append(threads.submit(second))
                wait(futures, timeout=0.5)  # it finishes now only if no lock blocks it
            return replace(source, target)

        monkeypatch.setattr(Path, "replace", start_second_then_replace)
        with ThreadPoolExecutor(1) as threads:
            first()
        futures[0].result()

    return run_interleaved


@pytest.fixture(scope="module")
def two_results(tmp_path_factory):
    """The results of two experiments whose seeds, and so whose splits, differ."""
    directory = tmp_path_factory.mktemp("runs")
    generate_ratings().to_csv(directory / "ratings.csv", index=False)
    keys = {"dataset": str(directory / "ratings.csv"), "models": "native.popular", "tune": False}
    return [
        recarena.run(keys | {"name": f"seed-{seed}", "seed": seed}, out=directory, report=False)
        for seed in (1, 2)
    ]


def test_concurrent_results_are_both_stored(project, two_results, run_interleaved, monkeypatch):
    manifests = [run.manifest.model_copy(update={"name": "trial"}) for run in two_results]

    def write_with_separate_cache(manifest):
        monkeypatch.setenv("RECARENA_CACHE", str(project.directory / f"cache-{id(manifest)}"))
        write_results(Path("shared"), manifest, {}, {})

    first, second = (partial(write_with_separate_cache, manifest) for manifest in manifests)
    run_interleaved(first, second, "trial")
    stored = {path.read_text() for path in Path("shared").rglob("manifest.json")}
    assert len(stored) == 2


def test_results_replaced_during_read_are_not_mixed(project, two_results, monkeypatch):
    directory = shutil.copytree(two_results[0].folder, Path("trial"))
    read_bytes = Path.read_bytes

    def read_then_replace_results(path):
        content = read_bytes(path)
        monkeypatch.setattr(Path, "read_bytes", read_bytes)
        directory.rename("earlier")
        shutil.copytree(two_results[1].folder, directory)
        return content

    monkeypatch.setattr(Path, "read_bytes", read_then_replace_results)
    results = recarena.Results.read(directory)
    assert set(results.fits["seed"]) == {results.manifest.experiment["seed"]}


def test_concurrent_reports_are_not_mixed(two_results, run_interleaved, monkeypatch):
    def make_report_files(results, *_):
        return dict.fromkeys(
            ["index.html", "README.md"], results.manifest.name.encode() + GENERATED_NOTICE.encode()
        )

    monkeypatch.setattr(contents, "build_report_files", make_report_files)
    first, second = (partial(write_report, results, Path("report")) for results in two_results)
    run_interleaved(first, second, "README.md")
    assert Path("report/index.html").read_text() == Path("report/README.md").read_text()


def test_concurrent_exports_are_not_mixed(two_results, run_interleaved):
    first, second = (
        partial(export, load_run(results.folder, None, print), Path("folds"), "csv", False, 1)
        for results in two_results
    )
    run_interleaved(first, second, "test.csv")
    train, test = (pd.read_csv(f"folds/fold-0/{name}.csv") for name in ("train", "test"))
    assert train.merge(test, on=["user", "item"]).empty
