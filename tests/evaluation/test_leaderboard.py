import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena import InputError, Results
from recarena.report.render.terminal import format_leaderboard
from recarena.reproduce.export import export
from recarena.reproduce.load_run import load_run
from support import format_score_tables, generate_ratings

ALS = {"model": "implicit.als", "params": {"factors": 2, "regularization": 3}}


@pytest.mark.libraries
def test_leaderboard_marks_significance_groups(project):
    results = project.run(models=["native.random", ALS | {"name": "twin"}, ALS, "native.popular"])
    board = results.leaderboard
    assert board["model"].tolist() == ["implicit.als", "twin", "native.popular", "native.random"]
    assert board["ties_leader"].tolist() == [True, True, False, False]
    assert board["beats_baseline"].tolist() == [True, True, pd.NA, False]
    assert (board["ndcg@10_low"] < board["ndcg@10"]).all()
    assert (board["ndcg@10"] < board["ndcg@10_high"]).all()
    assert len(results.comparisons.query("metric == 'ndcg@10'")) == 6
    assert results.overlap.iloc[0].tolist() == ["implicit.als", "twin", 10, 1]
    lines = format_leaderboard(results).splitlines()
    starts = ("1= implicit.als ", "1= twin ", "3  native.popular ", "4  native.random † ")
    assert [
        line[: len(start)] for start in starts for line in lines if line.startswith(start)
    ] == list(starts)


@pytest.mark.libraries
def test_scores_are_independent_of_other_models(project):
    single = project.run(models=["native.random"]).leaderboard
    multiple = project.run(models=["native.random", ALS, "native.bias"], fresh=True).leaderboard
    columns = ["ndcg@10", "ndcg@10_low", "ndcg@10_high"]
    np.testing.assert_allclose(multiple[columns][-1:], single[columns], rtol=1e-6)


@pytest.mark.libraries
def test_unlisted_baseline_is_compared(project):
    assert project.run(models=["native.random"]).leaderboard["beats_baseline"].tolist() == [False]


def test_scores_are_independent_of_row_order(project):
    project.ratings.sample(frac=1, random_state=1).to_parquet("shuffled.parquet")
    keys = {"models": ["native.rsvd", "native.random"], "fresh": True}
    assert format_score_tables(project.run(**keys)) == format_score_tables(
        project.run(dataset="shuffled.parquet", **keys)
    )


def test_leaderboard_value_is_mean_over_fits(project):
    keys = {"models": ["native.random", "native.popular"], "metrics": ["hit@3"]}
    keys["split"] = {"method": "kfold", "folds": 2}
    one_seed, two_seeds = (project.run(seeds=seeds, **keys) for seeds in (1, 2))
    means = two_seeds.metrics.groupby("model", sort=False)["value"].mean()
    np.testing.assert_allclose(means, two_seeds.leaderboard["hit@3"])
    assert one_seed.leaderboard["hit@3"][0] == pytest.approx(two_seeds.leaderboard["hit@3"][0])
    assert one_seed.leaderboard["hit@3"][1] != pytest.approx(two_seeds.leaderboard["hit@3"][1])


@pytest.mark.libraries
def test_cold_items_split_favours_feature_models(project):
    models = [{"model": "lightfm.warp", "params": {"features": True}}, ALS, "native.random"]
    data = {"path": "ratings.csv", "items": "items.csv"}
    board = project.run(dataset=data, split="cold_items", models=models).leaderboard
    assert board["model"][0] == "lightfm.warp"
    assert board.set_index("model")["fallback_lists"].to_dict() == {
        "lightfm.warp": 0,
        "implicit.als": 1,
        "native.random": 0,
    }


def test_slices_partition_test_rows(project):
    data = {"path": "ratings.csv", "users": "users.csv"}
    results = project.run(dataset=data, slices=["club"], models=["native.bias"], metrics=["rmse"])
    slices = results.slices
    assert set(slices.query("dimension == 'club'")["slice"]) == {"odd", "even"}
    for _, dimension_slices in slices.groupby("dimension"):
        assert dimension_slices["rows"].sum() == results.manifest.folds[0].test_rows
        pooled = np.sqrt(
            np.average(dimension_slices["value"] ** 2, weights=dimension_slices["rows"])
        )
        assert pooled == pytest.approx(results.leaderboard["rmse"][0])


def test_many_metrics_fit_in_80_columns(project):
    metrics = ["rmse", "auc", *(f"{m}@10" for m in ("ndcg", "recall", "precision", "map", "gini"))]
    results = project.run(metrics=[*metrics, "coverage@10", "long_tail@10", "novelty@10"])
    text = format_leaderboard(results)
    assert max(map(len, text.splitlines())) <= 80
    assert all(metric in text for metric in results.manifest.metrics)
    assert results.leaderboard["gini@10_low"].isna().all()
    assert "gini@10" not in set(results.comparisons["metric"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"dataset": "clicks.csv", "metrics": ["ndcg@5", "rmse"]}, "rmse needs ratings"),
        ({"relevant": 6}, "no test rating reaches 6"),
        ({"metrics": ["diversity@5"]}, "needs item attributes"),
        ({"slices": ["age"]}, "need a table of users"),
        ({"filter": {"min_user": 500}}, "no row is left"),
        ({"split": {"method": "temporal", "date": "2040-01-01"}}, "leaves no test rows"),
        ({"limits": {"threads": 100_000}}, "cores"),
    ],
)
def test_unsupported_data_is_rejected(project, keys, message):
    project.ratings[["user", "item"]].to_csv("clicks.csv", index=False)
    with pytest.raises(InputError, match=message):
        project.run(**keys)


@pytest.mark.slow
def test_hostile_names_are_escaped_in_output_files(project):
    names = ["=1+1", "'=x", "NA", "007", "../../up", "a,b"]
    results = project.run(
        name="../out", models=[{"model": "native.bias", "name": n} for n in names]
    )
    assert results.folder.parent == project.directory / "results"
    assert sorted(results.leaderboard["model"]) == sorted(names)
    assert "\n'=1+1," in (results.folder / "leaderboard.csv").read_text()
    export(load_run(results.folder, None, print), Path("deep/er"), "csv", False, None)
    assert len(list(project.directory.rglob("predictions.csv"))) == len(names)
    assert len(list(project.directory.glob("deep/er/fold-0/*/predictions.csv"))) == len(names)


def test_newer_results_format_is_rejected(project):
    manifest = project.run().folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="upgrade recarena"):
        Results.read(manifest.parent)


def test_rows_after_temporal_cut_do_not_change_scores(project):
    prices = {"item": [f"i{n}" for n in range(200)], "price": np.arange(200) ** 2}
    pd.DataFrame(prices).to_csv("prices.csv", index=False)
    later_rows = project.ratings[:140].assign(
        item=prices["item"][60:], rating=1.0, time=1_700_000_000
    )
    keys = {"split": {"method": "temporal", "date": "2021-08-01"}, "metrics": ["ndcg@10"]}
    data = {"path": "ratings.csv", "items": "prices.csv"}
    scores = []
    for frame in (project.ratings, pd.concat([project.ratings, later_rows])):
        frame.to_csv("ratings.csv", index=False)
        results = project.run(dataset=data, models=["native.content_knn"], **keys)
        assert results.manifest.data.items == frame["item"].nunique()
        scores.append(results.leaderboard["ndcg@10"][0])
    assert scores[0] == scores[1]


@pytest.fixture(scope="module")
def damping_results(tmp_path_factory):
    """Three variants of the baseline: one overdamped, and two that differ only by rounding."""
    models = [
        {"model": "native.bias", "name": name, "params": {"item_damping": damping}}
        for name, damping in (("overdamped", 1e9), ("exact", 5), ("rounded", 5.0000001))
    ]
    experiment = {
        "dataset": generate_ratings(),
        "models": models,
        "metrics": ["mae"],
        "tune": False,
    }
    return recarena.run(experiment, out=tmp_path_factory.mktemp("damping"), report=False)


def test_rounding_difference_is_not_significant(damping_results):
    pair = damping_results.comparisons.query("model_a != 'overdamped' and model_b != 'overdamped'")
    assert pair["significant"].tolist() == [False]


def test_baseline_with_custom_params_is_not_the_baseline(damping_results):
    assert damping_results.leaderboard["beats_baseline"].tolist() == [False] * 3


@pytest.fixture(scope="module")
def blank_rating_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("blank_rating")
    frame = generate_ratings().assign(email="ann@example.org")
    frame.loc[5, "rating"] = np.nan
    path = directory / "ratings.csv"
    frame.to_csv(path, index=False)
    experiment = {"dataset": str(path), "split": "kfold", "models": "native.popular", "tune": False}
    return recarena.run(experiment, out=directory, report=False)


def test_blank_rating_does_not_change_threshold(blank_rating_results):
    assert {fold.relevant for fold in blank_rating_results.manifest.folds} == {4}


def test_blank_rating_note_names_only_the_line(blank_rating_results):
    assert any("line 7" in note for note in blank_rating_results.manifest.data.notes)
    assert "ann@" not in (blank_rating_results.folder / "manifest.json").read_text()
