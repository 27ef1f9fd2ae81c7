"""Building the training data that is sent to a worker."""

from dataclasses import replace
from typing import Any

import numpy as np

from recarena.data.dataset import Interactions
from recarena.protocol.encoded import EncodedDataset
from recarena.protocol.filters import merge_pairs, merge_repeats
from recarena.protocol.id_encoding import mask_pair_starts
from recarena.protocol.positives import Threshold, mask_positives
from recarena_adapters import Features
from recarena_adapters.arrays import build_id_mask
from recarena_adapters.interface import TrainData


def build_train_data(
    encoded: EncodedDataset,
    events: Interactions,
    threshold: Threshold,
    train: Interactions | None = None,
) -> TrainData:
    """Build a TrainData. `train` is the merged `events`, if the caller has computed them."""
    train = train or merge_repeats(events)
    columns = _build_row_columns(events, threshold, train)
    ratings = train.observed_ratings
    scale = None
    if len(ratings):
        scale = encoded.scale or (float(ratings.min()), float(ratings.max()))
    return TrainData(
        **columns,
        catalogue=build_id_mask(columns["items"], len(encoded.items)),
        scale=scale,
        user_features=encoded.user_features,
        item_features=encoded.item_features,
        item_words=encoded.item_words,
        item_vectors=encoded.item_vectors,
        item_clusters=encoded.item_clusters,
        event_context=encoded.build_pairs(events).context,
        clicks=encoded.clicks,
        user_seeds=(encoded.users.hashes & np.uint64(2**31 - 1)).astype(np.int32),
    )


def build_histories(
    trained: TrainData, events: Interactions, threshold: Threshold, n_users: int
) -> TrainData:
    """Build the histories of users to fold in to a model that was fitted on `trained`."""
    return replace(
        trained,
        **_build_row_columns(events, threshold),
        user_features=Features(n_users),
        item_vectors=None,
        event_context=None,
        excluded=None,
        user_seeds=None,
    )


def _build_row_columns(
    events: Interactions, threshold: Threshold, train: Interactions | None = None
) -> dict[str, Any]:
    """Build TrainData's per-pair columns, and the `event_*` columns that merging would lose."""
    train = merge_pairs(events) if train is None or train.context is not None else train
    has_repeats = len(train) < len(events)
    return {
        "users": train.users,
        "items": train.items,
        "ratings": np.full(len(train), np.nan, "f4")
        if train.ratings is None
        else train.ratings.astype("f4"),
        "counts": None if train.counts is None else train.counts.astype(np.float32),
        "times": train.times,
        "positives": mask_positives(train, threshold),
        "targets": train.targets,
        "event_rows": np.cumsum(mask_pair_starts(events), dtype=np.int32) - 1
        if has_repeats
        else None,
        "event_times": events.times if has_repeats else None,
        "event_targets": events.targets if has_repeats else None,
        "event_ratings": None
        if events.context is None or events.ratings is None
        else events.ratings.astype("f4"),
        "event_positions": events.positions,
    }
