"""Formats other than delimited text are read, or refused by name."""

import pickle
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recarena
from recarena import InputError

RATINGS = pd.DataFrame({"user": ["ann", "bo"], "item": ["B01", "B02"], "rating": [4, 2]})


def write_database(path):
    with closing(sqlite3.connect(path)) as connection:
        RATINGS.to_sql("ratings", connection)


def write_array(path):
    with path.open("wb") as file:
        np.save(file, np.eye(3))


def write_archive(path):
    RATINGS.to_csv(path, index=False)
    shutil.move(shutil.make_archive(path, "gztar", path.parent, path.name), path)


@pytest.mark.parametrize("layout", [None, "libsvm"])
@pytest.mark.parametrize(
    ("write_file", "name"),
    [
        (write_database, "an SQLite database"),
        (write_array, "a NumPy array"),
        (write_archive, "a tar archive"),
        (lambda path: path.write_bytes(pickle.dumps([[1, 2]])), "a Python pickle"),
    ],
)
def test_unsupported_format_is_named(tmp_path, write_file, name, layout):
    write_file(tmp_path / "data")
    with pytest.raises(InputError, match=f"is {name}"):
        recarena.load(tmp_path / "data", layout=layout)


def test_python_dict_on_each_line_is_read(save):
    records = [
        {"asin": "B01", "title": "Ann's pen", "price": 3.5, "categories": [["Office", "Pens"]]},
        {"asin": "B02", "title": "Ink, red", "categories": [["Office"], ["Art"]]},
    ]
    path = save("".join(f"{record!r}\n" for record in records), "meta.json")
    attributes = recarena.load(RATINGS, items=path).item_table.frame
    assert attributes["title"].tolist() == ["Ann's pen", "Ink, red"]
    assert attributes["categories"].tolist() == [["Office", "Pens"], ["Office", "Art"]]


@pytest.mark.parametrize("line", ["{'user': 'bo', ", "{'user': str(1), 'item': 2}"])
def test_invalid_python_literal_is_refused_with_its_line(save, line):
    with pytest.raises(InputError, match="line 2: not valid Python"):
        recarena.load(save(f"{{'user': 'ann', 'item': 1}}\n{line}\n"))


class ArrowFrame:
    """Exposes only the Arrow stream protocol, by which a Polars DataFrame is read."""

    def __init__(self, frame):
        self.__arrow_c_stream__ = pa.table(frame).__arrow_c_stream__


def test_arrow_compatible_frame_is_read():
    rows = recarena.load(ArrowFrame(RATINGS)).interactions
    assert rows.to_dict("list") == RATINGS.to_dict("list")


def test_arrow_compatible_frame_is_read_as_a_side_table():
    tags = pa.array([["pen", "red"], None], pa.large_list(pa.string_view()))
    items = ArrowFrame({"item": ["B01", "B02"], "tags": tags})
    attributes = recarena.load(RATINGS, items=items).item_table.frame
    assert attributes["tags"].tolist() == [["pen", "red"], []]


def test_unsupported_object_is_named_with_its_package():
    with pytest.raises(InputError, match=r"not a numpy\.ndarray"):
        recarena.load(np.eye(3))
