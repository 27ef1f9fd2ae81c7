"""Writing tables, with text escaped so that a spreadsheet does not run it as a formula."""

import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from recarena._utils.files import atomic_write

# A leading apostrophe escapes a formula. A formula that already has apostrophes gets one more, so
# that escaping is reversible. A signed number is not a formula.
FORMULA_PATTERN = re.compile(r"(?![+-][0-9]+(\.[0-9]+)?$)'*[=+\-@\t\r]")
ESCAPED_IDS_NOTICE = (
    "Ids that a spreadsheet would run as formulas have a ' in front in the CSV. The exact ids are"
)
SPECIAL_CHARACTERS = re.compile(r'[",\r\n]')


def escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA_PATTERN.match(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA_PATTERN.match(cell[1:]) else cell


def format_csv(frame: pd.DataFrame) -> str:
    escaped = frame.assign(**_map_text_columns(frame, escape_formula)).rename(
        columns=escape_formula
    )
    return escaped.to_csv(index=False, lineterminator="\n")


def write_table(frame: pd.DataFrame, path: Path) -> Path | None:
    """Write `frame` atomically: as Parquet if `path` ends in `.parquet`, and otherwise as CSV.

    If escaping changes a user or item id in the CSV file, also write the unescaped rows to
    `NAME.exact.parquet`, and return that path.
    """
    if path.suffix.lower() == ".parquet":
        with atomic_write(path) as temporary_path:
            frame.to_parquet(temporary_path, index=False)
        return None
    escaped_columns = _map_text_columns(frame, escape_formula)
    parquet_path = path.with_suffix(".exact.parquet")
    distinct_cells = {
        name: cells.cat.categories.astype(str) for name, cells in escaped_columns.items()
    }
    # Arrow quotes all text or none, and readers such as Surprise's do not parse quotes.
    needs_quotes = any(
        any(map(SPECIAL_CHARACTERS.search, cells)) for cells in distinct_cells.values()
    )
    _write_rows(
        frame.assign(**escaped_columns), path, quoting_style="needed" if needs_quotes else "none"
    )
    if any(
        cell != unescape_formula(cell)
        for name in ("user", "item")
        for cell in distinct_cells.get(name, ())
    ):
        write_table(frame, parquet_path)
        return parquet_path
    parquet_path.unlink(missing_ok=True)  # stale, from a previous write to `path`
    return None


def write_trec(path: Path, *columns: pd.Series | str) -> None:
    """Write a TREC file. Spaces separate its fields, so text is percent-encoded."""
    frame = pd.DataFrame({str(number): column for number, column in enumerate(columns)})
    encoded = frame.assign(**_map_text_columns(frame, quote))
    _write_rows(encoded, path, include_header=False, delimiter=" ", quoting_style="none")


def _map_text_columns(
    frame: pd.DataFrame, transform: Callable[..., object]
) -> dict[str, pd.Series]:
    """Apply `transform` to the text columns, once per distinct value, and return categoricals."""
    names = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biufM"]
    return {
        name: frame[name].astype("category").map(transform, na_action="ignore") for name in names
    }


def _write_rows(frame: pd.DataFrame, path: Path, **options: object) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with atomic_write(path) as temporary_path:
        csv.write_csv(table, temporary_path, csv.WriteOptions(quoting_header="none", **options))
