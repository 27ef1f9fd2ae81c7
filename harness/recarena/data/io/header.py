"""Find where a table starts in a file or a sheet, and whether it has a header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from recarena._utils.text import format_count
from recarena.data.io import limits
from recarena.data.io.column_names import is_standard_name
from recarena.data.io.missing import MISSING_NUMBERS
from recarena.data.io.table import truncate_repr
from recarena.data.spec import DataSpec, Format, TableSpec
from recarena.errors import InputError

type Row = Sequence[str]  # trimmed cells

MAX_TITLE_ROWS = 30
NETFLIX_HEADING = re.compile(r"\d+:")
NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[-+\d.,:/ TZeE]*")


class NoRowsError(InputError):
    """The file or sheet is empty."""


@dataclass(frozen=True)
class HeaderInfo:
    skip: int  # the number of rows above the table
    header: bool
    names: list[str]
    notes: tuple[str, ...]

    @property
    def settings(self) -> dict[str, object]:
        return {"header": self.header, "skip": self.skip}


def find_header(source: str, rows: Sequence[Row], width: int, spec: Format) -> HeaderInfo:
    """Find the first row and the column names of a table whose rows have `width` cells."""
    limits.enforce_limit(source, width, limits.MAX_COLUMNS, "columns")
    skip = _find_first_row(rows, width) if spec.skip is None else spec.skip
    if skip >= len(rows):
        raise NoRowsError(f"{source} has no rows")
    if isinstance(spec, DataSpec) and spec.layout is None:
        _refuse_netflix_blocks(source, rows[spec.skip or 0 : skip + 1], spec)
    first_row = rows[skip]
    data_rows = [row for row in rows[skip + 1 :] if len(row) == width]
    header = spec.header
    if header is None:
        has_configured_name = bool(set(first_row) & _get_configured_names(spec))
        header = has_configured_name or _is_header(first_row, data_rows)
        # An adjacency line is a single cell, which passes for a heading if it merely has no digit.
        # Require a standard name among its first two words.
        if header and getattr(spec, "layout", None) == "adjacency" and len(first_row) == 1:
            first_words = re.findall(r"[^\s,;|]+", first_row[0])[:2]
            header = True if any(map(is_standard_name, first_words)) else None
    if header is None and isinstance(spec, DataSpec):
        raise InputError(
            f"{source}: line {skip + 1}, {truncate_repr(','.join(first_row))}, may be a header or "
            f"a row; say which with {spec.format_option('header', True)} or "
            f"{spec.format_option('header', False)}"
        )
    if header is None:
        header = isinstance(spec, TableSpec)
    unnamed_cells = (cell for row in data_rows for cell in row[len(first_row) :])
    if header and (any(first_row[width:]) or any(unnamed_cells)):
        raise InputError(
            f"{source}: the header on line {skip + 1} has "
            f"{format_count(len(first_row), 'name')} but "
            f"the rows have {width} values; name every column, and quote values that hold the "
            f"separator{spec.ragged_hint}"
        )
    names = list(first_row[:width]) if header else []
    names += [""] * (width - len(names))
    notes: tuple[str, ...] = ()
    titles = [" ".join(filter(None, row)) for row in rows[:skip] if any(row)]
    if titles:
        notes = (
            f"Skipped {format_count(len(titles), 'line')} above the table: "
            f"{truncate_repr(titles[0])}.",
        )
    return HeaderInfo(skip, header, names, notes)


def _refuse_netflix_blocks(source: str, leading_rows: Sequence[Row], spec: DataSpec) -> None:
    """Raise an InputError for a Netflix Prize block heading, which would be skipped as a title."""
    heading = next(filter(NETFLIX_HEADING.fullmatch, map("".join, leading_rows)), None)
    if heading is not None:
        raise InputError(
            f"{source}: {heading!r} seems to name the item of the rows below it. If so, set "
            f"{spec.format_option('layout', 'netflix')}; if not, skip that line with `skip`"
        )


def _find_first_row(rows: Sequence[Row], width: int) -> int:
    """Return the index of the header or the first data row, after any titles and comments."""
    complete_rows = [
        index
        for index, row in enumerate(rows)
        if len(row) == width and sum(map(bool, row)) >= min(2, width) and not _is_comment(row)
    ]
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if sum(map(is_standard_name, row)) >= 2 and not (_is_comment(row) and len(row) != width):
            return index
        if (
            index in complete_rows[:MAX_TITLE_ROWS]
            and all(row)
            and any(map(NUMBER_OR_DATE.fullmatch, row))
        ):
            break  # the data has begun
    numeric_rows = [n for n, row in enumerate(rows[:MAX_TITLE_ROWS]) if _is_numeric_row(row)]
    if numeric_rows and complete_rows:  # a numeric row is data even if its width is wrong
        return min(numeric_rows[0], complete_rows[0])
    if complete_rows:
        return complete_rows[0]
    return next((n for n, row in enumerate(rows) if any(row)), len(rows))


def _is_numeric_row(row: Row) -> bool:
    return len(row) > 1 and all(map(str.isdecimal, row))


def _is_comment(row: Row) -> bool:
    return bool(row) and bool(re.match(r"[#%](\s|$)", row[0]))


def _get_configured_names(spec: Format) -> set[str]:
    """Return the column names in `spec.columns`, without the positions."""
    references = dict(spec.columns).values() if isinstance(spec, DataSpec) else ()
    return {name for name in references if isinstance(name, str) and not name.isdecimal()}


def _is_header(first_row: Row, data_rows: Sequence[Row]) -> bool | None:
    """Decide whether `first_row` is a header, or return None if that is ambiguous."""
    standard_name_count = sum(map(is_standard_name, first_row))
    if standard_name_count >= 2:
        return True
    if len(first_row) > 2 and list(first_row) == [str(n) for n in range(len(first_row))]:
        return None  # pandas writes 0, 1, 2, ... as the header of unnamed columns
    if any(map(NUMBER_OR_DATE.fullmatch, first_row)):
        return False
    columns = [
        (name, [row[c] for row in data_rows if c < len(row) and row[c]])
        for c, name in enumerate(first_row)
        if name.lower() not in MISSING_NUMBERS
    ]
    if any(_is_heading_of(name, cells) for name, cells in columns):
        return True
    if any(name in cells for name, cells in columns):
        return False
    if standard_name_count:
        return True
    return False if any(re.search(r"\d", name) for name in first_row) else None


def _is_heading_of(name: str, cells: Sequence[str]) -> bool:
    """Test whether `name` is a word, while most `cells` are numbers or codes with digits."""
    digit_count = len(re.findall(r"\d", name))
    is_data_like = NUMBER_OR_DATE.fullmatch if digit_count else re.compile(r"\d").search
    return (
        digit_count <= 1
        and name not in cells
        and sum(map(bool, map(is_data_like, cells))) > 0.8 * len(cells)
    )
