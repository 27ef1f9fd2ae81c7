"""The order of the models, their confidence intervals, and which differences are significant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from recarena.evaluation import bootstrap
from recarena.evaluation.bootstrap import ALPHA, Estimate
from recarena.evaluation.evaluator import Scores
from recarena.metrics.base import Metric

EQUALITY_TOLERANCE = 1e-12  # the tolerance for equal values that were summed in a different order

type ModelMetric = tuple[str, str]  # a model's name and a metric's name
type Samples = Mapping[ModelMetric, Sequence[Sequence[Scores]]]  # by fold, and then by seed


@dataclass(frozen=True)
class Comparison:
    ranks: dict[str, int]  # of the ranked models, best first; equal values share a rank
    values: dict[ModelMetric, float]
    intervals: dict[ModelMetric, tuple[float, float]]
    tests: list[dict[str, Any]]
    ties_leader: dict[str, bool]
    beats_baseline: dict[str, bool]
    seed_sds: dict[str, float]  # of `rank_by`, for the models where it was measured


def compare_models(
    samples: Samples,
    models: Sequence[str],
    baseline: str | None,
    metrics: Sequence[Metric],
    rank_by: Metric,
    seed: int,
    deviations: Mapping[ModelMetric, Sequence[float]] = {},
    folds_are_windows: bool = False,
) -> Comparison:
    """Rank `models`, and test every pair. `baseline` need not be one of `models`.

    `deviations` holds each replicate's value minus that of its fold's main fit. If
    `folds_are_windows`, the folds are a sample of time periods, whose variance the tests include.
    """
    by_seed = {
        (model, metric): np.mean([[scores.values[metric] for scores in fold] for fold in folds], 0)
        for (model, metric), folds in samples.items()
    }
    values = {key: float(seed_values.mean()) for key, seed_values in by_seed.items()}
    estimates: dict[ModelMetric, Estimate] = {}
    for is_rating in (True, False):  # rating and top-k metrics evaluate different users
        names = {m.name for m in metrics if m.per_user and m.of_ratings == is_rating}
        group = {key: folds for key, folds in samples.items() if key[1] in names}
        estimates |= _build_estimates(group, by_seed, seed)
    for key in estimates.keys() & deviations.keys():
        # The folds' errors are independent, so the error of their mean is sqrt(folds) times less.
        errors = np.divide(deviations[key], np.sqrt(len(samples[key])))
        estimates[key] = replace(estimates[key], replicates=errors.tolist())
    if folds_are_windows:
        for key in estimates:
            by_window = np.mean([[s.values[key[1]] for s in fold] for fold in samples[key]], axis=1)
            estimates[key] = replace(estimates[key], by_window=by_window)
    sign = rank_by.sign
    objective_values = {
        name: sign * values.get((name, rank_by.name), -sign * np.inf) for name in models
    }
    ranks = {
        name: 1 + sum(rival > value + EQUALITY_TOLERANCE for rival in objective_values.values())
        for name, value in objective_values.items()
    }
    order = sorted(models, key=lambda name: (ranks[name], name))
    bounds = {metric.name: metric.bounds for metric in metrics}
    intervals = {
        key: _compute_interval(estimate, bounds[key[1]]) for key, estimate in estimates.items()
    }

    def test_all_pairs(metric: Metric, names: Sequence[str]) -> list[dict[str, Any]]:
        estimated = [name for name in names if (name, metric.name) in estimates]
        pairs = list(combinations(estimated, 2))
        return _test_pairs(estimates, metric.name, pairs) if pairs else []

    tests = [row for metric in metrics for row in test_all_pairs(metric, order)]
    rank_tests = [row for row in tests if row["metric"] == rank_by.name]
    ties_leader = {
        row["model_b"]: not row["significant"] for row in rank_tests if row["model_a"] == order[0]
    }
    if order and (order[0], rank_by.name) in estimates:
        ties_leader[order[0]] = True
    if baseline and baseline not in models:  # the same Holm family as if it were in `models`
        rank_tests = test_all_pairs(rank_by, [*order, baseline])
    beats_baseline = {row["model_b"]: False for row in rank_tests if row["model_a"] == baseline}
    for row in rank_tests:
        if row["model_b"] == baseline:
            beats_baseline[row["model_a"]] = row["significant"] and sign * row["difference"] > 0
    seed_sds = {
        name: estimate.seed_sd
        for (name, metric), estimate in estimates.items()
        if metric == rank_by.name and estimate.seed_degrees_of_freedom
    }
    ranks = {name: ranks[name] for name in order}
    return Comparison(ranks, values, intervals, tests, ties_leader, beats_baseline, seed_sds)


def _build_estimates(
    samples: Samples, by_seed: Mapping[ModelMetric, np.ndarray], seed: int
) -> dict[ModelMetric, Estimate]:
    """Bootstrap all `samples` together, averaging each resample over the seeds."""
    if not samples:
        return {}
    series = [
        [scores.sums[metric] for scores in seed_scores]
        for (_, metric), folds in samples.items()
        for seed_scores in zip(*folds, strict=True)
    ]
    resampled, population_size = bootstrap.resample(series, seed)
    means = resampled.reshape(len(samples), -1, bootstrap.RESAMPLES).mean(axis=1)
    return {
        key: Estimate(by_seed[key], row, population_size)
        for key, row in zip(samples, means, strict=True)
    }


def _compute_interval(estimate: Estimate, bounds: tuple[float, float]) -> tuple[float, float]:
    interval = estimate.value + np.array([-1, 1]) * bootstrap.compute_margin(estimate)
    if not interval.any() and tuple(bounds) == (0, 1):  # zero hits: use the rule of three
        interval[1] = 3 / estimate.population_size
    return tuple(interval.clip(*bounds))


def _test_pairs(
    estimates: Mapping[ModelMetric, Estimate], metric: str, pairs: Sequence[tuple[str, str]]
) -> list[dict[str, Any]]:
    """Return one row of the comparisons table for each pair, Holm-adjusted over `pairs`."""
    differences = bootstrap.compute_differences(
        [(estimates[a, metric], estimates[b, metric]) for a, b in pairs]
    )
    columns = (
        differences.values,
        differences.margins,
        differences.p_values,
        bootstrap.adjust_holm(differences.p_values),
    )
    return [
        {
            "metric": metric,
            "model_a": a,
            "model_b": b,
            "difference": difference,
            "low": difference - margin,
            "high": difference + margin,
            "p": p,
            "p_holm": adjusted,
            "significant": adjusted < ALPHA,
        }
        for (a, b), difference, margin, p, adjusted in zip(
            pairs, *(column.tolist() for column in columns), strict=True
        )
    ]
