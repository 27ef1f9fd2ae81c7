"""Encoding the histories that `recommend_for` is given: lists of items, or rows of a log."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recarena.data.dataset import Dataset, Interactions
from recarena.data.inference.events import normalise_event_name
from recarena.data.inference.interactions import read_interactions, sort_positions_by_time
from recarena.data.io.table import build_table_from_frame
from recarena.data.spec import DataSpec
from recarena.errors import InputError, format_unknown_name
from recarena.protocol.filters import merge_pairs
from recarena.protocol.id_encoding import compute_sort_order
from recarena.protocol.train_data import build_histories
from recarena.serving.fit_protocol import FitProtocol
from recarena.serving.id_mapping import IdMapping
from recarena_adapters.arrays import encode_pair_keys
from recarena_adapters.interface import Histories, TrainData

# The roles of a history's columns, and what the model's data must have had for each to matter.
ROLE_CONTENTS = {
    "user": None,
    "item": None,
    "session": None,
    "event": None,
    "rating": "ratings",
    "label": "labels",
    "count": "counts",
    "time": "times",
}


class EncodedHistories(NamedTuple):
    names: pd.Index  # by user code
    histories: Histories
    unknown_item_count: int
    is_current: bool  # whether they are carts or visits, whose items are not bought yet


@dataclass(frozen=True)
class HistoryEncoder:
    users: IdMapping
    items: IdMapping
    train_data: TrainData
    protocol: FitProtocol

    def encode_lists(self, histories: Mapping[Any, Any]) -> EncodedHistories:
        """Encode lists of items, oldest first, or mappings from items to ratings."""
        entries, ratings, sizes = self._flatten_lists(histories.values())
        items, weights, targets = self._split_events(entries)
        users = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        codes = self.items.encode(items)
        rows = self._date_rows(Interactions(users, codes, ratings, weights, targets=targets))
        is_known = codes != self.items.unknown_code
        indices = np.flatnonzero(is_known if weights is None else is_known & (weights > 0))
        order = np.argsort(encode_pair_keys(users[indices], codes[indices]), kind="stable")
        data = self._build_rows(rows.take(indices[order]), len(sizes))
        # Without events a listed item counts 1, whatever unit the training counts had.
        encoded = Histories(data, count_unit=1 if weights is None else None)
        names = pd.Index([*histories], tupleize_cols=False)
        return EncodedHistories(names, encoded, int((~is_known).sum()), is_current=True)

    def encode_frame(self, frame: pd.DataFrame) -> EncodedHistories:
        """Encode rows that have the columns of the model's data, as the fit encoded its own."""
        if frame.empty:
            return self.encode_lists({})
        dataset = self._read_frame(frame)
        rows = sort_positions_by_time(dataset.rows)
        rows = replace(rows, items=self.items.encode(dataset.item_ids)[rows.items], context=None)
        is_known = rows.items != self.items.unknown_code
        is_current = rows.times is None and self._end_time is not None
        if is_current:
            rows = self._date_rows(rows)
        lacks_counts = rows.counts is None and "counts" in (self.protocol.data.contents or ())
        count_unit = 1 if lacks_counts and not self._event_weights else None  # as for a list
        rows = self._with_default_outcomes(rows).take(is_known)
        data = self._build_rows(
            rows.take(compute_sort_order(rows)) if len(rows) else rows, len(dataset.user_ids)
        )
        data = replace(data, user_seeds=self._find_user_seeds(dataset.user_ids))
        encoded = Histories(data, count_unit=count_unit)
        return EncodedHistories(dataset.user_ids, encoded, int((~is_known).sum()), is_current)

    @cached_property
    def _end_time(self) -> float | None:
        """The time of the latest training row."""
        times = self.train_data.times
        return None if times is None else float(times.max())

    def _date_rows(self, rows: Interactions) -> Interactions:
        """Put each user's rows in their given order, one second apart, ending with the training."""
        order = np.argsort(rows.users, kind="stable")
        users = rows.users[order]
        offsets = np.empty(len(rows))
        offsets[order] = np.arange(1, len(rows) + 1) - users.searchsorted(users, "right")
        if self._end_time is None:
            return replace(rows, positions=offsets)
        return replace(rows, times=self._end_time + offsets)

    def _build_rows(self, rows: Interactions, user_count: int) -> TrainData:
        """Apply the protocol to sorted rows, as to the training rows."""
        if self.protocol.merges_repeats:
            rows = merge_pairs(rows)
        data = build_histories(self.train_data, rows, self.protocol.training_threshold, user_count)
        min_rating = self.protocol.filter.min_rating
        if min_rating is None:
            return data
        is_too_low = data.ratings < min_rating
        ratings = np.where(is_too_low, np.float32("nan"), data.ratings)
        return replace(data, ratings=ratings, positives=data.positives & ~is_too_low)

    def _read_frame(self, frame: pd.DataFrame) -> Dataset:
        """Read the rows with the options that the model's data was read with."""
        columns = self._find_columns(frame)
        options = self.protocol.data.options
        keys = {"ordered", "scale", "unrated", "day_first", "time_format"}
        if "event" in columns:
            keys |= {"events", "target"}
        spec = DataSpec.model_validate(
            {key: options[key] for key in keys & options.keys()}
            | {"columns": {role: role for role in columns}}
        )
        frame = frame[[*columns.values()]].set_axis([*columns], axis="columns")
        dataset = read_interactions("histories", build_table_from_frame(frame), spec, frame)
        self._check_ratings(dataset.rows.observed_ratings.tolist())
        return dataset

    def _find_columns(self, frame: pd.DataFrame) -> dict[str, Any]:
        """Find each role's column: the one named as in the model's data, or else as the role."""
        data_columns = self.protocol.data.options.get("columns", {})
        contents = self.protocol.data.contents
        columns = {}
        for role, content in ROLE_CONTENTS.items():
            if role in data_columns and data_columns[role] in frame.columns:
                columns[role] = data_columns[role]
            elif role in frame.columns and (contents is None or content in (None, *contents)):
                columns[role] = role
        for role in ("user", "item"):
            if role not in columns:
                name = data_columns.get(role, role)
                raise InputError(f"`histories` lacks the {role} column, {name!r}")
        if "session" not in data_columns:
            columns.pop("session", None)
        if "event" in columns and not self._event_weights:
            if "event" in self.protocol.data.options.get("ignore", ()):
                del columns["event"]
            else:
                raise InputError("`histories` has event types, and the model's data had none")
        if self._event_weights and "event" not in columns and "target" in frame.columns:
            raise InputError(f"`histories` lacks the event column, {data_columns.get('event')!r}")
        return columns

    def _with_default_outcomes(self, rows: Interactions) -> Interactions:
        """Fill in the columns that a frame lacks, as for a bare item of a list."""
        counts = rows.counts
        if self.train_data.counts is not None and counts is None:
            counts = np.ones(len(rows))
        if self.train_data.targets is not None and rows.targets is None:
            assert counts is not None
            weight = self._event_weights[self._target_keys[0]]
            rows = replace(rows, targets=np.ones(len(rows), bool))
            counts = counts * weight
        if (
            self.train_data.scale
            and rows.ratings is None
            and "unrated" not in self.protocol.data.options
        ):
            rows = replace(rows, ratings=np.full(len(rows), self.train_data.scale[1]))
        return replace(rows, counts=counts)

    def _find_user_seeds(self, user_ids: pd.Index) -> np.ndarray | None:
        """Give a known user the seed that breaks their ties in `recommend`."""
        seeds = self.train_data.user_seeds
        return None if seeds is None else seeds[self.users.encode(user_ids)]

    def _flatten_lists(
        self, histories: Iterable[Any]
    ) -> tuple[list[Any], np.ndarray | None, list[int]]:
        """Give all the histories' entries, their ratings if the model has any, and the sizes."""
        entries: list[Any] = []
        ratings: list[Any] = []
        sizes = []
        scale = self.train_data.scale
        for history in map(_validate_history, histories):
            sizes.append(len(history))
            entries.extend(history)
            if isinstance(history, Mapping):
                self._check_ratings(history.values())
                ratings.extend(history.values())
            elif scale:
                ratings.extend([scale[1]] * len(history))
        return entries, np.array(ratings, float) if scale else None, sizes

    def _check_ratings(self, ratings: Iterable[Any]) -> None:
        low, high = self.train_data.scale or (np.nan, np.nan)
        if all(isinstance(rating, Real) and low <= float(rating) <= high for rating in ratings):
            return
        allowed = "only if its data had some" if np.isnan(high) else f"from {low:g} to {high:g}"
        raise InputError(f"this model takes ratings {allowed}; or give the items alone")

    def _split_events(
        self, entries: list[Any]
    ) -> tuple[list[Any], np.ndarray | None, np.ndarray | None]:
        """Split (item, event) pairs into items, weights and targets. A bare item is a target."""
        if not self._event_weights:
            if {tuple, list} & {*map(type, entries)}:
                raise InputError("this model's data has no event types, so give a list of items")
            return entries, None, None
        pairs = [e if isinstance(e, tuple | list) else (e, self._target_keys[0]) for e in entries]
        keys = [normalise_event_name(str(pair[-1])) for pair in pairs]
        if unknown_keys := set(keys) - self._event_weights.keys():
            event_names = self.protocol.data.options["events"]
            raise InputError(format_unknown_name("event", min(unknown_keys), event_names))
        weights = np.array([self._event_weights[key] for key in keys])
        return [pair[0] for pair in pairs], weights, np.isin(keys, self._target_keys)

    @cached_property
    def _event_weights(self) -> dict[str, float]:
        events = self.protocol.data.options.get("events", {})
        return {normalise_event_name(name): weight for name, weight in events.items()}

    @cached_property
    def _target_keys(self) -> list[str]:
        return [*map(normalise_event_name, self.protocol.data.options.get("target", ()))]


def _validate_history(history: Any) -> list[Any] | Mapping[Any, Any]:
    if isinstance(history, Mapping):
        return history
    is_sequence = isinstance(history, Iterable) and not isinstance(history, str | bytes)
    if not is_sequence or getattr(history, "ndim", 1) > 1:
        raise InputError(f"a history is a list of items, or a mapping to ratings, not {history!r}")
    return history.tolist() if hasattr(history, "tolist") else list(history)
