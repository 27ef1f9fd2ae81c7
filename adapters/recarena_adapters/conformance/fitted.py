"""An adapter fitted as the harness fits it, with its scores as dense matrices."""

import numpy as np

from recarena_adapters._ranking.query import PairQuery, Query, TopK
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters.arrays import as_dense
from recarena_adapters.base import Adapter
from recarena_adapters.conformance.synthetic import SyntheticData
from recarena_adapters.data import Pairs

SEED = 7
K = 5


class Nonconforming(Exception):
    """The adapter breaks the contract. The message says what to change."""


def score_dense(adapter: Adapter, users: np.ndarray) -> np.ndarray:
    return np.array(as_dense(adapter.score(users)))


class FittedCase:
    """A fitted adapter. Matrices are users x items in the data's ids, with NaN where unscored."""

    def __init__(self, adapter: Adapter, data: SyntheticData) -> None:
        self.adapter = adapter
        self.data = data
        train_data = data.train_data()
        self.scorer = Scorer(adapter, train_data, SEED)
        self.view = self.scorer.view
        # These raise ModelError for a wrong shape, an infinite score or all-NaN scores.
        self.scorer.fit()
        self.scorer.check_sanity()
        self.scorer.recommend(Query(np.arange(train_data.n_users), K))

    @property
    def predicts_ratings(self) -> bool:
        return self.adapter.learns_from == "ratings"

    def recommend(self, query: Query) -> TopK:
        lists = self.scorer.recommend(query)
        assert lists
        return lists

    def score_in_adapter_ids(self) -> np.ndarray:
        """Return the users x items scores, indexed by the adapter's ids."""
        return score_dense(self.adapter, np.arange(self.view.train.n_users, dtype=np.int32))

    def score_in_data_ids(self) -> np.ndarray:
        """Return the users x items scores, indexed by the data's ids."""
        scores = np.full(self.data.seen.shape, np.nan)
        scores[np.ix_(self.view.user_index >= 0, self.view.item_index >= 0)] = (
            self.score_in_adapter_ids()
        )
        return scores

    def predict_masked(self, mask: np.ndarray) -> np.ndarray:
        """Predict the ratings of the pairs in the users x items `mask`, in row-major order."""
        users, items = (ids.astype(np.int32) for ids in np.nonzero(mask))
        times = None if self.data.times is None else self.data.times[mask]
        predictions = self.scorer.predict(PairQuery(Pairs(users, items, times)))
        assert predictions is not None
        return predictions

    def sample_pairs(self, user_count: int = 16, pairs_per_user: int = 24) -> Pairs:
        """Sample pairs in the adapter's ids, unsorted and with replacement."""
        rng = np.random.default_rng(0)
        train = self.view.train
        users = rng.choice(
            rng.integers(train.n_users, size=user_count), user_count * pairs_per_user
        )
        items = rng.integers(train.n_items, size=len(users))
        return Pairs(users.astype(np.int32), items.astype(np.int32))
