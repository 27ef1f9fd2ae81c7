"""A page's content, independent of format. Strings are plain text, which each renderer escapes."""

from collections.abc import Sequence
from dataclasses import dataclass

# Written into generated files, to distinguish them from files that must not be overwritten.
GENERATED_NOTICE = "Written by recarena, which will replace this file."


@dataclass(frozen=True)
class Column:
    heading: str
    numeric: bool = False
    sign: int = 0  # 1 if higher is better, -1 if lower is
    group: str = ""  # a heading shared with adjacent columns; LaTeX only


@dataclass(frozen=True)
class Cell:
    text: str
    sort_key: float = float("nan")  # the value that a numeric column is sorted by
    detail: str = ""  # secondary text, in a smaller font
    bold: bool = False
    colour: str = ""  # of the dot before the text
    link: str = ""
    underlined: bool = False
    superscript: str = ""  # LaTeX only


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]  # if fewer than the columns, the last cell spans the remainder
    group: str = ""  # the value that the table's filter buttons match
    shaded: bool = False
    muted: bool = False  # a row without a result, which stays last in every sort order
    details: Sequence[Block] = ()  # shown in a dialog when the row is clicked
    has_rule_above: bool = False  # LaTeX only


@dataclass(frozen=True)
class PageTable:
    columns: Sequence[Column]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    sortable: bool = False


@dataclass(frozen=True)
class RenderedFigure:
    name: str  # the stem of its file names
    title: str
    caption: str
    svg: bytes
    pdf: bytes


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]


@dataclass(frozen=True)
class DefinitionList:
    values: dict[str, str]


@dataclass(frozen=True)
class Code:
    text: str
    language: str


@dataclass(frozen=True)
class File:
    """A file written next to the page. The page links to it and shows its text for copying."""

    name: str
    title: str
    text: str


@dataclass(frozen=True)
class PairPicker:
    """A form that shows the significance test of any two models."""

    metrics: Sequence[str]
    models: Sequence[str]
    # Each is [metric index, model A's index, model B's index, difference, low, high, p, Holm's p].
    tests: Sequence[Sequence[float | None]]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    collapsed: bool = False


Block = (
    PageTable
    | RenderedFigure
    | Paragraph
    | Bullets
    | DefinitionList
    | Code
    | File
    | PairPicker
    | Section
)


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    verdict: str
    sections: Sequence[Section]
    version: str
    parent_title: str = ""  # the text of the link to the parent page, if there is one


def build_text_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], text_column_count: int
) -> PageTable:
    """Build a table whose first `text_column_count` columns hold text, and the rest numbers."""
    columns = [
        Column(heading, numeric=index >= text_column_count)
        for index, heading in enumerate(headings)
    ]
    return PageTable(columns, [Row([Cell(text) for text in row]) for row in rows])
