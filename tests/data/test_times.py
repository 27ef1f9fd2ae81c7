"""Times in files, and the times that a caller passes."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena.data.inference import times
from recarena.errors import InputError

DATETIME = datetime(2024, 2, 1, tzinfo=UTC)
UNIX_TIME = int(DATETIME.timestamp())


def infer_spec(*dates, **options):
    return recarena.load(pd.DataFrame({"user": 1, "item": 2, "date": dates}), **options).spec


@pytest.mark.parametrize(
    ("data_time", "query_time", "options"),
    [
        (UNIX_TIME, UNIX_TIME, {}),
        (UNIX_TIME * 1000, UNIX_TIME * 1000, {}),
        (UNIX_TIME * 1000, str(UNIX_TIME * 1000), {}),
        (45000, 45323, {}),
        (20240131, 20240201, {}),
        (20240131, 20240201.0, {}),
        ("31/01/2024", "01/02/2024", {}),
        ("01/31/2024", "02/01/2024", {}),
        ("24-31-01", "24-01-02", {"time_format": "%y-%d-%m"}),
        ("2024-01-31", UNIX_TIME * 1000, {}),
    ],
)
def test_caller_times_are_parsed_in_format_of_data(data_time, query_time, options):
    spec = infer_spec(data_time, **options)
    unambiguous_times = [
        DATETIME,
        DATETIME.date(),
        np.datetime64("2024-02-01"),
        "2024-02-01T01:00+01:00",
    ]
    for value in (query_time, *unambiguous_times):
        for values in (value, [value], pd.Series([value], [7])):
            assert times.parse_times(values, spec).tolist() == [UNIX_TIME]


@pytest.mark.parametrize(
    "invalid_time", ["soon", None, np.nan, pd.NaT, "", np.inf, "01/02/2024", True]
)
@pytest.mark.parametrize("data_time", [UNIX_TIME * 1000, "2024-01-31", None])
def test_invalid_caller_time_is_refused(invalid_time, data_time):
    spec = None if data_time is None else infer_spec(data_time)
    with pytest.raises(InputError):
        times.parse_times(invalid_time, spec)


def test_seconds_are_refused_where_the_data_has_milliseconds():
    with pytest.raises(InputError, match="time_format 'ms'"):
        times.parse_times([UNIX_TIME], infer_spec(UNIX_TIME * 1000))


def make_log(name, values):
    return pd.DataFrame({"user": "u", "item": range(len(values)), "rating": 4, name: values})


def test_durations_are_not_inferred_as_times():
    minutes = make_log("time", [12, 95, 40])
    with pytest.raises(InputError, match=r"12 to 95.*--time time.*--count time.*--ignore time"):
        recarena.load(minutes)
    assert recarena.load(minutes, columns={"time": "time"}).rows.times.tolist() == [12, 95, 40]
    assert recarena.load(minutes.assign(day="2024-02-01")).rows.times[0] == UNIX_TIME
    assert recarena.load(make_log("timestamp", [1, 2, 3])).rows.times.tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", ["time", "when"])
@pytest.mark.parametrize("seconds_row_count", [1, 8, 10, 19])
def test_mixed_time_units_are_refused(name, seconds_row_count):
    with pytest.raises(InputError, match="not a time in the column's unit"):
        recarena.load(
            make_log(
                name,
                [UNIX_TIME] * seconds_row_count + [UNIX_TIME * 1000] * (20 - seconds_row_count),
            )
        )


def test_zero_among_unix_times_is_refused():
    with pytest.raises(InputError, match="has '0': not a time"):
        recarena.load(make_log("time", [UNIX_TIME] * 20 + [0]))


def test_spreadsheet_rounded_times_are_refused():
    with pytest.raises(InputError, match=r"rounded the times.*--ignore time"):
        recarena.load(make_log("time", ["1.37E+09", "1.4E+09"]))


def test_day_first_is_required_even_if_order_is_unaffected():
    with pytest.raises(InputError, match="--day-first"):
        recarena.load(make_log("date", ["01/02/2024", "01/03/2024"]))


DATETIMES = pd.to_datetime(["2024-01-31 00:00", "2024-01-31 12:00", "2024-02-13 23:00"])


@pytest.mark.parametrize("time_format", ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
def test_digit_datetime_is_not_read_as_unix_time(time_format):
    data = recarena.load(make_log("time", DATETIMES.strftime(time_format).astype(int)))
    assert pd.to_datetime(data.rows.times, unit="s").equals(DATETIMES)


@pytest.mark.parametrize("time_format", ["%H:%M", "%H:%M:%S", "%I:%M %p"])
def test_time_of_day_column_is_added_to_date(time_format, tmp_path):
    frame = make_log("Date", DATETIMES.strftime("%Y-%m-%d")).assign(
        Time=DATETIMES.strftime(time_format)
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    data = recarena.load(tmp_path / "a.csv")
    for rows in (data.rows, recarena.load(data.spec).rows):
        assert pd.to_datetime(rows.times, unit="s").equals(DATETIMES)
    assert not (recarena.load(frame, ignore="Time").rows.times % 86_400).any()


HOURS = pd.date_range("2024-03-01", periods=72, freq="h")


@pytest.mark.parametrize("decimals", [5, 6, 8, 10])
@pytest.mark.parametrize("writer", ["to_csv", "to_parquet", "to_excel"])
def test_serial_times_on_the_hour_keep_their_hour(tmp_path, writer, decimals):
    serial_days = (45352 + np.arange(72) / 24).round(decimals)
    path = tmp_path / "log.xlsx"
    getattr(make_log("date", serial_days), writer)(path, index=False)
    rows = recarena.load(path, context=["hour"]).interactions
    assert rows["time"].tolist() == HOURS.tolist()
    assert rows["hour"].tolist() == HOURS.hour.astype(str).tolist()


def test_serial_times_from_a_caller_are_rounded_to_milliseconds():
    seconds = times.parse_times([45323.0833333333, 45323.0000028935], infer_spec(45000))
    assert seconds.tolist() == [UNIX_TIME + 7200, UNIX_TIME + 0.25]


@pytest.mark.parametrize(
    ("pattern", "frequency"),
    [
        ("%y%m%d%H", "h"),
        ("%y%m%d%H%M", "h"),
        ("%y%m%d%H%M%S", "h"),
        ("%y%m%d", "D"),
        ("%d%m%Y", "D"),
        ("%m%d%y", "D"),
        ("%Y%m", "MS"),
    ],
)
def test_ambiguous_digit_dates_require_time_format(pattern, frequency):
    expected = pd.date_range("2021-03-04", periods=240, freq=frequency)
    frame = make_log("hour", expected.strftime(pattern).astype(int))
    with pytest.raises(InputError, match=rf"may be dates.*--time-format {pattern}\)"):
        recarena.load(frame, columns={"time": "hour"})
    data = recarena.load(frame, columns={"time": "hour"}, time_format=pattern)
    assert data.interactions["time"].tolist() == expected.tolist()


@pytest.mark.parametrize("seconds", [[1601011200, 1601011230], [*range(100_000, 100_200)]])
def test_elapsed_seconds_are_not_ambiguous(seconds):
    assert recarena.load(make_log("timestamp", seconds)).rows.times.tolist() == seconds


def test_hour_context_is_derived_from_a_time_column_named_hour():
    options = {"columns": {"time": "hour"}, "time_format": "%y%m%d%H", "context": "hour"}
    data = recarena.load(make_log("hour", [21030405, 21030523]), **options)
    assert data.interactions["hour"].tolist() == ["5", "23"]


def test_two_digit_year_resembling_century_is_ambiguous():
    hours = pd.date_range("2020-03-04 01:00", periods=23, freq="h").strftime("%y%m%d%H")
    with pytest.raises(InputError, match=r"--time-format %y%m%d%H.*--time-format %Y%m%d"):
        recarena.load(make_log("date", hours))


def test_small_times_are_not_described_as_dates_in_1970():
    notes = recarena.load(make_log("timestamp", [1, 2, 3])).notes
    assert "Times run from 1 to 3, in seconds from an unknown date." in notes
