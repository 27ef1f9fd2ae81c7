"""The contract between the evaluator and a metric."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from recarena._utils.text import get_first_line
from recarena.protocol.train_stats import TrainStats


@dataclass(frozen=True)
class Predictions:
    """What a rating metric is given. Each rated test row is a query.

    Attributes
    ----------
    predicted, actual : ndarray of float
        The predictions are clipped to the scale, and completed by the fallback. For clicks they
        are probabilities, beside labels of 0 and 1.
    users, slices : ndarray of int
        Each row's user, and the slice in whose mean it will count.

    Examples
    --------
    >>> import recarena
    >>> class WithinAStar(recarena.Metric):
    ...     needs = "ratings"
    ...     def per_query(self, answers):
    ...         return abs(answers.predicted - answers.actual) <= 1
    >>> WithinAStar().per_query(Predictions(np.array([4.2, 2.5]), np.array([5, 4]))).tolist()
    [True, False]
    """

    predicted: np.ndarray
    actual: np.ndarray
    users: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    slices: np.ndarray = field(default_factory=lambda: np.empty(0, int))


@dataclass(frozen=True)
class Hits:
    """The test positives that were ranked, as parallel arrays."""

    rows: np.ndarray  # indices into the test positives
    queries: np.ndarray
    ranks: np.ndarray  # 1-based
    cumulative_hits: np.ndarray  # the query's hit count up to and including this rank
    n_positives: np.ndarray  # the query's test positives, including any outside the catalogue
    n_negatives: np.ndarray  # the query's candidates that are not hits

    def truncate(self, k: int) -> Hits:
        """Keep the hits whose rank is at most `k`."""
        in_top_k = self.ranks <= k
        return Hits(*(column[in_top_k] for column in vars(self).values()))


@dataclass(frozen=True)
class Rankings:
    """What a top-k metric is given. Each user with a test positive is a query.

    Attributes
    ----------
    items : ndarray of int, shape (queries, k)
        The recommended items, best first. A short list ends in -1.
    hits : ndarray of bool, shape (queries, k)
        Which of them are test positives.
    n_positives : ndarray of int, shape (queries,)
        How many test positives each query has.
    stats
        Of the training rows: each item's `popularity`, the `catalogue` mask and `item_features`.

    Examples
    --------
    >>> import pandas as pd, recarena
    >>> class Length(recarena.Metric):
    ...     def per_query(self, answers):
    ...         return (answers.items >= 0).sum(axis=1)
    >>> data = pd.DataFrame({"user": [n // 5 for n in range(100)], "item": [*range(25)] * 4})
    >>> experiment = {"dataset": data, "metrics": [Length(k=3)], "models": "native.popular"}
    >>> recarena.run(experiment, report=False).leaderboard["Length@3"].item()
    3.0
    """

    ranked_positives: Hits
    n_positives: np.ndarray
    stats: TrainStats
    lists: np.ndarray  # the top-k lists of all test users, shared between slices
    list_indices: np.ndarray  # each query's row in `lists`
    positive_queries: np.ndarray  # each test positive's query index
    positive_values: np.ndarray | None  # each test positive's entry in the `value` column

    @cached_property
    def items(self) -> np.ndarray:
        return self.lists[self.list_indices]

    @cached_property
    def hits(self) -> np.ndarray:
        hits = np.zeros(self.items.shape, bool)
        hits[self.ranked_positives.queries, self.ranked_positives.ranks - 1] = True
        return hits


class Metric:
    """An evaluation metric: subclass this, and write `per_query`.

    The metric's value is the mean over queries. From that the evaluator derives its slices, its
    confidence interval and its tests, and tuning can aim at it. The docstring's first line
    explains it in reports.

    Attributes
    ----------
    k : int
        The cut-off, as in ``Mine@10``.
    needs : {"lists", "ratings"}
        Whether `per_query` is given `Rankings` or `Predictions`.
    higher_is_better : bool
    bounds : (float, float)
        The lowest and the highest possible value, to which intervals are clipped.
    accuracy : bool
        Whether it measures accuracy. Only then is it sliced, and compared with the baseline's.

    Examples
    --------
    >>> import recarena
    >>> class F1(recarena.Metric):
    ...     '''The harmonic mean of precision and recall.'''
    ...     bounds = (0, 1)
    ...     def per_query(self, answers):
    ...         return 2 * answers.hits.sum(axis=1) / (self.k + answers.n_positives)
    >>> F1(k=10).name
    'F1@10'
    """

    needs: ClassVar[Literal["ratings", "lists", "ranks"]] = "lists"
    higher_is_better: ClassVar[bool] = True
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    accuracy: ClassVar[bool] = True
    per_user: ClassVar[bool] = True  # if False, the metric defines `overall` and has no interval
    pooled: ClassVar[bool] = False  # whether a query's value depends on the other queries

    def __init__(self, k: int = 0, name: str = "") -> None:
        self.k = k
        self.name = name or type(self).__name__ + (f"@{k}" if k else "")

    @property
    def sign(self) -> int:
        """1 if higher is better, and otherwise -1."""
        return 1 if self.higher_is_better else -1

    @property
    def of_ratings(self) -> bool:
        return self.needs == "ratings"

    @property
    def description(self) -> str:
        return get_first_line(type(self).__doc__)

    def per_query(self, answers: Any) -> np.ndarray:
        """Compute a value for each query. NaN leaves a query out of the mean."""
        raise NotImplementedError(f"{type(self).__name__} must define per_query(answers)")

    def weights(self, answers: Any) -> np.ndarray | None:
        """Give each query's weight in the mean, if they are not equal."""
        return None

    def overall(self, answers: Any) -> float:
        """Compute the value of a metric that is not a mean, and so sets `per_user = False`."""
        raise NotImplementedError(f"{type(self).__name__} must define overall(answers)")

    def transform(self, mean: np.ndarray) -> np.ndarray:
        """Turn the mean over queries into the reported value, as RMSE takes its root."""
        return mean

    def per_row(self, answers: Any, even_shares: np.ndarray) -> np.ndarray:
        """Divide each query's value among its test rows, for a bootstrap that resamples items."""
        return even_shares

    def check(self, stats: TrainStats) -> None:
        """Raise InputError if the training data cannot support this metric."""
