"""The Published section: a benchmark's published scores, which are not ranked or tested."""

from typing import Literal

import pandas as pd

from recarena.report.formatting import format_score
from recarena.report.page import Cell, Column, PageTable, Paragraph, Row, Section
from recarena.report.view import LeaderboardView
from recarena.results.manifest import PublishedRecord

SECOND_HAND_NOTE = "copied by a third party"

type Standing = Literal["past", "level with", "below"]


def build_published_section(view: LeaderboardView) -> Section:
    benchmark = view.manifest.benchmark
    rows = _sort_published(view)
    if not (benchmark and rows):
        return Section("Published", [])
    metrics = [metric for metric in view.metrics if any(metric.name in row.scores for row in rows)]

    def format_scores(values: dict[str, float]) -> list[Cell]:
        return [Cell(format_score(values.get(metric.name, float("nan")))) for metric in metrics]

    published_rows = [
        Row([Cell(row.model), *format_scores(row.scores), _format_source(row)]) for row in rows
    ]
    leader_rows = [
        Row(
            [Cell(str(name), bold=True), *format_scores(dict(row)), Cell("This run's leader")],
            shaded=True,
        )
        for name, row in view.ranked[:1].iterrows()
    ]
    columns = [
        Column("Model"),
        *(Column(metric.name, True, metric.sign) for metric in metrics),
        Column("Source"),
    ]
    notes = [
        "Others measured the published figures, with their own tuning. No test involves them.",
        *benchmark.notes,
    ]
    if view.manifest.data.edition:
        notes.append(f"This run read {view.manifest.data.edition}.")
    table = PageTable(columns, [*leader_rows, *published_rows], notes)
    paragraphs = [f"{benchmark.description} {benchmark.terms}", describe_standing(view)]
    return Section("Published", [*map(Paragraph, filter(None, paragraphs)), table])


def describe_standing(view: LeaderboardView) -> str:
    """Compare the leader with the best published score under the same protocol.

    If a score published under another protocol is better, name it too.
    """
    metric = view.rank_by_metric.name
    rows = [row for row in _sort_published(view) if metric in row.scores]
    if not rows:
        return ""
    best = next((row for row in rows if not row.difference), rows[0])
    best_description = (
        f"the best published {metric} that this benchmark lists, "
        f"{_format_published_value(best, metric)}"
    )
    if reason := _find_incomparability(view, best):
        sentence = f"This run cannot be compared with {best_description}: {reason}."
    else:
        standing = compare_with_published(view, best.scores[metric])
        sentence = f"By its 95% interval, {view.ranked.index[0]} is {standing} {best_description}."
    if best is rows[0]:
        return sentence
    better_value = _format_published_value(rows[0], metric)
    return f"{sentence} A better figure is {better_value}, but {rows[0].difference}."


def compare_with_published(view: LeaderboardView, published_value: float) -> Standing:
    """Locate a published value of `rank_by` relative to the leader's interval."""
    metric = view.rank_by_metric
    _, low, high = view.ranked.iloc[0][metric.columns]
    if low <= published_value <= high:
        return "level with"
    return "past" if metric.sign * (low - published_value) > 0 else "below"


def _find_incomparability(view: LeaderboardView, row: PublishedRecord) -> str:
    """Return the reason why the leader and `row` cannot be compared, or "" if they can."""
    if row.difference:
        return row.difference
    if "not the original" in view.manifest.data.edition:
        return "this run's files are not the originals"
    if "dataset" in view.manifest.experiment:
        return "this run has a side table that is no part of the benchmark"
    if view.ranked.empty or pd.isna(view.ranked.iloc[0][f"{view.rank_by_metric.name}_low"]):
        return "this run has no interval"
    return ""


def _format_published_value(row: PublishedRecord, metric: str) -> str:
    return f"{format_score(row.scores[metric])} by {row.model} ({row.source})"


def _format_source(row: PublishedRecord) -> Cell:
    details = [SECOND_HAND_NOTE] if row.second_hand else []
    if row.difference:
        details.append(f"another protocol: {row.difference}")
    return Cell(row.source, detail="; ".join(details))


def _sort_published(view: LeaderboardView) -> list[PublishedRecord]:
    """Sort the published rows by `rank_by`, best first."""
    metric = view.rank_by_metric
    benchmark = view.manifest.benchmark
    rows = benchmark.published if benchmark else []
    worst = -metric.sign * float("inf")
    return sorted(rows, key=lambda row: -metric.sign * row.scores.get(metric.name, worst))
