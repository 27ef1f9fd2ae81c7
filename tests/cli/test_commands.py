import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from recarena import InputError, Results
from recarena.cli import app
from recarena.data.builtin.datasets import BUILT_IN as DATASETS
from recarena_adapters.registry import BUILT_IN as MODELS
from support import format_score_tables


def invoke_cli(*arguments):
    """Run a command in this process, and return its output. An `InputError` propagates."""
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.libraries
def test_quickstart_ranks_all_five_libraries_on_real_data(project):
    # Untuned, since its searches take 13 CPU-minutes.
    experiment = (Path(__file__).parents[2] / "experiments/quickstart.yaml").read_text()
    project.write_file("quickstart.yaml", f"{experiment}tune: false\n")
    output = project.run_cli("run", "quickstart.yaml").stdout
    assert max(map(len, output.splitlines())) <= 80
    leaderboard = Results.read("results/quickstart").leaderboard.set_index("model")
    assert set(leaderboard["status"]) == {"ok"}
    assert set(leaderboard["library"]) == {
        "surprise",
        "implicit",
        "lightfm",
        "xlearn",
        "lenskit",
        "native",
    }
    assert leaderboard["ndcg@10"]["lightfm.warp"] > 1.3 * leaderboard["ndcg@10"]["native.popular"]
    assert Path("reports/quickstart/index.html").is_file()


def test_cli_import_loads_no_heavy_library():
    script = "import sys, recarena.cli; assert not {'numpy', 'pandas', 'rich'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_models_lists_every_built_in_model():
    output = invoke_cli("models")
    assert all(name in output for name in MODELS)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("lightfm.warp", "* LightFM's is 1"), ("implicit", "factors: int = 100; searched from")],
)
def test_models_shows_parameters_of_model_or_library(name, expected):
    assert expected in invoke_cli("models", name)


def test_datasets_lists_licence_details_of_every_dataset():
    output = invoke_cli("datasets")
    assert output.count("Terms:") == output.count("Cite:") == len(DATASETS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "quikstart"], "did you mean 'quickstart'"),
        (["run", "ratings.csv"], "recarena compare"),
        (["run", "quickstart", "quickstart"], "two experiments"),
        (["run", "trial.yaml", "--out", "ratings.csv"], "cannot write"),
        (["inspect", "rating.csv"], "did you mean 'ratings.csv'"),
        (["inspect", "ratings.csv", "--scale", "five"], "--scale"),
        (["compare", "ratings.csv", "--models", "implicit.alz"], "did you mean 'implicit.als'"),
        (["verify", "."], "manifest.json cannot be read"),
        (["adapter", "new", "../up"], "cannot name an adapter"),
    ],
)
@pytest.mark.slow
def test_bad_input_exits_2_with_message(project, arguments, message):
    project.write_experiment()
    assert message in project.run_cli(*arguments, status=2).stderr


def test_inspect_applies_data_flags(project):
    project.write_file("odd.txt", "4;x;p\n-2;x;q\n1;y;q\n3;y;q\n")
    flags = ["--user", 2, "--item", 1, "--rating", 0, "--scale=-5,5", "--no-header", "--json"]
    summary = json.loads(invoke_cli("inspect", "odd.txt", *flags))
    counts = [
        summary[key] for key in ("rows", "users", "items", "interactions", "ratings", "scale")
    ]
    assert counts == [4, 2, 2, 3, 3, [-5, 5]]
    assert summary["mean_rating"] == pytest.approx(4 / 3)


@pytest.mark.libraries
def test_compare_saves_reproducible_experiment(project):
    output = project.run_cli(
        "compare", "ratings.csv", "--items", "items.csv", "--out", "o", "--trials", 2
    ).stdout
    assert "user is 'user'" in output
    first = Results.read("o/results/ratings")
    assert first.manifest.experiment["split"]["method"] == "temporal"
    assert {"native.popular", "native.random", "native.bias"} < set(first.leaderboard["model"])
    assert set(first.leaderboard["status"]) == {"ok"}
    project.run_cli("run", project.directory / "o/ratings.yaml", "--out", "again")
    assert format_score_tables(Results.read("again/results/ratings")) == format_score_tables(first)


@pytest.mark.slow
def test_compare_preserves_edited_experiment(project):
    project.ratings[["user", "item"]].to_csv("clicks.csv", index=False)
    project.write_file("clicks.yaml", "# mine")
    for _ in range(2):
        output = invoke_cli("compare", "clicks.csv", "--models", "native.pure_svd", "--trials", 0)
    assert Path("clicks.yaml").read_text() == "# mine"
    assert sorted(path.name for path in Path().glob("*.yaml")) == ["clicks-2.yaml", "clicks.yaml"]
    assert "results/clicks-2" in output


@pytest.mark.slow
def test_compare_describes_untuned_run_without_ratings(project):
    project.ratings[["user", "item"]].to_csv("clicks.csv", index=False)
    output = invoke_cli("compare", "clicks.csv", "--models", "native.pure_svd", "--trials", 0)
    assert "untuned" in output
    assert "rmse" not in output


def test_compare_rejects_insufficient_data(project):
    pd.DataFrame({"user": range(200), "item": [1, 2] * 100}).to_csv("once.csv", index=False)
    with pytest.raises(InputError, match="0 of its 200 users"):
        invoke_cli("compare", "once.csv")


@pytest.mark.slow
def test_new_adapter_passes_generated_test(project):
    invoke_cli("adapter", "new", "my-model")
    subprocess.run([sys.executable, "-m", "pytest", "-q", "test_my_model.py"], check=True)


def test_adapter_new_refuses_to_overwrite(project):
    invoke_cli("adapter", "new", "my-model")
    with pytest.raises(InputError, match="overwritten"):
        invoke_cli("adapter", "new", "MyModel")


@pytest.mark.slow
def test_new_adapter_is_tunable(project):
    invoke_cli("adapter", "new", "my-model")
    leaderboard = project.run(models=["./my_model.py:MyModel"], tune={"trials": 3}).leaderboard
    assert leaderboard.loc[0, ["model", "trials", "beats_baseline"]].tolist() == [
        "MyModel",
        3,
        True,
    ]


@pytest.mark.slow
def test_adapter_check_explains_failure(project):
    invoke_cli("adapter", "new", "mine")
    project.run_cli("adapter", "check", "./mine.py:Mine", "--param", "damping=0.2")
    project.write_file("mine.py", Path("mine.py").read_text().replace("return ", "return -"))
    output = project.run_cli("adapter", "check", "./mine.py:Mine", status=1).stdout
    assert "higher must mean better" in " ".join(output.split())


@pytest.mark.libraries
def test_entry_point_adapter_runs_in_isolated_environment(project, monkeypatch):
    site = project.directory / "site"
    for directory_name in ("plug", "plug-1.dist-info"):
        (site / directory_name).mkdir(parents=True)
    project.write_file("site/plug-1.dist-info/METADATA", "Name: plug\nVersion: 1")
    project.write_file(
        "site/plug-1.dist-info/entry_points.txt", "[recarena.adapters]\nplug.in = plug.deep:In"
    )
    project.write_file("site/plug/__init__.py", "")
    project.write_file("site/neighbour.py", "")
    project.write_file(
        "site/plug/deep.py",
        """
        from importlib.util import find_spec
        from recarena_adapters.native.baselines import Popular

        class In(Popular):
            requires = ("implicit==0.7.3",)

            def fit(self, train):
                assert find_spec("implicit")
                assert not any(map(find_spec, ["neighbour", "recarena", "pandas"]))
                super().fit(train)
        """,
    )
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    project.write_experiment(models=["plug.in"])
    assert "1  plug.in" in project.run_cli("run", "trial.yaml").stdout
