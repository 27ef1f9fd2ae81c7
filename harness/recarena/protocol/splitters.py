"""The built-in splitters, and finding a splitter by name."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from recarena._utils import plugins
from recarena._utils.parallel import chunked_apply
from recarena._utils.text import format_count, format_percent, join_names
from recarena.data.dataset import Dataset, Interactions
from recarena.data.loading import load_given, load_official
from recarena.data.spec import DataSpec
from recarena.errors import InputError, format_unknown_name
from recarena.protocol.chronology import is_chronological, is_globally_later
from recarena.protocol.id_encoding import mix_hashes
from recarena.protocol.splitting import MAX_FOLDS, Partition, SplitContext, Splitter
from recarena_adapters.arrays import build_id_mask, find_row_starts
from recarena_adapters.data import DAY

Fraction = Annotated[float, Field(gt=0, lt=1)]
DEFAULT_FRACTION = 0.2
ONE_PER_USER_FRACTION = 1e-9  # so small that `UserHoldout` holds out one pair per user
ENTRY_POINTS = "recarena.splitters"


class Holdout(Splitter):
    before_merging = False

    share: Fraction = DEFAULT_FRACTION

    def split(self, rows: Interactions, context: SplitContext) -> Iterable[Partition]:
        yield _build_partition(_mask_lowest(context.hash_pairs(rows), self.share))

    def describe(self) -> str:
        return f"a random holdout of {format_percent(self.share)} of the interactions"


class KFold(Splitter):
    before_merging = False

    folds: int = Field(default=5, ge=2, le=MAX_FOLDS)

    def split(self, rows: Interactions, context: SplitContext) -> Iterable[Partition]:
        hashes = context.hash_pairs(rows)
        edges = np.sort(hashes)[np.arange(1, self.folds) * len(rows) // self.folds]
        fold_indices = chunked_apply(
            lambda chunk: edges.searchsorted(hashes[chunk], "right"), len(rows), np.uint8
        )
        return (_build_partition(fold_indices == fold) for fold in range(self.folds))

    def validation_splitter(self, train: Interactions, test: Interactions) -> Splitter:
        return Holdout(share=1 / self.folds)

    def describe(self) -> str:
        return f"{self.folds}-fold cross-validation"


class UserHoldout(Splitter):
    """Holds out at least one pair of each user, but never the user's only one."""

    before_merging = False

    share: Fraction = DEFAULT_FRACTION

    def split(self, rows: Interactions, context: SplitContext) -> Iterable[Partition]:
        starts = find_row_starts(rows.users, len(context.users))
        sizes = np.diff(starts)
        rounded_sizes = np.floor(sizes * self.share + 0.5).clip(1)
        test_sizes = np.minimum(rounded_sizes, sizes - 1).astype(np.int64)
        # Pack the user code above the hash's top 36 bits, so that one sort covers all users.
        keys = context.hash_pairs(rows) >> np.uint64(28)
        keys |= rows.users.astype(np.uint64) << np.uint64(36)
        first_train_keys = np.sort(keys)[(starts[:-1] + test_sizes).clip(0, len(rows) - 1)]
        return [_build_partition(keys < first_train_keys[rows.users])]

    def describe(self) -> str:
        return f"a random holdout of {format_percent(self.share)} of each user's interactions"


class LeaveLast(Splitter):
    """Holds out each user's rows from their nth-last target event on, if an earlier row remains."""

    _cuts_by_time: ClassVar[bool] = True

    n: int = Field(default=1, ge=1)

    def split(self, rows: Interactions, context: SplitContext) -> Iterable[Partition]:
        times = _require_order(rows, "leave_last")
        cutoff = _find_nth_latest_target(rows, times, self.n, len(context.users))
        earliest = np.full(len(cutoff), np.inf)
        np.minimum.at(earliest, rows.users, times)
        return [_build_partition(times >= np.where(cutoff > earliest, cutoff, np.inf)[rows.users])]

    def describe(self) -> str:
        last = format_count(self.n, "interaction")
        return f"a holdout of each user's last {last}, with any others of the same time"


class LeaveOneOut(Splitter):
    """Holds out each user's last target event, and validates on the one before it."""

    _cuts_by_time: ClassVar[bool] = True

    def split(self, rows: Interactions, context: SplitContext) -> Iterable[Partition]:
        times = _require_order(rows, "leave_one_out")
        n_users = len(context.users)
        # Earlier rows are all trained on, so only these need the slow sort.
        is_recent = times >= _find_nth_latest_target(rows, times, 2, n_users)[rows.users]
        recent_indices = np.flatnonzero(is_recent)
        # At equal times, targets sort first, as a simultaneous view may belong to the purchase.
        is_other_event = None if rows.targets is None else ~rows.targets
        keys = [context.hash_pairs(rows), is_other_event, times, rows.users]
        order = np.lexsort([key[recent_indices] for key in keys if key is not None])
        recent_indices = recent_indices[order]
        users = rows.users[recent_indices]
        has_earlier = build_id_mask(rows.users[~is_recent], n_users)[users]
        # A user's first row is never held out.
        is_first = (np.diff(users, prepend=-1) > 0) & ~has_earlier
        is_target = ~is_first if rows.targets is None else ~is_first & rows.targets[recent_indices]
        cumulative_targets = np.cumsum(is_target)
        last_indices = find_row_starts(users, n_users)[1:] - 1
        # For each row, the number of its user's target events that follow it.
        later_counts = cumulative_targets[last_indices][users] - cumulative_targets
        is_held_out = build_id_mask(users[is_target], n_users)[users] & (later_counts == 0)
        has_second_target = build_id_mask(users[is_target & ~is_held_out], n_users)[users]
        is_validation = has_second_target & (later_counts == 1)
        yield Partition(
            train=~build_id_mask(recent_indices[is_held_out], len(rows)),
            test=build_id_mask(recent_indices[is_target & is_held_out], len(rows)),
            validation=build_id_mask(recent_indices[is_validation], len(rows)),
        )

    def describe(self) -> str:
        return "leave-one-out, which holds out each user's last interaction"


class Temporal(Splitter):
    filters_training = True
    _cuts_by_time: ClassVar[bool] = True

    share: Fraction | None = None
    date: datetime | None = None
    windows: int | None = Field(default=None, ge=1, le=MAX_FOLDS)
    days: float | None = Field(default=None, gt=0)
    end: datetime | None = None

    @model_validator(mode="after")
    def _validate_cutoff_options(self) -> Self:
        if self.share and self.date:
            raise ValueError("give a share or a date, not both")
        if (self.windows or self.days or self.end) and (self.share or self.date or not self.days):
            raise ValueError("rolling windows take `days`, and may take `windows` and `end`")
        return self

    def split(self, rows: Interactions, context: SplitContext) -> Iterable[Partition]:
        if (self.days or self.date) and rows.times is None:
            raise InputError("a split at a date or in windows needs times, and this data has none")
        times = _require_order(
            replace(rows, positions=None) if self.days or self.date else rows, "temporal"
        )
        if self.days:
            return self._iter_windows(times, self.days * DAY)
        if self.date:
            return [_build_partition(times >= _to_timestamp(self.date))]
        target_size = _compute_holdout_size(len(rows), self.share or DEFAULT_FRACTION)
        cutoff = np.partition(times, -target_size)[-target_size]
        # Rows tied at the cutoff stay together, on the side that gives a size nearer to `share`.
        test_masks = [
            mask for mask in (times >= cutoff, times > cutoff) if 0 < mask.sum() < len(rows)
        ]
        if not test_masks:
            raise InputError("a temporal split needs rows at two different times at least")
        test_mask = min(test_masks, key=lambda mask: abs(int(mask.sum()) - target_size))
        return [_build_partition(test_mask)]

    def validation_splitter(self, train: Interactions, test: Interactions) -> Splitter:
        if self.days:
            return Temporal(days=self.days)
        return Temporal(share=self.share or _compute_test_fraction(train, test))

    @property
    def has_windows(self) -> bool:
        return (self.windows or 1) > 1

    @property
    def _may_separate_duplicates(self) -> bool:
        return not (self.days or self.date)

    def _iter_windows(self, times: np.ndarray, length: float) -> Iterator[Partition]:
        """Each window trains on all earlier rows, and validates on the previous window."""
        step = min(length, DAY)
        end = _to_timestamp(self.end) if self.end else (times.max() // step + 1) * step
        for start in end - length * np.arange(self.windows or 1, 0, -1):
            train = times < start
            test = ~train & (times < start + length)
            if not (train.any() and test.any()):
                first, last = (pd.Timestamp(t, unit="s").date() for t in (times.min(), times.max()))
                raise InputError(
                    f"a window has no {'rows' if train.any() else 'earlier rows'}, and the data "
                    f"runs from {first} to {last}; change `windows`, `days` or `end`"
                )
            yield Partition(train, test, train & (times >= start - length))

    def describe(self) -> str:
        if self.days:
            length = "1 day" if self.days == 1 else f"{self.days:g} days"
            return f"{format_count(self.windows or 1, 'rolling window')} of {length}"
        if self.date:
            return "a temporal split at a given date"
        latest = format_percent(self.share or DEFAULT_FRACTION)
        return f"a temporal split, which holds out the latest {latest} of the interactions"


class _Cold(Splitter):
    before_merging = False

    share: Fraction = DEFAULT_FRACTION

    def split(self, rows: Interactions, context: SplitContext) -> Iterable[Partition]:
        ids = getattr(rows, self.cold)
        hashes = getattr(context, self.cold).hashes
        is_selected = build_id_mask(ids, len(hashes))
        is_selected[is_selected] = _mask_lowest(
            mix_hashes(hashes, context.salt)[is_selected], self.share
        )
        yield _build_partition(is_selected[ids])

    def describe(self) -> str:
        selection = f"a random {format_percent(self.share)} of the {self.cold}"
        return f"a holdout of all the interactions of {selection}"


class ColdUsers(_Cold):
    cold = "users"


class ColdItems(_Cold):
    cold = "items"


class HeldOutUsers(Splitter):
    """Strong generalisation: a test user is known only from a history, given after training."""

    before_merging = False

    share: Fraction = 0.1

    def split(self, rows: Interactions, context: SplitContext) -> Iterable[Partition]:
        (users,) = ColdUsers(share=self.share).split(rows, context)
        (pairs,) = UserHoldout().split(rows, context)
        yield Partition(users.train, users.test & pairs.test, history=users.test & pairs.train)

    def describe(self) -> str:
        return (
            f"a holdout of {format_percent(self.share)} of the users, each folded in from "
            f"{format_percent(1 - DEFAULT_FRACTION)} of their interactions and tested on the rest"
        )


class _Predefined(Splitter):
    """Test sets that come with the data."""

    def split(self, rows: Interactions, context: SplitContext) -> Iterable[Partition]:
        """Yield a fold for each test mask of `context.given`; all share its validation mask."""
        if not context.given:
            raise InputError("data in memory has no given or official split")
        test_sets = dict(context.given)
        validation = test_sets.pop("validation", None)
        return (Partition(~test, test, validation) for test in test_sets.values())

    def validation_splitter(self, train: Interactions, test: Interactions) -> Splitter:
        """Validate by time if the test rows follow all training rows, or those of their user."""
        fraction = _compute_test_fraction(train, test)
        user_count = len(np.unique(test.users))
        if train.order is not None and test.order is not None and np.ptp(train.order):
            if is_globally_later(train, test):
                return Temporal(share=fraction)
            if is_chronological(train, test):
                user_time_pairs = np.unique(np.column_stack([test.users, test.order]), axis=0)
                return LeaveLast(
                    n=1 if len(user_time_pairs) == user_count else round(len(test) / user_count)
                )
        if len(test) == user_count:
            return UserHoldout(share=ONE_PER_USER_FRACTION)
        return Holdout(share=fraction)


class Official(_Predefined):
    sets: tuple[str, ...] = Field(default=("u1", "u2", "u3", "u4", "u5"), min_length=1)

    def describe(self) -> str:
        return f"the data set's own splits ({join_names(self.sets)})"

    def load(self, spec: DataSpec) -> Dataset:
        return load_official(spec, self.sets)


class Given(_Predefined):
    path_options = ("train", "validation", "test")

    train: str
    validation: str | None = None
    test: str

    def describe(self) -> str:
        return f"given training{', validation' if self.validation else ''} and test files"

    def load(self, spec: DataSpec) -> Dataset:
        return load_given(self.train, self.test, spec, validation=self.validation)


BUILT_IN: dict[str, type[Splitter]] = {
    "holdout": Holdout,
    "kfold": KFold,
    "user_holdout": UserHoldout,
    "leave_last": LeaveLast,
    "leave_one_out": LeaveOneOut,
    "temporal": Temporal,
    "held_out_users": HeldOutUsers,
    "cold_users": ColdUsers,
    "cold_items": ColdItems,
    "official": Official,
    "given": Given,
}


def find_splitter(reference: str) -> type[Splitter]:
    if reference in BUILT_IN:
        return BUILT_IN[reference]
    if ref := plugins.locate_class(reference, ENTRY_POINTS):
        return plugins.load_subclass(ref, Splitter)
    method_names = [*BUILT_IN, *plugins.list_entry_point_names(ENTRY_POINTS)]
    raise InputError(format_unknown_name("split method", reference, method_names))


def build_splitter(split: Mapping[str, Any]) -> Splitter:
    """Create a splitter from a mapping such as an experiment's `split`."""
    options = dict(split)
    return find_splitter(options.pop("method"))(**options)


def describe_splitter(splitter: Splitter, custom_method: str = "") -> dict[str, Any] | None:
    """Invert `build_splitter`. Return None for a custom class, unless `custom_method` names it."""
    methods = {splitter_class: method for method, splitter_class in BUILT_IN.items()}
    method = methods.get(type(splitter))
    if method is None and custom_method.endswith(f":{type(splitter).__name__}"):
        method = custom_method
    if method is None:
        return None
    return {"method": method, **splitter.model_dump(mode="json", exclude_none=True)}


def _build_partition(test: np.ndarray) -> Partition:
    return Partition(~test, test)


def _to_timestamp(date: datetime) -> float:
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _compute_test_fraction(train: Interactions, test: Interactions) -> float:
    return len(test) / (len(test) + len(train))


def _require_order(rows: Interactions, method: str) -> np.ndarray:
    if rows.order is None:
        raise InputError(
            f"a {method} split needs times, and this data has none; "
            "name the time column, set `ordered: true`, or split by user_holdout"
        )
    return rows.order


def _find_nth_latest_target(
    rows: Interactions, times: np.ndarray, n: int, user_count: int
) -> np.ndarray:
    """Return the time of each user's nth-latest target event.

    For a user with fewer than `n` targets, none of the user's rows is earlier than the result.
    """
    starts = find_row_starts(rows.users, user_count)
    target_times = times if rows.targets is None else np.where(rows.targets, times, -np.inf)
    first = starts[:-1].clip(0, len(rows) - 1)
    end = starts[1:]
    return _sort_segments(target_times, starts)[np.maximum(end - n, first)]


def _sort_segments(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Sort each segment of `values`. Equal-length segments sort as one matrix, for speed."""
    result = np.empty_like(values)
    sizes = np.diff(starts)
    order = np.argsort(sizes, kind="stable")
    lengths, group_starts = np.unique(sizes[order], return_index=True)
    for length, segments in zip(lengths, np.split(order, group_starts[1:]), strict=True):
        cells = starts[segments, None] + np.arange(length)
        result[cells] = np.sort(values[cells], axis=1)
    return result


def _compute_holdout_size(count: int, fraction: float) -> int:
    return max(round(count * fraction), 1)


def _mask_lowest(hashes: np.ndarray, fraction: float) -> np.ndarray:
    """Mask the lowest `fraction` of `hashes`, and at least one."""
    last = _compute_holdout_size(len(hashes), fraction) - 1
    return hashes <= np.partition(hashes, last)[last]
