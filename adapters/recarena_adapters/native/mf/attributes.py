"""Attributes as extra entries of the rating matrix, and as predictors of biases and vectors."""

from dataclasses import replace

import numpy as np

from recarena_adapters import Features
from recarena_adapters.arrays import find_row_starts
from recarena_adapters.native.mf.rating_matrix import RatingCSR

DUMMY_SCALE = 2.0  # present minus absent, in standard deviations of the ratings
MAX_DENSE_VALUES = 32  # up to this many values, an id gets an entry for each value that it lacks
N_NEGATIVES = 4  # absent values sampled per id above that, to avoid ids x values entries
MAX_ATTRIBUTE_ENTRIES = 32  # beyond this an id's entries are scaled down, so that its ratings count
REGRESSION_RIDGE = 5.0  # in ids of average weight


def filter_features(features: Features, id_mask: np.ndarray) -> Features:
    """Keep only the features of the ids in `id_mask`, without renumbering."""
    entries = id_mask[features.owners]
    return replace(features, owners=features.owners[entries], columns=features.columns[entries])


def build_dummy_entries(features: Features, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Build the attribute entries as ids, columns and values, with each column centred.

    An id whose attribute is missing has no entry for it, as that is not a negative.
    """
    width = features.n_columns
    present_keys = features.owners.astype(np.int64) * width + features.columns
    keys = [present_keys]
    for field in range(len(features.field_names)):
        columns = np.flatnonzero(features.fields == field)
        owners = np.unique(present_keys[features.fields[features.columns] == field] // width)
        if len(columns) > MAX_DENSE_VALUES:
            columns = rng.choice(columns, (len(owners), N_NEGATIVES))
        keys.append((owners[:, None] * width + columns).ravel())
    unique_keys, first_indices = np.unique(np.concatenate(keys), return_index=True)
    owners, columns = np.divmod(unique_keys, width)
    is_present = first_indices < len(present_keys)
    means = np.bincount(columns, is_present) / np.bincount(columns).clip(1)
    excess_ratios = np.maximum(np.bincount(owners) / MAX_ATTRIBUTE_ENTRIES, 1)[owners]
    return owners, columns, DUMMY_SCALE * (is_present - means[columns]) / np.sqrt(excess_ratios)


def append_attributes(
    ratings: RatingCSR, users: Features, items: Features, weight: float, rng: np.random.Generator
) -> RatingCSR:
    """Extend the ratings with a column for each user attribute and a row for each item's."""
    n_users, n_items = ratings.shape
    user_ids, user_attributes, user_values = build_dummy_entries(users, rng)
    item_ids, item_attributes, item_values = build_dummy_entries(items, rng)
    rating_rows = np.repeat(np.arange(n_users, dtype=np.int32), np.diff(ratings.starts))
    rows = np.concatenate([rating_rows, user_ids, n_users + item_attributes], dtype=np.int32)
    columns = np.concatenate([ratings.columns, n_items + user_attributes, item_ids], dtype=np.int32)
    values = np.concatenate([ratings.values, user_values, item_values], dtype=np.float32)
    order = np.argsort(rows, kind="stable")
    shape = n_users + items.n_columns, n_items + users.n_columns
    return ratings._replace(
        starts=find_row_starts(rows[order], shape[0]),
        columns=columns[order],
        values=values[order],
        shape=shape,
        attribute_weight=np.float32(weight),
    )


def predict_from_attributes(
    features: Features, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Predict each id's row of `targets` from its attributes, by weighted ridge regression."""
    from scipy.sparse import diags
    from scipy.sparse.linalg import LinearOperator, cg

    weights = weights / weights[weights > 0].mean()
    mean = np.average(targets, axis=0, weights=weights)
    design = features.matrix().astype(float)
    # Centring the columns leaves the intercept unpenalised. Done implicitly, it keeps them sparse.
    weighted = design.T @ diags(weights)
    totals = design.T @ weights
    gram = weighted @ design
    centre = totals / weights.sum()
    shape = (features.n_columns, targets.shape[1])
    size = features.n_columns * targets.shape[1]

    def apply_normal_matrix(flat: np.ndarray) -> np.ndarray:
        coefficients = flat.reshape(shape)
        return (
            gram @ coefficients
            - np.outer(totals, centre @ coefficients)
            + REGRESSION_RIDGE * coefficients
        )

    coefficients = cg(
        LinearOperator((size, size), apply_normal_matrix, dtype=float),
        (weighted @ (targets - mean)).ravel(),
        M=diags(np.repeat(1 / (totals + REGRESSION_RIDGE), shape[1])),
        maxiter=100,
    )[0].reshape(shape)
    return mean + design @ coefficients - centre @ coefficients
