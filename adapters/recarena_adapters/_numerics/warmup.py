"""JIT warm-up: loads a native model's kernels before timing starts, by fitting it to toy data."""

import numpy as np

from recarena_adapters import Adapter, Features, Pairs, Train

ID_COUNT = 4


def warm_up_kernels(*models: Adapter) -> None:
    """Fit and score each model once. Pass the cheapest settings that reach each kernel."""
    users, items = (ids.astype(np.int32) for ids in np.nonzero(1 - np.eye(ID_COUNT)))
    ids = np.arange(ID_COUNT, dtype=np.int32)
    times = np.arange(len(users)) * 1e5
    features = Features(ID_COUNT, ids, ids % 2, np.zeros(2, np.int32), ("even", "odd"), ("parity",))
    train = Train(
        users=users,
        items=items,
        ratings=(1 + (users + 2 * items) % 5).astype(np.float32),
        counts=None,
        times=times,
        n_users=ID_COUNT,
        n_items=ID_COUNT,
        scale=(1, 5),
        unrated=Pairs(ids[:1], ids[:1], times[:1]),
        user_features=features,
        item_features=features,
        item_words=features,
    )
    for model in models:
        model.fit(train)
        model.score(ids)
        if model.learns_from == "ratings":
            model.predict(Pairs(users, items, times))
