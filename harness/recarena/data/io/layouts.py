"""Reshape a table that is not in the long form, which has one row for each interaction."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recarena.data.io import limits
from recarena.data.io.column_names import ROLE_PATTERNS, is_row_number, match_columns
from recarena.data.io.currency import find_currencies, strip_currency
from recarena.data.io.dialect import PLACEHOLDER_SEPARATOR
from recarena.data.io.ids import LIST_DELIMITER, as_text
from recarena.data.io.nested import (
    FLATTEN_ADVICE,
    describe_nesting,
    has_nested_lists,
    has_objects,
    has_typed_lists,
)
from recarena.data.io.numbers import is_missing, to_numbers
from recarena.data.io.table import (
    Table,
    concat_columns,
    factorise_column,
    match_regex,
    truncate_repr,
)
from recarena.data.spec import DataSpec

DELIMITERS = f"{LIST_DELIMITER}\t|;,"
ANY_DELIMITER = f"[{DELIMITERS}]"
PADDING_CHARACTERS = " \"'[]"  # around a value, as in ["a", "b"]
MAX_CHECKED_COLUMNS = 20  # a wider table has a column for each of a user's items
MIN_SHARED_FRACTION = 0.8  # of the first column's cells, whose values occur in other columns


def build_parse_spec(spec: DataSpec) -> DataSpec:
    """Return the options for parsing the file. Except in a matrix, each line is one cell."""
    default_header = {"matrix": True, "netflix": False}.get(str(spec.layout))
    has_header = default_header if spec.header is None else spec.header
    whole_lines = (
        {} if spec.layout == "matrix" else {"separator": PLACEHOLDER_SEPARATOR, "quoting": "none"}
    )
    return spec.model_copy(update={"header": has_header, **whole_lines})


def reshape_to_long(table: Table, spec: DataSpec) -> Table:
    """Convert a table in `spec.layout` to the long form."""
    reshapers = {
        "adjacency": _reshape_adjacency,
        "matrix": _reshape_matrix,
        "netflix": _reshape_netflix,
    }
    if spec.layout not in reshapers:
        raise table.build_error(f"the {spec.layout} layout is for files")
    return reshapers[str(spec.layout)](table, spec)


def _reshape_adjacency(table: Table, spec: DataSpec) -> Table:
    """Reshape lines that each hold a user followed by that user's items."""
    _refuse_nested_items(table)
    cells = _split_lines(table, spec)
    if spec.separator is None and _get_list_lengths(cells).max(initial=0) <= 2:
        # No delimiter separates the items, so split them at spaces.
        cells = pc.split_pattern_regex(pc.binary_join(cells, _to_string_scalar(" ")), ":? +")
    values = pc.utf8_trim(cells.flatten(), PADDING_CHARACTERS)
    rows = _get_parent_indices(cells)
    user_indices = np.searchsorted(rows, rows)
    item_indices = np.flatnonzero((user_indices < np.arange(len(rows))) & match_regex(values, "."))
    columns = [values.take(user_indices[item_indices]), values.take(item_indices)]
    return _build_long_table(table, ["user", "item"], columns, rows[item_indices])


def _refuse_nested_items(table: Table) -> None:
    """Raise an InputError if objects, or the columns beside a list, would be read as items."""
    for column in range(min(len(table.names), MAX_CHECKED_COLUMNS)):
        sample = table.sample(column)
        if has_objects(sample) or has_nested_lists(sample):
            problem = f"holds {describe_nesting(sample)}"
        elif has_typed_lists(sample) and len(table.names) > 2:
            problem = f"holds lists in a table of {len(table.names)} columns"
        else:
            continue
        raise table.build_error(
            f"{table.format_column(column)} {problem}, but the adjacency layout reads only a user "
            f"and then item ids; {FLATTEN_ADVICE}"
        )


def _reshape_netflix(table: Table, spec: DataSpec) -> Table:
    """Reshape blocks that have an item heading such as `12:`, then `user,rating,date` lines."""
    cells = _split_lines(table, spec)
    first_cells = pc.utf8_trim(pc.list_element(cells, 0), PADDING_CHARACTERS)
    lengths = _get_list_lengths(cells)
    is_heading = np.asarray(pc.ends_with(first_cells, ":"))
    is_row = ~is_heading & ((lengths > 1) | np.asarray(pc.not_equal(first_cells, "")))
    if not is_heading.any() or not is_row.any():
        raise table.build_error("the netflix layout needs lines such as '12:', each above its rows")
    width = int(np.bincount(lengths[is_row]).argmax())
    rows = np.flatnonzero(is_row & (lengths == width))
    ragged_rows = np.flatnonzero(is_row & (lengths != width))
    limits.enforce_limit(
        table.source, len(ragged_rows), limits.MAX_RAGGED_ROWS, "rows of another width"
    )
    items = pc.utf8_rtrim(first_cells.filter(is_heading), ":")
    block_indices = np.cumsum(is_heading, dtype=np.int32)[rows] - 1
    body = cells.take(rows)
    columns = [
        pa.DictionaryArray.from_arrays(block_indices, items, mask=block_indices < 0),
        *(pc.utf8_trim(pc.list_element(body, c), PADDING_CHARACTERS) for c in range(width)),
    ]
    names = ["item", "user", *(["rating", "time"] if width == 3 else [""] * (width - 1))]
    return replace(
        _build_long_table(table, names, columns, rows),
        ragged={int(table.lines[row]): ["", *cells[row].as_py()] for row in ragged_rows},
    )


def _reshape_matrix(table: Table, spec: DataSpec) -> Table:
    """Reshape a user-by-item matrix, or its transpose if the id column is named as items."""
    names = dict(enumerate(table.names))
    # An item may be named "Reader", so the user column must have unique values as well as a name.
    user_columns = match_columns(names, ROLE_PATTERNS["user"])
    id_column = next((c for c in user_columns if table.sample(c).is_unique), 0)
    item_id_columns = match_columns({id_column: table.names[id_column]}, ROLE_PATTERNS["item"])
    roles = ["item", "user"] if item_id_columns else ["user", "item"]
    notes = table.notes
    if spec.header is False and _is_first_column_data(table):
        columns = list(names)
        row_ids = _generate_row_ids(table)
        notes += ("The matrix has no ids, so its rows and columns are numbered from 0.",)
    else:
        columns = [c for c in names if c != id_column and not is_row_number(table, c)]
        row_ids = table.get_text(id_column)
    column_ids = pd.Series([table.names[c] if any(table.names) else str(c) for c in columns])
    if not columns or any(ids[ids != ""].duplicated().any() for ids in (row_ids, column_ids)):
        hint = ""
        if spec.header is None and _is_first_column_data(table):
            hint = f". If it has no ids at all, set {spec.format_option('header', False)}"
        raise table.build_error(
            "a matrix needs a different user in each row of its first column, and a different "
            f"item above each other column{hint}"
        )
    text, codes = factorise_column(concat_columns([table.columns[c] for c in columns]))
    is_empty = is_missing(text)
    numbers = to_numbers(strip_currency(text) if len(find_currencies(text)) == 1 else text)
    cell_counts = np.bincount(codes, minlength=len(text))
    if spec.unrated is not None:
        is_empty |= numbers == spec.unrated
    elif cell_counts[numbers == 0].sum() > cell_counts[is_empty].sum():
        is_empty |= numbers == 0
        notes += ("A 0 in the matrix is no interaction.",)
    code_matrix = codes.reshape(len(columns), len(table)).T
    # A single non-numeric marker, such as x, is allowed if it is the only non-empty value.
    if np.isinf(numbers).any() and np.count_nonzero(~is_empty) > 1:
        row, position = np.argwhere(np.isinf(numbers)[code_matrix])[0]
        value = truncate_repr(text[code_matrix[row, position]].as_py())
        raise table.build_error(
            f"{table.format_column(columns[position])} has {value} on "
            f"{table.format_row_location(row)}; fix that value, or remove the column if it does "
            f"not represent one {roles[1]}"
        )
    rows, positions = np.nonzero(~is_empty[code_matrix])
    # Dictionary encoding preserves the ids that have no interaction.
    ids = [
        pa.DictionaryArray.from_arrays(indices.astype(np.int32), pa.array(labels))
        for indices, labels in ((rows, row_ids), (positions, column_ids))
    ]
    long_form = [pa.chunked_array([c]) for c in (*ids, text.take(code_matrix[rows, positions]))]
    lines = np.asarray(table.lines)[rows]
    return replace(table, names=[*roles, ""], columns=long_form, lines=lines, notes=notes)


def _is_first_column_data(table: Table) -> bool:
    """Test whether a matrix's first column holds values like the other columns', and not ids."""
    if len(table.names) < 2:
        return False
    first_column = table.get_text(0)
    numbers = to_numbers(table.get_distinct_values(0))
    if (numbers[np.isfinite(numbers)] % 1).any():
        return True
    if first_column[first_column != ""].is_unique and (first_column != "").mean() > 0.5:
        return False
    other_values = factorise_column(concat_columns(table.columns[1:]))[0].to_pandas()
    return bool(first_column.isin(other_values).mean() >= MIN_SHARED_FRACTION)


def _generate_row_ids(table: Table) -> pd.Series:
    """Use each row's index as its id. An empty row, such as a trailing blank line, gets ""."""
    is_filled = np.zeros(len(table), bool)
    for cells in table.columns:
        values, codes = factorise_column(cells)
        is_filled |= match_regex(values, ".")[codes]
    return pd.Series(np.arange(len(table))).astype(str).where(is_filled, "")


def _split_lines(table: Table, spec: DataSpec) -> pa.ListArray:
    """Split each row's text into a list. A workbook's or Parquet file's cells are joined first."""
    separator = _to_string_scalar(spec.separator or "\t")
    lines = pc.binary_join_element_wise(*map(as_text, table.columns), separator).combine_chunks()
    if spec.separator:
        return pc.split_pattern(lines, spec.separator)
    # Any delimiter may follow the user id. The items are split at a single delimiter, since they
    # may contain the others.
    lines = pc.utf8_rtrim(lines, ",;|\t")
    lines = pc.replace_substring_regex(lines, ANY_DELIMITER, "\n", max_replacements=1)
    counts = {
        delimiter: pc.sum(pc.count_substring(lines, delimiter)).as_py() or 0
        for delimiter in DELIMITERS
    }
    delimiter = LIST_DELIMITER if counts[LIST_DELIMITER] else max(counts, key=counts.__getitem__)
    lines = pc.replace_substring(lines, "\n", delimiter, max_replacements=1)
    if delimiter == LIST_DELIMITER or not pc.any(pc.match_substring_regex(lines, "[\"']")).as_py():
        return pc.split_pattern(lines, delimiter)
    rows = [_split_quoted(line, delimiter) for line in lines.to_pylist()]
    if max(map(len, rows)) <= 2:  # one cell holds the list, perhaps as Python or JSON writes it
        rows = [
            [first, *_split_quoted("".join(rest).strip(" []"), delimiter)] for first, *rest in rows
        ]
    return pa.array(rows, pa.list_(pa.large_string()))


def _split_quoted(line: str, delimiter: str) -> list[str]:
    """Split `line` at each `delimiter` that is outside a quoted value."""
    delimiter = re.escape(delimiter)
    quoted = rf""" *(?:"((?:[^"]|"")*+)"|'([^']*+)') *(?={delimiter}|$)"""
    values = re.findall(rf"(?:^|{delimiter})(?:{quoted}|([^{delimiter}]*))", line)
    return [
        double_quoted.replace('""', '"') or single_quoted or unquoted
        for double_quoted, single_quoted, unquoted in values
    ]


def _build_long_table(
    table: Table, names: list[str], columns: Sequence[pa.Array], rows: np.ndarray
) -> Table:
    """Build a table of `columns`, whose rows come from the row indices `rows` of `table`."""
    settings = {k: v for k, v in table.settings.items() if k not in ("separator", "quoting")}
    chunked = [pa.chunked_array([column]) for column in columns]
    lines = np.asarray(table.lines)[rows]
    return replace(table, names=names, columns=chunked, lines=lines, settings=settings)


def _get_list_lengths(lists: pa.ListArray) -> np.ndarray:
    return pc.list_value_length(lists).to_numpy()


def _get_parent_indices(lists: pa.ListArray) -> np.ndarray:
    return pc.list_parent_indices(lists).to_numpy()


def _to_string_scalar(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())
