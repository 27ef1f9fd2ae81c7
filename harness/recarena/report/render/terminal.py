"""Render the leaderboard as plain text, the same in a terminal and in a pipe."""

import io
from collections.abc import Iterator, Sequence
from statistics import fmean

from rich import table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from recarena._utils.text import TERMINAL_WIDTH, join_names, to_printable, wrap_text
from recarena.report.formatting import MISSING_VALUE, format_score
from recarena.report.mean_ranks import MeanRanks
from recarena.report.page import PageTable
from recarena.report.sections.leaderboard import TIE_MARK, build_leaderboard_table
from recarena.report.sections.overview import sort_models
from recarena.report.sections.published import describe_standing
from recarena.report.view import LeaderboardView, list_untuned_notes
from recarena.results.store import StoredResults
from recarena.results.study import StoredStudy

COLUMN_SPACING = 2


def format_leaderboard(results: StoredResults, width: int = TERMINAL_WIDTH) -> str:
    """Render a summary of the data, the table with its notes, and why any model has no result."""
    view = LeaderboardView.from_results(results)
    paragraphs = [wrap_text(" ".join(_describe_experiment(view)), width)]
    if len(view.ranked):
        page_table = build_leaderboard_table(view, compact=True)
        paragraphs += _render_leaderboard_tables(page_table, width)
        paragraphs.append("\n".join(wrap_text(note, width, 2) for note in page_table.notes))
    paragraphs.append(wrap_text(describe_standing(view), width))
    log_paths = {model.name: results.folder / model.log for model in results.manifest.models}
    for row in view.unranked.itertuples():
        log = "" if row.status == "skipped" else f"\n  Log: {log_paths[row.Index]}"
        paragraphs.append(
            wrap_text(f"{row.status.upper()} {row.Index}: {row.reason}", width, 2) + log
        )
    return "\n\n".join(filter(None, paragraphs))


def format_study(study: StoredStudy, width: int = TERMINAL_WIDTH) -> str:
    """Render each model's value on each data set, and its mean rank."""
    views = [*map(LeaderboardView.from_results, study.results.values())]
    ranks = MeanRanks.from_views(views)
    models = sort_models(views, ranks.means)
    values = study.scores.reindex(models)
    columns = [
        [to_printable(name), view.manifest.rank_by, *map(format_score, values[name])]
        for name, view in zip(study.results, views, strict=True)
    ]
    if len(ranks.means):
        means = ranks.means.map("{:.2f}".format).reindex(models, fill_value=MISSING_VALUE)
        columns.append(["Mean", "rank", *means])
    tables = _render_chunked_tables(
        [to_printable(name) for name in (study.name, "", *models)], columns, width
    )
    notes = (wrap_text(note, width) for note in (*list_untuned_notes(views), ranks.conclusion))
    return "\n\n".join(filter(None, [*tables, *notes]))


def _describe_experiment(view: LeaderboardView) -> Iterator[str]:
    """Yield the phrases of the heading: the data's size, the split and the positives."""
    name = view.manifest.name
    data = view.manifest.data
    folds = view.manifest.folds
    yield f"{name}:" if name == data.name else f"{name}: {data.name},"
    yield f"{data.interactions:,} rows, {data.users:,} users, {data.items:,} items;"
    yield f"{view.settings.split.method} split" + (f", {len(folds)} folds." if folds[1:] else ".")
    if all(metric.of_ratings for metric in view.metrics):
        return
    if thresholds := view.positive_thresholds:
        unrated_clause = ", or no rating" if data.ratings < data.interactions else ""
        yield f"A positive is a rating of {' or '.join(thresholds)} or more{unrated_clause}."
    elif data.targets:
        yield f"A test positive is {join_names(data.targets)}."
    else:
        yield "Every row is a positive."
    evaluated_user_count = fmean(fold.users_evaluated for fold in folds)
    excluded_user_count = fmean(fold.users_left_out for fold in folds)
    excluded_clause = (
        f"; {excluded_user_count:,.0f} more have no test positive"
        if excluded_user_count >= 1
        else ""
    )
    yield f"Top-k lists are evaluated for {evaluated_user_count:,.0f} users{excluded_clause}."


def _render_leaderboard_tables(page_table: PageTable, width: int) -> Iterator[str]:
    """Render the ranked rows, with the rank and the model merged into the first column."""
    lines = [[column.heading for column in page_table.columns]]
    lines += [[cell.text for cell in row.cells] for row in page_table.rows if not row.muted]
    rank_texts, models, *columns = zip(
        *([to_printable(text) for text in line] for line in lines), strict=True
    )
    ranks = [rank_text.partition(TIE_MARK) for rank_text in rank_texts]
    rank_width = max(len(rank) for rank, _, _ in ranks)
    names = [
        f"{rank:>{rank_width}}{tie_mark:1} {model}"
        for (rank, tie_mark, _), model in zip(ranks, models, strict=True)
    ]
    return _render_chunked_tables(names, columns, width)


def _render_chunked_tables(
    names: Sequence[str], columns: Sequence[Sequence[str]], width: int
) -> Iterator[str]:
    """Split `columns` into tables that fit `width`, each with `names` as its first column."""
    chunk: list[Sequence[str]] = []
    for column in columns:
        if chunk and _measure_table([names, *chunk, column]) > width:
            yield _render_table([names, *chunk])
            chunk = []
        chunk.append(column)
    yield _render_table([names, *chunk])


def _measure_table(columns: Sequence[Sequence[str]]) -> int:
    """Return the table's width in terminal cells."""
    return sum(max(map(cell_len, column)) + COLUMN_SPACING for column in columns) - COLUMN_SPACING


def _render_table(columns: Sequence[Sequence[str]]) -> str:
    numeric_columns = (table.Column(justify="right") for _ in columns[1:])
    grid = table.Table.grid(table.Column(), *numeric_columns, padding=(0, COLUMN_SPACING, 0, 0))
    for row in zip(*columns, strict=True):
        grid.add_row(*map(Text, row))  # rich does not parse markup in a Text
    # Make the console as wide as the table, so that rich does not truncate a long name.
    buffer = io.StringIO()
    Console(
        file=buffer,
        width=_measure_table(columns) + COLUMN_SPACING,
        height=1,
        color_system=None,
        force_jupyter=False,
    ).print(grid)
    return buffer.getvalue().rstrip()
