"""Convert ids and other values to text, so that an id is the same in every file format."""

import math
import re
from collections.abc import Iterable
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

LIST_DELIMITER = "\x03"  # follows each element in a cell that holds a list
ANONYMOUS_ID = ""  # the shared id of labelled rows that have no user, or no item
# An integer written as a float. Exactly three zeros may be a group of thousands, as in 1.000.
FLOAT_INTEGER = r"^(-?\d+)[.,](?:00?|0{4,})$"
MAX_SCALAR_LOOKUPS = 200  # below this, a loop is faster than converting to Arrow


def format_ids(values: Iterable[object]) -> pd.Index:
    """Convert ids to trimmed text: an integral float has no decimal point, a missing id is ""."""
    if not isinstance(values, pd.Series | pd.Index | np.ndarray):
        values = pd.Series(list(values), dtype=object)  # object dtype prevents type coercion
    return pd.Index(as_text(to_arrow(pd.Series(values))).to_pandas())


def count_named_ids(ids: pd.Index) -> int:
    """Count the ids other than ANONYMOUS_ID."""
    return len(ids) - int((ids == ANONYMOUS_ID).sum())


def find_ids(known_ids: pd.Index, values: Iterable[object]) -> np.ndarray:
    """Return each value's index in the unique text ids `known_ids`, or -1 if it is unknown.

    An exact text match has priority. Otherwise 12, 12.0, "12" and "12.0" all match each other.
    """
    ids = values if isinstance(values, pd.Series | pd.Index | np.ndarray) else list(values)
    if len(ids) <= MAX_SCALAR_LOOKUPS:
        return np.array([_find_id(known_ids, format_cell(value).strip()) for value in ids], np.intp)
    text = format_ids(ids)
    positions = known_ids.get_indexer(text)
    # Retry other spellings only where the value or the known id has a decimal mark.
    retry_mask = text.str.contains(".", regex=False) | text.str.contains(",", regex=False)
    is_unknown = positions < 0
    if is_unknown.any() and len(known_ids):
        retry_mask |= text.isin(known_ids[known_ids.str.endswith(".0")].str[:-2])
    retry_mask &= is_unknown
    positions[retry_mask] = [
        _find_id(known_ids, spelling) for spelling in text[retry_mask].tolist()
    ]
    return positions


def _find_id(known_ids: pd.Index, text: str) -> int:
    integer = re.sub(FLOAT_INTEGER, r"\1", text)
    spellings = (text, integer, f"{integer}.0") if re.fullmatch(r"-?\d+", integer) else (text,)
    return next(
        (known_ids.get_loc(spelling) for spelling in spellings if spelling in known_ids), -1
    )


def normalise_numeric_ids(text: pa.Array) -> pa.Array:
    """Rewrite 12.0 as 12 if every id is a number. Otherwise, as among ISBNs, return `text`."""
    if pc.all(pc.ascii_is_decimal(text)).as_py():
        return text
    for ids in (text[:10], text):  # check a prefix first, which usually suffices to return early
        if not pc.all(pc.match_substring_regex(ids, r"^(-?\d+([.,]\d+)?)?$")).as_py():
            return text
    return pc.replace_substring_regex(text, FLOAT_INTEGER, r"\1")


def format_cell(value: object) -> str:
    """Convert a cell to text: 12.0 gives "12", a missing value "", and a list delimited text."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | set | np.ndarray):
        return "".join(format_cell(element) + LIST_DELIMITER for element in value)
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating | Decimal):
        return str(int(value)) if math.isfinite(value) and value == int(value) else str(value)
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def to_arrow(series: pd.Series) -> pa.ChunkedArray:
    """Convert to Arrow. Numbers and times keep their type, and everything else becomes text."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.CategoricalDtype):
        labels = pa.array(map(format_cell, series.cat.categories), pa.large_string())
        codes = series.cat.codes.to_numpy(np.int32)
        array = pa.DictionaryArray.from_arrays(codes, labels, mask=codes < 0)
    elif series.dtype.kind in "iufM":
        array = pa.array(series)
    elif pd.api.types.infer_dtype(series) == "string":
        array = pa.array(series, pa.large_string(), from_pandas=True)
    else:
        array = pa.array(map(format_cell, series), pa.large_string())
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def is_text(values: pa.Array) -> bool:
    return values.type in (pa.string(), pa.large_string())


def as_text(values: pa.Array) -> pa.Array:
    """Convert to trimmed text, with "" for a null."""
    is_float = pa.types.is_floating(values.type)
    if is_float or pa.types.is_temporal(values.type):
        # Unlike Python floats, NumPy scalars print a float32 without spurious digits.
        cells = values.to_numpy(zero_copy_only=False) if is_float else values.to_pylist()
        text = pa.array(map(format_cell, cells), pa.large_string())
        values = pa.chunked_array([text]) if isinstance(values, pa.ChunkedArray) else text
    return pc.utf8_trim_whitespace(values.cast(pa.large_string())).fill_null("")
