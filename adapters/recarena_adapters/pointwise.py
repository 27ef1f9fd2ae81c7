"""Design matrices and scoring for models that predict from a user, an item and a context."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from recarena_adapters.arrays import iter_slices
from recarena_adapters.base import Adapter
from recarena_adapters.data import Context, Features, Pairs, Train

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

PAIRS_PER_BATCH = 1 << 16


def predict_all(
    model: Adapter, n_items: int, users: np.ndarray, context: Context | None = None
) -> np.ndarray:
    """Score every item for `users` with `model.predict`. `context`, if given, has one row."""
    scores = np.empty(len(users) * n_items)
    for batch in iter_slices(len(scores), PAIRS_PER_BATCH):
        rows, items = np.divmod(np.arange(batch.start, batch.stop), n_items)
        batch_context = context.take(np.zeros_like(rows)) if context else None
        scores[batch] = model.predict(
            Pairs(users[rows], items.astype(np.int32), None, batch_context)
        )
    return scores.reshape(len(users), n_items)


@dataclass(frozen=True)
class DesignMatrix:
    """The users' or the items' input features, for a model that learns a vector for each column.

    An id with training rows has a one-hot column; a cold id has only its attributes. The values
    of an attribute share a weight of 1, so that six genres count for no more than one.
    """

    matrix: csr_matrix  # ids x columns
    fields: np.ndarray  # each column's field: 0 for the one-hot ids, and attributes from 1
    warm: np.ndarray  # which ids have training rows

    @classmethod
    def from_ids(cls, ids: np.ndarray, features: Features, use_features: bool) -> DesignMatrix:
        from scipy.sparse import hstack, identity

        if not use_features:
            features = Features(features.n_ids)
        warm = np.bincount(ids, minlength=features.n_ids) > 0
        one_hot = identity(features.n_ids, np.float32, format="csr")[:, warm]
        keys = features.owners * np.int64(features.n_columns) + features.fields[features.columns]
        _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        attributes = features.matrix()
        attributes.data /= sizes[groups]
        fields = np.concatenate([np.zeros(one_hot.shape[1], np.int32), features.fields + 1])
        return cls(hstack([one_hot, attributes], format="csr", dtype=np.float32), fields, warm)


@dataclass(frozen=True)
class RowDesign:
    """A design matrix with the user's columns, then the item's, then the context's.

    Each row is a sum of blocks: one for its user, one for its item and one for each context field.
    Storing a row as the indices of its blocks takes one integer per block, however many columns the
    block has.
    """

    users: csr_matrix
    items: csr_matrix
    fields: np.ndarray  # each column's field
    n_context: int  # the number of context fields

    @classmethod
    def from_train(cls, train: Train, features: bool, context: Context | None) -> Self:
        users = DesignMatrix.from_ids(train.users, train.user_features, features)
        items = DesignMatrix.from_ids(train.items, train.item_features, features)
        fields = np.append(users.fields, users.fields.max() + 1 + items.fields)
        if context:
            fields = np.append(fields, fields.max() + 1 + context.fields)
        return cls(users.matrix, items.matrix, fields, len(context.names) if context else 0)

    def build_block_matrix(self, pairs: Pairs) -> csr_matrix:
        """Build the matrix of blocks x columns. Row 0 is empty, and stands for an unknown id."""
        from scipy.sparse import block_diag, csr_matrix

        width = len(self.fields) - self.users.shape[1] - self.items.shape[1]
        values = (
            pairs.context.values() if pairs.context and self.n_context else csr_matrix((0, width))
        )
        return block_diag([csr_matrix((1, 0)), self.users, self.items, values], "csr", np.float32)

    def encode_blocks(self, pairs: Pairs) -> np.ndarray:
        """Return the `build_block_matrix` rows of each pair's user, item and context fields."""
        n_users = self.users.shape[0]
        n_items = self.items.shape[0]
        codes = np.zeros((len(pairs), 2 + self.n_context), np.int32)
        codes[:, 0] = 1 + pairs.users
        codes[:, 1] = np.where(pairs.items < 0, 0, 1 + n_users + pairs.items)
        if pairs.context and self.n_context:
            codes[:, 2:] = pairs.context.cells + (1 + n_users + n_items + pairs.context.offsets)
        return codes
