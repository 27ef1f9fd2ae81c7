"""Helpers that the adapters of several libraries share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from recarena_adapters import Adapter, Pairs, Train


def get_library_params(adapter: Adapter, *excluded: str) -> dict[str, Any]:
    """Collect the adapter's parameters as keyword arguments for its library."""
    return {name: getattr(adapter, name) for name in adapter.parameters if name not in excluded}


def score_per_user(pairs: Pairs, score: Callable[[int, np.ndarray], np.ndarray]) -> np.ndarray:
    """Score pairs with one call of `score(user, items)` for each user."""
    order = np.argsort(pairs.users, kind="stable")
    users, starts = np.unique(pairs.users[order], return_index=True)
    scores = np.empty(len(pairs))
    for user, rows in zip(users.tolist(), np.split(order, starts)[1:], strict=True):
        scores[rows] = score(user, pairs.items[rows])
    return scores


def build_labelled_pairs(
    train: Train, ratio: int, rng: np.random.Generator
) -> tuple[Pairs, np.ndarray]:
    """Return the positives (label 1), followed by `ratio` uniform negatives for each (label 0).

    A sample that is one of the user's positives is dropped. Cold items are never sampled, because
    the model would learn to score their attributes low.
    """
    users = np.repeat(train.users, ratio)
    items = rng.choice(np.unique(train.items), len(users))
    is_negative = np.asarray(train.matrix()[users, items]).ravel() == 0
    pairs = Pairs(
        np.append(train.users, users[is_negative]), np.append(train.items, items[is_negative])
    )
    return pairs, (np.arange(len(pairs)) < len(train)).astype(np.float32)
