"""The posterior mean of the users x items matrix, in memory that does not grow with the samples."""

import numpy as np

RIDGE = 1e-6  # relative to a Gram matrix's trace: above its rounding error


class MeanProduct:
    """The mean of many products `left @ right.T`, as one product of bounded rank.

    Factors are identified only up to a rotation, so their own means would shrink towards 0. Each
    product is instead appended to the sum, which is then truncated by a row-weighted SVD.
    """

    def __init__(self, left_weights: np.ndarray, right_weights: np.ndarray, rank: int) -> None:
        self._sqrt_weights = [
            np.sqrt(weights, dtype=np.float32)[:, None] for weights in (left_weights, right_weights)
        ]
        self._weighted_factors = [
            np.empty((len(sqrt_weights), 0), np.float32) for sqrt_weights in self._sqrt_weights
        ]
        self._rank = rank

    def add_product(self, left: np.ndarray, right: np.ndarray, weight: float) -> None:
        """Add a product. The weights of all products should sum to 1."""
        left, right = (
            np.hstack([accumulated, added * (sqrt_weights * weight**0.5)])
            for accumulated, added, sqrt_weights in zip(
                self._weighted_factors, (left, right), self._sqrt_weights, strict=True
            )
        )
        if left.shape[1] > self._rank:
            left_root, right_root = _factorise_gram(left), _factorise_gram(right)
            u, singular_values, vt = np.linalg.svd(left_root.T @ right_root)
            leading = slice(self._rank)
            left = left @ np.float32(right_root @ vt[leading].T / np.sqrt(singular_values[leading]))
            right = right @ np.float32(
                left_root @ u[:, leading] / np.sqrt(singular_values[leading])
            )
        self._weighted_factors = [left, right]

    def get_factors(self) -> list[np.ndarray]:
        """Return [left, right], such that `left @ right.T` is the mean."""
        return [
            factors / sqrt_weights
            for factors, sqrt_weights in zip(
                self._weighted_factors, self._sqrt_weights, strict=True
            )
        ]


def _factorise_gram(rows: np.ndarray) -> np.ndarray:
    """Return the Cholesky factor of `rows`' Gram matrix, regularised by `RIDGE`."""
    gram = (rows.T @ rows).astype(np.float64)
    return np.linalg.cholesky(gram + RIDGE * np.trace(gram) * np.eye(len(gram)))
