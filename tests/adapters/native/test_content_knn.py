import numpy as np
import pytest

from matrices import build_train, draw_sparse_mask, fit_and_score
from recarena_adapters import Unsuited
from recarena_adapters.native.content_knn import ContentKNN

SEEN = draw_sparse_mask((12, 30), 0.15)
SEEN[:, :3] = SEEN[0] = False  # cold items, and a user with no positive
ATTRIBUTES = draw_sparse_mask((30, 8), 0.1, seed=1)
WORDS = draw_sparse_mask((30, 40), 0.02, seed=2)
ATTRIBUTES[5] = WORDS[5] = False


@pytest.mark.parametrize(
    ("words", "rarity", "normalise"), [(1, 1, 1), (0.5, 1, 0.3), (0, 2, 1), (2, 0, 0)]
)
def test_scores_sum_similarities_to_positives(words, rarity, normalise):
    indicators = np.hstack([ATTRIBUTES, WORDS])
    idf = np.log(1 + len(indicators) / indicators.sum(axis=0).clip(1)) ** rarity
    vectors = np.hstack([ATTRIBUTES, words * WORDS]) * idf
    norms = np.linalg.norm(vectors, axis=1).clip(1e-9)
    expected = SEEN @ (vectors @ vectors.T / np.outer(norms, norms) ** normalise)
    model = ContentKNN(words=words, rarity=rarity, normalise=normalise)
    scores = fit_and_score(model, build_train(SEEN, attributes=ATTRIBUTES, words=WORDS))
    np.testing.assert_allclose(scores, np.where(expected > 0, expected, np.nan), rtol=1e-5)
    assert np.isfinite(scores[:, :3]).any()


def test_words_score_like_attributes():
    from_words = fit_and_score(ContentKNN(words=1), build_train(SEEN, words=WORDS))
    from_attributes = fit_and_score(ContentKNN(), build_train(SEEN, attributes=WORDS))
    np.testing.assert_array_equal(from_words, from_attributes)


def test_fit_rejects_items_without_features():
    with pytest.raises(Unsuited, match="attributes or text"):
        ContentKNN().fit(build_train(SEEN))
