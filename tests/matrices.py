"""Small training sets written as dense matrices, for models that are checked by dense algebra."""

import numpy as np

from recarena_adapters import Features, Pairs, Train
from recarena_adapters.arrays import as_dense


def draw_sparse_mask(shape, density, seed=0):
    """Draw a random mask with an entry in every row and every column."""
    rng = np.random.default_rng(seed)
    mask = rng.random(shape) < density
    mask[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] = True
    mask[rng.integers(shape[0], size=shape[1]), np.arange(shape[1])] = True
    return mask


def build_features(mask):
    owners, columns = (ids.astype(np.int32) for ids in np.nonzero(mask))
    labels = tuple(map(str, range(mask.shape[1])))
    return Features(len(mask), owners, columns, np.zeros(len(labels), np.int32), labels, ("tag",))


def build_train(seen, ratings=None, counts=None, times=None, attributes=None, words=None, seed=0):
    """Build a `Train`. `attributes` and `words` have a row per item; others are users x items."""
    seen = np.asarray(seen, bool)
    users, items = (ids.astype(np.int32) for ids in np.nonzero(seen))
    n_users, n_items = seen.shape
    return Train(
        users=users,
        items=items,
        ratings=(np.full(seen.shape, np.nan) if ratings is None else ratings)[seen].astype("f4"),
        counts=None if counts is None else counts[seen].astype("f4"),
        times=None if times is None else times[seen].astype("f8"),
        n_users=n_users,
        n_items=n_items,
        scale=None if ratings is None else (ratings.min(), ratings.max()),
        unrated=Pairs(users[:0], items[:0]),
        user_features=Features(n_users),
        item_features=Features(n_items) if attributes is None else build_features(attributes),
        item_words=Features(n_items) if words is None else build_features(words),
        seed=seed,
    )


def fit_and_score(model, train):
    """Fit `model`, and return its dense users x items scores."""
    model.fit(train)
    return as_dense(model.score(np.arange(train.n_users, dtype=np.int32)))
