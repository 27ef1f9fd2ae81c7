"""Heat maps: of pairs of models, and of the tables that models provide."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from recarena.report.figures.chart import Chart, add_legend, create_figure
from recarena.report.figures.fonts import estimate_text_width, shorten_text
from recarena.report.figures.models import MAX_MODELS, Models, label_rows
from recarena.report.styles import BLACK, BLUE, GREY, SMALL_FONT_SIZE
from recarena.report.view import LeaderboardView

MAX_TABLES = 4
MIN_COLUMNS = 14  # a narrower matrix is padded, so that its cells stay small
SIGNIFICANCE_LEGEND = {"#f0d9a8": "not shown to differ", BLUE: "the column's model is better"}
# Matplotlib rasterises a colour bar of 50 colours or more.
SEQUENTIAL_COLORMAP = LinearSegmentedColormap.from_list("sequential", ["#f3f6f9", BLUE], N=49)
DIVERGING_COLORMAP = LinearSegmentedColormap.from_list(
    "diverging", ["#9c5a1a", "#f7f7f7", BLUE], N=49
)


def plot_significance(view: LeaderboardView) -> Iterator[Chart]:
    metric = view.rank_by_metric
    models = Models(view, view.having(metric.name))
    matrix = _build_lower_triangle(models, view.get_comparisons(metric), "significant")
    if np.isfinite(matrix).sum() < 2:
        return
    figure = _draw_pair_matrix(models, matrix, cmap=ListedColormap(list(SIGNIFICANCE_LEGEND)))
    add_legend(
        figure,
        [(Patch(fc=colour), label) for colour, label in SIGNIFICANCE_LEGEND.items()][::-1],
        below=True,
    )
    caption = (
        f"Paired tests of {metric.name} at the 5% level, after Holm's correction over all pairs. "
        "Models are numbered by rank."
    )
    yield Chart(
        "significance",
        "Pairwise significance",
        f"{caption}{models.note} {view.inference_caveat}".strip(),
        figure,
    )


def plot_overlap(view: LeaderboardView) -> Iterator[Chart]:
    pairs = view.results.overlap.dropna()
    ranked = view.ranked
    models = Models(view, ranked[ranked.index.isin([*pairs["model_a"], *pairs["model_b"]])])
    matrix = _build_lower_triangle(models, pairs, "overlap")
    if np.isfinite(matrix).sum() < 2:
        return
    label = "Fraction of items in common (neither way is better)"
    figure = _draw_pair_matrix(models, matrix, label, cmap=SEQUENTIAL_COLORMAP)
    caption = (
        f"How much two models' top-{pairs['k'].iloc[0]} lists have in common, for a sample of the "
        "first fold's users. Models are numbered by rank."
    )
    yield Chart("overlap", "Overlap of the top-k lists", caption + models.note, figure)


def plot_model_tables(view: LeaderboardView) -> Iterator[Chart]:
    cells = view.results.tables
    tables = cells[np.isfinite(cells["value"])].groupby(["model", "table"], sort=False)
    for number, ((model, title), rows) in enumerate(islice(tables, MAX_TABLES), 1):
        full_table = rows.groupby(["row", "column"])["value"].first().unstack()
        table = full_table.loc[
            rows["row"].unique()[:MAX_MODELS], rows["column"].unique()[:MAX_MODELS]
        ]
        row_labels, column_labels = (
            [shorten_text(name, 90, SMALL_FONT_SIZE) for name in names] for names in table.axes
        )
        high = table.abs().max(axis=None) or 1.0
        cmap, low = (
            (DIVERGING_COLORMAP, -high) if table.min(axis=None) < 0 else (SEQUENTIAL_COLORMAP, 0)
        )
        label = "Value (neither way is better)"
        figure, _ = _draw_heat_map(
            table.to_numpy(), row_labels, column_labels, label, cmap=cmap, vmin=low, vmax=high
        )
        caption = f"What {model} learnt on the first fold."
        if table.shape != full_table.shape:
            caption += f" At most {MAX_MODELS} rows and columns are shown; tables.csv has them all."
        if number == MAX_TABLES < len(tables):
            caption += f" The other {len(tables) - MAX_TABLES} such tables are in tables.csv."
        yield Chart(f"table-{number}", f"{model}: {title}", caption, figure)


def _build_lower_triangle(models: Models, pairs: pd.DataFrame, column: str) -> np.ndarray:
    """Arrange `pairs[column]` below the diagonal of a models x models matrix, NaN elsewhere."""
    index_a, index_b = (
        models.rows.index.get_indexer(pairs[model_column])
        for model_column in ("model_a", "model_b")
    )
    matrix = np.full((len(models),) * 2, np.nan)
    is_shown = (index_a >= 0) & (index_b >= 0) & (index_a != index_b)
    row_indices = np.maximum(index_a, index_b)[is_shown]
    column_indices = np.minimum(index_a, index_b)[is_shown]
    matrix[row_indices, column_indices] = pairs[column][is_shown]
    return matrix


def _draw_pair_matrix(
    models: Models, matrix: np.ndarray, colorbar_label: str = "", **pcolor_options: Any
) -> Figure:
    """Draw a lower triangle, with each model's marker on its left and rank on the diagonal."""
    labels = models.labels(115, SMALL_FONT_SIZE)
    figure, ax = _draw_heat_map(
        matrix, labels, [], colorbar_label, vmin=0, vmax=1, **pcolor_options
    )
    margin = max(len(models), MIN_COLUMNS) / 24
    models.plot(ax, np.full(len(models), -0.5 - margin / 2), range(len(models)))
    ax.set_xlim(left=-0.5 - margin)
    for index, rank in enumerate(models.rank_labels):
        ax.text(index - 0.35, index, rank, va="center_baseline", size=SMALL_FONT_SIZE, c=GREY)
    return figure


def _draw_heat_map(
    matrix: np.ndarray,
    row_labels: list[str],
    column_labels: list[str],
    colorbar_label: str,
    **pcolor_options: Any,
) -> tuple[Figure, Axes]:
    """Draw `matrix` with row and column labels, and a colour bar if `colorbar_label` is set."""
    row_count, column_count = matrix.shape
    height = row_count * np.clip(290 / column_count, 8.5, 14)
    margin = max(
        (estimate_text_width(label, SMALL_FONT_SIZE) for label in column_labels), default=0
    )
    figure = create_figure(height + margin + (50 if colorbar_label else 10))
    ax = figure.add_subplot(xlim=(-0.5, max(column_count, MIN_COLUMNS) - 0.5), frame_on=False)
    edges = (np.arange(size + 1) - 0.5 for size in (column_count, row_count))
    mesh = ax.pcolor(*edges, matrix, ec="white", lw=0.8, clip_on=False, **pcolor_options)
    ax.tick_params("x", labeltop=True, labelbottom=False)
    ax.grid(False)
    ax.set_xticks(range(len(column_labels)), column_labels, rotation=90, color=BLACK)
    label_rows(ax, np.arange(row_count), row_labels, SMALL_FONT_SIZE)
    if colorbar_label:
        corner = ScaledTranslation(0, 0, ax.transAxes)  # type: ignore[arg-type]
        inch_transform = figure.dpi_scale_trans + corner
        colorbar_axes = ax.inset_axes(
            (0, -0.2, 2.8, 0.085), transform=inch_transform, frame_on=False
        )
        figure.colorbar(mesh, colorbar_axes, orientation="horizontal").set_label(
            colorbar_label, size=SMALL_FONT_SIZE
        )
    return figure, ax
