"""What a fold can test: top-k lists, ratings or clicks.

A task builds a fold's query, selects the target test rows, and defines default metrics.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from recarena.protocol.fold import Fold
from recarena_adapters.interface import PairQuery, Query


class UnmetRequirement(NamedTuple):
    """Why a fold cannot support a metric, and the experiment's key to change."""

    key: str
    message: str


class EvaluationTask(ABC):
    name: ClassVar[str]  # also the key of the tuner's initial points
    predicts_ratings: ClassVar[bool]
    unscored_reason: ClassVar[str]  # why a test row that is not a target is left out

    @abstractmethod
    def build_query(self, fold: Fold) -> Query | PairQuery:
        """Build the query, which is all the test input that a model receives."""

    @abstractmethod
    def mask_targets(self, fold: Fold) -> np.ndarray:
        """Mask the test rows that the task's metrics score."""

    @abstractmethod
    def list_default_metrics(self, *, has_users: bool, is_only_task: bool) -> list[str]: ...

    @abstractmethod
    def choose_baseline(self, fold: Fold) -> str:
        """Return the name of the default baseline model."""

    @abstractmethod
    def find_unmet_requirement(self, fold: Fold, metric: str, role: str) -> UnmetRequirement | None:
        """Return why `fold` cannot support `metric`, or None. Messages name its rows `role`."""


class TopKTask(EvaluationTask):
    """A list for each test user, scored on that user's test positives."""

    name = "top-k"
    predicts_ratings = False
    unscored_reason = "their rating is not a positive"

    def build_query(self, fold: Fold) -> Query:
        """Build a query with `k=0`. Each job sets `k`, and keeps `targets` only for ranks."""
        return Query(
            fold.test_users,
            k=0,
            histories=fold.query_histories,
            seen_items=fold.seen_items,
            candidates=fold.candidates,
            targets=fold.pairs,
            member_lists=fold.member_lists,
        )

    def mask_targets(self, fold: Fold) -> np.ndarray:
        return fold.test_positives

    def list_default_metrics(self, *, has_users: bool, is_only_task: bool) -> list[str]:
        return ["ndcg@10", "recall@10"]

    def choose_baseline(self, fold: Fold) -> str:
        if fold.repeat_items:
            return "native.buy_again"
        if fold.is_chronological and fold.test.times is not None:
            return "native.recent"
        return "native.popular"

    def find_unmet_requirement(self, fold: Fold, metric: str, role: str) -> UnmetRequirement | None:
        if fold.test.context is not None:
            alternatives = "logloss, roc_auc or gauc" if fold.stats.clicks else "rmse or mae"
            return UnmetRequirement(
                "metrics",
                f"{metric} needs one list for a user, but here each row is predicted; "
                f"use {alternatives}, or drop the context or label",
            )
        if not fold.test_positives.any():
            return UnmetRequirement(
                "relevant",
                f"no {role} rating reaches {fold.relevant:g}, so there are no positives; "
                "lower `relevant`",
            )
        return None


class RatingTask(EvaluationTask):
    """A predicted rating for each test row."""

    name = "ratings"
    predicts_ratings = True
    unscored_reason = "they have no rating"

    def build_query(self, fold: Fold) -> PairQuery:
        return PairQuery(fold.pairs, fold.query_histories)

    def mask_targets(self, fold: Fold) -> np.ndarray:
        return fold.test.rated

    def list_default_metrics(self, *, has_users: bool, is_only_task: bool) -> list[str]:
        return ["rmse", "mae"] if is_only_task else ["rmse"]

    def choose_baseline(self, fold: Fold) -> str:
        return "native.bias"

    def find_unmet_requirement(self, fold: Fold, metric: str, role: str) -> UnmetRequirement | None:
        if fold.stats.scale and fold.test.rated.any():
            return None
        unrated_role = role if fold.stats.scale else "training"
        return UnmetRequirement(
            "metrics",
            f"{metric} needs ratings, and the {unrated_role} rows have none; "
            "use top-k metrics such as ndcg@10",
        )


class ClickTask(RatingTask):
    """A predicted probability for each test row, whose label is 0 or 1."""

    name = "clicks"

    def list_default_metrics(self, *, has_users: bool, is_only_task: bool) -> list[str]:
        return ["logloss", "roc_auc", "gauc"] if has_users else ["logloss", "roc_auc"]

    def choose_baseline(self, fold: Fold) -> str:
        return "native.click_rate"


TOP_K = TopKTask()
RATINGS = RatingTask()
CLICKS = ClickTask()


def get_prediction_task(fold: Fold) -> RatingTask:
    """Return the task that predicts a value for each of the fold's test rows."""
    return CLICKS if fold.stats.clicks else RATINGS


def list_supported_tasks(folds: Sequence[Fold]) -> list[EvaluationTask]:
    """List the tasks that every fold supports, starting with the one that ranks by default."""
    prediction_task = get_prediction_task(folds[0])
    if folds[0].test.context is not None:
        return [prediction_task]
    if all(fold.stats.scale for fold in folds):
        return [TOP_K, prediction_task]
    return [TOP_K]
