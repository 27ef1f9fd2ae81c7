import numpy as np
import pytest
from scipy import stats

from recarena_adapters._numerics import primitives

STREAMS = [(0, 0), (0, 1), (1, 0)]  # seed and key


def sample_floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("size", [1, 7, 16, 33, 100])
def test_vector_kernels_match_numpy(size):
    rows = sample_floats(3 * size, size)
    b = sample_floats(size)
    assert primitives.dot(rows[0], b) == pytest.approx(rows[0] @ b, abs=1e-4)
    total = b.copy()
    primitives.axpy(0.5, rows[0], total)
    np.testing.assert_allclose(total, b + 0.5 * rows[0], atol=1e-6)


def sample_uniform(seed, key):
    samples = np.full(100_001, np.nan, np.float32)
    primitives.fill_uniform(primitives.create_random_stream(seed, key), samples)
    return samples


@pytest.mark.parametrize(("seed", "key"), STREAMS)
def test_random_stream_is_uniform(seed, key):
    assert stats.kstest(sample_uniform(seed, key), "uniform").pvalue > 0.001


def test_random_stream_is_reproducible():
    np.testing.assert_array_equal(sample_uniform(0, 0), sample_uniform(0, 0))


def test_random_streams_are_uncorrelated():
    samples = [sample_uniform(seed, key) for seed, key in STREAMS]
    correlations = np.corrcoef([*samples, np.roll(samples[0], 1)])
    np.testing.assert_allclose(correlations, np.eye(4), atol=0.015)


def test_fill_uniform_resumes_rng_state():
    expected = np.empty(37, np.float32)
    actual = np.empty(37, np.float32)
    stream = primitives.create_random_stream(3, 0)
    primitives.fill_uniform(primitives.create_random_stream(3, 0), expected)
    primitives.fill_uniform(stream, actual[:20])
    primitives.fill_uniform(stream, actual[20:])
    np.testing.assert_array_equal(actual, expected)
