from typing import Any, ClassVar, Self

import numpy as np

from recarena_adapters import Adapter, Range, Size, Train, Weight, param
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters.base import copy_with


class GraphFilter(Adapter):
    """A polynomial of the normalised item graph, plus its projection on the leading eigenvectors.

    score(u) = x_u D^-degree_power (A (I - sharpening A)^(order - 1) + low_pass V V') D^degree_power

    A = R'R, where R is the matrix of positives with each entry divided by the roots of its user's
    and its item's degree. D holds the items' degrees, and V the leading `rank` eigenvectors of A.
    Without sharpening this is GF-CF, with the degree normalisation of ChebyCF (Kim et al., 2025);
    sharpening is the idea of BSPM (Choi et al., 2023). A is never formed.
    """

    family = "graph"
    citation = "Shen et al. (2021). How Powerful is Graph Convolution for Recommendation? CIKM."

    rank: int = param(256, Range(16, 1024, log=True), at_least=1)
    low_pass: float = param(0.2, Range(0.03, 1, log=True))
    degree_power: float = param(0.35, Range(0.1, 0.6))
    sharpening: float = param(0.5, Range(0, 1))
    order: int = param(2, at_least=1)
    weight: Weight = "binary"

    _state_attributes: ClassVar = {
        "history": "_history",
        "by_user": "_by_user",
        "by_item": "_by_item",
        "degrees": "_degree_scales",
        "vectors": "_eigenvectors",
    }

    @classmethod
    def warm_up(cls) -> None:
        warm_up_kernels(cls())

    def memory_needed(self, size: Size) -> int:
        return 4 * 3 * (size.users + size.items) * (min(self.rank, size.items) + 128)

    def fit(self, train: Train) -> None:
        from recarena_adapters._numerics.linalg import compute_leading_eigenvectors
        from recarena_adapters._numerics.sparse import scale_matrix

        matrix = self._history = train.matrix(train.weights(self.weight))
        user_degrees = matrix.sum(axis=1).A1
        item_degrees = matrix.sum(axis=0).A1
        self._by_user = scale_matrix(matrix, user_degrees**-0.5, item_degrees**-0.5)
        self._by_item = self._by_user.T.tocsr()
        self._degree_scales = item_degrees.astype(np.float32) ** self.degree_power
        self._eigenvectors = np.ascontiguousarray(
            compute_leading_eigenvectors(self._by_user, self.rank, train.seed)
        )

    def score(self, users: np.ndarray) -> np.ndarray:
        return self._apply_filter(self._history[users])

    def fold_in(self, histories: Train) -> Self:
        return copy_with(self, _history=histories.matrix(histories.weights(self.weight)))

    def item_similarities(self, items: np.ndarray) -> np.ndarray:
        from scipy.sparse import identity

        return self._apply_filter(identity(len(self._degree_scales), np.float32, "csr")[items])

    def _apply_filter(self, histories: Any) -> np.ndarray:
        """Compute the scores of the class's formula for `histories`, a sparse row x_u per user."""
        from recarena_adapters._numerics.sparse import (
            multiply_by_dense,
            multiply_to_dense,
            scale_matrix,
        )

        histories = scale_matrix(histories, columns=1 / self._degree_scales)
        # `signals` is items x users, so that each propagation step sums contiguous rows.
        signals = multiply_by_dense(self._by_item, multiply_to_dense(histories, self._by_item).T)
        for _ in range(self.order - 1 if self.sharpening else 0):
            user_signals = multiply_by_dense(self._by_user, signals)
            user_signals *= self.sharpening
            signals -= multiply_by_dense(self._by_item, user_signals)
        scores = (
            self.low_pass * multiply_by_dense(histories, self._eigenvectors)
        ) @ self._eigenvectors.T
        scores += signals.T
        scores *= self._degree_scales
        return scores
