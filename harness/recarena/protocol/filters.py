"""Merging repeated user-item pairs, and k-core filtering."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field

from recarena._utils.schema import Schema
from recarena.data.dataset import Interactions
from recarena.errors import InputError
from recarena.protocol.id_encoding import mask_pair_starts


class Filter(Schema):
    rated_only: bool = False
    min_rating: float | None = None
    min_user: int = Field(default=1, ge=1)
    min_item: int = Field(default=1, ge=1)

    @property
    def has_minimum(self) -> bool:
        return max(self.min_user, self.min_item) > 1

    @property
    def reason(self) -> str:
        return f"below min_user {self.min_user} or min_item {self.min_item}"

    def iter_rating_masks(self, rows: Interactions) -> Iterator[tuple[np.ndarray, str]]:
        """For each rating filter, yield a mask of the rows to keep and the reason for the rest."""
        if self.rated_only:
            yield rows.rated, "unrated"
        if self.min_rating is not None:
            if rows.ratings is None:
                raise InputError("filter.min_rating needs ratings, and this data has none")
            yield ~(rows.ratings < self.min_rating), f"rated below {self.min_rating:g}"

    def mask_k_core(self, rows: Interactions) -> np.ndarray:
        """Mask the sorted rows whose pair is in the k-core for `min_user` and `min_item`."""
        is_pair_start = mask_pair_starts(rows)
        pair_mask = mask_k_core(
            rows.users[is_pair_start], rows.items[is_pair_start], self.min_user, self.min_item
        )
        return pair_mask[np.cumsum(is_pair_start) - 1]

    def mask_retained_ids(self, rows: Interactions, train: Interactions) -> np.ndarray:
        """Mask the rows whose ids occur in `train`, checking only ids with a minimum above 1."""
        is_retained = np.ones(len(rows), bool)
        if self.min_user > 1:
            is_retained &= np.isin(rows.users, train.users)
        if self.min_item > 1:
            is_retained &= np.isin(rows.items, train.items)
        return is_retained


def mask_k_core(users: np.ndarray, items: np.ndarray, min_user: int, min_item: int) -> np.ndarray:
    """Mask the k-core: the largest set of distinct pairs in which every id has its minimum."""
    mask = np.zeros(len(users), bool)
    remaining_indices = np.arange(len(users))
    while True:
        meets_minimum = (np.bincount(users) >= min_user)[users] & (np.bincount(items) >= min_item)[
            items
        ]
        if meets_minimum.all():
            mask[remaining_indices] = True
            return mask
        users, items = users[meets_minimum], items[meets_minimum]
        remaining_indices = remaining_indices[meets_minimum]


def merge_repeats(rows: Interactions) -> Interactions:
    """Merge the rows of each pair: counts and values are summed, and the latest rating is kept.

    Ratings with equal or no times are averaged. Rows with context are returned unmerged.
    """
    return merge_pairs(rows) if rows.context is None else rows


def merge_pairs(rows: Interactions) -> Interactions:
    """Like `merge_repeats`, but rows with context are merged too, and their ratings averaged."""
    is_pair_start = mask_pair_starts(rows)
    if is_pair_start.all():
        return rows
    starts = np.flatnonzero(is_pair_start)
    pair_indices = np.cumsum(is_pair_start) - 1
    ratings = None
    if rows.ratings is not None:
        is_averaged = ~np.isnan(rows.ratings)
        if rows.order is not None and rows.context is None:
            latest_times = np.maximum.reduceat(np.where(is_averaged, rows.order, -np.inf), starts)
            is_averaged &= rows.order == latest_times[pair_indices]
        sums = np.bincount(pair_indices[is_averaged], rows.ratings[is_averaged], len(starts))
        with np.errstate(invalid="ignore"):
            ratings = sums / np.bincount(pair_indices[is_averaged], minlength=len(starts))
    # Without ratings or counts, a pair's count is its number of rows.
    counts = np.ones(len(rows)) if rows.counts is None and ratings is None else rows.counts
    values: Any = rows.values
    if values is not None and rows.targets is not None:
        values = values * rows.targets  # the price of a viewed item is no revenue
    return Interactions(
        users=rows.users[starts],
        items=rows.items[starts],
        ratings=ratings,
        counts=None if counts is None else np.add.reduceat(counts, starts),
        times=None if rows.times is None else np.maximum.reduceat(rows.times, starts),
        targets=None if rows.targets is None else np.logical_or.reduceat(rows.targets, starts),
        values=None if rows.values is None else np.add.reduceat(values, starts),
        positions=None if rows.positions is None else np.maximum.reduceat(rows.positions, starts),
    )
