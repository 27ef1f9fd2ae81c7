"""Scatter plots of accuracy against time, and against the metrics beyond accuracy."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from matplotlib.cbook import pts_to_poststep
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from recarena.metrics.registry import BUILT_IN
from recarena.report.figures.chart import (
    Chart,
    add_legend,
    finalize_layout,
    format_axis_label,
    label_log_axis,
)
from recarena.report.figures.labels import label_points
from recarena.report.figures.models import MAX_DETAILED_MODELS, Models
from recarena.report.formatting import make_file_stem
from recarena.report.styles import SMALL_FONT_SIZE
from recarena.report.view import LeaderboardView
from recarena.results.manifest import MetricRecord

MIN_SECONDS = 0.001  # a logarithmic axis cannot show 0
MAX_NAMED_POINTS = 10  # with more models, points are labelled by rank
PARETO_CAPTION = (
    "Haloes mark the Pareto front: the models that no other beats on both axes, by point "
    "estimates. Any bars are 95% intervals."
)


def plot_time_tradeoff(view: LeaderboardView) -> Iterator[Chart]:
    metric = view.rank_by_metric
    timed_rows = view.having(metric.name, "seconds")
    models = Models(view, timed_rows)
    if len(models) < 2:
        return
    seconds = models.rows["seconds"].to_numpy().clip(MIN_SECONDS)
    label = "Seconds to fit and score, log scale (lower is better)"
    figure = _draw_scatter(models, metric, seconds, -1, label, log_scale=True)
    caption = f"{PARETO_CAPTION} Times leave out tuning, and vary with the machine and its load."
    if len(timed_rows) < len(view.having(metric.name)):
        caption += " Models whose outputs came from files have no times."
    yield Chart("time", f"{metric.name} against time", caption + models.note, figure)


def plot_beyond_accuracy(view: LeaderboardView) -> Iterator[Chart]:
    """Plot the first accuracy metric against each beyond-accuracy metric."""
    accuracy_metric = next((metric for metric in view.metrics if metric.accuracy), None)
    if not accuracy_metric:
        return
    # Of the metrics with one stem, such as coverage@5 and coverage@10, keep the first.
    metric_by_stem = {
        make_file_stem(metric): metric for metric in reversed(view.metrics) if not metric.accuracy
    }
    for stem, x_metric in reversed(metric_by_stem.items()):
        models = Models(view, view.having(accuracy_metric.name, x_metric.name))
        if len(models) < 2:
            continue
        x = models.rows[x_metric.name].to_numpy()
        x_label = format_axis_label(x_metric)
        figure = _draw_scatter(models, accuracy_metric, x, x_metric.sign, x_label)
        caption = f"{x_metric.name}: {x_metric.description} {PARETO_CAPTION}{models.note}"
        # The prefix keeps a custom metric from colliding with another figure's name.
        name = stem if stem in BUILT_IN else f"metric-{stem}"
        yield Chart(name, f"{accuracy_metric.name} against {x_metric.name}", caption, figure)


def find_pareto_front(scores: np.ndarray) -> np.ndarray:
    """Mask the rows that no other row dominates. Higher is better in every column."""
    candidates = scores[:, None]
    return ((candidates >= scores).all(axis=2) & (candidates > scores).any(axis=2)).sum(axis=0) == 0


def _draw_scatter(
    models: Models,
    metric: MetricRecord,
    x: np.ndarray,
    x_sign: int,
    x_label: str,
    log_scale: bool = False,
) -> Figure:
    """Plot `metric` against `x`, with the Pareto front. `x_sign` is 1 if a higher `x` is better."""
    y, low, high = models.rows[metric.columns].to_numpy(float).T
    figure = models.figure(min(170 + 5 * len(models), 280))
    ax = figure.add_subplot(
        xlabel=x_label, ylabel=format_axis_label(metric), xmargin=0.06, ymargin=0.06
    )
    points = np.column_stack([x, y])
    front = points[find_pareto_front(points * [x_sign, metric.sign])]
    front = front[np.argsort(-x_sign * front[:, 0], kind="stable")]
    ax.step(*front.T, "o--", where="post", c="#9aa2ac", lw=0.8, ms=12, mfc="#d5e3f0", mew=0)
    segments = [[start, end] for start, end in pairwise(np.transpose(pts_to_poststep(*front.T)))]
    if len(models) <= MAX_DETAILED_MODELS:
        ax.vlines(x, low, high, models.colours, lw=0.5)
        segments += np.column_stack([x, low, x, high]).reshape(-1, 2, 2).tolist()
    models.plot(ax, x, y)
    if log_scale:
        ax.set_xscale("log")
        label_log_axis(ax.xaxis, 12)
    labels = models.labels(110, SMALL_FONT_SIZE)
    if len(models) > MAX_NAMED_POINTS:
        styles = (
            models.styles[library].get_line_properties() for library in models.rows["library"]
        )
        legend_rows = zip(styles, models.rank_labels, labels, strict=True)
        add_legend(
            figure,
            [(Line2D([], [], **style), f"{rank}  {label}") for style, rank, label in legend_rows],
            below=True,
        )
        labels = models.rank_labels
    finalize_layout(figure)
    label_points(ax, points, labels, np.reshape(segments, (-1, 2)))
    return figure
