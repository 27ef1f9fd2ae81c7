import numpy as np
import pytest

from matrices import build_train, draw_sparse_mask, fit_and_score
from recarena_adapters.native.pure_svd import PureSVD


@pytest.mark.parametrize("shape", [(150, 120), (110, 160), (30, 12), (3, 9), (1, 1)])
@pytest.mark.parametrize("weight", ["binary", "log"])
def test_scores_are_best_low_rank_approximation(shape, weight):
    seen = draw_sparse_mask(shape, 0.2)
    counts = np.random.default_rng(1).integers(1, 50, shape)
    counts[:, : shape[1] // 3 + 1] = 1  # enough counts of 1 to make 1 the unit of the weights
    positives = seen * (np.log2(1 + counts) if weight == "log" else 1.0)
    leading = np.linalg.eigh(positives.T @ positives).eigenvectors[:, -5:]
    scores = fit_and_score(PureSVD(factors=5, weight=weight), build_train(seen, counts=counts))
    np.testing.assert_allclose(scores, positives @ leading @ leading.T, atol=2e-3)


@pytest.mark.parametrize("size", [20, 150])
def test_user_orthogonal_to_leading_vectors_is_unscored(size):
    seen = np.pad(draw_sparse_mask((size, size), 0.3), (0, 1))
    seen[-1, -1] = True
    unscored = np.isnan(fit_and_score(PureSVD(factors=3), build_train(seen)))
    assert unscored[-1].all()
    assert not unscored[:-1].any()


@pytest.mark.parametrize("size", [20, 120])
def test_factors_above_rank_reconstruct_positives(size):
    seen = np.kron(np.eye(2), np.ones((size, size)))
    np.testing.assert_allclose(fit_and_score(PureSVD(), build_train(seen)), seen, atol=1e-4)
