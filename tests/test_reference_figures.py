"""Scores on MovieLens 100K match those of each library called directly. Needs RECARENA_DATA."""

import pytest

from recarena.data.builtin.datasets import BUILT_IN

U1_SPLIT_KEYS = {"dataset": "movielens-100k", "split": {"method": "official", "sets": ["u1"]}}
RMSE = {
    "surprise.baseline": 0.959944,
    "surprise.svd": 0.9513,
    "surprise.svdpp": 0.9330,
    "surprise.nmf": 0.9798,
    "surprise.slope_one": 0.956719,
    "surprise.knn_baseline": 0.9418,
}
NDCG = [
    ("native.popular", {}, 0.3254),
    ("implicit.als", {}, 0.411),
    ("implicit.bpr", {}, 0.432),
    ("lightfm.warp", {"no_components": 32, "epochs": 30}, 0.526),
    ("implicit.als", {"factors": 32, "regularization": 20, "alpha": 3}, 0.557),
    ("lenskit.ease", {"regularization": 500}, 0.5652),
]
NATIVE_MAX_RMSE = {
    "native.pmf": 0.935,
    "native.rsvd": 0.925,
    "native.als_wr": 0.925,
    "native.contextual_mf": 0.915,
    "native.rbm": 0.925,
    "native.bayes_fm": 0.885,
}

pytestmark = [
    pytest.mark.libraries,
    pytest.mark.skipif(
        not BUILT_IN["movielens-100k"].on_disk, reason="RECARENA_DATA has no ml-100k"
    ),
]


def run_and_get_scores(project, metric, **keys):
    leaderboard = project.run(metrics=[metric], **U1_SPLIT_KEYS | keys).leaderboard
    return dict(zip(leaderboard["model"], leaderboard[metric], strict=True))


def test_surprise_rmse_matches_reference(project):
    assert run_and_get_scores(project, "rmse", models=list(RMSE)) == pytest.approx(RMSE, abs=0.005)


def test_ndcg_matches_reference(project):
    models = [{"model": m, "name": str(n), "params": p} for n, (m, p, _) in enumerate(NDCG)]
    expected = {str(n): ndcg for n, (_, _, ndcg) in enumerate(NDCG)}
    scores = run_and_get_scores(project, "ndcg@10", models=models, relevant="all")
    assert scores == pytest.approx(expected, abs=0.015)


def test_native_rmse_is_within_published_bounds(project):
    scores = run_and_get_scores(project, "rmse", models=list(NATIVE_MAX_RMSE))
    assert [
        name for name, max_rmse in NATIVE_MAX_RMSE.items() if not scores[name] <= max_rmse
    ] == []
    assert scores["native.contextual_mf"] < scores["native.rsvd"]


def test_item_attributes_reduce_cold_item_rmse(project):
    models = ["native.bias", "native.contextual_mf", "native.bayes_fm"]
    scores = run_and_get_scores(project, "rmse", models=models, split="cold_items")
    assert scores.pop("native.bias") - max(scores.values()) >= 0.04
