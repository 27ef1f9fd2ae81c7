import hashlib
import json
import os
import subprocess
from contextlib import chdir
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path
from threading import Thread

import numpy as np
import pytest

import recarena
from recarena.config.benchmark import Benchmark, list_shipped_benchmarks
from recarena.config.plan import load_plan
from recarena.report.paper.references import find_bundled_entries
from support import Project

PUBLISHED = [{"model": "Theirs", "scores": {"HR@5": 0.9, "mrr@5": 0.1}, "source": "A paper"}]


def write_benchmark(project, **keys):
    protocol = {"dataset": "ratings.csv", "split": "leave_one_out", "metrics": ["hit@5"]}
    content = {"protocol": protocol, "published": PUBLISHED, "citation": "A paper (2020)."}
    project.write_file("bench.yaml", json.dumps(content | keys, indent=1))
    return {"benchmark": "bench.yaml", "dataset": None, "models": "native.popular"}


@pytest.fixture
def hosted_file(project, tmp_path, monkeypatch):
    """Serve ratings.csv on loopback, and yield its URL and content."""
    directory = tmp_path / "served"
    directory.mkdir()
    content = Path("ratings.csv").replace(directory / "ratings.csv").read_bytes()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/ratings.csv", content
        server.shutdown()


@pytest.mark.parametrize("name", list_shipped_benchmarks())
def test_shipped_benchmark_has_complete_metadata(name):
    metadata = load_plan({"benchmark": name, "models": "native.bias"}).benchmark.metadata
    assert all(
        [
            metadata.description,
            metadata.terms,
            metadata.citation,
            metadata.published,
            find_bundled_entries(name),
        ]
    )
    for row in metadata.published:
        assert row.scores
        assert row.scores.keys() <= set(metadata.protocol["metrics"])


@pytest.fixture(scope="module")
def benchmark_run(tmp_path_factory):
    """The project and the CLI output of a run of a custom benchmark."""
    project = Project(tmp_path_factory.mktemp("project"))
    with chdir(project.directory):
        experiment_file = project.write_experiment(**write_benchmark(project))
        return project, project.run_cli("run", experiment_file).stdout


def test_custom_benchmark_sets_protocol(benchmark_run):
    project, _ = benchmark_run
    results = recarena.Results.read(project.directory / "results/trial")
    assert results.manifest.settings["split"] == {"method": "leave_one_out"}


def test_published_scores_are_reported_outside_leaderboard(benchmark_run):
    project, output = benchmark_run
    assert "0.9000 by Theirs" in " ".join(output.split())
    results = recarena.Results.read(project.directory / "results/trial")
    assert results.manifest.benchmark.published[0].scores == {"hit@5": 0.9}
    assert "Theirs" not in {*results.leaderboard["model"], *results.comparisons["model_a"]}
    readme = (project.directory / "reports/trial/README.md").read_text()
    assert "| Theirs | 0.9000 | A paper |" in readme


def test_verifying_custom_benchmark_requires_confirmation(benchmark_run, monkeypatch):
    project, _ = benchmark_run
    monkeypatch.chdir(project.directory)
    assert "bench.yaml" in project.run_cli("verify", "results/trial", status=2).stderr
    assert "identical" in project.run_cli("verify", "results/trial", "--yes").stdout


@pytest.mark.parametrize(
    "override", [{"refit": False}, {"dataset": "ratings.csv"}, {"dataset": {"ordered": True}}]
)
def test_experiment_cannot_override_benchmark_protocol(project, override):
    with pytest.raises(recarena.InputError, match=r"line \d+: .* is set by the benchmark"):
        load_plan(project.write_experiment(**write_benchmark(project) | override))


@pytest.mark.slow
def test_experiment_may_add_side_table_to_benchmark(project):
    keys = write_benchmark(project) | {"dataset": {"items": "items.csv"}}
    project.run_cli("run", project.write_experiment(**keys))
    assert "no part of that benchmark" in Path("reports/trial/method.tex").read_text()


@pytest.mark.parametrize("algorithm", ["sha256", "git"])
def test_download_is_verified_by_checksum(project, hosted_file, algorithm):
    url, content = hosted_file
    checksum = hashlib.sha256(content).hexdigest()
    if algorithm == "git":
        checksum = subprocess.check_output(
            ["git", "hash-object", "--stdin"], input=content
        ).decode()

    def run_benchmark(checksum, **file_options):
        file = {"url": url, "checksum": f"{algorithm}:{checksum.strip()}", **file_options}
        return project.run(**write_benchmark(project, files={"ratings.csv": file}))

    with pytest.raises(recarena.InputError, match="right checksum"):
        run_benchmark("0" * 40)
    assert (
        run_benchmark(checksum).manifest.data.edition == "the original files, verified by checksum"
    )
    truncated = content[: content.rindex(b"u")]
    Path("ratings.csv").write_bytes(truncated)
    copies = {f"sha256:{hashlib.sha256(truncated).hexdigest()}": "lacks a row"}
    assert run_benchmark(checksum, other_copies=copies).manifest.data.edition.endswith(
        "csv lacks a row"
    )


def run_shipped_benchmark(project, name, models):
    if not (os.environ.get("RECARENA_DATA") and Benchmark.find(name).on_disk):
        pytest.skip(f"RECARENA_DATA does not hold {name}")
    results = project.run(benchmark=name, dataset=None, models=models)
    return results.leaderboard[results.manifest.metrics].to_numpy()


@pytest.mark.libraries
def test_ncf_matches_published_scores(project):
    ease = {"model": "lenskit.ease", "params": {"regularization": 1320}}
    scores = run_shipped_benchmark(project, "ncf-ml-1m", ["native.popular", ease])
    np.testing.assert_allclose(scores, [[0.7192, 0.4494], [0.4533, 0.2542]], atol=0.003)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "k"), [("gowalla", 20), ("amazon-beauty", 10)])
def test_popularity_matches_reference_implementation(project, name, k):
    (scores,) = run_shipped_benchmark(project, name, ["native.popular"])

    def read_histories(file):
        lines = map(str.split, Benchmark.find(name).locate_file(file).read_text().splitlines())
        return {user: items for user, *items in lines}

    if name == "gowalla":
        trained = seen = read_histories("train.txt")
        test = read_histories("test.txt")
    else:
        slices = (slice(-2), slice(-1), slice(-1, None))
        trained, seen, test = (
            {u: history[s] for u, history in read_histories("Beauty.txt").items()} for s in slices
        )
    items, counts = np.unique(np.concatenate([*trained.values()]), return_counts=True)
    popular = items[np.argsort(-counts)][:1000].tolist()
    gains = 1 / np.log2(np.arange(k) + 2)
    values = []
    for user, test_items in test.items():
        seen_items = set(seen[user])
        hits = np.isin(
            [*islice((item for item in popular if item not in seen_items), k)], test_items
        )
        values.append((hits.sum() / len(test_items), hits @ gains / gains[: len(test_items)].sum()))
    np.testing.assert_allclose(scores, np.mean(values, axis=0), atol=3e-4)  # ties may differ
