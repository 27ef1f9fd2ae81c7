"""Damped biases: a baseline, and the fallback for ratings that a model cannot predict."""

from dataclasses import dataclass

import numpy as np

DAMPING = 5.0


@dataclass(frozen=True)
class Biases:
    mean: float
    users: np.ndarray
    items: np.ndarray

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.mean + self.users[users] + self.items[items]


def fit_damped_biases(
    users: np.ndarray,
    items: np.ndarray,
    ratings: np.ndarray,
    shape: tuple[int, int],
    user_damping: float = DAMPING,
    item_damping: float = DAMPING,
) -> Biases:
    """Fit the item biases, and then the user biases to their residuals.

    b_i = sum(r - mean) / (n_i + damping), and b_u = sum(r - mean - b_i) / (n_u + damping)
    """
    mean = float(ratings.mean(dtype=np.float64))
    residuals = np.subtract(ratings, mean, dtype=np.float64)
    item_biases = _compute_damped_means(items, residuals, shape[1], item_damping)
    residuals -= item_biases[items]
    user_biases = _compute_damped_means(users, residuals, shape[0], user_damping)
    return Biases(mean, user_biases, item_biases)


def _compute_damped_means(
    ids: np.ndarray, values: np.ndarray, count: int, damping: float
) -> np.ndarray:
    return np.bincount(ids, values, count) / (np.bincount(ids, minlength=count) + damping).clip(1)
