"""This machine's fork servers, and the files that their workers share."""

import atexit
import os
import tempfile
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Self

from recarena._utils.memory import release_freed_memory
from recarena.errors import ModelFailure
from recarena.execution.environments import Environment
from recarena.execution.processes.forkserver import ForkServer
from recarena.execution.processes.scratch import ScratchDirectory
from recarena.execution.processes.worker import Worker
from recarena_adapters.interface import ClassRef, write_file


class Pool:
    def __init__(self) -> None:
        self._scratch = ScratchDirectory()
        self._owner_pid = os.getpid()
        self._servers: dict[tuple[str, str, str, int], ForkServer] = {}
        self._shared_files: dict[str, Path] = {}
        self._servers_lock = threading.Lock()
        self._files_lock = threading.Lock()
        self._is_closed = False

    @property
    def directory(self) -> Path:
        return self._scratch.path

    def start_worker(
        self,
        ref: ClassRef,
        environment: Environment,
        threads: int = 1,
        *,
        expect_reuse: bool = False,
        warm_up: bool = True,
    ) -> Worker:
        """Start a worker that has loaded an adapter.

        By default each worker imports a user's adapter itself, and so runs the current source.
        With `expect_reuse`, the adapter gets a dedicated fork server, which imports it once.
        """
        preload = warm_up and (expect_reuse or ref.built_in)
        # Libraries change process-wide settings on import, so no two environments share a server.
        user_code_root = ref.root if preload and not ref.built_in else ""
        # Resolve symlinks, because several caches may link to one environment.
        bin_directory = str(Path(environment.python).parent.resolve())
        key = (bin_directory, environment.fingerprint, user_code_root, threads)
        with self._servers_lock:
            if self._is_closed:
                raise ModelFailure("failed", "the run was stopped")
            if key not in self._servers or not self._servers[key].is_alive:
                self._servers[key] = ForkServer(environment, threads)
            server = self._servers[key]
        return Worker(server, self.directory).start(ref, preload=preload, warm_up=warm_up)

    def write(self, value: Any) -> Path:
        """Write a value to a new file, from which workers can map it."""
        with tempfile.NamedTemporaryFile(dir=self.directory, delete=False) as file:
            write_file(Path(file.name), value)
        return Path(file.name)

    def share(self, key: str, make_value: Callable[[], Any]) -> Path:
        """Write `make_value()` to a file once for each `key`, and return its path."""
        with self._files_lock:
            if key not in self._shared_files:
                self._shared_files[key] = self.write(make_value())
                release_freed_memory()
            return self._shared_files[key]

    def close(self) -> None:
        if self._owner_pid != os.getpid():  # a forked process is exiting
            return
        with self._servers_lock:
            if self._is_closed:
                return
            self._is_closed = True
        for server in self._servers.values():
            server.close()
        self._scratch.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@cache
def get_shared_pool() -> Pool:
    """Return the process-wide pool, for models that are fitted outside an experiment."""
    pool = Pool()
    atexit.register(pool.close)
    return pool


os.register_at_fork(after_in_child=get_shared_pool.cache_clear)
