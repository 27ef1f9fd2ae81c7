"""Running jobs through the cache, so that only uncached jobs are fitted."""

from collections.abc import Mapping
from threading import Semaphore
from typing import Protocol, Self

from recarena.errors import InputError, ModelFailure
from recarena.execution import machine
from recarena.execution.environments import Environment, EnvironmentSpec, resolve_environment
from recarena.execution.job_cache import JobCache
from recarena.execution.jobs import Job, JobData, Receiver, Runtime, execute
from recarena.execution.limits import Limits, MemoryBudget
from recarena.execution.processes.pool import Pool
from recarena.execution.sources import read_source
from recarena.protocol.fold import Fold
from recarena.protocol.outputs import Output
from recarena_adapters.interface import ClassRef


class Backend(Protocol):
    """Where jobs run."""

    slots: int  # how many jobs run at once
    available_memory_mb: float  # the most memory that one job can have

    def describe(self) -> dict[str, str | int]: ...

    def resolve_environment(
        self, spec: EnvironmentSpec, versions: Mapping[str, str]
    ) -> Environment: ...

    def execute(self, job: Job, fold: Fold, receive: Receiver) -> None:
        """Run a job, up to at least its first output."""

    def close(self) -> None: ...


class Local:
    """This machine. It opens no port, and never runs more threads than it has cores."""

    def __init__(self, jobs: int | None, threads: int) -> None:
        cores = machine.count_cores()
        if threads > cores:
            raise InputError(f"limits.threads is {threads}, but this machine has {cores} cores")
        self.slots = min(jobs or cores, cores // threads)
        self.available_memory_mb: float = machine.get_available_memory_mb()
        self._pool = Pool()
        self._memory_budget = MemoryBudget(self.available_memory_mb, self.slots)

    def describe(self) -> dict[str, str | int]:
        return machine.describe()

    def resolve_environment(
        self, spec: EnvironmentSpec, versions: Mapping[str, str]
    ) -> Environment:
        return resolve_environment(spec, versions)

    def execute(self, job: Job, fold: Fold, receive: Receiver) -> None:
        execute(job, JobData(fold, fold.train_data), self._pool, self._memory_budget, receive)

    def close(self) -> None:
        self._pool.close()


class Executor:
    """Runs up to `backend.slots` jobs at once, from any thread. `fresh` ignores the cache."""

    def __init__(
        self,
        limits: Limits,
        jobs: int | None = None,
        scheduler: str | None = None,
        fresh: bool = False,
    ) -> None:
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs should be at least 1, not {jobs}")
        self.backend: Backend
        if scheduler:
            from recarena.execution.cluster import Cluster

            self.backend = Cluster(scheduler, jobs, limits.threads)
        else:
            self.backend = Local(jobs, limits.threads)
        self.limits = limits
        self.memory_mb = limits.memory_mb or self.backend.available_memory_mb
        self.fitted = self.reused = 0
        self._slots = Semaphore(self.backend.slots)
        self._cache = JobCache()
        self._fresh = fresh
        self._environments: dict[tuple, Environment | ModelFailure] = {}

    def get_runtime(
        self, ref: ClassRef, spec: EnvironmentSpec, versions: Mapping[str, str] = {}
    ) -> Runtime:
        """Build an adapter's environment, once. Raises ModelFailure if that fails."""
        key = (spec, *versions.items())
        if key not in self._environments:
            try:
                self._environments[key] = self.backend.resolve_environment(spec, versions)
            except ModelFailure as failure:
                self._environments[key] = failure
        environment = self._environments[key]
        if isinstance(environment, ModelFailure):
            raise environment
        return Runtime(ref, read_source(ref), spec, environment)

    def run(self, job: Job, fold: Fold, receive: Receiver = lambda _: True) -> Output:
        """Pass each output of `job`, cached or computed, to `receive`, and return the last.

        The job stops early when `receive` returns False. Raises ModelFailure.
        """
        last_output = Output()
        should_continue = True
        was_fitted = False

        def deliver_output(output: Output) -> bool:
            nonlocal job, last_output, should_continue
            job = job.advance_to(output.epoch or 0)
            last_output = output
            should_continue = receive(output) and output.epoch is not None
            return should_continue

        def cache_and_deliver(output: Output) -> bool:
            # After an edit, `job.key` may not identify the code that produced `output`.
            if job.runtime.source.is_modified:
                raise ModelFailure("failed", "its source was edited during the run; run it again")
            self._cache.put(job.key, output)
            return deliver_output(output)

        while should_continue:
            cached = None if self._fresh else self._cache.get(job.key)
            if cached is not None and self._is_within_limits(cached):
                deliver_output(cached)
            else:
                with self._slots:
                    self.backend.execute(job, fold, cache_and_deliver)
                was_fitted = True
        self.fitted += was_fitted
        self.reused += not was_fitted
        return last_output

    def _is_within_limits(self, output: Output) -> bool:
        """Whether a cached `output` meets the current limits. If not, reuse hides a failure."""
        in_time = self.limits.seconds is None or output.wall_seconds <= self.limits.seconds
        return in_time and output.peak_mb <= self.memory_mb

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.backend.close()
