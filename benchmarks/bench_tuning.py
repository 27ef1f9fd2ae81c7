"""A default search on ML-1M, against 25 trials of Optuna's TPE and against irspack's own tuner.

All get the same training and validation rows, and one thread.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from scipy.sparse import csr_matrix

from benchmarks.common import Finding, check_limit, check_speedup, time_call
from recarena.config.plan import load_plan
from recarena.execution.executor import Executor
from recarena.execution.limits import Limits
from recarena.experiment.metric_groups import build_metric_group
from recarena.experiment.prepare import PreparedExperiment, prepare_experiment
from recarena.experiment.runner import ExperimentRunner
from recarena.experiment.trainer import Trainer
from recarena.metrics.registry import build_job_request
from recarena.models.config import ModelConfig

PEER_TRIALS = 25
# For TPE, which runs every fit for the default number of epochs. All are on a log scale.
SPACES: dict[str, dict[str, tuple[Any, Any]]] = {
    "implicit.als": {"factors": (32, 256), "regularization": (10.0, 100.0), "alpha": (1.0, 20.0)},
    "lightfm.warp": {
        "no_components": (10, 128),
        "learning_rate": (0.01, 0.1),
        "item_alpha": (1e-6, 1e-3),
        "user_alpha": (1e-6, 1e-3),
    },
}


@dataclass(frozen=True)
class Peer:
    name: str
    seconds: float
    value: float
    target: float


def tune_with_tpe(trainer: Trainer, prepared: PreparedExperiment, config: ModelConfig) -> float:
    evaluator = prepared.validation_evaluator(0)
    metric = prepared.rank_by

    def score_params(params: Mapping[str, Any]) -> float:
        fixed = config.with_params({**config.adapter.defaults, **params})
        output = trainer.fit(fixed, evaluator.fold, build_job_request([metric]), 0)
        return evaluator.score(output, [metric]).values[metric.name]

    def score_trial(trial: optuna.Trial) -> float:
        suggest = {int: trial.suggest_int, float: trial.suggest_float}
        ranges = SPACES[config.name].items()
        return score_params(
            {n: suggest[type(low)](n, low, high, log=True) for n, (low, high) in ranges}
        )

    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=PEER_TRIALS // 4)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    study.optimize(score_trial, PEER_TRIALS - 1)
    return max(study.best_value, score_params({}))


def tune_with_irspack(prepared: PreparedExperiment) -> float:
    from irspack import Evaluator, IALSRecommender

    fold = prepared.validation_evaluator(0).fold
    data = fold.train_data()

    def to_matrix(rows: Any, mask: Any) -> csr_matrix:
        pairs = rows.users[mask], rows.items[mask]
        return csr_matrix((np.ones(len(pairs[0])), pairs), (data.n_users, data.n_items))

    truth = to_matrix(fold.test, fold.test_positives)
    seen = to_matrix(data, slice(None))
    evaluator = Evaluator(truth, cutoff=10, masked_interactions=seen, n_threads=1)
    options = {"n_trials": PEER_TRIALS, "tuning_random_seed": 0, "n_threads": 1}
    _, trials = IALSRecommender.tune(to_matrix(data, data.positives), evaluator, **options)
    return float(trials["ndcg@10"].max())


def compare_with_peers(executor: Executor, model: str) -> Iterator[Finding]:
    settings = {"dataset": "movielens-1m", "split": "user_holdout", "metrics": "ndcg@10"}
    prepared = prepare_experiment(load_plan(settings | {"models": [model]}))
    (config,) = prepared.plan.models
    metric = prepared.rank_by
    assert isinstance(config, ModelConfig)
    trainer = Trainer(executor)
    evaluator = prepared.validation_evaluator(0)
    trainer.get_runtime(config)
    group = build_metric_group(metric, [metric], evaluator.fold)
    budget = prepared.experiment.tune
    seconds, search = time_call(lambda: trainer.run_search(config, group, evaluator, 0, budget))
    peers = [Peer("TPE", *time_call(lambda: tune_with_tpe(trainer, prepared, config)), 3)]
    if model == "implicit.als":
        peers.append(Peer("irspack", *time_call(lambda: tune_with_irspack(prepared)), 2))
    values = np.array([trial.value for trial in search.trials])
    elapsed = np.cumsum([trial.seconds for trial in search.trials])
    elapsed *= seconds / elapsed[-1]  # include the harness's overhead
    for peer in peers:
        note = f"ndcg@10 {np.nanmax(values):.4f} against {peer.value:.4f}"
        yield check_speedup(
            f"`{model}`: all 10 trials", seconds, peer.name, peer.seconds, note=note
        )
        work = f"`{model}`: reaching that score"
        reached = np.flatnonzero(values >= peer.value)
        if len(reached):
            yield check_speedup(work, elapsed[reached[0]], peer.name, peer.seconds, peer.target)
        else:
            yield Finding(work, "never", f"{peer.target:g}x", False)


def measure_replicate_cost(executor: Executor) -> Finding:
    models = ["implicit.als", "implicit.bpr", "lightfm.warp", "lenskit.ease", "native.rp3beta"]
    prepared = prepare_experiment(load_plan({"dataset": "movielens-100k", "models": models}))
    results = ExperimentRunner(prepared, executor).run(prepared.plan.models)
    fits = [
        fit for result in results for fit in (*result.fits.values(), *result.replicates.values())
    ]
    search_seconds = np.nansum(
        [
            trial.seconds
            for fit in fits
            for search in fit.searches.values()
            for trial in search.trials
        ]
    )
    fit_seconds = sum(
        fit.fit_seconds + fit.score_seconds for fit in {id(f): f for f in fits}.values()
    )
    work = f"A default run of {len(models)} models on ML-100K, over its searches alone"
    return check_limit(work, 1 + fit_seconds / search_seconds, 2, "x")


def measure() -> Iterator[Finding]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with Executor(Limits(), jobs=1, fresh=True) as executor:
        yield measure_replicate_cost(executor)
        for model in SPACES:
            yield from compare_with_peers(executor, model)
