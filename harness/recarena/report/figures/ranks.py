"""Dot plots with a row for each model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from recarena._utils.text import format_count
from recarena.report.figures.chart import Chart, format_axis_label
from recarena.report.figures.fonts import estimate_text_width, shorten_text
from recarena.report.figures.models import (
    MAX_DETAILED_MODELS,
    ROW_HEIGHT,
    Models,
    label_right,
    label_rows,
)
from recarena.report.formatting import format_score, make_file_stem
from recarena.report.styles import FONT_SIZE, GREY, LIGHT_BLUE, LIGHT_GREY, SMALL_FONT_SIZE
from recarena.report.view import LeaderboardView
from recarena.results.manifest import MetricRecord

MAX_PANELS = 5
SLICE_CAPTIONS = {
    "cases": "A test row is warm if every model saw its user and its item in training. ",
    "user activity": "Users are grouped by their number of training rows. ",
    "item popularity": "Test rows are grouped by their item's popularity in training. ",
}


def plot_ranking(view: LeaderboardView) -> Iterator[Chart]:
    metric = view.rank_by_metric
    models = Models(view, view.having(metric.name))
    if len(models) < 2:
        return
    rows = np.arange(len(models))
    is_tied = models.rows.index.isin(view.tied.index)
    figure, caption = _draw_intervals(models, metric, rows, shaded_rows=rows[is_tied])
    if is_tied.any():
        caption += " Shaded rows are the leader and the models not shown to differ from it."
    if len(view.get_comparisons(metric)):
        caption += " The tests are paired, so two models can differ though their intervals overlap."
    yield Chart("ranking", f"Ranking by {metric.name}", caption + models.note, figure)


def plot_implementations(view: LeaderboardView) -> Iterator[Chart]:
    """Compare implementations of each algorithm, by `rank_by` and by the first rating metric."""
    rating_metrics = [metric for metric in view.metrics if metric.of_ratings]
    algorithms = {model.name: model.algorithm for model in view.manifest.models if model.algorithm}
    for metric in dict.fromkeys([view.rank_by_metric, *rating_metrics[:1]]):
        ranked = view.having(metric.name)
        ranked = ranked.sort_values(metric.name, ascending=metric.sign < 0, kind="stable")
        groups = ranked.groupby(algorithms, sort=False)
        multi_library_groups = [group for _, group in groups if group["library"].nunique() > 1]
        if not multi_library_groups:
            continue
        models = Models(view, pd.concat(multi_library_groups))
        group_indices, algorithm_names = models.rows.index.map(algorithms).factorize()
        rows = np.arange(len(models)) + 1.25 * (group_indices + 1)  # leave space for headings
        heading_ys = rows[np.diff(group_indices, prepend=-1) > 0] - 1.25
        figure, caption = _draw_intervals(models, metric, rows, shaded_rows=heading_ys)
        for y, name in zip(heading_ys, algorithm_names, strict=True):
            coordinate_systems = ("figure fraction", "data")
            heading = figure.axes[0].annotate(
                shorten_text(name, 200), (0.01, y), xycoords=coordinate_systems
            )
            heading.set(va="center_baseline", color=GREY, in_layout=False)
        caption += (
            " Implementations of one algorithm differ in their defaults, their losses and their "
            "training data, so a gap does not mean a bug."
        )
        title = f"The same algorithm across libraries, by {metric.name}"
        yield Chart(f"libraries-{make_file_stem(metric)}", title, caption + models.note, figure)


def plot_slices(view: LeaderboardView) -> Iterator[Chart]:
    """Yield a figure for each dimension, with a panel for each of its largest slices."""
    for number, slice_table in enumerate(view.slice_tables, 1):
        models = Models(view, view.ranked.loc[slice_table.values.index], MAX_DETAILED_MODELS)
        values = slice_table.values.loc[models.rows.index].dropna(axis=1, how="all")
        user_counts = slice_table.user_counts[values.columns]
        panel_user_counts = user_counts[
            user_counts.rank(method="first", ascending=False) <= MAX_PANELS
        ]
        rows = np.arange(len(models))
        labels = models.labels(110)
        panel_width = (375 - max(map(estimate_text_width, labels))) / len(panel_user_counts) - 8
        figure = models.figure(55 + ROW_HEIGHT * len(models))
        axes = figure.subplots(1, len(panel_user_counts), sharex=True, squeeze=False)[0]
        for ax, (name, user_count) in zip(axes, panel_user_counts.items(), strict=True):
            lines = (
                shorten_text(text, panel_width, SMALL_FONT_SIZE)
                for text in (name, format_count(user_count, "user"))
            )
            ax.set_title("\n".join(lines), size=SMALL_FONT_SIZE)
            ax.set(yticks=[], ylim=(rows[-1] + 0.6, -0.6), xmargin=0.1)
            ax.hlines(rows, 0, 1, LIGHT_GREY, lw=0.5, transform=ax.get_yaxis_transform())
            models.plot(ax, values[name], rows)
        label_rows(axes[0], rows, labels)
        figure.supxlabel(format_axis_label(slice_table.metric), size=FONT_SIZE)
        caption = SLICE_CAPTIONS.get(slice_table.name, "") + (
            "The panels share one scale. Slices have no intervals, and one with few users is noisy."
        )
        if len(panel_user_counts) < len(user_counts):
            caption += (
                f" The {len(panel_user_counts)} largest of {len(user_counts)} slices are shown."
            )
        yield Chart(f"slices-{number}", slice_table.title, caption + models.note, figure)


def _draw_intervals(
    models: Models, metric: MetricRecord, rows: np.ndarray, shaded_rows: np.ndarray
) -> tuple[Figure, str]:
    """Plot each model's value and interval in its row. Return the figure and its caption."""
    values, low, high = models.rows[metric.columns].to_numpy(float).T
    figure = models.figure(30 + ROW_HEIGHT * (rows[-1] + 1))
    ax = figure.add_subplot(xlabel=format_axis_label(metric))
    for y in shaded_rows:  # across the whole figure, behind the names too
        ax.axhspan(y - 0.5, y + 0.5, -2, 2, fc=LIGHT_BLUE, zorder=0, clip_on=False, in_layout=False)
    ax.hlines(rows, low, high, models.colours)
    models.plot(ax, values, rows)
    label_rows(ax, rows, models.labels())
    label_right(ax, rows, map(format_score, values))
    interval_clause = ", with its 95% interval" if np.isfinite(low).any() else ""
    return figure, f"Each model's {metric.name} on the test rows{interval_clause}."
