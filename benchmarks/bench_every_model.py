"""Every model on every data set: one training epoch, and its scoring of a sample of users."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.sweep import Cost, CostRow, Costs, sample_test_users, sweep_datasets
from recarena.config.plan import load_plan
from recarena.errors import ModelFailure
from recarena.execution.executor import Executor
from recarena.execution.jobs import Job
from recarena.experiment.prepare import prepare_experiment
from recarena.models.config import ModelConfig
from recarena.models.memory_check import check_memory
from recarena.protocol.outputs import JobRequest
from recarena_adapters.registry import BUILT_IN

LIMITS = {"seconds": 25, "memory_mb": 8000}
# Further epochs cost the same as the first, and would hide the fixed overhead.
ONE_EPOCH = dict.fromkeys(("epoch", "epochs", "n_epochs", "iterations", "max_iters", "samples"), 1)


def measure_dataset(dataset: Any) -> Costs:
    prepared = prepare_experiment(
        load_plan({"dataset": dataset, "models": [*BUILT_IN], "limits": LIMITS})
    )
    fold = sample_test_users(prepared.evaluators[0].fold)

    def measure_model(model: ModelConfig) -> tuple[str, Cost | str]:
        declared = model.adapter.parameters
        params = {name: n for name, n in (ONE_EPOCH | {"burn_in": 0}).items() if name in declared}
        request = JobRequest(ratings=model.predicts_ratings, k=10)
        try:
            job = Job(runtimes[model.name], params, fold.digest, request, 0, executor.limits)
            check_memory(
                model.adapter, params, fold.stats.sizes, fold.train_data, executor.memory_mb
            )
            output = executor.run(job, fold)
        except ModelFailure as failure:
            return model.name, failure.status
        return model.name, Cost((output.fit_seconds, output.score_seconds), output.peak_mb)

    with Executor(prepared.experiment.limits, fresh=True) as executor:
        runtimes = {
            m.name: executor.get_runtime(m.adapter.ref, m.spec) for m in prepared.plan.models
        }
        with ThreadPoolExecutor(executor.backend.slots) as threads:
            yield from threads.map(measure_model, prepared.plan.models)


def measure() -> Iterator[CostRow]:
    return sweep_datasets(measure_dataset)
