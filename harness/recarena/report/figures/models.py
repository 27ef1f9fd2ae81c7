"""Select, label and mark the models in a figure."""

from collections.abc import Iterable
from string import ascii_letters

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from recarena.report.figures.chart import add_legend, create_figure
from recarena.report.figures.fonts import shorten_text
from recarena.report.styles import BLACK, FONT_SIZE, GREY, SMALL_FONT_SIZE
from recarena.report.view import LeaderboardView

MAX_MODELS = 40  # this many rows fill a page
MAX_DETAILED_MODELS = 16  # the limit for figures with a line, panel or bar for each model
ROW_HEIGHT = 12


class Models:
    """The models that a figure shows: the first `limit` of `rows`, which are leaderboard rows."""

    def __init__(self, view: LeaderboardView, rows: pd.DataFrame, limit: int = MAX_MODELS) -> None:
        self.rows = rows[:limit]
        libraries = set(self.rows["library"])
        self.styles = {name: style for name, style in view.styles.items() if name in libraries}
        self.colours = [self.styles[library].colour for library in self.rows["library"]]
        self.note = ""  # for the caption
        if len(rows) > limit:
            self.note = f" The first {limit} of {len(rows)} models are shown."
        ranks = self.rows["rank"].tolist()
        self.rank_labels = [  # models that share a rank get a letter suffix: 3a, 3b
            f"{rank}{ascii_letters[ranks[:index].count(rank)] if ranks.count(rank) > 1 else ''}"
            for index, rank in enumerate(ranks)
        ]

    def __len__(self) -> int:
        return len(self.rows)

    def labels(self, width: float = 135, size: float = FONT_SIZE) -> list[str]:
        """Shorten the names to `width` points, and prefix the rank to any that become identical."""
        labels = [shorten_text(name, width, size) for name in self.rows.index]
        pairs = zip(labels, self.rank_labels, strict=True)
        return [f"#{rank} {label}" if labels.count(label) > 1 else label for label, rank in pairs]

    def figure(self, height: float) -> Figure:
        """Create a figure with a legend of the libraries."""
        entries = [
            (
                Line2D([], [], **style.get_line_properties()),
                shorten_text(library, 100, SMALL_FONT_SIZE),
            )
            for library, style in self.styles.items()
        ]
        figure = create_figure(height)
        add_legend(figure, entries)
        return figure

    def plot(self, ax: Axes, x: ArrayLike, y: ArrayLike, hollow: bool = False) -> None:
        """Mark one point for each model, in its library's style."""
        points = np.column_stack([x, y])
        for library, style in self.styles.items():
            ax.plot(*points[self.rows["library"] == library].T, **style.get_line_properties(hollow))


def label_rows(ax: Axes, rows: np.ndarray, labels: Iterable[str], size: float = FONT_SIZE) -> None:
    """Label the y axis with `labels` at the coordinates `rows`, with row 0 at the top."""
    ax.set_yticks(rows, labels, color=BLACK, size=size)
    ax.set_ylim(rows[-1] + 0.6, -0.6)
    ax.grid(False, axis="y")
    ax.yaxis.set_label_coords(0, 0)  # else each draw measures the ticks to position an empty label


def label_right(
    ax: Axes, ys: Iterable[float], labels: Iterable[str], x: float = 1.02, color: str = GREY
) -> None:
    """Write `labels` right of the axes. `ys` are data coordinates; `x` is an axes fraction."""
    for y, label in zip(ys, labels, strict=True):
        text = ax.text(x, y, label, va="center_baseline", size=SMALL_FONT_SIZE, color=color)
        text.set_transform(ax.get_yaxis_transform())
