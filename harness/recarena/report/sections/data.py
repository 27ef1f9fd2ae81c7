"""The Data section: statistics of the data set, and row counts for each step and fold."""

from collections.abc import Sequence
from statistics import fmean

from recarena._utils.text import format_percent
from recarena.report.page import (
    Block,
    Bullets,
    DefinitionList,
    PageTable,
    RenderedFigure,
    Section,
    build_text_table,
)
from recarena.report.view import LeaderboardView
from recarena.results.manifest import DataRecord, FoldRecord


def build_data_section(view: LeaderboardView, figures: Sequence[RenderedFigure]) -> Section:
    manifest = view.manifest
    data = view.manifest.data
    edition = f" ({data.edition})" if data.edition else ""
    notes = [*data.notes, f"The content of {data.name}{edition} has the hash {data.hash}."]
    blocks: list[Block] = [
        _build_statistics(data, manifest.folds, view.test_period),
        *figures,
        Section(
            "Where the rows went",
            [_build_steps_table(data), _build_folds_table(manifest.folds), Bullets(notes)],
        ),
    ]
    return Section("Data", blocks)


def _build_statistics(
    data: DataRecord, folds: Sequence[FoldRecord], test_period: str
) -> DefinitionList:
    statistics = {
        "Users": f"{data.users:,}",
        "Items": f"{data.items:,}",
        "Interactions": f"{data.interactions:,}",
        **({"Distinct pairs": f"{data.pairs:,}"} if data.pairs != data.interactions else {}),
        "Sparsity": _format_sparsity(data.pairs / max(data.users * data.items, 1)),
        "Candidates per user": f"{fmean(fold.mean_candidates for fold in folds):,.0f}",
    }
    if data.clicks:
        statistics["Click rate"] = format_percent(data.mean_rating or 0)
    elif data.mean_rating is not None:
        statistics["Mean rating"] = f"{data.mean_rating:.2f}"
    if 0 < data.ratings < data.interactions:
        statistics["Rated"] = format_percent(data.ratings / data.interactions)
    return DefinitionList(statistics | ({"Test period (UTC)": test_period} if test_period else {}))


def _format_sparsity(density: float) -> str:
    return f"{1 - density:.{2 if density >= 0.001 else 4}%}"


def _build_steps_table(data: DataRecord) -> PageTable:
    """Tabulate the rows that each preprocessing step removed."""
    rows = [
        ["Read", f"{data.input_rows:,}"],
        *([_capitalize_first(step.reason), f"{-step.rows:,}"] for step in data.steps),
        ["Into the split", f"{data.interactions:,}"],
    ]
    return build_text_table(["Step", "Rows"], rows, text_column_count=1)


def _build_folds_table(folds: Sequence[FoldRecord]) -> PageTable:
    counts_by_fold = [
        {
            "Training rows": fold.train_rows,
            "Test rows": fold.test_rows,
            **{_capitalize_first(step.reason): step.rows for step in fold.steps},
            "Evaluated users": fold.users_evaluated,
            "Test users without a positive": fold.users_left_out,
            "Catalogue": fold.catalogue,
            "Candidates per user": fold.mean_candidates,
        }
        for fold in folds
    ]
    headings = list(dict.fromkeys(heading for fold in counts_by_fold for heading in fold))
    rows = [
        [str(index), *(f"{fold_counts.get(heading, 0):,.0f}" for heading in headings)]
        for index, fold_counts in enumerate(counts_by_fold)
    ]
    return build_text_table(["Fold", *headings], rows, text_column_count=1)


def _capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]
