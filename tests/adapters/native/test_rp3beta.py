import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

from matrices import build_train, draw_sparse_mask, fit_and_score
from recarena_adapters._numerics.sparse import multiply_and_prune, score_product
from recarena_adapters.arrays import as_dense
from recarena_adapters.native.rp3beta import RP3Beta

fast_settings = settings(derandomize=True, deadline=None, max_examples=60)
masks = st.builds(
    draw_sparse_mask,
    shape=st.tuples(st.integers(1, 60), st.integers(1, 60)),
    density=st.sampled_from([0, 0.03, 0.4]),
    seed=st.integers(0, 99),
)


def prune_rows(matrix, neighbour_count):
    """Keep each row's `neighbour_count` largest off-diagonal entries; the lower id wins a tie."""
    matrix = matrix * (1 - np.eye(len(matrix)))
    ranks = np.argsort(np.argsort(-matrix, axis=1, kind="stable"), axis=1)
    return matrix * (ranks < neighbour_count)


@fast_settings
@given(masks, st.integers(1, 70))
def test_pruned_product_matches_stable_top_k(seen, neighbour_count):
    positives = csr_matrix(seen.astype(np.float32))
    actual = multiply_and_prune(positives.T.tocsr(), positives, neighbour_count).toarray()
    np.testing.assert_array_equal(actual, prune_rows(seen.T.astype(int) @ seen, neighbour_count))


@fast_settings
@given(masks, st.floats(0, 1.5), st.floats(0, 1))
def test_scores_match_three_step_walk(seen, alpha, beta):
    user_to_item = seen / seen.sum(axis=1, keepdims=True) ** alpha
    item_to_user = seen.T / seen.T.sum(axis=1, keepdims=True) ** alpha
    expected = user_to_item @ prune_rows(
        item_to_user @ user_to_item / seen.sum(axis=0) ** beta, np.inf
    )
    scores = fit_and_score(RP3Beta(alpha=alpha, beta=beta), build_train(seen))
    np.testing.assert_allclose(scores, np.where(expected > 0, expected, np.nan), rtol=1e-4)


def test_scores_match_weighted_walk_pruned_after_discount():
    seen = draw_sparse_mask((40, 25), 0.4)
    counts = np.random.default_rng(1).uniform(1, 9, seen.shape) * seen
    user_to_item, item_to_user = (
        steps / steps.sum(axis=1, keepdims=True) for steps in (counts, counts.T)
    )
    expected = user_to_item @ prune_rows(item_to_user @ user_to_item / seen.sum(axis=0), 4)
    model = RP3Beta(alpha=1, beta=1, neighbours=4, weight="raw")
    scores = fit_and_score(model, build_train(seen, counts=counts))
    np.testing.assert_allclose(np.nan_to_num(scores), expected, rtol=1e-4)


@fast_settings
@given(masks, st.integers(0, 99))
def test_score_product_is_nan_where_entries_cancel(mask, seed):
    values = mask * np.random.default_rng(seed).choice([-1.0, 1.0], mask.shape)
    left = csr_matrix(values)
    expected = values @ values.T
    actual = as_dense(score_product(left, left.T.tocsr()))
    np.testing.assert_array_equal(actual, np.where(expected == 0, np.nan, expected))
