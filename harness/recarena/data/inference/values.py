"""Read the rating, count, time and value columns."""

import numpy as np
import pandas as pd

from recarena._utils.text import format_count
from recarena.data.inference.times import (
    NUMERIC_FORMATS,
    find_ambiguous_formats,
    guess_time_format,
    read_time_of_day,
    read_times,
)
from recarena.data.io.audit import RowAudit
from recarena.data.io.column_names import is_unit_price
from recarena.data.io.numbers import read_numbers
from recarena.data.spec import DataSpec

MIN_SENTINEL_DISTANCE = 3  # as a multiple of the range of the other ratings
MIN_SENTINEL_FRACTION = 1 / 6  # of the ratings, for a 0 or -1 that adjoins the others
COARSE_TIME = r"\d[.,]?\d{0,4}E\+\d\d"  # rounded to five digits, a Unix time can be a day off


class ValueReader:
    """Reads value columns, and records the options that it infers in `inferred_options`."""

    def __init__(self, audit: RowAudit, spec: DataSpec) -> None:
        self.audit = audit
        self.table = audit.table
        self.spec = spec
        self.inferred_options: dict[str, object] = {}

    def read_ratings(self, column: int) -> np.ndarray:
        audit = self.audit
        spec = self.spec
        ratings = self._read_numbers(column)
        blank_rows = np.flatnonzero(np.isnan(ratings) & audit.keep_mask)
        if 0 < len(blank_rows) < audit.keep_mask.sum():
            audit.notes.append(
                f"Kept {format_count(len(blank_rows), 'row')} with no rating as unrated "
                "interactions: "
                f"{audit.format_examples(blank_rows)}."
            )
        if isinstance(spec.unrated, float) and (ratings == spec.unrated).any():
            ratings = np.where(ratings == spec.unrated, np.nan, ratings)
            audit.notes.append(f"A rating of {spec.unrated:g} is an interaction without a rating.")
        if spec.scale:
            low, high = spec.scale
            is_out_of_scale = (ratings < low) | (ratings > high)
            option = spec.format_option("unrated", float(ratings[is_out_of_scale.argmax()]))
            problem = f"outside the scale of {low:g} to {high:g}"
            audit.reject(is_out_of_scale, column, problem, f"set {option} if it means unrated")
        elif spec.unrated != "none":
            self._refuse_possible_sentinel(ratings)
        return ratings

    def read_labels(self, column: int) -> np.ndarray:
        """Read labels of 0 and 1, or of -1 and 1, as 0.0 and 1.0."""
        labels = self._read_numbers(column, can_ignore=False)
        self.audit.drop(np.isnan(labels), "no label")
        negative_label = -1 if (labels == -1).any() and not (labels == 0).any() else 0
        self.audit.reject(
            (labels != negative_label) & (labels != 1), column, "not a label of 0 or 1"
        )
        return (labels == 1).astype(float)

    def read_counts(self, column: int, targets: np.ndarray | None = None) -> np.ndarray:
        """Read counts. A missing count is 1, and a row whose count is 0 or less is dropped."""
        counts = self._read_numbers(column)
        # Logs often write a quantity of 0 for non-target events, such as views.
        if targets is not None:
            counts = np.where((counts == 0) & ~targets, np.nan, counts)
        self.audit.drop(counts <= 0, "a count of zero or less")
        return np.where(np.isnan(counts), 1.0, counts)

    def read_revenue(self, column: int, counts: np.ndarray | None) -> np.ndarray:
        """Read each row's revenue. A unit price is multiplied by `counts`."""
        values = self._read_numbers(column)
        column_name = self.table.format_column(column)
        invalid_count = int((~(values >= 0) & self.audit.keep_mask).sum())
        if invalid_count:
            self.audit.notes.append(
                f"{column_name} is blank or below 0, so counts as 0, in "
                f"{format_count(invalid_count, 'row')}."
            )
        values = np.where(values >= 0, values, 0)
        if counts is None:
            return values
        is_price = is_unit_price(self.table.names[column])
        self.audit.notes.append(
            f"A row's value is {column_name}{' times its count' if is_price else ' as it is'}."
        )
        return values * counts if is_price else values

    def read_times(self, column: int) -> np.ndarray:
        table = self.table
        spec = self.spec
        remedy = self._format_ignore_advice(column)
        if not spec.time_format and table.sample(column).str.fullmatch(COARSE_TIME).mean() > 0.8:
            raise table.build_error(
                f"a spreadsheet rounded the times in {table.format_column(column)}, such as "
                f"{table.sample(column).iloc[0]!r}, so their order is lost. Export that column "
                f"again as text, or {remedy}"
            )
        if not spec.time_format:
            self._refuse_ambiguous_digit_dates(column)
        times = read_times(table, column, spec)
        self.inferred_options |= {"time_format": times.time_format, "day_first": times.day_first}
        if times.day_first is not None:
            self.audit.notes.append(
                f"Dates have the {'day' if times.day_first else 'month'} first."
            )
        problem = "not a time"
        if times.time_format in NUMERIC_FORMATS:
            problem += f" in the column's unit, {times.time_format}"
        else:
            option = spec.format_option("time_format", "%d/%m/%Y %H:%M")
            remedy = f"give its form, as in {option}, {remedy}"
        self.audit.reject(~np.isfinite(times.seconds), column, problem, remedy)
        return times.seconds

    def read_time_of_day(self, column: int) -> np.ndarray:
        seconds = read_time_of_day(self.table, column)
        self.audit.reject(
            np.isinf(seconds), column, "not a time", self._format_ignore_advice(column)
        )
        self.audit.notes.append(f"The time of day is {self.table.format_column(column)}.")
        return seconds

    def _read_numbers(self, column: int, can_ignore: bool = True) -> np.ndarray:
        numbers = read_numbers(self.table, column, self.spec)
        if numbers.decimal:
            self.inferred_options["decimal"] = numbers.decimal
        is_unreadable = np.isinf(numbers.values)
        remedy = self._format_ignore_advice(column) if can_ignore else ""
        self.audit.reject(is_unreadable, column, "not a number", remedy)
        return numbers.values

    def _refuse_ambiguous_digit_dates(self, column: int) -> None:
        sample = self.table.sample(column)
        formats = find_ambiguous_formats(sample)
        if formats:
            options = " or ".join(
                self.spec.format_option("time_format", pattern) for pattern in formats
            )
            guessed_option = self.spec.format_option("time_format", guess_time_format(sample))
            raise self.table.build_error(
                f"the numbers in {self.table.format_column(column)}, such as {sample.iloc[0]!r}, "
                f"may be dates. Set {options} if that is their form, and otherwise {guessed_option}"
            )

    def _refuse_possible_sentinel(self, ratings: np.ndarray) -> None:
        """Raise an InputError for a rating that may mean "unrated", which would skew the scale."""
        keep_mask = self.audit.keep_mask
        kept_ratings = ratings if keep_mask.all() else ratings[keep_mask]
        sentinel = _find_sentinel(kept_ratings)
        if sentinel is None:
            return
        value, other_levels = sentinel
        rows = np.flatnonzero((ratings == value) & keep_mask)
        format_option = self.spec.format_option
        more_rows = f", as do {len(rows) - 1:,} more rows" if len(rows) > 1 else ""
        raise self.table.build_error(
            f"{self.table.format_row_location(rows[0])} has the rating {value:g}{more_rows}, and "
            f"the others run from {other_levels[0]:g} to {other_levels[-1]:g}. If it means "
            f"unrated, set {format_option('unrated', int(value) if value % 1 == 0 else value)}; if "
            f"it is a real rating, set {format_option('unrated', 'none')}"
        )

    def _format_ignore_advice(self, column: int) -> str:
        option = self.spec.format_option("ignore", self.table.get_reference(column))
        for role, reference in self.spec.columns:
            if (
                role not in ("user", "item")
                and reference is not None
                and self.table.find_column(reference) == column
            ):
                return f"replace {self.spec.format_option(role, reference)} with {option}"
        return f"leave the column out with {option}"


def _find_sentinel(ratings: np.ndarray) -> tuple[float, np.ndarray] | None:
    """Return an outlying lowest or highest rating and the other rating levels, or None."""
    levels = np.sort(pd.unique(ratings))
    levels = levels[np.isfinite(levels)]
    if len(levels) < 4:
        return None
    lowest = levels[0]
    upper_levels = levels[1:]
    highest = levels[-1]
    lower_levels = levels[:-1]
    if highest - lower_levels[-1] > MIN_SENTINEL_DISTANCE * np.ptp(lower_levels):
        return float(highest), lower_levels
    if (
        upper_levels[0] - lowest > MIN_SENTINEL_DISTANCE * np.ptp(upper_levels)
        or lowest < 0 < upper_levels[0]
    ):
        return float(lowest), upper_levels
    if lowest in (0, -1):
        # On a real scale, the lowest rating is not much more frequent than the next.
        lowest_count, next_count = (np.count_nonzero(ratings == level) for level in levels[:2])
        is_common = lowest_count > MIN_SENTINEL_FRACTION * np.count_nonzero(~np.isnan(ratings))
        if is_common and lowest_count - np.sqrt(lowest_count) > 2 * next_count:
            return float(lowest), upper_levels
    return None
