"""Read the context columns."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from recarena.data.context import (
    DERIVED_FIELDS,
    ContextColumn,
    encode_context_column,
    join_list_values,
)
from recarena.data.inference.kinds import guess_kind, parse_text_cells, strip_single_currency
from recarena.data.io.audit import RowAudit
from recarena.data.io.ids import normalise_numeric_ids
from recarena.data.io.numbers import parse_if_numeric, read_numbers
from recarena.data.io.table import Table, factorise_column, normalise_name
from recarena.data.spec import ColumnRef, ContextKind, DataSpec
from recarena.errors import InputError

MAX_INTEGER_CATEGORIES = 100  # a column with at most this many distinct integers is categorical


def iter_context_columns(table: Table, spec: DataSpec) -> Iterator[tuple[ColumnRef, int]]:
    """Yield each field of `spec.context` with its column index. A derived field may have none."""
    for name in dict.fromkeys(spec.context or ()):
        if name not in DERIVED_FIELDS:
            yield name, table.find_column(name)
            continue
        with suppress(InputError):
            column = table.find_column(name)
            # The time column may itself be named "hour", and the field is then derived from it.
            if spec.columns.time is None or column != table.find_column(spec.columns.time):
                yield name, column


def find_feature_columns(table: Table, columns: Iterable[int]) -> list[int]:
    """Select the columns that could predict a label: not row ids, links, objects or empty ones."""
    return [
        column
        for column in columns
        if normalise_name(table.names[column]) != "id" and guess_kind(table, column) != "ignore"
    ]


def resolve_context_kinds(table: Table, spec: DataSpec) -> dict[ColumnRef, ContextKind]:
    """Return the kinds that `spec.context` declares, or else infer them."""
    if isinstance(spec.context, dict):
        return spec.context
    columns = dict(iter_context_columns(table, spec))
    names = spec.context or ()
    return {
        n: _infer_context_kind(table, columns[n]) if n in columns else "categorical" for n in names
    }


def read_context(audit: RowAudit, spec: DataSpec) -> list[ContextColumn]:
    """Reject the rows with an unreadable number, then encode the context of the kept rows."""
    table = audit.table
    kinds = resolve_context_kinds(audit.table, spec)
    columns = [(column, kinds[name]) for name, column in iter_context_columns(table, spec)]
    for column in (column for column, kind in columns if kind == "numeric"):
        option = spec.format_option("context", {table.get_reference(column): "categorical"})
        is_unreadable = np.isinf(read_numbers(table, column, spec).values)
        audit.reject(is_unreadable, column, "not a number", f"give its kind, as in {option}")
    row_selector = slice(None) if audit.keep_mask.all() else audit.keep_mask
    context = []
    for column, kind in columns:
        if kind == "numeric":
            codes, values = pd.factorize(
                read_numbers(table, column, spec).values, use_na_sentinel=False
            )
        else:
            text, codes = factorise_column(table.columns[column])
            values = parse_text_cells(normalise_numeric_ids(text), kind, table.names[column])
            values = values.map(join_list_values) if kind == "multi" else values
        context.append(
            encode_context_column(
                str(table.get_reference(column)), kind, pd.Index(values), codes[row_selector]
            )
        )
    return context


def _infer_context_kind(table: Table, column: int) -> ContextKind:
    kind = guess_kind(table, column)
    if kind != "numeric":
        return "multi" if kind == "multi" else "categorical"
    numbers = parse_if_numeric(strip_single_currency(table, column, table.sample(column)))
    if numbers is None or (
        not (numbers % 1).any() and len(table.get_distinct_values(column)) <= MAX_INTEGER_CATEGORIES
    ):
        return "categorical"
    return "numeric"
