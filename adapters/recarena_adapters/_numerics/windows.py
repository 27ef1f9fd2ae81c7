"""Windows over users' event sequences, as arrays of start indices and lengths."""

from typing import Any

import numpy as np

from recarena_adapters.base import Unsuited
from recarena_adapters.data import Sequences, Train

Windows = tuple[np.ndarray, np.ndarray]


def require_ordered_events(train: Train) -> Sequences:
    """Return `train.sequences()`, or raise Unsuited if the events have no order."""
    if not (events := train.sequences()).ordered:
        raise Unsuited("it needs times or `ordered` rows, and the data has neither")
    return events


def select_latest_windows(events: Sequences, users: np.ndarray, length: int) -> Windows:
    """Return the window of each user's last `length` events."""
    ends = events.starts[users + 1]
    starts = np.maximum(events.starts[users], ends - length)
    return starts, ends - starts


def tile_windows(events: Sequences, length: int, rng: np.random.Generator) -> Windows:
    """Cover every event that has a successor. A long history is split at a random offset."""
    user_starts = events.starts[:-1]
    sizes = np.diff(events.starts) - 1
    offsets = np.where(sizes > length, rng.integers(length, size=len(sizes)), 0)
    window_counts = np.where(sizes > 0, -(-(sizes + offsets) // length), 0)
    users = np.arange(len(sizes)).repeat(window_counts)
    window_indices = np.arange(len(users)) - (window_counts.cumsum() - window_counts)[users]
    window_starts = window_indices * length - offsets[users]
    window_ends = np.minimum(window_starts + length, sizes[users])
    return user_starts[users] + window_starts.clip(0), window_ends - window_starts.clip(0)


def pad_windows(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Build a matrix of each window's event indices, padded by repeating its last index."""
    return starts[:, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)


def build_window_matrix(
    events: Sequences,
    start_indices: np.ndarray,
    step: int,
    weights: np.ndarray,
    n_items: int,
    users: np.ndarray | None = None,
) -> Any:
    """Build a sparse row of items for each event index in `start_indices`.

    The item n events later (`step` = 1) or earlier (`step` = -1) in the same user's sequence gets
    `weights[n]`. A repeated item's weights are summed.
    """
    from scipy.sparse import csr_matrix

    users = events.users[start_indices] if users is None else users
    available_counts = (
        events.starts[users + 1] - start_indices
        if step > 0
        else start_indices + 1 - events.starts[users]
    )
    sizes = np.minimum(available_counts, len(weights))
    starts = np.append(0, sizes.cumsum())
    distances = np.arange(starts[-1]) - starts[:-1].repeat(sizes)
    items = events.items[start_indices.repeat(sizes) + step * distances]
    matrix = csr_matrix(
        (weights.astype("f4")[distances], items, starts), (len(start_indices), n_items)
    )
    matrix.sum_duplicates()
    return matrix


def build_recency_matrix(events: Sequences, weights: np.ndarray, n_items: int) -> Any:
    """Build a sparse users x items matrix, with `weights[n]` for a user's nth latest item."""
    users = np.arange(len(events.starts) - 1)
    return build_window_matrix(events, events.starts[1:] - 1, -1, weights, n_items, users)


def find_events_with_predecessor(events: Sequences) -> np.ndarray:
    """Return the indices of all events except each user's first."""
    return np.flatnonzero(np.diff(events.users) == 0) + 1


def compute_basket_ages(
    users: np.ndarray, times: np.ndarray, n_users: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each user's basket count, and each event's age as the number of later baskets.

    A basket is a user's consecutive events with the same time.
    """
    is_basket_start = (np.diff(users, prepend=-1) != 0) | (np.diff(times, prepend=np.nan) != 0)
    basket_counts = np.bincount(users[is_basket_start], minlength=n_users)
    return basket_counts, basket_counts.cumsum()[users] - is_basket_start.cumsum()
