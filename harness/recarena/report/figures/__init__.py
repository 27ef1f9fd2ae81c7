"""A report's figures. To add one, write a function from the view to `Chart`s, and list it here."""

from collections.abc import Iterable

import matplotlib.style

from recarena.report.figures import calibration, data, grids, matrices, ranks, tradeoffs, tuning
from recarena.report.figures.chart import Chart
from recarena.report.page import RenderedFigure
from recarena.report.styles import RC_PARAMS
from recarena.report.view import LeaderboardView

MODEL_FIGURES = (
    ranks.plot_ranking,
    tradeoffs.plot_time_tradeoff,
    matrices.plot_significance,
    calibration.plot_calibration,
    grids.plot_grids,
    tuning.plot_tuning_gains,
    tuning.plot_search_progress,
    tuning.plot_learning_curves,
    ranks.plot_slices,
    tradeoffs.plot_beyond_accuracy,
    matrices.plot_overlap,
    ranks.plot_implementations,
    matrices.plot_model_tables,
)
DATA_FIGURES = (data.plot_distributions,)


def render_figures(view: LeaderboardView) -> list[list[RenderedFigure]]:
    """Render the figures of `MODEL_FIGURES` and of `DATA_FIGURES`, as two lists."""
    return [
        render_charts(chart for draw_charts in chart_functions for chart in draw_charts(view))
        for chart_functions in (MODEL_FIGURES, DATA_FIGURES)
    ]


def render_charts(charts: Iterable[Chart]) -> list[RenderedFigure]:
    """Render `charts` with `RC_PARAMS`. Pass a generator, so that they are drawn with it too."""
    with matplotlib.style.context(["default", RC_PARAMS]):
        return [chart.render() for chart in charts]
