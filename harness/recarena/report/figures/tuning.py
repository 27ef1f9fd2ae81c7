"""Figures of the hyperparameter search. Every value in them is on validation rows."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, NullLocator

from recarena.report.figures.chart import Chart, create_figure, format_axis_label
from recarena.report.figures.models import (
    MAX_DETAILED_MODELS,
    ROW_HEIGHT,
    Models,
    label_right,
    label_rows,
)
from recarena.report.styles import BLACK, SMALL_FONT_SIZE
from recarena.report.view import LeaderboardView


def compute_running_best(view: LeaderboardView) -> pd.DataFrame:
    """Return the best validation value up to each trial, as tuned models x trials.

    A value is the mean over a model's searches (folds and seeds). It is NaN until every search has
    a successful trial, and after the model's last trial.
    """
    trials = view.results.trials
    sign = view.rank_by_metric.sign
    trials = trials[trials["objective"] == view.rank_by_metric.name]
    trials = trials[trials["model"].isin(view.tuned.index)].dropna(subset=["fold", "trial"])
    if trials.empty:
        return pd.DataFrame()
    values = (sign * trials["value"]).where(np.isfinite(trials["value"]))
    by_search = values.groupby([trials[name] for name in ("model", "fold", "seed", "trial")])
    best = by_search.max().unstack().sort_index(axis=1).cummax(axis=1).ffill(axis=1)
    means = best.groupby("model").mean().mask(best.isna().groupby("model").any())
    last_trial = trials.groupby("model")["trial"].max()[means.index].to_numpy(int)
    means = means.where(means.columns.to_numpy(int) <= last_trial[:, None])
    return sign * means.reindex(view.tuned.index).dropna(how="all")


def plot_tuning_gains(view: LeaderboardView) -> Iterator[Chart]:
    curves = compute_running_best(view)
    if curves.empty:
        return
    models = Models(view, view.ranked.loc[curves.index])
    default_values, tuned_values = curves[: len(models)].ffill(axis=1).to_numpy().T[[0, -1]]
    rows = np.arange(len(models))
    figure = models.figure(30 + ROW_HEIGHT * len(models))
    ax = figure.add_subplot(xlabel=format_axis_label(view.rank_by_metric, " on validation rows"))
    ax.hlines(rows, default_values, tuned_values, models.colours)
    models.plot(ax, default_values, rows, hollow=True)
    models.plot(ax, tuned_values, rows)
    label_rows(ax, rows, models.labels())
    label_right(
        ax,
        rows,
        (
            "no default" if np.isnan(gain) else f"{gain:+z.4f}"
            for gain in tuned_values - default_values
        ),
    )
    caption = (
        "From the defaults (hollow) to the chosen trial (filled), both on validation rows, not "
        "test rows. The trial was chosen on those same rows, so the gain is optimistic."
    )
    yield Chart("tuning", "Defaults against tuned, on validation", caption + models.note, figure)


def plot_search_progress(view: LeaderboardView) -> Iterator[Chart]:
    curves = compute_running_best(view)
    if curves.empty:
        return
    models = Models(view, view.ranked.loc[curves.index], MAX_DETAILED_MODELS)
    figure = models.figure(210)
    label = format_axis_label(view.rank_by_metric, ", validation")
    ax = figure.add_subplot(xlabel="Trial (the first is the defaults)", ylabel=label)
    curves = curves[: len(models)].rename(columns=lambda trial: int(trial) + 1)
    x = curves.apply(pd.Series.last_valid_index, axis=1)
    y = curves.ffill(axis=1).iloc[:, -1]
    for (_, curve), colour in zip(curves.iterrows(), models.colours, strict=True):
        ax.step(curve.index, curve, where="post", c=colour)
    models.plot(ax, x, y)
    # Align each label with its line's end, or move it down just enough to clear those above.
    low, high = ax.get_ylim()
    last_trial = x.max()
    label_offsets = (y.rank(method="first", ascending=False) - 1).sort_values() * (high - low) / 20
    label_ys = (
        (y[label_offsets.index] + label_offsets).cummin().clip(lower=low + label_offsets.max())
        - label_offsets
    )[y.index]
    ax.set(xlim=(1 - 0.02 * last_trial, 1.02 * last_trial), ylim=(low, high))
    ax.locator_params("x", integer=True, steps=[1, 2, 5])
    for end, value, label_y, colour in zip(x, y, label_ys, models.colours, strict=True):
        path = [end, 1.02 * last_trial, 1.1 * last_trial - 0.08], [value, value, label_y]
        ax.plot(*path, ":", c=colour, lw=0.6, clip_on=False)
    label_right(ax, label_ys, models.labels(110, SMALL_FONT_SIZE), x=1.09, color=BLACK)
    caption = (
        "The best value on validation rows up to each trial. A line that still improves near its "
        "end suggests that the model would gain from more trials."
    )
    yield Chart("search", "Best so far, by trial", caption + models.note, figure)


def plot_learning_curves(view: LeaderboardView) -> Iterator[Chart]:
    search_keys = ["model", "objective", "fold", "seed"]
    points = view.results.curves.merge(
        view.results.trials[[*search_keys, "trial", "chosen"]]
    ).dropna()
    points = points[(points["objective"] == view.rank_by_metric.name) & (points["epoch"] > 0)]
    points = points[np.isfinite(points["value"])]
    iterative_models = view.ranked[view.ranked.index.isin(points["model"])]
    if iterative_models.empty:
        return
    models = Models(view, iterative_models, MAX_DETAILED_MODELS)
    column_count = min(len(models), 3)
    row_count = math.ceil(len(models) / column_count)
    figure = create_figure(max(20 + 110 * row_count, 210))
    titles = models.labels(95, SMALL_FONT_SIZE)
    for index, (name, title, colour) in enumerate(
        zip(iterative_models.index, titles, models.colours, strict=False)
    ):
        ax = figure.add_subplot(row_count, column_count, index + 1, xscale="log")
        model_points = points[points["model"] == name]
        _, first_search = next(iter(model_points.groupby(["fold", "seed"])))
        for (is_chosen, _), curve in first_search.groupby(["chosen", "trial"]):
            ax.plot(
                curve["epoch"],
                curve["value"],
                c=colour,
                lw=1.7 if is_chosen else 0.7,
                alpha=1 if is_chosen else 0.35,
            )
        ax.set_title(title, fontsize=SMALL_FONT_SIZE)
        ax.xaxis.set(
            major_locator=LogLocator(subs=(1, 3)),
            major_formatter="{x:g}",
            minor_locator=NullLocator(),
        )
    figure.supxlabel("Epoch", fontsize="medium")
    figure.supylabel(format_axis_label(view.rank_by_metric, ", validation"), fontsize="medium")
    caption = (
        "Each trial of the first search, with the chosen one in bold. A curve ends where it "
        "stopped improving, or could no longer catch up with the best trial."
    )
    yield Chart("curves", "Validation score by epoch", caption + models.note, figure)
