"""How soon `native.sasrec` reaches the validation score of five minutes of RecTools' SASRec.

Both have 64 factors and the same blocks, length and dropout, and run on one thread. The times
include validating after each epoch.
"""

from collections.abc import Iterator
from typing import Any

from benchmarks.common import Finding, check_speedup
from recarena.config.plan import load_plan
from recarena.execution.executor import Executor
from recarena.execution.limits import Limits
from recarena.experiment.prepare import prepare_experiment
from recarena.experiment.trainer import Trainer, build_search_space
from recarena.tuning.search import Validation

PEER_SECONDS = 300
# Benchmark name -> (target speedup, native.sasrec's parameters, rectools.sasrec's parameters).
COMPARISONS = {
    "amazon-beauty": (
        10,
        {"blocks": 1, "length": 20, "dropout": 0.3, "learning_rate": 0.004, "lookahead": 0.5},
        {"n_blocks": 1, "session_max_len": 20, "dropout_rate": 0.3, "lr": 0.004}
        | {"loss": "sampled_softmax", "n_negatives": 64},
    ),
    "sasrec-ml-1m": (
        4,
        {"length": 100, "dropout": 0.1, "lookahead": 0.2, "negatives": 256},
        {"session_max_len": 100, "dropout_rate": 0.1, "lr": 0.003},
    ),
}


def record_learning_curve(
    benchmark: str, model: str, params: dict[str, Any], should_stop: Any
) -> list[Validation]:
    """Validate after every epoch, until `should_stop(point)` is true."""
    entry = {"model": model, "params": params | {"epochs": 200}}
    prepared = prepare_experiment(load_plan({"benchmark": benchmark, "models": [entry]}))
    (config,) = prepared.plan.models
    points: list[Validation] = []

    def record_point(point: Validation) -> bool:
        """Return whether training should continue."""
        points.append(point)
        return not should_stop(point)

    with Executor(Limits(), jobs=1, fresh=True) as executor:
        settings = (
            build_search_space(config, False),
            prepared.rank_by,
            prepared.validation_evaluator(0),
        )
        objective = Trainer(executor).build_objective(config, *settings, 0)
        objective({}, tuple(range(1, 200)), record_point)
    return points


def compare_with_rectools(
    benchmark: str, target: float, native_params: dict[str, Any], peer_params: dict[str, Any]
) -> Finding:
    peer_curve = record_learning_curve(
        benchmark, "rectools.sasrec", peer_params, lambda point: point.seconds > PEER_SECONDS
    )
    best = max(peer_curve, key=lambda point: point.value)
    *_, native_point = record_learning_curve(
        benchmark, "native.sasrec", native_params, lambda point: point.value >= best.value
    )
    note = f"epochs {native_point.epoch} and {best.epoch}"
    work = f"`{benchmark}`: validation ndcg@10 of {best.value:.4f}"
    return check_speedup(work, native_point.seconds, "RecTools", best.seconds, target, note)


def measure() -> Iterator[Finding]:
    return (
        compare_with_rectools(benchmark, *settings) for benchmark, settings in COMPARISONS.items()
    )
