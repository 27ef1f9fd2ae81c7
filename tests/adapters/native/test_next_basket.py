"""Each model's scores against its definition, written out in loops."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import recarena
from matrices import build_train, draw_sparse_mask
from recarena_adapters import Size
from recarena_adapters.native.next_basket import TIFUKNN

USER_COUNT = 12
ITEM_COUNT = 9


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.integers([USER_COUNT, ITEM_COUNT, 25], size=(300, 3)), columns=["user", "item", "day"]
    )
    frame["event"] = rng.choice(["view", "purchase"], len(frame))
    return frame.assign(timestamp=1.6e9 + frame.pop("day") * 86_400)


def list_baskets(log, user):
    """Return the baskets of `user` as item masks, the latest first."""
    purchases = log[(log["user"] == user) & (log["event"] == "purchase")]
    groups = purchases.groupby("timestamp")
    return [np.isin(range(ITEM_COUNT), basket["item"]) for _, basket in groups][::-1]


def fit_scores(name, log, **params):
    with recarena.model(name, **params).fit(log) as model:
        lists = model.recommend(range(USER_COUNT), k=ITEM_COUNT, exclude_seen=False)
    return lists.pivot(index="user", columns="item", values="score").fillna(0).to_numpy()


def test_buy_again_matches_formula(log):
    purchases = log[log["event"] == "purchase"].drop_duplicates()
    recent = purchases[purchases["timestamp"] >= purchases["timestamp"].quantile(0.9, "lower")]
    sales = np.bincount(recent["item"], minlength=ITEM_COUNT)
    frequencies = [
        sum(0.8**n * b for n, b in enumerate(list_baskets(log, user))) for user in range(USER_COUNT)
    ]
    expected = np.array(frequencies) + 0.3 * sales / sales.max()
    np.testing.assert_allclose(
        fit_scores("native.buy_again", log, decay=0.8, fill=0.3), expected, 1e-5
    )


def test_tifu_knn_matches_formula(log):
    vectors = np.zeros((USER_COUNT, ITEM_COUNT))
    for user in range(USER_COUNT):
        baskets = list_baskets(log, user)
        n_groups = min(len(baskets), 3)
        for group in range(n_groups):
            group_baskets = [
                b for age, b in enumerate(baskets) if age * n_groups // len(baskets) == group
            ]
            mean = np.mean([0.9**n * basket for n, basket in enumerate(group_baskets)], axis=0)
            vectors[user] += 0.7**group * mean / n_groups
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    expected = 0.6 * vectors + 0.4 * vectors[distances.argsort(axis=1)[:, 1:5]].mean(axis=1)
    actual = fit_scores("native.tifu_knn", log, neighbours=4, alpha=0.6, groups=3)
    np.testing.assert_allclose(actual, expected, 1e-5)


def test_ordered_rows_do_not_change_baskets(log):
    ordered = recarena.load(log, ordered=True)
    np.testing.assert_allclose(
        fit_scores("native.buy_again", ordered), fit_scores("native.buy_again", log)
    )


def test_tifu_knn_scores_many_users_within_memory_estimate():
    model = TIFUKNN(neighbours=2)
    users = np.arange(3000)
    model.fit(build_train(draw_sparse_mask((len(users), 50), 0.02)))
    tracemalloc.start()
    assert model.score(users).shape == (3000, 50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * model.memory_needed(Size(len(users), 50, 0))
