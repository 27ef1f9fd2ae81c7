"""B = I - P / diag(P), where P is the inverse of X'X + diag(ridges): three solvers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csc_matrix, csr_matrix

from recarena_adapters._numerics.linalg import (
    compute_leading_eigenvectors,
    factorise_gram,
    invert_gram,
)
from recarena_adapters._numerics.primitives import kernel
from recarena_adapters._numerics.sparse import multiply_by_dense, multiply_to_dense, scale_matrix
from recarena_adapters.arrays import iter_blocks

TARGETS_PER_BLOCK = 1300
INPUTS_PER_BLOCK = 4000
EMBEDDING_RANK = 48


def solve_dense(matrix: csr_matrix, ridges: np.ndarray) -> np.ndarray:
    """Compute B exactly, by inverting an items x items matrix."""
    weights = invert_gram(matrix, ridges)
    weights /= -weights.diagonal().copy()
    np.fill_diagonal(weights, 0)
    return weights


@dataclass(frozen=True)
class DualWeights:
    """B in implicit form, by Woodbury's identity from the inverse of a users x users matrix."""

    inverse: np.ndarray  # (I + Z Z')^-1, where Z = X / sqrt(ridges)
    transposed: csr_matrix  # Z'
    sqrt_ridges: np.ndarray  # sqrt(ridges)
    diagonal: np.ndarray  # diag(P) * ridges

    @classmethod
    def solve(cls, matrix: csr_matrix, ridges: np.ndarray) -> Self:
        roots = np.sqrt(ridges, dtype=np.float32)
        transposed = scale_matrix(matrix, columns=1 / roots).T.tocsr()
        inverse = invert_gram(transposed, 1)
        forms = _compute_quadratic_forms(
            transposed.indptr, transposed.indices, transposed.data, inverse
        )
        return cls(inverse, transposed, roots, (1 - forms).clip(1e-6).astype(np.float32))

    def multiply_rows(
        self, rows: csr_matrix, train_indices: np.ndarray | None = None
    ) -> np.ndarray:
        """Compute `rows` @ B.

        If `rows` are rows of X, pass their indices as `train_indices` to skip the dense product.
        """
        scaled_rows = scale_matrix(rows, columns=1 / self.sqrt_ridges)
        if train_indices is None:
            dual_coefficients = self.inverse @ multiply_to_dense(scaled_rows, self.transposed).T
            residuals = (
                scaled_rows.toarray() - multiply_by_dense(self.transposed, dual_coefficients).T
            )
        else:
            residuals = multiply_by_dense(self.transposed, self.inverse[train_indices].T).T
        scores = np.multiply(residuals, -self.sqrt_ridges / self.diagonal, order="C")
        entries = rows.tocoo()
        scores[entries.row, entries.col] += entries.data
        return scores


def solve_sparse(
    matrix: csr_matrix, ridges: np.ndarray, weight_count: int, seed: int
) -> csr_matrix:
    """Approximate B block by block (Steck, 2019), with `weight_count` weights per item.

    Each block of similar target items is regressed on the `INPUTS_PER_BLOCK` items nearest to it in
    the item graph, which include the targets.
    """
    item_count = matrix.shape[1]
    by_item = matrix.T.tocsr()
    user_degrees, item_degrees = (np.diff(csr.indptr).clip(1) for csr in (matrix, by_item))
    graph = scale_matrix(matrix, user_degrees**-0.5, item_degrees**-0.5)
    embedding = compute_leading_eigenvectors(graph, EMBEDDING_RANK, seed)
    embedding /= np.linalg.norm(embedding, axis=1, keepdims=True).clip(1e-12)
    weight_count = min(weight_count, INPUTS_PER_BLOCK, item_count)
    source_items = np.empty((item_count, weight_count), np.int32)
    values = np.empty((item_count, weight_count), np.float32)
    for targets in _bisect_items(np.arange(item_count), embedding):
        affinities = by_item @ (graph @ np.isin(np.arange(item_count), targets) / user_degrees**0.5)
        affinities[targets] = np.inf
        inputs = np.argsort(affinities, kind="stable")[-INPUTS_PER_BLOCK:]
        # The targets sort last in `inputs`, as their affinities are infinite.
        target_indices = np.arange(len(inputs) - len(targets), len(inputs))
        unit_vectors = np.eye(
            len(inputs), len(target_indices), -target_indices[0], np.float32, order="F"
        )
        cholesky_factor = factorise_gram(by_item[inputs].T.tocsr(), ridges[inputs])
        weights = lapack.spotrs(cholesky_factor, unit_vectors, lower=True, overwrite_b=True)[0].T
        weights /= -weights[np.arange(len(target_indices)), target_indices, None]
        weights[np.arange(len(target_indices)), target_indices] = 0
        for chunk in iter_blocks(len(target_indices), len(inputs)):
            order = np.argpartition(np.abs(weights[chunk]), -weight_count, axis=1)
            largest = order[:, -weight_count:]
            chunk_items = inputs[target_indices[chunk]]
            source_items[chunk_items] = inputs[largest]
            values[chunk_items] = np.take_along_axis(weights[chunk], largest, axis=1)
    columns = values.ravel(), source_items.ravel(), np.arange(item_count + 1) * weight_count
    return csc_matrix(columns, (item_count, item_count)).tocsr()


def _bisect_items(items: np.ndarray, embedding: np.ndarray) -> Iterator[np.ndarray]:
    """Bisect `items` along their principal axis into blocks of at most `TARGETS_PER_BLOCK`."""
    if len(items) <= TARGETS_PER_BLOCK:
        yield items
        return
    axis = np.linalg.eigh(np.atleast_2d(np.cov(embedding[items].T)))[1][:, -1]
    for half in np.array_split(items[np.argsort(embedding[items] @ axis, kind="stable")], 2):
        yield from _bisect_items(half, embedding)


@kernel
def _compute_quadratic_forms(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, matrix: np.ndarray
) -> np.ndarray:
    """Compute z' matrix z for each sparse row z."""
    forms = np.zeros(len(starts) - 1)
    for row in range(len(forms)):
        for a in range(starts[row], starts[row + 1]):
            for b in range(starts[row], starts[row + 1]):
                forms[row] += values[a] * values[b] * matrix[columns[a], columns[b]]
    return forms
