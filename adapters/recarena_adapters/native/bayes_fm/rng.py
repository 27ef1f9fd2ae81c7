"""The chain's random numbers."""

import numpy as np

from recarena_adapters._numerics.primitives import create_random_stream, fill_uniform

BATCH_SIZE = 1 << 15  # small enough to stay in the CPU cache


class GibbsRNG:
    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._stream = create_random_stream(int(self._rng.integers(1 << 62)), 0)

    def draw_normals(self, shape: tuple[int, ...]) -> np.ndarray:
        """Sample standard normals by Box-Muller, which vectorises and so is faster than NumPy's."""
        normals = np.empty(shape, np.float32)
        for start in range(0, normals.size, BATCH_SIZE):
            batch = normals.reshape(-1)[start : start + BATCH_SIZE]
            angles = np.empty_like(batch)
            fill_uniform(self._stream, batch)
            fill_uniform(self._stream, angles)
            batch[:] = np.sqrt(-2 * np.log(1 - batch)) * np.cos(2 * np.pi * angles)
        return normals

    def draw_precision(
        self,
        sum_of_squares: np.ndarray,
        count: np.ndarray | int,
        prior_variance: float = 0.01,
        prior_strength: float = 2,
    ) -> np.ndarray:
        """Sample the precision of `count` zero-mean Gaussian values from its gamma posterior.

        The prior counts as `prior_strength` values with a variance of `prior_variance`.
        """
        draws = self._rng.chisquare(prior_strength + count, np.shape(sum_of_squares))
        return np.asarray(draws / (prior_strength * prior_variance + sum_of_squares), np.float32)
