"""Properties shared by PMF, regularised SVD, ALS-WR and contextual MF."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from recarena_adapters import Features
from recarena_adapters._ranking.view import build_model_view
from recarena_adapters.base import ModelError
from recarena_adapters.conformance.synthetic import MEDIUM, SyntheticData
from recarena_adapters.native.mf.als_wr import ALSWR
from recarena_adapters.native.mf.contextual_mf import ContextualMF
from recarena_adapters.native.mf.pmf import PMF
from recarena_adapters.native.mf.rsvd import RSVD

DATA = SyntheticData.generate(MEDIUM)
MODELS = {
    "rsvd": RSVD,
    "rsvd unbiased": partial(RSVD, biased=False),
    "als_wr": ALSWR,
    "als_wr as published": partial(ALSWR, biased=False, ridge=0),
    "pmf": PMF,
    "pmf logistic": partial(PMF, link="logistic"),
    "pmf constrained": partial(PMF, constrained=True),
    "contextual_mf": ContextualMF,
    "contextual_mf als": partial(ContextualMF, solver="als"),
}
parametrize_models = pytest.mark.parametrize("model_factory", MODELS.values(), ids=MODELS)


def fit_scores(model, data=DATA, transform_ratings=lambda ratings: ratings, seed=0):
    train = build_model_view(model, data.train_data(), seed, threads=1).train
    ratings = transform_ratings(train.ratings).astype(np.float32)
    model.fit(replace(train, ratings=ratings, scale=(ratings.min(), ratings.max())))
    return model.score(np.arange(train.n_users))


def compute_rmse(scores, mask=~DATA.seen):
    return np.sqrt(np.mean((scores - DATA.ratings)[mask] ** 2))


@parametrize_models
def test_fit_recovers_true_ratings(model_factory):
    assert compute_rmse(fit_scores(model_factory())) < 0.45 * DATA.ratings.std()


@parametrize_models
@pytest.mark.parametrize(("scale", "shift"), [(25, -25), (5, -15), (1e-3, 0), (1e6, 0)])
def test_scores_follow_rating_scale(model_factory, scale, shift):
    rescaled_scores = fit_scores(
        model_factory(), transform_ratings=lambda ratings: scale * ratings + shift
    )
    np.testing.assert_allclose(
        (rescaled_scores - shift) / scale, fit_scores(model_factory()), atol=0.01
    )


@parametrize_models
def test_constant_ratings_are_predicted_exactly(model_factory):
    assert (
        fit_scores(model_factory(), transform_ratings=lambda ratings: np.full_like(ratings, 3)) == 3
    ).all()


@parametrize_models
def test_fit_accepts_single_rating_without_features(model_factory):
    seen = np.zeros_like(DATA.seen)
    seen[0, 0] = True
    users, items = (Features(count) for count in seen.shape)
    train_data = replace(
        replace(DATA, seen=seen).train_data(), user_features=users, item_features=items
    )
    model = model_factory()
    model.fit(build_model_view(model, replace(train_data, scale=None), 0, threads=1).train)
    assert (model.score(np.arange(1)) == DATA.ratings[0, 0]).all()
    assert model.tables() == {}


@parametrize_models
@pytest.mark.parametrize("outlier_fraction", [0.0002, 0.002, 0.02])
def test_outliers_do_not_cause_divergence(model_factory, outlier_fraction):
    is_outlier = np.random.default_rng(0).random(DATA.seen.sum()) < outlier_fraction
    assert is_outlier.any()
    scores = fit_scores(
        model_factory(), transform_ratings=lambda ratings: np.where(is_outlier, 1000, ratings)
    )
    assert np.abs(scores).max() < 2000


@parametrize_models
def test_seed_changes_scores(model_factory):
    assert (fit_scores(model_factory(), seed=1) != fit_scores(model_factory())).any()


@pytest.mark.parametrize("model_factory", [RSVD, PMF, ContextualMF])
@pytest.mark.parametrize("rate", [1, 10])
def test_divergence_raises_model_error(model_factory, rate):
    with pytest.raises(ModelError, match="diverged"):
        fit_scores(model_factory(learning_rate=rate))


def test_logistic_link_stays_within_scale():
    scores = fit_scores(PMF(link="logistic"))
    assert 1 < scores.min() < 1.5 < 4.5 < scores.max() < 5


def test_constrained_pmf_helps_users_with_few_ratings():
    """Users mostly rate their group's items, so the set of rated items reveals the group."""
    rng = np.random.default_rng(0)
    same_group = DATA.user_groups[:, None] == DATA.item_groups
    seen = rng.random(same_group.shape) < np.where(same_group, 0.5, 0.1)
    is_sparse_user = np.arange(len(same_group)) % 4 == 0
    only_items = (rng.random(same_group.shape) * same_group).argmax(axis=1)
    seen[is_sparse_user] = only_items[is_sparse_user, None] == np.arange(same_group.shape[1])
    unconstrained_rmse, constrained_rmse = (
        compute_rmse(
            fit_scores(PMF(constrained=is_constrained), replace(DATA, seen=seen)),
            is_sparse_user[:, None] & ~seen,
        )
        for is_constrained in (False, True)
    )
    assert constrained_rmse < 0.9 * unconstrained_rmse
