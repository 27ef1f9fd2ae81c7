from typing import Any, Literal

import numpy as np

from recarena_adapters import Choice, Range, Size, Train, Weight, param
from recarena_adapters.data import DAY
from recarena_adapters.native.sparse_item_item import SparseItemItem

MAX_HALVINGS = 100  # more would underflow an old item's weight to 0


class SAR(SparseItemItem):
    """The SAR of Microsoft's Recommenders: co-occurrence, and a history that fades with time.

    score(u, j) = sum over the user's positives i of weight(u, i) 2^(-age / half_life) s(i, j)

    With c(i, j) users of both items, s is c(i, j) / (c(i, i) + c(j, j) - c(i, j)) for `jaccard`,
    c(i, j) / (c(i, i) c(j, j)) for `lift`, and c(i, j) for `count`. Each item keeps its
    `neighbours` most similar others. Ages are in days before the user's latest positive; without
    times nothing fades.
    """

    family = "neighbours"
    citation = (
        "Argyriou, González-Fierro and Zhang (2020). Microsoft Recommenders: Best Practices for "
        "Production-Ready Recommendation Systems. WWW Companion."
    )

    similarity: Literal["jaccard", "lift", "count"] = param(
        "jaccard", Choice("jaccard", "lift", "count")
    )
    half_life: float = param(30.0, Range(3, 3000, log=True), at_least=1e-6)
    neighbours: int = param(200, Range(20, 1000, log=True), at_least=1)
    weight: Weight = "binary"

    def memory_needed(self, size: Size) -> int:
        return 2 * 8 * size.items * min(self.neighbours, size.items)

    def history(self, train: Train) -> Any:
        weights = train.weights(self.weight)
        if train.times is not None:
            latest_times = np.full(train.n_users, -np.inf)
            np.maximum.at(latest_times, train.users, train.times)
            halvings = (latest_times[train.users] - train.times) / (DAY * self.half_life)
            weights = weights * np.exp2(-halvings.clip(max=MAX_HALVINGS), dtype=np.float32)
        return train.matrix(weights)

    def similarities(self, train: Train) -> Any:
        from scipy.sparse import diags

        from recarena_adapters._numerics.sparse import multiply_and_prune

        counts = np.bincount(train.items).astype(np.float32)
        matrix = train.matrix(1 / counts[train.items] if self.similarity == "lift" else None)
        set_sizes = counts if self.similarity == "jaccard" else None
        off_diagonal = multiply_and_prune(matrix.T.tocsr(), matrix, self.neighbours, set_sizes)
        diagonals = {"jaccard": np.ones_like(counts), "lift": 1 / counts, "count": counts}
        return off_diagonal + diags(diagonals[self.similarity])
