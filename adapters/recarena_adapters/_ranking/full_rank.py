"""The rank of each target item in the whole catalogue, without sorting the catalogue.

The kernels use scalar loops alone, since Numba takes many seconds to compile sorts and fancy
indexing, and every first run loads them.
"""

import numpy as np
from numba import njit

from recarena_adapters._ranking.topk import is_ranked_before, rotate_tail_index
from recarena_adapters.arrays import concatenate_ranges

BUCKETS_PER_TARGET = 32


def find_ranks(
    scores: np.ndarray,
    users: np.ndarray,
    user_seeds: np.ndarray,
    seen_starts: np.ndarray,
    seen_items: np.ndarray,
    item_columns: np.ndarray,
    order: np.ndarray,
    n_ranked: int,
    target_users: np.ndarray,
    targets: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Write each target's rank, from 0. A target that is not a candidate keeps its value.

    `item_columns` has each item's column in `scores`, or -1. Unscored items follow the scored ones
    in the fallback `order`, whose first `n_ranked` positions are the same for every user.
    """
    width = scores.shape[1]
    # Items without a column map to the sentinel `width`, and those not in `order` to its length.
    has_column = (item_columns >= 0) & (width > 0)
    item_columns = np.where(has_column, item_columns, width).astype(np.uint32)
    item_positions = np.full(len(item_columns), len(order), np.uint32)
    item_positions[order] = np.arange(len(order))
    first_indices = target_users.searchsorted(users)
    counts = target_users.searchsorted(users, "right") - first_indices
    row_starts = np.append(0, counts.cumsum())
    rows = np.arange(len(users)).repeat(counts)
    indices = concatenate_ranges(first_indices, counts)
    if width:  # sort each row's targets as its list would
        columns = item_columns[targets[indices]]
        indices = indices[np.lexsort([columns, -scores[rows, columns.clip(max=width - 1)], rows])]
    target_ranks = np.full(len(indices), -1, np.int32)
    _rank_rows(
        scores,
        (users, user_seeds, seen_starts, seen_items),
        (item_columns, item_positions, item_columns[order], n_ranked),
        item_columns[item_positions == len(order)],
        row_starts,
        targets[indices].astype(np.int32),
        target_ranks,
    )
    is_candidate = target_ranks >= 0
    ranks[indices[is_candidate]] = target_ranks[is_candidate]


@njit(cache=True, nogil=True)
def _rank_rows(
    scores: np.ndarray,
    user_arrays: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    item_arrays: tuple[np.ndarray, np.ndarray, np.ndarray, int],
    excluded_columns: np.ndarray,
    row_starts: np.ndarray,
    targets: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Rank ``targets[row_starts[row]:row_starts[row + 1]]``, which are sorted by their scores."""
    users, user_seeds, seen_starts, seen_items = user_arrays
    item_columns, item_positions, ordered_columns, n_ranked = item_arrays
    width = scores.shape[1]
    size = len(ordered_columns)
    values = np.full(width + 1, np.nan)
    last_excluder = np.full(size + 1, -1, np.int32)
    unscored_before = np.empty(size, np.int32)
    scored_indices = np.empty(len(targets), np.int64)
    scored_columns = np.empty(len(targets), np.int64)
    steps = np.empty(len(targets), np.int64)  # of unscored targets, in the fallback's order
    for row in range(len(users)):
        user = users[row]
        for column in range(width):
            values[column] = scores[row, column]
        for column in excluded_columns:
            values[column] = np.nan
        last_excluder[size] = row
        for index in range(seen_starts[user], seen_starts[user + 1]):
            values[item_columns[seen_items[index]]] = np.nan
            last_excluder[item_positions[seen_items[index]]] = row
        scored_count = 0
        max_step = -1
        for index in range(row_starts[row], row_starts[row + 1]):
            position = int(np.int64(item_positions[targets[index]]))  # signed, for the rotation
            steps[index] = -1
            if last_excluder[position] == row:
                continue
            if np.isnan(values[item_columns[targets[index]]]):
                steps[index] = rotate_tail_index(position, n_ranked, size, -user_seeds[user])
                max_step = max(max_step, steps[index])
            else:
                scored_indices[scored_count] = index
                scored_columns[scored_count] = item_columns[targets[index]]
                scored_count += 1
        if scored_count:
            outrank_counts = _count_outranking(values, scored_columns[:scored_count])
            rank = 0
            for target in range(scored_count):
                rank += outrank_counts[target]
                ranks[scored_indices[target]] = rank
        if max_step >= 0:
            rank = 0
            for column in range(width):
                rank += not np.isnan(values[column])
            for step in range(max_step + 1):
                unscored_before[step] = rank
                position = rotate_tail_index(step, n_ranked, size, user_seeds[user])
                has_no_score = np.isnan(values[ordered_columns[position]])
                rank += has_no_score & (last_excluder[position] != row)
            for index in range(row_starts[row], row_starts[row + 1]):
                if steps[index] >= 0:
                    ranks[index] = unscored_before[steps[index]]


@njit(cache=True, nogil=True)
def _count_outranking(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each of the sorted target `columns`, count the scores whose first lower target it is.

    The targets' range of scores is divided into equal buckets, most of which hold no target. So a
    table gives the first target that a score outranks, and few scores need a binary search.
    """
    last_bucket = BUCKETS_PER_TARGET * len(columns)
    max_score = values[columns[0]]
    scale = (last_bucket - 2) / max(max_score - values[columns[-1]], 1e-30)

    def find_bucket(value: float) -> np.uint32:
        position = (max_score - value) * scale + 1
        # NaN fails the comparison, so it goes in the last bucket.
        return np.uint32(max(position if position < last_bucket else last_bucket, 0))

    bucket_starts = np.zeros(last_bucket + 2, np.uint32)
    for column in columns:
        bucket_starts[find_bucket(values[column]) + 1] += 1
    for index in range(last_bucket + 1):
        bucket_starts[index + 1] += bucket_starts[index]
    outrank_counts = np.zeros(len(columns) + 1, np.uint32)
    for column in range(len(values)):
        value = values[column]
        bucket = np.uint64(find_bucket(value))
        low = np.uint64(bucket_starts[bucket])
        high = np.uint64(bucket_starts[bucket + np.uint64(1)])
        while low < high:
            middle = (low + high) >> np.uint64(1)
            if is_ranked_before(value, column, values[columns[middle]], columns[middle]):
                high = middle
            else:
                low = middle + np.uint64(1)
        outrank_counts[low] += 1
    return outrank_counts
