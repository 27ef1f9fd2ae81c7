"""Render a page as Markdown for a code host, with links to its figures' files."""

import re
from collections.abc import Iterable, Iterator

from recarena._utils.text import to_printable
from recarena.report.page import (
    GENERATED_NOTICE,
    Block,
    Bullets,
    Cell,
    Code,
    DefinitionList,
    File,
    Page,
    PageTable,
    Paragraph,
    RenderedFigure,
    Section,
    build_text_table,
)

MARKUP = re.compile(
    r"""[\\`*_\[\]<>|$&~\#]
    | :(?=\S) | (?<=www)\.      # autolinks and emoji shortcodes
    | @(?!\d+\b(?!\.\w))        # addresses and mentions, but not ndcg@10
    """,
    re.VERBOSE | re.IGNORECASE,
)
LIST_MARKER = re.compile(r"^(\d*)([-+]|[.)](?= ))")
ARROWS = {1: " \N{UPWARDS ARROW}", -1: " \N{DOWNWARDS ARROW}", 0: ""}


def render_markdown(page: Page) -> str:
    chunks = [
        f"<!-- {GENERATED_NOTICE} -->",
        f"# {escape(page.title)}",
        _escape_line(page.subtitle),
    ]
    if page.parent_title:
        chunks.append(f"[{escape(page.parent_title)}](../README.md)")
    if page.verdict:
        chunks.append(f"> {_escape_line(page.verdict)}")
    return "\n\n".join([*chunks, *_render_blocks(page.sections, 2)]) + "\n"


def escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", to_printable(text).strip())


def _escape_line(text: str) -> str:
    """Escape `text` for the start of a line, where it could also be parsed as a list marker."""
    return LIST_MARKER.sub(r"\1\\\2", escape(text))


def _render_blocks(blocks: Iterable[Block], level: int) -> Iterator[str]:
    """Yield the Markdown of each block, with headings at `level`. A `PairPicker` is skipped."""
    for block in blocks:
        match block:
            case Section(title, child_blocks):
                yield f"{'#' * level} {escape(title)}"
                yield from _render_blocks(child_blocks, level + 1)
            case Paragraph(text):
                yield _escape_line(text)
            case Bullets(lines):
                yield "\n".join(f"- {_escape_line(line)}" for line in lines)
            case DefinitionList(values):
                yield _render_table(
                    build_text_table(list(values), [list(values.values())], text_column_count=0)
                )
            case PageTable():
                yield _render_table(block)
                yield from _render_blocks([Bullets(block.notes)] if block.notes else [], level)
            case RenderedFigure(name, title, caption):
                yield f"![{escape(title)}](figures/{name}.svg)"
                yield f"**{escape(title)}.** {escape(caption)}"
            case File(name, title):
                yield f"{escape(title)}: [{name}]({name})"
            case Code(text, language):
                fence = "`" * max(
                    [3, *(len(backticks) + 1 for backticks in re.findall("`+", text))]
                )
                yield "\n".join([fence + language, *map(to_printable, text.split("\n")), fence])


def _render_table(table: PageTable) -> str:
    lines = [
        [escape(column.heading) + ARROWS[column.sign] for column in table.columns],
        ["--:" if column.numeric else ":--" for column in table.columns],
        *([_render_cell(cell) for cell in row.cells] for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _render_cell(cell: Cell) -> str:
    link = cell.link.replace("/index.html", "/README.md")  # a code host does not render HTML
    text = f"[{escape(cell.text)}]({link})" if link else escape(cell.text)
    text = f"**{text}**" if cell.bold else text
    return f"{text} <sub>{escape(cell.detail)}</sub>" if cell.detail else text
