"""The ranker's features for a candidate, other than the members' scores.

The ranker is trained on fewer rows than it is used with, so counts are divided by their mean.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from recarena_adapters import Sequences, Train
from recarena_adapters._numerics.sparse import compute_product_entries, scale_matrix
from recarena_adapters._numerics.tf_idf import compute_tf_idf
from recarena_adapters._numerics.windows import (
    build_recency_matrix,
    build_window_matrix,
    compute_basket_ages,
    find_events_with_predecessor,
)
from recarena_adapters.arrays import encode_pair_keys
from recarena_adapters.data import DAY

RECENT_FRACTIONS = (0.02, 0.1, 0.3)
PRIOR_ROWS = 5
HISTORY_WINDOW = 20
TRANSITION_WINDOW = 10

Feature = tuple[str, np.ndarray]  # its group, and a value for each id or candidate


class ItemFeatures:
    """Per-item feature `columns`, and the item data that user-item features need."""

    def __init__(self, train: Train) -> None:
        events = train.sequences()
        item_count = train.n_items
        user_counts, event_counts = (
            np.bincount(ids, minlength=item_count) for ids in (train.items, events.items)
        )
        self.popularity = np.log(_divide_by_mean(user_counts + 1))
        self.end_time = events.times.max()
        self.columns: list[Feature] = [("popularity", self.popularity)]
        self.columns.append(("repeats and recency", (event_counts + 1) / (user_counts + 1)))
        for fraction in RECENT_FRACTIONS:
            is_recent = events.times >= np.quantile(events.times, 1 - fraction, method="lower")
            recent = np.bincount(events.items, is_recent & events.targets, item_count)
            expected = event_counts * recent.sum() / event_counts.sum()
            self.columns += [
                ("trends", recent / max(recent.mean(), 1e-9)),
                ("trends", (recent + 1) / (expected + 1)),
            ]
        for reduction in (np.fmin, np.fmax):
            times = np.full(item_count, np.nan)
            reduction.at(times, events.items, events.times)
            self.columns.append(("trends", (self.end_time - times) / DAY))
        self.mean_times = np.bincount(events.items, events.times, item_count) / event_counts.clip(1)
        self.columns += _build_rating_features(train, train.items, train.low_rated().getnnz(axis=0))
        self.transitions = _count_transitions(events, item_count)
        self.tf_idf_vectors = compute_tf_idf(train)
        self.embeddings = train.item_vectors


class UserFeatures:
    """Per-user and user-item features, of the training users or of folded-in histories."""

    def __init__(self, rows: Train, items: ItemFeatures) -> None:
        events = rows.sequences()
        shape = (rows.n_users, rows.n_items)
        self.item_features = items
        positive_counts = np.bincount(rows.users, minlength=rows.n_users)
        popularity = np.bincount(rows.users, items.popularity[rows.items], shape[0])
        self.mean_popularity = popularity / positive_counts.clip(1)
        self.basket_counts, ages = compute_basket_ages(events.users, events.times, shape[0])
        last_times = np.where(
            positive_counts, np.append(np.nan, events.times)[events.starts[1:]], np.nan
        )
        self.last_times = last_times
        self.columns: list[Feature] = [
            ("the user", np.log1p(positive_counts)),
            ("the user", self.mean_popularity),
            ("the user", (items.end_time - last_times) / DAY),
            *_build_rating_features(rows, rows.users, rows.low_rated().getnnz(axis=1)),
        ]

        def sum_by_pair(values: np.ndarray) -> Any:
            return csr_matrix((values.astype(np.float32), (events.users, events.items)), shape)

        is_last = np.zeros(len(ages), bool)  # the latest event of its (user, item) pair
        keys = encode_pair_keys(events.users, events.items)
        is_last[len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]] = True
        age_days = (last_times[events.users] - events.times) / DAY
        self.pair_matrices = [
            sum_by_pair(events.targets),
            sum_by_pair(~events.targets),
            sum_by_pair(events.targets * 0.8**ages),
            sum_by_pair(is_last / (1 + ages)),
            sum_by_pair(is_last / (1 + age_days)),
        ]
        self.histories = [csr_matrix(rows.matrix().multiply(1 / positive_counts.clip(1)[:, None]))]
        for weights in (np.ones(1), 1 / np.arange(1, HISTORY_WINDOW + 1)):
            if not events.ordered:
                weights = np.zeros_like(weights)
            self.histories.append(build_recency_matrix(events, weights, shape[1]))

    def iter_candidate_features(
        self, users: np.ndarray, rows: np.ndarray, items: np.ndarray
    ) -> Iterator[Feature]:
        """Yield each feature of the candidates (`users[rows]`, `items`)."""
        item_features = self.item_features
        candidate_users = users[rows]
        yield from ((group, values[items]) for group, values in item_features.columns)
        yield from ((group, values[candidate_users]) for group, values in self.columns)
        yield "popularity", item_features.popularity[items] - self.mean_popularity[candidate_users]
        yield "trends", (self.last_times[candidate_users] - item_features.mean_times[items]) / DAY
        target_counts, *pair_values = (
            np.asarray(matrix[candidate_users, items]).ravel() for matrix in self.pair_matrices
        )
        for values in (
            target_counts,
            target_counts / self.basket_counts[candidate_users].clip(1),
            *pair_values,
        ):
            yield "repeats and recency", values
        tf_idf_vectors = item_features.tf_idf_vectors
        embeddings = item_features.embeddings
        for history in (matrix[users] for matrix in self.histories):
            yield (
                "order in time",
                compute_product_entries(history, item_features.transitions, rows, items),
            )
            profiles = history @ tf_idf_vectors
            yield "content", compute_product_entries(profiles, tf_idf_vectors, rows, items)
            if embeddings is not None:
                profiles = history @ embeddings
                yield "content", np.einsum("ij,ij->i", profiles[rows], embeddings[items])


def _count_transitions(events: Sequences, n_items: int) -> Any:
    """Count how often, and how closely, two items follow one another in either order."""
    target_rows = find_events_with_predecessor(events)
    if not events.ordered:
        target_rows = target_rows[:0]
    histories = build_window_matrix(
        events, target_rows - 1, -1, 1 / np.arange(1, TRANSITION_WINDOW + 1), n_items
    )
    counts = build_window_matrix(events, target_rows, 1, np.ones(1), n_items).T.tocsr() @ histories
    item_scales = (np.bincount(events.items, minlength=n_items) + PRIOR_ROWS) ** -0.5
    return scale_matrix((counts + counts.T).tocsr(), item_scales, item_scales)


def _divide_by_mean(counts: np.ndarray) -> np.ndarray:
    return counts / counts.mean()


def _build_rating_features(rows: Train, ids: np.ndarray, low_counts: np.ndarray) -> list[Feature]:
    """Compute each id's fraction of low ratings, and its positives' mean rating minus the top."""
    counts = np.bincount(ids, minlength=len(low_counts))
    rated = ~np.isnan(rows.ratings)
    gaps_to_top = np.where(rated, rows.ratings - (rows.scale or (0, 0))[1], 0)
    return [
        ("ratings", low_counts / (counts + low_counts + PRIOR_ROWS)),
        ("ratings", np.bincount(ids, gaps_to_top, len(low_counts)) / (counts + PRIOR_ROWS)),
    ]
