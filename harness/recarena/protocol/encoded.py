"""A data set prepared for splitting: in canonical order, filtered, and with encoded features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recarena._utils.parallel import look_up
from recarena.data.dataset import Dataset, DropCount, Interactions, SideTable
from recarena.data.io.ids import format_ids
from recarena.errors import InputError
from recarena.protocol.context import ContextEncoder
from recarena.protocol.data_hash import hash_candidates_v1, hash_data_v1
from recarena.protocol.embeddings import encode_vectors
from recarena.protocol.features import encode_features
from recarena.protocol.filters import Filter, merge_repeats
from recarena.protocol.id_encoding import (
    IdIndex,
    build_id_index,
    compute_sort_order,
    drop_unused_ids,
)
from recarena.protocol.splitting import Splitter
from recarena_adapters import Features, Pairs

MERGED_REPEATS_REASON = "merged: repeats of a pair"


@dataclass(frozen=True)
class EncodedDataset:
    rows: Interactions
    users: IdIndex
    items: IdIndex
    user_features: Features
    item_features: Features
    item_words: Features
    scale: tuple[float, float] | None  # only if declared
    all_positive: bool  # the data set declares every row a positive, whatever its rating
    test_sets: Mapping[str, np.ndarray]
    steps: tuple[DropCount, ...]  # their counts plus len(rows) equal `input_rows`
    candidates: np.ndarray | None = None  # a mask of the only items that may be recommended
    negatives: Pairs | None = None  # from `candidates.file`; ranked with each user's test items
    # Not hashed: the low-order digits of a language model's output depend on the processor.
    item_vectors: np.ndarray | None = None
    item_clusters: Features | None = None
    context: ContextEncoder = ContextEncoder(())  # noqa: RUF009
    clicks: bool = False
    seed: int = 0
    # If served lists are compared: the time of each user's first list, or infinity.
    first_list_times: np.ndarray | None = None

    @property
    def input_rows(self) -> int:
        return len(self.rows) + sum(step.rows for step in self.steps)

    @property
    def has_users(self) -> bool:
        return len(self.users) > 1 or self.users.anonymous_code is None

    def compute_hash(self) -> str:
        """Hash the content: neither the file's format nor its row order changes it."""
        vocabularies = [self.users.text.tolist(), self.items.text.tolist()]
        for field in self.context.fields:
            vocabularies.append([field.name, *map(str, field.values)])
        features = [self.user_features, self.item_features, self.item_words]
        return hash_data_v1(self.rows, vocabularies, features, self.scale, self.test_sets)

    def build_pairs(self, rows: Interactions) -> Pairs:
        """Build the test input for a worker. It omits the ratings, so that they cannot leak."""
        context = None if rows.context is None else self.context.encode(rows.context)
        return Pairs(rows.users, rows.items, rows.times, context)

    def compute_candidates_hash(self) -> str:
        return hash_candidates_v1(self.candidates, self.negatives)


def encode_dataset(
    dataset: Dataset,
    seed: int,
    row_filter: Filter,
    split: Splitter,
    *,
    feature_only_ids: bool = False,
) -> EncodedDataset:
    """Encode, sort, merge and filter. `feature_only_ids` adds ids that only a side table names."""
    user_ids = dataset.user_ids
    item_ids = dataset.item_ids
    # Ids first seen after a temporal cutoff must not affect the feature bins or which ids are cold.
    feature_only_ids |= split.filters_training
    if feature_only_ids:
        user_ids = _with_feature_only_ids(user_ids, dataset.user_table)
        item_ids = _with_feature_only_ids(item_ids, dataset.item_table)
    users, user_codes = build_id_index(user_ids, "users", seed)
    items, item_codes = build_id_index(item_ids, "items", seed)
    rows = dataset.rows
    rows = replace(
        rows, users=look_up(user_codes, rows.users), items=look_up(item_codes, rows.items)
    )
    steps = list(dataset.dropped)
    test_sets = dataset.test_sets

    def select_rows(selector: np.ndarray, reason: str = "") -> None:
        nonlocal rows, test_sets
        previous_count = len(rows)
        rows = rows.take(selector)
        test_sets = {name: mask[selector] for name, mask in test_sets.items()}
        steps.append(DropCount(reason, previous_count - len(rows)))
        if not len(rows):
            raise InputError(f"{dataset.name}: no row is left ({reason}); relax `filter`")

    select_rows(compute_sort_order(rows))
    is_retained = np.ones(len(rows), bool)
    for passes_filter, reason in [*row_filter.iter_rating_masks(rows)]:
        select_rows(passes_filter[is_retained], f"dropped: {reason}")
        is_retained &= passes_filter
    if not split.before_merging:
        unmerged_count = len(rows)
        rows = merge_repeats(rows)
        steps.append(DropCount(MERGED_REPEATS_REASON, unmerged_count - len(rows)))
    if row_filter.has_minimum and not split.filters_training:
        select_rows(row_filter.mask_k_core(rows), f"dropped: {row_filter.reason}")
    if len(rows) < len(dataset.rows) and not feature_only_ids:
        rows, users, items = drop_unused_ids(rows, users, items)

    user_features, _ = encode_features(dataset.user_table, users.text)
    item_features, item_words = encode_features(dataset.item_table, items.text)
    vectors, clusters = encode_vectors(dataset.item_table, items.text)
    feature_tables: dict[str, list] = {
        "users": [user_features],
        "items": [item_features, item_words, clusters],
    }
    if split.cold and not any(table and table.n_columns for table in feature_tables[split.cold]):
        raise InputError(
            f"a split with cold {split.cold} needs {split.cold[:-1]} features, and {dataset.name} "
            f"has none; give a table of {split.cold} under `dataset.{split.cold}`"
        )
    return EncodedDataset(
        rows=rows,
        users=users,
        items=items,
        user_features=user_features,
        item_features=item_features,
        item_words=item_words,
        scale=dataset.scale,
        all_positive=dataset.all_positive,
        test_sets=test_sets,
        steps=tuple(step for step in steps if step.rows),
        item_vectors=vectors,
        item_clusters=clusters,
        context=ContextEncoder(dataset.context),
        clicks=dataset.clicks,
        seed=seed,
    )


def encode_all(dataset: Dataset, seed: int, *, feature_only_ids: bool = False) -> EncodedDataset:
    """Encode every row, unfiltered and unmerged, for a fit on all the data."""
    unsplit = replace(dataset, test_sets={})
    return encode_dataset(unsplit, seed, Filter(), Splitter(), feature_only_ids=feature_only_ids)


def _with_feature_only_ids(ids: pd.Index, table: SideTable | None) -> pd.Index:
    if table is None:
        return ids
    return ids.append(table.frame.index.difference(format_ids(ids)).astype(object))
