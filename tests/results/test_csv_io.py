import csv

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from recarena._utils.csv_io import FORMULA_PATTERN, unescape_formula, write_table

TEXT = st.text(" ,\"'\r\n=+-@0aé", min_size=1, max_size=4)
NUMBER = st.floats(allow_infinity=False)


@given(st.lists(st.tuples(TEXT, NUMBER, st.none() | TEXT), max_size=5))
def test_write_table_round_trips_escaped_text(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    frame = pd.DataFrame(rows, columns=["user", "score", "title"])
    write_table(frame.astype({"score": float}), path)
    with path.open(newline="", encoding="utf-8") as file:
        header, *csv_rows = csv.reader(file)
    assert header == list(frame)
    for (user, score, title), cells in zip(rows, csv_rows, strict=True):
        assert (unescape_formula(cells[0]), unescape_formula(cells[2])) == (user, title or "")
        np.testing.assert_equal(float(cells[1] or "nan"), score)
        assert cells[0].startswith("'") or not FORMULA_PATTERN.match(cells[0])


def test_write_table_leaves_plain_ids_unquoted(tmp_path):
    write_table(pd.DataFrame({"user": ["007", "b c"], "rating": [4.5, np.nan]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "user,rating\n007,4.5\nb c,\n"
