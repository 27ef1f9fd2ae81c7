"""Every split on every data set: from the loaded rows to folds that are ready to evaluate."""

from collections.abc import Iterator
from typing import Any

from benchmarks.sweep import CostRow, Costs, measure_cost, sweep_datasets
from recarena.config.plan import load_plan
from recarena.data.loading import load
from recarena.experiment.prepare import prepare_experiment

METHODS = ("holdout", "kfold", "user_holdout", "leave_last", "temporal", "cold_users", "cold_items")
TEMPORAL_METHODS = ("leave_last", "temporal")
SPLITS: dict[str, dict[str, Any]] = {method: {"split": method} for method in METHODS} | {
    "kfold, 50 folds": {"split": {"method": "kfold", "folds": 50}},
    "holdout, 10-core": {"filter": {"min_user": 10, "min_item": 10}},
}


def measure_dataset(dataset: Any) -> Costs:
    experiment = {"dataset": dataset, "models": ["native.popular"]}
    cost, loaded = measure_cost(load, load_plan(experiment).experiment.dataset)
    yield "(reading the files)", cost
    for name, settings in SPLITS.items():
        if name in TEMPORAL_METHODS and loaded.rows.times is None:
            yield name, "no times"
        else:
            yield (
                name,
                measure_cost(prepare_experiment, load_plan(experiment | settings), loaded)[0],
            )


def measure() -> Iterator[CostRow]:
    return sweep_datasets(measure_dataset)
