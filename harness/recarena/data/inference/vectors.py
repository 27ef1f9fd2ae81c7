"""Read precomputed embeddings from a side table."""

from fnmatch import fnmatchcase

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recarena.data.io.ids import LIST_DELIMITER
from recarena.data.io.numbers import read_numbers
from recarena.data.io.table import Table
from recarena.data.spec import TableSpec


def find_vector_columns(table: Table, spec: TableSpec, id_column: int) -> list[int]:
    """Return the indices of the columns whose names match the glob `spec.vectors`."""
    if not spec.vectors:
        return []
    pattern = spec.vectors.lower()
    names = enumerate(table.names)
    matching_columns = [
        c for c, name in names if c != id_column and fnmatchcase(name.lower(), pattern)
    ]
    if not matching_columns:
        raise table.build_error(
            f"no column's name matches {spec.format_option('vectors', spec.vectors)}"
        )
    return matching_columns


def read_vectors(table: Table, spec: TableSpec, columns: list[int], ids: pd.Index) -> pd.DataFrame:
    """Read vectors from one column per dimension, or one column of lists. Average duplicate ids."""
    if len(columns) == 1:
        values = _parse_vector_lists(table, columns[0])
    else:
        values = np.column_stack([read_numbers(table, column, spec).values for column in columns])
    has_vector = ~np.isnan(values).all(axis=1) & (ids != "")
    invalid_rows = np.flatnonzero(has_vector & ~np.isfinite(values).all(axis=1))
    if len(invalid_rows):
        raise table.build_error(
            f"the vector of {ids[invalid_rows[0]]!r} has a value that is not a number"
        )
    return (
        pd.DataFrame(values[has_vector].astype(np.float32), ids[has_vector]).groupby(level=0).mean()
    )


def _parse_vector_lists(table: Table, column: int) -> np.ndarray:
    text = pc.utf8_trim(
        pa.array(table.get_text(column), pa.large_string()), f"[]() \n{LIST_DELIMITER}"
    )
    is_nonempty = pc.not_equal(text, "").to_numpy(zero_copy_only=False)
    lists = pc.split_pattern_regex(text.filter(is_nonempty), f"[{LIST_DELIMITER},;|\\s]+")
    sizes = pc.unique(pc.list_value_length(lists))
    if len(sizes) != 1:
        raise table.build_error(
            f"the lists in {table.format_column(column)} must all have one length"
        )
    numbers = pd.to_numeric(lists.flatten().to_pandas(), errors="coerce").fillna(np.inf)
    values = np.full((len(is_nonempty), sizes[0].as_py()), np.nan)
    values[is_nonempty] = numbers.to_numpy(float).reshape(len(lists), -1)
    return values
