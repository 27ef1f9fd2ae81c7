"""Reading a file of ids, such as the items that are in stock or each user's negatives."""

from pathlib import Path

import numpy as np
import pandas as pd

from recarena._utils.console import notices
from recarena._utils.csv_io import unescape_formula
from recarena._utils.sets import merge_unique
from recarena.data.dataset import Dataset
from recarena.data.io.column_names import find_column, is_standard_name
from recarena.data.io.ids import find_ids
from recarena.data.io.reading import read_source, read_table
from recarena.data.io.table import factorise_column
from recarena.data.spec import DataSpec
from recarena.errors import InputError
from recarena.protocol.id_encoding import IdIndex
from recarena_adapters import Pairs
from recarena_adapters.arrays import build_id_mask, decode_pair_keys, encode_pair_keys


def read_item_mask(path: Path, items: IdIndex, dataset: Dataset) -> np.ndarray:
    return mask_ids(read_ids(path, "item", items, dataset), items)


def mask_ids(ids: pd.Index, id_index: IdIndex) -> np.ndarray:
    """Mask the codes of `id_index` that occur in `ids`. Unknown ids are ignored."""
    codes = find_ids(id_index.text, ids)
    return build_id_mask(codes[codes >= 0], len(id_index))


def read_negatives(path: Path, users: IdIndex, items: IdIndex) -> Pairs:
    """Read lines of a user id and then item ids. In NCF's files, lines start with `(user,item)`."""
    table = read_source(path, DataSpec(layout="adjacency"))
    codes = []
    for column, id_index in enumerate((users, items)):
        values, rows = factorise_column(table.columns[column])
        text = pd.Index(values.to_pandas())
        value_codes = find_ids(id_index.text, text)
        codes.append(
            np.where(value_codes < 0, find_ids(id_index.text, text.str.strip("()")), value_codes)[
                rows
            ]
        )
    is_known = (codes[0] >= 0) & (codes[1] >= 0)
    if not is_known.any():
        raise InputError(
            f"{path} has no known user-item pair; each line needs a user id and then item ids"
        )
    keys = merge_unique(encode_pair_keys(codes[0][is_known], codes[1][is_known]))
    return Pairs(*decode_pair_keys(keys))


def read_ids(path: Path, role: str, id_index: IdIndex, dataset: Dataset) -> pd.Index:
    """Read the `role` column, found by the data's or a standard name, or else the first column."""
    table = read_table(path, header=False).map(unescape_formula)
    first_row = dict(enumerate(table.iloc[0])) if len(table) else {}
    column_index = find_column(first_row, role, dataset.spec)
    ids = pd.Index(table.iloc[:, column_index or 0])
    has_header = column_index is not None or any(map(is_standard_name, first_row.values()))
    if has_header and find_ids(id_index.text, ids[:1])[0] < 0:
        ids = ids[1:]
    ids = ids[ids != ""].unique()
    unknown_ids = ids[find_ids(id_index.text, ids) < 0]
    if len(unknown_ids):
        consequence = "get a non-personalised list" if role == "user" else "are left out"
        notices.print(
            f"{path}: {len(unknown_ids):,} {role}s, such as {unknown_ids[0]!r}, "
            f"are new and {consequence}."
        )
    if not len(ids) or (role == "item" and len(unknown_ids) == len(ids)):
        raise InputError(f"{path} names no {role} of this data")
    return ids
