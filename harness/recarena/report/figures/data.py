"""The distribution of ratings, and the long tails of items and users."""

from collections.abc import Iterator

import numpy as np

from recarena.report.figures.chart import Chart, create_figure, label_log_axis
from recarena.report.styles import BLUE
from recarena.report.view import LeaderboardView


def plot_distributions(view: LeaderboardView) -> Iterator[Chart]:
    data = view.manifest.data
    ratings = sorted(pair for pair in dict(data.rating_counts).items() if np.isfinite(pair[0]))
    curves = {"item": data.item_popularity, "user": data.user_activity}
    tails = {}
    for entity, points in curves.items():
        positive_points = [point for point in points if min(point) > 0]  # for logarithmic axes
        if positive_points:
            tails[entity] = positive_points
    has_ratings = len(ratings) > 1 and not data.clicks
    rating_panel_count = 1 if has_ratings else 0
    panel_count = rating_panel_count + len(tails)
    if not panel_count:
        return
    figure = create_figure(145)
    axes = figure.subplots(1, panel_count, squeeze=False)[0]
    if has_ratings:
        levels, counts = np.array(ratings).T
        width = 0.84 * np.diff(levels).min()
        axes[0].bar(levels, 100 * counts / max(counts.sum(), 1), width, color=BLUE)
        axes[0].set(title="% of ratings", xlabel="Rating")
        axes[0].grid(False, axis="x")
        axes[0].locator_params("x", integer=True, steps=[1, 2, 5])
        if len(levels) <= 5:
            axes[0].set_xticks(levels, [f"{level:.3g}" for level in levels])
    for ax, (entity, curve) in zip(axes[rating_panel_count:], tails.items(), strict=True):
        ax.loglog(*np.array(curve).T, c=BLUE)
        ax.set(title=f"Rows per {entity}", xlabel=f"Rank of {entity}")
        label_log_axis(ax.xaxis, 5)
        label_log_axis(ax.yaxis, 7)
    caption = (
        "The rows that go into the split. Items and users are ranked from the most rows to the "
        "fewest, on logarithmic axes."
    )
    title = "Ratings and long tails" if has_ratings else "Long tails"
    yield Chart("distributions", title, caption, figure)
