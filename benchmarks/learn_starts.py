"""Learn the searches' starting points: `python -m benchmarks.learn_starts DATA [MODEL...]`.

Each model gets a long search on the validation rows of each data set below, whose files are under
DATA. With no MODEL, every model that has no starting points is searched. Searches have a time
limit, so run this on an idle machine.

MovieLens 100K, MovieLens 1M and Last.fm are held out to evaluate the result. A data set that
a shipped experiment uses is split as it is there, so that none of its test rows is seen.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import linregress
from threadpoolctl import threadpool_limits

from recarena.config.plan import load_plan
from recarena.errors import ModelFailure
from recarena.execution.executor import Executor
from recarena.execution.limits import Limits
from recarena.experiment.prepare import PreparedExperiment, prepare_experiment
from recarena.experiment.trainer import Trainer, build_search_space
from recarena.models import registry
from recarena.models.config import ModelConfig
from recarena.tuning import starts
from recarena.tuning.search import Trial, tune
from recarena.tuning.space import NumericAxis, Params, SearchSpace

TRIALS = 40
MIN_TRIALS = 4
# A search's time limit is the larger of `MIN_SECONDS` and its row count over `ROWS_PER_SECOND`.
MIN_SECONDS = 40
ROWS_PER_SECOND = 2000
# The starting point is the fastest trial within this relative distance of the best value.
VALUE_TOLERANCE = {"top-k": 0.005, "ratings": 0.0003}
RETAIL_PATH = "user-files/online-retail.csv.xz"
TEMPORAL_MODELS = ("native.recent", "native.buy_again", "native.tifu_knn")  # need temporal splits
TOP_TRIAL_COUNT = 5
MAX_P_VALUE = 0.1
MIN_ROW_COUNT_RATIO = (
    10  # largest over smallest; a slope from a narrower range does not extrapolate
)


def build_experiments(data_directory: Path) -> dict[str, dict[str, dict[str, Any]]]:
    """Return the experiment settings by protocol, and then by data set."""

    def build_k_core(k: int, path: str, **options: str) -> dict[str, Any]:
        dataset = {"path": str(data_directory / path), **options}
        return {"dataset": dataset, "filter": {"min_user": k, "min_item": k}}

    shared = {
        "FilmTrust": build_k_core(1, "user-files/filmtrust.txt"),
        "movielens-small": build_k_core(5, "") | {"dataset": "movielens-small"},
    }
    book_crossing = {
        "dataset": "book-crossing",
        "filter": {"rated_only": True, "min_user": 5, "min_item": 5},
        "split": {"method": "holdout", "share": 0.1},
    }
    return {
        "top-k": shared
        | {
            "Gowalla": build_k_core(20, "gowalla/train.txt", layout="adjacency"),
            "Yelp": build_k_core(28, "yelp2018/train.txt", layout="adjacency"),
            "Online Retail": build_k_core(5, RETAIL_PATH),
            "Yelp, larger": build_k_core(20, "yelp2018/train.txt", layout="adjacency"),
        },
        "temporal": {
            "movielens-small": build_k_core(2, "")
            | {"dataset": "movielens-small", "split": "temporal"},
            "Online Retail": build_k_core(2, RETAIL_PATH)
            | {"split": {"method": "temporal", "days": 7, "windows": 4}},
        },
        "next item": {
            "movielens-small": {"dataset": "movielens-small", "split": "leave_one_out"}
            | {"filter": {"min_item": 5}, "relevant": "all"},
            "Amazon Beauty": {"benchmark": "amazon-beauty"},
        },
        "ratings": shared | {"Book-Crossing": book_crossing},
    }


def run_search(
    executor: Executor,
    prepared: PreparedExperiment,
    config: ModelConfig,
    space: SearchSpace,
    start_params: list[Params],
) -> tuple[list[int], list[Trial]]:
    """Return the size of the data, and the trials that have a value, best first."""
    metric = prepared.rank_by
    evaluator = prepared.validation_evaluator(0)
    learns_from = config.adapter.describe(space.settings).learns_from
    size = evaluator.fold.stats.sizes[learns_from]
    # The first search has no starting points, so it gets three times as long.
    seconds = max(MIN_SECONDS if start_params else 3 * MIN_SECONDS, size.rows / ROWS_PER_SECOND)
    objective = Trainer(executor).build_objective(config, space, metric, evaluator, 0)
    try:
        search = tune(
            space, objective, sign=metric.sign, trials=TRIALS, seconds=seconds, starts=start_params
        )
    except ModelFailure:
        return [], []
    trials = [trial for trial in search.trials if not np.isnan(trial.value)]
    return list(astuple(size)), sorted(trials, key=lambda trial: -metric.sign * trial.value)


def fit_exponents(
    space: SearchSpace, searches: dict[str, tuple[list[int], list[Trial]]]
) -> dict[str, float]:
    """Return the log-log slope of each parameter's best values against the row count."""
    slopes = {}
    for name, axis in space.axes.items():
        if not (isinstance(axis, NumericAxis) and axis.range.log):
            continue
        best = {
            size[-1]: np.log(
                [axis.to_value(axis.to_coordinate(trial.params[name])) for trial in top_trials]
            ).mean()
            for size, trials in searches.values()
            if (top_trials := [trial for trial in trials[:TOP_TRIAL_COUNT] if name in trial.params])
        }
        if len(best) < 3 or max(best) < MIN_ROW_COUNT_RATIO * min(best):
            continue
        regression = linregress(np.log([*best]), [*best.values()])
        if regression.pvalue < MAX_P_VALUE:
            slopes[name] = round(float(np.clip(regression.slope * regression.rvalue**2, -1, 1)), 2)
    return slopes


def learn_starts(
    executor: Executor, model: str, kind: str, data: dict[str, PreparedExperiment]
) -> dict[str, Any] | None:
    """Search each data set in turn, starting from the earlier optima. `kind` is the task."""
    (config,) = load_plan({"dataset": "movielens-small", "models": [model]}).models
    assert isinstance(config, ModelConfig)
    space = build_search_space(config, for_ratings=kind == "ratings")
    if not space.axes or (kind == "ratings" and not config.predicts_ratings):
        return None
    searches = {}
    points: list[dict[str, Any]] = []
    learns_from_ratings = config.adapter.describe(space.settings).learns_from == "ratings"
    # A rating model is seldom used for top-k, so the two smallest data sets suffice.
    dataset_limit = 2 if learns_from_ratings and kind == "top-k" else None
    for name, prepared in [*data.items()][:dataset_limit]:
        start_params = [space.decode(space.encode(point["params"])) for point in reversed(points)]
        size, trials = run_search(executor, prepared, config, space, start_params)
        if not trials:  # the model does not support this data set
            continue
        if len(trials) < MIN_TRIALS:
            break  # the remaining data sets are larger, and would complete even fewer trials
        searches[name] = size, trials
        near_best = [
            trial
            for trial in trials
            if np.isclose(trial.value, trials[0].value, VALUE_TOLERANCE[kind], 0)
        ]
        params = min(near_best, key=lambda trial: trial.seconds).params
        points.append({"data": name, "size": size, "params": params})
        print(
            model, kind, name, f"{len(trials)} trials", f"{trials[0].value:.4f}", params, flush=True
        )
    return {"powers": fit_exponents(space, searches), "points": points} if points else None


def save_starts(model: str, kind: str, entry: dict[str, Any]) -> None:
    entries = json.loads(starts.STARTS_PATH.read_bytes()) | {f"{model} {kind}": entry}
    lines = (f"{json.dumps(key)}: {json.dumps(entries[key])}" for key in sorted(entries))
    starts.STARTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def choose_protocol(model: str, kind: str) -> str:
    if model in TEMPORAL_MODELS:
        return "temporal"
    return "next item" if registry.find(model).family == "sequential" else kind


def main(data_directory: Path, models: list[str]) -> None:
    prepared = {}
    for protocol, experiments in build_experiments(data_directory).items():
        metric = "rmse" if protocol == "ratings" else "ndcg@10"
        prepared[protocol] = {
            name: prepare_experiment(
                load_plan(settings | {"metrics": metric, "models": "native.bias"})
            )
            for name, settings in experiments.items()
        }
    existing = {} if models else json.loads(starts.STARTS_PATH.read_bytes())
    pairs = product(models or registry.list_model_names(), ("top-k", "ratings"))
    pending = [(model, kind) for model, kind in pairs if f"{model} {kind}" not in existing]
    with (
        Executor(Limits(seconds=120)) as executor,
        ThreadPoolExecutor(executor.backend.slots) as threads,
        threadpool_limits(1),
    ):
        futures = [
            threads.submit(
                learn_starts, executor, model, kind, prepared[choose_protocol(model, kind)]
            )
            for model, kind in pending
        ]
        for (model, kind), future in zip(pending, futures, strict=True):
            if entry := future.result():
                save_starts(model, kind, entry)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
