"""A fold's training data, as the harness sends it to a worker."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from recarena_adapters._ranking.vocabulary import Vocabulary
from recarena_adapters.arrays import build_dense_index, build_id_mask, find_row_starts
from recarena_adapters.base import Size
from recarena_adapters.data import Context, Events, Features, Pairs

# Which of a user's seen items a list excludes: none, those with a target event, or all.
SeenItems = Literal["none", "targets", "all"]


@dataclass(frozen=True)
class TrainData:
    """Every training row, each pair once, sorted by user and then by item.

    The ids are the whole data set's, so some have no row here.
    """

    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray  # NaN where unrated
    counts: np.ndarray | None
    times: np.ndarray | None
    positives: np.ndarray  # the rows that an implicit-feedback model learns from
    catalogue: np.ndarray  # the items that may be recommended
    scale: tuple[float, float] | None
    user_features: Features
    item_features: Features
    item_words: Features
    targets: np.ndarray | None = None  # the pairs with a target event, if events have types
    # If any pair is repeated: each event's row above, its time, and whether it is a target.
    event_rows: np.ndarray | None = None
    event_times: np.ndarray | None = None
    event_targets: np.ndarray | None = None
    event_positions: np.ndarray | None = None  # if the rows are ordered, whether repeated or not
    item_vectors: np.ndarray | None = None
    item_clusters: Features | None = None
    # If each row is an observation, as with context or labels. `ratings` then holds pairs' means.
    event_ratings: np.ndarray | None = None
    event_context: Context | None = None
    clicks: bool = False
    excluded: np.ndarray | None = None  # pairs that the split prevents from being hits
    # A hash of each user's id. Unlike the code, it does not change with the data's other ids.
    user_seeds: np.ndarray | None = None

    @property
    def n_users(self) -> int:
        return self.user_features.n_ids

    @property
    def n_items(self) -> int:
        return self.item_features.n_ids

    @cached_property
    def popularity(self) -> np.ndarray:
        """The number of distinct users of each item."""
        return np.bincount(self.items, minlength=self.n_items)

    @cached_property
    def activity(self) -> np.ndarray:
        """The number of distinct items of each user."""
        return np.diff(find_row_starts(self.users, self.n_users))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.from_training(self.select_observations()[0].context)  # type: ignore[arg-type]

    def select_observations(self) -> tuple[Pairs, np.ndarray]:
        """Return the rated rows before merging, with their context, and their ratings."""
        assert self.event_ratings is not None
        rows = slice(None) if self.event_rows is None else self.event_rows
        times = self.times if self.event_rows is None else self.event_times
        pairs = Pairs(self.users[rows], self.items[rows], times, self.event_context)
        rated_rows = mask_to_index(~np.isnan(self.event_ratings))
        return pairs.take(rated_rows), self.event_ratings[rated_rows]

    def select_seen_pairs(self, seen_items: SeenItems) -> tuple[np.ndarray, np.ndarray]:
        """Return the users and items of the pairs in `seen_items` or `self.excluded`."""
        rows: np.ndarray | slice
        if seen_items == "none":
            rows = slice(0) if self.excluded is None else self.excluded
        elif seen_items == "all" or self.targets is None:
            rows = slice(None)
        else:
            rows = self.targets if self.excluded is None else self.targets | self.excluded
        return self.users[rows], self.items[rows]

    def select_users(self, users: np.ndarray) -> "TrainData":
        """Keep only the rows of `users`."""
        rows = build_id_mask(users, self.n_users)[self.users]
        names = ("users", "items", "ratings", "counts", "times", "positives", "targets", "excluded")
        columns: dict[str, Any] = {
            name: column[rows] for name in names if (column := getattr(self, name)) is not None
        }
        events = self.select_events(rows)
        if self.event_rows is not None:
            columns |= zip(("event_rows", "event_times", "event_targets"), events, strict=False)
        columns |= {"event_ratings": None, "event_context": None}
        return replace(self, **columns, event_positions=events.positions)

    def select_events(self, rows: np.ndarray) -> Events:
        """Select the events of the rows in the mask `rows`, with their row indices renumbered."""
        event_mask = rows if self.event_rows is None else rows[self.event_rows]
        columns = Events(None, self.times, self.targets, self.event_positions)
        if self.event_rows is not None:
            row_indices = build_dense_index(rows)[self.event_rows]
            columns = Events(
                row_indices, self.event_times, self.event_targets, self.event_positions
            )
        return Events(*(column if column is None else column[event_mask] for column in columns))

    def mask_rows(self, learns_from: str) -> np.ndarray:
        """Mask the rows that a model learns from: the positives, or the rated rows."""
        return self.positives if learns_from == "likes" else ~np.isnan(self.ratings)

    def mask_warm_ids(self, learns_from: str) -> tuple[np.ndarray, np.ndarray]:
        """Mask the users and the items that have a row in `mask_rows(learns_from)`."""
        if learns_from not in self._warm_masks:
            rows = mask_to_index(self.mask_rows(learns_from))
            masks = (
                build_id_mask(self.users[rows], self.n_users),
                build_id_mask(self.items[rows], self.n_items),
            )
            self._warm_masks[learns_from] = masks
        return self._warm_masks[learns_from]

    @cached_property
    def _warm_masks(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {}

    def append_unknown_ids(self) -> "TrainData":
        """Append one user and one item without rows or features, which stand for unknown ids."""
        vectors = self.item_vectors
        return replace(
            self,
            catalogue=np.append(self.catalogue, False),
            user_features=replace(self.user_features, n_ids=self.n_users + 1),
            item_features=replace(self.item_features, n_ids=self.n_items + 1),
            item_words=replace(self.item_words, n_ids=self.n_items + 1),
            item_vectors=None if vectors is None else np.pad(vectors, ((0, 1), (0, 0))),
            user_seeds=None if self.user_seeds is None else np.pad(self.user_seeds, (0, 1)),
        )

    def compute_sizes(self) -> dict[str, Size]:
        """Count the users, items and rows that models learn from, by `learns_from`."""
        sizes = {}
        for learns_from in ("likes", "ratings"):
            masks = *self.mask_warm_ids(learns_from), self.mask_rows(learns_from)
            sizes[learns_from] = Size(*(int(np.count_nonzero(mask)) for mask in masks))
        return sizes


def mask_to_index(mask: np.ndarray) -> np.ndarray | slice:
    """Turn a mask into a faster index, which copies nothing if it selects all."""
    return slice(None) if mask.all() else np.flatnonzero(mask)
