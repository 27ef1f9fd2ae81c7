"""Infer the kind of an attribute or context column, and parse its text as that kind."""

import re
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recarena.data.dataset import Kind
from recarena.data.inference.times import are_dates
from recarena.data.io.column_names import is_row_number
from recarena.data.io.currency import find_currencies, strip_currency
from recarena.data.io.ids import LIST_DELIMITER
from recarena.data.io.missing import MISSING_ATTRIBUTES
from recarena.data.io.nested import has_id_lists, has_objects
from recarena.data.io.numbers import is_missing, parse_if_numeric
from recarena.data.io.table import SAMPLE_ROWS, Table, normalise_name

CODE_NAMES = re.compile(r".*(id|zip|code|isbn|phone)")  # numeric identifiers, not quantities
TEXT_NAMES = re.compile(r".*(title|description|summary|synopsis|overview|plot|text|bio)")
LIST_NAMES = re.compile(r".*(genres?|tags|categories|keywords|actors|cast|authors|interests)")
MIN_TEXT_WORDS = 5


def guess_kind(table: Table, column: int) -> Kind | Literal["ignore"]:
    """Infer a column's kind from its name and a sample of its values."""
    name = table.names[column]
    sample = sample_sorted_values(table, column)
    if (
        not len(sample)
        or is_row_number(table, column)
        or sample.str.match("https?://").mean() > 0.5
        or has_objects(sample)
    ):
        return "ignore"
    if name.endswith("_seq") or sample.str.contains(f"[|{LIST_DELIMITER}]").mean() > 0.05:
        return "text" if TEXT_NAMES.fullmatch(normalise_name(name)) else "multi"
    # Keep yes and no as categories: they are more readable than 1 and 0.
    is_yes_or_no = sample.str.fullmatch("(?i)y(es)?|no?").any()
    numbers = parse_if_numeric(strip_single_currency(table, column, sample))
    if (numbers) is not None and not is_yes_or_no:
        if has_id_lists(sample):  # 126 127 128 would parse as one number
            return "multi"
        is_code = CODE_NAMES.fullmatch(normalise_name(name)) and not (numbers % 1).any()
        return "categorical" if is_code else "numeric"
    if are_dates(sample) and sample.str.contains(r"\d{4}").all():
        return "numeric"
    if LIST_NAMES.fullmatch(normalise_name(name)) and sample.str.contains("[,;|]").any():
        return "multi"
    is_prose = (
        sample.str.count(" ").mean() >= MIN_TEXT_WORDS - 1 and sample.nunique() > len(sample) / 2
    )
    return "text" if is_prose or TEXT_NAMES.fullmatch(normalise_name(name)) else "categorical"


def strip_single_currency(table: Table, column: int, sample: pd.Series) -> pd.Series:
    """Remove the currency sign from a column's `sample`, unless the column mixes currencies."""
    text = pa.array(sample.to_numpy(object), pa.string())
    if find_currencies(text) and len(find_currencies(table.get_distinct_values(column))) == 1:
        return strip_currency(text).to_pandas()
    return sample


def sample_sorted_values(table: Table, column: int) -> pd.Series:
    """Sample a column's non-missing values, independently of the row order."""
    text = table.get_text(column)
    text = text[~is_missing(pa.array(text, pa.large_string()))].sort_values()
    return text.iloc[:: len(text) // SAMPLE_ROWS + 1]


def parse_text_cells(
    values: pa.Array, kind: Kind, name: str, separator: str | None = None
) -> pd.Series:
    """Normalise a column's distinct strings, and split them into lists if `kind` is "multi"."""
    text = pc.utf8_normalize(values, "NFC").to_pandas()
    text = text.mask(text.isin(MISSING_ATTRIBUTES), "")
    if kind != "multi":
        return text
    separators = [
        candidate
        for candidate in (LIST_DELIMITER, "|", ";", ",")
        if text.str.contains(candidate, regex=False).any()
    ]
    default_separator = separators[0] if separators else "|"
    if name.endswith("_seq") or text.str.fullmatch("[0-9 ]*").all():
        default_separator = " "
    return pd.Series(
        [_split_list(cell, separator or default_separator) for cell in text], dtype=object
    )


def _split_list(cell: str, separator: str) -> list[str]:
    is_list_literal = cell.startswith("[") and cell.endswith("]")  # as pandas saves one
    tokens = (cell[1:-1] if is_list_literal else cell).split(separator)
    padding = " '\"" if is_list_literal else None
    values = (token.strip(padding) for token in tokens)
    return [value for value in values if value]
