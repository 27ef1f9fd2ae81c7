"""Encode context columns, and derive the calendar fields and `previous_item`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recarena.data.dataset import ContextField, Dataset
from recarena.data.io.booleans import MAX_BOOLEAN_LEVELS
from recarena.data.io.ids import ANONYMOUS_ID, LIST_DELIMITER, count_named_ids, format_ids
from recarena.data.spec import ContextKind
from recarena.errors import InputError
from recarena_adapters.data import DAY

type ContextColumn = tuple[
    ContextField, np.ndarray
]  # the field, and each row's index into its values
CALENDAR_FIELDS = {"hour": "hour", "weekday": "day_of_week", "month": "month"}
DERIVED_FIELDS = (*CALENDAR_FIELDS, "previous_item")


def encode_context_column(
    name: str, kind: ContextKind, values: pd.Index, codes: np.ndarray
) -> ContextColumn:
    """Deduplicate and sort `values` and remap `codes`, so that the row order does not matter."""
    values = values.astype(float if kind == "numeric" else object)
    if kind == "categorical":
        values = _merge_boolean_spellings(values)
    missing = pd.Index([np.nan if kind == "numeric" else ""], dtype=values.dtype)
    used_values = values[np.bincount(codes, minlength=len(values)) > 0]
    levels = missing.append(used_values.difference(missing).sort_values())
    positions = levels.get_indexer(values).astype(np.min_scalar_type(-len(levels)))
    return ContextField(name, kind, levels), positions[codes]


def _merge_boolean_spellings(values: pd.Index) -> pd.Index:
    """Give `True`, `true` and `TRUE` one spelling, where a field has several of them."""
    levels = values.unique()
    if len(levels) > MAX_BOOLEAN_LEVELS:
        return values
    spellings = {
        level.lower(): level for level in sorted(levels) if level.lower() in ("true", "false")
    }
    return pd.Index([spellings.get(value.lower(), value) for value in values], dtype=object)


def join_list_values(values: Iterable[str]) -> str:
    return LIST_DELIMITER.join(sorted(set(values)))


def stack_context_columns(
    columns: Sequence[ContextColumn], row_count: int
) -> tuple[tuple[ContextField, ...], np.ndarray]:
    """Return the fields of `columns`, and their codes as a matrix of rows by fields."""
    cells = np.column_stack([np.empty((row_count, 0), np.int8), *(codes for _, codes in columns)])
    return tuple(field for field, _ in columns), cells


def concat_context(
    datasets: Sequence[Dataset],
) -> tuple[tuple[ContextField, ...], np.ndarray | None]:
    """Concatenate the context of `datasets`, which are the files of one given split."""
    first = datasets[0]
    field_names = [field.name for field in first.context]
    columns = []
    for dataset in datasets:
        has_same_fields = [field.name for field in dataset.context] == field_names
        if not has_same_fields or dataset.clicks != first.clicks:
            raise InputError(
                f"{dataset.name} must have the same label and context columns as {first.name}"
            )
    cells = [dataset.rows.context for dataset in datasets if dataset.rows.context is not None]
    for index, fields in enumerate(zip(*(dataset.context for dataset in datasets), strict=True)):
        kinds = {field.kind for field in fields}
        if "numeric" in kinds and len(kinds) > 1:
            raise InputError(f"{fields[0].name!r} holds numbers in only some of the files")
        offsets = np.cumsum([0, *(len(field.values) for field in fields[:-1])], dtype=np.int32)
        values = fields[0].values.append([field.values for field in fields[1:]])
        codes = np.concatenate(
            [matrix[:, index] + offset for matrix, offset in zip(cells, offsets, strict=True)]
        )
        columns.append(encode_context_column(fields[0].name, max(kinds), values, codes))
    return stack_context_columns(columns, sum(map(len, cells))) if cells else ((), None)


def add_derived_context(data: Dataset) -> Dataset:
    """Derive the fields of `spec.context` that the file lacks, and list all fields in a note."""
    cells = data.rows.context
    if cells is None or not data.spec:
        return data
    columns = [*zip(data.context, cells.T, strict=True)]
    existing_names = {field.name.lower() for field in data.context}
    derived_names = [
        n for n in data.spec.context or () if n in DERIVED_FIELDS and n not in existing_names
    ]
    if derived_names:
        kinds = data.spec.context if isinstance(data.spec.context, dict) else {}
        columns += [
            _derive_column(data, str(name), kinds.get(name, "categorical"))
            for name in derived_names
        ]
        fields, cells = stack_context_columns(columns, len(cells))
        data = replace(data, context=fields, rows=replace(data.rows, context=cells))
    description = ", ".join(f"{field.name} ({field.kind})" for field in data.context)
    return replace(data, notes=(*data.notes, f"Context: {description}.")) if description else data


def derive_calendar_field(name: str, times: np.ndarray) -> tuple[pd.Index, np.ndarray]:
    """Return the values and codes of the field `name`: hour, weekday (0 is Monday) or month."""
    numbers = getattr(pd.to_datetime(times, unit="s"), CALENDAR_FIELDS[name]).to_numpy()
    return pd.Index(np.arange(24).astype(str)), numbers


def _derive_column(data: Dataset, name: str, kind: ContextKind) -> ContextColumn:
    """Derive a calendar field, or `previous_item`: the item of the user's latest earlier row."""
    rows = data.rows
    if name in CALENDAR_FIELDS and rows.times is not None:
        if name == "hour" and not (rows.times % DAY).any():
            raise InputError(
                f"the context 'hour' needs times of day, and {data.name} has only dates"
            )
        return encode_context_column(name, kind, *derive_calendar_field(name, rows.times))
    if name in CALENDAR_FIELDS or rows.order is None:
        raise InputError(f"the context {name!r} comes from the times, and {data.name} has none")
    if kind != "categorical":
        raise InputError(f"the context {name!r} is categorical, not {kind}")
    if not count_named_ids(data.user_ids) or not count_named_ids(data.item_ids):
        raise InputError(f"the context {name!r} needs a user column and an item column")
    # Break ties between simultaneous items by taking the last id, so row order does not matter.
    item_ids = format_ids(data.item_ids)
    order = np.lexsort([item_ids.argsort().argsort()[rows.items], rows.order, rows.users])
    users = rows.users[order]
    is_group_start = np.diff(rows.order[order], prepend=np.nan) != 0
    is_group_start |= np.diff(users, prepend=-1) != 0
    previous_indices = np.maximum.accumulate(np.arange(len(order)) * is_group_start) - 1
    previous_items = np.empty(len(order), np.int32)
    has_previous = (previous_indices >= 0) & (users[previous_indices] == users)
    has_previous &= np.asarray(data.user_ids != ANONYMOUS_ID, bool)[users]
    previous_items[order] = np.where(
        has_previous, rows.items[order[previous_indices]], len(item_ids)
    )
    return encode_context_column(
        name, "categorical", item_ids.append(pd.Index([""])), previous_items
    )
