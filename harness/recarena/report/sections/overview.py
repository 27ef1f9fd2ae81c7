"""The sections that compare several experiments."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from urllib.parse import quote

import pandas as pd

from recarena._utils.text import format_count
from recarena.report.formatting import MISSING_VALUE, format_score
from recarena.report.mean_ranks import MeanRanks
from recarena.report.page import Block, Cell, Column, PageTable, Row, Section
from recarena.report.sections.leaderboard import format_rank
from recarena.report.sections.verdict import build_verdict
from recarena.report.styles import assign_library_styles
from recarena.report.view import LeaderboardView, list_untuned_notes

type ViewsByPath = Mapping[str, LeaderboardView]  # keyed by the relative path of each report


def build_overview_sections(views: ViewsByPath) -> list[Section]:
    """Build the Ranks and Experiments sections. Each task has its own table: few models do two."""
    views_by_task: dict[str, dict[str, LeaderboardView]] = {}
    for path, view in views.items():
        task = "Ratings" if view.rank_by_metric.of_ratings else "Top-k"
        views_by_task.setdefault("Clicks" if view.manifest.data.clicks else task, {})[path] = view
    tables: list[Block] = [
        Section(task, [_build_ranks_table(task_views)])
        for task, task_views in views_by_task.items()
    ]
    rank_blocks = tables if len(views_by_task) > 1 else [_build_ranks_table(views)]
    return [
        Section("Ranks", rank_blocks),
        Section("Experiments", [_build_experiments_table(views)]),
    ]


def sort_models(views: Sequence[LeaderboardView], mean_ranks: pd.Series) -> list[str]:
    """Sort all models by mean rank, then by experiment count, then by mean relative rank."""

    def get_sort_key(model: str) -> tuple[float, int, float]:
        relative_ranks = [
            (view.ranked.at[model, "rank"] - 1) / len(view.ranked)
            for view in views
            if model in view.ranked.index
        ]
        return mean_ranks.get(model, math.inf), -len(relative_ranks), fmean(relative_ranks or [1])

    return sorted(
        sorted({name for view in views for name in view.results.leaderboard["model"]}),
        key=get_sort_key,
    )


def _build_ranks_table(views: ViewsByPath) -> PageTable:
    all_views = [*views.values()]
    leaderboards = pd.concat(view.results.leaderboard for view in all_views)
    library_by_model = leaderboards.groupby("model")["library"].first()
    styles = assign_library_styles(set(library_by_model))
    mean_ranks = MeanRanks.from_views(all_views).means
    rows = []
    for model in sort_models(all_views, mean_ranks):
        library = library_by_model[model]
        cells = [Cell(model, colour=styles[library].colour)]
        cells += [_build_rank_cell(view, model) for view in all_views]
        if len(mean_ranks):
            mean = mean_ranks.get(model, math.nan)
            cells.append(Cell(MISSING_VALUE if math.isnan(mean) else f"{mean:.2f}", mean))
        rows.append(Row(cells, group=library))
    columns = [Column(f"{path} ({view.rank_by_metric.name})", True) for path, view in views.items()]
    notes = [
        "Each rank is by that experiment's rank_by metric, whose value is given with it.",
        "Bold: the leader, and those not shown to differ from it (=).",
        *list_untuned_notes(all_views),
    ]
    if len(mean_ranks):
        columns.append(Column("Mean rank", True))
        notes.append(f"Mean ranks are among the {len(mean_ranks)} models that ran everywhere.")
    return PageTable([Column("Model"), *columns], rows, notes, sortable=True)


def _build_rank_cell(view: LeaderboardView, model: str) -> Cell:
    if model in view.unranked.index:
        return Cell(MISSING_VALUE, detail=view.unranked.at[model, "status"].replace("_", " "))
    if model not in view.having(view.rank_by_metric.name).index:
        return Cell(MISSING_VALUE)
    rank, value = view.ranked.loc[model, ["rank", view.rank_by_metric.name]]
    is_leading = (rank == 1 or model in view.tied.index) and not view.results.has_no_hit
    return Cell(format_rank(view, model), rank, format_score(value), is_leading)


def _build_experiments_table(views: ViewsByPath) -> PageTable:
    rows = []
    for path, view in views.items():
        data = view.manifest.data
        cells = [
            Cell(path, link=f"./{quote(path)}/index.html"),
            Cell(data.name, detail=format_count(data.interactions, "row")),
            Cell(build_verdict(view.results)),
        ]
        rows.append(Row(cells))
    return PageTable([Column("Report"), Column("Data"), Column("Verdict")], rows)
