"""Metrics of predicted clicks."""

import math

import numpy as np

from recarena.errors import InputError
from recarena.metrics.base import Metric, Predictions
from recarena.protocol.train_stats import TrainStats
from recarena_adapters.arrays import encode_pair_keys

CALIBRATION_BINS = 10


class _ClickMetric(Metric):
    needs = "ratings"

    def check(self, stats: TrainStats) -> None:
        if not stats.clicks:
            raise InputError(f"{self.name} needs labels of 0 and 1; name them as `columns.label`")


class LogLoss(_ClickMetric):
    """The mean negative logarithm of the probability that the true label was given."""

    higher_is_better = False
    bounds = (0, math.inf)

    def per_query(self, answers: Predictions) -> np.ndarray:
        return -np.log(np.where(answers.actual > 0, answers.predicted, 1 - answers.predicted))


class ROCAUC(_ClickMetric):
    """The chance that a clicked row scores above one that was not, over all users' rows."""

    bounds = (0, 1)
    pooled = True

    def per_query(self, answers: Predictions) -> np.ndarray:
        """Return the AUC plus each row's zero-mean influence on it (DeLong et al., 1988)."""
        placements, aucs, label_fractions = _compute_placements(answers, answers.slices)
        return aucs + (placements - aucs) / label_fractions


class GAUC(_ClickMetric):
    """The mean of the users' own AUCs, over those who have both labels."""

    bounds = (0, 1)

    def per_query(self, answers: Predictions) -> np.ndarray:
        return _compute_placements(answers, encode_pair_keys(answers.users, answers.slices))[1]

    def weights(self, answers: Predictions) -> np.ndarray:
        keys = encode_pair_keys(answers.users, answers.slices)
        _, groups, group_sizes = np.unique(keys, return_inverse=True, return_counts=True)
        return 1 / group_sizes[groups]


def _compute_placements(predictions: Predictions, keys: np.ndarray) -> tuple[np.ndarray, ...]:
    """Compare each row with the opposite-label rows of its group: the rows with an equal key.

    Returns three arrays with a value per row: its placement (the fraction of those comparisons
    that are correctly ordered, with a tie as half); its group's AUC, or NaN if the group has one
    label; and the fraction of its group that has its label.
    """
    order = np.lexsort([predictions.predicted, keys])
    keys = keys[order]
    predicted = predictions.predicted[order]
    clicked = predictions.actual[order] > 0
    starts_group = np.append(True, keys[1:] != keys[:-1])
    groups = starts_group.cumsum() - 1
    tie_groups = (starts_group | (np.diff(predicted, prepend=np.nan) != 0)).cumsum() - 1

    def count_rows(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, count the `mask` rows in its group, and those predicted lower than it."""
        group_counts = np.bincount(groups, mask)
        tie_counts = np.bincount(tie_groups, mask)
        group_offsets = (group_counts.cumsum() - group_counts)[groups]
        midranks = (tie_counts.cumsum() - tie_counts / 2)[tie_groups]
        return group_counts[groups], midranks - group_offsets

    positives, lower_positives = count_rows(clicked)
    negatives, lower_negatives = count_rows(~clicked)
    with np.errstate(invalid="ignore"):
        placements = np.where(clicked, lower_negatives / negatives, 1 - lower_positives / positives)
        aucs = np.bincount(groups, placements * clicked)[groups] / positives
    label_fractions = np.where(clicked, positives, negatives) / (positives + negatives)
    in_row_order = np.empty((3, len(order)))
    in_row_order[:, order] = placements, aucs, label_fractions
    return tuple(in_row_order)


def compute_calibration(predictions: Predictions) -> list[tuple[float, float, int]]:
    """Return (mean prediction, click rate, row count) for each non-empty quantile bin."""
    edges = np.quantile(predictions.predicted, np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS)
    bins = edges.searchsorted(predictions.predicted)
    row_counts = np.bincount(bins)
    prediction_sums = np.bincount(bins, predictions.predicted)
    click_counts = np.bincount(bins, predictions.actual)
    return [
        (total / count, clicks / count, int(count))
        for count, total, clicks in zip(row_counts, prediction_sums, click_counts, strict=True)
        if count
    ]
