"""Predicted probabilities against observed click rates."""

from collections.abc import Iterator

from recarena.report.figures.chart import Chart, add_legend, create_figure
from recarena.report.figures.models import Models
from recarena.report.styles import GREY, SMALL_FONT_SIZE, iter_line_styles
from recarena.report.view import LeaderboardView

MAX_LINES = 8


def plot_calibration(view: LeaderboardView) -> Iterator[Chart]:
    bins = view.results.calibration
    models = Models(view, view.ranked[view.ranked.index.isin(bins["model"])], MAX_LINES)
    if not models:
        return
    figure = create_figure(240)
    legend_entries = []
    ax = figure.add_subplot(xlabel="Mean predicted probability", ylabel="Click rate")
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.6, linestyle="--")
    labels = models.labels(120, SMALL_FONT_SIZE)
    styles = iter_line_styles()
    for name, label, style in zip(models.rows.index, labels, styles, strict=False):
        model_bins = bins[bins["model"] == name]
        (line,) = ax.plot(model_bins["predicted"], model_bins["observed"], **style)
        legend_entries.append((line, label))
    add_legend(figure, legend_entries)
    caption = (
        "Each point is a tenth of the first fold's test rows, by their prediction. A model whose "
        "probabilities are right lies on the dashed line."
    )
    yield Chart("calibration", "Calibration", caption + models.note, figure)
