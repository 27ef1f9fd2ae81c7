"""A rating scale as the few ordered levels of a softmax."""

from dataclasses import dataclass
from typing import Self

import numpy as np

MAX_LEVELS = 21
MAX_OFFSET = 2.0


@dataclass(frozen=True)
class Levels:
    values: np.ndarray  # ascending
    frequencies: np.ndarray  # each level's fraction of the ratings
    codes: np.ndarray  # each rating's level

    @classmethod
    def from_ratings(cls, ratings: np.ndarray) -> Self:
        """Make a level for each distinct rating or, if those are many, for each quantile bin."""
        upper_edges = np.unique(ratings)
        if len(upper_edges) > MAX_LEVELS:
            quantiles = np.linspace(0, 1, MAX_LEVELS + 1)[1:]
            upper_edges = np.unique(np.quantile(ratings, quantiles, method="inverted_cdf"))
        codes = np.searchsorted(upper_edges, ratings)
        counts = np.bincount(codes)
        return cls(np.bincount(codes, ratings) / counts, counts / len(codes), codes.astype("u1"))

    @property
    def standardised(self) -> np.ndarray:
        centred = self.values - self.frequencies @ self.values
        return centred / (np.sqrt(self.frequencies @ centred**2) or 1)

    def build_polynomial_basis(self, degree: int) -> np.ndarray:
        """Build a levels x degrees basis of polynomials, orthonormal over the ratings."""
        sqrt_frequencies = np.sqrt(self.frequencies)[:, None]
        powers = np.vander(
            self.standardised, min(degree + 1, len(sqrt_frequencies)), increasing=True
        )
        return np.linalg.qr(sqrt_frequencies * powers).Q / sqrt_frequencies

    def solve_offsets(self, shifts: np.ndarray) -> np.ndarray:
        """Find each t such that frequencies * exp(t * standardised) moves the mean by `shifts`.

        t is limited to +-`MAX_OFFSET`.
        """
        offsets = MAX_OFFSET * np.linspace(-1, 1, 201) ** 3  # finest near 0
        logits = np.outer(offsets, self.standardised)
        probabilities = self.frequencies * np.exp(logits - logits.max(axis=1, keepdims=True))
        means = probabilities @ self.values / probabilities.sum(axis=1)
        return np.interp(self.frequencies @ self.values + shifts, means, offsets)
