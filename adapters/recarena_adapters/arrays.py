"""Index arithmetic on NumPy arrays."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

BLOCK_CELLS = 1 << 24
BLOCK_USERS = 128


def find_row_starts(rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Build CSR row pointers from the sorted array `rows`."""
    return np.searchsorted(rows, np.arange(n_rows + 1, dtype=rows.dtype))


def concatenate_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Join ``arange(start, start + size)`` for each of `starts` and `sizes`."""
    return np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)


def encode_pair_keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Encode each pair as one int64 key, which sorts by user and then by item."""
    return (users.astype(np.int64) << 32) | items


def decode_pair_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Decode pair keys into users and items."""
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def build_id_mask(ids: np.ndarray, count: int) -> np.ndarray:
    """Mask the ids below `count` that occur in `ids`."""
    mask = np.zeros(count, bool)
    mask[ids] = True
    return mask


def build_dense_index(mask: np.ndarray) -> np.ndarray:
    """Number the true entries of `mask` from 0, and give the false ones -1."""
    return np.where(mask, np.cumsum(mask) - 1, -1).astype(np.int32)


def iter_blocks(count: int, width: int) -> Iterator[slice]:
    """Divide `count` users into blocks whose scores for `width` items take bounded memory."""
    return iter_slices(count, min(BLOCK_USERS, BLOCK_CELLS // max(width, 1)))


def compute_in_blocks(compute: Callable[[np.ndarray], Any], rows: np.ndarray, width: int) -> Any:
    """Apply `compute` to blocks of `rows`, and stack its sparse results.

    Blocks bound the memory of the dense intermediate of `width` columns that `compute` builds.
    """
    from scipy.sparse import vstack

    return vstack([compute(rows[block]) for block in iter_blocks(len(rows), width)], "csr")


def iter_slices(count: int, step: int) -> Iterator[slice]:
    """Divide `range(count)` into slices of at most `step` elements."""
    step = max(step, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def as_dense(scores: Any) -> Any:
    """Convert sparse scores to an array, with NaN where none is stored."""
    if not hasattr(scores, "tocoo"):
        return scores
    entries = scores.tocsr().tocoo()
    dense = np.full(entries.shape, np.nan, np.result_type(entries.dtype, np.float32))
    dense[entries.row, entries.col] = entries.data
    return dense
