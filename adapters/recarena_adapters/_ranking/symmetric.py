"""Top-k similar items for every item, from the upper triangle of the symmetric cosine matrix."""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from recarena_adapters._ranking.topk import CHUNK_SIZE, is_ranked_before, replace_heap_root
from recarena_adapters.arrays import iter_slices

TILE_SIZE = 384  # a square of scores stays in the processor's cache


def merge_cosines(
    unit_vectors: np.ndarray, items: np.ndarray, top_items: np.ndarray, top_scores: np.ndarray
) -> None:
    """Fill a heap for each of `unit_vectors`, as `merge_top` does. Excluded `items` are -1."""
    thresholds = np.full(len(unit_vectors) + CHUNK_SIZE, -np.inf, unit_vectors.dtype)
    thresholds[len(unit_vectors) :] = np.inf
    tile_slices = [*iter_slices(len(unit_vectors), TILE_SIZE)]
    for tile_index, rows in enumerate(tile_slices):
        for columns in tile_slices[tile_index:]:
            tile = unit_vectors[rows] @ unit_vectors[columns].T
            _merge_tile(tile, rows.start, columns.start, items, thresholds, top_items, top_scores)


@njit(cache=True, nogil=True, inline="always")
def _mask_contenders(
    scores: np.ndarray, thresholds: np.ndarray, threshold: float, count: int
) -> np.uint32:
    """Set a bit for each score that reaches its row's `threshold` or its column's `thresholds`."""
    bits = np.uint32(0)
    for offset in range(count):
        score = scores[np.uint64(offset)]
        is_contender = (score >= threshold) | (score >= thresholds[np.uint64(offset)])
        bits |= np.uint32(is_contender) << np.uint32(offset)
    return bits


@njit(cache=True, nogil=True)
def _merge_tile(
    tile: np.ndarray,
    first_row: int,
    first_column: int,
    items: np.ndarray,
    thresholds: np.ndarray,
    top_items: np.ndarray,
    top_scores: np.ndarray,
) -> None:
    """Push each score above the diagonal onto the heaps of both its row and its column."""
    width = tile.shape[1]
    k = top_items.shape[1]
    for tile_row in range(len(tile)):
        row = first_row + tile_row
        for start in range(tile_row + 1 if first_row == first_column else 0, width, CHUNK_SIZE):
            scores = tile[tile_row, start:]
            column_thresholds = thresholds[first_column + start :]
            if start + CHUNK_SIZE <= width:  # a fixed length compiles to a few vector compares
                contender_mask = _mask_contenders(
                    scores, column_thresholds, thresholds[row], CHUNK_SIZE
                )
            else:
                contender_mask = _mask_contenders(
                    scores, column_thresholds, thresholds[row], width - start
                )
            while contender_mask:
                offset = np.int64(trailing_zeros(contender_mask))  # type: ignore[call-arg]
                contender_mask &= contender_mask - np.uint32(1)
                score = scores[offset]
                column = first_column + start + offset
                for heap_row, neighbour in ((row, column), (column, row)):
                    item = items[neighbour]
                    if item >= 0 and is_ranked_before(
                        score, item, top_scores[heap_row, 0], top_items[heap_row, 0]
                    ):
                        replace_heap_root(top_items[heap_row], top_scores[heap_row], k, item, score)
                        thresholds[heap_row] = top_scores[heap_row, 0]
