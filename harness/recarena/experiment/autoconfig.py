"""Generating an experiment from a data file alone, for `compare`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recarena._utils.console import notices
from recarena._utils.files import iter_numbered_names, to_safe_file_name
from recarena.config.plan import Plan, build_plan
from recarena.config.source import ConfigSource, read_document, write_document
from recarena.data.dataset import Dataset
from recarena.data.io.column_names import REVENUE_NAMES
from recarena.data.io.table import normalise_name
from recarena.data.loading import load
from recarena.errors import InputError
from recarena.experiment.default_split import FEW_USERS, MIN_USERS, is_shop_log, iter_split_options
from recarena.experiment.prepare import (
    PreparedExperiment,
    count_evaluated_users,
    prepare_experiment,
    require_model_inputs,
    with_plan,
)

TUNING_SECONDS = 60
MAX_TIFU_USERS = 30_000
# By model: the maximum row count at which its trials finish within minutes. No model here needs a
# compiler or a large download.
TOP_K_MODELS = {
    "implicit.als": 30_000_000,
    "implicit.bpr": 1_500_000,
    "implicit.item_knn": 5_000_000,
    "native.rp3beta": 5_000_000,
    "native.pure_svd": 30_000_000,
    "native.stack": 3_000_000,
}
RATING_MODELS = {"surprise.svd": 500_000, "native.rsvd": 30_000_000}
# ALS does not model repeat purchases, and its search takes as long as all the others together.
EXCLUDED_WITH_REPEATS = ("implicit.als",)
ROW_MODELS = {"lightgbm.gbdt": 30_000_000, "native.bayes_fm": 1_000_000}


def choose_experiment(dataset: Dataset, models: Sequence[str], trials: int) -> PreparedExperiment:
    """Prepare an experiment with the first split that leaves enough users to evaluate."""
    assert dataset.spec
    require_model_inputs(dataset)
    rows = dataset.rows
    last_error = ""
    is_log = is_shop_log(dataset)
    dataset = _with_revenue(dataset) if is_log else dataset
    assert dataset.spec
    has_ratings = bool(rows.rated.any())
    metrics = ["ndcg@10", "recall@10"]
    if is_log:
        metrics.append("precision@10")
    metrics.append("coverage@10")
    if has_ratings:
        metrics.append("rmse")
    if dataset.rows.values is not None:
        metrics.append("revenue@10")
    content: dict[str, Any] = {
        "name": dataset.name[:90],
        "dataset": dataset.spec.model_dump(exclude_defaults=True),
        "metrics": metrics,
        "tune": {"trials": trials, "seconds": TUNING_SECONDS} if trials else False,
    }
    baselines = ["native.popular", "native.random"]
    if has_ratings:
        baselines.append("native.bias")
    if rows.context is not None:
        del content["metrics"]
        baselines = ["native.bias", "native.click_rate"] if dataset.clicks else ["native.bias"]
    for option in iter_split_options(dataset):
        names = [*(models or _iter_default_models(dataset, option.split)), *baselines]
        keys = content | {"split": option.split, "filter": {"min_user": option.min_user}}
        try:
            prepared = _prepare_with_models(keys, names, dataset, uses_default_models=not models)
            user_count = count_evaluated_users(prepared)
        except InputError as error:
            last_error = f"\n{error}"
            continue
        if user_count >= option.min_evaluated_users:
            if option.min_user > 1 and user_count < FEW_USERS:
                notices.print(
                    f"Only {user_count} users have rows on both sides of the cutoff. "
                    "`split: user_holdout` would evaluate more, and so tell more models apart."
                )
            return prepared
    returning_user_count = np.count_nonzero(np.bincount(rows.users) > 1)
    raise InputError(
        f"{dataset.name} cannot support a leaderboard. That takes at least {MIN_USERS} users "
        "who each have some items to learn from and a positive to test on, and only "
        f"{returning_user_count:,} of its {len(dataset.user_ids):,} users have more than one "
        f"row.{last_error}"
    )


def save_experiment(prepared: PreparedExperiment, out: Path) -> tuple[PreparedExperiment, Path]:
    """Write the experiment beside its results. Number its name if another experiment has it."""
    portable = prepared.experiment.with_paths(lambda path: os.path.relpath(path, out.resolve()))
    for name in iter_numbered_names(portable.name):
        path = out / f"{to_safe_file_name(name)}.yaml"
        experiment = portable.model_copy(update={"name": name})
        if not path.exists():
            out.mkdir(parents=True, exist_ok=True)
            write_document(path, experiment)
            break
        with suppress(InputError):
            if read_document(path).validate_experiment()[0] == experiment:
                break
    return replace(prepared, experiment=prepared.experiment.model_copy(update={"name": name})), path


def _with_revenue(dataset: Dataset) -> Dataset:
    """Reload the data with its column of prices or revenue, if it has one that is readable."""
    spec = dataset.spec
    assert spec
    names = [
        c for c in spec.ignore if isinstance(c, str) and REVENUE_NAMES.fullmatch(normalise_name(c))
    ]
    if len(names) == 1 and spec.columns.value is None and not spec.skip_bad_rows:
        columns = spec.columns.model_dump(exclude_none=True) | {"value": names[0]}
        with suppress(InputError):
            return load(spec, columns=columns, ignore=[c for c in spec.ignore if c != names[0]])
    return dataset


def _iter_default_models(dataset: Dataset, split: dict[str, Any]) -> Iterator[Any]:
    row_count = len(dataset.rows) * split.get("windows", 1)
    if dataset.rows.context is not None:
        for model in (model for model, max_rows in ROW_MODELS.items() if row_count <= max_rows):
            yield model
            if dataset.context:  # an ablation, which measures the effect of the context
                yield {"model": model, "name": f"{model}[no context]", "params": {"context": False}}
        return
    rating_models = RATING_MODELS if dataset.rows.rated.any() else {}
    yield from (
        model for model, max_rows in (TOP_K_MODELS | rating_models).items() if row_count <= max_rows
    )
    if dataset.item_table:
        yield "native.content_knn"
    if dataset.rows.times is not None:
        yield "native.recent"


def _prepare_with_models(
    keys: dict[str, Any], names: list[Any], dataset: Dataset, uses_default_models: bool
) -> PreparedExperiment:
    """Prepare the experiment with `names` and its baseline.

    With `uses_default_models`, also adjust the models to folds that allow repeated items.
    """

    def plan_models(names: list[Any]) -> Plan:
        content = keys | {"models": [name for n, name in enumerate(names) if name not in names[:n]]}
        return build_plan(ConfigSource(content, dataset.name), Path.cwd())

    prepared = prepare_experiment(plan_models(names), dataset)
    extra_names = [prepared.experiment.baseline or ""]
    if uses_default_models and prepared.experiment.repeat_items:
        names = [name for name in names if name not in EXCLUDED_WITH_REPEATS]
        if len(dataset.user_ids) <= MAX_TIFU_USERS:
            extra_names.append("native.tifu_knn")
    return with_plan(prepared, plan_models([*names, *extra_names]))
