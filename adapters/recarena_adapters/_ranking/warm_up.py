"""Loading the ranking kernels before workers are forked, so that no job has to load them."""

from typing import Any

import numpy as np

from recarena_adapters._ranking.query import Query
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters._ranking.topk import merge_top_sparse
from recarena_adapters._ranking.train_data import TrainData
from recarena_adapters.base import Adapter
from recarena_adapters.data import Features, Pairs


class _ZeroScores(Adapter):
    dtype: type = np.float32

    def score(self, users: np.ndarray) -> Any:
        return np.zeros((len(users), 1), self.dtype)


def warm_up_ranking() -> None:
    """Rank one item for one user, from each type of scores."""
    ids = np.zeros(1, np.int32)
    train_data = TrainData(
        users=ids,
        items=ids,
        ratings=np.ones(1, np.float32),
        counts=None,
        times=None,
        positives=np.ones(1, bool),
        catalogue=np.ones(1, bool),
        scale=None,
        user_features=Features(1),
        item_features=Features(1),
        item_words=Features(1),
    )
    for dtype in (np.float32, np.float64):
        Scorer(_ZeroScores(dtype=dtype), train_data).recommend(
            Query(ids, k=1, targets=Pairs(ids, ids))
        )
    starts = np.arange(2)
    sparse_scores = starts, ids, np.ones(1)
    heaps = np.full((1, 1), -1, np.int32), np.full((1, 1), -np.inf)
    rows = np.zeros(1, np.int64)
    merge_top_sparse(sparse_scores, rows, ids, ids, starts, ids, ids.copy(), *heaps)
