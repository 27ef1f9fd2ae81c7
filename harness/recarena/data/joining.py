"""Match and concatenate data sets that were read from files, and so have text ids."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recarena._utils.sets import is_member
from recarena.data.context import concat_context
from recarena.data.dataset import Dataset, DropCount, Interactions
from recarena.data.io.ids import find_ids
from recarena.data.spec import DataSpec
from recarena.errors import InputError
from recarena_adapters.arrays import encode_pair_keys


def mark_shared_pairs(data: Dataset, reference: Dataset) -> np.ndarray:
    """Mark the rows of `data` whose (user, item) pair is in `reference`."""
    users = data.user_ids.get_indexer(reference.user_ids)[reference.rows.users]
    items = data.item_ids.get_indexer(reference.item_ids)[reference.rows.items]
    reference_keys = encode_pair_keys(users, items)[(users >= 0) & (items >= 0)]
    return is_member(encode_pair_keys(data.rows.users, data.rows.items), reference_keys)


def concat_split_files(files: Mapping[str, Dataset], spec: DataSpec) -> Dataset:
    """Concatenate the files of a given split, which were all read with `spec`.

    The first is the training file. Each other file becomes a test set, named by its key in `files`.
    """
    datasets = list(files.values())
    train = datasets[0]
    for dataset in datasets:
        if train.rows.ratings is None and dataset.rows.ratings is not None:
            raise InputError(f"{dataset.name} has ratings but {train.name} has none to learn from")
    user_ids, users = _merge_ids([(dataset.user_ids, dataset.rows.users) for dataset in datasets])
    item_ids, items = _merge_ids([(dataset.item_ids, dataset.rows.items) for dataset in datasets])

    def concat_column(column: str, fill_value: float) -> np.ndarray | None:
        columns = [(getattr(dataset.rows, column), len(dataset.rows)) for dataset in datasets]
        if all(values is None for values, _ in columns):
            return None
        return np.concatenate([np.full(n, fill_value) if v is None else v for v, n in columns])

    notes = [f"{dataset.name}: {note}" for dataset in datasets for note in dataset.notes]
    untimed_names = [dataset.name for dataset in datasets if dataset.rows.times is None]
    if 0 < len(untimed_names) < len(datasets):
        notes.append(f"{untimed_names[0]} has no times, so no file's times are used.")
    times = None if untimed_names else concat_column("times", np.nan)
    ratings = concat_column("ratings", np.nan)
    counts = concat_column("counts", 1.0)
    targets = concat_column("targets", True)
    values = concat_column("values", 0.0)
    dropped: Counter[str] = Counter()
    for dataset in datasets:
        dropped.update({drop.reason: drop.rows for drop in dataset.dropped})
    assert train.spec is not None
    shared_options = {
        k: v for k, v in train.spec if all(getattr(dataset.spec, k) == v for dataset in datasets)
    }
    file_indices = np.repeat(
        np.arange(len(datasets), dtype=np.int8), [len(dataset.rows) for dataset in datasets]
    )
    positions = concat_column("positions", 0.0)
    if positions is not None:  # each file follows the one before it
        positions += file_indices * (positions.max() + 1)
    fields, cells = concat_context(datasets)
    return replace(
        train,
        rows=Interactions(users, items, ratings, counts, times, targets, values, positions, cells),
        context=fields,
        item_titles=None,
        user_ids=user_ids,
        item_ids=item_ids,
        dropped=tuple(DropCount(*drop) for drop in dropped.items()),
        notes=tuple(notes),
        test_sets={name: file_indices == index for index, name in enumerate(files) if index},
        spec=spec.model_copy(update=shared_options),
    )


def _merge_ids(
    encoded_columns: Sequence[tuple[pd.Index, np.ndarray]],
) -> tuple[pd.Index, np.ndarray]:
    """Merge the ids of several (ids, codes) columns into one index, and remap their codes."""
    (ids, first_codes), *remaining_columns = encoded_columns
    codes = [first_codes]
    for next_ids, next_codes in remaining_columns:
        positions = find_ids(ids, next_ids)
        is_new = positions < 0
        positions[is_new] = len(ids) + np.arange(is_new.sum())
        ids = ids.append(next_ids[is_new])
        codes.append(positions[next_codes])
    return ids, np.concatenate(codes, dtype=np.int32)
