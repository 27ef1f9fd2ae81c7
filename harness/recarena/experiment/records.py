"""The results of each model's fits, after their outputs have been scored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from recarena.errors import ModelFailure
from recarena.evaluation.evaluator import Scores
from recarena.metrics.base import Metric
from recarena.protocol.tasks import EvaluationTask
from recarena.tuning.search import Search
from recarena_adapters import Table


class MetricGroup(NamedTuple):
    """The metrics that share one choice of a model's parameters."""

    objective: Metric
    metrics: list[Metric]
    tasks: list[EvaluationTask]  # of the metrics, starting with the objective's

    @property
    def predicts_ratings(self) -> bool:
        return any(task.predicts_ratings for task in self.tasks)


class FitKey(NamedTuple):
    objective: str  # the metric that its parameters were chosen for
    fold: int
    seed: int
    replicate: int = 0  # from 1: an extra fit, which only measures the variance across seeds


class FitSettings(NamedTuple):
    params: Mapping[str, Any]
    seed: int  # as the model is given it


type RecordedFits = Mapping[FitKey, FitSettings]  # an earlier run's, which replace tuning


class FailureKey(NamedTuple):
    fold: int = 0
    seed_index: int = 0
    objective: str = ""


@dataclass(frozen=True)
class FitResult:
    """One final fit, scored on a fold's test rows."""

    params: Mapping[str, Any]
    seed: int
    searches: Mapping[str, Search]  # by the name of each candidate model that was tuned
    scores: Scores
    fit_seconds: float
    score_seconds: float
    peak_mb: float
    machine: Mapping[str, str | int]
    lists: np.ndarray | None  # a sample, to compare with other models' lists
    tables: Mapping[str, Table]


@dataclass
class ModelResult:
    name: str
    library: str
    is_deterministic: bool = True
    fits: dict[FitKey, FitResult] = field(default_factory=dict)
    replicates: dict[FitKey, FitResult] = field(default_factory=dict)
    is_precomputed: bool = False
    served: list[dict[str, int]] = field(default_factory=list)  # counts of served lists, by fold
    has_failed_replicate: bool = False  # so its variance across seeds is unknown
    failures: dict[FailureKey, ModelFailure] = field(default_factory=dict)

    @property
    def failure(self) -> ModelFailure | None:
        """The failure on the earliest fold."""
        return self.failures[min(self.failures)] if self.failures else None

    @property
    def sorted_fits(self) -> list[tuple[FitKey, FitResult]]:
        return sorted(self.fits.items(), key=lambda item: item[0])

    @property
    def sorted_replicates(self) -> list[tuple[FitKey, FitResult]]:
        return sorted(self.replicates.items(), key=lambda item: item[0])

    def collect_scores(self, metric: str) -> list[list[Scores]]:
        """Gather a metric's scores by fold and then by seed. Empty unless every fit has one."""
        objectives = {
            key.objective for key, fit in self.fits.items() if metric in fit.scores.values
        }
        scores_by_fold: dict[int, list[Scores]] = {}
        for key, fit in self.sorted_fits:
            if key.objective in objectives:
                if metric not in fit.scores.values:
                    return []
                scores_by_fold.setdefault(key.fold, []).append(fit.scores)
        return list(scores_by_fold.values())

    def compute_deviations(self, metric: str) -> list[float]:
        """Subtract from each replicate's value that of the first fit on its fold."""
        first_scores: dict[tuple[str, int], Scores] = {}
        for key, fit in self.sorted_fits:
            first_scores.setdefault((key.objective, key.fold), fit.scores)
        return [
            fit.scores.values[metric] - first_scores[key.objective, key.fold].values[metric]
            for key, fit in self.sorted_replicates
            if metric in fit.scores.values
        ]

    def compute_mean(self, metric: str) -> float:
        """Average a metric over all folds and seeds. NaN if the model has no value of it."""
        values = [scores.values[metric] for fold in self.collect_scores(metric) for scores in fold]
        return float(np.mean(values or np.nan))
