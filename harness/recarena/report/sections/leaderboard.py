"""The leaderboard as a table, with the notes that explain its marks."""

from collections.abc import Callable, Iterator
from itertools import chain

import pandas as pd

from recarena._utils.text import format_percent, join_names
from recarena.report.formatting import MISSING_VALUE, format_amount, format_score, format_seconds
from recarena.report.page import Cell, Column, PageTable, Row
from recarena.report.sections.parameters import build_model_details
from recarena.report.view import LeaderboardView
from recarena.results.manifest import MetricRecord

type ColumnCells = tuple[Column, list[Cell]]
TIE_MARK = "="
BASELINE_MARK = "\N{DAGGER}"  # not shown to beat the baseline
TIME_LIMIT_MARK = "*"
MIN_COMPACT_FALLBACK = 0.005  # a compact table omits the Fallback column below this fraction


def build_leaderboard_table(view: LeaderboardView, compact: bool = False) -> PageTable:
    """Build the leaderboard. If `compact`, for the terminal, it has fewer columns and notes."""
    ranked = view.ranked
    tied = view.tied.index
    column_cells = [
        *_iter_name_columns(view),
        *_iter_score_columns(view, compact),
        *iter_cost_columns(view, compact),
    ]
    rows = [
        Row(
            [cells[index] for _, cells in column_cells],
            group=library,
            shaded=name in tied,
            details=build_model_details(view, name),
        )
        for index, (name, library) in enumerate(ranked["library"].items())
    ]
    columns = [column for column, _ in column_cells]
    notes = list(_iter_notes(view, {column.heading for column in columns}, compact))
    return PageTable(columns, [*rows, *_iter_unranked_rows(view)], notes, sortable=True)


def format_rank(view: LeaderboardView, model: str) -> str:
    """Format a model's rank, with a mark if it ties with the leader."""
    return f"{view.ranked.at[model, 'rank']}{TIE_MARK if model in view.tied.index else ''}"


def find_best_models(view: LeaderboardView, metric: MetricRecord) -> set[str]:
    """Find the best model on an accuracy metric, and those not shown to differ from it."""
    values = metric.sign * view.ranked[metric.name].dropna()
    if len(values) < 2 or not metric.accuracy or (metric.sign > 0 and not values.any()):
        return set()
    best = values.idxmax()
    pairs = view.get_comparisons(metric)
    ties = pairs.loc[~pairs["significant"], ["model_a", "model_b"]].to_numpy()
    return {best, *chain.from_iterable(pair for pair in ties if best in pair)}


def _iter_name_columns(view: LeaderboardView) -> Iterator[ColumnCells]:
    ranked = view.ranked
    rank_cells = [Cell(format_rank(view, name), rank) for name, rank in ranked["rank"].items()]
    yield Column("#", numeric=True), rank_cells
    name_cells = [
        _build_model_cell(
            view, row.Index + ("" if row.beats_baseline else f" {BASELINE_MARK}"), row.library
        )
        for row in ranked.itertuples()
    ]
    yield Column("Model"), name_cells


def _build_model_cell(view: LeaderboardView, name: str, library: str) -> Cell:
    detail = "" if name.startswith(f"{library}.") else library
    return Cell(name, detail=detail, colour=view.styles[library].colour)


def _iter_score_columns(view: LeaderboardView, compact: bool) -> Iterator[ColumnCells]:
    for metric in view.metrics:
        estimates = view.ranked[metric.columns]
        if metric == view.rank_by_metric or estimates[metric.name].notna().any():
            best = find_best_models(view, metric)
            cells = [
                Cell(format_score(value), value, format_interval(low, high), name in best)
                for name, value, low, high in estimates.itertuples()
            ]
            yield Column(metric.name, numeric=True, sign=metric.sign), cells
        values, lows, highs = (estimates[name] for name in metric.columns)
        if compact and metric == view.rank_by_metric and lows.notna().any():
            # Use the larger margin: an interval clipped to the metric's bounds is asymmetric.
            margins = (highs - values).clip(lower=values - lows)
            yield Column("+/-", numeric=True), [Cell(format_score(margin)) for margin in margins]


def format_interval(low: float, high: float) -> str:
    return "" if pd.isna(low + high) else f"{format_score(low)}\N{EN DASH}{format_score(high)}"


def iter_cost_columns(view: LeaderboardView, compact: bool) -> Iterator[ColumnCells]:
    """Yield the columns of fallback fraction, trials, times and memory that have any values."""
    ranked = view.ranked

    def iter_column(
        heading: str, column_name: str, format_value: Callable[[float], str]
    ) -> Iterator[ColumnCells]:
        if ranked[column_name].notna().any():
            yield (
                Column(heading, True),
                [Cell(format_value(value), value) for value in ranked[column_name]],
            )

    if not compact or ranked["fallback"].max() >= MIN_COMPACT_FALLBACK:
        yield from iter_column("Fallback", "fallback", format_percent)
    if ranked["capped" if compact else "trials"].any():
        cells = [
            Cell(f"{trials or MISSING_VALUE}{TIME_LIMIT_MARK if capped else ''}", trials)
            for trials, capped in zip(ranked["trials"], ranked["capped"], strict=True)
        ]
        yield Column("Trials", numeric=True), cells
    yield from iter_column("Fit s" if compact else "Fit (s)", "fit_seconds", format_seconds)
    if not compact:
        yield from iter_column("Score (s)", "score_seconds", format_seconds)
        yield from iter_column("Peak (MB)", "peak_mb", format_amount)


def _iter_unranked_rows(view: LeaderboardView) -> Iterator[Row]:
    """Yield a row with the status and reason of each model that has no result."""
    log_paths = {model.name: model.log for model in view.manifest.models}
    for row in view.unranked.itertuples():
        log = log_paths.get(row.Index) if row.status != "skipped" else ""
        reason = Cell(
            f"{row.status.replace('_', ' ').capitalize()}: {row.reason}",
            detail=f"See {log} in the results." if log else "",
        )
        cells = [Cell(MISSING_VALUE), _build_model_cell(view, row.Index, row.library), reason]
        yield Row(cells, row.library, muted=True)


def _iter_notes(view: LeaderboardView, headings: set[str], compact: bool) -> Iterator[str]:
    """Yield the notes under the table, whose column headings are `headings`."""
    ranked = view.ranked
    rank_by = view.rank_by_metric
    if not compact:
        yield "Arrows show whether higher or lower is better."
        if view.has_intervals:
            yield "Ranges are 95% intervals."
        if any(find_best_models(view, metric) for metric in view.metrics):
            yield "Bold: the best on an accuracy metric, and those not shown to differ from it."
        yield from (
            f"{metric.name}: {metric.description}" for metric in view.metrics if metric.description
        )
    if view.negatives_description:
        yield (
            f"Sampled metrics rank test items among {view.negatives_description}. They are far "
            "higher than those over all items, and may order the models otherwise."
        )
    if "+/-" in headings:
        yield f"+/- the 95% interval of {rank_by.name}."
    if len(view.tied):
        yield f"{TIE_MARK} not shown to differ from the leader (paired tests, Holm's correction)."
    if view.results.fits["objective"].nunique() > 1:
        yield f"Ratings and lists come from separately tuned fits; times are for {rank_by.name}."
    if view.untuned_note and not (compact and view.tuned.empty):  # else the verdict has it
        yield view.untuned_note
    if view.unweighted_models:
        yield f"These use no weights of events: {join_names(view.unweighted_models)}."
    if view.models_without_context:
        yield f"These use no context: {join_names(view.models_without_context)}."
    if view.inference_caveat and not compact:  # the terminal has it in the verdict
        yield view.inference_caveat
    not_above_baseline = ranked[~ranked["beats_baseline"]]
    if len(not_above_baseline):
        has_rating_models = (
            not_above_baseline["fallback_ratings"].notna().any() and not rank_by.of_ratings
        )
        explanation = (
            ", as is usual for models that are fitted to predict ratings"
            if has_rating_models
            else ""
        )
        baseline = view.manifest.baseline
        yield f"{BASELINE_MARK} not shown to beat the baseline, {baseline}{explanation}."
    if "Fallback" in headings:
        yield (
            "Fallback: the fraction of predicted ratings or of top-k positions, whichever is "
            "larger, that the shared fallback filled."
        )
    if ranked["capped"].any():
        yield f"{TIME_LIMIT_MARK} the time limit stopped the search early."
    # The full report has this in its table of parameters.
    edges_by_model = ranked["edges"][ranked["edges"] != ""]
    if compact and len(edges_by_model):
        names = (f"{name} ({edges.replace(' ', ', ')})" for name, edges in edges_by_model.items())
        yield f"Best value at the edge of its range: {join_names(names)}."
    nondeterministic = ranked.index[~ranked["repeats"]]
    if len(nondeterministic):
        yield f"May not repeat exactly: {join_names(nondeterministic)}."
