"""The critical-difference diagram of a study."""

from collections.abc import Iterator

import numpy as np

from recarena.report.figures.chart import Chart, create_figure
from recarena.report.figures.fonts import shorten_text
from recarena.report.figures.models import ROW_HEIGHT, label_right, label_rows
from recarena.report.mean_ranks import MeanRanks
from recarena.report.styles import BLACK, BLUE, FONT_SIZE, LIGHT_GREY, SMALL_FONT_SIZE


def plot_critical_difference(ranks: MeanRanks) -> Iterator[Chart]:
    critical_difference = ranks.critical_difference
    if critical_difference is None:
        return
    means = ranks.means.to_numpy()
    groups = ranks.groups
    rows = np.arange(len(means))
    # Above row 0: a bar for each group, then the scale bar of the critical difference.
    bar_ys = -1 - 0.45 * np.arange(len(groups) + 1)
    figure = create_figure(50 + ROW_HEIGHT * (len(rows) - bar_ys[-1]))
    ax = figure.add_subplot(xlabel="Mean rank (lower is better)")
    ax.vlines(means, bar_ys[-2] if groups else -1, rows, LIGHT_GREY)
    ax.plot(means, rows, "o", color=BLUE, markersize=4)
    for y, (first, last) in zip(bar_ys, groups, strict=False):
        ax.plot(means[[first, last]], [y, y], color=BLACK, lw=2, solid_capstyle="round")
    scale_bar_y = bar_ys[-1] - 0.4
    ax.plot(
        [1, 1 + critical_difference], [scale_bar_y, scale_bar_y], "|-", color=BLUE, markersize=4
    )
    ax.text(
        1,
        scale_bar_y - 0.35,
        f"Critical difference: {critical_difference:.2f}",
        size=SMALL_FONT_SIZE,
        color=BLUE,
    )
    label_rows(ax, rows, [shorten_text(name, 135, FONT_SIZE) for name in ranks.means.index])
    label_right(ax, rows, (f"{mean:.2f}" for mean in means))
    ax.set(
        ylim=(rows[-1] + 0.6, scale_bar_y - 1.2),
        xlim=(0.8, max(len(rows), 1 + critical_difference) + 0.2),
    )
    caption = (
        "A black bar joins models that are not shown to differ, by Friedman's test and then "
        "Nemenyi's, at the 5% level."
    )
    yield Chart("critical-difference", "Mean ranks over the data sets", caption, figure)
