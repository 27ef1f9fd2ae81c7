"""A kernel that adds up the scores of models whose scales differ."""

import numpy as np
from numba import njit


# These fastmath flags allow reordered sums, but preserve NaN semantics.
@njit(cache=True, nogil=True, fastmath={"reassoc", "nsz"})
def add_standardised(
    scores: np.ndarray, weight: float, rows: np.ndarray, columns: np.ndarray, total: np.ndarray
) -> None:
    """Add weight * (score - row minimum) / row standard deviation to `total[rows, columns]`.

    A NaN in `scores` counts as the row's minimum, and leaves `total` unchanged. A NaN in `total`
    counts as 0.
    """
    for row in range(len(scores)):
        values = scores[row]
        total_row = total[rows[row]]
        minimum = _find_minimum(values)
        shifted_sum = squared_sum = 0.0
        for column in range(len(values)):
            shifted = np.float64(values[column] - minimum) if values[column] > minimum else 0.0
            shifted_sum += shifted
            squared_sum += shifted * shifted
        variance = squared_sum / len(values) - (shifted_sum / len(values)) ** 2
        factor = np.float32(weight / np.sqrt(variance) if variance > 0 else 0)
        for column in range(len(values)):
            previous = total_row[columns[column]]
            term = factor * (values[column] - minimum)
            updated = term if np.isnan(previous) else previous + term
            total_row[columns[column]] = previous if np.isnan(term) else updated


@njit(cache=True, nogil=True)
def _find_minimum(values: np.ndarray) -> np.float32:
    minimum = np.float32(np.inf)
    for score in values:
        minimum = score if score < minimum else minimum
    return minimum
