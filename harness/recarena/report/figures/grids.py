"""A metric against a numeric parameter of a `grid`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recarena.report.figures.chart import Chart, add_legend, create_figure, format_axis_label
from recarena.report.figures.fonts import shorten_text
from recarena.report.formatting import split_grid_name
from recarena.report.styles import SMALL_FONT_SIZE, iter_line_styles
from recarena.report.view import LeaderboardView

MAX_LINES = 12
MIN_LOG_SCALE_RATIO = 8  # values that span this factor get a logarithmic axis


def plot_grids(view: LeaderboardView) -> Iterator[Chart]:
    metric = view.rank_by_metric
    for number, (parameter, points) in enumerate(_parse_grid_points(view).groupby("parameter"), 1):
        lines = [line for line in points.groupby("line", sort=False) if len(line[1]) > 1]
        if not lines:
            continue
        figure = create_figure(190)
        legend_entries = []
        ax = figure.add_subplot(xlabel=parameter, ylabel=format_axis_label(metric))
        for (label, line_points), style in zip(lines[:MAX_LINES], iter_line_styles(), strict=False):
            line_points = line_points.sort_values("x")
            values, low, high = (
                view.ranked.loc[line_points["model"], metric.columns].to_numpy(float).T
            )
            (line,) = ax.plot(line_points["x"], values, **style)
            ax.fill_between(
                line_points["x"], low, high, color=style["color"], alpha=0.12, linewidth=0
            )
            legend_entries.append((line, shorten_text(label, 170, SMALL_FONT_SIZE)))
        x_values = np.unique(points["x"])
        if x_values[0] > 0 and x_values[-1] >= MIN_LOG_SCALE_RATIO * x_values[0]:
            ax.set_xscale("log")
        ax.set_xticks(x_values, [f"{x:g}" for x in x_values])
        ax.minorticks_off()
        add_legend(figure, legend_entries)
        caption = (
            "On the test rows, with 95% intervals. This shows how much the value matters; to "
            "choose one, tune it."
        )
        if len(lines) > MAX_LINES:
            caption += f" The first {MAX_LINES} of {len(lines)} lines are shown."
        yield Chart(f"grid-{number}", f"{metric.name} by {parameter}", caption, figure)


def _parse_grid_points(view: LeaderboardView) -> pd.DataFrame:
    """Parse a point from each numeric setting in a model's name. The others name its line."""
    points = []
    for row_name in view.having(view.rank_by_metric.name).index:
        model, settings = split_grid_name(row_name)
        for setting in settings:
            name, _, text = setting.partition("=")
            line = ", ".join(
                [model, *(other_setting for other_setting in settings if other_setting != setting)]
            )
            points.append((row_name, name, pd.to_numeric(text, errors="coerce"), line))
    frame = pd.DataFrame(points, columns=["model", "parameter", "x", "line"])
    return frame[np.isfinite(frame["x"].astype(float))]
