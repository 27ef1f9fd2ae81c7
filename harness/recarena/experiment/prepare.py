"""Loading and splitting an experiment's data, and building an evaluator for each fold."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from threading import Lock

import numpy as np
import pandas as pd

from recarena._utils.console import notices
from recarena._utils.memory import release_freed_memory
from recarena._utils.text import join_names
from recarena.config.plan import AnyModel, Plan
from recarena.config.schema import Experiment
from recarena.data.dataset import Dataset, SideTable
from recarena.data.io.ids import count_named_ids
from recarena.data.spec import DataSpec
from recarena.errors import InputError
from recarena.evaluation.anonymous import separate_anonymous_users
from recarena.evaluation.evaluator import Evaluator
from recarena.evaluation.slices import build_slice_definitions
from recarena.execution.embedding import with_embeddings
from recarena.experiment.baseline import choose_baseline, get_public_name
from recarena.experiment.default_split import is_timed_log, try_split_options
from recarena.experiment.metric_groups import find_task
from recarena.experiment.model_defaults import resolve_model_defaults
from recarena.metrics.base import Metric
from recarena.metrics.clicks import GAUC
from recarena.models.config import ModelConfig
from recarena.models.served import ServedLists, find_first_list_times
from recarena.protocol.data_profile import DataProfile
from recarena.protocol.encoded import EncodedDataset, encode_dataset
from recarena.protocol.features import label_groups
from recarena.protocol.fold import Fold
from recarena.protocol.folds import build_validation_fold, make_folds
from recarena.protocol.id_lists import mask_ids, read_ids, read_negatives
from recarena.protocol.tasks import list_supported_tasks


@dataclass(frozen=True)
class DatasetInfo:
    """A data set's metadata, which is kept after its raw rows are freed."""

    name: str
    copy: str
    citation: str
    notes: tuple[str, ...]
    spec: DataSpec | None
    found_files: tuple[str, ...]
    profile: DataProfile


@dataclass(frozen=True)
class PreparedExperiment:
    plan: Plan
    experiment: Experiment  # `plan.experiment` with its data-dependent defaults resolved
    dataset: DatasetInfo
    encoded: EncodedDataset
    evaluators: list[Evaluator]  # one for each fold
    metrics: list[Metric]
    rank_by: Metric
    baseline: AnyModel | None
    served_rows: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by model

    @property
    def folds(self) -> list[Fold]:
        return [evaluator.fold for evaluator in self.evaluators]

    @cached_property
    def validation_evaluator(self) -> Callable[..., Evaluator]:
        """A thread-safe `build_validation` that caches the evaluators of two seeds."""
        # Bind a copy of `self`: a reference cycle would retain the data for the rest of a study.
        build_cached = lru_cache(2 * len(self.folds))(replace(self).build_validation)
        lock = Lock()

        def get_evaluator(fold_index: int, seed_index: int = 0) -> Evaluator:
            with lock:
                with suppress(
                    InputError
                ):  # on tiny data, a later seed's split may have no positive
                    return build_cached(fold_index, seed_index)
                return build_cached(fold_index, 0)

        return get_evaluator

    def build_validation(
        self, fold_index: int, seed_index: int, *, all_rows: bool = False
    ) -> Evaluator:
        """Build a fold's validation evaluator, with the same splitter as its test split."""
        plan = self.plan
        fold = self.folds[fold_index]
        try:
            fold = build_validation_fold(
                self.encoded, fold, plan.protocol, seed_index, all_rows=all_rows
            )
        except InputError as error:
            raise plan.build_error("tune", str(error)) from None
        _check_support(plan, fold, self.metrics, "validation")
        (users,) = separate_anonymous_users(self.encoded, [fold])
        return Evaluator(fold, users=users)


def with_checked_tuning(prepared: PreparedExperiment) -> PreparedExperiment:
    """Check that each fold has validation rows. If not, disable tuning unless it is explicit."""
    experiment = prepared.experiment
    models = [*prepared.plan.models, prepared.baseline]
    configs = [
        model
        for model in models
        if isinstance(model, ModelConfig) and (model.space or model.members)
    ]
    try:
        for fold_index in range(len(prepared.folds)) if experiment.tune and configs else ():
            prepared.validation_evaluator(fold_index)
    except InputError as error:
        has_user_search = any(config.user_search_keys for config in configs)
        if "tune" in experiment.model_fields_set or has_user_search:
            raise
        notices.print(f"No model is tuned, because no validation rows could be held out.\n{error}")
        return replace(prepared, experiment=experiment.model_copy(update={"tune": None}))
    return prepared


def prepare_experiment(plan: Plan, dataset: Dataset | None = None) -> PreparedExperiment:
    """Load and split the data. Raises InputError if it cannot support the experiment."""
    experiment = plan.experiment
    dataset = with_embeddings(dataset) if dataset else plan.load()
    require_model_inputs(dataset)
    if plan.has_default_split and is_timed_log(dataset):
        return _prepare_with_default_split(plan, dataset)
    info = DatasetInfo(
        dataset.name,
        dataset.copy,
        dataset.citation,
        dataset.notes,
        dataset.spec,
        dataset.found_files,
        DataProfile.from_dataset(dataset),
    )
    user_table = dataset.user_table
    try:
        encoded = encode_dataset(dataset, experiment.seed, experiment.filter, plan.splitter)
        encoded, served_rows = _read_other_inputs(plan, dataset, encoded)
        del dataset  # as large as its encoded copy
        folds = make_folds(encoded, plan.protocol)
    except InputError as error:
        raise plan.build_error("split", str(error)) from None
    release_freed_memory()
    attributes = {
        name: _read_user_attribute(plan, user_table, name, encoded) for name in experiment.slices
    }
    by_item = plan.splitter.cold == "items"
    evaluators = [
        Evaluator(fold, build_slice_definitions(fold, attributes), by_item, users)
        for fold, users in zip(folds, separate_anonymous_users(encoded, folds), strict=True)
    ]
    return replace(_resolve_defaults(plan, info, encoded, evaluators), served_rows=served_rows)


def require_model_inputs(dataset: Dataset) -> None:
    """Raise InputError if the data has labels but no user, item or context column.

    No column is context by default, because it may leak the labels.
    """
    if not dataset.clicks or dataset.context:
        return
    if not (count_named_ids(dataset.user_ids) or count_named_ids(dataset.item_ids)):
        problem = f"{dataset.name} has no user, item or context to predict its labels from."
        raise InputError(" ".join([problem, *dataset.advice]))


def count_evaluated_users(prepared: PreparedExperiment) -> int:
    """Count the smallest fold's users. Raises InputError if a fold to tune on has no validation."""
    for fold_index in range(len(prepared.folds)) if prepared.experiment.tune else ():
        prepared.validation_evaluator(fold_index)
    return min(
        len(pd.unique(evaluator.users[evaluator.fold.test_positives]))
        for evaluator in prepared.evaluators
    )


def _prepare_with_default_split(plan: Plan, dataset: Dataset) -> PreparedExperiment:
    """Use the split that `compare` would: the first that evaluates enough users, or the last."""
    return try_split_options(
        dataset,
        lambda option: prepare_experiment(plan.with_split(option.split, option.min_user), dataset),
        count_evaluated_users,
    )


def _read_other_inputs(
    plan: Plan, dataset: Dataset, encoded: EncodedDataset
) -> tuple[EncodedDataset, dict[str, pd.DataFrame]]:
    """Read the files of candidates and of served lists, which decide the scored test rows.

    Returns `encoded` with its candidates, negatives and the time at which each user first has a
    list in every file; and the rows of the served lists, by model name.
    """
    candidates = plan.experiment.candidates
    allowed_ids = None
    if candidates and candidates.items:
        allowed_ids = read_ids(Path(candidates.items), "item", encoded.items, dataset)
        encoded = replace(encoded, candidates=mask_ids(allowed_ids, encoded.items))
    if candidates and candidates.file:
        negatives = read_negatives(Path(candidates.file), encoded.users, encoded.items)
        encoded = replace(encoded, negatives=negatives)
    served_rows = {
        model.name: model.read(encoded, dataset, allowed_ids)
        for model in plan.models
        if isinstance(model, ServedLists)
    }
    if served_rows:
        times = [find_first_list_times(rows, len(encoded.users)) for rows in served_rows.values()]
        first_list_times = np.max(times, axis=0)
        if np.isinf(first_list_times).all():
            raise InputError(
                f"the served lists of {join_names(served_rows)} have no user in common, and a "
                "leaderboard compares its rows on the same users; run an experiment for each file"
            )
        encoded = replace(encoded, first_list_times=first_list_times)
    return encoded, served_rows


def with_plan(prepared: PreparedExperiment, plan: Plan) -> PreparedExperiment:
    """Use the same folds for a plan that differs only in its models or metrics."""
    return _resolve_defaults(plan, prepared.dataset, prepared.encoded, prepared.evaluators)


def _resolve_defaults(
    plan: Plan, info: DatasetInfo, encoded: EncodedDataset, evaluators: list[Evaluator]
) -> PreparedExperiment:
    """Resolve the data-dependent defaults: metrics, baseline, `repeat_items` and parameters."""
    folds = [evaluator.fold for evaluator in evaluators]
    metrics, rank_by = plan.choose_metrics(_list_default_metrics(encoded, folds))
    if not encoded.has_users and any(isinstance(metric, GAUC) for metric in metrics.values()):
        raise plan.build_error(
            "metrics", "gauc needs a user column, and the data has none; use roc_auc"
        )
    for fold in folds:
        _check_support(plan, fold, [*metrics.values()], "test")
    k = max(metric.k or 0 for metric in metrics.values())
    apply_defaults = partial(_with_defaults, encoded=encoded, fold=folds[0], k=k)
    baseline = choose_baseline(plan, metrics[rank_by], folds[0])
    baseline = baseline and apply_defaults(baseline)
    plan = replace(plan, models=tuple(map(apply_defaults, plan.models)))
    resolved_keys = {
        "metrics": tuple(metrics),
        "rank_by": rank_by,
        "repeat_items": folds[0].repeat_items,
        "baseline": baseline and get_public_name(baseline),
    }
    experiment = plan.experiment.model_copy(update=resolved_keys)
    return PreparedExperiment(
        plan, experiment, info, encoded, evaluators, [*metrics.values()], metrics[rank_by], baseline
    )


def _list_default_metrics(encoded: EncodedDataset, folds: list[Fold]) -> list[str]:
    tasks = list_supported_tasks(folds)
    options = {"has_users": encoded.has_users, "is_only_task": len(tasks) == 1}
    return [name for task in tasks for name in task.list_default_metrics(**options)]


def _with_defaults(model: AnyModel, encoded: EncodedDataset, fold: Fold, k: int) -> AnyModel:
    if not isinstance(model, ModelConfig):
        return model
    return resolve_model_defaults(model, encoded, lambda: fold, k)


def _read_user_attribute(
    plan: Plan, table: SideTable | None, name: str, encoded: EncodedDataset
) -> pd.Categorical:
    if table is None:
        raise plan.build_error("slices", "slices need a table of users, under `dataset.users`")
    try:
        return pd.Categorical(label_groups(table, name, encoded.users.text))
    except InputError as error:
        raise plan.build_error("slices", str(error)) from None


def _check_support(plan: Plan, fold: Fold, metrics: list[Metric], split_name: str) -> None:
    """Raise InputError if any of `metrics` cannot be computed on `fold`."""
    for metric in metrics:
        if obstacle := find_task(metric, fold).find_unmet_requirement(
            fold, metric.name, split_name
        ):
            raise plan.build_error(obstacle.key, obstacle.message)
        try:
            metric.check(fold.stats)
        except InputError as error:
            raise plan.build_error("metrics", str(error)) from None
