"""Top-k accuracy with binary gain, as trec_eval defines it."""

import numpy as np

from recarena.errors import InputError
from recarena.metrics.base import Hits, Metric, Rankings
from recarena.protocol.train_stats import TrainStats


class _SumOverHits(Metric):
    """A metric that sums a gain for each hit, which is much faster than a users x k matrix."""

    bounds = (0, 1)

    def compute_gains(self, hits: Hits) -> np.ndarray:
        """Compute what each hit adds to its query's value."""
        raise NotImplementedError

    def per_query(self, answers: Rankings) -> np.ndarray:
        hits = answers.ranked_positives
        return np.bincount(hits.queries, self.compute_gains(hits), len(answers.n_positives))

    def per_row(self, answers: Rankings, even_shares: np.ndarray) -> np.ndarray:
        hits = answers.ranked_positives
        return np.bincount(hits.rows, self.compute_gains(hits), len(even_shares))


class Precision(_SumOverHits):
    """The fraction of the top k that are test positives."""

    def compute_gains(self, hits: Hits) -> np.ndarray:
        return np.full(len(hits.rows), 1 / self.k)


class Recall(_SumOverHits):
    """The fraction of a user's test positives that are in the top k."""

    def compute_gains(self, hits: Hits) -> np.ndarray:
        return 1 / hits.n_positives


class CappedRecall(_SumOverHits):
    """The hits in the top k, over the most that it could hold (Liang et al., 2018)."""

    def compute_gains(self, hits: Hits) -> np.ndarray:
        return 1 / np.minimum(hits.n_positives, self.k)


class HitRate(_SumOverHits):
    """The fraction of users with a test positive in the top k."""

    def compute_gains(self, hits: Hits) -> np.ndarray:
        return (hits.cumulative_hits == 1).astype(float)


class MRR(_SumOverHits):
    """The reciprocal rank of the first hit (Voorhees, 1999)."""

    def compute_gains(self, hits: Hits) -> np.ndarray:
        return (hits.cumulative_hits == 1) / hits.ranks


class MAP(_SumOverHits):
    """The sum of the precision at each hit, over the number of test positives."""

    def compute_gains(self, hits: Hits) -> np.ndarray:
        return hits.cumulative_hits / hits.ranks / hits.n_positives


class NDCG(_SumOverHits):
    """Hits discounted by rank, over the best possible (Järvelin and Kekäläinen, 2002)."""

    def compute_gains(self, hits: Hits) -> np.ndarray:
        discounts = 1 / np.log2(np.arange(self.k) + 2)
        ideal_dcg = discounts.cumsum()[np.minimum(hits.n_positives, self.k) - 1]
        return discounts[hits.ranks - 1] / ideal_dcg


class AUC(_SumOverHits):
    """The chance that a test positive ranks above another candidate (Rendle et al., 2009)."""

    needs = "ranks"

    def compute_gains(self, hits: Hits) -> np.ndarray:
        negatives_above = hits.ranks - hits.cumulative_hits
        return (1 - negatives_above / hits.n_negatives.clip(1)) / hits.n_positives


class Revenue(Metric):
    """The fraction of the test positives' value that is in the top k."""

    bounds = (0, 1)

    def check(self, stats: TrainStats) -> None:
        if not stats.has_values:
            raise InputError(f"{self.name} needs each row's value, in `dataset.columns.value`")

    def weights(self, answers: Rankings) -> np.ndarray:
        return np.bincount(answers.positive_queries, answers.positive_values)

    def per_query(self, answers: Rankings) -> np.ndarray:
        assert answers.positive_values is not None
        hits = answers.ranked_positives
        totals = self.weights(answers)
        hit_values = np.bincount(hits.queries, answers.positive_values[hits.rows], len(totals))
        return hit_values / np.where(totals > 0, totals, np.nan)
