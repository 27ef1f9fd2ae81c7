"""Fold-in: computing a new user's vector from their history, with the item vectors fixed."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from recarena_adapters.arrays import find_row_starts
from recarena_adapters.data import Train

FoldInFunction = Callable[[Train], np.ndarray]
MAX_SAMPLE_SIZE = 20_000  # the users, or ratings, from which a fold-in is estimated
RIDGE = 1e-4  # per user: the regression may have more inputs than users


def solve_users(
    histories: Train,
    items: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None = None,
    ridges: np.ndarray | None = None,
) -> np.ndarray:
    """Solve (diag(ridges) + sum of weight q q') x = sum of target q, over each user's items q.

    `weights` and `ridges` default to 1. A user with fewer items than factors uses the dual form,
    whose system is smaller.
    """
    from scipy.linalg.lapack import get_lapack_funcs

    factor_count = items.shape[1]
    (solve,) = get_lapack_funcs(("gesv",), (items, targets))
    vectors = np.empty((histories.n_users, factor_count))
    starts = find_row_starts(histories.users, histories.n_users)
    for user, (start, stop) in enumerate(pairwise(starts.tolist())):
        item_vectors = items.take(histories.items[start:stop], 0)
        scale = None
        if ridges is not None:
            scale = ridges[user] ** -0.5
            item_vectors = item_vectors * scale
        weighted = item_vectors if weights is None else item_vectors * weights[start:stop, None]
        is_dual = stop - start < factor_count
        system = weighted @ item_vectors.T if is_dual else item_vectors.T @ weighted
        system.flat[:: len(system) + 1] += 1
        solution = solve(
            system, targets[start:stop] if is_dual else targets[start:stop] @ item_vectors
        )[2]
        vectors[user] = solution @ item_vectors if is_dual else solution
        if scale is not None:
            vectors[user] *= scale
    return vectors


def build_als_user_step(
    items: np.ndarray, regularization: float
) -> Callable[[Train, np.ndarray], np.ndarray]:
    """Build the exact user step of weighted ALS, given each row's confidence.

    The item Gram matrix, which all users' systems share, is factorised once.
    """
    items = items.astype(float)
    eigenvalues, eigenvectors = np.linalg.eigh(items.T @ items)
    whiten = eigenvectors / np.sqrt(
        (eigenvalues + regularization).clip(eigenvalues[-1] * 1e-12 + 1e-30)
    )
    whitened = (items @ whiten).astype(np.float32)  # whitening makes single precision enough

    def solve_step(histories: Train, confidence: np.ndarray) -> np.ndarray:
        confidence = confidence.astype(np.float32)
        return solve_users(histories, whitened, confidence, confidence - 1) @ whiten.T

    return solve_step


def fit_posterior_mean(users: np.ndarray, items: np.ndarray, train: Train) -> FoldInFunction:
    """Regress a user's ratings on the item vectors, with the trained users as a Gaussian prior."""
    rows = slice(None, None, len(train) // MAX_SAMPLE_SIZE + 1)
    predictions = np.einsum("ij,ij->i", users[train.users[rows]], items[train.items[rows]])
    noise_std = max(
        float(np.std(train.ratings[rows] - predictions)),
        0.3 * float(train.ratings[rows].std()),
        1e-6,
    )
    mean = users.mean(axis=0, dtype=float)
    variances, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(users.T, bias=True)))
    prior = eigenvectors * np.sqrt(variances.clip(0))
    mean_predictions = items @ mean
    whitened = items @ prior / noise_std

    def fold_in_users(histories: Train) -> np.ndarray:
        residuals = (histories.ratings - mean_predictions[histories.items]) / noise_std
        return mean + solve_users(histories, whitened, residuals) @ prior.T

    return fold_in_users


def fit_regression(users: np.ndarray, items: np.ndarray, train: Train) -> FoldInFunction:
    """Predict a user's vector from their items' vectors, by least squares over trained users."""
    items = items.astype(float)

    def build_inputs(histories: Train, rows: slice = slice(None)) -> np.ndarray:
        matrix = histories.matrix()[rows]
        sums = matrix @ items
        history_lengths = np.diff(matrix.indptr).clip(1)[:, None]
        return np.hstack(
            [sums / np.sqrt(history_lengths), sums / history_lengths, np.log(history_lengths)]
        )

    warm = np.bincount(train.users, minlength=train.n_users)[:MAX_SAMPLE_SIZE] > 0
    x, y = (
        build_inputs(train, slice(MAX_SAMPLE_SIZE))[warm],
        users[:MAX_SAMPLE_SIZE][warm].astype(float),
    )
    x_mean = x.mean(axis=0)
    y_mean = y.mean(axis=0)
    x_std = x.std(axis=0) + 1e-9
    x = (x - x_mean) / x_std
    gram = x.T @ x + (RIDGE * len(x) + 1) * np.eye(x.shape[1])
    coefficients = np.linalg.solve(gram, x.T @ (y - y_mean)) / x_std[:, None]
    return lambda histories: y_mean + (build_inputs(histories) - x_mean) @ coefficients
