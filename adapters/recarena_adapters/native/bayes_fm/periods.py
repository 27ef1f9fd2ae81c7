"""Groups of ratings by time or context, each with a bias: a user's day, an item's weather."""

from dataclasses import dataclass
from itertools import product
from typing import Literal, Self

import numpy as np

from recarena_adapters import Pairs
from recarena_adapters.data import DAY

OwnerKind = Literal["users", "items", "everyone"]

MINUTE = 60
PERIOD_LENGTHS: dict[OwnerKind, tuple[int, ...]] = {  # in seconds, the longest first
    "users": (30 * DAY, DAY, 10 * MINUTE, MINUTE),
    "items": (60 * DAY,),
    "everyone": (DAY,),
}
# Groups that barely differ from coarser ones, or from single ratings, are not identifiable. They
# would absorb an arbitrary part of a constant bias, which later predictions would then lose.
MIN_GROWTH = 1.1


@dataclass(frozen=True)
class PeriodIndex:
    """The (owner, period) pairs that hold a training rating.

    With a `field`, a value of that field of the context replaces the period.
    """

    by: OwnerKind
    length: int  # of a period, in seconds
    periods: np.ndarray  # sorted and distinct
    keys: np.ndarray  # sorted; owner * len(periods) + the index in `periods`
    field: int | None = None

    @classmethod
    def from_pairs(
        cls, pairs: Pairs, by: OwnerKind, length: int, field: int | None = None
    ) -> tuple[Self, np.ndarray]:
        """Index the groups of these pairs. Also returns each pair's group."""
        periods, period_indices = np.unique(
            _compute_periods(pairs, length, field), return_inverse=True
        )
        keys, groups = np.unique(
            _get_owners(pairs, by) * len(periods) + period_indices, return_inverse=True
        )
        return cls(by, length, periods, keys, field), groups.astype(np.uint32)

    def look_up_values(self, values: np.ndarray, pairs: Pairs) -> np.ndarray:
        """Look up the value of each pair's group, or 0 where training had no such group."""
        if (pairs.times if self.field is None else pairs.context) is None:
            return np.zeros(len(pairs))
        period_indices, is_period = _search_sorted(
            _compute_periods(pairs, self.length, self.field), self.periods
        )
        groups, is_group = _search_sorted(
            _get_owners(pairs, self.by) * len(self.periods) + period_indices, self.keys
        )
        return np.where(is_period & is_group, values[groups], 0)


def group_by_period(pairs: Pairs) -> list[tuple[PeriodIndex, np.ndarray]]:
    """Group the pairs by each length of period that is identifiable from them."""
    if pairs.times is None:
        return []
    groupings = []
    for by, lengths in PERIOD_LENGTHS.items():
        coarser_count = int(np.count_nonzero(np.bincount(_get_owners(pairs, by))))
        for length in lengths:
            index, groups = PeriodIndex.from_pairs(pairs, by, length)
            if coarser_count * MIN_GROWTH < len(index.keys) < len(pairs) / MIN_GROWTH:
                groupings.append((index, groups))
                coarser_count = len(index.keys)
    return groupings


def group_by_context(pairs: Pairs) -> list[tuple[PeriodIndex, np.ndarray]]:
    """Group the pairs by each field's value: alone, for each user and for each item."""
    groupings = []
    field_count = len(pairs.context.names) if pairs.context else 0
    for field, by in product(range(field_count), PERIOD_LENGTHS):
        index, groups = PeriodIndex.from_pairs(pairs, by, 0, field)
        owner_count = np.count_nonzero(np.bincount(_get_owners(pairs, by)))
        if owner_count * MIN_GROWTH < len(index.keys) < len(pairs) / MIN_GROWTH:
            groupings.append((index, groups))
    return groupings


def _compute_periods(pairs: Pairs, length: int, field: int | None) -> np.ndarray:
    """Return each pair's period number or, with a `field`, a hash of its context value."""
    if field is None:
        assert pairs.times is not None
        return pairs.times // length
    context = pairs.context
    assert context
    # Hash each value's set of columns as a sum of random integers; collisions are negligible.
    signatures = context.values().astype(bool) @ np.random.default_rng(0).integers(
        1 << 40, size=len(context.fields)
    )
    return signatures[context.cells[:, field] + context.offsets[field]]


def _get_owners(pairs: Pairs, by: OwnerKind) -> np.ndarray:
    if by == "everyone":
        return np.zeros(len(pairs), np.int64)
    return getattr(pairs, by).astype(np.int64)


def _search_sorted(queries: np.ndarray, sorted_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's index in `sorted_values`, and a mask of the queries found."""
    indices = np.minimum(np.searchsorted(sorted_values, queries), len(sorted_values) - 1)
    return indices, sorted_values[indices] == queries
