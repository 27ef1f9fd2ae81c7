"""Confidence intervals and paired tests, from a bootstrap over the evaluated users.

All folds, models and metrics share each resample of the users, and each resample recomputes the
reported statistic. The resamples give standard errors, and p-values come from Student's t:
`RESAMPLES` is too few to count p-values as small as Holm's correction of hundreds of pairs needs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.special import stdtr, stdtrit

from recarena_adapters.arrays import iter_slices

RESAMPLES = 1000
ALPHA = 0.05
RELATIVE_PRECISION = 1e-6  # of float32 sums: a smaller difference is rounding error
CELLS_PER_BATCH = 1 << 23  # population size x resamples that are drawn at once
CELLS_IN_CACHE = 1 << 17  # units x resamples that fit in the CPU cache


@dataclass(frozen=True)
class ResamplingUnits:
    """A fold's evaluated users, or its test pairs where items are resampled too."""

    users: np.ndarray
    items: np.ndarray | None = None


@dataclass(frozen=True)
class RatioStats:
    """A fold's value is transform(sum(totals) / sum(weights)), with a term for each unit."""

    units: ResamplingUnits
    totals: np.ndarray
    weights: np.ndarray
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray


@dataclass(frozen=True)
class Estimate:
    """A model's value for one metric: the mean over seeds of the mean over folds."""

    by_seed: np.ndarray
    resampled: np.ndarray  # the value in each bootstrap resample
    population_size: int  # the smaller of the resampled user and item counts
    replicates: Sequence[float] = ()  # samples of the error that one seed causes
    by_window: np.ndarray | float = 0.0  # the value in each fold, if folds are time windows

    @cached_property
    def value(self) -> float:
        return float(self.by_seed.mean())

    @property
    def seed_degrees_of_freedom(self) -> int:
        return len(self.by_seed) - 1 + len(self.replicates)

    @cached_property
    def seed_sd(self) -> float:
        """The standard deviation of one seed's value, pooled with the replicates; 0 if unknown."""
        squares = np.square([*(self.by_seed - self.value), *self.replicates]).sum()
        return float(squares / max(self.seed_degrees_of_freedom, 1)) ** 0.5

    @property
    def seed_variance(self) -> float:
        """The variance of `value`, the mean over seeds, that is due to the seeds."""
        return self.seed_sd**2 / len(self.by_seed)


@dataclass(frozen=True)
class Differences:
    """The differences of several pairs of estimates, each the first minus the second."""

    values: np.ndarray
    margins: np.ndarray  # half the width of the 95% interval
    p_values: np.ndarray


def resample(series: Sequence[Sequence[RatioStats]], seed: int) -> tuple[np.ndarray, int]:
    """Compute each series' mean over folds in each resample, and the smallest population's size.

    `series[s][f]` holds the statistics of series `s` in fold `f`. In one fold, all series have the
    same units. The array has shape (series, RESAMPLES).
    """
    units = [stats.units for stats in series[0]]
    fold_count = len(units)
    ids_by_axis = [[fold.users for fold in units]]  # the axes are users and, optionally, items
    if units[0].items is not None:
        ids_by_axis.append([fold.items for fold in units if fold.items is not None])
    populations = [np.unique(np.concatenate(ids_by_fold)) for ids_by_fold in ids_by_axis]
    indices_by_axis = [
        [np.searchsorted(population, ids) for ids in ids_by_fold]
        for population, ids_by_fold in zip(populations, ids_by_axis, strict=True)
    ]
    stacked = [_stack_stats([folds[fold] for folds in series]) for fold in range(fold_count)]
    means = np.zeros((len(series), RESAMPLES))
    rngs = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    for batch in iter_slices(RESAMPLES, CELLS_PER_BATCH // max(map(len, populations))):
        draw_counts = [
            _draw_counts(rng, len(population), batch.stop - batch.start)
            for rng, population in zip(rngs, populations, strict=False)
        ]
        for fold, (matrix, total_rows, weight_rows) in enumerate(stacked):
            sums = _sum_resamples(matrix, draw_counts, [axis[fold] for axis in indices_by_axis])
            with np.errstate(invalid="ignore"):  # a resample may contain no unit of a tiny fold
                ratios = sums[total_rows] / sums[weight_rows]
            for mean, ratio, folds in zip(means, ratios, series, strict=True):
                mean[batch] += folds[fold].transform(ratio) / fold_count
    return means, min(map(len, populations))


def compute_margin(estimate: Estimate) -> float:
    """Compute half the width of the 95% interval."""
    zero = Estimate(np.zeros(1), np.zeros(RESAMPLES), estimate.population_size)
    return float(compute_differences([(estimate, zero)]).margins[0])


def compute_differences(pairs: Sequence[tuple[Estimate, Estimate]]) -> Differences:
    """Run a t-test on each pair. Its variance sums those of users (paired), seeds and windows."""
    population_size = pairs[0][0].population_size
    values = np.array([a.value - b.value for a, b in pairs])
    if population_size < 2:
        return Differences(values, np.full(len(pairs), np.nan), np.ones(len(pairs)))
    user_variance = np.nanvar([a.resampled - b.resampled for a, b in pairs], axis=1, ddof=1)
    seed_dofs = np.array(
        [[estimate.seed_degrees_of_freedom for estimate in pair] for pair in pairs]
    )
    seed_variances = np.array([[estimate.seed_variance for estimate in pair] for pair in pairs])
    window_differences = np.array([np.atleast_1d(a.by_window - b.by_window) for a, b in pairs])
    window_dof = max(window_differences.shape[1] - 1, 1)
    window_variance = window_differences.var(axis=1) / window_dof
    variance = user_variance + seed_variances.sum(axis=1) + window_variance
    # The Welch-Satterthwaite equation gives the degrees of freedom (dof) of that sum.
    denominator = (
        user_variance**2 / (population_size - 1)
        + (seed_variances**2 / seed_dofs.clip(1)).sum(axis=1)
        + window_variance**2 / window_dof
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        degrees_of_freedom = np.where(
            denominator > 0, variance**2 / denominator, population_size - 1
        )
        magnitudes = np.array([max(abs(a.value), abs(b.value)) for a, b in pairs])
        rounding_error = RELATIVE_PRECISION * magnitudes
        t = np.where(values == 0, 0, np.abs(values) / np.sqrt(variance + rounding_error**2))
    # The lower bound is the sign test's p-value when every user favours the same model.
    p_values = (2 * stdtr(degrees_of_freedom, -t)).clip(2.0 ** (1 - population_size), 1)
    margins = stdtrit(degrees_of_freedom, 1 - ALPHA / 2) * np.sqrt(variance)
    return Differences(values, margins, p_values)


def adjust_holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust p-values to control the family-wise error rate (Holm, 1979)."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    multipliers = np.arange(len(p_values), 0, -1)
    adjusted[order] = np.maximum.accumulate(p_values[order] * multipliers).clip(max=1)
    return adjusted


def _stack_stats(fold_stats: Sequence[RatioStats]) -> tuple[np.ndarray, list[int], list[int]]:
    """Stack the distinct arrays, and return the row indices of each series' totals and weights.

    Series that share one `weights` object share its row.
    """
    arrays = {id(array): array for stats in fold_stats for array in (stats.totals, stats.weights)}
    row_indices = {key: row for row, key in enumerate(arrays)}
    total_rows = [row_indices[id(stats.totals)] for stats in fold_stats]
    weight_rows = [row_indices[id(stats.weights)] for stats in fold_stats]
    return np.stack(list(arrays.values()), dtype=np.float32), total_rows, weight_rows


def _sum_resamples(
    matrix: np.ndarray, draw_counts: Sequence[np.ndarray], unit_indices: Sequence[np.ndarray]
) -> np.ndarray:
    """Sum each row of `matrix`, whose columns are units, in each resample.

    A unit's weight is the draw count of its user, times that of its item if items are resampled.
    """
    resample_count = draw_counts[0].shape[1]
    sums = np.zeros((len(matrix), resample_count))
    for chunk in iter_slices(matrix.shape[1], CELLS_IN_CACHE // resample_count):
        unit_counts = (
            counts.take(indices[chunk], axis=0)
            for counts, indices in zip(draw_counts, unit_indices, strict=True)
        )
        sums += matrix[:, chunk] @ reduce(np.multiply, unit_counts)
    return sums


def _draw_counts(rng: np.random.Generator, size: int, resample_count: int) -> np.ndarray:
    """Count each member's draws with replacement. The shape is (`size`, `resample_count`)."""
    counts = np.empty((resample_count, size), np.float32)
    for row in counts:
        row[:] = np.bincount(rng.integers(size, size=size), minlength=size)
    return counts.T.copy()
