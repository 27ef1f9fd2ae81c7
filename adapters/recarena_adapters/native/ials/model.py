from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from recarena_adapters import Epochs, FactorAdapter, Factors, Range, Size, Train, Weight, param
from recarena_adapters._numerics import fold_in
from recarena_adapters._numerics.warmup import warm_up_kernels

INITIAL_NORM = 0.1
SAMPLE_SIZE = 5000  # matrix entries used to estimate the preconditioner


class IALS(FactorAdapter):
    """Implicit alternating least squares, with regularisation that is scaled by frequency.

    loss = sum over positives of weight (p_u . q_i - 1)^2 + sum over all pairs of c_i (p_u . q_i)^2
           + regularization (sum of n_u^scaling |p_u|^2 + sum of n_i^scaling |q_i|^2)

    c_i is `unobserved`, times the item's popularity to the `popularity_power` over the mean of that
    (He et al., 2016). n is the total weight of an id's terms in the first two sums, and n^scaling
    is divided by its mean, so that `regularization` is that of a typical user or item.
    """

    algorithm = "Implicit ALS"
    citation = (
        "Rendle, Krichene, Zhang and Koren (2022). Revisiting the Performance of iALS on Item "
        "Recommendation Benchmarks. RecSys."
    )

    factors: int = param(128, Range(32, 512, log=True), at_least=1)
    regularization: float = param(6.0, Range(2, 30, log=True), at_least=1e-9)
    unobserved: float = param(0.2, Range(0.03, 1, log=True), at_least=1e-9)
    scaling: float = param(1.0)
    popularity_power: float = param(0.0, Range(0, 0.5))
    epochs: int = param(8, Epochs(3, 30), at_least=1)
    weight: Weight = "binary"

    _state_attributes: ClassVar = {
        "unobserved_weights": "_unobserved_weights",
        "user_ridge": "_user_ridge",
    }

    @classmethod
    def warm_up(cls) -> None:
        warm_up_kernels(cls(factors=2, epochs=1))

    def memory_needed(self, size: Size) -> int:
        return 3 * 4 * (size.users + size.items) * self.factors + 16 * size.rows

    def factorise(self, train: Train) -> Factors:
        by_user = train.matrix(train.weights(self.weight))
        by_item = by_user.T.tocsr()
        popularity = np.diff(by_item.indptr) ** float(self.popularity_power)
        unobserved = (self.unobserved * popularity / popularity.mean()).astype(np.float32)
        user_frequencies = (by_user.sum(axis=1).A1 + unobserved.sum()) ** self.scaling
        item_frequencies = (by_item.sum(axis=1).A1 + unobserved * train.n_users) ** self.scaling
        self._unobserved_weights = unobserved
        self._user_ridge = self.regularization / user_frequencies.mean()
        user_ridges = self._user_ridge * user_frequencies
        item_ridges = self.regularization * item_frequencies / item_frequencies.mean()
        users = np.random.default_rng(train.seed).random((train.n_users, self.factors), np.float32)
        users = (users - 0.5) * np.float32(INITIAL_NORM * (12 / self.factors) ** 0.5)
        items = np.zeros((train.n_items, self.factors), np.float32)
        user_scales = np.ones(len(users), "f4")
        for _ in range(self.epochs):
            items, users = _run_half_epoch(
                by_item, items, users, unobserved, user_scales, item_ridges
            )
            users, items = _run_half_epoch(
                by_user, users, items, user_scales, unobserved, user_ridges
            )
            self.end_epoch(lambda: Factors(users, items))  # noqa: B023
        return Factors(users, items)

    def user_vectors(self, histories: Train) -> np.ndarray:
        eigenvalues, eigenvectors, items = self._eigenbasis
        weights = histories.weights(self.weight)
        frequencies = np.bincount(histories.users, weights) + self._unobserved_weights.sum()
        ridges = (eigenvalues + self._user_ridge * frequencies[:, None] ** self.scaling).astype(
            np.float32
        )
        return fold_in.solve_users(histories, items, weights, weights, ridges) @ eigenvectors.T

    @cached_property
    def _eigenbasis(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The eigenvalues and eigenvectors of the items' Gram matrix, and the rotated items."""
        eigenvalues, eigenvectors = _diagonalise_gram(self.fitted.items, self._unobserved_weights)
        return eigenvalues, eigenvectors, self.fitted.items @ eigenvectors


def _diagonalise_gram(vectors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the eigenvalues and eigenvectors of the weighted sum of the vectors' outer products."""
    if np.ptp(weights):
        vectors = vectors * np.sqrt(weights)[:, None]
        weights = np.ones(1, np.float32)
    eigenvalues, eigenvectors = np.linalg.eigh(vectors.T @ vectors * weights[0])
    return eigenvalues.clip(0), eigenvectors


def _run_half_epoch(
    matrix: Any,
    vectors: np.ndarray,
    fixed_vectors: np.ndarray,
    scales: np.ndarray,
    fixed_scales: np.ndarray,
    ridges: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Update `vectors` given `fixed_vectors`. Return both rotated, with dot products unchanged.

    An unobserved pair has the weight `scales[row] * fixed_scales[column]`, and `ridges` holds each
    row's L2 penalty. The rotation diagonalises the weighted Gram matrix of `fixed_vectors`.
    """
    from recarena_adapters._numerics.sparse import to_csr_arrays
    from recarena_adapters.native.ials.kernels import update_rows

    eigenvalues, eigenvectors = _diagonalise_gram(fixed_vectors, fixed_scales)
    vectors = vectors @ eigenvectors
    fixed_vectors = fixed_vectors @ eigenvectors
    mean_squares = np.square(fixed_vectors[matrix.indices[:: matrix.nnz // SAMPLE_SIZE + 1]]).mean(
        axis=0
    )
    entries = to_csr_arrays(matrix)
    ridges = ridges.astype(np.float32)
    update_rows(*entries, fixed_vectors, eigenvalues, scales, ridges, mean_squares, vectors)
    return vectors, fixed_vectors
