"""Read a table stored as a directory or archive of part files, as by Spark, Hive and Dask."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from recarena._utils.text import format_count
from recarena.data.io.files import File
from recarena.data.io.table import Table, concat_columns, join_truncated
from recarena.errors import InputError

IGNORED_PREFIXES = (".", "_", "readme", "licen")  # such as _SUCCESS, _metadata and .part-0.crc
NUMBERING = re.compile(r"[0-9a-f-]{8,}|\d+")
PARTITION = re.compile(r"([^=/\\]+)=([^/\\]*)[/\\]")  # a directory such as date=2024-01-31/
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def find_part_files(path: Path, directory: File) -> dict[str, File]:
    """Map relative paths to the data files in `directory`, which was opened from `path`.

    Raise an InputError if their names differ by more than a number, as train and test do.
    """
    files = dict(
        sorted(_walk_directory(directory, ""), key=lambda entry: _make_natural_sort_key(entry[0]))
    )
    patterns = {NUMBERING.sub("", PARTITION.sub(r"\1/", name)) for name in files}
    if len(patterns) != 1:
        raise InputError(
            f"{path} holds {join_truncated(files) or 'nothing'}, not numbered parts of one table "
            "or a MovieLens, Book-Crossing or RecBole data set; "
            f"{'' if path.is_dir() else 'unpack it and '}give the path of one file"
        )
    return files


def concat_part_tables(source: str, part_tables: Mapping[str, Table]) -> Table:
    """Concatenate the part files' tables, matching columns by name, or by position if unnamed."""
    if not part_tables:
        raise InputError(f"{source} has no rows")
    tables = list(part_tables.values())
    template = next((table for table in tables if any(table.names)), tables[0])
    aligned = [
        [*_align_columns(part_table, template), *_iter_partition_columns(name, part_table)]
        for name, part_table in part_tables.items()
    ]
    # Line numbers continue across the files. `Table.format_line_location` subtracts the offsets.
    line_counts = [max([0, *table.lines[-1:], *table.ragged]) for table in tables]
    offsets = np.cumsum([0, *line_counts[:-1]]).tolist()
    offset_tables = list(zip(offsets, tables, strict=True))
    return replace(
        template,
        source=source,
        names=[*template.names, *(key for key, _ in PARTITION.findall(next(iter(part_tables))))],
        columns=[concat_columns(cells) for cells in zip(*aligned, strict=True)],
        lines=np.concatenate(
            [np.asarray(t.lines, np.int64) + offset for offset, t in offset_tables]
        ),
        ragged={n + offset: row for offset, t in offset_tables for n, row in t.ragged.items()},
        baskets=_concat_basket_indices(tables),
        file_offsets=list(zip(offsets, part_tables, strict=True)),
        settings={
            key: value
            for key, value in template.settings.items()
            if all(table.settings.get(key) == value for table in tables)
        },
        notes=(
            f"Read {format_count(len(part_tables), 'part')}: {join_truncated(part_tables, 2)}.",
            *dict.fromkeys(note for table in tables for note in table.notes),
        ),
    )


def _concat_basket_indices(tables: Sequence[Table]) -> np.ndarray | None:
    """Concatenate the tables' basket indices, offset so that they continue across the files."""
    basket_indices = [table.baskets for table in tables if table.baskets is not None]
    if not basket_indices:
        return None
    offsets = np.cumsum([0, *(indices.max(initial=-1) + 1 for indices in basket_indices[:-1])])
    return np.concatenate(
        [indices + offset for indices, offset in zip(basket_indices, offsets, strict=True)]
    )


def _walk_directory(directory: File, prefix: str) -> Iterator[tuple[str, File]]:
    """Yield relative paths and files, descending one level and into `key=value` directories."""
    for entry in directory.iterdir():
        if entry.name.lower().startswith(IGNORED_PREFIXES):
            continue
        if entry.is_dir() and (not prefix or "=" in entry.name):
            yield from _walk_directory(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry


def _make_natural_sort_key(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _align_columns(part_table: Table, template: Table) -> Sequence[pa.ChunkedArray]:
    """Return the columns of `part_table` in the order of `template`."""
    if len(part_table.names) == len(template.names):
        if part_table.names == template.names or not any(part_table.names):
            return part_table.columns
        if sorted(part_table.names) == sorted(set(template.names)):
            return [part_table.columns[part_table.names.index(name)] for name in template.names]
    actual = part_table.format_columns(range(len(part_table.names)))
    expected = template.format_columns(range(len(template.names)))
    raise part_table.build_error(
        f"its columns are {actual}, but those of {template.source} are {expected}"
    )


def _iter_partition_columns(relative_path: str, table: Table) -> Iterator[pa.ChunkedArray]:
    """Yield a constant column for each `key=value` directory in `relative_path`."""
    for _, value in PARTITION.findall(relative_path):
        text = pa.array([unquote(value).replace(NULL_PARTITION, "")])
        yield pa.chunked_array([pa.DictionaryArray.from_arrays(np.zeros(len(table), "i4"), text)])
