"""Each variant of a ratings file gives the clean file's rows, or an error that says why not."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recarena._utils import parallel
from recarena.data.io import delimited, limits
from recarena.data.io.reading import read_table
from recarena.data.loading import load
from recarena.errors import InputError
from support import generate_ratings

ROWS = [("Zoë", "0012", 4.5), ("bo", "12", 3.0), ("bo", "k9", 1.0), ("cy", "12", 2.5)]
CLEAN = "user,item,rating\n" + "".join(f"{u},{i},{r}\n" for u, i, r in ROWS)
BODY = CLEAN.partition("\n")[2]
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
PROPERTY_SETTINGS = settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def get_rows(data):
    return list(data.interactions.itertuples(index=False, name=None))


def get_drop_counts(data):
    return {step.reason: step.rows for step in data.dropped}


def make_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_workbook(**sheets):
    book = openpyxl.Workbook()
    buffer = io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


SHEET = [list(FRAME.columns), *ROWS]
FILE_VARIANTS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": BODY.replace(",", " ").replace(".", ","),
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n "),
    "lines quoted whole": "".join(
        '"{}"\r\n'.format(line.replace(",", ';""', 1).replace(",", '"";')) for line in CLEAN.split()
    ),
    "pipes": CLEAN.replace(",", "|"),
    "double colons": BODY.replace(",", "::"),
    "no header": BODY,
    "quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "padded quotes": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "padded": CLEAN.replace(",", " , "),
    "row numbers": FRAME.to_csv(),
    "reversed columns": FRAME.iloc[:, ::-1].to_csv(index=False),
    "title rows": "Ratings export,,\n,,\n" + CLEAN,
    "comments": "# from the shop, today, at noon\n" + BODY,
    "two header rows": "Who,,Values\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\nbo", "\n\n,,\n  \nbo") + ",,\n\n",
    "last separator": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,11\nPrinted today\n",
    "header again": CLEAN.replace("cy", "user,item,rating\ncy"),
    "recbole": "user_id:token\titem_id:token\trating:float\n" + BODY.replace(",", "\t"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": make_zip({"export/mine.csv": CLEAN, "export/README.txt": "hello"}),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json array": FRAME.to_json(orient="records", indent=1),
    "parquet": FRAME.to_parquet(),
    "excel": make_workbook(Notes=[["Read me"]], Data=[["Title"], [], *SHEET]),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_round_trips_to_same_rows(save, variant):
    data = load(save(FILE_VARIANTS[variant]))
    assert get_rows(data) == ROWS
    assert get_rows(load(data.spec)) == ROWS


def test_encoding_is_detected_from_late_non_ascii_byte(save):
    text = "user,item\n" + "ann,x\n" * 300_000 + "Zoë,x\n"
    for encoding in ("utf-8", "cp1252"):
        assert list(load(save(text.encode(encoding))).user_ids) == ["ann", "Zoë"]


CP932_CONTENT = "user,item\n日本,x\n".encode("cp932")


def test_encoding_option_is_used(save):
    assert list(load(save(CP932_CONTENT), encoding="cp932").user_ids) == ["日本"]


def test_inferred_encoding_is_noted(save):
    assert "is not UTF-8, and was read as" in " ".join(load(save(CP932_CONTENT)).notes)


def test_wrong_encoding_option_is_refused(save):
    with pytest.raises(InputError, match="is not in utf-8"):
        load(save(CP932_CONTENT), encoding="utf-8")


def test_late_backslash_escape_is_detected(save):
    text = '"user";"item"\n' + '"1";"a"\n' * 5000 + '"2";"b\\""\n'
    assert list(load(save(text)).item_ids) == ["a", 'b"']


def test_literal_quotes_are_preserved(save):
    assert list(load(save('user\titem\n1\t"Cats" live\n2\t"Up\n')).item_ids) == [
        '"Cats" live',
        '"Up',
    ]


def test_unclosed_quote_is_refused(save):
    text = "user,item,review\n" + 'a,x,"fine, thanks"\n' * 2000 + 'b,y,"oops\nc,z,ok\nd,z,"good"\n'
    with pytest.raises(InputError, match="line 2002: a quote opens"):
        load(save(text))


def test_line_numbers_account_for_irregular_rows(save):
    text = 'Title\nuser,item,rating,review\na,x,1,"two\nlines"\n\nb,y,lots,\nfooter\n'
    with pytest.raises(InputError, match=r"line 6: 'rating' has 'lots'.*--skip-bad-rows"):
        load(save(text))
    data = load(save(text), skip_bad_rows=True)
    assert get_drop_counts(data) == {"empty": 1, "not 4 values": 1, "not a number": 1}
    assert "line 7 'footer'" in " ".join(data.notes)


@pytest.mark.parametrize(
    "text",
    ["1 6 2\t1600981066\n2 5 3\t1600331195\n", "1\t6 2  1600981066\n2 5\t3\t1600331195\n"],
)
def test_mixed_whitespace_separates_values(save, text):
    data = load(save(text))
    assert [row[:3] for row in get_rows(data)] == [("1", "6", 2), ("2", "5", 3)]
    assert data.rows.times.tolist() == [1600981066, 1600331195]


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_spaces_inside_values_are_not_separators(save, separator):
    data = load(save(f"user 1{separator}Rocky 2\nuser 2{separator}Rocky 3\n"))
    assert get_rows(data) == [("user 1", "Rocky 2"), ("user 2", "Rocky 3")]


@pytest.mark.parametrize("text", ["user,item\n1,2\nMay\n3,4\n", "1,2,3,4\n" + "5,6\n7,8\n"])
def test_ragged_row_that_is_not_title_or_footer_is_refused(save, text):
    with pytest.raises(InputError, match="not 2"):
        load(save(text))


def test_row_with_extra_value_is_refused(save):
    with pytest.raises(InputError, match=r"line 6: 'di,7,4,5' has 4 values, not 3"):
        load(save(CLEAN + "di,7,4,5\n"))


def test_row_without_user_among_empty_rows_is_noted(save):
    data = load(save("User-ID,ISBN,Book-Rating\r1,a,5\r" + ",,\r" * 3000 + ",488/1,\r"))
    assert get_drop_counts(data) == {"empty": 3000, "no user": 1}
    assert "line 3003 ',488/1,'" in " ".join(data.notes)
    assert list(data.item_ids) == ["a"]


def test_table_continued_in_second_sheet_is_refused(save):
    with pytest.raises(InputError, match="'First', 'Rest'"):
        load(save(make_workbook(First=SHEET[:2], Rest=SHEET[2:]), "long.xlsx"))


def test_skipped_sheet_is_noted(save):
    data = load(save(make_workbook(Data=SHEET, Key=[["Stars", "1 to 5"]]), "key.xlsx"))
    assert get_rows(data) == ROWS
    assert "Read the sheet 'Data', and not 'Key'." in data.notes


def test_multiple_table_sheets_require_sheet_option(save):
    path = save(make_workbook(May=SHEET, June=SHEET[:2]), "ratings.xlsx")
    with pytest.raises(InputError, match=r"'May', 'June'.*--sheet"):
        load(path)
    assert get_rows(load(path, sheet="June")) == get_rows(load(path, sheet=1)) == ROWS[:1]


def test_vertically_merged_cells_fill_their_rows(tmp_path):
    FRAME.set_index(["user", "item"]).to_excel(tmp_path / "merged.xlsx")
    assert get_rows(load(tmp_path / "merged.xlsx")) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("user,item,rating\n", "no rows"),
        ("user\nann\n", "columns of users and of items are needed"),
        (bytes(range(256)).replace(b"a", b"\0" * 99), "is not delimited text"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        (b"PAR1 nonsense PAR1", "cannot be read as Parquet"),
        (FILE_VARIANTS["excel"][:200], "cannot be read as a workbook"),
        (make_zip({"a.csv": CLEAN, "b.csv": CLEAN}), "holds a.csv, b.csv"),
        (json.dumps({"user": 1, "item": 2}) + "\n{oops\n", "line 2: not valid JSON"),
        (make_workbook(Data=[*SHEET, ["di", "7", "#DIV/0!"]]), "row 6: 'rating' has '#DIV/0!'"),
        ("%%MatrixMarket matrix coordinate real general\n3 3 1\n1 2 4\n", "mmread"),
        ("user,item\n1,2,3\n4,5,6\n", "has 2 names but the rows have 3"),
    ],
    ids=range(12),
)
def test_unreadable_file_error_names_cause(save, content, message):
    with pytest.raises(InputError, match=message):
        load(save(content))


@pytest.mark.parametrize("rows_before", [0, 20_000])
def test_oversized_value_is_refused(save, rows_before):
    text = "user,item\n" + "a,b\n" * rows_before + "c," + "x" * 200_000 + "\n"
    with pytest.raises(InputError, match=f"line {rows_before + 2} has a value over the limit"):
        load(save(text))


@pytest.mark.parametrize("variant", ["clean", "parquet", "json lines"])
def test_row_limit_is_enforced(save, monkeypatch, variant):
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="limit of 3 rows"):
        load(save(FILE_VARIANTS[variant]))


def test_decompression_limit_is_enforced(save, monkeypatch):
    monkeypatch.setattr(limits, "MIN_DECOMPRESSION_LIMIT", 1000)
    for bomb in (gzip.compress(b"1" * 10**6), make_zip({"a.csv": "1" * 10**6})):
        with pytest.raises(InputError, match="bytes once unpacked"):
            load(save(bomb))


def test_sheet_cell_limit_is_enforced_before_loading(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "x"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="cells in a sheet"):
        load(tmp_path / "far.xlsx")


@pytest.mark.parametrize("unit", [1, 1000])
def test_threaded_block_parsing_gives_same_rows(save, monkeypatch, unit):
    frame = generate_ratings().assign(time=lambda frame: frame["time"] * unit)
    path = save(frame.to_csv(index=False))
    pools = []

    def create_pool(_):
        pools.append(ThreadPoolExecutor(4))
        return pools[-1]

    monkeypatch.setattr(parallel, "MIN_THREADED_ROWS", 1)
    monkeypatch.setattr(parallel, "CHUNK_ROWS", 100)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(parallel, "ThreadPoolExecutor", create_pool)
    data = load(path)
    assert len(pools) == 3  # for the ids, the ratings and the times
    assert [row[:3] for row in get_rows(data)] == [row[1:4] for row in frame.itertuples()]
    assert (data.rows.times * unit).tolist() == frame["time"].tolist()
    is_high_rating = (frame["rating"] > 3).to_numpy()
    assert (data.rows.take(is_high_rating).times * unit).tolist() == frame["time"][
        is_high_rating
    ].tolist()


def test_read_table_returns_text_indexed_by_line(save):
    frame = read_table(save("user,prediction\n007, 4.50\n\nNA,\n"))
    assert frame.to_dict("index") == {
        2: {"user": "007", "prediction": "4.50"},
        4: {"user": "NA", "prediction": ""},
    }
    assert read_table(save("7\n8\n"))[0].tolist() == ["7", "8"]
    assert read_table(save("user\nAnn Lee\nBo Wu\n"))["user"].tolist() == ["Ann Lee", "Bo Wu"]


id_strategy = st.text('ab01 ,;|"é', min_size=1, max_size=6).map(str.strip).filter(bool)


@PROPERTY_SETTINGS
@given(
    rows=st.lists(
        st.tuples(id_strategy, id_strategy, st.sampled_from([0.5, 3.0, -2.0])),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
@pytest.mark.slow
def test_csv_module_output_round_trips(save, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([FRAME.columns, *rows])
    assert get_rows(load(save(text.getvalue()), scale=(-2, 3))) == rows


@PROPERTY_SETTINGS
@given(
    st.lists(
        st.sampled_from(["a,x,1", "b,y,", ",y,2", "c,,3", "", ",,", "d,z,bad", "e", "f,g,1,2"])
    )
)
@pytest.mark.slow
def test_skip_bad_rows_keeps_dataset_consistent(save, lines):
    lines = ["p,q,4"] * 12 + lines[:10]
    data = load(save("\n".join(["user,item,rating", *lines, ""])), skip_bad_rows=True)
    assert len(data.rows) + sum(get_drop_counts(data).values()) == len(lines)
    assert set(data.user_ids) == set(data.interactions["user"]) <= {"p", "a", "b"}
    assert set(data.item_ids) == set(data.interactions["item"])


@pytest.mark.parametrize("line_count", [10, 300])
@pytest.mark.parametrize("note_line", ["door: 759", "a;b", "a\tb", "a|b", "a,b", 'a "b"', "gift"])
def test_multiline_values_do_not_decide_the_separator(save, note_line, line_count):
    orders = pd.DataFrame({"user": [f"u{n % 12}" for n in range(40)], "item": [*"abcde"] * 8})
    text = orders.assign(note="\n".join([note_line] * line_count)).to_csv(index=False)
    assert get_rows(load(save(text))) == list(orders.itertuples(index=False, name=None))
