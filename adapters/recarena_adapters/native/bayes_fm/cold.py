"""Vectors for the cold ids, which have attributes and no interaction."""

import numpy as np
from scipy.sparse import csc_matrix, diags, hstack

from recarena_adapters.native.bayes_fm import kernels
from recarena_adapters.native.bayes_fm.blocks import FeatureBlocks

RIDGE = 3
PASS_COUNT = 30


def infer_vectors(
    vectors: np.ndarray, counts: np.ndarray, features: FeatureBlocks, weight_by_popularity: bool
) -> None:
    """Overwrite the cold ids' vectors, by a regression of the rated ids' on their attributes.

    The chain's prior mean is biased for them: an empty implicit set implies very low popularity,
    and for the other ids the implicit sets absorb most of the attributes' effect.

    `weight_by_popularity` weights the intercept by the number of ratings. That suits items: most
    ratings go to the popular ones, which are also rated higher.
    """
    is_cold = (counts == 0) & (features.interacted.getnnz(axis=1) == 0)
    if not is_cold.any():
        return
    weights = np.sqrt(counts, dtype=np.float32)  # raw counts would let a few ids dominate
    predicted = np.zeros_like(vectors)
    if features.attributes:
        sqrt_weights = np.sqrt(weights / weights[counts > 0].mean())
        attributes = hstack(features.attributes, format="csr")
        targets = sqrt_weights[:, None] * (vectors - np.average(vectors, axis=0, weights=weights))
        predicted = attributes @ _solve_ridge((diags(sqrt_weights) @ attributes).tocsc(), targets)
    intercept = np.average(vectors - predicted, 0, weights**2 if weight_by_popularity else weights)
    vectors[is_cold] = intercept + predicted[is_cold]


def _solve_ridge(columns: csc_matrix, targets: np.ndarray) -> np.ndarray:
    """Solve by coordinate descent, which is Gibbs sampling without noise. Overwrites `targets`."""
    embeddings = np.zeros((columns.shape[1], targets.shape[1]), np.float32)
    unit_precisions = np.ones(targets.shape[1], np.float32)
    zero_normals = np.zeros_like(embeddings)
    for _ in range(PASS_COUNT):
        kernels.draw_embeddings(
            columns.indptr,
            columns.indices,
            columns.data,
            targets,
            unit_precisions,
            embeddings,
            RIDGE * unit_precisions,
            zero_normals,
            0.0,
        )
    return embeddings
