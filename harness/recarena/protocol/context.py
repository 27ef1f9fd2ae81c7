"""Encoding context fields as one-hot columns. Models use the columns that occur in training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recarena.data.dataset import ContextField
from recarena.data.io.ids import LIST_DELIMITER, find_ids
from recarena_adapters import Context


@dataclass(frozen=True)
class ContextEncoder:
    fields: Sequence[ContextField]

    def encode(self, cells: np.ndarray, fields: Sequence[ContextField] | None = None) -> Context:
        """Encode `cells`, which index the values of `fields` (by default, of `self.fields`)."""
        context = self._default_context if fields is None else self._build_context(fields)
        return replace(context, cells=cells)

    @cached_property
    def _levels(self) -> list[pd.Index]:
        """The column labels of each field: its values, or the elements of its multi-values."""
        return [pd.Index(_list_elements(field).unique()).sort_values() for field in self.fields]

    @cached_property
    def _default_context(self) -> Context:
        return self._build_context(self.fields)

    def _build_context(self, fields: Sequence[ContextField]) -> Context:
        """Build a Context with no rows that maps each value of `fields` to its columns."""
        sizes = [np.zeros(1, int)]
        columns = []
        numbers = [np.empty(0)]
        column_offset = 0
        for field, levels in zip(fields, self._levels, strict=True):
            elements = _list_elements(field)
            if field.kind == "numeric" and len(levels):  # a new number maps to the level below
                level_indices = (levels.searchsorted(elements, "right") - 1).clip(0)
            elif len(levels):
                level_indices = find_ids(levels, elements)
            else:
                level_indices = np.full(len(elements), -1)
            is_known = level_indices >= 0
            sizes.append(np.bincount(elements.index[is_known], minlength=len(field.values)))
            columns.append(column_offset + level_indices[is_known])
            numbers.append(levels if field.kind == "numeric" else np.full(len(levels), np.nan))
            column_offset += len(levels)
        return Context(
            cells=np.empty((0, len(fields)), np.int8),
            offsets=np.cumsum([*map(len, sizes)], dtype=np.int32)[:-1] - 1,
            starts=np.concatenate(sizes).cumsum(),
            columns=np.concatenate([np.empty(0, int), *columns]).astype(np.int32),
            fields=np.arange(len(fields), dtype=np.int32).repeat([*map(len, self._levels)]),
            numbers=np.concatenate(numbers),
            names=tuple(field.name for field in fields),
        )


def _list_elements(field: ContextField) -> pd.Series:
    """List the elements of each value, indexed by its code. Code 0 means missing and is omitted."""
    values = pd.Series(field.values)[1:]
    return values.str.split(LIST_DELIMITER).explode() if field.kind == "multi" else values
