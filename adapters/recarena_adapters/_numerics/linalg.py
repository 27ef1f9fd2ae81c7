"""Dense linear algebra in single precision, for the closed-form models."""

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse import csr_matrix

from recarena_adapters._numerics.sparse import multiply_by_dense, multiply_to_dense
from recarena_adapters.arrays import iter_slices
from recarena_adapters.base import ModelError

TILE_SIZE = 256
OVERSAMPLING = 0.15
POWER_STEPS = 6


def factorise_gram(inputs: csr_matrix, ridges: np.ndarray | float) -> np.ndarray:
    """Factor inputs.T @ inputs + diag(ridges), in place. Only the lower triangle is the factor."""
    gram = multiply_to_dense(inputs.T.tocsr(), inputs)
    gram.flat[:: len(gram) + 1] += ridges
    factor, failed = lapack.spotrf(gram.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise ModelError("the regularised Gram matrix is singular; try more regularisation")
    return factor


def invert_gram(inputs: csr_matrix, ridges: np.ndarray | float) -> np.ndarray:
    """Invert inputs.T @ inputs + diag(ridges), allocating only the result."""
    inverse = lapack.spotri(factorise_gram(inputs, ridges), lower=True, overwrite_c=True)[0].T
    for tile in iter_slices(len(inverse), TILE_SIZE):
        inverse[tile.stop :, tile] = inverse[tile, tile.stop :].T
        inverse[tile, tile] = np.triu(inverse[tile, tile]) + np.triu(inverse[tile, tile], 1).T
    return inverse


def compute_leading_eigenvectors(matrix: csr_matrix, rank: int, seed: int) -> np.ndarray:
    """Find the leading eigenvectors of matrix.T @ matrix as columns, by subspace iteration."""
    size = matrix.shape[1]
    transposed = matrix.T.tocsr()
    width = int(rank * (1 + OVERSAMPLING)) + 8
    if 2 * width >= min(matrix.shape):  # a full SVD is as fast
        return np.linalg.svd(matrix.toarray(), full_matrices=False)[2][:rank].T.astype(np.float32)
    basis = np.random.default_rng(seed).standard_normal((size, width), np.float32)
    for _ in range(POWER_STEPS):
        basis = _orthonormalise(multiply_by_dense(transposed, multiply_by_dense(matrix, basis)))
    projections = multiply_by_dense(matrix, basis)
    return basis @ np.linalg.eigh(projections.T @ projections)[1][:, : -rank - 1 : -1]


def _orthonormalise(vectors: np.ndarray) -> np.ndarray:
    """Orthonormalise the columns by Cholesky QR, which is faster than Householder QR."""
    factor, failed = lapack.spotrf(vectors.T @ vectors, lower=True)
    if failed:  # too ill-conditioned for Cholesky
        return np.linalg.qr(vectors)[0]
    return blas.strmm(1, lapack.strtri(factor, lower=True)[0], vectors.T, lower=1, overwrite_b=1).T
