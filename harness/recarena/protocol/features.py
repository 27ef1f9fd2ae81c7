"""Encoding a side table as one-hot features and as slice labels, independently of row order."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recarena.data.dataset import Kind, SideTable
from recarena.errors import InputError, format_unknown_name
from recarena_adapters import Features

MAX_BINS = 6
MIN_IDS_PER_COLUMN = 2  # a column set for only one id carries no more information than the id

type Entries = tuple[np.ndarray, pa.Array]  # indices into the ids, and a label for each index


def encode_features(table: SideTable | None, ids: pd.Index) -> tuple[Features, Features]:
    """Return the one-hot attribute features and word features of `ids`, given as strings."""
    attributes: dict[str, Entries] = {}
    words: dict[str, Entries] = {}
    if table is not None:
        frame = table.frame.reindex(ids)
        for name, kind in sorted(table.kinds.items()):
            (words if kind == "text" else attributes)[name] = _list_entries(frame[name], kind)
    return _encode_one_hot(attributes, len(ids)), _encode_one_hot(words, len(ids))


def label_groups(table: SideTable, column: str, ids: pd.Index) -> pd.Series:
    """Label each id by its value in `column`, for slicing. Multi-values are sorted and joined."""
    if column not in table.kinds:
        raise InputError(format_unknown_name("column", column, table.kinds))
    cells = table.frame[column].reindex(ids)
    if table.kinds[column] == "numeric":
        return _bin_by_quantile(cells)
    if table.kinds[column] == "multi":
        cells = cells.map(lambda values: "|".join(sorted(set(values))) or None, na_action="ignore")
    return cells.astype("category").cat.remove_unused_categories().cat.as_ordered()


def _bin_by_quantile(numbers: pd.Series) -> pd.Series:
    """Bin numbers by quantile, and label each bin with its lowest and highest value."""
    values = numbers.to_numpy(float, na_value=np.nan)
    sorted_values = np.sort(values[~np.isnan(values)])
    levels = np.unique(sorted_values)
    lows = (
        levels
        if len(levels) <= MAX_BINS
        else np.unique(sorted_values[np.arange(MAX_BINS) * len(sorted_values) // MAX_BINS])
    )
    if len(lows) == 1 < len(levels):  # the lowest value fills every band
        lows = levels[:2]
    highs = [*levels[np.searchsorted(levels, lows[1:]) - 1], *levels[-1:]]
    labels = [
        " to ".join(np.format_float_positional(end, trim="-") for end in sorted({low, high}))
        for low, high in zip(lows, highs, strict=True)
    ]
    codes = np.where(np.isnan(values), -1, np.searchsorted(lows, values, side="right") - 1)
    bands = pd.Categorical.from_codes(codes, labels, ordered=True)
    return pd.Series(bands, numbers.index, name=numbers.name)


def _list_entries(cells: pd.Series, kind: Kind) -> Entries:
    """List the (id index, label) entries of a column, splitting text and multi-values."""
    cells = _bin_by_quantile(cells) if kind == "numeric" else cells
    id_indices = np.flatnonzero(cells.notna())
    present = cells.iloc[id_indices].to_numpy(object)
    values = pa.array(present, pa.list_(pa.string()) if kind == "multi" else pa.string())
    if kind == "text":
        lowercase = pc.replace_substring_regex(pc.utf8_lower(values), "['\u2019]", "")
        values = pc.split_pattern_regex(lowercase, r"[^\pL\pM\pN]+")
    if kind in ("text", "multi"):
        id_indices = id_indices[pc.list_parent_indices(values).to_numpy()]
        values = values.flatten()
    is_nonempty = pc.not_equal(values, "").to_numpy(zero_copy_only=False)
    return id_indices[is_nonempty], values.filter(is_nonempty)


def _encode_one_hot(entries: dict[str, Entries], id_count: int) -> Features:
    from scipy.sparse import csr_matrix, hstack

    blocks = []
    labels = []
    names = []
    for name, (id_indices, values) in entries.items():
        levels = pc.unique(values).sort()
        columns = pc.index_in(values, levels).to_numpy()
        block = csr_matrix(
            (np.ones(len(id_indices), bool), (id_indices, columns)), (id_count, len(levels))
        )
        is_shared = block.getnnz(axis=0) >= MIN_IDS_PER_COLUMN
        if is_shared.any():
            blocks.append(block[:, is_shared])
            labels += levels.filter(is_shared).to_pylist()
            names.append(name)
    if not blocks:
        return Features(id_count)
    matrix = hstack(blocks, format="csr").sorted_indices().tocoo()
    fields = np.repeat(np.arange(len(blocks), dtype=np.int32), [b.shape[1] for b in blocks])
    id_indices = matrix.row.astype(np.int32)
    columns = matrix.col.astype(np.int32)
    return Features(id_count, id_indices, columns, fields, tuple(labels), tuple(names))
