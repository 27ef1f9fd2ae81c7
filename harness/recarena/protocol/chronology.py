"""Checks of whether a split is chronological, and of how often pairs repeat across it."""

import numpy as np

from recarena.data.dataset import Interactions
from recarena.protocol.id_encoding import mask_pair_starts

MIN_LATER_FRACTION = 0.95


def is_globally_later(train: Interactions, test: Interactions) -> bool:
    """Whether MIN_LATER_FRACTION of the test times reach the 99th percentile of training times."""
    if train.times is None or test.times is None:
        return False
    return bool(np.mean(test.times >= np.quantile(train.times, 0.99)) >= MIN_LATER_FRACTION)


def is_chronological(train: Interactions, test: Interactions) -> bool:
    """Whether MIN_LATER_FRACTION of the test rows are no earlier than their user's training."""
    if train.order is None or test.order is None:
        return False
    if test.order.min() > train.order.max():
        return True
    latest_train_times = np.full(max(train.users.max(), test.users.max()) + 1, -np.inf)
    np.maximum.at(latest_train_times, train.users, train.order)
    time_differences = test.order - latest_train_times[test.users]
    time_differences = time_differences[np.isfinite(time_differences)]
    # If all of each user's rows share one timestamp, the order of the two sets is undefined.
    has_order = time_differences.any() or (
        len(time_differences) and (train.order < latest_train_times[train.users]).any()
    )
    return bool(has_order and np.mean(time_differences >= 0) >= MIN_LATER_FRACTION)


def compute_repeat_fraction(
    rows: Interactions, earlier_mask: np.ndarray, later_mask: np.ndarray
) -> float:
    """Of the pairs with a target event in `later_mask`, the fraction also with one earlier."""
    starts = np.flatnonzero(mask_pair_starts(rows))
    targets = True if rows.targets is None else rows.targets
    has_earlier_target = np.logical_or.reduceat(earlier_mask & targets, starts)
    has_later_target = np.logical_or.reduceat(later_mask & targets, starts)
    return float((has_earlier_target & has_later_target).sum() / max(has_later_target.sum(), 1))


def find_test_period(train: Interactions, test: Interactions) -> tuple[float, float] | None:
    """Return the first and last test time, or None if a training row is later than a test row."""
    if train.times is None or test.times is None or test.times.min() < train.times.max():
        return None
    return float(test.times.min()), float(test.times.max())
