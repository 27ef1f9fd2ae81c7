"""The ids' features, as sparse blocks of ids x columns whose rows have unit norm."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recarena_adapters import Features, Train


@dataclass(frozen=True)
class FeatureBlocks:
    """The blocks of the users or the items: one per attribute, and the implicit sets."""

    attributes: list[csr_matrix]
    interacted: csr_matrix

    @property
    def blocks(self) -> list[csr_matrix]:
        return [block for block in (self.interacted, *self.attributes) if block.nnz]


def build_feature_blocks(train: Train, features: bool, implicit: bool) -> list[FeatureBlocks]:
    """Build the users' feature blocks and the items'."""
    tables = (train.user_features, train.item_features)
    if implicit:
        implicit_blocks = list(_build_implicit_blocks(train))
    else:
        implicit_blocks = [csr_matrix((table.n_ids, 0)) for table in tables]
    return [
        FeatureBlocks(_build_attribute_blocks(table) if features else [], interacted)
        for table, interacted in zip(tables, implicit_blocks, strict=True)
    ]


def _normalise_rows(indicators: csr_matrix) -> csr_matrix:
    """Scale each row of the binary matrix `indicators` to unit norm."""
    entry_counts = np.diff(indicators.indptr)
    values = np.repeat(np.maximum(entry_counts, 1) ** -0.5, entry_counts).astype(np.float32)
    return csr_matrix((values, indicators.indices, indicators.indptr), indicators.shape)


def _build_attribute_blocks(features: Features) -> list[csr_matrix]:
    """Build a block for each attribute."""
    matrix = features.matrix()
    return [
        _normalise_rows(matrix[:, features.fields == field])
        for field in range(len(features.field_names))
    ]


def _build_implicit_blocks(train: Train) -> tuple[csr_matrix, csr_matrix]:
    """Build the implicit sets, as in SVD++: each user's items, rated or not, and the reverse."""
    rated = train.matrix()
    unrated = train.unrated
    ones = np.ones(len(unrated), np.float32)
    interacted = rated + csr_matrix((ones, (unrated.users, unrated.items)), rated.shape)
    return _normalise_rows(interacted), _normalise_rows(interacted.T.tocsr())
