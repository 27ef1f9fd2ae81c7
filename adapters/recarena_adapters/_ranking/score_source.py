"""Where a query's scores come from: a model's users, its items, a context or members' lists."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from recarena_adapters.arrays import as_dense
from recarena_adapters.base import (
    Adapter,
    ListRequest,
    ModelError,
    copy_with,
    score_pairs_in_blocks,
)
from recarena_adapters.data import Context, Pairs
from recarena_adapters.factors import FactorAdapter, Factors, is_scored_by_factors
from recarena_adapters.pointwise import predict_all

INFINITE_SCORE = "diverged: it gives an infinite score"


@dataclass(frozen=True)
class ScoreSource:
    """A matrix of scores that is computed by rows. Its columns are the model's items."""

    score: Callable[[np.ndarray], Any]
    row_index: np.ndarray  # the row of each of a query's ids, or -1 if it has none
    item_count: int
    factors: Factors | None = None  # if the scores are their dot products
    is_cosine: bool = False  # whether both sides of `factors` are the items' unit vectors
    retrieve: Callable[[ListRequest], Any] | None = None  # if the model builds its own lists

    @classmethod
    def from_users(cls, adapter: Adapter, user_index: np.ndarray, item_count: int) -> Self:
        return cls(
            adapter.score,
            user_index,
            item_count,
            factors=adapter.fitted if is_scored_by_factors(adapter) else None,
            retrieve=None if type(adapter).retrieve is Adapter.retrieve else adapter.retrieve,
        )

    @classmethod
    def from_similarities(cls, adapter: Adapter, item_index: np.ndarray) -> Self | None:
        """Take the items as the rows. Returns None if the model has no similarities."""
        if adapter.item_similarities(np.zeros(1, np.int32)) is None:
            return None
        item_count = int(item_index.max()) + 1
        has_own_rule = type(adapter).item_similarities is not FactorAdapter.item_similarities
        if has_own_rule or not isinstance(adapter, FactorAdapter):
            return cls(adapter.item_similarities, item_index, item_count)
        factors = copy_with(
            adapter.fitted, users=adapter._unit_item_vectors, items=adapter._unit_item_vectors
        )
        return cls(adapter.item_similarities, item_index, item_count, factors, is_cosine=True)

    @classmethod
    def from_context(
        cls, adapter: Adapter, user_index: np.ndarray, item_count: int, context: Context
    ) -> Self:
        """Score by the model's predictions in one row of `context`."""
        predict = partial(predict_all, adapter, item_count, context=context)
        if not adapter._takes_unknown_ids:
            return cls(predict, user_index, item_count)
        # Offset the rows by 1, so that unknown users (-1) are scored too.
        return cls(lambda rows: predict(rows - 1), user_index + 1, item_count)

    def score_dense(self, rows: np.ndarray) -> np.ndarray:
        return validate_scores(as_dense(self.score(rows)), (len(rows), self.item_count), "score")

    def score_pairs(self, pairs: Pairs) -> np.ndarray:
        """Score pairs of a row and a column as lists do, which a model's `predict` need not."""
        if self.factors is None:
            return score_pairs_in_blocks(self.score_dense, pairs, self.item_count)
        return self.factors.score_pairs(pairs)


def validate_scores(scores: np.ndarray, shape: tuple[int, ...], method: str) -> np.ndarray:
    """Check the shape of what an adapter's `method` returned, and convert it for the kernels."""
    if np.shape(scores) != shape:
        raise ModelError(
            f"{method}() must return an array of shape {shape}, not {np.shape(scores)}"
        )
    is_single = getattr(scores, "dtype", None) == np.float32
    return np.require(scores, np.float32 if is_single else np.float64, ["C", "W", "E"])


def require_finite(scores: np.ndarray) -> None:
    """Raise ModelError for an infinite score. NaN, which means "cannot score", passes."""
    if np.isinf(scores).any():
        raise ModelError(INFINITE_SCORE)
