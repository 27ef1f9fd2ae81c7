"""The false positive rate of significance tests: many seeds of one experiment, same test rows."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

import recarena
from benchmarks.common import Finding, check_limit, find_user_file
from recarena.config.plan import load_plan
from recarena.evaluation.bootstrap import ResamplingUnits
from recarena.evaluation.comparison import compare_models
from recarena.evaluation.evaluator import Scores
from recarena.execution.executor import Executor
from recarena.experiment.prepare import prepare_experiment
from recarena.experiment.runner import ExperimentRunner
from recarena.metrics.registry import parse_metric

SEEDS = 30
U1 = {"dataset": "movielens-100k", "split": {"method": "official", "sets": ["u1"]}}
TOP_K = ["native.rp3beta", "implicit.item_knn", "native.pure_svd", "implicit.als", "implicit.bpr"]
RATINGS = ["surprise.svd", "native.rsvd", "native.pmf"]

SeedResult = tuple[Scores, list[float]]  # of one model and seed, with its replicates' deviations


def write_fixed_split(name: str, directory: Path) -> dict[str, Any]:
    rows = recarena.load(find_user_file(name)).interactions
    in_test = np.random.default_rng(0).random(len(rows)) < 0.2
    files = {"train": directory / f"{name}-train.csv", "test": directory / f"{name}-test.csv"}
    rows[~in_test].to_csv(files["train"], index=False)
    rows[in_test].to_csv(files["test"], index=False)
    return {"split": {"method": "given", **files}}


def run_seeds(experiment: Mapping[str, Any], metric: str) -> dict[str, list[SeedResult]]:
    """Run every seed. Each seed renumbers the users, so their sums are sorted by raw user id."""
    seed_results: dict[str, list[SeedResult]] = {name: [] for name in experiment["models"]}
    for seed in range(SEEDS):
        prepared = prepare_experiment(load_plan({**experiment, "metrics": metric, "seed": seed}))
        with Executor(prepared.experiment.limits) as executor:
            results = ExperimentRunner(prepared, executor).run(prepared.plan.models)
        for result in results:
            ((scores,),) = result.collect_scores(metric)
            sums = scores.sums[metric]
            order = np.argsort(prepared.encoded.users.text[sums.units.users])
            units = ResamplingUnits(np.arange(len(order)))
            sums = replace(
                sums, units=units, totals=sums.totals[order], weights=sums.weights[order]
            )
            seed_results[result.name].append(
                (Scores(scores.values, {metric: sums}), result.compute_deviations(metric))
            )
    return seed_results


def find_significant_pairs(
    seed_results: Mapping[str, SeedResult], metric: str, replicates: bool
) -> list[tuple[str, str]]:
    """List the significant pairs, the better first, as if each pair were the whole experiment."""
    samples = {(name, metric): [[scores]] for name, (scores, _) in seed_results.items()}
    deviations = {
        (name, metric): seed_result[1] for name, seed_result in seed_results.items() if replicates
    }
    parsed = parse_metric(metric)
    tests = compare_models(samples, [*seed_results], None, [parsed], parsed, 0, deviations).tests
    return [(test["model_a"], test["model_b"]) for test in tests if test["p"] < 0.05]


def compute_false_positive_rate(results: list[SeedResult], metric: str, replicates: bool) -> float:
    """Return the percentage of pairs of one model's seeds that differ significantly."""
    by_seed = {str(seed): result for seed, result in enumerate(results)}
    pair_count = SEEDS * (SEEDS - 1) / 2
    return 100 * len(find_significant_pairs(by_seed, metric, replicates)) / pair_count


def measure_experiment(data: str, experiment: Mapping[str, Any], metric: str) -> Iterator[Finding]:
    seed_results = run_seeds(experiment, metric)
    pairs = [*combinations(seed_results, 2)]
    # Both are keyed by whether the tests use replicates.
    contradiction_counts = {}  # of pairs in which each model beats the other under some seed
    false_positive_rates = {}
    for replicates in (False, True):
        by_seed = (
            {name: model_results[seed] for name, model_results in seed_results.items()}
            for seed in range(SEEDS)
        )
        wins = [
            pair for seed in by_seed for pair in find_significant_pairs(seed, metric, replicates)
        ]
        contradiction_counts[replicates] = sum((a, b) in wins and (b, a) in wins for a, b in pairs)
        false_positive_rates[replicates] = {
            name: compute_false_positive_rate(model_results, metric, replicates)
            for name, model_results in seed_results.items()
        }
    work = f"{data}: pairs significant both ways ({contradiction_counts[False]} without replicates)"
    yield check_limit(work, contradiction_counts[True], 0, f"of {len(pairs)}")
    for name, model_results in seed_results.items():
        actual = np.std([scores.values[metric] for scores, _ in model_results], ddof=1)
        estimated = np.sqrt(
            np.mean([np.square(deviations).mean() for _, deviations in model_results])
        )
        work = (
            f"{data}: `{name}` differs from itself "
            f"({false_positive_rates[False][name]:.1f}% without replicates; "
            f"standard deviation {actual:.4f}, estimated as {estimated:.4f})"
        )
        yield check_limit(work, false_positive_rates[True][name], 5, "%")
    leads = (f"{a} over {b}: {n}" for a, b in sorted({*wins}) if (n := wins.count((a, b))))
    yield Finding(f"{data}: significant leads in {SEEDS} seeds", "; ".join(leads))


def measure() -> Iterator[Finding]:
    yield from measure_experiment(
        "ML-100K u1", U1 | {"models": [*TOP_K, "native.popular"]}, "ndcg@10"
    )
    yield from measure_experiment("ML-100K u1, ratings", U1 | {"models": RATINGS}, "rmse")
    with tempfile.TemporaryDirectory() as name:
        last_fm = write_fixed_split("lastfm-plays.dat", Path(name)) | {"models": TOP_K[:3]}
        yield from measure_experiment("Last.fm", last_fm, "ndcg@10")
        film_trust = write_fixed_split("filmtrust.txt", Path(name)) | {"models": TOP_K[:4]}
        yield from measure_experiment("FilmTrust", film_trust, "ndcg@10")
