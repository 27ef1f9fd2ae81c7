"""Render a page as one self-contained HTML file."""

import hashlib
from base64 import b64encode
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from recarena._utils.text import to_printable
from recarena.report.formatting import split_grid_name
from recarena.report.page import GENERATED_NOTICE, Page, PageTable

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"


def render_html(page: Page) -> str:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # The exact type check skips `Markup`, the str subclass of values marked as safe.
        finalize=lambda value: to_printable(value) if type(value) is str else value,
    )
    environment.filters.update(
        quote_svg=_quote_svg,
        get_type_name=lambda block: type(block).__name__,
        get_group_colours=_get_group_colours,
        split_grid_name=split_grid_name,
    )
    style = (TEMPLATE_DIRECTORY / "page.css").read_text("utf-8")
    script = (TEMPLATE_DIRECTORY / "page.js").read_text("utf-8")
    return environment.get_template("page.html").render(
        page=page,
        generated_notice=GENERATED_NOTICE,
        style=style,
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _quote_svg(svg: bytes) -> str:
    """Percent-encode for an attribute in single quotes, which is shorter than base64."""
    return quote(svg, safe=' <>="/:;,()')


def _get_group_colours(table: PageTable) -> dict[str, str]:
    """Map each group of rows to its colour."""
    colours = {row.group: cell.colour for row in table.rows for cell in row.cells if cell.colour}
    return dict(sorted(colours.items()))
