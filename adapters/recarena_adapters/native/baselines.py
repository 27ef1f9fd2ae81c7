"""Non-personalised baselines."""

from typing import ClassVar

import numpy as np

from recarena_adapters import Adapter, FactorAdapter, Factors, Range, Train, Unsuited, Weight, param
from recarena_adapters._numerics.biases import DAMPING, fit_damped_biases
from recarena_adapters.base import copy_with
from recarena_adapters.data import DAY


class Popular(FactorAdapter):
    """The same list for everyone: items by their number of positives."""

    family = "baselines"
    weight: Weight = "binary"

    def factorise(self, train: Train) -> Factors:
        weights = train.weights(self.weight)
        popularity = np.bincount(train.items, weights, train.n_items).astype(np.float32)
        return Factors(np.ones((train.n_users, 1), np.float32), popularity[:, None])


class Recent(FactorAdapter):
    """The same list for everyone: recent bestsellers.

    score(i) = the item's positives within a window that ends at the last one. All-time
    popularity breaks ties. The window holds the latest `share` of all positives, which suits a busy
    shop and a quiet one alike, or the last `days` if that is given.
    """

    family = "baselines"
    needs = "times"
    citation = (
        "Ji, Sun, Zhang and Li (2020). A Re-visit of the Popularity Baseline in Recommender "
        "Systems. SIGIR."
    )

    share: float = param(0.05, Range(0.002, 1, log=True), when={"days": None})
    days: float | None = param(None)
    weight: Weight = "binary"

    def validate(self) -> None:
        if self.share > 1:
            raise ValueError("share must be at most 1")

    def factorise(self, train: Train) -> Factors:
        if train.times is None:
            raise Unsuited("it needs times, and the data has none")
        if self.days is None:
            window_start = np.quantile(train.times, 1 - self.share, method="higher")
        else:
            window_start = train.times.max() - self.days * DAY
        weights = train.weights(self.weight)
        is_in_window = train.times >= window_start
        window_counts = np.bincount(train.items, weights * is_in_window, train.n_items)
        total_counts = np.bincount(train.items, weights, train.n_items)
        # The second term is below 1, so it only breaks ties.
        scores = window_counts + total_counts / (total_counts.max() + 1)
        return Factors(np.ones((train.n_users, 1)), scores[:, None])


class Random(Adapter):
    """A seeded random order for each user: what chance alone scores."""

    family = "baselines"
    by_chance = True
    _user_seeds: np.ndarray | None = None
    _state_attributes: ClassVar = {
        "seed": "_seed",
        "item_count": "_n_items",
        "user_seeds": "_user_seeds",
    }

    def fit(self, train: Train) -> None:
        self._seed = train.seed
        self._n_items = train.n_items
        self._user_seeds = train._user_seeds

    def score(self, users: np.ndarray) -> np.ndarray:
        scores = np.empty((len(users), self._n_items), np.float32)
        # One generator per user makes the scores independent of the other users in the batch.
        user_seeds = users if self._user_seeds is None else self._user_seeds[users]
        for row, user_seed in zip(scores, user_seeds, strict=True):
            np.random.default_rng([self._seed, user_seed]).random(out=row, dtype=np.float32)
        return scores

    def fold_in(self, histories: Train) -> Adapter:
        return copy_with(self, _user_seeds=histories._user_seeds)


class Bias(FactorAdapter):
    """The global mean plus a damped bias for the user and one for the item.

    r(u, i) = mean + b_u + b_i
    """

    family = "baselines"
    learns_from = "ratings"
    citation = "Koren (2010). Factor in the Neighbors. ACM TKDD 4(1)."

    user_damping: float = param(DAMPING, Range(0.1, 100, log=True))
    item_damping: float = param(DAMPING, Range(0.1, 100, log=True))

    def factorise(self, train: Train) -> Factors:
        shape = (train.n_users, train.n_items)
        biases = fit_damped_biases(
            train.users, train.items, train.ratings, shape, self.user_damping, self.item_damping
        )
        users, items = (np.empty((count, 0)) for count in shape)
        return Factors.biased(users, items, biases.mean + biases.users, biases.items)


class ClickRate(FactorAdapter):
    """The training rows' click rate, or their mean rating, for every row.

    The rating of an item that has no training row is left to the fallback.
    """

    learns_from = "ratings"
    family = "baselines"
    by_chance = True

    def factorise(self, train: Train) -> Factors:
        mean = train.observations()[1].mean(dtype=float)
        return Factors(np.ones((train.n_users, 1)), np.full((train.n_items, 1), mean))
