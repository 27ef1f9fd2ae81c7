"""Mean ranks of models over experiments, with Friedman's and Nemenyi's tests (Demšar, 2006)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from recarena._utils.text import join_names
from recarena.report.view import LeaderboardView, rank_scores

ALPHA = 0.05
# Below these counts, the test statistics' distributions are poorly approximated.
MIN_DATASETS = 5
MIN_MODELS = 3


@dataclass(frozen=True)
class MeanRanks:
    """The mean ranks, best first, of the models that have a result in every experiment."""

    means: pd.Series
    p_value: float | None = None  # of Friedman's test, or None if it does not apply
    critical_difference: float | None = None  # of Nemenyi's test

    @classmethod
    def from_views(cls, views: Sequence[LeaderboardView]) -> Self:
        columns = [
            view.rank_by_metric.sign * view.ranked[view.rank_by_metric.name] for view in views
        ]
        ranks = rank_scores(pd.concat(columns, axis=1, ignore_index=True).dropna(), "average")
        means = ranks.mean(axis=1).sort_values(kind="stable")
        model_count, experiment_count = ranks.shape
        # Experiments on the same data set, by name or by hash, are not independent samples.
        dataset_count = min(
            len({getattr(view.manifest.data, field) for view in views})
            for field in ("name", "hash")
        )
        if (
            dataset_count < max(experiment_count, MIN_DATASETS)
            or model_count < MIN_MODELS
            or not ranks.std().any()
        ):
            return cls(means if model_count > 1 and experiment_count > 1 else means[:0])
        from scipy.stats import friedmanchisquare, studentized_range

        range_quantile = studentized_range.ppf(1 - ALPHA, model_count, np.inf)
        p_value = friedmanchisquare(*ranks.to_numpy()).pvalue
        standard_error = np.sqrt(model_count * (model_count + 1) / (12 * experiment_count))
        return cls(means, float(p_value), float(range_quantile * standard_error))

    @property
    def groups(self) -> list[tuple[int, int]]:
        """The first and last index of each maximal range of models not shown to differ."""
        means = self.means.to_numpy()
        critical_difference = self.critical_difference
        if self.p_value is None or critical_difference is None or self.p_value >= ALPHA:
            return [(0, len(means) - 1)]
        last_indices = means.searchsorted(means + critical_difference, "right") - 1
        return [
            (first, last)
            for first, last in enumerate(last_indices)
            if last > first and (first == 0 or last > last_indices[first - 1])
        ]

    @property
    def conclusion(self) -> str:
        """The sentences that name the best model and give the tests' result, or "" if no ranks."""
        if self.means.empty:
            return ""
        leaders = self.means.index[self.means == self.means.iloc[0]]
        sentence = (
            f"Of the {len(self.means)} models that ran everywhere, {join_names(leaders, 3)} "
            f"{'have' if len(leaders) > 1 else 'has'} the best mean rank, {self.means.iloc[0]:.2f}."
        )
        if self.p_value is None:
            return (
                f"{sentence} No test stands behind that: Friedman's takes {MIN_MODELS} models that "
                f"are not all tied, and {MIN_DATASETS} different data sets, each used once."
            )
        if self.p_value >= ALPHA:
            return f"{sentence} Friedman's test shows no difference (p = {self.p_value:.2g})."
        return (
            f"{sentence} By Friedman's test the ranks differ (p = {self.p_value:.2g}); Nemenyi's "
            f"critical difference is {self.critical_difference:.2f}."
        )
