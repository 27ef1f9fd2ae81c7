"""The adapters' workarounds for bugs and restrictions in their libraries."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena import ModelFailure

pytestmark = pytest.mark.libraries


def build_ratings(rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating"])


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((40, 30)) < 0.4)
    return pd.DataFrame({"user": users, "item": items, "rating": rng.integers(1, 6, len(users))})


def fit_and_predict(name, data, seed=0, **params):
    with recarena.model(name, **params).fit(data, seed=seed) as model:
        return model.predict(data["user"], data["item"])


def test_adapter_modules_import_no_heavy_dependency():
    script = """
import importlib, sys
for name in ("surprise", "implicit", "lightfm", "xlearn", "lenskit"):
    importlib.import_module(f"recarena_adapters.libraries.{name}")
print(*sorted({"numba", "scipy", "pandas"} & sys.modules.keys()), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b""


@pytest.mark.parametrize(("rating", "expected"), [(4.5, 3.5), (4.13, 3.13)])
def test_slope_one_preserves_fractional_ratings(rating, expected):
    data = build_ratings([("a", "x", rating), ("a", "y", 4), ("b", "y", 3)])
    with recarena.model("surprise.slope_one").fit(data) as model:
        assert model.predict("b", "x") == pytest.approx([expected], abs=1e-6)


def test_co_clustering_preserves_half_star_ratings(ratings):
    halved = ratings.assign(rating=ratings["rating"] / 2)
    np.testing.assert_allclose(
        2 * fit_and_predict("surprise.co_clustering", halved),
        fit_and_predict("surprise.co_clustering", ratings),
    )


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("surprise.svd", {"lr_all": 10}),
        ("surprise.knn_baseline", {"method": "sgd", "learning_rate": 10}),
        ("implicit.bpr", {"learning_rate": 1e6}),
        ("lightfm.bpr", {"learning_rate": 1e38}),
        ("xlearn.fm", {"opt": "sgd", "lr": 10}),
        ("lenskit.funk_svd", {"learning_rate": 10, "embedding_size": 4}),
    ],
)
def test_divergence_raises_model_failure(ratings, name, params):
    with pytest.raises(ModelFailure, match="diverged") as raised:
        recarena.model(name, **params).fit(ratings)
    assert raised.value.status == "failed"


def test_cosine_of_zero_ratings_reports_division_by_zero():
    data = build_ratings([("p", "x", 0), ("q", "x", 7), ("q", "y", 2)])
    with pytest.raises(ModelFailure, match=r"cosine similarity divides by zero.*msd"):
        recarena.model("surprise.knn_basic", name="cosine").fit(data)


def test_nmf_rejects_negative_ratings(ratings):
    with pytest.raises(ModelFailure, match="negative ratings"):
        recarena.model("surprise.nmf").fit(ratings.assign(rating=ratings["rating"] - 3))


@pytest.mark.parametrize("name", ["surprise.knn_means", "surprise.slope_one", "implicit.item_knn"])
def test_item_without_neighbours_is_ranked_by_fallback(name):
    data = build_ratings([("a", "x", 5), ("a", "y", 4), ("b", "y", 3), ("c", "z", 5)])
    with recarena.model(name).fit(data, relevant="all") as model:
        recommendations = model.recommend("b")
    assert list(recommendations["item"]) == ["x", "z"]
    assert list(recommendations["score"].isna()) == [False, True]


def test_lightfm_features_include_identity_features():
    popularity = [(f"{item}-fan-{n}", item, 5) for item in "xy" for n in range(10)]
    rows = [
        *popularity,
        *((user, f"like-{item}", 5) for user, item, _ in popularity),
        ("me", "like-x", 5),
    ]
    items = pd.DataFrame({"item": ["x", "y"], "genre": "drama"})
    data = recarena.load(build_ratings(rows), items=items)
    with recarena.model("lightfm.warp", features=True).fit(data) as model:
        scores = model.recommend("me").set_index("item")["score"]
    assert scores["x"] > scores["y"]


def test_xlearn_fit_depends_only_on_seed(ratings):
    first, same_seed, other_seed = (
        fit_and_predict("xlearn.fm", ratings, seed) for seed in (0, 0, 1)
    )
    assert np.array_equal(first, same_seed)
    assert np.abs(first - other_seed).max() > 0.01


def test_xlearn_fits_without_user_environment_variable():
    script = """
import pandas, recarena
rows = pandas.DataFrame({"user": [1, 1, 2, 2], "item": [1, 2, 1, 2], "rating": [5, 1, 5, 1]})
print(recarena.model("xlearn.fm").fit(rows).predict(1, [1, 2]).tolist())
"""
    variables = {k: v for k, v in os.environ.items() if k not in ("USER", "USERNAME")}
    liked, disliked = json.loads(
        subprocess.check_output([sys.executable, "-c", script], env=variables)
    )
    assert liked > 3 > disliked
