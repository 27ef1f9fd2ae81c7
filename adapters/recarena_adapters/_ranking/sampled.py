"""Ranking a few candidates for each user, such as a test item and its sampled negatives."""

from itertools import pairwise

import numpy as np

from recarena_adapters._ranking.topk import ROTATION
from recarena_adapters.data import Pairs

ROWS_PER_SORT = 1 << 12  # many short sorts stay in the processor's cache


def rank_candidates(
    candidates: Pairs, scores: np.ndarray, popularity: np.ndarray, user_seeds: np.ndarray
) -> np.ndarray:
    """Return each candidate's rank in its user's order, from 0. Candidates are sorted by user.

    As in the whole catalogue, unscored items follow by popularity, and ties go to the lower id.
    """
    ranks = np.empty(len(scores), np.int32)
    edges = np.unique(candidates.users.searchsorted(candidates.users[::ROWS_PER_SORT]))
    for start, stop in pairwise([*edges, len(scores)]):
        batch = slice(start, stop)
        users = candidates.users[batch]
        items = candidates.items[batch]
        is_unscored = np.isnan(scores[batch])
        fallback_scores = np.where(is_unscored, popularity[items], 0)
        starts = users.searchsorted(users)
        sizes = users.searchsorted(users, "right") - starts
        indices = np.arange(len(users)) - starts
        rotated_indices = (indices + user_seeds[users].astype(np.int64) * ROTATION) % sizes
        tie_breakers = np.where(is_unscored & (fallback_scores == 0), rotated_indices, items)
        order = np.lexsort(
            [tie_breakers, -fallback_scores, np.where(is_unscored, np.inf, -scores[batch]), users]
        )
        ranks[start + order] = indices
    return ranks
