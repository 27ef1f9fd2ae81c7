"""Exact maximum inner product search, which skips the items that cannot reach a top-k list.

By Cauchy-Schwarz, u . q <= |u| |q|. Items are visited by descending norm, and a user is finished
once that bound falls below the k-th best score so far. In a long-tailed catalogue, most items
have small norms.
"""

from collections.abc import Iterator

import numpy as np

from recarena_adapters.factors import Factors

MIN_BLOCK_ITEMS, MAX_BLOCK_ITEMS = 256, 2048
MAX_BLOCK_CELLS = 1 << 17  # a block of scores stays in the processor's cache
ROUNDING_MARGIN = 1e-4  # relative to a score's magnitude; far above float32 rounding error


class Pruner:
    def __init__(self, factors: Factors, candidates: np.ndarray) -> None:
        """`candidates` has the item of each of the factors' rows, or -1 to exclude the row."""
        is_float32 = factors.users.dtype == factors.items.dtype == np.float32
        items = np.asarray(factors.items, np.float32 if is_float32 else np.float64)
        # A constant item column, such as the 1 that multiplies a user's bias, is a fixed offset.
        self._is_varying = (items != items[0]).any(axis=0)
        self._constants = np.where(self._is_varying, 0, items[0]).astype(float)
        norms = _compute_norms(items, self._is_varying) * (1 + ROUNDING_MARGIN)
        order = np.flatnonzero((candidates >= 0) & ~np.isnan(norms))
        order = order[np.argsort(-norms[order])]
        self._vectors = items[order]
        self._norms = norms[order]
        self._items = candidates[order]

    def iter_blocks(
        self, vectors: np.ndarray, users: np.ndarray, rows: np.ndarray, thresholds: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield blocks of scores of `vectors[users[rows]]`, with their rows and items.

        `thresholds` has each row's k-th best score so far, which the caller updates between blocks.
        """
        vectors = np.asarray(vectors[users[rows]], self._vectors.dtype)
        active = np.arange(len(rows))
        start = 0
        width = MIN_BLOCK_ITEMS
        if (
            len(rows) * len(self._items) <= MAX_BLOCK_CELLS
        ):  # the bounds would cost more than they save
            yield vectors @ self._vectors.T, rows, self._items
            return
        offsets = np.einsum("ij,j->i", vectors, self._constants, dtype=float)
        offsets += ROUNDING_MARGIN * (
            np.abs(vectors[:, ~self._is_varying]) @ np.abs(self._constants[~self._is_varying])
        )
        norms = _compute_norms(vectors, self._is_varying)
        while start < len(self._items) and len(active):
            bounds = offsets[active] + norms[active] * self._norms[start]
            active = active[bounds >= thresholds[rows[active]]]
            item_slice = slice(start, start + width)
            step = MAX_BLOCK_CELLS // width
            for batch_start in range(0, len(active), step):
                batch = active[batch_start : batch_start + step]
                yield (
                    vectors[batch] @ self._vectors[item_slice].T,
                    rows[batch],
                    self._items[item_slice],
                )
            start += width
            width = min(start, MAX_BLOCK_ITEMS)


def _compute_norms(vectors: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Compute each row's Euclidean norm over the columns in the mask `columns`."""
    return np.sqrt(np.einsum("ij,ij,j->i", vectors, vectors, columns, dtype=float))
