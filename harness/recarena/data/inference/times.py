"""Parse dates and timestamps as seconds since 1970. A time without a zone is taken as UTC."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recarena._utils.parallel import thread_map
from recarena.data.io.ids import as_text, is_text
from recarena.data.io.numbers import UNREADABLE, is_missing, parse_if_numeric, read_numbers
from recarena.data.io.table import (
    SAMPLE_ROWS,
    Table,
    build_table_from_frame,
    factorise_column,
    match_regex,
    normalise_name,
    truncate_repr,
)
from recarena.data.spec import DataSpec
from recarena.errors import InputError
from recarena_adapters.data import DAY

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
NUMERIC_FORMATS = (*TICKS_PER_SECOND, "excel")
MIN_UNIX_SECONDS = 9e6  # in April 1970
MAX_UNIX_SECONDS = 9e9  # in the year 2255, near the limit of pandas timestamps
EXCEL_UNIX_EPOCH = 25_569  # the serial day of 1970-01-01
MAX_COARSE_DECIMALS = 7  # a serial day needs eight decimals to resolve a millisecond
DIGIT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
DIGIT_DATES = {
    "%Y%m%d": DIGIT_DATE,
    "%Y%m%d%H": DIGIT_DATE + r"[0-2]\d",
    "%Y%m%d%H%M": DIGIT_DATE + r"[0-2]\d[0-5]\d",
    "%Y%m%d%H%M%S": DIGIT_DATE + r"\d{6}",
}
# Formats that could also be counters, and so are reported as ambiguous and never inferred.
AMBIGUOUS_DIGIT_DATES = (
    "%y%m%d",
    "%d%m%y",
    "%m%d%y",
    "%Y%m",
    "%y%m%d%H",
    "%d%m%Y",
    "%m%d%Y",
    "%y%m%d%H%M",
    "%y%m%d%H%M%S",
)
DIRECTIVE_DIGITS = {
    "%Y": r"(19|20)\d\d",
    "%y": r"\d\d",
    "%m": r"(0[1-9]|1[0-2])",
    "%d": r"(0[1-9]|[12]\d|3[01])",
    "%H": r"([01]\d|2[0-3])",
    "%M": r"[0-5]\d",
    "%S": r"[0-5]\d",
}
MIN_DISTINCT_TIMES = 20  # fewer Unix times may all match an ambiguous format by chance
TIME_OF_DAY = r"(?i)^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?$"
UTC_OFFSET = (
    r":\d\d(?:\.\d+)? ?(?:(?P<utc>Z|UTC)|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)$"
)

YEAR_FIRST = r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
YEAR_LAST = r"^(\d\d?)[-/. ] ?(\d\d?)[-/.,] ?(\d{4}|\d\d)\b,?"
TWO_DIGITS_EACH = r"^(\d\d)[-/.](\d\d)[-/.](\d\d)\b"
MONTH = (
    "(^|[^a-z])(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    "|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)"
)
MONTH_NAMED = rf"(?i:\d\w*{MONTH}\W+\d\d|{MONTH}\W+\d\d?(st|nd|rd|th)?\W.*\d\d)"
DATE = f"{YEAR_FIRST}|{YEAR_LAST}|{MONTH_NAMED}"


@dataclass(frozen=True)
class ParsedTimes:
    seconds: np.ndarray  # float64 for each row: NaN if missing, infinite if unreadable
    time_format: str | None = None
    day_first: bool | None = None


def are_dates(sample: pd.Series) -> bool:
    """Test whether over 80% of `sample` is dates written as text."""
    text = pa.array(sample[sample.str.len() < 40].to_numpy(object), pa.string())
    return bool(match_regex(text, DATE).sum() > 0.8 * len(sample))


def are_numeric_times(sample: pd.Series) -> bool:
    """Test for Unix times in any unit, or for dates written as 20240131."""
    values = parse_if_numeric(sample)
    return values is not None and (
        _are_unix_times(values) or _find_digit_date_format(sample) is not None
    )


def read_times(table: Table, column: int, spec: DataSpec) -> ParsedTimes:
    """Parse a time column with `spec.time_format`, or else with an inferred format."""
    cells = table.columns[column]
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return ParsedTimes(_to_unix_seconds(pd.to_datetime(cells.to_pandas(), utc=True)))
    time_format = spec.time_format or guess_time_format(table.sample(column))
    if time_format in NUMERIC_FORMATS:
        return ParsedTimes(
            _convert_to_seconds(_read_numeric_times(table, column, spec), time_format), time_format
        )
    text, codes = factorise_column(cells)
    if time_format is None:
        seconds, day_first = _parse_dates(text, table, column, spec)
    else:
        seconds = _parse_with_pattern(text, time_format, table)
        day_first = None
    seconds = np.where(np.isnan(seconds) & ~is_missing(text), UNREADABLE, seconds)
    return ParsedTimes(seconds[codes], time_format, day_first)


def find_time_of_day(table: Table, columns: Iterable[int]) -> int | None:
    """Find the only one of `columns` that is named as a time and holds values such as 10:30."""
    named_columns = [
        c for c in columns if re.search("time(ofday)?$", normalise_name(table.names[c]))
    ]
    matching_columns = [
        c for c in named_columns if table.sample(c).str.fullmatch(TIME_OF_DAY).mean() > 0.8
    ]
    return matching_columns[0] if len(matching_columns) == 1 else None


def read_time_of_day(table: Table, column: int) -> np.ndarray:
    """Return the seconds since midnight: 0 if missing, and infinite if unreadable."""
    text, codes = factorise_column(table.columns[column])
    components = text.to_pandas().str.extract(TIME_OF_DAY)
    hours, minutes, seconds = (pd.to_numeric(components[n]).to_numpy(float) for n in range(3))
    hours = np.where(components[3].isna(), hours, hours % 12 + 12 * components[3].isin(["p", "P"]))
    total = np.nan_to_num(3600 * hours + 60 * minutes + np.nan_to_num(seconds), nan=UNREADABLE)
    return np.where(is_missing(text), 0, total)[codes]


def parse_times(values: Any, spec: DataSpec | None) -> np.ndarray:
    """Convert a caller's time or times to seconds, as the data's time column was read.

    `spec` is the data set's. Datetimes and ISO 8601 text always work. Where the data's times were
    not numbers, a number is a Unix time whose size shows its unit.
    """
    if getattr(values, "ndim", 1) > 1:
        raise InputError("times must be one column, not a table")
    if not pd.api.types.is_list_like(values):
        values = [values]
    times = pd.Series(values if hasattr(values, "dtype") else list(values))
    time_format = spec.time_format if spec else None
    if not len(times):
        return np.empty(0)
    if times.dtype.kind == "b":
        raise InputError("true and false are not times")
    if times.dtype.kind == "M":
        seconds = _to_unix_seconds(pd.to_datetime(times, utc=True))
    elif times.dtype.kind in "iuf" and time_format in (None, *NUMERIC_FORMATS):
        numbers = times.to_numpy(float, na_value=np.nan)
        seconds = _convert_to_seconds(numbers, time_format or _infer_unit(numbers))
    else:
        table = build_table_from_frame(times.to_frame("times"), "the call")
        seconds = _parse_unambiguous(as_text(table.columns[0]).combine_chunks())
        if time_format or np.isnan(seconds).any():
            data_seconds = read_times(table, 0, spec or DataSpec()).seconds
            seconds = np.where(np.isfinite(data_seconds), data_seconds, seconds)
    is_readable = np.isfinite(seconds)
    if not is_readable.all():
        invalid_value = truncate_repr(str(times.iloc[is_readable.argmin()]))
        format_hint = (
            f", or times as in the data (time_format {time_format!r})" if time_format else ""
        )
        raise InputError(
            f"{invalid_value} is not a time; give datetimes or ISO 8601 text{format_hint}"
        )
    return seconds


def parse_utc_offsets(strings: pd.Series) -> np.ndarray:
    """Return each time's offset from UTC in seconds, or NaN if it has no time zone."""
    components = strings.str.extract(UTC_OFFSET)
    minutes = components["minutes"].astype(float).fillna(0)
    seconds = 3600 * components["hours"].astype(float) + 60 * minutes
    seconds = seconds.mask(components["sign"] == "-", -seconds).mask(components["utc"].notna(), 0)
    return seconds.to_numpy()


def guess_time_format(sample: pd.Series) -> str | None:
    """Return the unit or pattern of times that are written as numbers, or None for text."""
    values = parse_if_numeric(sample)
    if values is None:
        return None
    is_excel = values.min() > 30_000 and values.max() < 60_000
    return _find_digit_date_format(sample) or ("excel" if is_excel else _infer_unit(values))


def find_ambiguous_formats(sample: pd.Series) -> list[str]:
    """List the patterns, such as %y%m%d%H, that fit a column of numbers besides its guessed one."""
    if guess_time_format(sample) in (None, "excel"):
        return []
    digits = sample[sample.str.fullmatch("[0-9]+")].drop_duplicates()
    if digits.empty or (are_numeric_times(sample) and len(digits) < MIN_DISTINCT_TIMES):
        return []
    formats = []
    lengths = digits.str.len().to_numpy(int)
    for pattern in AMBIGUOUS_DIGIT_DATES:
        width = _count_digits(pattern)
        expression = re.sub("%.", lambda directive: DIRECTIVE_DIGITS[directive[0]], pattern)
        has_width = width - 1 <= lengths.min() and lengths.max() <= width
        if has_width and digits.str.zfill(width).str.fullmatch(expression).all():
            formats.append(pattern)
    return formats


def _count_digits(pattern: str) -> int:
    return len(pattern.replace("%Y", "YYYY"))


def _infer_unit(values: np.ndarray) -> str:
    """Infer the unit of Unix times from their median magnitude."""
    magnitude = np.median(np.abs(np.nan_to_num(values)))
    return next(
        (unit for unit, per_second in TICKS_PER_SECOND.items() if magnitude < 1e11 * per_second),
        "ns",
    )


def _are_unix_times(values: np.ndarray) -> bool:
    """Test whether nearly all are Unix times from 1990 to 2040, each in any unit."""
    seconds = values[:, None] / list(TICKS_PER_SECOND.values())
    return bool(((seconds > 6.3e8) & (seconds < 2.2e9)).sum() > 0.9 * len(values))


def _convert_to_seconds(values: np.ndarray, time_format: str) -> np.ndarray:
    """Convert numbers in the unit `time_format` to Unix seconds, marking outliers UNREADABLE."""
    seconds = values
    if time_format == "excel":
        seconds = _convert_serial_days(values)
    elif time_format != "s":
        seconds = values / TICKS_PER_SECOND[time_format]
    if seconds.min() > MIN_UNIX_SECONDS and seconds.max() < MAX_UNIX_SECONDS:
        return seconds
    is_invalid = np.abs(seconds) > MAX_UNIX_SECONDS
    if _are_unix_times(values[values > 0][:: len(values) // SAMPLE_ROWS + 1]):
        # Among Unix times, one in early 1970 has a larger unit, or is a placeholder such as 0.
        is_invalid |= np.abs(seconds) < MIN_UNIX_SECONDS
    return np.where(is_invalid, UNREADABLE, seconds)


def _convert_serial_days(days: np.ndarray) -> np.ndarray:
    """Convert a spreadsheet's serial days to seconds, without the error of their last decimal."""
    # A spreadsheet's General format exports five decimals, which resolve only whole seconds.
    is_coarse = np.array_equal(days.round(MAX_COARSE_DECIMALS), days, equal_nan=True)
    return np.round((days - EXCEL_UNIX_EPOCH) * DAY, 0 if is_coarse else 3)


def _find_digit_date_format(sample: pd.Series) -> str | None:
    matching_formats = (
        f for f, pattern in DIGIT_DATES.items() if sample.str.fullmatch(pattern).mean() > 0.9
    )
    return next(matching_formats, None) if len(sample) else None


def _read_numeric_times(table: Table, column: int, spec: DataSpec) -> np.ndarray:
    """Parse numeric times. Timestamps rarely repeat, so plain digits skip dictionary encoding."""
    cells = table.columns[column]
    if is_text(cells) and not cells.null_count and pc.all(pc.ascii_is_decimal(cells)).as_py():
        values = np.empty(len(cells))
        output_slices = np.split(
            values, np.cumsum([len(chunk) for chunk in cells.chunks[:-1]], dtype=int)
        )

        # Convert by chunk, to avoid a second copy of the column.
        def convert_chunk(output: np.ndarray, chunk: pa.Array) -> None:
            output[:] = chunk.cast(pa.float64())

        thread_map(convert_chunk, output_slices, cells.chunks, row_count=len(cells))
        return values
    return read_numbers(table, column, spec).values


def _parse_with_pattern(text: pa.Array, pattern: str, table: Table) -> np.ndarray:
    try:
        if "%" not in pattern:
            raise ValueError("use s, ms, us, ns, excel or a pattern such as %d/%m/%Y")
        if pattern in AMBIGUOUS_DIGIT_DATES:  # a number loses the leading zero of 04032021
            text = pc.utf8_lpad(text, _count_digits(pattern), "0")
        return _parse_datetimes(text, pattern)
    except ValueError as error:
        raise table.build_error(f"time_format {pattern!r} is not understood: {error}") from None


def _parse_dates(
    text: pa.Array, table: Table, column: int, spec: DataSpec
) -> tuple[np.ndarray, bool | None]:
    """Parse dates, and return the seconds and `day_first`, which is None if it has no effect."""
    is_year_last = match_regex(text, YEAR_LAST)
    if not is_year_last.any():
        return _parse_unambiguous(text), None
    if spec.day_first is not None:
        return _parse_unambiguous(_move_year_first(text, spec.day_first)), spec.day_first
    day_first_seconds, month_first_seconds = (
        _parse_unambiguous(_move_year_first(text, is_day_first)) for is_day_first in (True, False)
    )
    if match_regex(text, TWO_DIGITS_EACH).any():
        year_first_seconds = _parse_unambiguous(
            _add_century(pc.replace_substring_regex(text, TWO_DIGITS_EACH, r"\1-\2-\3"))
        )
        # If days are misread as years, the dates of one year spread over decades.
        if _score_interpretation(year_first_seconds) < min(
            _score_interpretation(day_first_seconds), _score_interpretation(month_first_seconds)
        ):
            raise table.build_error(
                f"dates in {table.format_column(column)} may have the year first or last; give "
                f"their form, as in {spec.format_option('time_format', '%y-%m-%d')}"
            )
    day_first_advantage = np.isnan(month_first_seconds).sum() - np.isnan(day_first_seconds).sum()
    if day_first_advantage:
        return (
            (day_first_seconds, True) if day_first_advantage > 0 else (month_first_seconds, False)
        )
    if match_regex(text, r"^\d\d?\.\d\d?\.").any():  # dates with dots always have the day first
        return day_first_seconds, True
    differs = (day_first_seconds != month_first_seconds) & ~np.isnan(day_first_seconds)
    if differs.any():
        example = text[int(differs.argmax())].as_py()
        raise table.build_error(
            f"dates in {table.format_column(column)}, such as {truncate_repr(example)}, may have "
            f"the day or the month first; say which with {spec.format_option('day_first', True)} "
            f"or {spec.format_option('day_first', False)}"
        )
    return month_first_seconds, None


def _move_year_first(text: pa.Array, day_first: bool) -> pa.Array:
    text = pc.replace_substring_regex(text, YEAR_LAST, r"\3-\2-\1" if day_first else r"\3-\1-\2")
    return _add_century(text)


def _score_interpretation(seconds: np.ndarray) -> tuple[int, float]:
    """Score a parse by its count of unreadable dates, then its span in years. Lower is better."""
    parsed = seconds[~np.isnan(seconds)]
    return len(seconds) - len(parsed), float(np.ptp(parsed) // (366 * DAY)) if len(parsed) else 0


def _add_century(text: pa.Array) -> pa.Array:
    """Expand a leading two-digit year: 00 to 69 are 20xx, and 70 to 99 are 19xx."""
    text = pc.replace_substring_regex(text, r"^([0-6]\d-\d\d?-\d)", r"20\1")
    return pc.replace_substring_regex(text, r"^([7-9]\d-\d\d?-\d)", r"19\1")


def _parse_unambiguous(text: pa.Array) -> np.ndarray:
    """Parse dates that start with the year or name the month. Anything else is NaN."""
    text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), " UTC$", "Z")
    seconds = np.full(len(text), np.nan)
    is_year_first = match_regex(text, YEAR_FIRST)
    seconds[is_year_first] = _parse_datetimes(text.filter(is_year_first), "ISO8601")
    # The lenient parser is slow, and would swap an impossible month with its day.
    is_twelve_hour = match_regex(text, r"(?i)^\d{4}\D(0?[1-9]|1[0-2])\D.*[ap]m$")
    needs_lenient_parser = np.isnan(seconds) & (is_twelve_hour | match_regex(text, MONTH_NAMED))
    seconds[needs_lenient_parser] = _parse_datetimes(text.filter(needs_lenient_parser), "mixed")
    return seconds


def _parse_datetimes(text: pa.Array, pattern: str) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return _to_unix_seconds(
            pd.to_datetime(text.to_pandas(), format=pattern, utc=True, errors="coerce")
        )


def _to_unix_seconds(datetimes: pd.Series) -> np.ndarray:
    ticks = datetimes.dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    return np.where(np.isnat(ticks), np.nan, ticks.astype(np.int64) / 1e6)
