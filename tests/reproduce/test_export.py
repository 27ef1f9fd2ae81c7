import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytrec_eval

from recarena import InputError
from support import Project

KEYS = {"split": {"method": "kfold", "folds": 2}, "metrics": ["ndcg@10", "rmse"]}
PRECOMPUTED = {"outputs": "precomputed"}


@pytest.fixture(scope="module")
def exported_project(tmp_path_factory):
    """Run and export once. `precomputed/` copies native.bias's outputs, as if from another tool."""
    project = Project(tmp_path_factory.mktemp("exported"))
    with chdir(project.directory):
        results = project.run(**KEYS)
        project.run_cli("export", results.folder, "--to", "out", "--format", "trec")
        for fold in ("fold-0", "fold-1"):
            shutil.copytree(f"out/{fold}/native.bias", f"precomputed/{fold}")
    return project.directory, results


@pytest.fixture
def exported(project, exported_project):
    """Copy the exported files into `project`, and return their results."""
    directory, results = exported_project
    for name in ("out", "precomputed"):
        shutil.copytree(directory / name, name)
    return results


def test_exported_files_reproduce_leaderboard_scores(project, exported):
    scores = exported.metrics.query("model == 'native.bias' and fold == 1").set_index("metric")
    directory = Path("out/fold-1")
    train, test = (pd.read_csv(directory / name) for name in ("train.csv", "test.csv"))
    assert list(test) == ["user", "item", "rating"]
    assert len(pd.concat([train, test]).merge(project.ratings)) == len(project.ratings)
    joined = test.merge(pd.read_csv(directory / "native.bias/predictions.csv"))
    rmse = np.sqrt(((joined["rating"] - joined["prediction"]) ** 2).mean())
    assert rmse == pytest.approx(scores["value"]["rmse"], abs=1e-9)
    assert pd.read_csv(directory / "native.bias/recommendations.csv").merge(train).empty
    qrels = pytrec_eval.parse_qrel((directory / "qrels.txt").read_text().splitlines())
    run = pytrec_eval.parse_run((directory / "native.bias/run.txt").read_text().splitlines())
    by_user = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10"}).evaluate(run)
    ndcg = np.mean([user["ndcg_cut_10"] for user in by_user.values()])
    assert ndcg == pytest.approx(scores["value"]["ndcg@10"], abs=1e-9)


@pytest.mark.slow
def test_precomputed_model_scores_match_original_model(project, exported):
    leaderboard = project.run(models=["native.bias", PRECOMPUTED], **KEYS).leaderboard.set_index(
        "model"
    )
    columns = ["ndcg@10", "rmse", "rmse_low"]
    assert leaderboard.loc["precomputed", columns].tolist() == pytest.approx(
        leaderboard.loc["native.bias", columns].tolist()
    )
    project.run_cli("verify", "results/trial")


def append_training_row(lists):
    return pd.concat([lists, pd.read_csv("out/fold-1/train.csv")[:1].assign(rank=11)])


@pytest.mark.parametrize(
    ("stem", "corrupt", "message"),
    [
        ("recommendations", append_training_row, "is in the training rows"),
        ("recommendations", lambda rows: rows[100:], "has no list"),
        ("recommendations", lambda rows: rows[rows["rank"] < 10], "who has 9"),
        ("recommendations", lambda rows: rows.assign(item="?"), "line 2: user"),
        ("recommendations", lambda rows: rows.assign(rank=1), "duplicate rank"),
        ("predictions", lambda rows: rows[3:], "lacks 3 test pairs"),
        ("predictions", lambda rows: rows.assign(prediction=np.inf), "not a finite number"),
    ],
)
def test_invalid_output_file_is_rejected(project, exported, stem, corrupt, message):
    path = f"precomputed/fold-1/{stem}.csv"
    corrupt(pd.read_csv(path)).to_csv(path, index=False)
    with pytest.raises(InputError, match=message):
        project.run(models=[PRECOMPUTED], **KEYS)


@pytest.mark.slow
def test_formula_like_ids_survive_export(project):
    formula_ratings = project.ratings.replace(
        {"user": {"u1": "=cmd()", "u2": "-5"}, "item": {"i0": "@x"}}
    )
    formula_ratings.to_csv("ratings.csv", index=False)
    results = project.run()
    project.run_cli("export", results.folder, "--to", "csv")
    project.run_cli("export", results.folder, "--to", "exact", "--format", "parquet", "--times")
    assert {"'=cmd()", "-5"} <= set(pd.read_csv("csv/fold-0/train.csv")["user"])
    exact = pd.read_parquet("exact/fold-0/train.parquet")
    assert len(exact.astype({"time": int}).merge(formula_ratings)) == len(exact)
    shutil.copytree("csv/fold-0/native.popular", "precomputed/fold-0")
    leaderboard = project.run(models=["native.popular", PRECOMPUTED]).leaderboard
    assert leaderboard["ndcg@10"].nunique() == 1


@pytest.mark.slow
def test_export_backs_up_folds_of_another_split(project, exported):
    original = Path("out/fold-1/train.csv").read_text()
    project.run_cli("export", project.run().folder, "--to", "out")
    assert not Path("out/fold-1").exists()
    assert next(Path("out/.earlier").glob("*/fold-1/train.csv")).read_text() == original


@pytest.mark.slow
def test_export_refuses_to_overwrite_given_split(project):
    project.run()
    project.run_cli("export", "results/trial", "--to", "folds")
    split = {"method": "given", "train": "folds/fold-0/train.csv", "test": "folds/fold-0/test.csv"}
    project.run(dataset=None, split=split, seed=1)
    assert (
        "an input" in project.run_cli("export", "results/trial", "--to", "folds", status=2).stderr
    )


@pytest.mark.slow
def test_output_file_lookup_ignores_backups(project):
    keys = {"metrics": ["rmse"], "models": ["native.bias"]}
    expected = project.run(**keys).leaderboard["rmse"].item()
    project.run_cli("export", "results/trial", "--to", "folds")
    precomputed = project.directory / "precomputed/fold-0"
    precomputed.mkdir(parents=True)
    predictions = pd.read_csv("folds/fold-0/native.bias/predictions.csv")
    predictions.to_csv(precomputed / "predictions.csv", index=False)
    for name in ("predictions.bak", "predictions.1.csv"):
        predictions.assign(prediction=1).to_csv(precomputed / name, index=False)
    keys["models"] = [{"outputs": "precomputed"}]
    assert project.run(**keys).leaderboard["rmse"].item() == pytest.approx(expected)
    predictions.to_parquet(precomputed / "predictions.parquet")
    with pytest.raises(InputError, match="keep one"):
        project.run(**keys)
