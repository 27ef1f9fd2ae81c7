"""A job: one fit and its output, as a pure function of what its key hashes."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from recarena.errors import ModelFailure
from recarena.execution import dependencies, machine
from recarena.execution.environments import Environment, EnvironmentSpec
from recarena.execution.limits import Limits, MemoryBudget
from recarena.execution.processes.pool import Pool
from recarena.execution.session import WorkerSession
from recarena.execution.sources import Source, hash_harness
from recarena.protocol.fold import Fold
from recarena.protocol.outputs import JobRequest, Output
from recarena.protocol.tasks import TOP_K, get_prediction_task
from recarena_adapters.interface import (
    ClassRef,
    FitInput,
    FitRequest,
    Histories,
    Session,
    TrainData,
    hash_value,
)

type Receiver = Callable[[Output], bool]  # takes an output, and returns whether the fit continues

# Why a model without fold-in is skipped, by the role of the histories that it would have to read.
NO_FOLD_IN_REASONS = {
    "new_users": "it cannot score users who were not in training",
    "newer_input": (
        "under `refit: false`, each user's validation rows are input at test time, and it has no "
        "fold-in to read them; set `refit: true`, or define `fold_in` if the adapter is yours"
    ),
}


@dataclass(frozen=True)
class Runtime:
    """An adapter's code, and the environment that it runs in."""

    ref: ClassRef
    source: Source
    spec: EnvironmentSpec
    environment: Environment


class JobData:
    """All that a job learns of a fold. Not a dataclass, which Dask would traverse."""

    def __init__(self, fold: Fold, build_train_data: Callable[[], TrainData]) -> None:
        self._build_train_data = build_train_data
        self._examples = fold.examples
        self.list_query = TOP_K.build_query(fold)
        self.pair_query = get_prediction_task(fold).build_query(fold)

    def build_fit_input(self) -> FitInput:
        return FitInput(self._build_train_data(), self._examples)


@dataclass(frozen=True)
class Job:
    runtime: Runtime
    params: Mapping[str, Any]
    data: str  # the fold's digest
    request: JobRequest
    seed: int
    limits: Limits
    needed_mb: float = 0
    checkpoints: tuple[int, ...] = ()  # the epochs after which it gives an output too

    def advance_to(self, epoch: int) -> Self:
        """Give the rest of the job, once the output of the checkpoint at `epoch` is received."""
        return replace(self, checkpoints=tuple(n for n in self.checkpoints if n > epoch))

    @property
    def key(self) -> str:
        """A digest of all that decides the job's next output."""
        ref = self.runtime.ref
        code = [hash_harness(), self.runtime.source.digest, self.runtime.environment.fingerprint]
        if not ref.built_in:  # the same code in another directory reads other files
            code += [ref.root, str(Path.cwd())]
        settings = [sorted(self.params.items()), self.seed, self.limits.threads]
        return hash_value([code, settings, self.data, vars(self.request), self.checkpoints[:1]])


def execute(job: Job, data: JobData, pool: Pool, memory: MemoryBudget, receive: Receiver) -> None:
    """Run a job in a fresh worker, within its limits. Raises ModelFailure."""

    def attempt(memory_mb: float) -> None:
        nonlocal job
        with closing(_iter_outputs(job, data, pool, memory_mb)) as outputs:
            for output in outputs:
                job = job.advance_to(output.epoch or 0)  # a retry must not repeat this output
                if not receive(output):
                    return

    if job.limits.memory_mb:
        attempt(job.limits.memory_mb)
    else:
        memory.run(attempt, job.needed_mb)


def _iter_outputs(job: Job, data: JobData, pool: Pool, limit_mb: float) -> Generator[Output]:
    """Yield the output at each checkpoint, and then that of the finished fit."""
    data_path = pool.share(job.data, data.build_fit_input)
    threads = job.limits.threads
    request = FitRequest(job.params, job.seed, threads, job.checkpoints, is_timed=True)
    worker = pool.start_worker(job.runtime.ref, job.runtime.environment, threads, expect_reuse=True)
    with closing(WorkerSession(worker)) as session:
        worker.set_limits(job.limits.seconds, limit_mb)
        epoch = session.start_fit(request, data_path)
        while epoch is not None:
            yield replace(_query_model(job, data, session), epoch=epoch)
            epoch = session.resume_fit()
        output = _query_model(job, data, session)
    yield replace(output, peak_mb=worker.peak_mb)  # exact only once the worker is closed


def _query_model(job: Job, data: JobData, session: WorkerSession) -> Output:
    request = job.request
    output = Output(machine=machine.describe())
    if request.ratings:
        predictions = session.call(Session.predict, data.pair_query)
        output = replace(
            output, predictions=_require_answer(predictions, data.pair_query.histories)
        )
    if request.k:
        targets = data.list_query.targets if request.ranks else None
        query = replace(data.list_query, k=request.k, targets=targets)
        lists = _require_answer(session.call(Session.recommend, query), query.histories)
        scores = lists.scores if request.final else None
        output = replace(output, items=lists.items, scores=scores, ranks=lists.ranks)
    usage = session.call(Session.get_usage)
    texts = [*job.runtime.source.literals, *dependencies.iter_strings(job.params)]
    return replace(
        output,
        tables=session.call(Session.get_tables) if request.final else {},
        fit_seconds=usage.fit_seconds,
        score_seconds=usage.score_seconds,
        wall_seconds=session.worker.elapsed_seconds,
        peak_mb=session.worker.peak_mb,
        dependencies=dependencies.take_snapshot(usage.reads, texts),
    )


def _require_answer[T](answer: T | None, histories: Histories | None) -> T:
    """Skip a model whose `fold_in` returned None for these `histories`."""
    if answer is None:
        assert histories
        raise ModelFailure("skipped", NO_FOLD_IN_REASONS[histories.role])
    return answer
