"""Beyond-accuracy metrics, which describe the top-k lists without using the test positives."""

import math
from collections.abc import Sequence

import numpy as np

from recarena.errors import InputError
from recarena.metrics.base import Metric, Rankings
from recarena.protocol.train_stats import TrainStats
from recarena_adapters.arrays import encode_pair_keys

HEAD_FRACTION = 0.2


class _BeyondAccuracy(Metric):
    accuracy = False
    bounds = (0.0, 1.0)


class Coverage(_BeyondAccuracy):
    """The fraction of the catalogue that is on some list."""

    per_user = False

    def overall(self, answers: Rankings) -> float:
        return float((_count_exposures(answers) > 0).mean())


class Gini(_BeyondAccuracy):
    """The inequality of items' exposure: 0 if it is even, and near 1 if one item has it all."""

    per_user = False
    higher_is_better = False

    def overall(self, answers: Rankings) -> float:
        exposure = np.sort(_count_exposures(answers))
        item_count = len(exposure)
        return float(
            (2 * np.arange(1, item_count + 1) - item_count - 1)
            @ exposure
            / max(item_count * exposure.sum(), 1)
        )


class Popularity(_BeyondAccuracy):
    """The mean fraction of training users who have a listed item."""

    higher_is_better = False

    def per_query(self, answers: Rankings) -> np.ndarray:
        return _average_over_lists(answers, answers.stats.popularity / answers.stats.trained_users)


class Novelty(_BeyondAccuracy):
    """The mean self-information of the listed items, in bits (Zhou et al., 2010)."""

    bounds = (0, math.inf)

    def per_query(self, answers: Rankings) -> np.ndarray:
        fractions = answers.stats.popularity.clip(1) / answers.stats.trained_users
        return _average_over_lists(answers, -np.log2(fractions))


class LongTail(_BeyondAccuracy):
    """The fraction of a list outside the most popular fifth of the items."""

    def per_query(self, answers: Rankings) -> np.ndarray:
        return _average_over_lists(answers, ~compute_head_mask(answers.stats))


class Diversity(_BeyondAccuracy):
    """The mean cosine distance between the attributes of two listed items (Ziegler et al., 2005).

    Items without attributes are ignored. A list with fewer than two remaining items has no value.
    """

    def check(self, stats: TrainStats) -> None:
        if not stats.item_features.n_columns:
            raise InputError(f"{self.name} needs item attributes, in `dataset.items`")

    def per_query(self, answers: Rankings) -> np.ndarray:
        from scipy.sparse import csr_matrix

        lists = answers.items
        features = answers.stats.item_features
        feature_counts = np.bincount(features.owners, minlength=features.n_ids)
        unit_vectors = features.matrix().astype(float)
        unit_vectors.data /= np.sqrt(feature_counts[features.owners])
        rows, ranks = np.nonzero((lists >= 0) & (feature_counts[lists] > 0))
        shape = (len(lists), features.n_ids)
        incidence = csr_matrix((np.ones(len(rows)), (rows, lists[rows, ranks])), shape)
        vector_sums = incidence @ unit_vectors
        lengths = np.bincount(rows, minlength=len(lists))
        # The squared norm of a sum of n unit vectors is n plus the cosines of all ordered pairs.
        cosine_sums = np.asarray(vector_sums.multiply(vector_sums).sum(axis=1)).ravel() - lengths
        return 1 - cosine_sums / np.where(lengths > 1, lengths * (lengths - 1), np.nan)


def compute_head_mask(stats: TrainStats) -> np.ndarray:
    """Return a mask of the most popular `HEAD_FRACTION` of the items that have a training row."""
    head_size = int(np.ceil(HEAD_FRACTION * np.count_nonzero(stats.popularity)))
    mask = np.zeros(stats.n_items, bool)
    mask[np.argsort(-stats.popularity, kind="stable")[:head_size]] = True
    return mask


def compute_overlap(model_lists: Sequence[np.ndarray]) -> np.ndarray:
    """Compute the Dice coefficient of the recommended (user, item) pairs, for each model pair."""
    from scipy.sparse import csr_matrix

    stacked = np.stack(model_lists)
    models, users, ranks = np.nonzero(stacked >= 0)
    _, pair_indices = np.unique(
        encode_pair_keys(users, stacked[models, users, ranks]), return_inverse=True
    )
    shape = (len(model_lists), int(pair_indices.max(initial=0)) + 1)
    incidence = csr_matrix((np.ones(len(pair_indices)), (models, pair_indices)), shape)
    intersections = (incidence @ incidence.T).toarray()
    return (
        2 * intersections / np.add.outer(intersections.diagonal(), intersections.diagonal()).clip(1)
    )


def _count_exposures(rankings: Rankings) -> np.ndarray:
    """Count the lists that contain each catalogue item."""
    lists = rankings.items
    stats = rankings.stats
    return np.bincount(lists[lists >= 0], minlength=stats.n_items)[stats.catalogue]


def _average_over_lists(rankings: Rankings, item_values: np.ndarray) -> np.ndarray:
    """Average `item_values` over each query's list. An empty list gives NaN."""
    is_item = rankings.items >= 0
    lengths = is_item.sum(axis=1)
    totals = (item_values[rankings.items] * is_item).sum(axis=1)
    return totals / np.where(lengths > 0, lengths, np.nan)
