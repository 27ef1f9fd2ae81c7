"""The sparse matrix that the factorisation models fit."""

from typing import NamedTuple

import numpy as np

from recarena_adapters import Train
from recarena_adapters._numerics.scaling import RatingScaler
from recarena_adapters.arrays import find_row_starts


class RatingCSR(NamedTuple):
    """The observed entries of a matrix, in CSR form.

    The first `n_users` rows and `n_items` columns hold ratings, each with a weight of 1. An entry
    outside them is an attribute: it has `attribute_weight`, and is fitted without biases.
    """

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]
    n_users: int
    n_items: int
    attribute_weight: np.float32 = np.float32(0)

    @classmethod
    def from_train(cls, train: Train, scaler: RatingScaler) -> "RatingCSR":
        starts = find_row_starts(train.users, train.n_users)
        shape = (train.n_users, train.n_items)
        return cls(starts, train.items, scaler.transform(train.ratings), shape, *shape)

    def count_entries(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return (rating counts, attribute entry counts) for the rows, then for the columns."""
        row_totals = np.diff(self.starts)
        column_totals = np.bincount(self.columns, None, self.shape[1])
        row_ratings = row_totals.copy()
        column_ratings = column_totals.copy()
        row_ratings[self.n_users :] = column_ratings[self.n_items :] = 0
        row_ratings -= np.diff(
            np.flatnonzero(self.columns >= self.n_items).searchsorted(self.starts)
        )
        column_ratings -= np.bincount(
            self.columns[self.starts[self.n_users] :], None, self.shape[1]
        )
        return [
            (row_ratings, row_totals - row_ratings),
            (column_ratings, column_totals - column_ratings),
        ]

    def transpose(self) -> "RatingCSR":
        from scipy.sparse import csr_matrix

        csc = csr_matrix((self.values, self.columns, self.starts), self.shape).tocsc()
        return RatingCSR(
            csc.indptr.astype(np.intp),
            csc.indices.astype(np.int32, copy=False),
            csc.data,
            self.shape[::-1],
            self.n_items,
            self.n_users,
            self.attribute_weight,
        )
