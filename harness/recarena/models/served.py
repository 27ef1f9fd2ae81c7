"""Lists that a live system served, from one file, scored on the users that it covers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recarena._utils.csv_io import unescape_formula
from recarena._utils.sets import is_member
from recarena.data.dataset import Dataset
from recarena.data.inference.times import (
    are_dates,
    are_numeric_times,
    parse_times,
    parse_utc_offsets,
)
from recarena.data.io.column_names import find_column, match_columns
from recarena.data.io.ids import find_ids
from recarena.data.io.reading import read_table
from recarena.data.io.table import normalise_name
from recarena.data.spec import DataSpec
from recarena.errors import InputError
from recarena.metrics.base import Metric
from recarena.protocol.encoded import EncodedDataset
from recarena.protocol.fold import Fold
from recarena.protocol.outputs import Output
from recarena_adapters.arrays import decode_pair_keys, encode_pair_keys, find_row_starts
from recarena_adapters.data import DAY
from recarena_adapters.interface import fill_in_order

SAMPLE_ROW_COUNT = 1000  # rows inspected to detect a time column
RESOLUTIONS = (DAY, 3600, 60)  # in seconds: the units that a time may be truncated to
SORT_SIGNS = {"rank": 1, "position": 1, "pos": 1, "slot": 1, "score": -1}  # by column; 1 ascends
SERVED_AT_PATTERNS = ("(served|generated|computed)(at|on|date|time)?",)
LIST_VERSION_PATTERNS = (
    ".*(week|day|month|date|time|period|batch|snapshot|version).*|run(id)?|ts|dt",
)


@dataclass(frozen=True)
class ServedLists:
    name: str
    path: Path

    def supports_metric(self, metric: Metric) -> bool:
        return metric.needs == "lists"

    def read(
        self, encoded: EncodedDataset, dataset: Dataset, allowed_ids: pd.Index | None
    ) -> pd.DataFrame:
        """Read the rows in list order.

        The columns are `user`, `item` (-1 if unknown), `time` as written, `made_before` (the upper
        bound of a truncated `time`), and `is_allowed` (whether the item is in any `allowed_ids`).
        """
        spec = dataset.spec
        table = read_table(self.path)
        names = dict(enumerate(map(str, table.columns)))
        columns = {role: find_column(names, role, spec) for role in ("user", "item")}
        if None in columns.values():
            raise InputError(f"{self.path} needs a header that names a user and an item column")
        id_cells = {
            role: table.iloc[:, column].map(unescape_formula) for role, column in columns.items()
        }
        rows = pd.DataFrame(index=table.index)
        for role, ids in (("user", encoded.users), ("item", encoded.items)):
            rows[role] = find_ids(ids.text, id_cells[role])
            if (rows[role] < 0).all():
                raise InputError(f"{self.path} names no {role} of this data")
        remaining_names = {c: name for c, name in names.items() if c not in columns.values()}
        time_column = self._find_time_column(table, remaining_names, spec)
        time_cells = table.iloc[:, time_column]
        rows["time"] = times = parse_times(pd.Index(time_cells), spec)
        rows["made_before"] = _find_upper_bounds(time_cells, times, dataset.min_utc_offset)
        rows["is_allowed"] = allowed_ids is None or find_ids(allowed_ids, id_cells["item"]) >= 0
        columns_by_name = {normalise_name(name): column for column, name in names.items()}
        if order_column := next((name for name in SORT_SIGNS if name in columns_by_name), None):
            keys = pd.to_numeric(table.iloc[:, columns_by_name[order_column]], errors="coerce")
            if keys.isna().any():
                location = f"{table.index.name} {keys.isna().idxmax()}"
                raise InputError(f"{self.path}, {location}: its {order_column} is not a number")
            rows = rows.loc[(SORT_SIGNS[order_column] * keys).sort_values(kind="stable").index]
            positions = rows[["user", "time"]].assign(position=keys).query("user >= 0")
            if SORT_SIGNS[order_column] > 0 and positions.duplicated().any():
                raise InputError(
                    f"{self.path} has two items at one {order_column} of a user's list; "
                    "give each of a user's lists its own time in `served_at`"
                )
        return rows[rows["user"] >= 0]

    def _find_time_column(
        self, table: pd.DataFrame, names: dict[int, str], spec: DataSpec | None
    ) -> int:
        """Return the index of the column that holds each list's creation time."""
        if (named_column := find_column(names, "time", spec, SERVED_AT_PATTERNS)) is not None:
            return named_column
        samples = {c: table.iloc[:SAMPLE_ROW_COUNT, c].astype(str) for c in names}
        date_columns = [c for c, s in samples.items() if are_dates(s) or are_numeric_times(s)]
        version_columns = [
            c for c in match_columns(names, LIST_VERSION_PATTERNS) if table.iloc[:, c].nunique() > 1
        ]
        if len(date_columns) > 1 or (version_columns and not date_columns):
            column_name = names[(date_columns or version_columns)[0]]
            raise InputError(
                f"{self.path}: {column_name!r} may tell several lists apart; give "
                "the date on which each list was made in a column named `served_at`"
            )
        if not date_columns:
            raise InputError(
                f"{self.path} does not say when its lists were made, and a list that is newer than "
                "the test rows has learnt from them; give the date in a column named `served_at`"
            )
        return date_columns[0]


def find_first_list_times(rows: pd.DataFrame, user_count: int) -> np.ndarray:
    """Return each user's earliest `made_before`, or infinity for a user without a list."""
    times = np.full(user_count, np.inf)
    np.minimum.at(times, rows["user"].to_numpy(), rows["made_before"].to_numpy())
    return times


def build_served_output(
    rows: pd.DataFrame, fold: Fold, k: int, tests_new_items: bool
) -> tuple[Output, dict[str, int]]:
    """Apply the ranking rules of fitted models to served lists, and count the changes by reason.

    An ineligible item is removed, and the fallback restores the list's length. An item
    with no training row stays if the fold `tests_new_items`, since a live system may know of it.
    """
    assert fold.test_period
    # A list made after the test period began could leak test rows.
    rows = rows[rows["made_before"] <= fold.test_period[0]]
    rows = rows[rows["user"].isin(fold.test_users)]
    rows = rows[rows["time"] == rows.groupby("user")["time"].transform("max")]
    users = rows["user"].to_numpy()
    items = rows["item"].to_numpy()
    is_new = ~np.append(fold.stats.catalogue, False)[items]
    removed = {
        "items removed as already had": is_member(
            encode_pair_keys(users, items), fold.compute_seen_keys()
        ),
        "items removed as no candidates": ~rows["is_allowed"].to_numpy()
        | (is_new & (not tests_new_items)),
        "items removed as listed twice": rows.duplicated(["user", "item"]).to_numpy()
        & (items >= 0),
    }
    is_kept = ~np.any([*removed.values()], axis=0)
    # A new item that no test row has is a miss, whether or not later rows make its id known.
    missing_item = fold.stats.n_items
    items = np.where(is_new & ~np.isin(items, fold.test.items), missing_item, items)
    ranks = pd.Series(is_kept).groupby(users).cumsum().to_numpy() - is_kept
    is_listed = is_kept & (ranks < k)
    lists = np.full((len(fold.test_users), k), -1, np.int32)
    lists[fold.test_users.searchsorted(users[is_listed]), ranks[is_listed]] = items[is_listed]
    scores = np.where(lists < 0, np.nan, 0.0)
    counts = {reason: int((mask & (ranks < k)).sum()) for reason, mask in removed.items()}
    lengths = np.bincount(users, minlength=fold.stats.n_users)[fold.test_users]
    counts[f"lists shorter than {k}"] = int((lengths < k).sum())
    _fill_with_fallback(lists, fold)
    lists[(lists == missing_item) | (np.arange(k) >= lengths[:, None])] = -1
    return Output(None, lists, scores), counts


def _fill_with_fallback(lists: np.ndarray, fold: Fold) -> None:
    """Replace the -1 padding in `lists` with the most popular unseen items, in place."""
    stats = fold.stats
    order = np.argsort(-stats.popularity, kind="stable").astype(np.int32)
    order = order[stats.catalogue[order]]
    seen_users, seen_items = decode_pair_keys(fold.compute_seen_keys())
    seen = find_row_starts(seen_users, stats.n_users), seen_items
    user_seeds = np.zeros(stats.n_users, np.int32)
    fill_in_order(fold.test_users, user_seeds, *seen, order, len(order), stats.n_items + 1, lists)


def _find_upper_bounds(cells: pd.Series, times: np.ndarray, data_offset: float) -> np.ndarray:
    """Return the latest instant that each time may denote, such as the end of a date's day."""
    codes, distinct_cells = pd.factorize(cells)
    offsets = parse_utc_offsets(pd.Series(distinct_cells))[codes]
    local_times = times + np.nan_to_num(offsets)
    resolutions = np.select([local_times % unit == 0 for unit in RESOLUTIONS], RESOLUTIONS, 1)
    # A time without a zone may be in the data's zone, which is later than UTC west of Greenwich.
    return times + resolutions + np.where(np.isnan(offsets), max(-data_offset, 0), 0)
