"""Linear next-item models, on histories whose weights decay with the distance from the end."""

from typing import Any

import numpy as np

from recarena_adapters import ItemItemAdapter, Range, Size, Train, param
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters._numerics.windows import (
    build_recency_matrix,
    build_window_matrix,
    find_events_with_predecessor,
    require_ordered_events,
)
from recarena_adapters.arrays import iter_slices
from recarena_adapters.native.sparse_item_item import SparseItemItem

ROWS_PER_CHUNK = 128


class _NextItem(ItemItemAdapter):
    family = "sequential"
    needs = "times"

    window: int = param(20, at_least=1)
    decay: float = param(0.8, Range(0.4, 1.5))
    discount: float = param(0.05, Range(0, 0.5))

    @classmethod
    def warm_up(cls) -> None:
        warm_up_kernels(cls())

    def history(self, train: Train) -> Any:
        return build_recency_matrix(
            require_ordered_events(train), self._position_weights, train.n_items
        )

    @property
    def _position_weights(self) -> np.ndarray:
        return np.arange(1, self.window + 1) ** -float(self.decay)

    def _build_examples(
        self, train: Train, target_weights: np.ndarray
    ) -> tuple[Any, Any, np.ndarray]:
        """Return (histories, targets, event count per item) for training.

        Both matrices have a row for each event but a user's first. `histories` weights the
        preceding items, and `targets` weights that event and later ones by `target_weights`.
        """
        events = require_ordered_events(train)
        target_rows = find_events_with_predecessor(events)
        targets = build_window_matrix(events, target_rows, 1, target_weights, train.n_items)
        event_counts = np.bincount(events.items, minlength=train.n_items)
        histories = build_window_matrix(
            events, target_rows - 1, -1, self._position_weights, train.n_items
        )
        return histories, targets, event_counts


class SequentialRules(_NextItem, SparseItemItem):
    """How often an item followed each of the user's latest, and how closely.

    score(u, j) = sum over u's dth latest item i of d^-decay T(i, j) / (n_i^normalise n_j^discount)

    T(i, j) adds d^-decay for each time that j came d events after i, up to `window`, and
    `backwards` times as much where it came before. n is an item's number of events.
    """

    citation = (
        "Ludewig and Jannach (2018). Evaluation of Session-based Recommendation Algorithms. "
        "UMUAI 28(4)."
    )

    normalise: float = param(0.6, Range(0.2, 1))
    backwards: float = param(0.3, Range(0, 1))

    def memory_needed(self, size: Size) -> int:
        return 40 * size.rows * min(self.window, size.rows // size.users)

    def similarities(self, train: Train) -> Any:
        from recarena_adapters._numerics.sparse import scale_matrix

        histories, targets, event_counts = self._build_examples(train, np.ones(1))
        rules = histories.T.tocsr() @ targets
        rules = (rules + self.backwards * rules.T).tocsr()
        return scale_matrix(
            rules, event_counts ** -float(self.normalise), event_counts ** -float(self.discount)
        )


class SequentialEASE(_NextItem):
    """A ridge regression from the weighted history before each event to the items that follow it.

    score(u) = h_u B D^-discount, where B = (H'H + regularization I + dropout diag(H'H))^-1 H'Y

    A row of H gives the dth latest item the weight d^-decay, up to `window`. Its row of Y gives
    the next item 1, and the two after it `lookahead` and its square. D holds the items' events.
    """

    citation = (
        "Park, Yoon, Choi and Lee (2025). Temporal Linear Item-Item Model for Sequential "
        "Recommendation. WSDM."
    )

    regularization: float = param(100.0, Range(10, 1000, log=True), at_least=1e-6)
    dropout: float = param(0.3, Range(0.03, 3, log=True))
    lookahead: float = param(0.4, Range(0, 0.8))

    def memory_needed(self, size: Size) -> int:
        return 4 * size.items**2 + 24 * size.rows * min(self.window, size.rows // size.users)

    def similarities(self, train: Train) -> np.ndarray:
        from recarena_adapters._numerics.linalg import invert_gram
        from recarena_adapters._numerics.sparse import multiply_by_dense, scale_matrix

        histories, targets, event_counts = self._build_examples(
            train, self.lookahead ** np.arange(3.0)
        )
        diagonal = np.bincount(histories.indices, histories.data**2, train.n_items)
        weights = invert_gram(histories, self.regularization + self.dropout * diagonal)
        rules = scale_matrix(targets.T.tocsr() @ histories, event_counts ** -float(self.discount))
        # The inverse is symmetric, so the product can overwrite it row by row.
        for chunk in iter_slices(train.n_items, ROWS_PER_CHUNK):
            weights[chunk] = multiply_by_dense(rules, weights[chunk].T).T
        return weights

    def score(self, users: np.ndarray) -> np.ndarray:
        from recarena_adapters._numerics.sparse import multiply_by_dense

        return multiply_by_dense(self._history[users], self._similarity)
