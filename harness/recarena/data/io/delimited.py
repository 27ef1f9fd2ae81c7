"""Read delimited text. Arrow parses it, and no cell becomes a Python object."""

import csv
import re
from collections.abc import Callable, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from recarena.data.io import limits
from recarena.data.io.dialect import PLACEHOLDER_SEPARATOR, Dialect, guess_dialect, sample_lines
from recarena.data.io.header import Row, find_header
from recarena.data.io.table import Table, is_dictionary_encoded
from recarena.data.spec import Format
from recarena.errors import InputError

BLOCK_BYTES = 2**22
DICTIONARY_TYPE = pa.dictionary(pa.int32(), pa.string())
MIN_TIMESTAMP_DIGITS = 9
QUOTED_LINE = re.compile(rb'(?<![^\r\n])"((?:[^"\r\n]|"")*+)"(?![^\r\n])')


def read_delimited(source: str, data: bytes, spec: Format) -> Table:
    """Parse UTF-8 bytes into a table."""
    if data and not sample_lines(data, 0):
        raise _build_length_error(source, "the first line")
    dialect, width = guess_dialect(data, spec)
    if (
        width == 1
        and type(spec) is not Format
        and spec.separator != PLACEHOLDER_SEPARATOR
        and b'"' in data
    ):
        # A spreadsheet that read each line as one cell has quoted entire lines: unquote them.
        data = QUOTED_LINE.sub(lambda line: line[1].replace(b'""', b'"'), data)
        dialect, width = guess_dialect(data, spec)
    data = dialect.normalise(data)
    sample = sample_lines(data, 0, extra_lines=spec.skip or 0)
    reader = dialect.create_reader(sample.decode())
    rows = []
    row_end_lines = [0]
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
            row_end_lines.append(reader.line_num)
    except csv.Error:
        raise _build_length_error(source, f"line {row_end_lines[-1] + 1}") from None
    header_info = find_header(source, rows, width, spec)
    lines_above = row_end_lines[header_info.skip + header_info.header]
    body_offset = sum(map(len, islice(sample.splitlines(keepends=True), lines_above)))
    body = pa.py_buffer(data)[body_offset:]
    types = _choose_column_types(rows[header_info.skip + header_info.header :], width)
    columns, ragged_rows = _parse_body(source, body, dialect, types, spec)

    has_quotes = data.find(b'"', body_offset) >= 0
    line_break_counts = _count_line_breaks(columns) if has_quotes else None
    if line_break_counts is not None or any("\n" in text for text in ragged_rows.values()):
        _check_quotes(source, body, dialect, lines_above, spec)
    lines, ragged_lines = _compute_line_numbers(
        lines_above + 1, len(columns[0]), ragged_rows, line_break_counts
    )
    separator = None if dialect.separator == PLACEHOLDER_SEPARATOR else dialect.separator
    table = Table(
        source,
        header_info.names,
        columns,
        lines,
        ragged={
            line: list(chain(*filter(None, dialect.iter_rows(text.encode()))))
            for line, text in zip(ragged_lines, ragged_rows.values(), strict=True)
        },
        settings={"separator": separator, "quoting": dialect.quoting} | header_info.settings,
        notes=header_info.notes,
    )
    _check_lengths(table)
    pa.default_memory_pool().release_unused()  # the parser's buffers are as large as the table
    return table


def _choose_column_types(rows: Sequence[Row], width: int) -> list[pa.DataType]:
    """Choose dictionary encoding, except for timestamps and unsplit lines, which rarely repeat."""
    if width == 1:
        return [pa.string()]
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    timestamp_flags = [
        all(c.isdecimal() and len(c) >= MIN_TIMESTAMP_DIGITS for c in cells) for cells in columns
    ]
    return [
        pa.string() if is_timestamp else DICTIONARY_TYPE for is_timestamp in timestamp_flags
    ] or [DICTIONARY_TYPE] * width


def _parse_body(
    source: str, body: pa.Buffer, dialect: Dialect, types: Sequence[pa.DataType], spec: Format
) -> tuple[list[pa.ChunkedArray], dict[int, str]]:
    """Return the columns, and the text of each row of the wrong width by its zero-based index."""
    names = [str(c) for c in range(len(types))]
    ragged_rows: dict[int, str] = {}

    def record_ragged_row(row: arrow_csv.InvalidRow) -> str:
        ragged_rows[row.number - 1] = row.text
        return "skip" if len(ragged_rows) <= limits.MAX_RAGGED_ROWS else "error"

    def read_columns(on_ragged: Callable | None) -> list[pa.ChunkedArray]:
        return arrow_csv.read_csv(
            body if body.size else pa.py_buffer(b"\n"),
            arrow_csv.ReadOptions(
                column_names=names, block_size=BLOCK_BYTES, use_threads=on_ragged is None
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=False if dialect.quoting == "none" else '"',
                escape_char="\\" if dialect.quoting == "backslash" else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)), check_utf8=False
            ),
        ).columns

    try:
        return read_columns(None), ragged_rows
    except pa.ArrowInvalid:
        pass  # Retry with one thread: only then does Arrow report row numbers.
    try:
        return read_columns(record_ragged_row), ragged_rows
    except pa.ArrowInvalid:
        if len(ragged_rows) <= limits.MAX_RAGGED_ROWS:
            raise _build_length_error(source, "a row") from None
        raise InputError(
            f"{source}: over {limits.MAX_RAGGED_ROWS:,} rows do not have {len(types)} values, such "
            f"as {next(iter(ragged_rows.values()))[:80]!r}; check the quotes, or set "
            f"{spec.format_option('separator', dialect.separator)} to the right "
            f"one{spec.ragged_hint}"
        ) from None


def _measure_cells(cells: pa.ChunkedArray, measure: Callable[[pa.Array], pa.Array]) -> np.ndarray:
    """Apply `measure` to every cell, evaluating each dictionary value only once."""
    chunk_results = (
        measure(c.dictionary).take(c.indices) if is_dictionary_encoded(c) else measure(c)
        for c in cells.chunks
    )
    return np.concatenate([result.to_numpy() for result in chunk_results])


def _measure_maximum(cells: pa.ChunkedArray, measure: Callable[[pa.Array], pa.Array]) -> int:
    """Return the maximum of `measure` over the values of `cells`, or 0 if there are none."""
    values = (chunk.dictionary if is_dictionary_encoded(chunk) else chunk for chunk in cells.chunks)
    return max((pc.max(measure(chunk)).as_py() or 0 for chunk in values), default=0)


def _count_line_breaks(columns: Sequence[pa.ChunkedArray]) -> np.ndarray | None:
    """Count the line breaks inside each row's values, or return None if no row has any."""

    def count_breaks(values: pa.Array) -> pa.Array:
        return pc.max_element_wise(
            *(pc.count_substring(values, terminator) for terminator in "\r\n")
        )

    counts = [
        _measure_cells(cells, count_breaks)
        for cells in columns
        if _measure_maximum(cells, count_breaks)
    ]
    return np.sum(counts, axis=0) if counts else None


def _check_quotes(
    source: str, body: pa.Buffer, dialect: Dialect, lines_above: int, spec: Format
) -> None:
    """Refuse an unclosed quote, which Arrow would read with the rows after it as one value."""
    reader = dialect.create_reader(body.to_pybytes().decode(), strict=True)
    while True:
        row_start_line = reader.line_num + 1
        try:
            for _ in reader:
                row_start_line = reader.line_num + 1
            return
        except csv.Error:
            if reader.line_num > row_start_line:
                raise InputError(
                    f"{source}, line {lines_above + row_start_line}: a quote opens a value and "
                    "does not close it; fix the line or, if quotes are literal characters in this "
                    f"file, set {spec.format_option('quoting', 'none')}"
                ) from None


def _compute_line_numbers(
    first_line: int,
    row_count: int,
    ragged_rows: dict[int, str],
    line_break_counts: np.ndarray | None,
) -> tuple[range | np.ndarray, list[int]]:
    """Return the starting line numbers of the regular rows, and those of the ragged rows."""
    if not ragged_rows and line_break_counts is None:
        return range(first_line, first_line + row_count), []
    is_regular = np.ones(row_count + len(ragged_rows), bool)
    is_regular[list(ragged_rows)] = False
    line_counts = np.ones(len(is_regular), np.int64)
    line_counts[is_regular] += 0 if line_break_counts is None else line_break_counts
    line_counts[~is_regular] += np.array(
        [text.count("\n") for text in ragged_rows.values()], np.int64
    )
    start_lines = first_line + np.cumsum(line_counts) - line_counts
    return start_lines[is_regular], start_lines[~is_regular].tolist()


def _check_lengths(table: Table) -> None:
    """Raise an InputError if a cell is longer than `limits.MAX_FIELD_BYTES`."""
    for cells in table.columns:
        if _measure_maximum(cells, pc.binary_length) > limits.MAX_FIELD_BYTES:
            row = int(_measure_cells(cells, pc.binary_length).argmax())
            raise _build_length_error(table.source, table.format_row_location(row))


def _build_length_error(source: str, location: str) -> InputError:
    return InputError(
        f"{source}: {location} has a value over the limit of {limits.MAX_FIELD_BYTES:,} bytes; "
        "is a quote left open?"
    )
