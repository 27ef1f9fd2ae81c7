"""Statistics of a fold's training data, for evaluation. Their size is linear in the id count."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from recarena_adapters import Features, Size
from recarena_adapters.arrays import find_row_starts
from recarena_adapters.interface import TrainData


@dataclass(frozen=True)
class TrainStats:
    rows: int
    trained_users: int
    scale: tuple[float, float] | None
    catalogue: np.ndarray  # the items that may be recommended
    popularity: np.ndarray  # the number of users of each item
    activity: np.ndarray  # the number of items of each user
    candidates: np.ndarray  # how many unseen catalogue items each user has
    warm_users: np.ndarray  # known to every model, whether it learns from positives or ratings
    warm_items: np.ndarray
    sizes: Mapping[str, Size]  # keyed by the kind of rows that a model trains on
    item_features: Features
    has_values: bool = False
    clicks: bool = False

    @classmethod
    def from_train_data(
        cls, train_data: TrainData, exclude_seen: bool = True, histories: TrainData | None = None
    ) -> Self:
        users, items = train_data.mask_warm_ids("likes")
        if train_data.scale:
            rating_users, rated_items = train_data.mask_warm_ids("ratings")
            users = users & rating_users
            items = items & rated_items
        query_data = histories or train_data
        activity = train_data.activity
        if histories:
            users = users | histories.mask_warm_ids("likes")[0]
            activity = np.maximum(activity, histories.activity)
        seen_users, seen_items = query_data.select_seen_pairs("targets" if exclude_seen else "none")
        if query_data.popularity[~train_data.catalogue].any():
            seen_users = seen_users[train_data.catalogue[seen_items]]
        seen_counts = np.diff(find_row_starts(seen_users, train_data.n_users))
        return cls(
            rows=len(
                train_data.users if train_data.event_ratings is None else train_data.event_ratings
            ),
            trained_users=int(np.count_nonzero(train_data.activity)),
            scale=train_data.scale,
            catalogue=train_data.catalogue,
            popularity=train_data.popularity.astype(np.int32),
            activity=activity.astype(np.int32),
            candidates=(np.count_nonzero(train_data.catalogue) - seen_counts).astype(np.int32),
            warm_users=users,
            warm_items=items,
            sizes=train_data.compute_sizes(),
            item_features=train_data.item_features,
            clicks=train_data.clicks,
        )

    @property
    def n_users(self) -> int:
        return len(self.activity)

    @property
    def n_items(self) -> int:
        return len(self.popularity)
