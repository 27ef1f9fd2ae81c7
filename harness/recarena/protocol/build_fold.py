"""Building a fold from a partition: filter the training and test rows, and find excluded pairs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import call
from typing import Literal

import numpy as np

from recarena._utils.parallel import thread_map
from recarena.data.dataset import DropCount, Interactions
from recarena.errors import InputError
from recarena.protocol.chronology import find_test_period, is_chronological
from recarena.protocol.config import ProtocolConfig
from recarena.protocol.duplicates import mask_duplicates_of
from recarena.protocol.encoded import MERGED_REPEATS_REASON, EncodedDataset
from recarena.protocol.exclusions import (
    can_test_known_pairs,
    mask_rows_among,
    mask_unrepeatable_pairs,
)
from recarena.protocol.filters import merge_repeats
from recarena.protocol.fold import Fold
from recarena.protocol.id_encoding import mask_pair_starts
from recarena.protocol.positives import choose_threshold
from recarena.protocol.splitting import Partition
from recarena.protocol.train_data import build_histories, build_train_data
from recarena.protocol.train_stats import TrainStats
from recarena_adapters.arrays import build_id_mask, encode_pair_keys
from recarena_adapters.interface import TrainData, hash_value

type RowSource = Callable[[], Interactions]


class _TestRows:
    """A fold's test rows as they are filtered, with a count of those that are dropped."""

    def __init__(self, rows: Interactions) -> None:
        self.rows = rows
        self.steps: list[DropCount] = []
        self.unscored: list[DropCount] = []

    def filter_rows(self, mask: np.ndarray, step: str, unscored_reason: str = "") -> None:
        """Drop the rows outside `mask`. An `unscored_reason` also counts them as unscored."""
        dropped_count = len(mask) - int(mask.sum())
        if dropped_count:
            self.rows = self.rows.take(mask)
            self.steps.append(DropCount(f"dropped: {step}", dropped_count))
            if unscored_reason:
                self.unscored.append(DropCount(unscored_reason, dropped_count))


def build_fold(
    encoded: EncodedDataset,
    source: RowSource,
    partition: Partition,
    protocol: ProtocolConfig,
    role: Literal["test", "validation"],
) -> Fold:
    """Build a fold from `partition`, whose masks index the rows that `source` returns."""
    rows = source()
    splitter = protocol.split
    in_train = partition.train
    events = rows.take(in_train)
    test_rows = _TestRows(rows.take(partition.test))
    history = None if partition.history is None else rows.take(partition.history)
    left_out_count = len(rows) - len(events) - len(test_rows.rows) - len(history or ())
    steps = [
        DropCount("dropped: on neither side of the split", left_out_count),
        DropCount("folded in: the test users' histories", len(history or ())),
    ]
    # Without times, identical rows in the training and test files may be distinct events.
    if encoded.test_sets and rows.times is not None:
        is_duplicate = mask_duplicates_of(rows, encoded.users, in_train)[partition.test]
        step = "duplicate test rows already seen in training"
        test_rows.filter_rows(~is_duplicate, step, "they duplicate a training row")
    _require_rows(events, "training", rows)
    _require_rows(test_rows.rows, role, rows)

    # These describe the split itself, so compute them before unscorable test rows are dropped.
    test_period = find_test_period(events, test_rows.rows)
    is_split_chronological = splitter.before_merging and is_chronological(events, test_rows.rows)
    if splitter.filters_training and protocol.filter.has_minimum:
        in_train = in_train.copy()
        in_train[partition.train] = protocol.filter.mask_k_core(events)
        filter_step = f"{protocol.filter.reason} before the split"
        steps.append(DropCount(f"dropped: {filter_step}", len(events) - int(in_train.sum())))
        events = rows.take(in_train)
        _require_rows(events, "training", rows)
    history_rows = events if history is None else history
    excluded = _mask_excluded_pairs(
        encoded, history_rows, test_rows.rows, protocol, is_split_chronological
    )
    catalogue = build_id_mask(
        (test_rows.rows if splitter.cold == "items" else events).items, len(encoded.items)
    )

    if test_rows.rows.targets is not None:
        test_rows.filter_rows(test_rows.rows.targets, "test events that are not targets")
    held_out_count = len(test_rows.rows) + sum(step.rows for step in test_rows.unscored)
    if splitter.filters_training and protocol.filter.has_minimum:
        reason = "their user or item has too few earlier rows for `filter`"
        test_rows.filter_rows(
            protocol.filter.mask_retained_ids(test_rows.rows, events), filter_step, reason
        )
    if encoded.candidates is not None:
        catalogue &= encoded.candidates
        reason = "their item is not among the candidates"
        test_rows.filter_rows(
            encoded.candidates[test_rows.rows.items], "test items outside the candidates", reason
        )
    if role == "test" and encoded.first_list_times is not None:
        _keep_users_with_logged_lists(test_rows, encoded.first_list_times, test_period)
    train = merge_repeats(events)
    repeat_mask = None
    if splitter.before_merging and rows.context is None:
        history_pairs = train if history is None else merge_repeats(history)
        repeat_mask = _drop_seen_pairs(
            test_rows, history_pairs, excluded, bool(protocol.repeat_items)
        )
    test = merge_repeats(test_rows.rows)
    _require_rows(test, role, rows)
    merged_count = len(events) + len(test_rows.rows) - len(train) - len(test)
    steps += [*test_rows.steps, DropCount(MERGED_REPEATS_REASON, merged_count)]

    relevant = (
        choose_threshold(encoded, train) if protocol.relevant == "auto" else protocol.relevant
    )
    threshold = "all" if protocol.train_on == "all" else relevant
    train_excluded = excluded if history is None else None

    def build_fold_data(events: Interactions, train: Interactions | None = None) -> TrainData:
        data = build_train_data(encoded, events, threshold, train)
        return replace(data, catalogue=catalogue, excluded=train_excluded)

    data = build_fold_data(events, train)
    histories = None
    if history is not None:
        histories = build_histories(data, history, threshold, data.n_users)
        histories = replace(histories, excluded=excluded, user_seeds=data.user_seeds)
    pairs = encoded.build_pairs(test)
    compute_stats = partial(TrainStats.from_train_data, data, repeat_mask is None, histories)
    compute_digest = partial(hash_value, [data, pairs, repeat_mask is None, histories])
    stats, fold_digest = thread_map(call, (compute_stats, compute_digest), row_count=len(train))
    unmerged_train = _select_lazily(source, in_train)
    validation = partition.validation
    return Fold(
        unmerged_train=unmerged_train,
        unmerged_test=_select_lazily(source, partition.test),
        train_data=lambda: build_fold_data(unmerged_train()),
        stats=replace(stats, has_values=test.values is not None),
        digest=fold_digest,
        test=test,
        pairs=pairs,
        relevant=relevant,
        steps=_sum_by_reason(steps),
        held_out_count=held_out_count,
        unscored=tuple(test_rows.unscored),
        test_period=test_period,
        validation_bits=None if validation is None else np.packbits(validation[in_train]),
        is_chronological=is_split_chronological,
        repeat_mask=repeat_mask,
        histories=histories,
        has_new_users=histories is not None,
        excludes_viewed=excluded is not None and not protocol.repeat_items,
    )


def unpack_mask(bits: np.ndarray, rows: Interactions) -> np.ndarray:
    """Invert `np.packbits` for a mask over `rows`."""
    return np.unpackbits(bits, count=len(rows)).view(bool)


def _mask_excluded_pairs(
    encoded: EncodedDataset,
    history_rows: Interactions,
    test_rows: Interactions,
    protocol: ProtocolConfig,
    is_split_chronological: bool,
) -> np.ndarray | None:
    """Mask the distinct pairs of `history_rows` that cannot be test targets in this split.

    Lists exclude these pairs whatever `repeat_items` is. Returns None if no mask is needed.
    """
    if history_rows.context is not None:
        return None
    can_test = partial(can_test_known_pairs, protocol.split, history_rows, test_rows)
    if protocol.repeat_items:
        if not can_test(of_targets=True):
            raise InputError(
                "`repeat_items` is true, but this split tests no repeat; "
                "use one by time, such as temporal"
            )
        return mask_unrepeatable_pairs(history_rows, test_rows) if is_split_chronological else None
    # `candidates.file` omits all of a user's items, so a viewed candidate would reveal the target.
    if history_rows.targets is None or (encoded.negatives is None and can_test(of_targets=False)):
        return None
    return np.ones(np.count_nonzero(mask_pair_starts(history_rows)), bool)


def _drop_seen_pairs(
    test_rows: _TestRows,
    history_pairs: Interactions,
    excluded: np.ndarray | None,
    repeat_items: bool,
) -> np.ndarray | None:
    """Drop the test rows whose pair is excluded from the lists.

    With `repeat_items`, return a mask of the remaining test pairs that are repeats; otherwise None.
    """
    keys = encode_pair_keys(history_pairs.users, history_pairs.items)
    target_keys = keys if history_pairs.targets is None else keys[history_pairs.targets]
    if excluded is not None or not repeat_items:
        is_seen = mask_rows_among(
            test_rows.rows, target_keys if excluded is None else keys[excluded]
        )
        reason = "they repeat a user-item pair from training"
        test_rows.filter_rows(~is_seen, "test pairs already seen in training", reason)
    return mask_rows_among(merge_repeats(test_rows.rows), target_keys) if repeat_items else None


def _keep_users_with_logged_lists(
    test_rows: _TestRows, first_list_times: np.ndarray, test_period: tuple[float, float] | None
) -> None:
    """Drop the test users who have no served list from before the `test_period`."""
    if test_period is None:
        raise InputError(
            "a file of served lists needs a split at one time for all users, such as temporal, "
            "because a list could otherwise have been trained on the test rows"
        )
    has_list = first_list_times[test_rows.rows.users] <= test_period[0]
    if len(test_rows.rows) and not has_list.any():
        start = np.datetime64(int(test_period[0]), "s")
        raise InputError(
            f"no test user has a list from before {start} among the served lists; a "
            "`served_at` without a time of day is read as the end of that day"
        )
    test_rows.filter_rows(
        has_list, "test users without a served list", "their user has no earlier served list"
    )


def _require_rows(selected: Interactions, role: str, rows: Interactions) -> None:
    if not len(selected):
        raise InputError(
            f"the split leaves no {role} rows out of {len(rows):,}; change the split or the filter"
        )


def _select_lazily(source: RowSource, mask: np.ndarray) -> RowSource:
    """Return a function that selects the masked rows, storing one bit per row and not a copy."""
    bits = np.packbits(mask)

    def select_rows() -> Interactions:
        rows = source()
        return rows.take(unpack_mask(bits, rows))

    return select_rows


def _sum_by_reason(steps: list[DropCount]) -> tuple[DropCount, ...]:
    totals: Counter[str] = Counter()
    for step in steps:
        totals[step.reason] += step.rows
    return tuple(DropCount(reason, rows) for reason, rows in totals.items() if rows)
