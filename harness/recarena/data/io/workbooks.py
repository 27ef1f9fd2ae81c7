"""Read a sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from recarena.data.io import limits
from recarena.data.io.column_names import is_standard_name
from recarena.data.io.files import READ_ERRORS
from recarena.data.io.header import MAX_TITLE_ROWS, find_header
from recarena.data.io.ids import format_cell
from recarena.data.io.table import SAMPLE_ROWS, Table, join_truncated
from recarena.data.spec import Format
from recarena.errors import InputError, format_unknown_name


def read_workbook(source: str, data: bytes, spec: Format) -> Table:
    try:
        if data.startswith(b"PK"):
            _check_size(source, data)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet, skipped_sheets = _choose_sheet(source, workbook, spec)
        # Merged cells can be read only from Excel files.
        is_excel = b"opendocument" not in data[:100]
        worksheet = workbook.get_sheet_by_name(sheet, load_merged_cells=is_excel)
        rows = _read_rows(worksheet)
        if is_excel:
            _fill_merged_cells(rows, worksheet)
    except (CalamineError, *READ_ERRORS) as error:
        raise InputError(f"{source} cannot be read as a workbook or an archive: {error}") from None
    width = len(rows[0]) if rows else 0
    header_info = find_header(source, rows[: SAMPLE_ROWS + (spec.skip or 0)], width, spec)
    start = header_info.skip + header_info.header
    columns = [
        pa.chunked_array([[row[c] for row in rows[start:]]], pa.string()) for c in range(width)
    ]
    lines = range(start + 1, len(rows) + 1)
    settings = {"sheet": sheet} | header_info.settings
    notes = header_info.notes
    if skipped_sheets:
        notes += (
            f"Read the sheet {sheet!r}, and not {join_truncated(map(repr, skipped_sheets))}.",
        )
    return Table(source, header_info.names, columns, lines, "row", settings=settings, notes=notes)


def _check_size(source: str, data: bytes) -> None:
    """Enforce the size limits. A sheet loads as a dense grid, so a distant cell costs memory."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    decompressed_bytes = sum(member.file_size for member in archive.infolist())
    limits.enforce_limit(
        source,
        decompressed_bytes,
        limits.compute_decompression_limit(len(data)),
        "bytes once unpacked",
    )
    for name in archive.namelist():
        if name.startswith("xl/worksheets/"):
            cell_addresses = re.findall(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>', archive.read(name))
            height = max((int(row) for _, row in cell_addresses), default=0)
            width = max(
                map(_parse_column_letters, {letters for letters, _ in cell_addresses}), default=0
            )
            limits.enforce_limit(source, height * width, limits.MAX_SHEET_CELLS, "cells in a sheet")


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))


def _read_rows(sheet: CalamineSheet, max_rows: int | None = None) -> list[list[str]]:
    cells = sheet.to_python(skip_empty_area=False, nrows=max_rows, preserve_errors=True)
    return [[_format_sheet_cell(cell) for cell in row] for row in cells]


def _format_sheet_cell(cell: object) -> str:
    return cell.value if isinstance(cell, CellError) else format_cell(cell).strip()


def _fill_merged_cells(rows: list[list[str]], sheet: CalamineSheet) -> None:
    """Copy a cell that is merged down a column, such as a user's id, into each of its rows."""
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left == right < len(row):
                row[left] = rows[top][left]


def _choose_sheet(source: str, workbook: CalamineWorkbook, spec: Format) -> tuple[str, list[str]]:
    """Return the sheet to read and, if it was inferred, the other sheets that hold a table."""
    sheets = workbook.sheet_names
    if spec.sheet is not None:
        if str(spec.sheet) in sheets:
            return str(spec.sheet), []
        if str(spec.sheet).isdecimal() and int(spec.sheet) < len(sheets):
            return sheets[int(spec.sheet)], []
        raise InputError(f"{source}: {format_unknown_name('sheet', spec.sheet, sheets)}")
    if len(sheets) == 1:
        return sheets[0], []
    leading_rows = {
        sheet: _read_rows(
            workbook.get_sheet_by_name(sheet, load_merged_cells=False), MAX_TITLE_ROWS
        )
        for sheet in sheets
    }
    table_sheets = [
        s for s in sheets if any(sum(map(bool, row)) > 1 for row in leading_rows[s])
    ] or sheets
    candidates = [
        s
        for s in table_sheets
        if any(sum(map(is_standard_name, row)) > 1 for row in leading_rows[s])
    ] or table_sheets
    # An export that is too long for one sheet continues in the next, perhaps without a header.
    headerless_sheets = [s for s in table_sheets if s not in candidates and leading_rows[s]]
    candidates += [
        s
        for s in headerless_sheets
        if _is_continuation(leading_rows[candidates[0]], leading_rows[s][0])
    ]
    if len(candidates) > 1:
        raise InputError(
            f"{source}: the sheets {', '.join(map(repr, candidates))} all hold tables; choose one "
            f"with {spec.format_option('sheet', candidates[0])}, or save them as one CSV file"
        )
    return candidates[0], headerless_sheets


def _is_continuation(rows: list[list[str]], row: list[str]) -> bool:
    """Test whether `row` has the width of the last of `rows`, and digits in the same columns."""
    previous_digits = [any(map(str.isdigit, cell)) for cell in rows[-1]]
    return previous_digits == [any(map(str.isdigit, cell)) for cell in row]
