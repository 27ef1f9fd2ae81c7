"""The fallback for ratings that a model cannot predict."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recarena_adapters import Pairs
from recarena_adapters.interface import TrainData, fit_damped_biases

MIN_PROBABILITY = 1e-9


class RatingFallback:
    """Fills in damped biases where a model cannot score, and clips to the scale.

    For clicks it fills in the click rate, and clips probabilities away from 0 and 1.
    """

    def __init__(self, train_data: TrainData) -> None:
        assert train_data.scale
        self._scale = train_data.scale
        self._predict: Callable[[np.ndarray, np.ndarray], Any]
        if train_data.clicks:
            click_rate = train_data.select_observations()[1].mean(dtype=float)
            self._scale = (MIN_PROBABILITY, 1 - MIN_PROBABILITY)
            self._predict = lambda *_: click_rate
        else:
            is_rated = train_data.mask_rows("ratings")
            rows = (
                train_data.users[is_rated],
                train_data.items[is_rated],
                train_data.ratings[is_rated],
            )
            self._predict = fit_damped_biases(
                *rows, (train_data.n_users, train_data.n_items)
            ).predict

    def complete(self, predictions: np.ndarray, pairs: Pairs) -> np.ndarray:
        """Return a copy of `predictions` with each NaN filled in, clipped to the scale."""
        missing_indices = np.flatnonzero(np.isnan(predictions))
        filled = predictions.copy()
        filled[missing_indices] = self._predict(
            pairs.users[missing_indices], pairs.items[missing_indices]
        )
        return filled.clip(*self._scale)
