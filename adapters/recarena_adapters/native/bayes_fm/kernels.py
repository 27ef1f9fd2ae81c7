"""The conditional draws of the Bayesian factorization machine.

The caller supplies the random numbers. Each draw changes its parameters in place, and keeps the
residuals up to date.
"""

import numpy as np

from recarena_adapters._numerics.primitives import inlined, kernel

ONE = np.float32(1)


@inlined
def _draw_step(gradient: float, precision: float, normal: float, overrelaxation: float) -> float:
    """Draw the change of a Gaussian variable, from the gradient of its log density.

    Overrelaxation (Adler, 1981) below 1 leaves the distribution invariant, and makes successive
    samples negatively correlated.
    """
    alpha = np.float32(overrelaxation)
    std = np.sqrt((ONE - alpha * alpha) / precision)
    return (ONE + alpha) * gradient / precision + std * normal


@kernel
def draw_vectors(
    starts: np.ndarray,
    rows: np.ndarray,
    column_ids: np.ndarray,
    column_vectors: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    vectors: np.ndarray,
    offsets: np.ndarray,
    precisions: np.ndarray,
    normals: np.ndarray,
    overrelaxation: float,
) -> None:
    """Draw the bias and factors of each user given the items' `column_vectors`, or the reverse.

    An id's ratings are `rows[starts[id]:starts[id + 1]]`, and the same slice of `column_ids`
    indexes `column_vectors`. `offsets` is `vectors` minus their prior means.
    """
    width = vectors.shape[1]
    max_count = np.diff(starts).max()
    # The weighted design matrix, transposed so that sums over an id's ratings are contiguous. Its
    # rows are padded, as a stride that is a multiple of 128 bytes causes cache conflicts.
    design = np.empty((width, (max_count | 31) + 17), np.float32)
    targets = np.empty(max_count, np.float32)
    for owner in range(len(vectors)):
        rating_rows = rows[starts[owner] : starts[owner + 1]]
        rated_ids = column_ids[starts[owner] : starts[owner + 1]]
        count = len(rating_rows)
        for j in range(count):
            sqrt_weight = np.sqrt(weights[rating_rows[j]])
            targets[j] = sqrt_weight * residuals[rating_rows[j]]
            column_vector = column_vectors[rated_ids[j]]
            for k in range(width):
                design[k, j] = sqrt_weight * column_vector[k]
            design[0, j] = sqrt_weight  # the bias multiplies 1, not the column's bias
        for k in range(width):
            gradient = -precisions[k] * offsets[owner, k]
            precision = precisions[k]
            for j in range(count):
                gradient += design[k, j] * targets[j]
                precision += design[k, j] * design[k, j]
            step = _draw_step(gradient, precision, normals[owner, k], overrelaxation)
            vectors[owner, k] += step
            offsets[owner, k] += step
            for j in range(count):
                targets[j] -= step * design[k, j]
        for j in range(count):
            residuals[rating_rows[j]] = targets[j] / design[0, j]


@kernel
def draw_embeddings(
    starts: np.ndarray,
    owners: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    offset_precisions: np.ndarray,
    embeddings: np.ndarray,
    precisions: np.ndarray,
    normals: np.ndarray,
    overrelaxation: float,
) -> None:
    """Draw each feature's embedding, which it adds to the prior means of the ids that have it."""
    width = embeddings.shape[1]
    steps = np.empty(width, np.float32)
    for column in range(len(embeddings)):
        feature_owners = owners[starts[column] : starts[column + 1]]
        feature_values = values[starts[column] : starts[column + 1]]
        steps[:] = 0
        squared_norm = np.float32(0)
        for j in range(len(feature_owners)):
            owner = np.uint32(feature_owners[j])
            value = feature_values[j]
            squared_norm += value * value
            for k in range(width):
                steps[k] += value * offsets[owner, k]
        for k in range(width):
            gradient = offset_precisions[k] * steps[k] - precisions[k] * embeddings[column, k]
            precision = offset_precisions[k] * squared_norm + precisions[k]
            steps[k] = _draw_step(gradient, precision, normals[column, k], overrelaxation)
            embeddings[column, k] += steps[k]
        for j in range(len(feature_owners)):
            owner = np.uint32(feature_owners[j])
            value = feature_values[j]
            for k in range(width):
                offsets[owner, k] -= value * steps[k]


@kernel
def draw_group_biases(
    groups: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    biases: np.ndarray,
    precision: float,
    normals: np.ndarray,
    overrelaxation: float,
) -> None:
    """Draw a bias for each group, given each rating's group."""
    gradients = np.float32(-precision) * biases
    precisions = np.full(len(biases), precision, np.float32)
    for row in range(len(groups)):
        gradients[groups[row]] += weights[row] * residuals[row]
        precisions[groups[row]] += weights[row]
    steps = np.empty_like(biases)
    for group in range(len(biases)):
        steps[group] = _draw_step(
            gradients[group], precisions[group], normals[group], overrelaxation
        )
    biases += steps
    for row in range(len(groups)):
        residuals[row] -= steps[groups[row]]


@kernel
def sum_weighted_squares(
    owners: np.ndarray, weights: np.ndarray, residuals: np.ndarray, n_owners: int
) -> np.ndarray:
    """Sum each id's weighted squared residuals."""
    sums = np.zeros(n_owners)
    for row in range(len(owners)):
        sums[owners[row]] += weights[row] * residuals[row] * residuals[row]
    return sums
