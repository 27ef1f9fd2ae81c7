from dataclasses import replace

import numpy as np
import pytest

from recarena_adapters import Features
from recarena_adapters._ranking.view import build_model_view
from recarena_adapters.conformance.synthetic import MEDIUM, SyntheticData
from recarena_adapters.native.mf.attributes import (
    DUMMY_SCALE,
    N_NEGATIVES,
    REGRESSION_RIDGE,
    build_dummy_entries,
    predict_from_attributes,
)
from recarena_adapters.native.mf.contextual_mf import MAX_TABLE_SIZE, ContextualMF
from recarena_adapters.native.mf.rsvd import RSVD

DATA = SyntheticData.generate(MEDIUM)
parametrize_solvers = pytest.mark.parametrize("solver", ["sgd", "als"])


def fit_model(model, train_data):
    model.fit(build_model_view(model, train_data, 0, threads=1).train)
    return model


def compute_rmse(model, seen, mask):
    scores = fit_model(model, replace(DATA, seen=seen).train_data()).score(np.arange(len(seen)))
    return np.sqrt(np.mean((scores - DATA.ratings)[mask & ~seen] ** 2))


def build_author_features(values, n_ids):
    """Build one attribute, with `values` for the first ids and no value for the others."""
    labels = tuple(map(str, range(max(values) + 1)))
    owners = np.arange(len(values), dtype=np.int32)
    fields = np.zeros(len(labels), np.int32)
    return Features(n_ids, owners, np.int32(values), fields, labels, ("author",))


def test_missing_attribute_has_no_dummy_entries():
    features = build_author_features([0, 0, 0, 1], 5)
    owners, columns, _ = build_dummy_entries(features, np.random.default_rng(0))
    assert owners.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert columns.tolist() == [0, 1] * 4


def test_dummy_entries_are_centred():
    features = build_author_features([0, 0, 0, 1], 5)
    _, _, values = build_dummy_entries(features, np.random.default_rng(0))
    np.testing.assert_allclose(values / DUMMY_SCALE, [0.25, -0.25] * 3 + [-0.75, 0.75])


def test_dummy_entry_count_is_independent_of_value_count():
    authors = np.arange(6000) // 3
    owners, columns, values = build_dummy_entries(
        build_author_features(authors, 6000), np.random.default_rng(0)
    )
    assert np.bincount(owners).max() == 1 + N_NEGATIVES
    assert (columns == authors[owners]).sum() == 6000
    assert (values[columns != authors[owners]] < 0).all()


def test_predict_from_attributes_matches_closed_form_ridge():
    rng = np.random.default_rng(0)
    features = DATA.train_data().item_features
    targets = rng.normal(2, 1, (features.n_ids, 3))
    weights = rng.integers(0, 4, features.n_ids)
    design = np.column_stack([features.matrix().toarray(), np.ones(features.n_ids)])
    weighted = design.T * weights / weights[weights > 0].mean()
    ridge = np.diag([REGRESSION_RIDGE] * features.n_columns + [0])
    expected = design @ np.linalg.solve(weighted @ design + ridge, weighted @ targets)
    np.testing.assert_allclose(
        predict_from_attributes(features, targets, weights), expected, atol=1e-4
    )


@parametrize_solvers
def test_cold_ids_get_group_preferences(solver):
    users, items = (np.arange(count) % 5 == 0 for count in MEDIUM)
    seen = DATA.seen & ~users[:, None] & ~items
    for cold_mask in (users[:, None] & ~items, ~users[:, None] & items, users[:, None] & items):
        assert compute_rmse(ContextualMF(solver=solver), seen, cold_mask) < 0.7 * DATA.ratings.std()


def test_attributes_help_only_users_with_few_ratings():
    is_sparse_user = np.arange(MEDIUM[0])[:, None] % 4 == 0
    seen = DATA.seen & (~is_sparse_user | (DATA.seen.cumsum(axis=1) == 1))
    sparse_ratio, dense_ratio = (
        compute_rmse(ContextualMF(), seen, users) / compute_rmse(RSVD(), seen, users)
        for users in (is_sparse_user, ~is_sparse_user)
    )
    assert sparse_ratio < 0.7
    assert dense_ratio == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_random_attributes_do_not_outweigh_ratings():
    def build_random_features(n_ids, n_fields=200):
        owners, fields = np.indices((n_ids, n_fields), np.int32).reshape(2, -1)
        columns = 5 * fields + np.random.default_rng(n_ids).integers(5, size=len(fields))
        labels = ("",) * 5 * n_fields
        names = ("",) * n_fields
        return Features(n_ids, owners, columns, np.arange(n_fields).repeat(5), labels, names)

    users, items = map(build_random_features, MEDIUM)
    train_data = replace(DATA.train_data(), user_features=users, item_features=items)
    scores = fit_model(ContextualMF(), train_data).score(np.arange(MEDIUM[0]))
    assert (scores - DATA.ratings)[~DATA.seen].std() < 0.45 * DATA.ratings.std()


def test_scores_match_rsvd_without_features():
    users, items = (Features(count) for count in MEDIUM)
    train_data = replace(DATA.train_data(), user_features=users, item_features=items)
    all_users = np.arange(MEDIUM[0])
    actual, expected = (
        fit_model(model_class(ridge=3), train_data).score(all_users)
        for model_class in (ContextualMF, RSVD)
    )
    np.testing.assert_allclose(actual, expected, atol=0.02)


@parametrize_solvers
def test_table_shows_true_preferences_in_rating_points(solver):
    (table,) = fit_model(ContextualMF(solver=solver), DATA.train_data()).tables().values()
    assert table.rows[:3] == ["club=north", "club=south", "hobby=red"]
    assert table.columns[:3] == ["genre=north", "genre=south", "tag=red"]
    same_group = DATA.user_groups[:, None] == DATA.item_groups
    preference = DATA.ratings[same_group].mean() - DATA.ratings.mean()
    np.testing.assert_allclose(
        table.values[:2, :2], [[preference, -preference], [-preference, preference]], rtol=0.2
    )
    assert np.abs(table.values[2:, 2:]).max() < 0.1


def test_table_keeps_most_rated_values():
    authors = np.minimum(np.arange(MEDIUM[1]) // 2, 60)
    train_data = replace(DATA.train_data(), item_features=build_author_features(authors, MEDIUM[1]))
    (table,) = fit_model(ContextualMF(), train_data).tables().values()
    assert table.values.shape == (5, MAX_TABLE_SIZE)
    assert table.columns[-1] == "author=60"
