"""Layouts without one row for each interaction, and tables stored as part files."""

import gzip
import json
import shutil

import pandas as pd
import pytest

import recarena
from recarena import InputError


def get_rows(data):
    return [tuple(row)[:3] for row in data.interactions.itertuples(index=False)]


def load_with_required_layout(layout, path, **options):
    """Load `path`, checking that it is refused without `layout` and that its spec reloads it."""
    with pytest.raises(InputError, match=f"--layout {layout}") as error:
        recarena.load(path)
    assert len(str(error.value)) < 600
    data = recarena.load(path, layout=layout, **options)
    assert recarena.load(data.spec).interactions.equals(data.interactions)
    return data


LISTS = {0: [7, 5, 9], 1: [5], 2: [9, 8, 6, 5], 3: [6, 7, 8, 9, 4], 4: [4, 5]}
PAIRS = [(str(user), str(item)) for user, items in LISTS.items() for item in items]


def format_adjacency_lines(user_separator, item_separator, end="\n"):
    return "".join(
        f"{u}{user_separator}{item_separator.join(map(str, i))}{end}" for u, i in LISTS.items()
    )


@pytest.mark.parametrize(
    "content",
    [
        format_adjacency_lines(" ", " "),
        format_adjacency_lines(" ", " ", " \r\n") + "5\r\n\r\n",
        format_adjacency_lines(",", ","),
        format_adjacency_lines("\t", "\t"),
        format_adjacency_lines("\t", ","),
        "user,items\n" + format_adjacency_lines(",", " "),
        pd.DataFrame({"user": LISTS.keys(), "items": LISTS.values()}).to_csv(index=False),
        pd.DataFrame({"user": LISTS.keys(), "items": LISTS.values()}).to_parquet(),
    ],
    ids=range(8),
)
def test_adjacency_is_read_with_any_delimiter(save, content):
    assert get_rows(load_with_required_layout("adjacency", save(content))) == PAIRS


def test_adjacency_ids_may_contain_spaces(save):
    data = recarena.load(save("u1,Tin Owls,Up\nu2,Up\n"), layout="adjacency")
    assert get_rows(data) == [("u1", "Tin Owls"), ("u1", "Up"), ("u2", "Up")]


def test_adjacency_lines_may_have_equal_lengths(save):
    assert len(load_with_required_layout("adjacency", save("0 4 5 6\n1 5 6 7\n")).rows) == 6


BLOCKS = ["11:\n704,2,2005-04-21\n717,5,2005-12-21\n", "12:\n704,3,2005-07-22\n"]
RATINGS = [("704", "11", 2), ("717", "11", 5), ("704", "12", 3)]


def test_netflix_blocks_are_read_from_file_or_directory(save):
    data = load_with_required_layout("netflix", save("".join(BLOCKS)))
    assert get_rows(data) == RATINGS
    assert str(data.interactions["time"][2].date()) == "2005-07-22"
    part_files = [save(block, f"training_set/mv_{n:07}.txt") for n, block in enumerate(BLOCKS)]
    assert get_rows(load_with_required_layout("netflix", part_files[0])) == RATINGS[:2]
    assert get_rows(load_with_required_layout("netflix", part_files[0].parent)) == RATINGS


def test_invalid_netflix_row_is_refused_with_its_line(save):
    with pytest.raises(InputError, match="line 6: 'rating' has 'x'"):
        recarena.load(save("".join(BLOCKS) + "717,x,2005-01-01\n"), layout="netflix")
    with pytest.raises(InputError, match="line 6: ',717,4' has"):
        recarena.load(save("".join(BLOCKS) + "717,4\n"), layout="netflix")


def test_binary_matrix_keeps_user_without_interactions(save):
    data = load_with_required_layout(
        "matrix", save("user,amber,stars,owls\n1,1,0,1\n2,0,0,0\n3,0,1,\n")
    )
    assert [row[:2] for row in get_rows(data)] == [("1", "amber"), ("1", "owls"), ("3", "stars")]
    assert (data.rows.ratings, data.user_ids.tolist()) == (None, ["1", "2", "3"])


@pytest.mark.parametrize(("empty", "unrated"), [("", None), ("NA", None), (0, None), (99, 99)])
def test_rating_matrix_skips_unrated_cells(save, empty, unrated):
    text = f"user;7;8;9\nann;4,5;{empty};2\nbo;{empty};{empty};5\n"
    data = load_with_required_layout("matrix", save(text), unrated=unrated)
    assert get_rows(data) == [("ann", "7", 4.5), ("ann", "9", 2), ("bo", "9", 5)]


def test_matrix_allows_only_numbers_or_single_marker(save):
    data = recarena.load(save(",up,user,jaws\n0,x,ann,\n1,x,bo,x\n"), layout="matrix")
    assert get_rows(data) == [("ann", "up"), ("bo", "up"), ("bo", "jaws")]
    with pytest.raises(InputError, match="'remarks' has 'ok' on line 2"):
        recarena.load(save("user,up,remarks\nann,1,ok\nbo,0,ok\n"), layout="matrix")


def test_wide_matrix_error_is_short(save):
    frame = pd.DataFrame(3, pd.Index(["ann", "bo"], name="user"), [f"film{n}" for n in range(80)])
    assert len(load_with_required_layout("matrix", save(frame.to_csv())).item_ids) == 80


def test_pivot_table_is_read_in_either_orientation():
    long = pd.DataFrame({"user": ["ann", "ann", "bo"], "item": [7, 9, 9], "rating": [4, 2, 5]})
    pivot = long.pivot(index="user", columns="item", values="rating")
    for frame in (pivot, pivot.T, pivot.rename_axis(None), pivot.reset_index()):
        data = recarena.load(frame, layout="matrix")
        assert sorted(get_rows(data)) == [("ann", "7", 4), ("ann", "9", 2), ("bo", "9", 5)]
    with pytest.raises(InputError, match="a different user in each row"):
        recarena.load(long, layout="matrix")


FIRST_PART = pd.DataFrame({"user": [1, 2], "item": ["a", "b"], "rating": [4, 2]})
SECOND_PART = pd.DataFrame({"item": ["b", "c"], "rating": [1.5, 3], "user": [1.0, 3.0]})
COMBINED_ROWS = [("1", "a", 4), ("2", "b", 2), ("1", "b", 1.5), ("3", "c", 3)]
WRITERS = {
    "parquet": lambda frame: frame.to_parquet(),
    "csv": lambda frame: frame.to_csv(index=False),
    "csv.gz": lambda frame: gzip.compress(frame.to_csv(index=False).encode()),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_spark_part_files_are_concatenated(save, suffix):
    for number, frame in ((2, FIRST_PART), (3, FIRST_PART[:0]), (10, SECOND_PART)):
        save(WRITERS[suffix](frame), f"out/part-{number}-5f3c-beef-91ab-c000.{suffix}")
    save("x", "out/.part-2.crc")
    directory = save("", "out/_SUCCESS").parent
    data = recarena.load(directory)
    assert get_rows(data) == get_rows(recarena.load(data.spec)) == COMBINED_ROWS
    assert (
        get_rows(recarena.load(shutil.make_archive(directory, "zip", directory))) == COMBINED_ROWS
    )


@pytest.mark.parametrize("has_empty_file", [False, True])
def test_only_first_part_file_needs_header(save, has_empty_file):
    save("user,item,rating\n1,a,4\n2,b,2\n", "out/000000_0")
    if has_empty_file:
        save("", "out/000001_0")
    data = recarena.load(save("1.0,b,1.5\n3,c,3\n", "out/000002_0").parent)
    assert get_rows(data) == get_rows(recarena.load(data.spec)) == COMBINED_ROWS


def test_partition_directories_become_columns(tmp_path):
    pd.concat([FIRST_PART, SECOND_PART]).to_parquet(
        tmp_path / "out", partition_cols=["rating"], index=False
    )
    assert sorted(get_rows(recarena.load(tmp_path / "out"))) == sorted(COMBINED_ROWS)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "part-1.csv",
            "user,item,rating\n5,a,4\n6,b,x\n",
            r"part-1\.csv, line 3: 'rating' has 'x'",
        ),
        ("part-1.csv", "user,item,rating\n5,a\n6,b,1\n", r"part-1\.csv, line 2: '5,a' has 2"),
        ("part-1.csv", "user,item,plays\n5,a,4\n", "its columns are 'user', 'item', 'plays', but"),
        ("test.csv", "user,item,rating\n5,a,4\n", "not numbered parts of one table"),
    ],
)
def test_invalid_part_file_is_refused_by_name(save, name, text, message):
    save(FIRST_PART.to_csv(index=False), "out/part-0.csv")
    with pytest.raises(InputError, match=message):
        recarena.load(save(text, f"out/{name}").parent)


TITLES = {"u1": ["Tiger, Dragon", "Up", "Ocean's 11"], "u2": ["Up", "Heat"], "u3": ["Ran", "Up"]}
AS_LISTS = pd.DataFrame({"user": TITLES.keys(), "items": TITLES.values()})
AS_CELLS = pd.DataFrame({user: pd.Series(items) for user, items in TITLES.items()}).T


@pytest.mark.parametrize(
    "content",
    [
        AS_LISTS.to_parquet(),
        AS_LISTS.to_csv(index=False),
        AS_LISTS.assign(items=AS_LISTS["items"].map(json.dumps)).to_csv(index=False),
        AS_CELLS.to_csv(header=False),
        AS_CELLS.to_csv(header=False, sep="\t"),
        "".join(f"{user},{'|'.join(items)}\n" for user, items in TITLES.items()),
    ],
    ids=range(6),
)
def test_adjacency_item_may_contain_comma(save, content):
    rows = get_rows(recarena.load(save(content), layout="adjacency"))
    assert rows == [(user, item) for user, items in TITLES.items() for item in items]


def test_first_user_without_digit_is_not_inferred_as_header(save):
    path = save("ann bread milk\n" + format_adjacency_lines(" ", " "))
    with pytest.raises(InputError, match="may be a header or a row"):
        recarena.load(path, layout="adjacency")
    assert get_rows(recarena.load(path, layout="adjacency", header=False))[0] == ("ann", "bread")


def test_basket_indices_continue_across_part_files(save):
    save('{"a": [[1, 2], [3]]}', "parts/p1.json")
    directory = save('{"b": [[1], [2, 3]], "a": [[4]]}', "parts/p2.json").parent
    assert recarena.load(directory, layout="baskets").rows.positions.tolist() == [
        0,
        0,
        1,
        2,
        3,
        3,
        4,
    ]


GRID = [[0, 5, 0, 2], [3, 0, 0, 0], [0, 0, 0, 0], [0, 4, 3, 0], [2, 0, 0, 5]]
GRID_RATINGS = [
    (str(user), str(item), rating)
    for user, row in enumerate(GRID)
    for item, rating in enumerate(row)
    if rating
]


@pytest.mark.parametrize(("separator", "empty"), [(" ", "0"), (",", "0"), (",", "NA")])
def test_matrix_without_ids_is_numbered_from_zero(save, separator, empty):
    text = pd.DataFrame(GRID).to_csv(sep=separator, header=False, index=False)
    data = recarena.load(save(text.replace("0", empty) + "\n"), layout="matrix", header=False)
    assert get_rows(data) == get_rows(recarena.load(data.spec)) == GRID_RATINGS
    assert (len(data.user_ids), len(data.item_ids)) == (5, 4)


def test_dataframe_matrix_without_ids_is_numbered_from_zero():
    assert (
        get_rows(recarena.load(pd.DataFrame(GRID), layout="matrix", header=False)) == GRID_RATINGS
    )


def test_matrix_without_a_header_keeps_a_first_column_of_ids(save):
    data = recarena.load(save("17,0,5\n23,3,0\n31,0,0\n"), layout="matrix", header=False)
    assert get_rows(data) == [("17", "2", 5), ("23", "1", 3)]


def test_matrix_with_a_repeated_id_is_refused(save):
    with pytest.raises(InputError, match="a different user in each row"):
        recarena.load(save("17,0,5\n23,3,0\n17,0,4\n"), layout="matrix", header=False)


@pytest.mark.parametrize("layout", [None, "matrix"])
def test_matrix_without_ids_is_refused_with_the_header_option(save, layout):
    path = save(pd.DataFrame([row + row for row in GRID]).to_csv(header=False, index=False))
    with pytest.raises(InputError, match="--no-header"):
        recarena.load(path, layout=layout)
