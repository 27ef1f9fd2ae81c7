"""Building the tables of a results directory from the models' results."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from recarena._utils.redact import format_one_line
from recarena.evaluation.comparison import Comparison, compare_models
from recarena.evaluation.evaluator import SliceScore
from recarena.experiment.prepare import PreparedExperiment
from recarena.experiment.records import FitResult, ModelResult
from recarena.metrics.beyond_accuracy import compute_overlap
from recarena.tuning.search import Search

type Row = dict[str, Any]
type Redact = Callable[[Any], Any]


def build_tables(
    prepared: PreparedExperiment,
    results: Sequence[ModelResult],
    baseline: str | None,
    redact: Redact,
) -> dict[str, list[Row]]:
    """Compare the models and build every table's rows. `redact` removes secrets from parameters."""
    metrics = prepared.metrics
    rank_by = prepared.rank_by
    finished = {result.name: result for result in results if not result.failure}
    names = [model.name for model in prepared.plan.models]
    samples = {
        (name, metric.name): scores
        for name, result in finished.items()
        for metric in metrics
        if (scores := result.collect_scores(metric.name))
    }
    finished_names = [name for name in names if name in finished]
    deviations = {
        (name, metric): finished[name].compute_deviations(metric) for name, metric in samples
    }
    seed = prepared.experiment.seed
    has_windows = prepared.plan.splitter.has_windows
    comparison = compare_models(
        samples, finished_names, baseline, metrics, rank_by, seed, deviations, has_windows
    )
    ranked = [finished[name] for name in comparison.ranks]
    k = rank_by.k or max(metric.k for metric in metrics)
    return {
        "leaderboard": [
            *(_build_ranked_row(result, comparison, prepared, redact) for result in ranked),
            *(
                _build_failure_row(result)
                for result in results
                if result.failure and result.name in names
            ),
        ],
        "metrics": [row for result in ranked for row in _build_metric_rows(result, prepared)],
        "comparisons": comparison.tests,
        "fits": [row for result in ranked for row in _iter_fit_rows(result, redact)],
        "trials": [row for result in ranked for row in _iter_trial_rows(result, redact)],
        "curves": [row for result in ranked for row in _iter_curve_rows(result)],
        "slices": _build_slice_rows(ranked),
        "calibration": [row for result in ranked for row in _iter_calibration_rows(result)],
        "overlap": list(_iter_overlap_rows(ranked, k)) if k else [],
        "tables": [
            row for result in ranked for row in _iter_model_table_rows(result, rank_by.name)
        ],
    }


def _build_ranked_row(
    result: ModelResult, comparison: Comparison, prepared: PreparedExperiment, redact: Redact
) -> Row:
    name = result.name
    all_fits = [fit for _, fit in result.sorted_fits]
    fits = [fit for key, fit in result.sorted_fits if key.objective == prepared.rank_by.name]
    searches = [search for fit in all_fits for search in fit.searches.values()]
    timed_out = any(search.timed_out for search in searches)
    hit_resource_limit = any(
        trial.hit_resource_limit for search in searches for trial in search.trials
    )
    lacks_seed_variance = (
        result.has_failed_replicate
        or result.is_precomputed
        or any(search.has_failed for search in searches)
    )
    row: Row = {"model": name, "status": "ok", "reason": "", "library": result.library}
    for metric in (m.name for m in prepared.metrics):
        row[metric] = comparison.values.get((name, metric))
        interval = comparison.intervals.get((name, metric), (None, None))
        row[f"{metric}_low"], row[f"{metric}_high"] = interval
    return row | {
        "fallback_ratings": pd.Series([fit.scores.fallback_ratings for fit in all_fits]).mean(),
        "fallback_lists": pd.Series([fit.scores.fallback_lists for fit in all_fits]).mean(),
        "fit_seconds": round(np.mean([fit.fit_seconds for fit in fits]), 5),
        "score_seconds": round(np.mean([fit.score_seconds for fit in fits]), 5),
        "peak_mb": round(max(fit.peak_mb for fit in fits), 1),
        "params": json.dumps(redact([fit.params for fit in fits[:: prepared.experiment.seeds]])),
        "rank": comparison.ranks[name],
        "ties_leader": comparison.ties_leader.get(name),
        "beats_baseline": comparison.beats_baseline.get(name),
        "trials": min((_count_trials(fit) for fit in all_fits if fit.searches), default=0),
        "capped": timed_out,
        "edges": " ".join(sorted({edge for search in searches for edge in search.edge_params})),
        "repeats": result.is_deterministic
        and not (timed_out or hit_resource_limit or result.has_failed_replicate),
        "seed_sd": None
        if lacks_seed_variance
        else 0
        if result.served
        else comparison.seed_sds.get(name),
    }


def _count_trials(fit: FitResult) -> int:
    return sum(0 if search.has_failed else len(search.trials) for search in fit.searches.values())


def _iter_searches(result: ModelResult) -> Iterator[tuple[Row, Search]]:
    """Yield each search with the columns that identify it."""
    for key, fit in result.sorted_fits:
        for name, search in fit.searches.items():
            yield {"model": name, **key._asdict()}, search


def _build_failure_row(result: ModelResult) -> Row:
    assert result.failure
    status = result.failure.status
    reason = format_one_line(result.failure.reason)
    if fold := min(result.failures).fold:
        reason = f"on fold {fold}: {reason}"
    return {"model": result.name, "status": status, "reason": reason, "library": result.library}


def _build_metric_rows(result: ModelResult, prepared: PreparedExperiment) -> list[Row]:
    rows = [
        {"model": result.name, "fold": fold, "metric": metric}
        | {"value": np.mean([scores.values[metric] for scores in seed_scores])}
        for metric in (m.name for m in prepared.metrics)
        for fold, seed_scores in enumerate(result.collect_scores(metric))
    ]
    return sorted(rows, key=lambda row: row["fold"])


def _iter_fit_rows(result: ModelResult, redact: Redact) -> Iterator[Row]:
    for key, fit in result.sorted_fits + result.sorted_replicates:
        yield {
            "model": result.name,
            **key._asdict(),
            "fit_seed": fit.seed,
            "params": json.dumps(redact(fit.params)),
        }


def _iter_trial_rows(result: ModelResult, redact: Redact) -> Iterator[Row]:
    for key, search in _iter_searches(result):
        for trial_index, trial in enumerate(search.trials):
            yield {
                **key,
                "trial": trial_index,
                "value": trial.value,
                "chosen": trial_index == search.best_index and not search.has_failed,
                "status": trial.status,
                "reason": format_one_line(trial.reason),
                "seconds": round(trial.seconds, 5),
                "params": json.dumps(redact(trial.params)),
            }


def _iter_curve_rows(result: ModelResult) -> Iterator[Row]:
    for key, search in _iter_searches(result):
        for trial_index, trial in enumerate(search.trials):
            for epoch, value in trial.curve.items():
                point = {"trial": trial_index, "epoch": epoch, "value": value}
                yield key | point


def _build_slice_rows(ranked: Sequence[ModelResult]) -> list[Row]:
    """Average each slice over the folds that have it."""
    scored = [
        (result.name, *score)
        for result in ranked
        for _, fit in result.sorted_fits
        for score in fit.scores.slices
    ]
    frame = pd.DataFrame(scored, columns=["model", *SliceScore._fields])
    means = frame.groupby(["model", "metric", "dimension", "label"], sort=False).mean()
    means = means.round({"users": 0, "rows": 0}).reset_index()
    return means.rename(columns={"label": "slice"}).to_dict("records")


def _iter_calibration_rows(result: ModelResult) -> Iterator[Row]:
    for predicted, observed, rows in result.sorted_fits[0][1].scores.calibration:
        yield {"model": result.name, "predicted": predicted, "observed": observed, "rows": rows}


def _iter_overlap_rows(ranked: Sequence[ModelResult], k: int) -> Iterator[Row]:
    lists = {
        result.name: fit.lists[:, :k]
        for result in ranked
        for fit in result.fits.values()
        if fit.lists is not None
    }
    if len(lists) > 1:
        fractions = compute_overlap(list(lists.values()))
        for (i, a), (j, b) in combinations(enumerate(lists), 2):
            yield {"model_a": a, "model_b": b, "k": k, "overlap": round(fractions[i, j], 5)}


def _iter_model_table_rows(result: ModelResult, objective: str) -> Iterator[Row]:
    first_fit = next(fit for key, fit in result.sorted_fits if key.objective == objective)
    for title, table in first_fit.tables.items():
        for (row, column), value in np.ndenumerate(table.values.round(5)):
            cell = {"row": table.rows[row], "column": table.columns[column]}
            yield {"model": result.name, "table": title, **cell, "value": value}
