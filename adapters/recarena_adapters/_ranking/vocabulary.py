"""The context columns that a model receives: those that occur in its training rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recarena_adapters.data import Context

MIN_BINS, MAX_BINS = 4, 64


@dataclass(frozen=True)
class Vocabulary:
    index: np.ndarray  # the model's column for each of the data set's, or -1
    fields: np.ndarray
    numbers: np.ndarray

    @classmethod
    def from_training(cls, context: Context) -> Self:
        """Keep the values that occur in `context`, and bin numeric fields by quantile."""
        sizes = np.diff(context.offsets, append=len(context.starts) - 1)
        value_counts = [
            np.bincount(cells, minlength=n) for cells, n in zip(context.cells.T, sizes, strict=True)
        ]
        entries = np.concatenate([[], *value_counts]).repeat(np.diff(context.starts))
        counts = np.bincount(context.columns, entries, len(context.fields))
        is_bin_start = counts > 0  # the data set's columns that begin a new column of the model
        is_known = counts > 0
        numbers = context.numbers.copy()
        n_bins = np.clip(round(len(context.cells) ** (1 / 3)), MIN_BINS, MAX_BINS)
        for field in np.unique(context.fields[is_bin_start & ~np.isnan(context.numbers)]):
            field_columns = np.flatnonzero(context.fields == field)
            seen_columns = field_columns[is_bin_start[field_columns]]
            if len(seen_columns) > n_bins:
                bins = (
                    (counts[seen_columns].cumsum() - counts[seen_columns])
                    * n_bins
                    // counts[seen_columns].sum()
                )
                is_bin_start[seen_columns] = np.diff(bins, prepend=-1) > 0
            is_known[field_columns] = True  # an unseen number still falls in a bin
            # Extend the first bin down to the field's lowest value.
            is_bin_start[seen_columns[0]] = False
            is_bin_start[field_columns[0]] = True
            numbers[field_columns[0]] = numbers[seen_columns[0]]
        index = np.where(is_known, is_bin_start.cumsum() - 1, -1).astype(np.int32)
        return cls(index, context.fields[is_bin_start], numbers[is_bin_start])

    def encode(self, context: Context) -> Context:
        """Convert `context` to the model's columns, dropping unknown values."""
        columns = self.index[context.columns]
        starts = np.append(0, np.cumsum(columns >= 0))[context.starts]
        encoded = replace(context, starts=starts, columns=columns[columns >= 0])
        return replace(encoded, fields=self.fields, numbers=self.numbers)
