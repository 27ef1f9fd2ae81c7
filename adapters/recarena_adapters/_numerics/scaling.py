"""Linear maps between the data's rating scale and the one that a model is trained on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recarena_adapters.data import Train
from recarena_adapters.factors import Factors

MAX_STARS = 5


@dataclass(frozen=True)
class RatingScaler:
    """Maps a rating to (rating - offset) / unit, so that parameters do not depend on the scale."""

    offset: float
    unit: float

    @classmethod
    def from_moments(cls, train: Train) -> Self:
        """Standardise the ratings to mean 0 and variance 1."""
        return cls(float(train.ratings.mean(dtype=float)), float(train.ratings.std(dtype=float)))

    @classmethod
    def from_scale(cls, train: Train) -> Self:
        """Convert the ratings to five stars, which the libraries' defaults assume.

        The scale, extended to 0, becomes 5 wide: 1-5 and 0.5-5 are unchanged, and a rating keeps
        its sign. A scale far above 0, such as 80-100, would be compressed, so it maps to 1-5.
        """
        assert train.scale
        low, high = map(float, train.scale)
        if high / 2 < low < high:
            unit = (high - low) / (MAX_STARS - 1)
            return cls(low - unit, unit)
        return cls(0.0, (max(high, 0) - min(low, 0)) / MAX_STARS)

    def transform(self, ratings: np.ndarray) -> np.ndarray:
        return (ratings - np.float32(self.offset)) / np.float32(self.unit or 1)

    def inverse_transform(self, scores: np.ndarray) -> np.ndarray:
        """Convert `scores` to ratings in place, to avoid copying a large block."""
        if (self.offset, self.unit) != (0, 1):
            scores *= self.unit
            scores += self.offset
        return scores

    def build_factors(
        self, users: np.ndarray, items: np.ndarray, biases: tuple[np.ndarray, ...] = ()
    ) -> Factors:
        """Build factors that predict ratings, from a model's vectors and user and item biases."""
        if not (biases or self.offset):
            return Factors(self.unit * users, items)
        user_bias, item_bias = biases or (np.zeros(len(users)), np.zeros(len(items)))
        return Factors.biased(
            self.unit * users, items, self.offset + self.unit * user_bias, self.unit * item_bias
        )
