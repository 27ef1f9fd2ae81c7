"""Typed calls to a model's `Session`, which runs in a worker or in this process."""

import weakref
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from threading import Lock
from typing import Any, Concatenate

from recarena.execution.environments import Environment
from recarena.execution.processes.pool import get_shared_pool
from recarena.execution.processes.worker import Worker
from recarena_adapters import Adapter
from recarena_adapters.interface import ClassRef, FitInput, FitRequest, Session

type SessionMethod[**P, R] = Callable[Concatenate[Session, P], R]


class LocalSession:
    """A session in the caller's process, where a debugger can reach the adapter."""

    def __init__(self, adapter: type[Adapter] = Adapter, *, thread_safe: bool = False) -> None:
        self._session = Session(adapter)
        self._lock = nullcontext() if thread_safe else Lock()

    def call[**P, R](self, method: SessionMethod[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        with self._lock:
            return method(self._session, *args, **kwargs)

    def fit(self, request: FitRequest, data: FitInput) -> None:
        self.call(Session.fit, request, data)

    def close(self) -> None:
        """Do nothing: unlike `WorkerSession`, this has no process to end."""


class WorkerSession:
    """A session in a worker, which lives until this is closed or garbage-collected."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.close = weakref.finalize(self, worker.close)

    @classmethod
    def start(
        cls, ref: ClassRef, environment: Environment, threads: int = 1, warm_up: bool = True
    ) -> WorkerSession:
        """Start a worker in the pool that lasts as long as this process."""
        return cls(get_shared_pool().start_worker(ref, environment, threads, warm_up=warm_up))

    def call[**P, R](self, method: SessionMethod[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call a method of `Session` in the worker. Raises ModelFailure, which ends the worker."""
        positional: dict[str, Any] = dict(zip(method.__code__.co_varnames[1:], args, strict=False))
        return self.worker.call(method.__name__, **positional, **kwargs)

    def fit(self, request: FitRequest, data: FitInput) -> None:
        path = get_shared_pool().write(data)
        try:
            self.start_fit(request, path)
        finally:
            path.unlink()

    def start_fit(self, request: FitRequest, data_path: Path) -> int | None:
        """Fit until the first checkpoint and return its epoch, or None once the fit has ended."""
        return self.call(Session.fit, request, str(data_path))

    def resume_fit(self) -> int | None:
        """Continue a paused fit. Returns what `start_fit` does."""
        return self.worker.call("resume")


ModelSession = LocalSession | WorkerSession
