"""The harness's handle on one worker process, whose limits it enforces from outside."""

import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import psutil

from recarena.errors import ModelFailure, Status
from recarena.execution.machine import MB
from recarena.execution.processes.forkserver import LOAD_TIMEOUT_SECONDS, ForkServer, describe_exit
from recarena_adapters.interface import ClassRef, pack, transport, unpack

POLL_SECONDS = 0.02
CHILD_SCAN_SECONDS = 0.5  # listing a worker's child processes scans the whole process table
LOG_TAIL_BYTES = 32_000
LOG_LIMIT_BYTES = 64 * MB
PEAK_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes per unit of `ru_maxrss`

# Called with a fit's current epoch, its maximum epoch count and its elapsed seconds.
epoch_listener: ContextVar[Callable[[int, int, float], None]] = ContextVar(
    "epoch_listener", default=lambda *_: None
)


class Worker:
    """A `Session` in another process. Any call may raise ModelFailure, which ends the worker.

    Threads and forked processes may call it at once, but only its creator process can end it.
    """

    def __init__(self, server: ForkServer, scratch: Path) -> None:
        self._server = server
        self._owner_pid = os.getpid()
        self._directory = Path(tempfile.mkdtemp(dir=scratch))
        self._log = (self._directory / "worker.log").open("a+b", buffering=0)
        self._control_socket, self._worker_socket = socket.socketpair()
        self._process: psutil.Process | None = None
        self._children: list[psutil.Process] = []
        self._exit_code = self._baseline_bytes = self._peak_bytes = 0
        self.set_limits(LOAD_TIMEOUT_SECONDS, None)

    def start(self, ref: ClassRef, *, preload: bool, warm_up: bool) -> Self:
        """Fork the process and load the adapter, in the fork server first if `preload`."""
        request = {"preload": preload and ref, "folder": str(self._directory)}
        try:
            with self._worker_socket:
                reply = self._server.request(
                    request, self._worker_socket.fileno(), self._log.fileno()
                )
        except ModelFailure as failure:
            raise self._close_with_failure(failure.status, failure.reason) from None
        if "pid" not in reply:
            raise self._close_with_failure(reply["status"], reply["reason"])
        self._process = psutil.Process(reply["pid"])
        variables = self._server.get_changed_variables()
        self.call("load", ref=ref, warm_up=warm_up, cwd=str(Path.cwd()), variables=variables)
        self._baseline_bytes = self._measure_memory()
        self.set_limits(None, None)
        return self

    def set_limits(self, seconds: float | None, memory_mb: float | None) -> None:
        """Restart the timer, and enforce these limits from now on. None disables a limit."""
        self._timeout_seconds = seconds
        self._memory_mb = memory_mb
        self._start_time = self._last_scan_time = time.monotonic()

    @property
    def peak_mb(self) -> float:
        """The peak memory above the level just after loading. Exact once the worker is closed."""
        return max(self._peak_bytes - self._baseline_bytes, 0) / MB

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    def call(self, method: str, **arguments: Any) -> Any:
        """Call a method of the worker's `Session`."""
        if self._process is None:
            raise ModelFailure("failed", "its process has ended; fit it again")
        reply = None
        with (
            suppress(ConnectionError, EOFError),
            transport.connect(self._control_socket) as connection,
        ):
            connection.send_bytes(b"".join(pack([method, arguments])))
            while reply is None and self._wait_for_message(connection):
                message = unpack(bytearray(connection.recv_bytes()))
                if "progress" in message:
                    epoch_listener.get()(*message["progress"])
                else:
                    reply = message
        if reply is None:
            if self._owner_pid != os.getpid():
                raise ModelFailure("failed", "the process that fitted it has closed it or ended")
            self._stop_process()
            raise self._close_with_failure(
                "failed", f"its process {describe_exit(self._exit_code)}"
            )
        if "value" not in reply:
            raise self._close_with_failure(reply["status"], reply["reason"])
        return reply["value"]

    def close(self) -> None:
        if self._owner_pid == os.getpid():
            self._stop_process()
            self._control_socket.close()
            self._log.close()
            shutil.rmtree(self._directory, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait_for_message(self, connection: Connection) -> bool:
        """Wait for a message while enforcing the limits. False if the process exits without one."""
        while not connection.poll(POLL_SECONDS):
            if not self._is_running():
                return connection.poll()
            self._enforce_limits()
        return True

    def _is_running(self) -> bool:
        # End-of-file is unreliable: child processes may keep the socket open after it exits.
        with suppress(psutil.Error):
            return self._process is not None and self._process.status() != psutil.STATUS_ZOMBIE
        return False

    def _enforce_limits(self) -> None:
        if self._timeout_seconds and self.elapsed_seconds > self._timeout_seconds:
            reason = f"still running after {self._timeout_seconds:g} s; raise limits.seconds"
            raise self._close_with_failure("timeout", reason)
        if time.monotonic() - self._last_scan_time > CHILD_SCAN_SECONDS:
            self._scan_children()
            if os.fstat(self._log.fileno()).st_size > LOG_LIMIT_BYTES:
                self._log.truncate(0)
        self._peak_bytes = max(self._peak_bytes, self._measure_memory())
        if self._memory_mb and self.peak_mb > self._memory_mb:
            reason = f"it took more than {self._memory_mb:,.0f} MB; raise limits.memory_mb"
            raise self._close_with_failure("out_of_memory", reason)

    def _scan_children(self) -> None:
        self._last_scan_time = time.monotonic()
        with suppress(psutil.Error):
            self._children = self._process.children(recursive=True) if self._process else []

    def _measure_memory(self) -> int:
        total = 0
        with suppress(psutil.Error):
            total += self._process.memory_info().rss if self._process else 0
            for child in self._children:  # unique pages only: a fork shares the rest
                total += child.memory_full_info().uss
        return total

    def _stop_process(self) -> None:
        if self._process is None or self._owner_pid != os.getpid():
            return
        process = self._process
        self._process = None
        for target in (process, *self._children):
            with suppress(psutil.Error):
                target.kill()
        with suppress(ModelFailure):  # the fork server has exited, which ended the worker too
            exit_info = self._server.request({"reap": process.pid})
            self._exit_code = exit_info["exit"]
            self._peak_bytes = max(self._peak_bytes, exit_info["peak"] * PEAK_UNIT)

    def _close_with_failure(self, status: Status, reason: str) -> ModelFailure:
        """Close the worker, and return a ModelFailure with the tail of its log."""
        seconds = self.elapsed_seconds
        self._scan_children()
        self._stop_process()
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), LOG_TAIL_BYTES, max(size - LOG_TAIL_BYTES, 0))
        self.close()
        return ModelFailure(status, reason, tail.decode(errors="replace"), seconds)
