"""The score in each rolling window."""

from recarena._utils.text import format_count
from recarena.report.formatting import format_score
from recarena.report.page import Cell, Column, PageTable, Row, Section
from recarena.report.view import LeaderboardView
from recarena.results.manifest import FoldRecord


def build_windows_section(view: LeaderboardView) -> Section:
    values = view.window_values
    metric = view.rank_by_metric
    if values.empty:
        return Section("Windows", [])
    best_values = (metric.sign * values).max() * metric.sign
    columns = [Column(_format_heading(fold), numeric=True) for fold in view.manifest.folds]
    rows = [
        Row(
            [
                Cell(str(model)),
                *(
                    Cell(format_score(value), value, bold=value == best_values[fold_index])
                    for fold_index, value in model_values.items()
                ),
            ]
        )
        for model, model_values in values.iterrows()
    ]
    note = f"{metric.name} in each window, with the best in bold. Dates are in UTC."
    return Section("Windows", [PageTable([Column("Model"), *columns], rows, [note], sortable=True)])


def _format_heading(fold: FoldRecord) -> str:
    dates = " to ".join(dict.fromkeys(time[:10] for time in fold.test_period or ()))
    return f"{dates} ({format_count(fold.users_evaluated, 'user')})".strip()
