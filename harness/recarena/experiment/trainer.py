"""Running one model's jobs: a single fit, or all the trials of a search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from recarena.config.schema import Tune
from recarena.errors import InputError, ModelFailure
from recarena.evaluation.evaluator import Evaluator
from recarena.execution.executor import Executor
from recarena.execution.jobs import Job, Runtime
from recarena.experiment.records import MetricGroup
from recarena.metrics.base import Metric
from recarena.metrics.registry import build_job_request
from recarena.models.config import ModelConfig
from recarena.models.memory_check import check_memory
from recarena.protocol.fold import Fold
from recarena.protocol.outputs import JobRequest, Output
from recarena.tuning.search import Objective, Search, Validation, tune
from recarena.tuning.space import Params, SearchSpace
from recarena.tuning.starts import list_starting_points

type StatusReporter = Callable[[str], None]  # shows what a model is doing


@dataclass
class Trainer:
    executor: Executor
    runtimes: dict[str, Runtime] = field(default_factory=dict)  # by model name, once it has run

    def get_runtime(self, config: ModelConfig) -> Runtime:
        """Give the model's code and environment, which is built on first use."""
        if config.name not in self.runtimes:
            runtime = self.executor.get_runtime(config.adapter.ref, config.spec, config.versions)
            self.runtimes[config.name] = runtime
        return self.runtimes[config.name]

    def check_memory(self, config: ModelConfig, params: Mapping[str, Any], fold: Fold) -> float:
        limit_mb = self.executor.memory_mb
        return check_memory(config.adapter, params, fold.stats.sizes, fold.train_data, limit_mb)

    def fit(self, config: ModelConfig, fold: Fold, request: JobRequest, seed: int) -> Output:
        """Fit one model, whose `params` are complete, and query it on `fold`."""
        return self.executor.run(self._build_job(config, config.params, fold, request, seed), fold)

    def run_search(
        self,
        config: ModelConfig,
        group: MetricGroup,
        evaluator: Evaluator,
        seed: int,
        budget: Tune,
        report_status: StatusReporter = lambda _: None,
    ) -> Search:
        """Tune for the objective of `group`, with an `evaluator` that holds only training rows."""
        adapter = config.adapter
        space = build_search_space(config, group.predicts_ratings)
        size = evaluator.fold.stats.sizes[adapter.describe(space.settings).learns_from]
        label = adapter.label if adapter.ref.built_in else ""
        objective = self.build_objective(config, space, group.objective, evaluator, seed)
        trial_numbers = count(1)

        def run_trial(*arguments: Any) -> None:
            report_status(f"trial {next(trial_numbers)} of {budget.trials}")
            objective(*arguments)

        return tune(
            space,
            run_trial,
            sign=group.objective.sign,
            trials=budget.trials,
            seconds=budget.seconds,
            starts=list_starting_points(label, group.tasks[0].name, size, space),
            seed=seed,
        )

    def build_objective(
        self,
        config: ModelConfig,
        space: SearchSpace,
        metric: Metric,
        evaluator: Evaluator,
        seed: int,
    ) -> Objective:
        """Build the function that runs one trial, and reports `metric` at each checkpoint."""
        request = replace(build_job_request([metric]), final=False)
        timeout = self.executor.limits.seconds

        def validate_output(output: Output) -> Validation:
            scores = evaluator.score(output, [metric])
            value = scores.values.get(metric.name, float("nan"))
            sums = scores.sums.get(metric.name)
            is_near_timeout = timeout is not None and output.wall_seconds > timeout / 2
            return Validation(output.epoch, value, output.seconds, sums, is_near_timeout)

        def run_trial(params: Params, checkpoints: tuple[int, ...], report: Callable) -> None:
            params = {**space.settings, **params}
            job = self._build_job(config, params, evaluator.fold, request, seed)
            job = replace(job, checkpoints=checkpoints)
            self.executor.run(job, evaluator.fold, lambda output: report(validate_output(output)))

        return run_trial

    def _build_job(
        self,
        config: ModelConfig,
        params: Mapping[str, Any],
        fold: Fold,
        request: JobRequest,
        seed: int,
    ) -> Job:
        needed_mb = self.check_memory(config, params, fold)
        limits = self.executor.limits
        return Job(self.get_runtime(config), params, fold.digest, request, seed, limits, needed_mb)


def build_search_space(config: ModelConfig, for_ratings: bool) -> SearchSpace:
    adapter = config.adapter
    settings = config.complete_params({}, for_ratings=for_ratings)

    def is_valid(params: Params) -> bool:
        try:
            adapter.describe(settings | params)
        except InputError:
            return False
        except ModelFailure:  # its trial fails too, and gives the reason
            pass
        return True

    return SearchSpace(
        config.space, adapter.parameters, settings, config.user_search_keys, is_valid
    )
