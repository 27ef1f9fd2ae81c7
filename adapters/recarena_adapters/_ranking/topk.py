"""Top-k selection, which masks seen items, breaks ties and applies the fallback.

Ties go to the lower id, and ids are in the order of a seeded hash. `full_rank` and `sampled`
must give the same order.
"""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

CHUNK_SIZE = 32
ROTATION = 2_654_435_761  # a prime, so that users' offsets cover a tail of any length


@njit(cache=True, nogil=True, inline="always")
def _has_contender(scores: np.ndarray, start: int, threshold: float) -> bool:
    """Check whether any of `CHUNK_SIZE` scores from `start` reaches `threshold`, or is -inf."""
    # No early exit and a fixed length, so that this compiles to a few vector compares.
    has_contender = False
    for offset in range(CHUNK_SIZE):
        score = scores[np.uint64(start + offset)]
        has_contender |= (score >= threshold) | (score == -np.inf)
    return has_contender


@njit(cache=True, nogil=True, inline="always")
def _mask_contenders(scores: np.ndarray, start: int, count: int, threshold: float) -> np.uint32:
    """Set a bit for each score that reaches `threshold`, or is -inf, without branching."""
    bits = np.uint32(0)
    for offset in range(count):
        score = scores[np.uint64(start + offset)]
        bits |= np.uint32((score >= threshold) | (score == -np.inf)) << np.uint32(offset)
    return bits


@njit(cache=True, nogil=True, inline="always")
def is_ranked_before(
    score: float, tie_breaker: int, other_score: float, other_tie_breaker: int
) -> bool:
    """Check whether `score` ranks before `other_score`. The lower tie-breaker wins a tie."""
    return (score > other_score) | ((score == other_score) & (tie_breaker < other_tie_breaker))


@njit(cache=True, nogil=True, inline="always")
def replace_heap_root(
    items: np.ndarray, scores: np.ndarray, size: int, item: int, score: float
) -> None:
    """Replace the root of a min-heap of `size` entries, and sift it down."""
    parent = np.uint64(0)
    child = np.uint64(1)
    unsigned_one = np.uint64(1)
    while child < size:
        sibling = min(child + unsigned_one, np.uint64(size - 1))
        child += np.uint64(
            is_ranked_before(scores[child], items[child], scores[sibling], items[sibling])
        )
        if not is_ranked_before(score, item, scores[child], items[child]):
            break
        scores[parent], items[parent] = scores[child], items[child]
        parent = child
        child = child + child + unsigned_one
    scores[parent], items[parent] = score, item


@njit(cache=True, nogil=True)
def merge_top(
    scores: np.ndarray,
    rows: np.ndarray,
    items: np.ndarray,
    users: np.ndarray,
    seen_starts: np.ndarray,
    seen_items: np.ndarray,
    last_excluder: np.ndarray,
    top_items: np.ndarray,
    top_scores: np.ndarray,
) -> bool:
    """Push `scores`, whose columns are `items` (-1: excluded), onto the heaps of `rows`.

    Until `sort_top`, each list is a min-heap, initialised with items of -1 and scores of -inf. NaN
    is never pushed. `last_excluder` is scratch space: the last user who excluded each item. Returns
    False if a score is infinite.
    """
    width = scores.shape[1]
    k = top_items.shape[1]
    for position, row in enumerate(rows):
        row_scores = scores[position]
        user = users[row]
        heap_items = top_items[row]
        heap_scores = top_scores[row]
        threshold = scores.dtype.type(heap_scores[0])
        has_marked_seen = False
        for start in range(0, width, CHUNK_SIZE):
            if start + CHUNK_SIZE <= width and not _has_contender(row_scores, start, threshold):
                continue
            if not has_marked_seen:
                has_marked_seen = True
                for item in seen_items[seen_starts[user] : seen_starts[user + 1]]:
                    last_excluder[np.uint32(item)] = user
            contender_mask = _mask_contenders(
                row_scores, start, min(CHUNK_SIZE, width - start), threshold
            )
            while contender_mask:
                column = start + trailing_zeros(contender_mask)  # type: ignore[call-arg]
                contender_mask &= contender_mask - np.uint32(1)
                score, item = row_scores[column], items[column]
                if np.isinf(score):
                    return False
                if (
                    item >= 0
                    and last_excluder[item] != user
                    and is_ranked_before(score, item, heap_scores[0], heap_items[0])
                ):
                    replace_heap_root(heap_items, heap_scores, k, item, score)
                    threshold = scores.dtype.type(heap_scores[0])
    return True


@njit(cache=True, nogil=True)
def merge_top_sparse(
    scores: tuple[np.ndarray, np.ndarray, np.ndarray],
    rows: np.ndarray,
    items: np.ndarray,
    users: np.ndarray,
    seen_starts: np.ndarray,
    seen_items: np.ndarray,
    last_excluder: np.ndarray,
    top_items: np.ndarray,
    top_scores: np.ndarray,
) -> bool:
    """Like `merge_top`, for scores as the arrays of a CSR matrix: indptr, indices and data."""
    starts, columns, values = scores
    for position, row in enumerate(rows):
        user = users[row]
        heap_items = top_items[row]
        heap_scores = top_scores[row]
        for item in seen_items[seen_starts[user] : seen_starts[user + 1]]:
            last_excluder[item] = user
        for entry in range(starts[position], starts[position + 1]):
            score = values[entry]
            if np.isinf(score):
                return False
            if score >= heap_scores[0]:
                item = items[columns[entry]]
                if (
                    item >= 0
                    and last_excluder[item] != user
                    and is_ranked_before(score, item, heap_scores[0], heap_items[0])
                ):
                    replace_heap_root(heap_items, heap_scores, top_items.shape[1], item, score)
    return True


@njit(cache=True, nogil=True)
def sort_top(top_items: np.ndarray, top_scores: np.ndarray) -> None:
    """Turn each heap into a list, best first."""
    for row in range(len(top_items)):
        heap_items, heap_scores = top_items[row], top_scores[row]
        for last in range(len(heap_items) - 1, 0, -1):
            item, score = heap_items[last], heap_scores[last]
            heap_items[last], heap_scores[last] = heap_items[0], heap_scores[0]
            replace_heap_root(heap_items, heap_scores, last, item, score)


@njit(cache=True, nogil=True, inline="always")
def rotate_tail_index(index: int, n_ranked: int, size: int, user_seed: int) -> int:
    """Rotate an `index` in a fallback order's unranked tail by a user-specific offset.

    One fixed order of unranked items could score well by luck, whereas a rotation for each user
    scores at chance. Negating `user_seed` inverts the rotation.
    """
    if index < n_ranked:
        return index
    return n_ranked + (index - n_ranked + user_seed * ROTATION) % (size - n_ranked)


@njit(cache=True, nogil=True)
def fill_in_order(
    users: np.ndarray,
    user_seeds: np.ndarray,
    seen_starts: np.ndarray,
    seen_items: np.ndarray,
    order: np.ndarray,
    n_ranked: int,
    n_items: int,
    top_items: np.ndarray,
) -> None:
    """Complete the lists that end in -1 with the unseen items of a fallback order."""
    last_excluder = np.full(n_items, -1)
    k = top_items.shape[1]
    for row, user in enumerate(users):
        if top_items[row, k - 1] >= 0:
            continue
        for item in seen_items[seen_starts[user] : seen_starts[user + 1]]:
            last_excluder[item] = row
        index = 0
        while top_items[row, index] >= 0:
            last_excluder[top_items[row, index]] = row
            index += 1
        for step in range(len(order)):
            if index == k:
                break
            item = order[rotate_tail_index(step, n_ranked, len(order), user_seeds[user])]
            if last_excluder[item] != row:
                top_items[row, index] = item
                index += 1
