from dataclasses import replace

import numpy as np
import pytest

from matrices import build_train, draw_sparse_mask, fit_and_score
from recarena_adapters import Unsuited
from recarena_adapters.native.blend.model import Blend
from recarena_adapters.native.content_knn import ContentKNN
from recarena_adapters.native.pure_svd import PureSVD
from recarena_adapters.native.rp3beta import RP3Beta

SEEN = draw_sparse_mask((40, 30), 0.08)
ATTRIBUTES = draw_sparse_mask((30, 12), 0.05, seed=1)


def standardise_scores(scores):
    shifted = np.nan_to_num(scores - np.fmin.reduce(scores, axis=1, keepdims=True))
    return np.where(np.isnan(scores), np.nan, shifted / shifted.std(axis=1)[:, None].clip(1e-30))


def test_scores_are_weighted_average_of_standardised_members():
    train = build_train(SEEN, attributes=ATTRIBUTES)
    weights = {RP3Beta: 0.25, ContentKNN: 0.625, PureSVD: 0.125}
    terms = [
        weight * standardise_scores(fit_and_score(member(), train))
        for member, weight in weights.items()
    ]
    scores = fit_and_score(Blend(rp3beta=2, content_knn=5, pure_svd=1), train)
    np.testing.assert_allclose(scores, np.nansum(terms, axis=0), atol=1e-4)


def test_cold_ids_are_scored_only_by_content():
    attributes = np.vstack([ATTRIBUTES[:1], ATTRIBUTES])
    train = build_train(np.pad(SEEN, (1, 0)), attributes=attributes)
    rp3beta_scores = standardise_scores(fit_and_score(RP3Beta(), build_train(SEEN)))
    terms = [
        np.pad(rp3beta_scores, (1, 0), constant_values=np.nan),
        standardise_scores(fit_and_score(ContentKNN(), train)),
    ]
    expected = np.where(np.isnan(terms).all(axis=0), np.nan, np.nansum(terms, axis=0) / 2)
    scores = fit_and_score(Blend(content_knn=1), train)
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    assert np.isnan(scores[0]).all()
    assert np.nanmax(scores[:, 0]) > 0


def test_unsupported_members_are_skipped():
    expected = standardise_scores(fit_and_score(RP3Beta(), build_train(SEEN)))
    np.testing.assert_allclose(
        fit_and_score(Blend(recent=1), build_train(SEEN)), expected, atol=1e-4
    )


def test_fit_fails_if_all_members_are_skipped():
    with pytest.raises(Unsuited, match=r"content_knn: .*; recent: "):
        Blend(rp3beta=0, recent=1).fit(build_train(SEEN))


def test_all_zero_weights_are_rejected():
    with pytest.raises(ValueError, match="above 0"):
        Blend(rp3beta=0, content_knn=0)


def test_members_receive_embeddings():
    vectors = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
    train = replace(build_train(SEEN), item_vectors=vectors)
    expected = standardise_scores(fit_and_score(ContentKNN(), train))
    np.testing.assert_allclose(
        fit_and_score(Blend(rp3beta=0, content_knn=1), train), expected, atol=1e-4
    )
