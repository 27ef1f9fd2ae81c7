"""xLearn's binary task, which learns from positives and sampled negatives."""

import json

import numpy as np
import pytest

import recarena
from matrices import build_train, draw_sparse_mask
from recarena_adapters.libraries.common import build_labelled_pairs
from support import generate_ratings


def test_negatives_are_uniform_over_unseen_warm_items():
    seen = np.pad(draw_sparse_mask((4, 12), 0.3), ((0, 0), (1, 1)))  # two cold items
    pairs, labels = build_labelled_pairs(build_train(seen), 600, np.random.default_rng(0))
    positives, negatives = counts = np.zeros((2, *seen.shape))
    np.add.at(counts, (1 - labels.astype(int), pairs.users, pairs.items), 1)
    unseen = ~seen & seen.any(axis=0)
    expected = (unseen * seen.sum(axis=1, keepdims=True) * 600 / 12)[unseen]
    np.testing.assert_array_equal(positives, seen)
    np.testing.assert_array_equal(negatives > 0, unseen)
    assert (np.abs(negatives[unseen] - expected) < 4 * np.sqrt(expected)).all()


@pytest.mark.libraries
@pytest.mark.parametrize("name", ["xlearn.fm", "xlearn.ffm"])
def test_binary_task_recommends_items_of_user_group(name):
    rows = generate_ratings(users=200, items=100).query("rating >= 4")[["user", "item"]]
    with recarena.model(name).fit(rows) as model:
        recommendations = model.recommend(rows["user"].unique(), k=5)
    users, items = (recommendations[column].str[1:].astype(int) for column in ("user", "item"))
    assert np.mean(users % 2 == items % 2) > 0.95


@pytest.mark.libraries
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "key", "for_top_k", "for_ratings"),
    [
        ("xlearn.fm", "task", "binary", "reg"),
        ("lenskit.item_knn", "feedback", "implicit", "explicit"),
    ],
)
def test_metric_selects_training_objective(project, name, key, for_top_k, for_ratings):
    for metric, expected in (("ndcg@10", for_top_k), ("rmse", for_ratings)):
        leaderboard = project.run(models=[name], metrics=[metric]).leaderboard
        (params,) = json.loads(leaderboard.set_index("model").loc[name, "params"])
        assert params[key] == expected
