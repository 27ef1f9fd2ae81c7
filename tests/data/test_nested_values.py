"""Lists and objects in cells are read as such, or refused by name."""

import json

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena import InputError

SESSIONS = pd.DataFrame(
    {
        "session": range(20),
        "events": [[{"aid": 500 + n % 7, "ts": n}, {"aid": 501, "ts": n + 1}] for n in range(20)],
    }
)
SESSION_FILES = {
    "jsonl": SESSIONS.to_json(orient="records", lines=True),
    "parquet": SESSIONS.to_parquet(),
    "csv": SESSIONS.assign(events=SESSIONS["events"].map(json.dumps)).to_csv(index=False),
}


def make_id_lists(template, lengths):
    rng = np.random.default_rng(0)
    return [" ".join(map(template.format, rng.integers(100, 120, size))) for size in lengths]


def make_impressions_file():
    columns = {
        "id": range(60),
        "user": [f"U{n % 9}" for n in range(60)],
        "time": "6/13/2023 1:34:00 AM",
        "history": make_id_lists("N{}", [3] * 60),
        "impressions": make_id_lists("N{}-0", [4, 5, 6] * 20),
    }
    return pd.DataFrame(columns).to_csv(sep="\t", header=False, index=False)


def make_prefixes(list_name):
    columns = {
        "session_id": range(60),
        list_name: make_id_lists("{}", [1, 2, 3, 4] * 15),
        "item_id": make_id_lists("{}", [1] * 60),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    "options", [{}, {"layout": "adjacency", "header": True}, {"columns": {"item": "events"}}]
)
@pytest.mark.parametrize("file_format", SESSION_FILES)
def test_event_objects_are_refused(save, file_format, options):
    with pytest.raises(InputError, match=r"holds nested objects.*one row for each interaction"):
        recarena.load(save(SESSION_FILES[file_format]), **options)


def test_lists_of_pairs_are_refused_as_adjacency():
    frame = pd.DataFrame({"user": [1, 2], "items": [[[7, 4.5], [8, 3]], [[7, 2]]]})
    with pytest.raises(InputError, match="'items' holds nested lists"):
        recarena.load(frame, layout="adjacency")


def test_lists_beside_other_columns_are_refused_as_adjacency():
    frame = pd.DataFrame({"user": [1, 2], "date": "2024-01-31", "items": [[7, 8], [7]]})
    with pytest.raises(InputError, match="'items' holds lists in a table of 3 columns"):
        recarena.load(frame, layout="adjacency")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "column 3 holds lists, column 4 holds lists"),
        ({"columns": {"user": 1, "item": 3}}, "column 3 holds lists"),
        ({"columns": {"user": 1, "item": 4}}, "column 4 holds lists"),
        ({"layout": "adjacency", "header": False}, "holds lists"),
    ],
)
def test_impression_lists_are_refused(save, options, message):
    with pytest.raises(InputError, match=message):
        recarena.load(save(make_impressions_file()), **options)


def test_adjacency_is_not_advised_for_ids_with_labels():
    frame = pd.DataFrame({"user": range(30), "shown": make_id_lists("N{}-1", [2, 3, 4] * 10)})
    with pytest.raises(InputError, match="'shown' holds lists") as error:
        recarena.load(frame)
    assert "adjacency" not in str(error.value)


@pytest.mark.parametrize(
    ("list_name", "columns"), [("item_id_list:token_seq", {}), ("earlier", {"user": 0})]
)
def test_session_prefixes_are_refused(list_name, columns):
    with pytest.raises(InputError, match=f"'{list_name}' holds lists of the items that precede"):
        recarena.load(make_prefixes(list_name), columns=columns)


def test_id_lists_are_refused_as_counts():
    with pytest.raises(InputError, match="'earlier' holds lists, not one count"):
        recarena.load(make_prefixes("earlier"), columns={"user": 0, "count": "earlier"})


def test_numbers_with_grouped_digits_are_not_lists():
    frame = pd.DataFrame({"user": 1, "item": [1, 2, 3], "plays": ["7", "12 345", "1 234 567"]})
    assert recarena.load(frame).rows.counts.tolist() == [7, 12_345, 1_234_567]


@pytest.mark.parametrize("item_ids", [["1,2,3", "2,1,3"], ["978 0 306 40615", "978 1 56619 909"]])
def test_compound_ids_are_read_if_the_column_is_named(item_ids):
    frame = pd.DataFrame({"user": 1, "code": item_ids})
    assert recarena.load(frame, columns={"item": "code"}).item_ids.tolist() == item_ids


def test_id_lists_in_a_side_table_are_multi_valued():
    items = pd.DataFrame({"item": [1, 2, 3], "topics": ["126", "126 127", "127 128 129"]})
    table = recarena.load(pd.DataFrame({"user": 1, "item": [1, 2, 3]}), items=items).item_table
    assert table.frame["topics"].tolist() == [["126"], ["126", "127"], ["127", "128", "129"]]


def test_objects_in_side_table_are_dropped_with_note():
    items = pd.DataFrame({"item": [1, 2], "related": [{"also_bought": [2]}, {"also_bought": [1]}]})
    data = recarena.load(pd.DataFrame({"user": 1, "item": [1, 2]}), items=items)
    assert data.item_table.kinds == {}
    assert "items: Left out the nested objects in 'related'." in data.notes


def test_objects_are_refused_as_context():
    frame = pd.DataFrame({"user": 1, "item": [1, 2], "rating": 4, "device": [{"os": "a"}] * 2})
    with pytest.raises(InputError, match="'device' holds nested objects"):
        recarena.load(frame, context="device")
