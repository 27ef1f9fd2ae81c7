"""Slices of a fold's test rows, which are the same for every model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recarena.metrics.beyond_accuracy import compute_head_mask
from recarena.protocol.fold import Fold

ACTIVITY_BANDS = {"no rows": 0, "1-4 rows": 1, "5-19 rows": 5, "20-99 rows": 20, "100+ rows": 100}


@dataclass(frozen=True)
class SliceDefinition:
    name: str
    labels: tuple[str, ...]
    label_indices: np.ndarray  # each test row's index in `labels`


def build_slice_definitions(
    fold: Fold, user_attributes: Mapping[str, pd.Categorical]
) -> list[SliceDefinition]:
    """Build the standard slice dimensions, and one for each of `user_attributes`."""
    stats = fold.stats
    users, items = fold.test.users, fold.test.items
    activity_bands = np.digitize(stats.activity, list(ACTIVITY_BANDS.values())) - 1
    item_bands = np.select([compute_head_mask(stats), stats.popularity > 0], [0, 1], 2)
    is_warm = stats.warm_users[users] & stats.warm_items[items]
    definitions = []
    if fold.repeat_mask is not None:
        is_new = ~fold.repeat_mask
        definitions.append(SliceDefinition("repeats", ("repeat", "new"), is_new.view(np.int8)))
    definitions += [
        SliceDefinition("cases", ("warm", "cold"), (~is_warm).view(np.int8)),
        SliceDefinition(
            "user activity", tuple(ACTIVITY_BANDS), activity_bands.astype(np.int8)[users]
        ),
        SliceDefinition(
            "item popularity",
            ("top 20%", "long tail", "no rows"),
            item_bands.astype(np.int8)[items],
        ),
    ]
    for name, attribute in user_attributes.items():
        labels = (*map(str, attribute.categories), "(no value)")
        user_labels = attribute.codes.astype(np.int32) % len(labels)  # code -1 is the last label
        definitions.append(SliceDefinition(name, labels, user_labels[users]))
    return definitions
