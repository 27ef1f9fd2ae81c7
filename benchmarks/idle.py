"""A model that does nothing, to measure the harness's overhead."""

import numpy as np

from recarena_adapters import Adapter, Pairs, Range, Train, param


class Idle(Adapter):
    learns_from = "ratings"

    level: float = param(3.0, Range(1, 5))

    def fit(self, train: Train) -> None:
        self._n_items = train.n_items

    def score(self, users: np.ndarray) -> np.ndarray:
        return np.full((len(users), self._n_items), self.level)

    def predict(self, pairs: Pairs) -> np.ndarray:
        return np.full(len(pairs), self.level)
