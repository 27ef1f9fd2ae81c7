"""A paper's tables of one experiment, or of several side by side."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from recarena._utils.text import join_names
from recarena.report.formatting import MISSING_VALUE, format_score
from recarena.report.mean_ranks import MeanRanks
from recarena.report.page import Cell, Column, PageTable, Row
from recarena.report.sections.leaderboard import TIME_LIMIT_MARK, format_interval, iter_cost_columns
from recarena.report.sections.method import describe_split
from recarena.report.sections.overview import sort_models
from recarena.report.view import LeaderboardView, list_untuned_notes
from recarena.results.manifest import MetricRecord

WORSE_MARK = "*"
BETTER_MARK = "\N{DAGGER}"
STUDY_COST_HEADINGS = ("Fit (s)", "Peak (MB)")
IMPROVEMENT_KEY = ""  # no model has this name
type ColumnCells = tuple[Column, dict[str, Cell]]  # the cells are keyed by model or IMPROVEMENT_KEY


def build_results_table(views: Sequence[LeaderboardView], versus: str | None) -> PageTable:
    """Build the table of scores. The model `versus`, if given, comes last and is tested against."""
    ranks = MeanRanks.from_views(views)
    columns = [
        column for view in views for column in _iter_score_columns(view, len(views) > 1, versus)
    ]
    if len(ranks.means):
        columns.append(
            (Column("Mean rank", True), _build_ranked_cells(ranks.means, -1, "{:.2f}".format))
        )
    models = [model for model in _list_models(views) if model != versus]
    rows = [_build_row(model, model, columns) for model in models]
    if versus:
        rows += [
            _build_row(versus, versus, columns, has_rule_above=True),
            _build_row("Improvement", IMPROVEMENT_KEY, columns, has_rule_above=True),
        ]
    notes = [*_describe_splits(views), "The best value is in bold, and the next is underlined."]
    if versus:
        notes.append(
            f"{WORSE_MARK} and {BETTER_MARK} mark values significantly worse and better than "
            f"{versus}'s (paired tests at the 5% level, with Holm's correction over all pairs). "
            f"Improvement is that of {versus} over the best other model, with {WORSE_MARK} if the "
            "gap is significant."
        )
    if any(cell.text == MISSING_VALUE for row in rows for cell in row.cells):
        notes.append("A dash means no result.")
    notes += list_untuned_notes(views)
    notes += dict.fromkeys(view.inference_caveat for view in views if versus or len(views) == 1)
    if ranks.p_value is not None:
        notes.append(ranks.conclusion)
    return PageTable(
        [Column("Model"), *(column for column, _ in columns)], rows, [*filter(None, notes)]
    )


def build_costs_table(views: Sequence[LeaderboardView]) -> PageTable:
    """Build the table of times and memory. Several `views` get only `STUDY_COST_HEADINGS`."""
    columns = [
        (
            Column(column.heading, True, group=view.manifest.name if len(views) > 1 else ""),
            dict(zip(view.ranked.index, cells, strict=True)),
        )
        for view in views
        for column, cells in iter_cost_columns(view, compact=False)
        if len(views) == 1 or column.heading in STUDY_COST_HEADINGS
    ]
    threads = join_names(sorted({str(view.manifest.threads) for view in views}))
    dataset_names = dict.fromkeys(view.manifest.data.name for view in views)
    notes = [
        f"The cost of one fit on {join_names(dataset_names)}, without "
        f"tuning (threads: {threads}). Memory is the peak beyond that of the loaded library."
    ]
    if any(column.heading == "Fallback" for column, _ in columns):
        notes.append("Fallback is the part of a model's output that the shared fallback gave.")
    if any(cell.text.endswith(TIME_LIMIT_MARK) for _, cells in columns for cell in cells.values()):
        notes.append(f"{TIME_LIMIT_MARK} marks a search that its time limit stopped.")
    notes += list_untuned_notes(views)
    rows = [_build_row(model, model, columns) for model in _list_models(views)]
    return PageTable([Column("Model"), *(column for column, _ in columns)], rows, notes)


def _list_models(views: Sequence[LeaderboardView]) -> list[str]:
    """List the models of all `views`, best mean rank first."""
    return sort_models(views, MeanRanks.from_views(views).means)


def _build_row(
    label: str, key: str, columns: Sequence[ColumnCells], has_rule_above: bool = False
) -> Row:
    """Build a row that starts with `label` and has each column's cell for `key`."""
    missing_cell = Cell("" if key == IMPROVEMENT_KEY else MISSING_VALUE)
    cells = (cell_by_key.get(key, missing_cell) for _, cell_by_key in columns)
    return Row([Cell(label), *cells], has_rule_above=has_rule_above)


def _describe_splits(views: Sequence[LeaderboardView]) -> Iterator[str]:
    """Yield a sentence for each distinct split, naming the experiments that used it."""
    names_by_split: dict[str, list[str]] = {}
    for view in views:
        negatives = view.negatives_description
        negatives_clause = f", ranked among {negatives}" if negatives else ""
        name = view.manifest.name if len(views) > 1 else view.manifest.data.name
        names_by_split.setdefault(describe_split(view) + negatives_clause, []).append(name)
    for split, names in names_by_split.items():
        yield f"Results on {join_names(names)}, tested by {split}."


def _iter_score_columns(
    view: LeaderboardView, is_grouped: bool, versus: str | None
) -> Iterator[ColumnCells]:
    """Yield a column for each metric, under the experiment's name if `is_grouped`."""
    for metric in view.metrics:
        values = view.ranked[metric.name].dropna()
        if values.empty:
            continue
        sign = 0 if view.results.has_no_hit else metric.sign
        cells = _build_ranked_cells(values, sign, format_score)
        if versus in cells:
            cells = _mark_differences(cells, view, metric, str(versus))
        group = view.manifest.name if is_grouped else ""
        yield Column(metric.name, True, metric.sign, group), cells
        bounds = view.ranked[metric.columns[1:]].dropna()
        if metric == view.rank_by_metric and len(bounds) and not is_grouped:
            interval_cells = {
                name: Cell(format_interval(low, high)) for name, low, high in bounds.itertuples()
            }
            yield Column("95% interval", True), interval_cells


def _build_ranked_cells(
    values: pd.Series, sign: int, format_value: Callable[[float], str]
) -> dict[str, Cell]:
    """Make the best value bold and underline the second best, unless `sign` is 0.

    The formatted values are ranked, so that values which print alike are marked alike.
    """
    formatted_values = values.map(format_value)
    ranks = (sign * formatted_values.astype(float)).rank(method="dense", ascending=False)
    ranks = ranks if sign and len(values) > 1 else 0 * ranks
    return {
        name: Cell(formatted_values[name], values[name], bold=rank == 1, underlined=rank == 2)
        for name, rank in ranks.items()
    }


def _mark_differences(
    cells: dict[str, Cell], view: LeaderboardView, metric: MetricRecord, versus: str
) -> dict[str, Cell]:
    """Mark the cells that differ significantly from `versus`, and add its improvement cell."""
    pairs = view.get_comparisons(metric).query("significant")
    versus_value = cells[versus].sort_key
    differing_models = {*pairs.loc[pairs["model_a"] == versus, "model_b"]}
    differing_models |= {*pairs.loc[pairs["model_b"] == versus, "model_a"]}
    for name in differing_models & cells.keys():
        mark = (
            WORSE_MARK if metric.sign * (versus_value - cells[name].sort_key) > 0 else BETTER_MARK
        )
        cells[name] = replace(cells[name], superscript=mark)
    if other_models := [name for name in cells if name != versus]:
        best_other_model = max(other_models, key=lambda name: metric.sign * cells[name].sort_key)
        other_value = cells[best_other_model].sort_key
        gain = metric.sign * (versus_value - other_value) / (abs(other_value) or math.nan)
        text = MISSING_VALUE if math.isnan(gain) else f"{gain:+.1%}".replace("-", "\N{MINUS SIGN}")
        mark = WORSE_MARK if best_other_model in differing_models else ""
        cells[IMPROVEMENT_KEY] = Cell(text, superscript=mark)
    return cells
