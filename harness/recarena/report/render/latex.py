"""Render text and booktabs tables for pdfLaTeX, XeLaTeX and LuaLaTeX."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from recarena._utils.files import to_safe_file_name
from recarena._utils.text import to_printable
from recarena.report.page import GENERATED_NOTICE, Cell, Column, PageTable, Row

ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "\N{EN DASH}": "--",
    "\N{MINUS SIGN}": "$-$",
    "\N{DAGGER}": r"$^\dagger$",
}
# The characters that every engine typesets without a package: ASCII, and TeX's accented letters.
PORTABLE_CHARACTER = re.compile("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿĆćČčĚěĞğİŁłŃńŐőŒœŘřŚśŞşŠšŰűŹźŻżŽž]")
LIGATURE = re.compile(r"([-',])(?=\1)")
PREAMBLE = rf"""% {GENERATED_NOTICE}
% A character that the font lacks is set as its code point.
\providecommand\recarenachar[2]{{%
  \ifdefined\Umathchar\iffontchar\font"#2 #1\else[U+#2]\allowbreak\fi\else[U+#2]\allowbreak\fi}}"""
# Widths in points, for 8 pt text in a 10 pt article. Larger classes scale proportionally.
LINE_WIDTH = 345
MAX_NAME_WIDTH = 125
PADDING = 2.5
SUPERSCRIPT_WIDTH = 4.2
CHARACTER_WIDTHS = {
    **dict.fromkeys(" .,:;()[]fijlrtI-", 2.9),
    **dict.fromkeys("mw@%+\N{MINUS SIGN}", 6.8),
}
LINES_PER_PAGE = 42


def render_table(table: PageTable, label_key: str) -> str:
    """Render `table` with its notes as the caption, in several floats if it is too large."""
    name_width = min(
        max(_estimate_width(row.cells[0].text) for row in [*table.rows, _build_heading_row(table)]),
        MAX_NAME_WIDTH,
    )
    floats: list[list[str]] = []
    used_lines = LINES_PER_PAGE  # so that the first tabular starts a float
    for column_indices in _split_columns_evenly(table, LINE_WIDTH - name_width):
        for rows in _paginate_rows(table.rows):
            line_count = 3 + sum(map(_count_name_lines, rows))
            if used_lines + line_count > LINES_PER_PAGE + 3:
                floats.append([])
                used_lines = 0
            floats[-1].append(_render_tabular(table, column_indices, rows))
            used_lines += line_count
    captions = [rf"\caption{{{escape(' '.join(table.notes))}}}\label{{{label_key}}}"]
    captions += [rf"\caption{{Table~\ref{{{label_key}}}, continued.}}"] * (len(floats) - 1)
    lines = [PREAMBLE, r"% Needs \usepackage{booktabs}."]
    for caption, tabulars in zip(captions, floats, strict=False):
        lines += [r"\begin{table}[htbp]", r"\centering", caption, r"\smallskip\footnotesize"]
        lines += [rf"\setlength\tabcolsep{{{PADDING}pt}}", "\n\\par\\medskip\n".join(tabulars)]
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def make_label_key(name: str) -> str:
    """Turn a name into the key of a `\\label`."""
    return "-".join(re.findall("[A-Za-z0-9]+", to_safe_file_name(name)))


def escape(text: str) -> str:
    """Escape special characters, and insert {} to prevent ligatures such as --."""
    pieces = LIGATURE.sub("\\1\0", to_printable(text)).split("\0")
    return "{}".join("".join(map(_escape_character, piece)) for piece in pieces)


def _escape_character(character: str) -> str:
    if character in ESCAPES:
        return ESCAPES[character]
    return (
        character
        if PORTABLE_CHARACTER.match(character)
        else rf"\recarenachar{{{character}}}{{{ord(character):04X}}}"
    )


def _build_heading_row(table: PageTable) -> Row:
    return Row([Cell(column.heading) for column in table.columns])


def _estimate_width(text: str) -> float:
    return sum(map(_estimate_character_width, text))


def _estimate_character_width(character: str) -> float:
    if character in ESCAPES or PORTABLE_CHARACTER.match(character):
        return CHARACTER_WIDTHS.get(character, 6.3 if character.isupper() else 4.3)
    return 38  # the width of a code point such as [U+63A8]


def _count_name_lines(row: Row) -> int:
    """Count the lines that the row's first cell takes when wrapped to `MAX_NAME_WIDTH`."""
    line_count = 0
    used_width = math.inf
    for width in map(_estimate_width, _split_at_break_points(row.cells[0].text)):
        if used_width + width > MAX_NAME_WIDTH:
            line_count += math.ceil(width / MAX_NAME_WIDTH)
            used_width = 0
        used_width += width
    return max(line_count, 1)


def _split_at_break_points(text: str) -> list[str]:
    """Split `text` after each [ or comma, and at least every 20 characters."""
    return re.findall(r"[^\[,]{1,20}[\[,]?|.", to_printable(text))


def _split_columns_evenly(table: PageTable, available_width: float) -> list[list[int]]:
    """Split into the fewest chunks, at the narrowest width that allows it, to even their sizes."""
    candidate_splits = (
        [*_split_columns(table, available_width * fraction)] for fraction in (0.55, 0.7, 0.85, 1)
    )
    return min(candidate_splits, key=len)


def _split_columns(table: PageTable, available_width: float) -> Iterator[list[int]]:
    """Split the indices of the columns after the first into chunks that fit `available_width`.

    The columns of a group stay in one chunk, unless the group alone is too wide.
    """
    chunk: list[int] = []
    used_width = 0.0
    column_indices = range(1, len(table.columns))
    for group, group_indices in groupby(column_indices, lambda index: table.columns[index].group):
        widths = {index: _estimate_column_width(table, index) for index in group_indices}
        heading_width = min(_estimate_width(group), MAX_NAME_WIDTH) + 2 * PADDING
        heading_excess = max(heading_width - sum(widths.values()), 0)
        if group and sum(widths.values()) + heading_excess <= available_width:
            indivisible_units = [widths]
        else:
            indivisible_units = [{index: width} for index, width in widths.items()]
        for unit_widths in indivisible_units:
            required_width = sum(unit_widths.values()) + heading_excess
            if chunk and used_width + required_width > available_width:
                yield chunk
                chunk = []
                used_width = 0
            chunk.extend(unit_widths)
            used_width += required_width
    yield chunk


def _estimate_column_width(table: PageTable, column_index: int) -> float:
    column = table.columns[column_index]
    superscript_width = SUPERSCRIPT_WIDTH if _has_superscripts(table, column_index) else 0
    arrow_width = 5 if column.sign < 0 else 0
    cell_widths = (
        _estimate_width(row.cells[column_index].text) + superscript_width for row in table.rows
    )
    heading_widths = (_estimate_width(word) + arrow_width for word in column.heading.split())
    return 2 * PADDING + 1.02 * max([*cell_widths, *heading_widths])


def _paginate_rows(rows: Sequence[Row]) -> list[Sequence[Row]]:
    """Split `rows` into pages of `LINES_PER_PAGE` lines."""
    page_indices = [
        (line_count - 1) // LINES_PER_PAGE
        for line_count in accumulate(map(_count_name_lines, rows))
    ]
    pages = groupby(zip(page_indices, rows, strict=True), lambda pair: pair[0])
    return [[row for _, row in page] for _, page in pages] or [rows]


def _has_superscripts(table: PageTable, column_index: int) -> bool:
    return any(row.cells[column_index].superscript for row in table.rows)


def _render_tabular(table: PageTable, column_indices: Sequence[int], rows: Sequence[Row]) -> str:
    """Render the first column and the columns at `column_indices`, for `rows` only."""
    columns = [table.columns[index] for index in column_indices]
    lines = [rf"\begin{{tabular}}{{@{{}}l{'r' * len(columns)}@{{}}}}", r"\toprule"]
    if any(column.group for column in columns):
        lines += _render_group_headings(columns)
    headings = [escape(table.columns[0].heading), *map(_render_heading, columns)]
    lines += [" & ".join(headings) + r" \\", r"\midrule"]
    has_superscripts = {index: _has_superscripts(table, index) for index in column_indices}
    for row_index, row in enumerate(rows):
        if row.has_rule_above and row_index > 0:
            lines.append(r"\midrule")
        cells = [
            _render_name(row.cells[0].text),
            *(_render_cell(row.cells[index], has_superscripts[index]) for index in column_indices),
        ]
        # Without the braces, a leading [ or * would be parsed as an argument of the previous line.
        lines.append("{}" + " & ".join(cells) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _render_group_headings(columns: Sequence[Column]) -> list[str]:
    """Render the line of group headings that span `columns`, and the line of rules under it."""
    headings = [""]
    rules = []
    first_column = 2  # LaTeX counts from 1, and column 1 holds the names
    for group, group_columns in groupby(columns, lambda column: column.group):
        span = len(list(group_columns))
        headings.append(rf"\multicolumn{{{span}}}{{c}}{{{_render_name(group)}}}")
        if group:
            rules.append(rf"\cmidrule(l){{{first_column}-{first_column + span - 1}}}")
        first_column += span
    return [" & ".join(headings) + r" \\", "".join(rules)]


def _render_name(text: str) -> str:
    """Escape `text`, and wrap it in a paragraph box if it is wider than `MAX_NAME_WIDTH`."""
    if _estimate_width(text) <= MAX_NAME_WIDTH:
        return escape(text)
    breakable_text = r"\allowbreak{}".join(map(escape, _split_at_break_points(text)))
    return rf"\parbox[t]{{{MAX_NAME_WIDTH}pt}}{{\raggedright {breakable_text}\strut}}"


def _render_heading(column: Column) -> str:
    """Render a heading with one word on each line, and an arrow if lower is better."""
    words = [*map(escape, column.heading.split())]
    if column.sign < 0:
        words[-1] += r"$\downarrow$"
    multiline_text = r"\\{}".join(words)
    return rf"\shortstack[r]{{{multiline_text}}}" if words[1:] else multiline_text


def _render_cell(cell: Cell, reserve_superscript: bool) -> str:
    """Render `cell`. `reserve_superscript` adds a fixed-width box, to keep the column aligned."""
    text = escape(cell.text)
    # Use the non-extended bold series: the default is wider, and would misalign the digits.
    text = rf"{{\fontseries{{b}}\selectfont {text}}}" if cell.bold else text
    text = rf"\underline{{{text}}}" if cell.underlined else text
    if not reserve_superscript:
        return text
    superscript = r"$^*$" if cell.superscript == "*" else escape(cell.superscript)
    return text + rf"\makebox[{SUPERSCRIPT_WIDTH}pt][l]{{{superscript}}}"
