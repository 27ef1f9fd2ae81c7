"""The items that a model may recommend, with cached orders and indices for ranking them."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recarena_adapters._ranking.pruning import Pruner
from recarena_adapters._ranking.score_source import ScoreSource, require_finite, validate_scores


class ItemOrder(NamedTuple):
    """The catalogue in a non-personalised order."""

    items: np.ndarray
    ranked_count: int  # the items after these have no training rows, so they are tied


class Catalogue:
    """The items in `mask`, for queries whose scores have the same item side as `source`."""

    def __init__(
        self,
        mask: np.ndarray,
        item_index: np.ndarray,
        popularity: np.ndarray,
        source: ScoreSource,
        score_new_user: Callable[[], np.ndarray | None] = lambda: None,
    ) -> None:
        self.mask = mask
        self.item_index = item_index
        self.popularity = popularity
        self._source = source
        self._score_new_user = score_new_user
        items = np.flatnonzero(item_index >= 0)
        # The item in each of the model's columns, or -1 where no list may hold it.
        self.column_items = np.where(mask[items], items, -1).astype(np.int32)

    @cached_property
    def pruner(self) -> Pruner | None:
        """The index of a factor model's item vectors."""
        if self._source.factors is None:
            return None
        self._source.score_dense(np.zeros(1, np.int32))  # validates the factors' shapes
        return Pruner(self._source.factors, self.column_items)

    @cached_property
    def popularity_order(self) -> ItemOrder:
        order = np.argsort(-self.popularity, kind="stable")
        order = order[self.mask[order]].astype(np.int32)
        return ItemOrder(order, int(np.count_nonzero(self.popularity[order])))

    @cached_property
    def new_user_scores(self) -> np.ndarray:
        """Each item's score for a user without rows, and a final NaN for a short list's -1."""
        scores = np.full(len(self.mask) + 1, np.nan)
        model_scores = self._score_new_user()
        if model_scores is not None:
            shape = self.column_items.shape
            scores[self.column_items] = validate_scores(model_scores, shape, "score_new_user")
            scores[-1] = np.nan
        require_finite(scores)
        return scores

    @cached_property
    def new_user_order(self) -> ItemOrder:
        """The items by `new_user_scores`, and then the unscored ones by popularity."""
        scores = self.new_user_scores
        scored_items = np.argsort(-scores, kind="stable")[: np.count_nonzero(~np.isnan(scores))]
        popular_items, ranked_count = self.popularity_order
        is_unscored = np.isnan(scores[popular_items])
        items = np.concatenate([scored_items, popular_items[is_unscored]], dtype=np.int32)
        return ItemOrder(items, len(scored_items) + int(is_unscored[:ranked_count].sum()))
