"""Scoring a job's output against a fold's test rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from recarena._utils.sets import find_sorted
from recarena.errors import InputError, wrap_plugin_errors
from recarena.evaluation.bootstrap import RatioStats, ResamplingUnits
from recarena.evaluation.slices import SliceDefinition
from recarena.metrics.base import Hits, Metric, Predictions, Rankings
from recarena.metrics.clicks import compute_calibration
from recarena.protocol.fallback import RatingFallback
from recarena.protocol.fold import Fold
from recarena.protocol.outputs import Output
from recarena_adapters.arrays import build_dense_index, encode_pair_keys


class SliceScore(NamedTuple):
    metric: str
    dimension: str
    label: str
    value: float
    users: int
    rows: int


@dataclass
class Scores:
    """One output's scores on one fold. `values` and `sums` are keyed by metric name."""

    values: dict[str, float] = field(default_factory=dict)
    sums: dict[str, RatioStats] = field(default_factory=dict)
    slices: list[SliceScore] = field(default_factory=list)
    fallback_ratings: float = np.nan  # the fraction of predictions that the fallback supplied
    fallback_lists: float = np.nan  # the fraction of list entries that the fallback supplied
    calibration: list[tuple[float, float, int]] = field(default_factory=list)


class _Queries:
    """Test rows grouped into queries: one per row or, with `by_user`, one per user and slice."""

    def __init__(
        self, rows: np.ndarray, user_indices: np.ndarray, slicing: SliceDefinition, by_user: bool
    ) -> None:
        self.slicing = slicing
        label_count = len(slicing.labels)
        labels = slicing.label_indices[rows]
        keys = user_indices[rows].astype(np.int64) * label_count + labels
        is_present = np.bincount(keys) > 0
        self.rows_by_label = np.bincount(labels, minlength=label_count)
        self.users_by_label = np.bincount(
            np.flatnonzero(is_present) % label_count, minlength=label_count
        )
        self.labels = labels  # each query's index in `slicing.labels`
        self.row_counts: np.ndarray = np.ones(1, np.int8)  # per query
        self.query_indices: np.ndarray | slice = slice(None)  # per row
        if by_user:
            self.query_indices = build_dense_index(is_present)[keys]
            query_keys = np.flatnonzero(is_present).astype(np.int64)
            self.users, self.labels = np.divmod(query_keys, label_count)
            self.row_counts = np.bincount(self.query_indices)

    def collect_hits(self, ranks: np.ndarray, candidate_counts: np.ndarray) -> Hits:
        """Collect the ranked rows. Both arrays are per row; `ranks` is 0-based, -1 if unranked."""
        assert isinstance(self.query_indices, np.ndarray)
        rows = np.flatnonzero(ranks >= 0)
        rows = rows[np.argsort(encode_pair_keys(self.query_indices[rows], ranks[rows]))]
        queries = self.query_indices[rows]
        hit_counts = np.bincount(queries)
        cumulative_hits = np.arange(1, len(rows) + 1) - (hit_counts.cumsum() - hit_counts)[queries]
        negatives = candidate_counts[rows] - hit_counts[queries]
        positives = self.row_counts[queries]
        return Hits(rows, queries, ranks[rows] + 1, cumulative_hits, positives, negatives)


class _Sample:
    """The test rows that one kind of metric evaluates: the rated rows, or the positives."""

    def __init__(self, evaluator: Evaluator, mask: np.ndarray, by_user: bool) -> None:
        self.rows = np.flatnonzero(mask)
        self.unsliced, *self.sliced = [
            _Queries(self.rows, evaluator.list_indices, slicing, by_user)
            for slicing in evaluator.slicings
        ]
        users = evaluator.users[self.rows]
        self._resample_items = evaluator.resample_items
        if self._resample_items:
            self.units = ResamplingUnits(users, evaluator.fold.test.items[self.rows])
        else:
            is_present = np.bincount(users) > 0
            self.units = ResamplingUnits(np.flatnonzero(is_present))
            self._unit_indices = (  # per query
                np.arange(is_present.sum()) if by_user else build_dense_index(is_present)[users]
            )

    def sum_by_unit(self, values: np.ndarray, per_row: Callable = np.asarray) -> np.ndarray:
        """Convert per-query `values` to one total per resampling unit.

        If the units are test rows, `per_row` may redistribute a query's evenly divided value.
        """
        if self._resample_items:
            even_shares = (values / self.unsliced.row_counts)[self.unsliced.query_indices]
            return per_row(even_shares).astype("f4")
        return np.bincount(self._unit_indices, values).astype("f4")

    @cached_property
    def uniform_weights(self) -> np.ndarray:
        """The units' weights if each query has weight 1. Metrics share this one array."""
        return self.sum_by_unit(np.ones(len(self.unsliced.labels)))


class Evaluator:
    """Scores model outputs on one fold, computing what depends only on the fold once.

    With `resample_items`, the bootstrap's sums are per test row instead of per user.
    `users` replaces the test rows' users in the bootstrap and in rating metrics.
    """

    def __init__(
        self,
        fold: Fold,
        slicings: Sequence[SliceDefinition] = (),
        resample_items: bool = False,
        users: np.ndarray | None = None,
    ):
        self.fold = fold
        self.resample_items = resample_items
        self.users = fold.test.users if users is None else users
        single_slice = SliceDefinition("", ("all",), np.zeros(len(fold.test), np.int8))
        self.slicings = [single_slice, *slicings]
        # For each test row, the index of its user's list in `Output.items`.
        self.list_indices = build_dense_index(np.bincount(fold.test.users) > 0)[fold.test.users]

    def score(self, output: Output, metrics: Sequence[Metric]) -> Scores:
        """Compute `metrics`, skipping any whose input (`Metric.needs`) is missing from `output`."""
        scores = Scores()
        input_builders: dict[str, Callable[[_Queries, int], Predictions | Rankings]] = {}
        if output.predictions is not None and any(metric.of_ratings for metric in metrics):
            rows = self._rated_sample.rows
            ratings = self.fold.test.ratings
            assert ratings is not None
            scores.fallback_ratings = float(np.isnan(output.predictions[rows]).mean())
            predicted = self.finalize_predictions(output.predictions)[rows]
            predictions = Predictions(predicted, ratings[rows], self.users[rows])
            input_builders["ratings"] = lambda queries, _: replace(
                predictions, slices=queries.labels
            )
            scores.calibration = compute_calibration(predictions) if self.fold.stats.clicks else []
        if output.items is not None:
            if output.scores is not None:
                is_item = output.items[self.fold.evaluated_indices] >= 0
                is_fallback = np.isnan(output.scores[self.fold.evaluated_indices][is_item])
                scores.fallback_lists = float(is_fallback.sum() / max(is_fallback.size, 1))
            list_ranks = self._find_positive_ranks(output.items)
            input_builders["lists"] = self._make_rankings_builder(output.items, list_ranks)
            if output.ranks is not None:
                full_ranks = output.ranks[self._positive_sample.rows]
                input_builders["ranks"] = self._make_rankings_builder(output.items, full_ranks)
        for metric in metrics:
            if metric.needs in input_builders:
                with wrap_plugin_errors(f"the metric {metric.name}", metric):
                    self._add_metric(metric, input_builders[metric.needs], scores)
        return scores

    def finalize_predictions(self, predictions: np.ndarray) -> np.ndarray:
        """Replace NaN predictions with the fallback's, and clip all to the valid range."""
        return self._fallback.complete(predictions, self.fold.pairs)

    def _add_metric(self, metric: Metric, build_input: Callable, scores: Scores) -> None:
        """Add the value, bootstrap sums and slice scores of `metric` to `scores`."""
        sample = self._rated_sample if metric.of_ratings else self._positive_sample
        metric_input = build_input(sample.unsliced, metric.k)
        if not metric.per_user:
            scores.values[metric.name] = float(metric.overall(metric_input))
            return
        values, weights = _compute_query_values(metric, metric_input, sample.unsliced)
        if not weights.any():
            return
        scores.values[metric.name] = float(metric.transform(values.sum() / weights.sum()))
        totals = sample.sum_by_unit(values, partial(metric.per_row, metric_input))
        unit_weights = (
            sample.uniform_weights if _is_uniform(weights) else sample.sum_by_unit(weights)
        )
        scores.sums[metric.name] = RatioStats(sample.units, totals, unit_weights, metric.transform)
        if metric.accuracy:
            for queries in sample.sliced:
                slice_input = build_input(queries, metric.k)
                values, weights = _compute_query_values(metric, slice_input, queries)
                scores.slices += _iter_slice_scores(metric, queries, values, weights)

    def _make_rankings_builder(
        self, lists: np.ndarray, ranks: np.ndarray
    ) -> Callable[[_Queries, int], Rankings]:
        """Return `build_rankings(queries, k)`, which collects hits once for all cut-offs."""
        get_hits = cache(lambda queries: queries.collect_hits(ranks, self._candidate_counts))
        values = self.fold.test.values
        positive_values = None if values is None else values[self._positive_sample.rows]

        def build_rankings(queries: _Queries, k: int) -> Rankings:
            hits = get_hits(queries)
            assert isinstance(queries.query_indices, np.ndarray)
            return Rankings(
                ranked_positives=hits.truncate(k) if k else hits,
                n_positives=queries.row_counts,
                stats=self.fold.stats,
                lists=lists[:, :k],
                list_indices=queries.users,
                positive_queries=queries.query_indices,
                positive_values=positive_values,
            )

        return build_rankings

    def _find_positive_ranks(self, lists: np.ndarray) -> np.ndarray:
        """Find each test positive's 0-based rank in its user's list, or -1."""
        list_keys = encode_pair_keys(
            np.arange(len(lists))[:, None], lists
        ).ravel()  # padding stays -1
        positive_indices = find_sorted(list_keys, self._positive_keys)
        matches = np.flatnonzero(positive_indices >= 0)
        ranks = np.full(len(self._positive_keys), -1, np.int32)
        ranks[positive_indices[matches]] = matches % lists.shape[1]
        return ranks

    @cached_property
    def _rated_sample(self) -> _Sample:
        return _Sample(self, self.fold.test.rated, by_user=False)

    @cached_property
    def _positive_sample(self) -> _Sample:
        return _Sample(self, self.fold.test_positives, by_user=True)

    @cached_property
    def _positive_keys(self) -> np.ndarray:
        return encode_pair_keys(self.list_indices, self.fold.test.items)[self._positive_sample.rows]

    @cached_property
    def _candidate_counts(self) -> np.ndarray:
        return self.fold.stats.candidates[self.fold.test.users[self._positive_sample.rows]]

    @cached_property
    def _fallback(self) -> RatingFallback:
        return RatingFallback(self.fold.train_data())


def _compute_query_values(
    metric: Metric, metric_input: object, queries: _Queries
) -> tuple[np.ndarray, np.ndarray]:
    """Compute each query's weighted value and its weight. Both are 0 where `per_query` is NaN."""
    values = np.asarray(metric.per_query(metric_input), float)
    if values.shape != queries.labels.shape or np.isinf(values).any():
        expected = f"a finite number or NaN for each of the {len(queries.labels):,} queries"
        raise InputError(f"{metric.name}: per_query must return {expected}")
    has_value = ~np.isnan(values)
    values = values if has_value.all() else np.where(has_value, values, 0)
    weights = metric.weights(metric_input)
    return (values, has_value) if weights is None else (values * weights, has_value * weights)


def _is_uniform(weights: np.ndarray) -> bool:
    """Whether `weights` is the all-True mask of an unweighted metric that has no NaN."""
    return bool(weights.dtype == bool and weights.all())


def _iter_slice_scores(
    metric: Metric, queries: _Queries, values: np.ndarray, weights: np.ndarray
) -> Iterator[SliceScore]:
    """Yield the score of each slice whose total weight is not 0."""
    labels = queries.slicing.labels
    weight_sums = np.bincount(
        queries.labels, None if _is_uniform(weights) else weights, len(labels)
    )
    value_sums = np.bincount(queries.labels, values, len(labels))
    means = metric.transform(value_sums / np.where(weight_sums, weight_sums, 1)).tolist()
    user_counts = queries.users_by_label.tolist()
    row_counts = queries.rows_by_label.tolist()
    for label, weight, mean, user_count, row_count in zip(
        labels, weight_sums, means, user_counts, row_counts, strict=True
    ):
        if weight:
            yield SliceScore(metric.name, queries.slicing.name, label, mean, user_count, row_count)
