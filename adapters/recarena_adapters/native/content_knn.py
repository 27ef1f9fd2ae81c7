from typing import Any, ClassVar

import numpy as np

from recarena_adapters import Adapter, Range, Train, Unsuited, Weight, param
from recarena_adapters._numerics.tf_idf import compute_tf_idf
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters._numerics.windows import build_recency_matrix, require_ordered_events
from recarena_adapters.arrays import as_dense
from recarena_adapters.base import copy_with


class ContentKNN(Adapter):
    """Content-based item kNN, on TF-IDF vectors of attributes and words, and on embeddings.

    score(u, i) = sum over the user's positives j of f_i . f_j / (|f_i| |f_j|)^normalise

    f_i holds the item's attributes and, times `words`, the words of its text. Each is weighted by
    its inverse document frequency, log(1 + items / items that have it), to the power `rarity`.
    With `normalise` at 1 the similarity is the cosine of TF-IDF vectors. Every positive counts as
    a neighbour, so no item x item matrix is needed. It scores cold items; an item that shares
    nothing with the user's positives gets no score.

    If the items have embeddings, `embeddings` is their part of f_i's mean squared length: 0 is
    TF-IDF alone, and 1 is the embeddings alone. With `latest`, only so many of the user's latest
    items count, and the dth latest has the weight 1 / d.
    """

    family = "content"
    needs = "item features"
    citation = (
        "Lops, de Gemmis and Semeraro (2011). Content-based Recommender Systems: State of the Art "
        "and Trends. Recommender Systems Handbook."
    )

    words: float = param(0.5, Range(0.05, 2, log=True))
    rarity: float = param(1.0, Range(0, 2))
    normalise: float = param(0.3, Range(0, 1))
    embeddings: float = param(0.5)
    latest: int | None = param(None, at_least=1)
    weight: Weight = "binary"

    _embeddings: np.ndarray | None = None
    _state_attributes: ClassVar = {
        "history": "_history",
        "vectors": "_vectors",
        "transposed_vectors": "_transposed_vectors",
        "embeddings": "_embeddings",
    }

    def validate(self) -> None:
        if self.embeddings > 1:
            raise ValueError("embeddings must be from 0 to 1")

    @classmethod
    def warm_up(cls) -> None:
        warm_up_kernels(cls())

    @property
    def scores_cold(self) -> bool:
        return True

    def fit(self, train: Train) -> None:
        if self.embeddings == 1 and train.item_vectors is None:
            raise Unsuited(
                "it needs embeddings, and the table of items has no `embed` or `vectors`"
            )
        vectors = compute_tf_idf(train, self.words, self.rarity, self.normalise)
        if self.embeddings and train.item_vectors is not None:
            mean_squared_norm = float(np.square(vectors.data).sum()) / train.n_items or 1
            self._embeddings = train.item_vectors * (self.embeddings * mean_squared_norm) ** 0.5
            vectors.data *= (1 - self.embeddings) ** 0.5
            vectors.eliminate_zeros()
        elif not vectors.nnz:
            raise Unsuited("it needs attributes or text that items share, and the data has none")
        self._history = self._build_history(train)
        self._vectors = vectors
        self._transposed_vectors = vectors.T.tocsr()

    def score(self, users: np.ndarray) -> Any:
        from recarena_adapters._numerics.sparse import score_product

        history = self._history[users]
        scores = score_product(history @ self._vectors, self._transposed_vectors)
        if self._embeddings is None:
            return scores
        return self._add_embedding_scores(scores, history @ self._embeddings)

    def fold_in(self, histories: Train) -> Adapter:
        return copy_with(self, _history=self._build_history(histories))

    def item_similarities(self, items: np.ndarray) -> Any:
        scores = self._vectors[items] @ self._transposed_vectors
        if self._embeddings is None:
            return scores
        return self._add_embedding_scores(scores, self._embeddings[items])

    def _build_history(self, train: Train) -> Any:
        """Build the users x items weights: of all positives, or of the `latest` ones."""
        if self.latest is None:
            return train.matrix(train.weights(self.weight))
        events = require_ordered_events(train)
        weights = 1 / np.arange(1, self.latest + 1)
        return build_recency_matrix(events, weights, train.n_items)

    def _add_embedding_scores(self, scores: Any, queries: np.ndarray) -> np.ndarray:
        """Add `queries` . embeddings to the TF-IDF `scores`. A sum of 0 becomes NaN (unscored)."""
        assert self._embeddings is not None
        total = np.nan_to_num(as_dense(scores)) + queries @ self._embeddings.T
        return np.where(total == 0, np.nan, total)
