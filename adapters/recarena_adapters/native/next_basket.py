"""Models of repeat purchases. A basket is a user's target events of one time."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from recarena_adapters import Adapter, Range, Size, Train, Unsuited, param
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters._numerics.windows import compute_basket_ages
from recarena_adapters.arrays import (
    BLOCK_USERS,
    compute_in_blocks,
    encode_pair_keys,
    find_row_starts,
)
from recarena_adapters.base import copy_with

BESTSELLER_COUNT = 200  # later ranks come from the shared fallback, by all-time popularity
RECENT_FRACTION = 0.1


@dataclass(frozen=True)
class _Baskets:
    """One entry per distinct (basket, item) pair."""

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    ages: np.ndarray  # the number of later baskets of the same user
    counts: np.ndarray  # the number of baskets of each user

    @classmethod
    def from_train(cls, train: Train) -> Self:
        events = train.sequences()
        users, items, times = (
            column[events.targets] for column in (events.users, events.items, events.times)
        )
        counts, ages = compute_basket_ages(users, times, train.n_users)
        keys = encode_pair_keys(counts.cumsum()[users] - ages, items)  # (basket, item)
        distinct = np.sort(np.unique(keys, return_index=True)[1])
        return cls(users[distinct], items[distinct], times[distinct], ages[distinct], counts)

    def to_matrix(self, values: np.ndarray, n_items: int) -> Any:
        """Sum `values`, one per entry, into a users x items matrix."""
        from scipy.sparse import csr_matrix

        arrays = (
            values.astype(np.float32),
            self.items,
            find_row_starts(self.users, len(self.counts)),
        )
        matrix = csr_matrix(arrays, (len(self.counts), n_items), copy=True)
        matrix.sum_duplicates()
        return matrix


class BuyAgain(Adapter):
    """What the user buys most often and most lately, filled from recent bestsellers.

    score(u, i) = sum over u's baskets b that hold i of decay^(u's baskets after b) + fill s_i

    s_i is the item's share of the latest tenth of all purchases, over the bestseller's. At its
    default, `fill` does little but break ties and complete the list.
    """

    family = "next basket"
    citation = (
        "Li, Jullien, Ariannezhad and de Rijke (2023). A Next Basket Recommendation Reality Check. "
        "ACM TOIS 41(4)."
    )

    decay: float = param(0.9, Range(0.5, 1), at_least=0.01)
    fill: float = param(0.05, Range(0.02, 3, log=True), at_least=1e-6)

    _state_attributes: ClassVar = {
        "bestsellers": "_bestsellers",
        "left_matrix": "_left_matrix",
        "right_matrix": "_right_matrix",
    }

    def validate(self) -> None:
        if self.decay > 1:
            raise ValueError("decay must be at most 1")

    @classmethod
    def warm_up(cls) -> None:
        warm_up_kernels(cls())

    def fit(self, train: Train) -> None:
        from scipy.sparse import csr_matrix, identity, vstack

        baskets = _Baskets.from_train(train)
        if not len(baskets.items):
            raise Unsuited("the training rows hold no target event")
        is_recent = baskets.times >= np.quantile(baskets.times, 1 - RECENT_FRACTION, method="lower")
        sales = np.bincount(baskets.items, is_recent, train.n_items)
        sales[np.argsort(-sales, kind="stable")[BESTSELLER_COUNT:]] = 0
        self._bestsellers = np.where(sales > 0, self.fill * sales / sales.max(), np.nan)
        self._left_matrix = self._build_left_matrix(baskets, train.n_items)
        bestseller_row = csr_matrix(np.nan_to_num(self._bestsellers))
        self._right_matrix = vstack([identity(train.n_items), bestseller_row], "csr", np.float32)

    def score(self, users: np.ndarray) -> Any:
        from recarena_adapters._numerics.sparse import score_product

        return score_product(self._left_matrix[users], self._right_matrix)

    def score_new_user(self) -> np.ndarray:
        return self._bestsellers

    def fold_in(self, histories: Train) -> Adapter:
        baskets = _Baskets.from_train(histories)
        return copy_with(self, _left_matrix=self._build_left_matrix(baskets, histories.n_items))

    def _build_left_matrix(self, baskets: _Baskets, n_items: int) -> Any:
        from scipy.sparse import hstack

        # A final column of ones multiplies the bestseller row of `_right_matrix`.
        frequencies = baskets.to_matrix(self.decay**baskets.ages, n_items)
        return hstack([frequencies, np.ones((frequencies.shape[0], 1))], "csr", np.float32)


class TIFUKNN(Adapter):
    """The user's own decayed purchase frequencies, mixed with those of similar users.

    score(u) = alpha p_u + (1 - alpha) (the mean of p_v over u's nearest neighbours v)

    A user's baskets fall into at most `groups` runs of nearly equal length. p_u is the mean over
    runs, decayed by `group_decay` for each later run, of the mean over a run's baskets, decayed by
    `basket_decay` for each later one in it. Neighbours are nearest in Euclidean distance, and
    finding them takes time in proportion to all users for each user. A history that is folded in
    may have any trained user as a neighbour, its own earlier rows included.
    """

    family = "next basket"
    citation = (
        "Hu, He, Gao and Zhang (2020). Modeling Personalized Item Frequency Information for "
        "Next-basket Recommendation. SIGIR."
    )

    imports = ("scipy.sparse",)

    neighbours: int = param(300, Range(20, 1000, log=True), at_least=1)
    alpha: float = param(0.7, Range(0.1, 0.95))
    basket_decay: float = param(0.9, Range(0.5, 1), at_least=0.01)
    group_decay: float = param(0.7, Range(0.4, 1), at_least=0.01)
    groups: int = param(7, at_least=1)

    _state_attributes: ClassVar = {
        "vectors": "_vectors",
        "new_vectors": "_fold_in_vectors",
        "transposed_vectors": "_transposed_vectors",
        "offsets": "_half_squared_norms",
    }

    def validate(self) -> None:
        if max(self.alpha, self.basket_decay, self.group_decay) > 1:
            raise ValueError("alpha, basket_decay and group_decay must be at most 1")

    def memory_needed(self, size: Size) -> int:
        return 12 * BLOCK_USERS * size.users  # one block of distances and their indices

    def fit(self, train: Train) -> None:
        self._vectors = self._compute_frequencies(train)
        self._fold_in_vectors = None
        self._transposed_vectors = self._vectors.T.tocsr()
        half_squared_norms = np.asarray(self._vectors.power(2).sum(axis=1)).ravel() / 2
        self._half_squared_norms = np.where(
            np.diff(self._vectors.indptr) > 0, half_squared_norms, np.inf
        )

    def score(self, users: np.ndarray) -> Any:
        return compute_in_blocks(self._score_block, users, len(self._half_squared_norms))

    def _score_block(self, users: np.ndarray) -> Any:
        from scipy.sparse import csr_matrix

        vectors = self._vectors if self._fold_in_vectors is None else self._fold_in_vectors
        user_vectors = vectors[users]
        # Half the squared distance, minus the user's own term, which does not affect the order.
        distances = self._half_squared_norms - (user_vectors @ self._transposed_vectors).toarray()
        if self._fold_in_vectors is None:
            distances[np.arange(len(users)), users] = np.inf
        candidate_count = int(np.isfinite(self._half_squared_norms).sum()) - 1
        neighbour_count = max(min(self.neighbours, candidate_count), 0)
        order = np.argpartition(distances, max(neighbour_count - 1, 0))
        nearest = order[:, :neighbour_count].ravel()
        weights = np.full(len(nearest), (1 - self.alpha) / max(neighbour_count, 1), np.float32)
        averaging_matrix = csr_matrix(
            (weights, nearest, np.arange(len(users) + 1) * neighbour_count), distances.shape
        )
        return self.alpha * user_vectors + averaging_matrix @ self._vectors

    def fold_in(self, histories: Train) -> Adapter:
        return copy_with(self, _fold_in_vectors=self._compute_frequencies(histories))

    def _compute_frequencies(self, train: Train) -> Any:
        """Compute each user's decayed purchase frequencies p_u, as a users x items matrix."""
        baskets = _Baskets.from_train(train)
        basket_counts = baskets.counts[baskets.users]
        group_counts = np.minimum(basket_counts, self.groups)
        group_index = baskets.ages * group_counts // basket_counts  # 0 is the latest
        # The group's range of ages; -(-a // b) is ceiling division.
        start_age, end_age = (
            -(-(group_index + offset) * basket_counts // group_counts) for offset in (0, 1)
        )
        decay = self.group_decay**group_index * self.basket_decay ** (baskets.ages - start_age)
        return baskets.to_matrix(decay / (end_age - start_age) / group_counts, train.n_items)
