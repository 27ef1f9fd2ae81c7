"""Which interactions count as positives."""

from typing import Literal

import numpy as np

from recarena.data.dataset import Interactions
from recarena.protocol.encoded import EncodedDataset

Threshold = float | Literal["all"]

THRESHOLD_FRACTION = 0.7  # the `auto` threshold, as a fraction of the rating scale
MAX_STARS = 10
BIN_COUNT = 20
# Ratings at an end of the scale are outliers if their count is within both of these limits.
OUTLIER_FRACTION = 0.01  # of all ratings
OUTLIER_RATIO = 0.1  # of the count in the adjacent bin


def mask_positives(rows: Interactions, threshold: Threshold) -> np.ndarray:
    if threshold == "all" or rows.ratings is None:
        return np.ones(len(rows), bool)
    return ~(rows.ratings < threshold)  # an interaction without a rating is a positive


def choose_threshold(encoded: EncodedDataset, train: Interactions) -> Threshold:
    """Choose the lowest positive rating: 70% of the way up the scale, in whole or half stars."""
    ratings = train.observed_ratings
    if encoded.clicks or not len(ratings) or (encoded.all_positive and len(ratings) < len(train)):
        return "all"
    sample = ratings[:: len(ratings) // 100_000 + 1]
    # The mean rating of merged repeats may not be a multiple of `step`.
    step = next((step for step in (1, 0.5) if np.mean(sample % step == 0) > 0.99), None)
    low, high = encoded.scale or _find_inlier_range(sample, step)
    if step and not encoded.scale and high <= MAX_STARS:
        low = min(low, 1)  # star scales start at 1, even if no rating is that low
    threshold = round(low + THRESHOLD_FRACTION * (high - low), 9)
    return float(np.ceil(threshold / step) * step) if step else threshold


def _find_inlier_range(ratings: np.ndarray, step: float | None) -> tuple[float, float]:
    """Return the lowest and the highest rating, ignoring rare outliers at either end."""
    bin_width = (
        float(np.ptp(np.quantile(ratings, [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION]))) / BIN_COUNT
    )
    bin_width = step if step and step >= bin_width else bin_width or 1
    bins = np.rint(ratings / bin_width)
    levels, counts = np.unique(bins, return_counts=True)

    def count_outlier_levels(counts: np.ndarray) -> int:
        tail_counts = counts.cumsum()[:-1]
        is_rare = (tail_counts <= max(OUTLIER_FRACTION * len(ratings), 1)) & (
            tail_counts <= OUTLIER_RATIO * counts[1:]
        )
        return int(np.flatnonzero(is_rare).max(initial=-1)) + 1

    inlier_levels = levels[
        count_outlier_levels(counts) : len(levels) - count_outlier_levels(counts[::-1])
    ]
    if len(inlier_levels) >= 3:  # with fewer levels, the rare value is the signal, as in click data
        ratings = ratings[(bins >= inlier_levels[0]) & (bins <= inlier_levels[-1])]
    return float(ratings.min()), float(ratings.max())
