"""Read a file into a Table. The format is detected from the content, not from the name."""

import ast
import json
import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from recarena.data.io import limits
from recarena.data.io.audit import RowAudit
from recarena.data.io.baskets import read_baskets
from recarena.data.io.delimited import read_delimited
from recarena.data.io.files import File, open_directory, read_bytes, to_utf8
from recarena.data.io.header import NoRowsError
from recarena.data.io.layouts import build_parse_spec, reshape_to_long
from recarena.data.io.libsvm import read_libsvm
from recarena.data.io.part_files import concat_part_tables, find_part_files
from recarena.data.io.signatures import refuse_unsupported_format
from recarena.data.io.table import Table, build_table_from_frame, convert_arrow_table
from recarena.data.spec import DataSpec, Format
from recarena.errors import InputError

WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
LIBSVM_START = re.compile(rb"[-+]?[\d.]+([ \t]+(\d+:)?\d+:[-\d.e]+){2,}\s*(\n|$)")
JSON_START = re.compile(rb'((#|//|```).*\n)*\s*(\[\s*)?\{\s*"')
PYTHON_DICT_START = re.compile(rb"\s*(\[\s*)?\{\s*u?'[^'\n]*'\s*:")


def read_table(path: str | os.PathLike[str], **options: object) -> pd.DataFrame:
    """Read a file as trimmed text, indexed by line, with "" for an empty cell and no empty rows.

    Columns without a name are numbered from 0. `options` are the fields of `Format`.
    """
    spec = Format.model_validate(options)
    table = read_source(Path(path), spec)
    audit = RowAudit(table, spec)
    audit.reject_ragged(allow_footer=False)
    frame = pd.DataFrame(
        {table.get_reference(c): table.get_text(c) for c in range(len(table.names))}
    )
    frame.index = pd.Index(table.lines, name=table.unit)
    return frame[(frame != "").any(axis=1)]


def read_source(file: File, spec: Format) -> Table:
    """Read a file, or a directory or archive of part files."""
    if not isinstance(file, Path):
        return _read_file(file, spec)
    directory = open_directory(file)
    if directory is None:
        return _read_file(file, spec)
    files = find_part_files(file, directory)
    if len(files) == 1 and not file.is_dir():
        return _read_file(files.popitem()[1], spec)
    tables = {}
    row_count = 0
    for name, part_file in files.items():
        with suppress(NoRowsError):  # Spark also writes a file for an empty partition
            tables[name] = _read_file(part_file, spec)
            row_count += len(tables[name])
            limits.enforce_limit(str(file), row_count, limits.MAX_ROWS, "rows")
    return concat_part_tables(str(file), tables)


def _read_file(file: File, spec: Format) -> Table:
    """Read one file, and convert any `spec.layout` to one row for each interaction."""
    if isinstance(spec, DataSpec) and spec.layout == "baskets":
        return read_baskets(str(file), _read_supported_bytes(file))
    if isinstance(spec, DataSpec) and spec.layout == "libsvm":
        return read_libsvm(str(file), to_utf8(_read_supported_bytes(file), spec.encoding)[0])
    if isinstance(spec, DataSpec) and spec.layout:
        return reshape_to_long(_parse_file(file, build_parse_spec(spec)), spec)
    return _parse_file(file, spec)


def _read_supported_bytes(file: File) -> bytes:
    data = read_bytes(file)
    refuse_unsupported_format(str(file), data)
    return data


def _parse_file(file: File, spec: Format) -> Table:
    """Detect the format of `file` from its content, and parse it."""
    source = str(file)
    data = _read_supported_bytes(file)
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return _read_parquet(source, data)
    if data.startswith(WORKBOOK_MAGIC):
        from recarena.data.io.workbooks import read_workbook

        return read_workbook(source, data, spec)
    try:
        data, encoding = to_utf8(data, spec.encoding)
    except UnicodeError as error:
        raise InputError(f"{source} is not in {spec.encoding}: {error}") from None
    if data.startswith(b"%%MatrixMarket"):  # its size line would be read as a row
        raise InputError(f"{source} is a Matrix Market file; load the result of scipy.io.mmread")
    if isinstance(spec, DataSpec) and not spec.layout and LIBSVM_START.match(data):
        raise InputError(
            f"{source} looks like libsvm text; if so, set {spec.format_option('layout', 'libsvm')}"
        )
    if data.count(b"\0", 0, 1000) > len(data[:1000]) / 50:
        raise InputError(
            f"{source} is not delimited text, JSON, Parquet or a workbook; if it is text, name "
            f"its encoding, such as {spec.format_option('encoding', 'utf-16-le')}"
        )
    if JSON_START.match(data):
        table = _read_records(source, data, json.loads, "JSON")
    elif PYTHON_DICT_START.match(data):
        table = _read_records(source, data, _parse_python_literal, "Python")
    else:
        table = read_delimited(source, data, spec)
    notes = table.notes
    if spec.encoding is None and not encoding.startswith("utf"):
        notes += (f"{file.name} is not UTF-8, and was read as {encoding}.",)
    return replace(table, settings={**table.settings, "encoding": encoding}, notes=notes)


def _read_parquet(source: str, data: bytes) -> Table:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.py_buffer(data))
        row_groups = map(file.metadata.row_group, range(file.num_row_groups))
        decompressed_bytes = sum(group.total_byte_size for group in row_groups)
        limits.enforce_limit(source, file.metadata.num_rows, limits.MAX_ROWS, "rows")
        limits.enforce_limit(
            source, decompressed_bytes, limits.MAX_FILE_BYTES, "bytes once unpacked"
        )
        frame = convert_arrow_table(file.read())
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} cannot be read as Parquet: {error}") from None
    return build_table_from_frame(frame, source, first_row=1)


def _parse_python_literal(text: bytes) -> Any:
    with warnings.catch_warnings(action="ignore"):  # invalid escapes warn, and are kept literally
        return ast.literal_eval(text.decode().strip())


def _read_records(source: str, data: bytes, parse: Callable[[bytes], Any], syntax: str) -> Table:
    """Read an object from each line, or one array of objects. `syntax` names what `parse` reads."""
    is_array = data.lstrip().startswith(b"[")
    records = []
    lines = []
    for line_number, line in enumerate([data] if is_array else data.splitlines(), start=1):
        if line.strip():
            try:
                records.append(parse(line))
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
                line_number += (getattr(error, "lineno", None) or 1) - 1
                problem = getattr(error, "msg", "too deep, too long or not a literal")
                raise InputError(
                    f"{source}, line {line_number}: not valid {syntax} ({problem})"
                ) from None
            lines.append(line_number)
    if is_array:
        records = records[0]
        lines = list(range(1, len(records) + 1))
    unit = "record" if is_array else "line"
    keys: dict[str, object] = {}
    for line_number, record in zip(lines, records, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{source}, {unit} {line_number}: a row must be a {syntax} object")
        keys |= record
        limits.enforce_limit(source, len(keys), limits.MAX_COLUMNS, "columns")
    table = build_table_from_frame(pd.DataFrame(records, dtype=object), source)
    return replace(table, lines=pd.Index(lines).to_numpy(), unit=unit)
