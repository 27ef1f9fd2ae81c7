"""The inference of column roles, and the parsing of their values."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from recarena.data.io.ids import format_ids
from recarena.data.loading import load, load_given
from recarena.data.spec import DataSpec
from recarena.errors import InputError


@pytest.fixture
def load_text(tmp_path):
    def load_csv_text(text, **options):
        (tmp_path / "ratings.csv").write_text(text, encoding="utf-8")
        return load(tmp_path / "ratings.csv", **options)

    return load_csv_text


def get_roles(data):
    return data.spec.columns.model_dump(exclude_none=True)


def make_csv(name, values):
    """Return CSV text with a user, an item and the column `name`, which holds `values`."""
    return f"user;item;{name}\n" + "".join(f"u{n};x;{value}\n" for n, value in enumerate(values))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("who,what,stars\np,q,4\n", {"user": "who", "item": "what", "rating": "stars"}),
        ("Title,SKU,Price,Customer ID\nPen,q,2.5,p\n", {"user": "Customer ID", "item": "SKU"}),
        (
            "userID\tartistID\tweight\n2\t51\t13883\n",
            {"user": "userID", "item": "artistID", "count": "weight"},
        ),
        ("A1,132793040,5,1365811200\n", {"user": 0, "item": 1, "rating": 2, "time": 3}),
        ("1 1 2\n1 2 3.5\n", {"user": 0, "item": 1, "rating": 2}),
        ("u1,i1\nu2,i2\n", {"user": 0, "item": 1}),
        (
            "user,item,time,date\np,q,10:30,2024-01-31\n",
            {"user": "user", "item": "item", "time": "date"},
        ),
        ("user,item,release_date\np,q,2024-01-31\n", {"user": "user", "item": "item"}),
    ],
)
def test_column_roles_are_inferred(load_text, text, expected):
    assert get_roles(load_text(text)) == expected


@pytest.mark.parametrize(
    ("text", "message", "option"),
    [
        (
            "1,2,19.99\n1,3,5\n",
            r"columns: \{rating: 2\}` \(--rating 2\).*--count 2.*--ignore 2",
            {"ignore": [2]},
        ),
        ("1,2,1\n1,3,1\n2,3,2\n", "ratings, counts or something else", {"columns": {"count": 2}}),
        ("user,item,value\np,q,4\n", "--rating value", {"columns": {"rating": "VALUE"}}),
        ("user,item,kept\np,q,TRUE\np,r,false\n", "--rating kept", {"scale": (0, 1)}),
        ("user,item,weight\np,q,4\n", "--count weight", {"scale": (1, 5)}),
        (
            "a,b,c\np1,q1,r1\np2,q2,r2\n",
            "the user.*'a', 'b', 'c'.*--user",
            {"columns": {"user": "b", "item": "c"}},
        ),
        ("stars,what,who\n4,q,p\n", "the user.*'what', 'who'", {"columns": {"user": "who"}}),
        (
            "user,artist_id,track_id\n1,2,3\n",
            "'artist_id', 'track_id'.*--item",
            {"columns": {"item": "2"}},
        ),
        ("ann,pen\nbo,ink\n", "header or a row.*--no-header", {"header": False}),
        (
            make_csv("plays", ["1.234", "56"]),
            "1.234 with.*1234 with.*--decimal ,",
            {"decimal": ","},
        ),
        (
            make_csv("date", ["01/02/2024", "02/01/2024"]),
            "day_first: true.*--day-first",
            {"day_first": True},
        ),
    ],
)
def test_ambiguity_error_names_resolving_option(load_text, text, message, option):
    with pytest.raises(InputError, match=message):
        load_text(text)
    assert len(load_text(text, **option).rows)


def test_invalid_option_error_suggests_correction(load_text):
    with pytest.raises(InputError, match="did you mean 'stars'"):
        load_text("user,item,stars\np,q,4\n", columns={"rating": "star"})
    with pytest.raises(InputError, match="did you mean 'separator'"):
        load_text("", seperator=";")
    with pytest.raises(InputError, match="lowest rating and then the highest"):
        load_text("", scale=(5, 1))
    with pytest.raises(InputError, match="did you mean 'movielens-100k'"):
        load("ml-100k")


ROWS_WITH_ZEROS = "1,a,0\n1,b,0\n2,a,6\n2,b,10\n"


def test_book_crossing_zero_is_unrated_by_default(load_text):
    text = "User-ID,ISBN,Book-Rating\n" + ROWS_WITH_ZEROS
    data = load_text(text)
    np.testing.assert_array_equal(data.rows.ratings, [np.nan, np.nan, 6, 10])
    assert data.scale == (1, 10)
    assert load_text(text, unrated="none").rows.ratings.mean() == 4


def test_zero_in_other_data_is_a_rating_by_default(load_text):
    text = "user,item,rating\n" + ROWS_WITH_ZEROS
    assert load_text(text).rows.ratings.mean() == 4
    assert np.nanmean(load_text(text, unrated=0).rows.ratings) == 8


def test_all_positive_is_set_only_for_book_crossing(load_text):
    rows = ROWS_WITH_ZEROS
    data = load_text("User-ID,ISBN,Book-Rating\n" + rows)
    assert data.all_positive
    assert load(data.spec).all_positive
    assert not load_text("User-ID,ISBN,Book-Rating\n" + rows, unrated="none").all_positive
    assert not load_text("user,item,rating\n" + rows, unrated=0).all_positive


def test_rating_outside_scale_is_refused_with_its_line(load_text):
    with pytest.raises(InputError, match="line 3: 'rating' has '99': outside the scale of 1 to 5"):
        load_text(make_csv("rating", [4, 99]), scale=(1, 5))


def test_missing_count_defaults_to_one(load_text):
    data = load_text(make_csv("quantity", [3, ""]))
    assert data.rows.ratings is None
    assert data.rows.counts.tolist() == [3, 1]


def test_nonpositive_counts_are_dropped(load_text):
    data = load_text(make_csv("quantity", [3, "", 0, -2]))
    assert data.rows.counts.tolist() == [3, 1]
    assert [drop.rows for drop in data.dropped] == [2]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234,5", "2"], [1234.5, 2]),
        (["1,234.5", "1,000"], [1234.5, 1000]),
        (["1\u00a0234,5", "\u22122"], [1234.5, -2]),
        (["4.125", "4.5e0"], [4.125, 4.5]),
        (["n/a", "+3"], [np.nan, 3]),
    ],
)
def test_number_formats_are_parsed(load_text, cells, values):
    np.testing.assert_array_equal(load_text(make_csv("rating", cells)).rows.ratings, values)


DATETIMES = [datetime(2024, 1, 31, 18, tzinfo=UTC), datetime(2023, 2, 3, 6, tzinfo=UTC)]
SECONDS = [value.timestamp() for value in DATETIMES]
PATTERNS = (
    "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p",
    "%d.%m.%Y, %H:%M", "%d %b %Y %H:%M", "%B %d, %Y %I:%M %p", "%d-%b-%y %H:%M", "%Y%m%d%H%M%S",
    "%Y-%m-%d %H:%M:%S UTC", "%a %b %d %H:%M:%S %Y",
)  # fmt: skip


@pytest.mark.parametrize(
    "cells",
    [
        *([value.strftime(pattern) for value in DATETIMES] for pattern in PATTERNS),
        *([int(s) * per_second for s in SECONDS] for per_second in (1, 10**3, 10**6, 10**9)),
        ["2024-01-31T23:30:00+05:30", "2023-02-03T01:00:00-0500"],
        [45322.75, 44960.25],
    ],
    ids=str,
)
def test_time_formats_are_parsed(load_text, cells):
    assert load_text(make_csv("date", cells)).rows.times.tolist() == SECONDS


@pytest.mark.parametrize("bad", ["", "2024-13-01", "soon", "10:30"])
def test_invalid_time_is_refused_with_its_line(load_text, bad):
    with pytest.raises(InputError, match=f"line 3: 'date' has '{bad}': not a time"):
        load_text(make_csv("date", ["2024-01-31", bad]))


def test_seconds_among_milliseconds_are_refused_with_their_line(load_text):
    with pytest.raises(InputError, match="line 22: 'timestamp' has '1700000000'"):
        load_text(make_csv("timestamp", [1_700_000_000_000] * 20 + [1_700_000_000]))


def test_notes_report_single_row_users(load_text):
    assert "Nearly all users (100%) have one row" in " ".join(
        load_text("user,item\n1,a\n2,a\n").notes
    )


def test_ids_of_any_type_convert_to_text():
    values = [12, 12.0, np.int8(12), np.float32(12), " 12\t", "0012", 1.5, 2**63 + 1, None, np.nan]
    assert format_ids(values).tolist() == ["12"] * 5 + ["0012", "1.5", str(2**63 + 1), "", ""]
    for dtype in ("int32", "float32", "float64", "Int64", "category", "object", "string"):
        assert format_ids(pd.Series([7, 10**6]).astype(dtype)).tolist() == ["7", "1000000"]
    assert format_ids([]).tolist() == []


@pytest.fixture
def typed_frame():
    return pd.DataFrame(
        {
            "user": np.array([7, 3, 7], np.int16),
            "item": pd.Categorical(["b", "a", "a"], ["unused", "a", "b"]),
            "rating": np.array([3.7, np.nan, 1], np.float32),
            "time": pd.to_datetime([1.7e9, 1.6e9, 1.5e9], unit="s", utc=True).tz_convert("+02:00"),
        }
    )


def test_dataframe_keeps_original_ids(typed_frame):
    data = load(typed_frame.set_index("user"))
    assert data.user_ids.dtype == np.int16
    assert sorted(data.item_ids) == ["a", "b"]


def test_saved_files_match_dataframe(tmp_path, typed_frame):
    typed_frame.to_csv(tmp_path / "a.csv")
    typed_frame.to_parquet(tmp_path / "a.parquet")
    data = load(typed_frame.set_index("user"))
    expected = data.interactions.astype({"user": str, "item": str})
    for name in ("a.csv", "a.parquet"):
        pd.testing.assert_frame_equal(
            load(tmp_path / name).interactions, expected, check_exact=True
        )


def test_ids_with_equal_text_are_merged():
    data = load(pd.DataFrame({"user": [1, "1", 1.0, None], "item": [5.0, 6.0, 7.0, 8.0]}))
    assert (data.user_ids.tolist(), data.item_ids.tolist()) == ([1], [5.0, 6.0, 7.0])


def test_sparse_matrix_is_read_as_users_by_items():
    matrix = sparse.coo_array(([4.0, 0.0, 2.5], ([0, 1, 5], [3, 1, 0])))
    data = load(matrix)
    assert data.interactions.to_numpy().tolist() == [[0, 3, 4], [5, 0, 2.5]]
    assert [step.rows for step in data.dropped] == [1]
    assert load(matrix * 100, columns={"count": 2}).rows.counts.tolist() == [400, 250]


def test_given_test_file_reuses_options_inferred_from_training_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("p,x,4,31/01/2024\nq,y,5,01/01/2024\n,,,\n")
    (tmp_path / "b.csv").write_text("r;y;1;01/02/2024\np;z;1;02/01/2024\n")
    (tmp_path / "items.csv").write_text("item,colour\nz,red\n")
    data = load_given("a.csv", "b.csv", DataSpec(items="items.csv"))
    test = data.interactions[data.test_sets["given"]]
    assert test.astype(str).to_numpy().tolist() == [
        ["r", "y", "1.0", "2024-02-01"],
        ["p", "z", "1.0", "2024-01-02"],
    ]
    assert (list(data.user_ids), len(data.rows), data.dropped[0].rows) == (["p", "q", "r"], 4, 1)
    assert data.item_table.frame.loc["z", "colour"] == "red"
    assert load_given("a.csv", "b.csv", data.spec).interactions.equals(data.interactions)


def test_given_validation_file_is_separate_test_set(tmp_path):
    files = {"train": "1,a\n2,b\n", "valid": "1,b\n", "test": "2,c\n3,a\n"}
    for name, rows in files.items():
        (tmp_path / name).write_text("user,item\n" + rows)
    data = load_given(tmp_path / "train", tmp_path / "test", DataSpec(), tmp_path / "valid")
    held_out = {name: data.interactions[mask].sum(axis=1) for name, mask in data.test_sets.items()}
    assert {name: list(pairs) for name, pairs in held_out.items()} == {
        "validation": ["1b"],
        "given": ["2c", "3a"],
    }
    assert len(data.rows) == 5


def load_generated_rows(tmp_path, header, format_row, **options):
    """Load a CSV file of `header` and 60 rows, where `format_row(n)` returns row n."""
    path = tmp_path / "rows.csv"
    path.write_text("\n".join([header, *(format_row(n) for n in range(60))]))
    return load(path, **options)


def test_ambiguous_column_name_requires_matching_content(tmp_path):
    sales = load_generated_rows(
        tmp_path, "Customer,Item,Qty,Rate", lambda n: f"c{n % 7},i{n},2,{n + 0.99}"
    )
    assert sales.rows.ratings is None
    stars = load_generated_rows(tmp_path, "user,item,rate", lambda n: f"c{n % 7},i{n},{n % 5 + 1}")
    assert stars.rows.ratings.max() == 5
    header = "user_id,wine,title,rating"
    reviews = load_generated_rows(tmp_path, header, lambda n: f"{n % 7},w{n},What a fine one {n},4")
    assert reviews.spec.columns.item == "wine"


def test_two_digit_leading_year_is_not_read_as_day(tmp_path):
    def format_year_first_row(n):
        return f"u{n % 7},i{n},2{3 + n % 2}-{n % 12 + 1:02}-{n % 28 + 1:02}"

    with pytest.raises(InputError, match="year first"):
        load_generated_rows(tmp_path, "user,item,date", format_year_first_row)
    with_format = load_generated_rows(
        tmp_path, "user,item,date", format_year_first_row, time_format="%y-%m-%d"
    )
    day_first = load_generated_rows(
        tmp_path, "user,item,date", lambda n: f"u,i{n},{n % 28 + 1:02}/03/24"
    )
    assert set(with_format.interactions["time"].dt.year) == {2023, 2024}
    assert set(day_first.interactions["time"].dt.year) == {2024}


def test_sentinel_rating_requires_unrated_option(tmp_path):
    def format_row(n):
        return f"u{n % 7},i{n},{n % 5 + 1 if n % 9 else 99}"

    with pytest.raises(InputError, match="line 2 has the rating 99"):
        load_generated_rows(tmp_path, "user,item,rating", format_row)
    assert (
        np.nanmax(
            load_generated_rows(tmp_path, "user,item,rating", format_row, unrated=99).rows.ratings
        )
        == 5
    )


def test_rows_with_different_separator_are_not_a_footer(tmp_path):
    with pytest.raises(InputError, match="1 value, not 2"):
        load_generated_rows(
            tmp_path, "user,item", lambda n: f"u{n % 7}{',' if n < 45 else ';'}i{n}"
        )


def test_parent_asin_is_preferred_to_asin():
    reviews = pd.DataFrame(
        {"rating": [5, 3], "asin": ["B01", "B02"], "parent_asin": "B00", "user_id": ["A1", "A2"]}
    )
    assert load(reviews).item_ids.tolist() == ["B00"]
