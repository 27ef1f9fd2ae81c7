"""The sampler behind `bayes_fm`, against distributions that are known in closed form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse import csr_matrix

from recarena_adapters.native.bayes_fm import kernels, posterior
from recarena_adapters.native.bayes_fm.chain import Chain, EntityParams, GroupBiases
from recarena_adapters.native.bayes_fm.mean_product import MeanProduct
from recarena_adapters.native.bayes_fm.rng import BATCH_SIZE, GibbsRNG

pytestmark = pytest.mark.slow  # its kernels are slow to compile

DRAW_COUNT = 12_000


def assert_matches_posterior(draws, design, weights, targets, prior_precisions, prior_means=0):
    """Assert that `draws`, whitened by a linear regression's posterior, are standard normal."""
    precision = design.T * weights @ design + np.diag(prior_precisions)
    gradients = design.T @ (weights * targets) + prior_precisions * prior_means
    whitened = (np.array(draws) - np.linalg.solve(precision, gradients)) @ np.linalg.cholesky(
        precision
    )
    np.testing.assert_allclose(whitened.mean(axis=0), 0, atol=0.08)
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(len(gradients)), atol=0.1)


def build_random_block(rng, shape):
    return csr_matrix(np.float32(rng.uniform(0.3, 1, shape) * (rng.random(shape) < 0.6)))


def build_random_chain(rng, ratings, seen, factors):
    owners = [ids.astype(np.int32) for ids in np.nonzero(seen)]
    entities = [
        EntityParams(ids, count, [build_random_block(rng, (count, 2))], factors)
        for ids, count in zip(owners, seen.shape, strict=True)
    ]
    groups = rng.integers(3, size=seen.sum(), dtype=np.uint32)
    return Chain(ratings[seen], *entities, [GroupBiases(groups)], seed=0)


@pytest.mark.parametrize("overrelaxation", [0.0, posterior.OVERRELAXATION])
def test_chain_without_factors_samples_regression_posterior(overrelaxation):
    rng = np.random.default_rng(0)
    ratings = rng.normal(1, 1, (5, 4))
    seen = rng.random((5, 4)) < 0.8
    chain = build_random_chain(rng, ratings, seen, factors=0)
    chain.weights[:] = rng.uniform(0.1, 0.6, seen.sum())
    (group_biases,) = chain.group_biases
    group_biases.precision = 3.0
    terms = [(group_biases.values, np.eye(3)[group_biases.groups], group_biases.precision)]
    for entity in (chain.users, chain.items):
        (block,) = entity.blocks
        entity.precisions[:] = 1.5
        block.precisions[:] = 2.5
        terms += [
            (entity.offsets, np.eye(len(entity.offsets))[entity.owners], 1.5),
            (block.embeddings, block.columns.toarray()[entity.owners], 2.5),
            (entity.mean, np.ones((seen.sum(), 1)), 1),
        ]
    draws = []
    for _ in range(DRAW_COUNT):
        chain.draw_parameters(overrelaxation)
        draws.append(np.concatenate([values.ravel() for values, _, _ in terms]))
    design = np.hstack([columns for _, columns, _ in terms])
    priors = np.concatenate([np.full(values.size, prior) for values, _, prior in terms])
    assert_matches_posterior(draws, design, chain.weights, ratings[seen], priors)


@pytest.mark.parametrize("overrelaxation", [0.0, posterior.OVERRELAXATION])
def test_draw_vectors_samples_regression_posterior(overrelaxation):
    rng = np.random.default_rng(1)
    sampler = GibbsRNG(0)
    column_vectors = rng.standard_normal((9, 4), np.float32)
    ratings = rng.standard_normal(9, np.float32)
    weights = np.float32(rng.uniform(0.5, 3, 9))
    rows, column_ids = (rng.permutation(9).astype(np.uint32) for _ in range(2))
    prior_mean = np.float32([1, -1, 0.5, 0])
    precisions = np.float32([1, 2, 4, 8])
    residuals = ratings.copy()
    vectors = np.zeros((1, 4), np.float32)
    offsets = -prior_mean[None]
    draws = []
    for _ in range(DRAW_COUNT):
        kernels.draw_vectors(
            np.array([0, 9]),
            rows,
            column_ids,
            column_vectors,
            weights,
            residuals,
            vectors,
            offsets,
            precisions,
            sampler.draw_normals((1, 4)),
            overrelaxation,
        )
        draws.append(vectors[0].copy())
    design = np.column_stack([np.ones(9), column_vectors[column_ids, 1:]])
    assert_matches_posterior(draws, design, weights[rows], ratings[rows], precisions, prior_mean)


def test_draw_precision_samples_gamma_posterior():
    draws = GibbsRNG(0).draw_precision(
        np.full(DRAW_COUNT, 5.0), count=7, prior_variance=0.5, prior_strength=4
    )
    expected = stats.gamma((4 + 7) / 2, scale=2 / (4 * 0.5 + 5))
    assert stats.kstest(draws, expected.cdf).pvalue > 0.01


def test_draw_normals_is_standard_normal():
    first, second = GibbsRNG(0).draw_normals((2, BATCH_SIZE))
    assert stats.kstest(np.append(first, second), "norm").pvalue > 0.01


def test_draw_normals_batches_are_uncorrelated():
    first, second = GibbsRNG(0).draw_normals((2, BATCH_SIZE))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02


@pytest.fixture(scope="module")
def converged_chain():
    """A burnt-in chain on ratings of rank 2, where odd users have twice the noise."""
    rng = np.random.default_rng(2)
    noise_stds = np.tile([[0.4], [0.8]], (20, 1))
    ratings = rng.normal(0, 0.7, (40, 2)) @ rng.normal(0, 0.7, (2, 400))
    ratings += noise_stds * rng.standard_normal(ratings.shape)
    seen = rng.random(ratings.shape) < 0.8
    chain = build_random_chain(rng, ratings, seen, factors=4)
    posterior.run_burn_in(chain, 150)
    return chain, ratings[seen], noise_stds.ravel()


def test_chain_learns_noise_of_each_user(converged_chain):
    chain, _, noise_stds = converged_chain
    actual = (np.bincount(chain.users.owners, chain.weights) / chain.users.counts) ** -0.5
    np.testing.assert_allclose(actual, noise_stds, rtol=0.25)


def test_chain_running_sums_match_parameters(converged_chain):
    chain, ratings, _ = converged_chain
    users, items, (group_biases,) = chain.users, chain.items, chain.group_biases
    p, q = users.vectors[users.owners], items.vectors[items.owners]
    fitted = (
        p[:, 0] + q[:, 0] + (p * q)[:, 1:].sum(axis=1) + group_biases.values[group_biases.groups]
    )
    np.testing.assert_allclose(chain.residuals, ratings - fitted, atol=1e-3)
    reliabilities = users.reliabilities[users.owners] * items.reliabilities[items.owners]
    np.testing.assert_allclose(chain.weights, chain.noise_precision * reliabilities, rtol=1e-3)
    for entity in (users, items):
        (block,) = entity.blocks
        prior_means = entity.mean + block.columns @ block.embeddings
        np.testing.assert_allclose(entity.offsets, entity.vectors - prior_means, atol=1e-3)


@given(st.integers(0, 99), st.integers(1, 12), st.integers(1, 12), st.integers(1, 10))
def test_mean_product_is_exact_within_rank(seed, height, width, count):
    rng = np.random.default_rng(seed)
    span = rng.standard_normal((height, 4), np.float32)
    mean = MeanProduct(rng.integers(1, 50, height), rng.integers(1, 50, width), rank=4)
    expected = 0
    for weight in rng.dirichlet(np.ones(count)).tolist():
        left = span @ rng.standard_normal((4, 3), np.float32)
        right = rng.standard_normal((width, 3), np.float32)
        mean.add_product(left, right, weight)
        expected += weight * left @ right.T
    left, right = mean.get_factors()
    assert left.shape[1] <= 4
    np.testing.assert_allclose(left @ right.T, expected, atol=5e-3 * np.abs(expected).max())


def test_mean_product_above_rank_equals_weighted_truncated_svd():
    rng = np.random.default_rng(0)
    left, right = (rng.standard_normal((count, 6), np.float32) for count in (20, 30))
    weights = rng.integers(1, 50, 20), rng.integers(1, 50, 30)
    mean = MeanProduct(*weights, rank=3)
    sqrt_weights = np.sqrt(np.outer(*weights))
    mean.add_product(left, right, weight=1)
    u, singular_values, vt = np.linalg.svd(sqrt_weights * (left @ right.T))
    truncated_left, truncated_right = mean.get_factors()
    expected = u[:, :3] * singular_values[:3] @ vt[:3] / sqrt_weights
    np.testing.assert_allclose(truncated_left @ truncated_right.T, expected, atol=2e-3)
