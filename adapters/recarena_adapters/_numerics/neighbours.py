"""Scoring for k-nearest-neighbour models, whose neighbours differ from pair to pair.

Call the side that has similarities x (users, in a user-based model) and the other side y. The
neighbours of a pair are the k most similar x's that have a row with its y; ties go to the lower id.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numba import njit
from scipy.sparse import csr_matrix

from recarena_adapters.arrays import iter_blocks
from recarena_adapters.data import Pairs

CSR = tuple[np.ndarray, np.ndarray, np.ndarray]  # indptr, indices, data
Options = tuple[int, int, bool]  # k, min_k and average


@dataclass(frozen=True)
class Neighbourhoods:
    """Scores by the weighted mean of the neighbours' values, or the sum of their similarities."""

    similarities: Any  # x by x: a matrix, or any object whose `__getitem__` returns rows
    values: csr_matrix  # users x items
    user_based: bool
    k: int
    min_k: int  # with fewer neighbours, the score is NaN
    min_similarity: float = np.finfo(np.float64).smallest_subnormal
    average: bool = True

    def score(self, users: np.ndarray) -> np.ndarray:
        if self.user_based:
            ranked = _sort_rows(self._select_similarity_rows(users))
            return _score_all(ranked, self._by_user, self.values.shape[1], self._options)
        by_item = _to_csr_arrays(self.values[users].T.tocsr())
        score_blocks = [
            _score_all(ranked, by_item, len(users), self._options) for ranked in self._ranked_items
        ]
        return np.hstack([block.T for block in score_blocks])

    def predict(self, pairs: Pairs) -> np.ndarray:
        xs, ys = (pairs.users, pairs.items) if self.user_based else (pairs.items, pairs.users)
        by_y = self._by_item if self.user_based else self._by_user
        order = np.argsort(xs, kind="stable")
        distinct, starts = np.unique(xs[order], return_index=True)
        starts = np.append(starts, len(xs))
        ys = ys[order].astype(np.int32)
        scores = np.empty(len(xs))
        for block in iter_blocks(len(distinct), self._n_x):
            pair_starts = starts[block.start : block.stop + 1]
            similar = self._select_similarity_rows(distinct[block])
            _score_pairs(similar, self._n_x, by_y, pair_starts, ys, self._options, scores)
        predictions = np.empty(len(xs))
        predictions[order] = scores
        return predictions

    def replace_users(self, values: csr_matrix) -> Self:
        """Copy an item-based model with other users' `values`, sharing the sorted neighbours."""
        clone = replace(self, values=values)
        vars(clone)["_ranked_items"] = self._ranked_items
        return clone

    @property
    def _options(self) -> Options:
        return self.k, self.min_k, self.average

    @property
    def _n_x(self) -> int:
        return self.values.shape[0 if self.user_based else 1]

    @cached_property
    def _by_user(self) -> CSR:
        return _to_csr_arrays(self.values)

    @cached_property
    def _by_item(self) -> CSR:
        return _to_csr_arrays(self.values.T.tocsr())

    @cached_property
    def _ranked_items(self) -> list[CSR]:
        # Cached, because every block of users needs all of them.
        items = np.arange(self._n_x)
        return [
            _sort_rows(self._select_similarity_rows(items[block]))
            for block in iter_blocks(self._n_x, self._n_x)
        ]

    def _select_similarity_rows(self, xs: np.ndarray) -> CSR:
        """Return the similarity rows of `xs`, without NaN or entries below `min_similarity`."""
        similar = csr_matrix(self.similarities[xs])
        similar.data[~(similar.data >= self.min_similarity)] = 0
        similar.eliminate_zeros()
        return _to_csr_arrays(similar)


def warm_up() -> None:
    """Compile the kernels, or load them from Numba's cache."""
    matrix = csr_matrix(np.ones((1, 1)))
    ids = np.zeros(1, np.int32)
    neighbourhoods = Neighbourhoods(matrix, matrix, user_based=True, k=1, min_k=1)
    neighbourhoods.score(ids)
    neighbourhoods.predict(Pairs(ids, ids))


def _to_csr_arrays(matrix: csr_matrix) -> CSR:
    """Convert to fixed types, so that each kernel compiles once. Unsigned indices are faster."""
    matrix.sort_indices()
    return (
        matrix.indptr.astype(np.uint64),
        matrix.indices.astype(np.uint32),
        matrix.data.astype("d"),
    )


def _sort_rows(similar: CSR) -> CSR:
    """Sort each row in place by descending similarity."""
    starts, neighbours, similarities = similar
    for start, stop in pairwise(starts.tolist()):
        order = start + np.argsort(-similarities[start:stop], kind="stable")
        neighbours[start:stop], similarities[start:stop] = neighbours[order], similarities[order]
    return similar


@njit(cache=True, nogil=True, inline="always")
def _aggregate_neighbours(count: float, weight: float, total: float, options: Options) -> float:
    """Score a pair from its neighbours' count, total similarity and weighted sum."""
    _, min_k, average = options
    weight = weight if count >= min_k else np.nan
    return total / weight if average else weight


@njit(cache=True, nogil=True, error_model="numpy")
def _score_all(ranked: CSR, by_x: CSR, n_y: int, options: Options) -> np.ndarray:
    """Score each row of `ranked` with every y.

    Neighbours are sorted by descending similarity, so each y uses the first k that have a value for
    it. `sums[y]` accumulates their count, total similarity and weighted sum.
    """
    ranked_starts, neighbours, similarities = ranked
    starts, ys, values = by_x
    scores = np.empty((len(ranked_starts) - 1, n_y))
    sums = np.empty((n_y, 3))
    k = options[0]
    for row in range(len(scores)):
        sums[:] = 0
        for n in range(ranked_starts[row], ranked_starts[row + 1]):
            neighbour, similarity = neighbours[n], similarities[n]
            for entry in range(starts[neighbour], starts[neighbour + 1]):
                y = ys[entry]
                is_neighbour = np.float64(sums[y, 0] < k)  # 0 or 1: a branch would be mispredicted
                sums[y, 0] += is_neighbour
                sums[y, 1] += is_neighbour * similarity
                sums[y, 2] += is_neighbour * similarity * values[entry]
        for column, totals in enumerate(sums):
            scores[row, column] = _aggregate_neighbours(totals[0], totals[1], totals[2], options)
    return scores


@njit(cache=True, nogil=True, error_model="numpy")
def _score_pairs(
    similar: CSR,
    n_x: int,
    by_y: CSR,
    pair_starts: np.ndarray,
    ys: np.ndarray,
    options: Options,
    scores: np.ndarray,
) -> None:
    """Score row r of `similar` with `ys[pair_starts[r] : pair_starts[r + 1]]`, into `scores`.

    An insertion sort keeps each pair's k largest similarities, and their values.
    """
    similar_starts, neighbours, similarities = similar
    starts, xs, values = by_y
    k = min(options[0], n_x)
    dense_similarities = np.zeros(n_x)
    top_similarities = np.empty(k)
    top_values = np.empty(k)
    for row in range(len(pair_starts) - 1):
        for entry in range(similar_starts[row], similar_starts[row + 1]):
            dense_similarities[neighbours[entry]] = similarities[entry]
        for pair in range(pair_starts[row], pair_starts[row + 1]):
            count = 0
            threshold = 0.0
            for entry in range(starts[ys[pair]], starts[ys[pair] + 1]):
                similarity = dense_similarities[xs[entry]]
                if similarity <= threshold:
                    continue
                n = min(count, k - 1)
                while n > 0 and top_similarities[n - 1] < similarity:
                    top_similarities[n], top_values[n] = top_similarities[n - 1], top_values[n - 1]
                    n -= 1
                top_similarities[n], top_values[n] = similarity, values[entry]
                count = min(count + 1, k)
                threshold = top_similarities[k - 1] if count == k else 0.0
            weight = total = 0.0
            for n in range(count):
                weight += top_similarities[n]
                total += top_similarities[n] * top_values[n]
            scores[pair] = _aggregate_neighbours(count, weight, total, options)
        for entry in range(similar_starts[row], similar_starts[row + 1]):
            dense_similarities[neighbours[entry]] = 0.0
