"""Tuning, refitting and scoring every model on every fold, with jobs running concurrently."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from recarena._utils.parallel import map_concurrently, submit_all
from recarena.config.plan import AnyModel
from recarena.errors import ModelFailure
from recarena.evaluation.evaluator import Scores
from recarena.execution.executor import Executor
from recarena.execution.jobs import NO_FOLD_IN_REASONS
from recarena.experiment.metric_groups import build_metric_group, group_metrics
from recarena.experiment.pipeline import evaluate_pipeline, tune_pipeline
from recarena.experiment.prepare import PreparedExperiment
from recarena.experiment.progress import Progress
from recarena.experiment.records import (
    FailureKey,
    FitKey,
    FitResult,
    FitSettings,
    MetricGroup,
    ModelResult,
    RecordedFits,
)
from recarena.experiment.trainer import StatusReporter, Trainer
from recarena.metrics.registry import build_job_request
from recarena.models.config import ModelConfig
from recarena.models.precomputed import PrecomputedModel
from recarena.models.served import ServedLists, build_served_output
from recarena.protocol.outputs import Output
from recarena.tuning.replicates import (
    choose_replicate_params,
    derive_fit_seed,
    list_replicate_quantiles,
)
from recarena.tuning.search import Search

OVERLAP_USERS = 5000


class WorkItem(NamedTuple):
    """One search and the fits that follow from it."""

    config: ModelConfig
    group: MetricGroup
    fold: int
    seed_index: int  # among the experiment's `seeds`


@dataclass
class ExperimentRunner:
    prepared: PreparedExperiment
    executor: Executor
    recorded: Mapping[str, RecordedFits] = field(default_factory=dict)  # by model name
    on_output: Callable[[str, FitKey, Output], None] = lambda *_: None  # of each final fit

    def __post_init__(self) -> None:
        self.trainer = Trainer(self.executor)

    def run(self, models: Sequence[AnyModel]) -> list[ModelResult]:
        """Run the models. A failure affects only that model's result."""
        prepared = self.prepared
        configs = [model for model in models if isinstance(model, ModelConfig)]
        results = {
            model.name: self._score_precomputed(model)
            for model in models
            if not isinstance(model, ModelConfig)
        }
        results |= {config.name: self._check_model(config) for config in configs}

        def run_item(item: WorkItem) -> ModelResult:
            result = results[item.config.name]
            if any(key.fold < item.fold for key in result.failures.copy()):
                return result
            try:
                with progress.track_fold(result.name, item.fold) as report_status:
                    self._tune_and_fit(item, result, report_status)
            except ModelFailure as failure:
                key = FailureKey(item.fold, item.seed_index, item.group.objective.name)
                result.failures[key] = failure
            return result

        queue = self._build_queue([c for c in configs if not results[c.name].failure])
        with (
            Progress([item.config.name for item in queue], len(prepared.folds)) as progress,
            threadpool_limits(1),  # the jobs need all the cores
            submit_all(run_item, queue, self.executor.backend.slots) as futures,
        ):
            for future in as_completed(futures):
                progress.advance(future.result(), prepared.rank_by.name)
        return [results[model.name] for model in models]

    def is_tuned(self, config: ModelConfig) -> bool:
        has_space = any(model.space for model in config.candidate_models)
        return has_space and self.prepared.experiment.tune is not None

    def group_metrics(self, config: ModelConfig) -> list[MetricGroup]:
        """Group the metrics as a recorded run did, or else by task if the model is tuned."""
        if recorded_fits := self.recorded.get(config.name):
            by_task = any(key.objective != self.prepared.rank_by.name for key in recorded_fits)
        else:
            by_task = self.is_tuned(config)
        metrics = [*filter(config.supports_metric, self.prepared.metrics)]
        return group_metrics(metrics, self.prepared.rank_by, self.prepared.folds[0], by_task)

    def _build_queue(self, configs: Sequence[ModelConfig]) -> list[WorkItem]:
        queue: list[WorkItem] = []
        for seed_index in range(self.prepared.experiment.seeds):
            queue += _interleave_environments(
                WorkItem(config, group, fold, seed_index)
                for config in configs
                for group in self.group_metrics(config)
                for fold in range(len(self.prepared.folds))
            )
        return queue

    def _check_model(self, config: ModelConfig) -> ModelResult:
        """Find what rules a model out at once, and build its environment before any job."""
        adapter = config.adapter
        fold = self.prepared.folds[0]
        threads = self.executor.limits.threads
        result = ModelResult(config.name, adapter.library)
        for_ratings = self.group_metrics(config)[0].predicts_ratings
        params = config.complete_params({}, for_ratings=for_ratings)
        try:
            model = adapter.describe(params, threads=threads)
            if model.learns_from == "ratings" and fold.stats.scale is None:
                raise ModelFailure("skipped", "it learns from ratings, and this data has none")
            histories = fold.query_histories
            if histories and histories.role in NO_FOLD_IN_REASONS and not adapter.folds_in:
                raise ModelFailure("skipped", NO_FOLD_IN_REASONS[histories.role])
            self.trainer.check_memory(config, params, fold)
            result.is_deterministic = model.repeats and all(
                member.adapter.describe(member.params, threads=threads).repeats
                for member in config.members
            )
            self.trainer.get_runtime(config)
        except ModelFailure as failure:
            result.failures[FailureKey()] = failure
        return result

    def _tune_and_fit(
        self, item: WorkItem, result: ModelResult, report_status: StatusReporter
    ) -> None:
        """Tune, fit and score `item`, and store the fit in `result.fits`.

        Recorded settings replace the search. The first seed also fits the replicates.
        """
        config, group, fold, seed_index = item
        budget = self.prepared.experiment.tune
        key = self._list_fit_keys(group, fold)[seed_index]
        seed = derive_fit_seed(key.seed, fold) if budget else key.seed
        searches: dict[str, Search] = {}
        if recorded_fits := self.recorded.get(config.name):
            settings = recorded_fits[key]
        else:
            if budget and self.is_tuned(config):
                evaluator = self.prepared.validation_evaluator(fold, seed_index)
                searches = tune_pipeline(
                    self.trainer, config, group, evaluator, seed, budget, report_status
                )
            best_params = {name: search.params for name, search in searches.items()}
            params = config.complete_params(best_params, for_ratings=group.predicts_ratings)
            settings = FitSettings(params, seed)
        report_status("refitting" if searches else "fitting")
        output = self._fit(item, settings)
        self.on_output(config.name, key, output)
        result.fits[key] = replace(self._score(key, output, group, settings), searches=searches)
        if seed_index == 0:
            self._fit_replicates(item, key, result)

    def _fit_replicates(self, item: WorkItem, original_key: FitKey, result: ModelResult) -> None:
        """Fit replicates of a final fit, to estimate its variance across seeds."""
        original = result.fits[original_key]
        plan = self._plan_replicates(item, original_key, original)

        def record_replicate(key: FitKey, fit: FitResult) -> None:
            scores = Scores(fit.scores.values)
            result.replicates[key] = replace(fit, seed=plan[key].seed, searches={}, scores=scores)

        def fit_replicate(key: FitKey) -> None:
            try:
                output = self._fit(item, plan[key])
                record_replicate(key, self._score(key, output, item.group, plan[key]))
            except ModelFailure:
                result.has_failed_replicate = True

        # One replicate with the original's parameters shows whether the seed matters. A random
        # baseline draws anew for each user, so the bootstrap already has its variance.
        is_random = item.config.adapter.by_chance
        slots = self.executor.backend.slots
        reseeded_keys = [key for key in plan if plan[key].params == original.params]
        deferred_keys = reseeded_keys if is_random else reseeded_keys[1:]
        map_concurrently(fit_replicate, [key for key in plan if key not in deferred_keys], slots)
        probe = result.replicates.get(reseeded_keys[0]) if reseeded_keys else None
        if is_random or (probe and probe.scores.values == original.scores.values):
            for key in deferred_keys:
                record_replicate(key, original)
        else:
            map_concurrently(fit_replicate, deferred_keys, slots)

    def _plan_replicates(
        self, item: WorkItem, original_key: FitKey, original: FitResult
    ) -> dict[FitKey, FitSettings]:
        experiment = self.prepared.experiment
        if recorded_fits := self.recorded.get(item.config.name):
            return {
                key: settings
                for key, settings in recorded_fits.items()
                if key.replicate and key._replace(replicate=0) == original_key
            }
        searches = original.searches
        if not experiment.tune or any(s.timed_out or s.has_failed for s in searches.values()):
            return {}
        quantiles = list_replicate_quantiles(item.fold, len(self.prepared.folds), experiment.seeds)
        if not quantiles:
            return {}
        choices = {
            name: choose_replicate_params(
                search, item.group.objective.sign, quantiles, original.seed
            )
            for name, search in searches.items()
        }
        plan = {}
        for index in range(len(quantiles)):
            key = original_key._replace(replicate=index + 1)
            tuned_params = {name: params[index] for name, params in choices.items()}
            params = item.config.complete_params(
                tuned_params, for_ratings=item.group.predicts_ratings
            )
            plan[key] = FitSettings(params, derive_fit_seed(key.seed, key.fold, key.replicate))
        return plan

    def _fit(self, item: WorkItem, settings: FitSettings) -> Output:
        prepared = self.prepared
        return evaluate_pipeline(
            self.trainer,
            item.config.with_params(settings.params),
            prepared.encoded,
            prepared.plan.protocol,
            prepared.folds[item.fold],
            build_job_request(item.group.metrics),
            settings.seed,
        )

    def _score_precomputed(self, model: PrecomputedModel | ServedLists) -> ModelResult:
        """Score a model whose outputs are files."""
        prepared = self.prepared
        result = ModelResult(model.name, "files")
        result.is_precomputed = isinstance(model, PrecomputedModel)
        metrics = [*filter(model.supports_metric, prepared.metrics)]
        group = build_metric_group(prepared.rank_by, metrics, prepared.folds[0])
        request = build_job_request(metrics)
        for fold_index, fold in enumerate(prepared.folds):
            if isinstance(model, ServedLists):
                rows = prepared.served_rows[model.name]
                tests_new_items = prepared.experiment.filter.min_item == 1
                output, counts = build_served_output(rows, fold, request.k, tests_new_items)
                result.served.append(counts)
            else:
                output = model.read_output(prepared.encoded, fold, fold_index, request)
            keys = self._list_fit_keys(group, fold_index)
            fit = self._score(keys[0], output, group, FitSettings({}, 0))
            result.fits |= dict.fromkeys(keys, fit)
        return result

    def _list_fit_keys(self, group: MetricGroup, fold: int) -> list[FitKey]:
        experiment = self.prepared.experiment
        seeds = range(experiment.seed, experiment.seed + experiment.seeds)
        return [FitKey(group.objective.name, fold, seed) for seed in seeds]

    def _score(
        self, key: FitKey, output: Output, group: MetricGroup, settings: FitSettings
    ) -> FitResult:
        evaluator = self.prepared.evaluators[key.fold]
        is_first_fit = key == FitKey(key.objective, 0, self.prepared.experiment.seed)
        sampled_lists = None
        if is_first_fit and output.items is not None:  # ids are in hash order, so this is random
            sampled_lists = output.items[evaluator.fold.evaluated_indices[:OVERLAP_USERS]]
        return FitResult(
            params=settings.params,
            seed=settings.seed,
            searches={},
            scores=evaluator.score(output, group.metrics),
            fit_seconds=output.fit_seconds,
            score_seconds=output.score_seconds,
            peak_mb=output.peak_mb,
            machine=output.machine,
            lists=sampled_lists,
            tables=output.tables if is_first_fit else {},
        )


def with_baseline(
    prepared: PreparedExperiment, models: Sequence[AnyModel]
) -> tuple[list[AnyModel], str | None]:
    """Append the baseline, unless it is among `models`, and give its name."""
    baseline = prepared.baseline
    if baseline is None:
        return list(models), None
    if any(model.name == baseline.name for model in models):
        return list(models), baseline.name
    return [*models, baseline], baseline.name


def _interleave_environments(items: Iterable[WorkItem]) -> Iterator[WorkItem]:
    """Order `items` round-robin by environment, so that a slow import blocks only one core."""
    queues = defaultdict(list)
    for item in items:
        queues[item.config.spec].append(item)
    return filter(None, chain.from_iterable(zip_longest(*queues.values())))
