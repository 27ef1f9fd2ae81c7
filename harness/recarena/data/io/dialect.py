"""Guess how a text file separates and quotes its values."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from recarena.data.spec import Format, Quoting

SEPARATORS = ("::", "\t", ";", ",", "|")  # in priority order, for ties
# Replaces a multi-byte separator. As it occurs in no text, it also reads each line as one cell.
PLACEHOLDER_SEPARATOR = "\x1e"
SAMPLE_BYTES = 2**14
# A line of numbers, or of ids such as u12, separated by whitespace.
NUMERIC_IDS_LINE = re.compile(rb"\s*([A-Za-z_]*-?\d+([.,]\d+)?(\s+|$))+")
QUOTED = rb'("(?:[^"]|"")*+")'
QUOTED_VALUE = re.compile(rb"(?<![^\r\n\t ;,|])" + QUOTED + rb"(?![^\r\n\t;,|])")
UNCLOSED_VALUE = re.compile(rb'(?<=[\n\t;,|])"(?:[^"]|"")*+\Z')


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoting: Quoting = "double"

    @property
    def delimiter(self) -> str:
        """The one byte that separates values after `normalise`."""
        return self.separator if len(self.separator.encode()) == 1 else PLACEHOLDER_SEPARATOR

    def normalise(self, data: bytes) -> bytes:
        """Rewrite the text with one byte between values, as parsers need."""
        separator = self.separator.encode()
        if separator == b" ":  # any run of spaces and tabs
            data = data.replace(b"\t", b" ")
            if (
                any(extra_space in data for extra_space in (b"  ", b" \r", b" \n", b"\n "))
                or data[:1] == b" "
            ):
                return re.sub(QUOTED + rb"|(?<![^ \r\n]) +| +(?![^\r\n])", rb"\1", data)
            return data
        if self.delimiter != self.separator:
            return data.replace(separator, PLACEHOLDER_SEPARATOR.encode())
        has_space_before_quote = b" " in data and b'"' in data and separator + b' "' in data
        if has_space_before_quote and separator + b'"' not in data:
            return re.sub(QUOTED + rb'| +(?=")', rb"\1", data)
        return data

    def create_reader(self, text: str, strict: bool = False) -> Any:
        return csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL,
            escapechar="\\" if self.quoting == "backslash" else None,
            strict=strict,
        )

    def iter_rows(self, sample: bytes, strict: bool = False) -> Iterator[list[str] | None]:
        """Yield the trimmed cells of each row, or None for a row with invalid quoting."""
        reader = self.create_reader(self.normalise(sample).decode(), strict)
        while True:
            try:
                yield [cell.strip() for cell in next(reader)]
            except csv.Error:
                yield None
            except StopIteration:
                return


@dataclass(frozen=True)
class DialectFit:
    """How well a dialect parses a sample."""

    row_count: int  # of the rows that have the most common width
    width: int


def guess_dialect(data: bytes, spec: Format) -> tuple[Dialect, int]:
    """Guess the dialect, and how many values a row has."""
    sample = sample_lines(data, 0, extra_lines=spec.skip or 0)
    sample = b"".join(sample.splitlines(keepends=True)[spec.skip :])
    dialect = Dialect(spec.separator or _guess_separator(sample))
    width = _measure_fit(dialect, sample).width
    return replace(dialect, quoting=spec.quoting or _guess_quoting(data, dialect, width)), width


def sample_lines(data: bytes, start: int, extra_lines: int = 0) -> bytes:
    """Return complete lines from offset `start`: SAMPLE_BYTES of them, or 50 if they are long."""
    lines = data[start : start + 64 * SAMPLE_BYTES].splitlines(keepends=True)
    if start + 64 * SAMPLE_BYTES < len(data):
        lines.pop()
    minimum_lines = data[start : start + SAMPLE_BYTES].splitlines()
    return b"".join(lines[: max(len(minimum_lines), 50) + extra_lines])


def _measure_fit(dialect: Dialect, sample: bytes) -> DialectFit:
    widths = Counter(
        len(row) for row in dialect.iter_rows(sample) if row and any(row) and len(row) > 1
    )
    return DialectFit(
        *max(((row_count, width) for width, row_count in widths.items()), default=(0, 1))
    )


def _guess_separator(sample: bytes) -> str:
    """Choose the separator that gives the most rows of equal width."""
    hint = re.match(rb'"?sep=([!-~\t])', sample)
    if hint:  # Excel's separator hint
        return hint[1].decode()
    sample = _mask_multiline_values(sample)
    fits = {s: _measure_fit(Dialect(s), sample) for s in SEPARATORS if s.encode() in sample}
    separator = max(
        fits, key=lambda s: (fits[s].row_count, fits[s].width), default=PLACEHOLDER_SEPARATOR
    )
    best_fit = fits.get(separator, DialectFit(0, 1))
    # Spaces also occur inside values, so they need more evidence than other separators.
    lines = [line for line in sample.splitlines() if line.strip(b' \t,;|"')]
    space_fit = _measure_fit(Dialect(" "), sample)
    if separator == "\t":  # spaces may be separators too, if no value contains words
        fits_better = (space_fit.row_count, space_fit.width) > (best_fit.row_count, best_fit.width)
        if (
            fits_better
            and space_fit.width >= best_fit.width
            and all(map(NUMERIC_IDS_LINE.fullmatch, lines[1:]))
        ):
            return " "
    has_decimal_commas = (
        separator == ","
        and best_fit.width == 2 < space_fit.width
        and space_fit.row_count >= best_fit.row_count
    )
    is_single_column = space_fit.width == 2 and any(len(line.split()) == 1 for line in lines[:1])
    is_space_dominant = space_fit.row_count > max(2 * best_fit.row_count, len(lines) / 2)
    if (is_space_dominant and not is_single_column) or has_decimal_commas:
        return " "
    return separator if best_fit.row_count >= len(lines) / 5 else PLACEHOLDER_SEPARATOR


def _mask_multiline_values(sample: bytes) -> bytes:
    """Replace each quoted value that spans lines, so that its lines are not counted as rows."""

    def mask_value(value: re.Match[bytes]) -> bytes:
        """Replace a quoted value that has a line break with a one-line placeholder."""
        return b'"x"' if re.search(rb"[\r\n]", value[0]) else value[0]

    masked = QUOTED_VALUE.sub(mask_value, sample)
    # The sample may end inside such a value.
    return sample if masked == sample else UNCLOSED_VALUE.sub(b'"x"', masked)


def _guess_quoting(data: bytes, dialect: Dialect, width: int) -> Quoting:
    """Choose the quoting style with the fewest errors in a sample of `data`.

    The sample starts at the first quote or escaped quote, since the styles agree before it.
    """
    if dialect.separator == "::":
        return "none"
    quote_offset = data.find(b'"')
    if quote_offset < 0:
        return "double"
    if b"\\" in data:  # the search for one byte is many times faster than for two
        quote_offset = max(quote_offset, data.find(b'\\"'))
    sample = sample_lines(
        data, max(data.rfind(b"\n", 0, quote_offset), data.rfind(b"\r", 0, quote_offset)) + 1
    )

    def count_errors(quoting: Quoting) -> int:
        return sum(
            row is None
            or (any(row) and len(row) != width)
            or (quoting == "none" and any(re.fullmatch('".*"', cell) for cell in row))
            for row in replace(dialect, quoting=quoting).iter_rows(sample, strict=True)
        )

    return min(get_args(Quoting), key=count_errors)
