"""Track which rows of a table are kept, and why the others are dropped."""

import re
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from recarena._utils.text import format_count
from recarena.data.dataset import DropCount
from recarena.data.io.table import Table, join_truncated, truncate_repr
from recarena.data.spec import Format
from recarena.errors import InputError

MAX_EXAMPLE_ROWS = 5
MAX_FOOTER_ROWS = 3
MAX_SKIPPED_FRACTION = 0.5
QUOTED_ROW = re.compile(r"""(\b(?:line|row|record) \d+) (?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


class RowAudit:
    """The mask of a table's kept rows, with a count and a note for each reason to drop rows."""

    def __init__(self, table: Table, spec: Format) -> None:
        self.table = table
        self.spec = spec
        self.keep_mask = np.ones(len(table), bool)
        self.dropped: dict[str, int] = {}
        self.notes: list[str] = []

    @property
    def drop_counts(self) -> tuple[DropCount, ...]:
        return tuple(DropCount(reason, row_count) for reason, row_count in self.dropped.items())

    def drop(self, mask: np.ndarray, reason: str) -> None:
        """Drop the rows in `mask`, and quote the first few in a note."""
        rows = self._remove_rows(mask)
        self._record_drop(reason, len(rows), self.format_examples(rows))

    def drop_empty(self, candidate_mask: np.ndarray) -> None:
        """Drop the rows in `candidate_mask` whose cells are all empty."""
        rows = self._filter_empty_rows(np.flatnonzero(candidate_mask))
        self.keep_mask[rows] = False
        self._record_drop("empty", len(rows))

    def reject(self, mask: np.ndarray, column: int, problem: str, remedy: str = "") -> None:
        """Raise an InputError for the rows in `mask`, or drop them if `skip_bad_rows` is set.

        The error quotes the first row's value in `column`, and then `problem` and `remedy`.
        """
        rows = self._remove_rows(mask)
        if len(rows) and not self.spec.skip_bad_rows:
            value = truncate_repr(self.table.get_text(column, rows[:1])[0])
            description = f"{self.table.format_column(column)} has {value}: {problem}"
            raise self._build_error(
                self.table.format_row_location(rows[0]), description, len(rows), remedy
            )
        self._record_drop(problem, len(rows), self.format_examples(rows))

    def reject_ragged(self, allow_footer: bool = True) -> None:
        """Raise an InputError for rows of the wrong width, or drop them if `skip_bad_rows` is set.

        With `allow_footer`, a footer is dropped in either case.
        """
        table = self.table
        width = len(self.table.names)
        ragged_rows = {line: cells for line, cells in table.ragged.items() if any(cells)}
        self._record_drop("empty", len(table.ragged) - len(ragged_rows))
        if (
            ragged_rows
            and not self.spec.skip_bad_rows
            and not (allow_footer and self._is_footer(ragged_rows))
        ):
            line, cells = next(iter(ragged_rows.items()))
            description = (
                f"{_format_cells(cells)} has {format_count(len(cells), 'value')}, not {width}"
            )
            hint = self.spec.ragged_hint if len(ragged_rows) > 1 and not any(table.names) else ""
            raise self._build_error(
                table.format_line_location(line), description, len(ragged_rows), hint=hint
            )
        examples = (
            f"{table.format_line_location(n)} {_format_cells(cells)}"
            for n, cells in ragged_rows.items()
        )
        self._record_drop(
            f"not {width} values", len(ragged_rows), _join_examples(examples, len(ragged_rows))
        )

    def format_examples(self, rows: np.ndarray) -> str:
        """Format the locations and contents of the first few `rows`."""
        return _join_examples(
            (f"{self.table.format_row_location(r)} {self.table.format_row(r)}" for r in rows),
            len(rows),
        )

    def _filter_empty_rows(self, rows: np.ndarray) -> np.ndarray:
        for column in range(len(self.table.names)):
            if len(rows):
                rows = rows[(self.table.get_text(column, rows) == "").to_numpy()]
        return rows

    def _is_footer(self, ragged_rows: Mapping[int, Sequence[str]]) -> bool:
        """Test whether `ragged_rows` are a few single cells, such as a date, after the data."""
        has_wide_row = any(len(cells) > 1 for cells in ragged_rows.values())
        if has_wide_row or not 0 < len(ragged_rows) <= MAX_FOOTER_ROWS:
            return False
        following_rows = np.arange(bisect(self.table.lines, min(ragged_rows)), len(self.table))
        return len(self._filter_empty_rows(following_rows)) == len(following_rows)

    def _remove_rows(self, mask: np.ndarray) -> np.ndarray:
        """Remove the rows in `mask` from `keep_mask`, and return the indices newly removed."""
        rows = np.flatnonzero(mask)
        rows = rows[self.keep_mask[rows]]
        self.keep_mask[rows] = False
        return rows

    def _record_drop(self, reason: str, row_count: int, examples: str = "") -> None:
        if row_count:
            self.dropped[reason] = self.dropped.get(reason, 0) + row_count
        if examples:
            self.notes.append(f"Left out {format_count(row_count, 'row')} ({reason}): {examples}.")

    def _build_error(
        self, location: str, description: str, row_count: int, remedy: str = "", hint: str = ""
    ) -> InputError:
        more_rows = f" (and {format_count(row_count - 1, 'more row')})" if row_count > 1 else ""
        remedies = ["Fix the file"]
        if remedy:
            remedies.append(remedy)
        # Skipping most of the rows would leave a biased sample, or nothing.
        if row_count <= MAX_SKIPPED_FRACTION * (len(self.table) + len(self.table.ragged)):
            remedies.append(
                f"leave such rows out with {self.spec.format_option('skip_bad_rows', True)}"
            )
        return InputError(
            f"{self.table.source}, {location}: {description}{more_rows}. "
            f"{', or '.join(remedies)}{hint}"
        )


def redact_quoted_rows(note: str) -> str:
    """Remove the quoted rows from a note, keeping their line numbers, so that it may be shared."""
    return QUOTED_ROW.sub(r"\1", note)


def _format_cells(cells: Sequence[str]) -> str:
    return truncate_repr(",".join(cells))


def _join_examples(examples: Iterable[str], total_count: int) -> str:
    return join_truncated(examples, MAX_EXAMPLE_ROWS, total_count, "; ")
