"""TF-IDF vectors of the items' attributes and words."""

from typing import Any

import numpy as np

from recarena_adapters.data import CLUSTER_FIELD_PREFIX, Train


def compute_tf_idf(train: Train, words: float = 1, rarity: float = 1, normalise: float = 1) -> Any:
    """Build a sparse TF-IDF row for each item, without the embedding clusters.

    `words` is the weight of words relative to attributes, `rarity` the exponent of the IDF, and
    `normalise` the exponent of the row norm that divides each row. `ContentKNN` has the formula.
    """
    from scipy.sparse import hstack

    features = train.item_features
    is_attribute = np.array(
        [not name.startswith(CLUSTER_FIELD_PREFIX) for name in features.field_names], bool
    )
    matrices = (
        features.matrix()[:, is_attribute[features.fields]],
        words * train.item_words.matrix(),
    )
    vectors = hstack(matrices, "csr", np.float32)
    vectors.eliminate_zeros()
    item_counts = np.bincount(vectors.indices)[vectors.indices]
    vectors.data *= np.log1p(train.n_items / item_counts) ** rarity
    items = vectors.tocoo().row
    vectors.data /= np.bincount(items, vectors.data**2)[items] ** (normalise / 2)
    return vectors
