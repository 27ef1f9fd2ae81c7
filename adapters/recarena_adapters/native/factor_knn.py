from typing import Any, ClassVar

import numpy as np

from recarena_adapters import Adapter, Choice, Range, Size, Train, Weight, param
from recarena_adapters.arrays import compute_in_blocks
from recarena_adapters.base import copy_with
from recarena_adapters.native.pure_svd import MIN_NORM, PureSVD


class FactorKNN(Adapter):
    """Nearest users or items, by the cosine of their vectors in a truncated SVD.

    score(u, j) = sum over the user's positives i of s(i, j), or over users v of s(u, v) x(v, j)

    x is the matrix of positives, and s is the cosine to the `power`, for the `neighbours` nearest.
    """

    family = "neighbours"
    citation = (
        "Sarwar, Karypis, Konstan and Riedl (2000). Application of Dimensionality Reduction in "
        "Recommender System: A Case Study. WebKDD."
    )

    user_based: bool = param(True, Choice(True, False))
    factors: int = param(32, Range(8, 256, log=True), at_least=1)
    neighbours: int = param(50, Range(10, 500, log=True), at_least=1)
    power: float = param(2.0, Range(1, 8, log=True))
    weight: Weight = "binary"

    _projection: Any = None  # only if `user_based`
    _state_attributes: ClassVar = {
        "history": "_history",
        "rows": "_right_matrix",
        "projection": "_projection",
        "directions": "_unit_vectors",
    }

    @classmethod
    def warm_up(cls) -> None:
        PureSVD.warm_up()

    def memory_needed(self, size: Size) -> int:
        neighbour_bytes = (
            0 if self.user_based else 16 * size.items * min(self.neighbours, size.items)
        )
        return PureSVD(factors=self.factors).memory_needed(size) + neighbour_bytes

    def fit(self, train: Train) -> None:
        factors = PureSVD(factors=self.factors, weight=self.weight).factorise(train)
        self._history = train.matrix(train.weights(self.weight))
        # `score` multiplies by `_right_matrix`: users' positives, or item-item similarities.
        if self.user_based:
            self._right_matrix = self._history
            self._projection = factors.items
            self._unit_vectors = _normalise_rows(factors.users)
        else:
            items = _normalise_rows(factors.items * np.linalg.norm(factors.users, axis=0))
            self._unit_vectors = items
            self._right_matrix = compute_in_blocks(self._find_neighbours, items, len(items))

    def score(self, users: np.ndarray) -> Any:
        from recarena_adapters._numerics.sparse import score_product

        weights = self._history[users]
        if self.user_based:
            queries = _normalise_rows(weights @ self._projection)
            weights = compute_in_blocks(self._find_neighbours, queries, len(self._unit_vectors))
        return score_product(weights, self._right_matrix)

    def fold_in(self, histories: Train) -> Adapter:
        return copy_with(self, _history=histories.matrix(histories.weights(self.weight)))

    def item_similarities(self, items: np.ndarray) -> Any:
        return None if self.user_based else self._right_matrix[items]

    def _find_neighbours(self, queries: np.ndarray) -> Any:
        """Return a sparse row of cosine^`power` for each query's `neighbours` nearest vectors.

        The row also includes the query's own vector, and all vectors that tie at the cutoff.
        """
        from scipy.sparse import csr_matrix

        # Round, so that floating-point error that depends on the batch cannot reorder ties.
        cosines = (queries @ self._unit_vectors.T).round(9)
        cutoff_index = max(cosines.shape[1] - self.neighbours - 1, 0)
        cutoffs = np.partition(cosines, cutoff_index, axis=1)[:, cutoff_index, None]
        threshold = cutoffs.clip(MIN_NORM)
        return csr_matrix(np.where(cosines >= threshold, cosines, 0)).power(self.power)


def _normalise_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to unit norm, or to zero if its norm is at most `MIN_NORM`."""
    norms = np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    return vectors / np.where(norms > MIN_NORM, norms, np.inf)
