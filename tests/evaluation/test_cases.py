"""Small inputs with hand-computable results, for cases that other tools have got wrong."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recarena

# Popularity falls from a to e. Each of these users has rated at least the first.
POPULARITY_ROWS = [(f"fan{n}", item, 5) for n in range(5) for item in "abcde"[: 5 - n]]


def write_given_split(train, test, **keys):
    for name, rows in (("train.csv", train), ("test.csv", test)):
        pd.DataFrame(rows, columns=["user", "item", "rating"]).to_csv(name, index=False)
    split = {"method": "given", "train": "train.csv", "test": "test.csv"}
    return {"dataset": {"scale": [1, 5]}, "split": split, "models": ["native.popular"], **keys}


def evaluate_popular(project, train, test, *metrics):
    results = project.run(**write_given_split(train, test, metrics=metrics))
    return results.leaderboard.loc[0, list(metrics)].tolist()


def test_precision_divides_by_k(project):
    assert evaluate_popular(project, POPULARITY_ROWS, [("me", "a", 5)], "precision@5") == [0.2]


def test_recall_divides_by_positive_count(project):
    assert evaluate_popular(project, POPULARITY_ROWS, [("me", "a", 5)], "recall@5") == [1]


def test_whole_catalogue_is_ranked(project):
    assert evaluate_popular(project, POPULARITY_ROWS, [("me", "e", 5)], "precision@1") == [0]


def test_training_items_are_excluded(project):
    assert evaluate_popular(
        project, [*POPULARITY_ROWS, ("me", "a", 5)], [("me", "b", 5)], "precision@1"
    ) == [1]


def test_disliked_training_items_are_excluded(project):
    assert evaluate_popular(
        project, [*POPULARITY_ROWS, ("me", "a", 1)], [("me", "b", 5)], "precision@1"
    ) == [1]


def test_average_precision_divides_by_all_positives(project):
    test = [("me", item, 5) for item in "acde"]
    assert evaluate_popular(project, POPULARITY_ROWS, test, "map@2") == [0.25]


def test_empty_list_counts_as_miss(project):
    test = [("me", "a", 5), ("fan0", "new", 5)]
    assert evaluate_popular(project, POPULARITY_ROWS, test, "ndcg@3") == [0.5]


def test_user_without_test_positive_is_excluded(project):
    test = [("me", "a", 5), ("critic", "a", 1)]
    results = project.run(**write_given_split(POPULARITY_ROWS, test, metrics=["ndcg@3"]))
    assert results.leaderboard.loc[0, "ndcg@3"] == 1
    assert results.manifest.folds[0].users_left_out == 1


def test_list_is_short_when_candidates_are_exhausted():
    rows = pd.DataFrame({"user": ["me", "me", "you"], "item": ["a", "b", "c"]})
    assert recarena.model("native.popular").fit(rows).recommend("me", k=3)["item"].tolist() == ["c"]


@pytest.fixture(scope="module")
def two_group_model():
    """ALS, fitted on even users who have even items and odd users who have odd items."""
    rows = [(u, i) for u in range(20) for i in range(16) if u % 2 == i % 2 and (u + i) % 5]
    data = pd.DataFrame(rows, columns=["user", "item"])
    return recarena.model("implicit.als", factors=2).fit(data)


@pytest.mark.libraries
def test_recommend_returns_items_of_user_group(two_group_model):
    batch = two_group_model.recommend(range(20), k=1)
    assert (batch["user"] % 2 == batch["item"] % 2).all()


@pytest.mark.libraries
def test_batch_recommend_equals_single_calls(two_group_model):
    batch = two_group_model.recommend(range(20), k=1)
    single_calls = [two_group_model.recommend(user, k=1) for user in range(20)]
    pd.testing.assert_frame_equal(batch, pd.concat(single_calls, ignore_index=True), atol=1e-5)


def test_raw_ids_are_not_used_as_indices():
    rows = [(user, item, stars) for user, stars in ((70, 5), (3, 1)) for item in (8, 9, 10)]
    model = recarena.model("native.bias").fit(
        pd.DataFrame(rows, columns=["user", "item", "rating"])
    )
    high_rater, low_rater, unknown_user = model.predict([70, 3, 0], 8)
    assert high_rater > unknown_user == 3 > low_rater


@pytest.mark.libraries
def test_diverging_model_fails_without_stopping_run(project):
    models = [{"model": "surprise.svd", "params": {"lr_all": 10}}, "native.bias"]
    board = project.run(models=models, metrics=["rmse"]).leaderboard
    assert board["status"].tolist() == ["ok", "failed"]
    assert "diverged" in board.loc[1, "reason"]
    assert np.isnan(board.loc[1, "rmse"])


@pytest.mark.slow
def test_oversized_model_is_skipped_with_memory_estimate(project):
    row_indices = np.arange(130_000)
    users = np.where(row_indices < 120_000, row_indices // 2, row_indices % 500)
    rows = {"user": users, "item": np.random.default_rng(0).integers(0, 300, len(row_indices))}
    pd.DataFrame(rows).assign(rating=1 + row_indices % 5).to_csv("wide.csv", index=False)
    keys = {"dataset": "wide.csv", "metrics": ["rmse"], "limits": {"memory_mb": 8000}}
    results = project.run(models=["surprise.knn_basic", "native.bias"], **keys)
    row = results.leaderboard.iloc[1]
    assert row["status"] == "skipped"
    train_user_count = 60_000 - 0.2**2 * 59_500  # minus users with only test rows
    gigabytes = float(re.search(r"needs about ([\d.]+) GB", row["reason"])[1])
    assert gigabytes == pytest.approx(3 * 8 * train_user_count**2 / 1e9, rel=0.01)
    assert "min_user: 3" in row["reason"]
    assert results.manifest.models[0].environment == ""  # no environment was built


def test_unknown_parameter_fails_before_fitting(project):
    with pytest.raises(recarena.InputError, match="did you mean 'k'"):
        project.run(models=["native.bias", {"model": "surprise.knn_basic", "params": {"K": 5}}])
    assert not Path("results").exists()
