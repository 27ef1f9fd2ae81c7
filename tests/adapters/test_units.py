"""No built-in model's results depend on the unit of the ratings or of the counts."""

from dataclasses import replace

import numpy as np
import pytest

import recarena
from builtin_models import ADAPTERS, FAST_PARAMS, build_model_case
from matrices import build_train
from recarena_adapters import Adapter, Weight
from support import generate_ratings

ROWS = generate_ratings(users=120, items=80).drop(columns="time")
TEST = ROWS.sample(frac=0.2, random_state=0)
TRAIN = ROWS.drop(TEST.index)

parametrize_rating_models = pytest.mark.parametrize(
    "name",
    [build_model_case(name) for name, cls in ADAPTERS.items() if cls.learns_from == "ratings"],
)


def predict_stars(name, factor=1, shift=0):
    """Fit to factor * stars + shift, and convert the predictions back to stars."""
    scale = (factor + shift, 5 * factor + shift)
    data = recarena.load(TRAIN.assign(rating=factor * TRAIN["rating"] + shift), scale=scale)
    with recarena.model(name, **FAST_PARAMS.get(name, {})).fit(data) as model:
        return (model.predict(TEST["user"], TEST["item"]) - shift) / factor


@pytest.mark.slow
@parametrize_rating_models
def test_predictions_scale_with_ratings(name):
    expected = predict_stars(name)
    for factor in (0.2, 2, 20):
        np.testing.assert_allclose(predict_stars(name, factor), expected, atol=0.03)


@pytest.mark.slow
@parametrize_rating_models
def test_rmse_is_independent_of_rating_scale(name):
    def compute_rmse(low, high):
        factor = (high - low) / 4
        errors = predict_stars(name, factor, low - factor) - TEST["rating"]
        return np.sqrt(np.mean(errors**2))

    scales = [(0, 100), (0, 1), (1, 10), (80, 100)]
    if name != "surprise.nmf":  # NMF cannot predict negative ratings
        scales.append((-10, 10))
    assert max(compute_rmse(*scale) for scale in scales) < 1.1 * compute_rmse(1, 5)


def test_user_adapter_receives_unscaled_ratings():
    class Highest(Adapter):
        learns_from = "ratings"

        def fit(self, train):
            self._scores = np.full(train.n_items, train.ratings.max())

        def score(self, users):
            return np.tile(self._scores, (len(users), 1))

    model = recarena.model(Highest).fit(TRAIN.assign(rating=20 * TRAIN["rating"]))
    assert model.predict("u0", "i0") == [100]


@pytest.mark.parametrize(
    ("name", "params"),
    [
        build_model_case(name, {key: weight})
        for name, cls in ADAPTERS.items()
        for key, parameter in cls.parameters.items()
        if parameter.annotation == Weight
        for weight in ("log", "raw")
    ],
    ids=str,
)
@pytest.mark.slow
def test_scores_are_independent_of_count_unit(name, params):
    counts = np.random.default_rng(0).geometric(0.4, len(TRAIN))
    items = TRAIN[["item"]].drop_duplicates().assign(genre=lambda t: t["item"].str[-1] + "th")

    def compute_scores(factor):
        rows = TRAIN[["user", "item"]].assign(count=factor * counts, time=1.6e9 + TRAIN.index)
        with recarena.model(name, **FAST_PARAMS.get(name, {}) | params).fit(
            recarena.load(rows, items=items)
        ) as model:
            return model.recommend(TEST["user"].unique())["score"]

    expected = compute_scores(1)
    for factor in (0.001, 1000):
        np.testing.assert_allclose(compute_scores(factor), expected, atol=0.1 * expected.max())


@pytest.mark.parametrize("counts", [[1] * 90 + [500] * 10, [1] * 15 + [6] * 85, [1e-9] + [1] * 99])
def test_weights_use_unscaled_counts_when_unit_is_one(counts):
    train = replace(build_train(np.ones((10, 10))), counts=np.float32(counts))
    np.testing.assert_array_equal(train.weights("raw"), train.counts)
    np.testing.assert_array_equal(train.weights("log"), np.log2(1 + train.counts))
