"""A table from any source, before its columns are assigned roles."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recarena.data.io import limits
from recarena.data.io.ids import as_text, to_arrow
from recarena.data.spec import ColumnRef, DataSpec
from recarena.errors import InputError, format_unknown_name

SAMPLE_ROWS = 1000
MAX_REPR_LENGTH = 60
MAX_LISTED = 8
RECBOLE_TYPE = r":(token|float)(_seq)?$"  # ends a column's name


@dataclass(frozen=True)
class Table:
    source: str  # names the table in messages
    names: Sequence[str]  # "" where a column has none
    columns: Sequence[pa.ChunkedArray]  # text, perhaps dictionary-encoded, or numbers or times
    lines: range | np.ndarray  # each row's line number in the source
    unit: str = "line"  # the word for `lines` in messages: line, row or record
    # The cells of the rows that have the wrong width, by line number.
    ragged: Mapping[int, Sequence[str]] = field(default_factory=dict)
    file_offsets: Sequence[tuple[int, str]] = ()  # each part file's line offset and name
    settings: Mapping[str, object] = field(default_factory=dict)  # the inferred format options
    notes: tuple[str, ...] = ()
    baskets: np.ndarray | None = None  # each row's basket index, in time order
    # Returns the spec with the column roles that the layout implies.
    apply_layout_roles: Callable[[DataSpec], DataSpec] | None = None
    _samples: dict[int, pd.Series] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        limits.enforce_limit(self.source, len(self), limits.MAX_ROWS, "rows")

    def __len__(self) -> int:
        return len(self.lines)

    def find_column(self, column: ColumnRef) -> int:
        """Return the index of a column, from its case-insensitive name or zero-based position."""
        if isinstance(column, str):
            exact_matches = [c for c, name in enumerate(self.names) if name == column.strip()]
            matching_columns = exact_matches or [
                c
                for c, name in enumerate(self.names)
                if name and normalise_name(name) == normalise_name(column)
            ]
            if len(matching_columns) > 1:
                raise self.build_error(
                    f"columns {matching_columns} are all named {column!r}; give a position"
                )
            if matching_columns:
                return matching_columns[0]
        if str(column).isdecimal() and int(column) < len(self.names):
            return int(column)
        valid_range = f"positions run from 0 to {len(self.names) - 1}"
        if isinstance(column, str) and any(self.names):
            raise self.build_error(format_unknown_name("column", column, filter(None, self.names)))
        raise self.build_error(f"there is no column {column!r}; {valid_range}")

    def get_reference(self, column: int) -> ColumnRef:
        """Return the name or position by which an option can refer to a column."""
        name = self.names[column]
        return name if name and self.names.count(name) == 1 else column

    def format_column(self, column: int) -> str:
        return repr(self.names[column]) if self.names[column] else f"column {column}"

    def format_columns(self, columns: Iterable[int]) -> str:
        return join_truncated(map(self.format_column, columns))

    def get_text(self, column: int, rows: np.ndarray | None = None) -> pd.Series:
        """Return a column as trimmed text: all of it, or only the sorted indices `rows`."""
        values, codes = factorise_column(
            self.columns[column] if rows is None else self._take_rows(column, rows)
        )
        return values.take(codes).to_pandas()

    def get_distinct_values(self, column: int) -> pa.Array:
        """Return a column's distinct strings, without scanning dictionary-encoded rows."""
        chunks = [
            c.dictionary if is_dictionary_encoded(c) else c for c in self.columns[column].chunks
        ]
        return factorise_column(pa.chunked_array(chunks))[0]

    def sample(self, column: int) -> pd.Series:
        """Return the non-empty values of the first rows and of evenly spaced rows, cached."""
        if column not in self._samples:
            self._samples[column] = self._draw_sample(column)
        return self._samples[column]

    def _draw_sample(self, column: int) -> pd.Series:
        rows = np.linspace(0, len(self) - 1, min(len(self), SAMPLE_ROWS)).astype(np.int64)
        text = self.get_text(column, np.union1d(rows, np.arange(len(rows))))
        if (text == "").all():  # the sample missed all values of a nearly empty column
            text = factorise_column(self.columns[column])[0][:SAMPLE_ROWS].to_pandas()
        return text[text != ""]

    def format_row_location(self, row: int) -> str:
        return self.format_line_location(self.lines[row])

    def format_line_location(self, line: int) -> str:
        """Format a line number for a message, with its file name if there are part files."""
        for offset, name in reversed(self.file_offsets):
            if line > offset:
                return f"{name}, {self.unit} {line - offset}"
        return f"{self.unit} {line}"

    def format_row(self, row: int) -> str:
        return truncate_repr(
            ",".join(self.get_text(c, np.array([row]))[0] for c in range(len(self.names)))
        )

    def build_error(self, message: str) -> InputError:
        return InputError(f"{self.source}: {message}")

    def _take_rows(self, column: int, rows: np.ndarray) -> pa.ChunkedArray:
        """Take the sorted indices `rows` by chunk, since Arrow's `take` first joins all chunks."""
        cells = self.columns[column]
        start = 0
        chunks = []
        for chunk in cells.chunks:
            low, high = np.searchsorted(rows, [start, start + len(chunk)])
            selection = chunk.take(rows[low:high] - start)
            chunks.append(
                selection.dictionary_decode() if is_dictionary_encoded(selection) else selection
            )
            start += len(chunk)
        return pa.chunked_array(chunks or [pa.array([], pa.string())])


def build_table_from_frame(
    frame: pd.DataFrame, source: str = "the DataFrame", first_row: int = 0
) -> Table:
    limits.enforce_limit(source, frame.shape[1], limits.MAX_COLUMNS, "columns")
    names = [name.strip() if isinstance(name, str) else "" for name in frame.columns]
    try:
        columns = [to_arrow(cells) for _, cells in frame.items()]
    except UnicodeError as error:
        raise InputError(f"{source} holds broken text: {error}") from None
    return Table(source, names, columns, range(first_row, first_row + len(frame)), "row")


def convert_arrow_table(table: pa.Table) -> pd.DataFrame:
    """Convert to pandas. Integers keep their Arrow type, so that nulls do not make them floats."""

    def map_type(arrow_type: pa.DataType) -> pd.ArrowDtype | None:
        # Arrow cannot convert nested string views, which Polars uses, to NumPy.
        has_nested_views = pa.types.is_nested(arrow_type) and "string_view" in str(arrow_type)
        if pa.types.is_integer(arrow_type) or has_nested_views:
            return pd.ArrowDtype(arrow_type)
        return None

    return table.to_pandas(ignore_metadata=True, types_mapper=map_type)


def convert_foreign_frame(source: Any) -> Any:
    """Convert another library's table, such as a Polars DataFrame. Return anything else as is."""
    if isinstance(source, pd.DataFrame | pd.Series) or not hasattr(source, "__arrow_c_stream__"):
        return source
    try:
        return convert_arrow_table(pa.table(source))
    except pa.ArrowException as error:
        raise InputError(
            f"this {type(source).__name__} cannot be read as a table: {error}"
        ) from None


def is_dictionary_encoded(cells: pa.Array) -> bool:
    return pa.types.is_dictionary(cells.type)


def factorise_column(cells: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Return a column's distinct strings, and each row's int32 index into them."""
    if not len(cells):
        return pa.array([], pa.large_string()), np.empty(0, np.int32)
    encoded = (
        cells if is_dictionary_encoded(cells) else pc.dictionary_encode(cells)
    ).combine_chunks()
    values = as_text(encoded.dictionary)
    indices = encoded.indices
    if indices.null_count:
        indices = indices.fill_null(len(values))
        values = pa.concat_arrays([values, pa.array([""], values.type)])
    return deduplicate_values(values, indices.to_numpy())  # trimming can make distinct values equal


def deduplicate_values(values: pa.Array, codes: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Merge equal values, and renumber the codes that point to them."""
    merged = values.dictionary_encode()
    if len(merged.dictionary) < len(values):
        codes = merged.indices.to_numpy()[codes]
    return merged.dictionary, codes


def concat_columns(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Concatenate columns, as text if their types differ."""
    if len({column.type for column in columns}) > 1:
        columns = [as_text(column) for column in columns]
    return pa.chunked_array([c for column in columns for c in column.chunks], columns[0].type)


def match_regex(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def join_truncated(
    values: Iterable[str],
    max_count: int = MAX_LISTED,
    total_count: int | None = None,
    separator: str = ", ",
) -> str:
    """Join the first `max_count` values, and append the number of the others.

    With `total_count`, the others are not consumed.
    """
    iterator = iter(values)
    head = list(islice(iterator, max_count))
    omitted_count = sum(1 for _ in iterator) if total_count is None else total_count - len(head)
    return separator.join(head) + (f" and {omitted_count:,} more" if omitted_count else "")


def normalise_name(name: str) -> str:
    """Strip a column's name of its case, punctuation and RecBole type."""
    return re.sub(rf"{RECBOLE_TYPE}|[\W_]", "", name.casefold())


def truncate_repr(text: str) -> str:
    return repr(text if len(text) <= MAX_REPR_LENGTH else text[:MAX_REPR_LENGTH] + "...")
