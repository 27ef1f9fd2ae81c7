"""Encoding the context that a caller passes to `predict` and `recommend`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from recarena.data.context import (
    CALENDAR_FIELDS,
    ContextColumn,
    derive_calendar_field,
    encode_context_column,
    join_list_values,
    stack_context_columns,
)
from recarena.data.dataset import ContextField
from recarena.data.inference.kinds import parse_text_cells
from recarena.data.io.booleans import find_boolean_spellings, parse_boolean
from recarena.data.io.currency import strip_currency
from recarena.data.io.ids import as_text, to_arrow
from recarena.data.io.table import convert_foreign_frame, factorise_column
from recarena.errors import InputError, format_unknown_name
from recarena.protocol.context import ContextEncoder
from recarena_adapters import Context


def encode_query_context(encoder: ContextEncoder, values: Any, times: np.ndarray | None) -> Context:
    """Encode `values`, which maps each field to one value or one per row. Fields may be omitted."""
    values = {} if values is None else convert_foreign_frame(values)
    names = [field.name for field in encoder.fields]
    if not isinstance(values, Mapping | pd.DataFrame):
        raise InputError('context is a mapping or a DataFrame, such as {"weather": "rain"}')
    unknown_names = [name for name in values if name not in names]
    if unknown_names and not names:
        raise InputError("this model's data has no context")
    if unknown_names:
        raise InputError(format_unknown_name("context", unknown_names[0], names))
    columns = [_encode_field(field, values.get(field.name), times) for field in encoder.fields]
    lengths = {len(codes) for _, codes in columns} - {1}
    if len(lengths) > 1:
        raise InputError(f"the fields of context have different lengths: {sorted(lengths)}")
    row_count = min(lengths, default=1)
    fields, cells = stack_context_columns(
        [(f, np.broadcast_to(codes, row_count)) for f, codes in columns], row_count
    )
    return encoder.encode(cells, fields)


def serialize_fields(fields: Sequence[ContextField]) -> list[dict[str, Any]]:
    return [{"name": f.name, "kind": f.kind, "values": f.values[1:].tolist()} for f in fields]


def deserialize_fields(stored: Sequence[Mapping[str, Any]]) -> list[ContextField]:
    return [
        encode_context_column(
            f["name"], f["kind"], pd.Index(f["values"]), np.arange(len(f["values"]))
        )[0]
        for f in stored
    ]


def _encode_field(field: ContextField, value: Any, times: np.ndarray | None) -> ContextColumn:
    """Encode one field's `value`. An omitted calendar field is derived from `times`."""
    if value is None and field.name in CALENDAR_FIELDS and times is not None:
        return encode_context_column(
            field.name, field.kind, *derive_calendar_field(field.name, times)
        )
    is_single_value = not pd.api.types.is_list_like(value)
    if field.kind == "multi" and isinstance(value, list | tuple | set):
        is_single_value = all(
            map(pd.api.types.is_scalar, value)
        )  # one list, not a value for each row
        value = [*value]
    cells = pd.Series([value] if is_single_value else list(value), dtype=object)
    if field.kind == "numeric":
        numbers = _parse_numeric_cells(field, cells)
        return encode_context_column(
            field.name, field.kind, pd.Index(numbers), np.arange(len(cells))
        )
    text, codes = factorise_column(to_arrow(cells))
    values = parse_text_cells(text, field.kind, field.name)
    values = values.map(join_list_values) if field.kind == "multi" else values
    values = _respell_booleans(field, values)
    return encode_context_column(field.name, field.kind, pd.Index(values), codes)


def _parse_numeric_cells(field: ContextField, cells: pd.Series) -> pd.Series:
    """Convert a numeric field's values, which may be booleans or amounts of money, to floats."""
    is_present = cells.notna()
    numbers = pd.to_numeric(cells.where(is_present), errors="coerce").astype(float)
    if (is_unparsed := numbers.isna() & is_present).any():
        text = strip_currency(as_text(to_arrow(cells[is_unparsed]))).to_pandas()
        booleans = text.map(parse_boolean).astype(float)
        numbers[is_unparsed] = pd.to_numeric(text, errors="coerce").fillna(booleans).to_numpy(float)
    invalid = cells[numbers.isna() & is_present]
    if len(invalid):
        raise InputError(f"the context {field.name!r} takes numbers, not {invalid.iloc[0]!r}")
    return numbers


def _respell_booleans(field: ContextField, values: pd.Series) -> pd.Series:
    """Write each boolean as the field's data does, so that False matches "false", "no" or "0"."""
    levels = field.values[1:]
    if not (spellings := find_boolean_spellings(levels)):
        return values

    def respell_value(value: str) -> str:
        truth = parse_boolean(value)
        return value if truth is None or value in levels else spellings.get(truth, value)

    return values.map(respell_value)
