import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

from recarena_adapters import Pairs
from recarena_adapters._numerics.neighbours import Neighbourhoods


def compute_reference_score(similarities, seen, values, k, min_k, average):
    """Score one x with one y. `seen` and `values` have an entry for every x, for that y."""
    candidates = [x for x in np.flatnonzero(seen) if similarities[x] > 0]
    nearest = sorted(candidates, key=lambda x: -similarities[x])[:k]
    if len(nearest) < min_k:
        return np.nan
    weights = similarities[nearest]
    return np.average(values[nearest], weights=weights) if average else weights.sum()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    shape=st.sampled_from([(1, 1), (5, 9), (9, 5), (140, 4), (4, 140)]),
    k=st.integers(1, 6),
    min_k=st.integers(1, 3),
    user_based=st.booleans(),
    average=st.booleans(),
    seed=st.integers(0, 999),
)
def test_scores_and_predictions_follow_the_definition(shape, k, min_k, user_based, average, seed):
    rng = np.random.default_rng(seed)
    seen = rng.random(shape) < 0.6
    values = rng.integers(-2, 3, shape).astype(float)
    n_x = shape[0 if user_based else 1]
    similarities = rng.choice([np.nan, -1, 0, 0.25, 0.5, 1], (n_x, n_x))  # full of ties
    matrix = csr_matrix((values[seen], np.nonzero(seen)), shape=shape)
    model = Neighbourhoods(similarities, matrix, user_based, k, min_k, average=average)

    by_y = list(
        zip(seen.T, values.T, strict=True) if user_based else zip(seen, values, strict=True)
    )
    expected = np.array(
        [[compute_reference_score(x, *y, k, min_k, average) for y in by_y] for x in similarities]
    )
    expected = expected if user_based else expected.T

    users = rng.permutation(shape[0])
    np.testing.assert_allclose(model.score(users), expected[users], atol=1e-12)
    pairs = Pairs(*(rng.integers(count, size=600) for count in shape))
    np.testing.assert_allclose(model.predict(pairs), expected[pairs.users, pairs.items], atol=1e-12)
