"""Tables of each model's value on each slice of the test rows."""

import math

from recarena._utils.text import format_count
from recarena.report.formatting import MISSING_VALUE, format_score
from recarena.report.page import Block, Cell, Column, PageTable, Row, Section
from recarena.report.view import LeaderboardView, rank_scores


def build_slices_section(view: LeaderboardView) -> list[Block]:
    tables: list[Block] = []
    for slice_table in view.slice_tables:
        headings = [
            f"{label} ({format_count(count, 'user')})"
            for label, count in slice_table.user_counts.items()
        ]
        values = slice_table.values
        ranks = rank_scores(slice_table.metric.sign * values, "min")
        rows = [
            Row(
                [
                    Cell(str(name)),
                    *map(_build_ranked_cell, model_values, ranks.loc[name], strict=True),
                ]
            )
            for name, model_values in values.iterrows()
        ]
        columns = [
            Column("Model"),
            *(Column(heading, True, slice_table.metric.sign) for heading in headings),
        ]
        table = PageTable(
            columns, rows, ["With each value is its rank in the slice."], sortable=True
        )
        tables.append(Section(slice_table.title, [table], collapsed=True))
    return [Section("Slice tables", tables)] if tables else []


def _build_ranked_cell(value: float, rank: float) -> Cell:
    if math.isnan(rank):
        return Cell(MISSING_VALUE)
    return Cell(format_score(value), value, f"rank {rank:.0f}", bold=rank == 1)
