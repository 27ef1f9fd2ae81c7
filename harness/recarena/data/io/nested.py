"""Detect cells that hold several values: objects, lists of lists, and lists of ids."""

import numpy as np
import pandas as pd
import pyarrow as pa

from recarena.data.io.ids import LIST_DELIMITER
from recarena.data.io.numbers import to_numbers

OBJECT = r"""\{\s*u?["']+[^"']*["']+\s*:|^\{\}$"""
LIST_OF_LISTS = rf"\[\s*\[|[^{LIST_DELIMITER}]{LIST_DELIMITER}{{2}}$"
ID_TOKEN = r"""["']?[\w.:-]*\d[\w.:-]*["']?"""
TOKEN_SEPARATOR = "[ ,;|]+"
ID_LIST = rf"\[?{ID_TOKEN}(?:{TOKEN_SEPARATOR}{ID_TOKEN})*\]?"
MIN_NESTED_FRACTION = 0.3
MIN_DISTINCT_LENGTHS = 3
MAX_UNREADABLE_FRACTION = 0.02  # of a column of numbers with grouped digits
FLATTEN_ADVICE = (
    "convert the data to one row for each interaction, as pandas' explode and json_normalize do"
)


def has_objects(sample: pd.Series) -> bool:
    """Test for JSON objects or Python dicts, alone or in lists."""
    return bool(sample.str.contains(OBJECT).mean() > MIN_NESTED_FRACTION)


def has_nested_lists(sample: pd.Series) -> bool:
    return bool(sample.str.contains(LIST_OF_LISTS).mean() > 0.9)


def has_typed_lists(sample: pd.Series) -> bool:
    """Test for cells that are lists in JSON, in Parquet or in a DataFrame."""
    return bool(sample.str.contains(LIST_DELIMITER).mean() > MIN_NESTED_FRACTION)


def has_id_lists(sample: pd.Series) -> bool:
    """Test for text such as `12 7 31` or `N4-1 N9-0` that is not a number or a compound id."""
    if not sample.str.contains(TOKEN_SEPARATOR).mean() > MIN_NESTED_FRACTION:
        return False
    cells = sample[sample.str.fullmatch(ID_LIST)]
    if len(cells) <= len(sample) / 2:
        return False
    lists = split_lists(cells)
    if _are_grouped_numbers(cells, lists):
        return False
    lengths = lists.map(len)
    if lengths.nunique() >= MIN_DISTINCT_LENGTHS:
        return True
    # A compound id has its components in a fixed order, but an item may be anywhere in a list.
    trailing_ids = {token for tokens in lists for token in tokens[1:]}
    is_shuffled = np.mean([tokens[0] in trailing_ids for tokens in lists]) > 0.5
    return bool(is_shuffled and cells.str.count(" ").median() >= 2)


def split_lists(sample: pd.Series) -> pd.Series:
    """Split each cell into a list of ids."""
    return sample.astype(object).str.findall(rf"""[^\s,;|"'\[\]{LIST_DELIMITER}]+""")


def describe_nesting(sample: pd.Series) -> str | None:
    """Name the nested values in a column's `sample`, or return None if its values are scalars."""
    if sample.str.isalnum().all():  # the usual case, and much cheaper than the patterns
        return None
    if has_objects(sample):
        return "nested objects"
    if has_nested_lists(sample):
        return "nested lists"
    if has_typed_lists(sample) or has_id_lists(sample):
        return "lists"
    return None


def _are_grouped_numbers(cells: pd.Series, lists: pd.Series) -> bool:
    """Distinguish `1 234 567` from `126 127 128`: a number's first group may be shorter."""
    numbers = to_numbers(pa.array(cells.to_numpy(object), pa.string()))
    has_uneven_groups = any(len(token) != 3 for tokens in lists for token in tokens)
    return has_uneven_groups and bool(np.isinf(numbers).mean() <= MAX_UNREADABLE_FRACTION)
