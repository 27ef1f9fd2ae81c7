from typing import Any

import numpy as np

from recarena_adapters import Range, Size, Train, Weight, param
from recarena_adapters.native.sparse_item_item import SparseItemItem


class RP3Beta(SparseItemItem):
    """A three-step random walk, discounted by popularity.

    score(u, j) = sum over i and v of (P(u, i) P(i, v) P(v, j))^alpha / popularity(j)^beta

    P is the transition probability along a positive, from a user to an item or back. Each item i
    keeps its `neighbours` strongest other items j. An item that no walk reaches gets no score.
    """

    family = "graph"
    citation = (
        "Paudel, Christoffel, Newell and Bernstein (2016). Updatable, Accurate, Diverse, and "
        "Scalable Recommendations for Interactive Applications. ACM TiiS 7(1)."
    )

    alpha: float = param(0.55, Range(0.1, 1.5))
    beta: float = param(0.45, Range(0, 0.9))
    neighbours: int = param(200, Range(20, 1000, log=True), at_least=1)
    weight: Weight = "binary"

    def memory_needed(self, size: Size) -> int:
        return 8 * size.items * min(self.neighbours, size.items)

    def history(self, train: Train) -> Any:
        return train.matrix(self._compute_transitions(train, train.users))

    def similarities(self, train: Train) -> Any:
        from recarena_adapters._numerics.sparse import multiply_and_prune

        discounts = np.bincount(train.items)[train.items] ** -float(self.beta)
        return multiply_and_prune(
            train.matrix(self._compute_transitions(train, train.items)).T.tocsr(),
            train.matrix(self._compute_transitions(train, train.users) * discounts),
            self.neighbours,
        )

    def _compute_transitions(self, train: Train, source_ids: np.ndarray) -> np.ndarray:
        """Compute P^alpha for each positive, from its user or item as given by `source_ids`."""
        weights = train.weights(self.weight)
        return (weights / np.bincount(source_ids, weights)[source_ids]) ** self.alpha
