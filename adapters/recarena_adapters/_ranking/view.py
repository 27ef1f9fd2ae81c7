"""The subset of a fold's training data that one model may see, in that model's own ids."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from recarena_adapters._ranking.reranker import Reranker
from recarena_adapters._ranking.train_data import TrainData, mask_to_index
from recarena_adapters.arrays import build_dense_index, build_id_mask
from recarena_adapters.base import Adapter, Unsuited
from recarena_adapters.data import Features, Pairs, Train


@dataclass(frozen=True)
class ModelView:
    """A model's index for each of the data set's ids (-1: unknown), and its training set."""

    user_index: np.ndarray
    item_index: np.ndarray
    _build: Callable[[], Train]

    @classmethod
    def from_indices(
        cls, adapter: Adapter, data: TrainData, user_index: np.ndarray, item_index: np.ndarray
    ) -> Self:
        """Restore a saved view. Its training set, which only fold-in reads, has no features."""

        def build() -> Train:
            users, items = (Features(int(index.max()) + 1) for index in (user_index, item_index))
            rows = data.mask_rows(adapter.learns_from)
            return _build_train(data, rows, user_index, item_index, users, items, items)

        return cls(user_index, item_index, build)

    @cached_property
    def train(self) -> Train:
        """Built lazily, since a loaded model may never need it."""
        return self._build()


def build_model_view(
    adapter: Adapter,
    train_data: TrainData,
    seed: int,
    threads: int,
    saved_item_index: np.ndarray | None = None,
) -> ModelView:
    """Select the rows that the adapter learns from, and number their ids densely.

    Libraries give ids without rows untrained or misleading scores, and the width of a matrix
    changes how some of them train. So a model gets only the ids that it can learn about.
    A loaded reranker keeps its `saved_item_index`, since earlier releases chose other items.
    """
    rows = train_data.mask_rows(adapter.learns_from)
    if not rows.any():
        row_kind = "ratings" if adapter.learns_from == "ratings" else "positives"
        raise Unsuited(f"the training rows hold no {row_kind} to learn from")
    warm_users, warm_items = train_data.mask_warm_ids(adapter.learns_from)
    if adapter.by_chance:  # it learns nothing, so it needs no rows to score an id
        warm_users, warm_items = np.ones_like(warm_users), warm_items | train_data.catalogue
    if isinstance(adapter, Reranker):  # a member may answer for any user
        warm_users = np.ones_like(warm_users)
        if saved_item_index is None:
            warm_items = _mask_known_items(train_data)
        else:
            warm_items = saved_item_index >= 0
    with_cold = adapter.scores_cold
    users, (user_features,) = _select_known_ids(warm_users, with_cold, train_data.user_features)
    attributes = train_data.item_features.beside(train_data.item_clusters)
    items, (item_features, item_words) = _select_known_ids(
        warm_items, with_cold, attributes, train_data.item_words
    )
    indices = build_dense_index(users), build_dense_index(items)

    def load_observations() -> tuple[Pairs, np.ndarray]:
        pairs, ratings = train_data.select_observations()
        return encode_pairs(pairs, train_data, *indices), ratings.copy()

    def build() -> Train:
        train = _build_train(train_data, rows, *indices, user_features, item_features, item_words)
        if adapter.learns_from == "ratings":
            unrated = _select_pairs(train_data, np.flatnonzero(~rows), *indices)
            train = replace(
                train, unrated=unrated.take((unrated.users >= 0) & (unrated.items >= 0))
            )
        if adapter.learns_from == "ratings" and train_data.event_context:
            train = replace(train, _load_observations=load_observations, clicks=train_data.clicks)
        vectors = None if train_data.item_vectors is None else train_data.item_vectors[items]
        return replace(train, seed=seed, threads=threads, item_vectors=vectors)

    return ModelView(*indices, build)


def encode_pairs(
    pairs: Pairs, data: TrainData, user_index: np.ndarray, item_index: np.ndarray
) -> Pairs:
    """Convert `pairs` and their context from the data set's ids to a model's."""
    context = data.vocabulary.encode(pairs.context) if pairs.context else None
    return Pairs(user_index[pairs.users], item_index[pairs.items], pairs.times, context)


def fold_in(
    adapter: Adapter, histories: TrainData, item_index: np.ndarray, count_unit: float | None = None
) -> tuple[Adapter | None, np.ndarray]:
    """Fold in the users who have a row that the model can use, and return their indices too."""
    rows = histories.mask_rows(adapter.learns_from) & (item_index[histories.items] >= 0)
    is_known = build_id_mask(histories.users[rows], histories.n_users)
    is_known |= adapter.by_chance or isinstance(adapter, Reranker)
    user_index = build_dense_index(is_known)
    if not is_known.any():
        return adapter, user_index
    users, items = Features(int(is_known.sum())), Features(int(item_index.max()) + 1)
    train = _build_train(histories, rows, user_index, item_index, users, items, items, count_unit)
    return adapter.fold_in(train), user_index


def _build_train(
    data: TrainData,
    rows: np.ndarray,
    user_index: np.ndarray,
    item_index: np.ndarray,
    user_features: Features,
    item_features: Features,
    item_words: Features,
    count_unit: float | None = None,
) -> Train:
    """Build a `Train` from the rows in the mask `rows`, in the model's ids."""
    row_index = mask_to_index(rows)
    pairs = _select_pairs(data, row_index, user_index, item_index)

    def load_low_rated() -> Pairs:
        low_pairs = _select_pairs(
            data, np.flatnonzero(~rows & ~np.isnan(data.ratings)), user_index, item_index
        )
        return low_pairs.take((low_pairs.users >= 0) & (low_pairs.items >= 0))

    return Train(
        users=pairs.users,
        items=pairs.items,
        ratings=data.ratings[row_index].copy(),
        counts=None if data.counts is None else data.counts[row_index].copy(),
        times=pairs.times,
        n_users=user_features.n_ids,
        n_items=item_features.n_ids,
        scale=data.scale,
        unrated=pairs.take(slice(0)),
        user_features=user_features,
        item_features=item_features,
        item_words=item_words,
        _load_events=lambda: data.select_events(rows),
        _load_low_rated=load_low_rated,
        _count_unit=count_unit,
        _user_seeds=None if data.user_seeds is None else data.user_seeds[user_index >= 0],
    )


def _select_pairs(
    data: TrainData, rows: np.ndarray | slice, user_index: np.ndarray, item_index: np.ndarray
) -> Pairs:
    pairs = Pairs(data.users, data.items, data.times).take(rows)
    return Pairs(user_index[pairs.users], item_index[pairs.items], pairs.times)


def _mask_known_items(data: TrainData) -> np.ndarray:
    """Mask the items that are in the catalogue, or have a training row or a feature."""
    mask = data.catalogue | (data.popularity > 0)
    for table in filter(None, (data.item_features, data.item_words, data.item_clusters)):
        mask[table.owners] = True
    return mask


def _select_known_ids(
    warm: np.ndarray, with_cold: bool, *tables: Features
) -> tuple[np.ndarray, list[Features]]:
    """Mask the ids that a model can score, and restrict `tables` to them.

    Only the feature columns of some `warm` id are kept. With `with_cold`, any id that has one of
    those columns is scorable too.
    """
    column_masks = [
        build_id_mask(table.columns[warm[table.owners]], table.n_columns) for table in tables
    ]
    is_known = warm.copy()
    if with_cold:
        for table, columns in zip(tables, column_masks, strict=True):
            is_known[table.owners[columns[table.columns]]] = True
    return is_known, [
        table.take(is_known, c) for table, c in zip(tables, column_masks, strict=True)
    ]
