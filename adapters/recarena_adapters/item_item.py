"""The base class of models that score with an item-item similarity matrix."""

from typing import Any, ClassVar, Self

import numpy as np

from recarena_adapters.base import Adapter, copy_with
from recarena_adapters.data import Train


class ItemItemAdapter(Adapter):
    """A model that implements `similarities` instead of `fit`: scores are history @ similarities.

    It inherits the scoring, saving, similar items and an exact fold-in. If it declares a `weight`
    parameter, the history is weighted by `train.weights(weight)`.

    Examples
    --------
    >>> import pandas as pd, recarena
    >>> class Cooccurrence(ItemItemAdapter):
    ...     def similarities(self, train):
    ...         return train.matrix().T @ train.matrix()
    >>> orders = pd.DataFrame({"user": ["a", "a", "b"], "item": ["x", "y", "z"]})
    >>> model = recarena.model(Cooccurrence).fit(orders)
    >>> model.recommend_for({"visitor": ["y"]}, k=1)["item"].tolist()
    ['x']
    """

    family = "item-item"

    _state_attributes: ClassVar = {"history": "_history", "similarity": "_similarity"}

    def similarities(self, train: Train) -> Any:
        """Fit the model, and return a dense or sparse matrix with a row for each history item."""
        raise NotImplementedError(f"{type(self).__name__} must define similarities(train)")

    def history(self, train: Train) -> Any:
        """Build the sparse users x items matrix that multiplies the similarities."""
        return train.matrix(train.weights(getattr(self, "weight", "binary")))

    def fit(self, train: Train) -> None:
        matrix = self.similarities(train)
        self._similarity = (
            matrix.tocsr() if hasattr(matrix, "tocsr") else np.ascontiguousarray(matrix)
        )
        self._history = self.history(train)

    def score(self, users: np.ndarray) -> Any:
        scores = self._history[users] @ self._similarity
        if not isinstance(scores, np.ndarray):  # an item with no neighbour stays unscored
            scores.eliminate_zeros()
        return scores

    def fold_in(self, histories: Train) -> Self:
        return copy_with(self, _history=self.history(histories))

    def item_similarities(self, items: np.ndarray) -> Any:
        return self._similarity[items]
