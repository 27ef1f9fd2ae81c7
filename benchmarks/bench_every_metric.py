"""Every metric on every data set: a factor model's ranking, the metrics, and the bootstrap."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.sweep import (
    SAMPLED_USERS,
    Cost,
    CostRow,
    Costs,
    measure_cost,
    sample_test_users,
    sweep_datasets,
)
from recarena.config.plan import load_plan
from recarena.data.loading import load
from recarena.evaluation.bootstrap import resample
from recarena.evaluation.evaluator import Evaluator
from recarena.experiment.prepare import prepare_experiment
from recarena.metrics.registry import BUILT_IN, Metric, parse_metric
from recarena.protocol.fold import Fold
from recarena.protocol.outputs import Output
from recarena_adapters._ranking.query import PairQuery, Query
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters._ranking.warm_up import warm_up_ranking
from recarena_adapters.native.mf.rsvd import RSVD

NEED_OTHER_DATA = ("logloss", "roc_auc", "gauc", "revenue")  # labels or prices
METRICS = [
    parse_metric(f"{name}@10" if metric.needs == "lists" else name)
    for name, metric in BUILT_IN.items()
    if name not in NEED_OTHER_DATA
]
SERIES_COUNT = 20  # as for ten models and two metrics


def fit_scorer(fold: Fold) -> Scorer:
    scorer = Scorer(RSVD(epochs=3), fold.train_data())
    scorer.fit()
    scorer.recommend(Query(fold.test_users[:1], 1))
    return scorer


def measure_ranking(scorer: Scorer, fold: Fold) -> Costs:
    sampled_fold = sample_test_users(fold)
    for k in (10, 100, 1000):
        yield (
            f"Top {k} for {SAMPLED_USERS} users",
            measure_cost(scorer.recommend, Query(sampled_fold.test_users, k))[0],
        )
    yield (
        f"Full ranks for {SAMPLED_USERS} users",
        measure_cost(
            scorer.recommend, Query(sampled_fold.test_users, 1, targets=sampled_fold.pairs)
        )[0],
    )


def measure_bootstrap(evaluator: Evaluator, output: Output, metric: Metric) -> Cost:
    sums = evaluator.score(output, [metric]).sums[metric.name]
    series = [[replace(sums, totals=sums.totals.copy())] for _ in range(SERIES_COUNT)]
    return measure_cost(resample, series, 0)[0]


def measure_dataset(dataset: Any) -> Costs:
    warm_up_ranking()
    experiment = {"dataset": dataset, "models": ["native.popular"]}
    loaded = load(load_plan(experiment).experiment.dataset)
    (evaluator,) = prepare_experiment(load_plan(experiment), loaded).evaluators
    fold = evaluator.fold
    scorer = fit_scorer(fold)
    yield from measure_ranking(scorer, fold)
    lists = scorer.recommend(Query(fold.test_users, 10))
    # Random ranks suffice, because the time to score ranks does not depend on their values.
    ranks = np.random.default_rng(0).integers(fold.stats.n_items, size=len(fold.test), dtype="i4")
    output = Output(scorer.predict(PairQuery(fold.pairs)), lists.items, lists.scores, ranks)
    cost, _ = measure_cost(evaluator.score, output, METRICS)
    yield "All metrics, the first time", cost
    for metric in METRICS:
        yield metric.name, measure_cost(evaluator.score, output, [metric])[0]
    yield "Bootstrap of users", measure_bootstrap(evaluator, output, METRICS[0])
    (evaluator,) = prepare_experiment(
        load_plan(experiment | {"split": "cold_items"}), loaded
    ).evaluators
    output = Output(np.full(len(evaluator.fold.test), np.nan))
    yield "Bootstrap of users and items", measure_bootstrap(evaluator, output, METRICS[0])


def measure() -> Iterator[CostRow]:
    return sweep_datasets(measure_dataset)
