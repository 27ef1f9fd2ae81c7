from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_matrix

from recarena_adapters import Adapter, FactorAdapter, Factors, Features, ModelError, Pairs
from recarena_adapters._ranking import sampled
from recarena_adapters._ranking.query import Query
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters._ranking.topk import ROTATION
from recarena_adapters._ranking.train_data import TrainData


def build_train_data(seen, positives, catalogue):
    users, items = (ids.astype(np.int32) for ids in np.nonzero(seen))
    no_users, no_items = Features(seen.shape[0]), Features(seen.shape[1])
    ratings = np.ones(len(users), np.float32)
    return TrainData(
        users=users,
        items=items,
        ratings=ratings,
        counts=None,
        times=None,
        positives=positives[seen],
        catalogue=catalogue,
        scale=None,
        user_features=no_users,
        item_features=no_items,
        item_words=no_items,
    )


def fit_fixed_scores(scores, train_data):
    class Fixed(Adapter):
        def fit(self, train):
            users, items = train_data.mask_warm_ids("likes")
            self._scores = scores[users][:, items]

        def score(self, users):
            return self._scores[users]

    scorer = Scorer(Fixed(), train_data)
    scorer.fit()
    return scorer


@given(
    st.integers(0, 10**6),
    st.integers(1, 150),
    st.integers(1, 40),
    st.sampled_from("fd"),
    st.sampled_from([1, 0.2, 0.02]),
)
def test_ranking_matches_reference_sort(seed, n_items, k, dtype, target_fraction):
    rng = np.random.default_rng(seed)
    shape = (7, n_items)
    seen, positives = rng.random(shape) < 0.3, rng.random(shape) < 0.6
    seen[0, 0] = positives[0, 0] = True
    catalogue = rng.random(n_items) < 0.9
    scores = rng.integers(-3, 9, shape).astype(dtype)  # many ties
    scores *= np.where(rng.random(shape) < rng.random(), 10 ** rng.normal(0, 3, shape), 1)
    scores[rng.random(shape) < rng.random()] = np.nan
    train_data = build_train_data(seen, positives, catalogue)
    target_mask = rng.random(shape) < target_fraction
    targets = Pairs(*(ids.astype(np.int32) for ids in np.nonzero(target_mask)))

    lists = fit_fixed_scores(scores, train_data).recommend(Query(np.arange(7), k, targets=targets))

    train_mask = seen & positives
    scores[~train_mask.any(axis=1)] = scores[:, ~train_mask.any(axis=0)] = np.nan
    for user, row in enumerate(scores):
        order = sorted(
            np.flatnonzero(catalogue & ~seen[user]),
            key=lambda i, row=row: (
                (1, -seen[:, i].sum(), i) if np.isnan(row[i]) else (0, -row[i], i)
            ),
        )
        # Items without training rows come last, rotated by a user-specific offset.
        untrained = np.flatnonzero(catalogue & ~seen.any(axis=0))
        if len(untrained):
            order[-len(untrained) :] = np.roll(untrained, -(user * ROTATION % len(untrained)))
        assert lists.items[user].tolist() == (order + [-1] * k)[:k]
        np.testing.assert_array_equal(lists.scores[user][: len(order)], row[order][:k])
        ranks = [order.index(item) if item in order else -1 for item in range(n_items)]
        assert (
            lists.ranks[targets.users == user].tolist()
            == np.array(ranks)[target_mask[user]].tolist()
        )


@given(st.integers(0, 10**6), st.sampled_from([1, 10, 100]), st.sampled_from([300, 9000]))
def test_pruned_factor_ranking_matches_dense_ranking(seed, k, n_items):
    rng = np.random.default_rng(seed)
    shape = (9, n_items)
    # Integer values, so that every summation order gives the same scores, ties included.
    scales = np.ceil(rng.pareto(1.5, (n_items, 1))).clip(max=200)
    users = rng.integers(-2, 4, (9, 5)).astype(np.float32)
    items = (rng.integers(-2, 3, (n_items, 5)) * scales).astype(np.float32)
    seen = rng.random(shape) < 0.05
    seen[0] = True
    train_data = build_train_data(seen, np.ones(shape, bool), rng.random(n_items) < 0.9)

    class Fixed(FactorAdapter):
        def factorise(self, train):
            return Factors(users[seen.any(axis=1)], items)

    scorer = Scorer(Fixed(), train_data)
    scorer.fit()
    query_users = rng.permutation(9)
    lists = scorer.recommend(Query(query_users, k))
    expected = fit_fixed_scores(users @ items.T, train_data).recommend(Query(query_users, k))
    np.testing.assert_array_equal(lists.items, expected.items)
    np.testing.assert_array_equal(lists.scores, expected.scores)


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
@pytest.mark.parametrize("column", [3, 70, 99])
def test_infinite_score_in_any_column_raises(infinity, column):
    scores = np.tile(np.arange(100.0)[::-1], (2, 1))
    scores[1, column] = infinity
    seen = np.array([[True] * 100, [True] + [False] * 99])
    scorer = fit_fixed_scores(
        scores, build_train_data(seen, np.ones_like(seen), np.ones(100, bool))
    )
    with pytest.raises(ModelError, match="infinite"):
        scorer.recommend(Query(np.arange(2), 2))


def test_sanity_check_rejects_all_nan_scores():
    seen = np.eye(3, dtype=bool)
    scorer = fit_fixed_scores(
        np.full((3, 3), np.nan), build_train_data(seen, seen, np.ones(3, bool))
    )
    with pytest.raises(ModelError, match="NaN"):
        scorer.check_sanity()


@given(st.integers(0, 10**6), st.integers(1, 12), st.booleans())
def test_sparse_ranking_matches_dense_ranking(seed, k, exclude_seen):
    rng = np.random.default_rng(seed)
    shape = (300, 30)
    seen = rng.random(shape) < 0.3
    train_data = build_train_data(seen, seen, rng.random(30) < 0.9)
    train_data = replace(train_data, targets=rng.random(seen.sum()) < 0.5)
    scores = np.where(rng.random(shape) < 0.2, rng.integers(-2, 4, shape), np.nan)
    dense, sparse = fit_fixed_scores(scores, train_data), fit_fixed_scores(scores, train_data)

    def score(users):
        stored = ~np.isnan(block := dense.adapter.score(users))
        return coo_matrix((block[stored], np.nonzero(stored)), block.shape)

    sparse.adapter.score = score
    query = Query(np.arange(300), k, seen_items="targets" if exclude_seen else "none")
    expected, actual = (s.recommend(query) for s in (dense, sparse))
    np.testing.assert_equal(vars(actual), vars(expected))
    seen_targets = np.zeros(shape, bool)
    seen_targets[train_data.select_seen_pairs("targets")] = True
    assert (
        np.take_along_axis(seen_targets, actual.items, 1)[actual.items >= 0].any() != exclude_seen
    )


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([1, 7, 1000]))
def test_candidate_ranking_matches_catalogue_order(seed, by_factors, rows_per_sort):
    rng = np.random.default_rng(seed)
    shape = (9, 40)
    users, items = (rng.integers(-2, 3, (n, 3)).astype(np.float32) for n in shape)
    seen, positives = rng.random(shape) < 0.4, rng.random(shape) < 0.3
    seen[0], positives[0, 0] = True, True
    train_data = build_train_data(seen, positives, np.ones(40, bool))

    class Fixed(FactorAdapter):
        def factorise(self, train):
            warm_users, warm_items = train_data.mask_warm_ids("likes")
            return Factors(users[warm_users], items[warm_items])

    scorer = (
        Scorer(Fixed(), train_data) if by_factors else fit_fixed_scores(users @ items.T, train_data)
    )
    scorer.fit()
    candidate_mask = ~seen & (rng.random(shape) < 0.5)
    candidates = Pairs(*(ids.astype(np.int32) for ids in np.nonzero(candidate_mask)))
    with patch.object(sampled, "ROWS_PER_SORT", rows_per_sort):
        lists = scorer.recommend(Query(np.arange(9), 40, candidates=candidates)).items
    for user, full_list in enumerate(scorer.recommend(Query(np.arange(9), 40)).items):
        expected = [item for item in full_list if item >= 0 and candidate_mask[user, item]]
        assert lists[user][lists[user] >= 0].tolist() == expected
