from typing import Any, ClassVar, Self

import numpy as np

from recarena_adapters import Adapter, Range, Size, Train, Weight, param
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters.base import copy_with

SPARSE_WEIGHT_COUNT = 600  # nonzero weights per item, if B is sparse


class EASE(Adapter):
    """A ridge regression of each item on all the others, in closed form.

    score(u) = x_u D^discount B D^-discount, where B = I - P / diag(P)
    P = the inverse of G + regularization I + dropout / (1 - dropout) diag(G), and G = X' W X

    X holds the positives, and `low_ratings` for a rating that is not one. D holds the items'
    popularity. W weighs a user by their number of rows to the power of -`user_power`, and keeps
    the total weight. `dropout` is that of Steck (2020), and the two powers are those of Park et
    al. (2025). With these four at 0 it is the original EASE.

    It inverts a matrix of the items or of the users, whichever are fewer. If both are over
    `max_dense`, it regresses blocks of like items on their nearest 4,000, and keeps 600 weights for
    each item.
    """

    algorithm = "EASE"
    family = "item-item"
    citation = "Steck (2019). Embarrassingly Shallow Autoencoders for Sparse Data. WWW."

    regularization: float = param(100.0, Range(10, 1000, log=True), at_least=1e-6)
    dropout: float = param(0.5, Range(0.2, 0.9))
    user_power: float = param(0.3, Range(0, 1))
    discount: float = param(0.1, Range(0, 0.4))
    low_ratings: float = param(0.4)
    max_dense: int = param(16_000, at_least=1)
    weight: Weight = "binary"

    _state_attributes: ClassVar = {
        "history": "_history",
        "user_scales": "_user_scales",
        "discounts": "_discounts",
        "weights": "_weights",
    }

    def validate(self) -> None:
        if self.dropout >= 1:
            raise ValueError("dropout must be below 1")

    @classmethod
    def warm_up(cls) -> None:
        from recarena_adapters.native.ease.solvers import DualWeights

        model = cls()
        warm_up_kernels(model, cls(max_dense=1))
        DualWeights.solve(model._history, np.ones(len(model._discounts)))

    def memory_needed(self, size: Size) -> int:
        inverse_size = min(size.users, size.items)
        if inverse_size <= self.max_dense:
            return 4 * inverse_size**2
        return 16 * SPARSE_WEIGHT_COUNT * size.items

    def fit(self, train: Train) -> None:
        from recarena_adapters._numerics.sparse import scale_matrix
        from recarena_adapters.native.ease import solvers

        self._history = self._build_history(train)
        row_counts = np.diff(self._history.indptr)
        user_weights = row_counts ** -float(self.user_power)
        self._user_scales = np.sqrt(
            user_weights * row_counts.sum() / (user_weights @ row_counts), dtype=np.float32
        )
        matrix = scale_matrix(self._history, self._user_scales)
        diagonal = np.bincount(matrix.indices, matrix.data**2, train.n_items)
        ridges = self.regularization + self.dropout / (1 - self.dropout) * diagonal
        self._discounts = (np.bincount(train.items) ** float(self.discount)).astype(np.float32)
        self._weights: Any
        if min(matrix.shape) > self.max_dense:
            self._weights = solvers.solve_sparse(matrix, ridges, SPARSE_WEIGHT_COUNT, train.seed)
        elif train.n_items <= train.n_users:
            self._weights = solvers.solve_dense(matrix, ridges)
        else:
            self._weights = solvers.DualWeights.solve(matrix, ridges)

    def score(self, users: np.ndarray) -> np.ndarray:
        are_train_rows = self._user_scales is not None and not self.discount
        return self._score_histories(self._history[users], users if are_train_rows else None)

    def fold_in(self, histories: Train) -> Self:
        return copy_with(self, _history=self._build_history(histories), _user_scales=None)

    def item_similarities(self, items: np.ndarray) -> np.ndarray:
        from scipy.sparse import identity

        return self._score_histories(identity(len(self._discounts), np.float32, "csr")[items])

    def _build_history(self, train: Train) -> Any:
        return train.matrix(train.weights(self.weight)) + self.low_ratings * train.low_rated()

    def _score_histories(self, histories: Any, train_users: np.ndarray | None = None) -> np.ndarray:
        """Score `histories`. If they are rows of X, `train_users` speeds up the dual form."""
        from recarena_adapters._numerics.sparse import (
            multiply_by_dense,
            multiply_to_dense,
            scale_matrix,
        )

        histories = scale_matrix(histories, columns=self._discounts)
        if isinstance(self._weights, np.ndarray):
            scores = multiply_by_dense(histories, self._weights)
        elif hasattr(self._weights, "tocsr"):
            scores = multiply_to_dense(histories, self._weights, np.nan)
        elif train_users is None:
            scores = self._weights.multiply_rows(histories)
        else:
            scales = self._user_scales[train_users]
            train_rows = scale_matrix(histories, scales)
            scores = self._weights.multiply_rows(train_rows, train_users) / scales[:, None]
        scores /= self._discounts
        return scores
