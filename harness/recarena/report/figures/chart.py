"""Create, lay out and save a matplotlib figure. Lengths are in points."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from recarena.report.figures import fonts
from recarena.report.page import RenderedFigure
from recarena.report.styles import SMALL_FONT_SIZE
from recarena.results.manifest import MetricRecord

FIGURE_WIDTH = 396  # 5.5 inches, the text width of many papers


@dataclass(frozen=True)
class Chart:
    """A matplotlib figure with its name, title and caption, before rendering."""

    name: str  # the stem of its file names
    title: str
    caption: str
    figure: Figure

    def render(self) -> RenderedFigure:
        """Save the figure as SVG and PDF, without timestamps so that the bytes are reproducible."""
        text = finalize_layout(self.figure)
        caption = self.caption
        if "[U+" in text:
            caption += " Characters that no installed font has are written as code points."
        # A fallback font may not be TrueType, and an SVG viewer may lack it, so use outlines.
        pdf_type, svg_type = (3, "path") if fonts.find_fallback_families(text) else (42, "none")
        svg = io.BytesIO()
        pdf = io.BytesIO()
        with mpl.rc_context({"pdf.fonttype": pdf_type, "svg.fonttype": svg_type}):
            self.figure.savefig(svg, format="svg", metadata={"Date": None})
            self.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return RenderedFigure(self.name, self.title, caption, svg.getvalue(), pdf.getvalue())


def create_figure(height: float) -> Figure:
    return Figure((FIGURE_WIDTH / 72, height / 72), dpi=72, layout="constrained")


def finalize_layout(figure: Figure) -> str:
    """Assign fonts to all text, freeze the layout, and return the concatenated text."""
    text_artists = figure.findobj(Text)
    for artist in text_artists:
        artist.set_text("\n".join(map(fonts.replace_missing_glyphs, artist.get_text().split("\n"))))
    all_text = "".join(artist.get_text() for artist in text_artists)
    families = ["sans-serif", *fonts.find_fallback_families(all_text)]
    font_file = fonts.build_subset_font() if set(all_text) <= set(fonts.COMMON_CHARACTERS) else None
    for artist in text_artists:
        artist.set_fontfamily(families)
        artist.get_fontproperties().set_file(font_file)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)  # otherwise each save repeats the layout
        for ax in figure.findobj(Axes):
            _hide_overlapping_ticks(ax)
    return all_text


def add_legend(figure: Figure, entries: Sequence[tuple[Artist, str]], below: bool = False) -> None:
    """Add a legend outside the axes, in as many columns as fit, and make the figure taller."""
    handles, labels = zip(*entries, strict=True)
    widths = [fonts.estimate_text_width(label, SMALL_FONT_SIZE) + 17 for label in labels]
    column_count = len(widths) if sum(widths) < FIGURE_WIDTH else int(FIGURE_WIDTH / max(widths))
    location: Any = "outside lower center" if below else "outside upper center"
    figure.legend(handles, labels, loc=location, ncols=column_count)
    legend_height = 8 + 9 * math.ceil(len(widths) / column_count)
    figure.set_figheight(figure.get_figheight() + legend_height / 72)


def format_axis_label(metric: MetricRecord, qualifier: str = "") -> str:
    direction = "higher" if metric.sign > 0 else "lower"
    return f"{fonts.shorten_text(metric.name, 80)}{qualifier} ({direction} is better)"


def label_log_axis(axis: Axis, max_ticks: int) -> None:
    """Tick a logarithmic axis with plain numbers, such as 0.02 and 10k."""
    low, high = axis.get_view_interval()
    multiples = (1, 2, 5) if 3 * math.log10(high / low) < max_ticks else (1,)
    axis.set_major_locator(LogLocator(subs=multiples, numticks=max_ticks))
    axis.set_major_formatter(lambda x, _: f"{x:g}" if x < 1000 else EngFormatter(sep="")(x))
    axis.set_minor_locator(NullLocator())


def _hide_overlapping_ticks(ax: Axes) -> None:
    """Hide x labels that would overlap: matplotlib spaces ticks without measuring their labels."""
    low, high = ax.get_xlim()
    labels = [label for label in ax.get_xticklabels() if low <= label.get_position()[0] <= high]
    boxes = [label.get_window_extent() for label in labels if not label.get_rotation()]
    step = 1
    while not all(left.x1 + 3 < right.x0 for left, right in pairwise(boxes[::step])):
        step += 1
    for index, label in enumerate(labels):
        label.set_visible(index % step == 0)
