"""Runs jobs and commands without starting a process, except in tests marked `processes`.

A fork server takes over a second to import NumPy and load the kernels, and `recarena.run` starts
one for each call. `install` patches `Pool.start_worker`, so that:

- a native model runs in the pytest process, with no time or memory limit;
- any other model runs in a real worker, forked from a server that lasts for the whole session.

With `processes(user_adapters_only=True)`, a user's adapter gets its own fork server as in
production, and everything else is unchanged.
"""

import io
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from queue import SimpleQueue
from subprocess import CompletedProcess
from threading import Lock, Thread
from traceback import format_exc
from unittest.mock import patch

from recarena import ModelFailure, cli
from recarena.execution.processes.pool import Pool, get_shared_pool
from recarena_adapters._runtime import server
from recarena_adapters._runtime.loading import PACKAGE_ROOT, ClassRef
from recarena_adapters._runtime.serialization import pack, unpack
from recarena_adapters._runtime.session import Session
from recarena_adapters.boosting import LightGBMAdapter

POPULAR = ClassRef(str(PACKAGE_ROOT), "recarena_adapters.native.baselines", "Popular")

# conftest.py sets these from the marker before each test.
is_enabled = True
isolates_user_adapters = False
_call_lock = Lock()  # `Session` times Numba's compiler with a process-wide listener


class _Closed(BaseException):
    """Unwinds a paused fit."""


class InProcessWorker:
    """Implements `Worker` with a thread, which holds the stack of a fit paused at a checkpoint."""

    peak_mb = 1.0

    def __init__(self, adapter):
        self._session = Session(adapter, self._pause, lambda *_: None)
        self._requests = SimpleQueue()
        self._replies = SimpleQueue()
        self._is_closed = False
        self.set_limits(None, None)
        Thread(target=self._serve_until_closed, daemon=True).start()

    def set_limits(self, seconds, memory_mb):
        self._start_time = time.monotonic()

    @property
    def elapsed_seconds(self):
        return time.monotonic() - self._start_time

    def call(self, method, **arguments):
        with _call_lock:
            if self._is_closed:
                raise ModelFailure("failed", "its process has ended; fit it again")
            self._requests.put(_round_trip([method, arguments]))
            reply = self._replies.get()
        if isinstance(reply, ModelFailure):
            self.close()
            raise reply
        return reply

    def close(self):
        self._is_closed = True
        self._requests.put(None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _serve_until_closed(self):
        try:
            self._serve_until_resumed()
        except _Closed:
            del self._session

    def _serve_until_resumed(self):
        while request := self._requests.get():
            method, arguments = request
            if method == "resume":
                return
            try:
                reply = _round_trip(getattr(self._session, method)(**arguments))
            except Exception as error:
                failure = server._describe_failure(error)
                reply = ModelFailure(
                    failure["status"], failure["reason"], format_exc(), self.elapsed_seconds
                )
            self._replies.put(reply)
        raise _Closed

    def _pause(self, epoch):
        self._replies.put(epoch)
        self._serve_until_resumed()


def _round_trip(value):
    """Serialize and deserialize `value`, so that it has the types that a socket would deliver."""
    return unpack(bytearray(b"".join(pack(value))))


def install(monkeypatch):
    """Patch `Pool.start_worker` for as long as `monkeypatch` lasts."""
    start_process = Pool.start_worker
    preloaded = set()

    def start_worker(pool, ref, environment, threads=1, **options):
        if not is_enabled:
            return start_process(pool, ref, environment, threads, **options)
        is_local = environment.python == sys.executable
        if ref.built_in:
            adapter = ref.load()
            # Other libraries keep process-wide state, such as seeds and thread counts.
            if is_local and threads == 1 and adapter.requires in ((), LightGBMAdapter.requires):
                return InProcessWorker(adapter)
        elif isolates_user_adapters or not is_local:  # a library is too slow to import per worker
            return start_process(pool, ref, environment, threads, **options)
        elif options.get("warm_up", True):
            # Preload the ranking kernels, but not the adapter, which a test may edit.
            if (environment.fingerprint, threads) not in preloaded:
                start_process(get_shared_pool(), POPULAR, environment, threads).close()
                preloaded.add((environment.fingerprint, threads))
            options["expect_reuse"] = False
        return start_process(get_shared_pool(), ref, environment, threads, **options)

    monkeypatch.setattr(Pool, "start_worker", start_worker)


def run_command(arguments):
    """Run `recarena` with `arguments` and an empty stdin. Return what `subprocess.run` would."""
    with (
        patch.multiple(sys, argv=["recarena", *arguments], stdin=io.StringIO()),
        redirect_stdout(_open_buffer()) as stdout,
        redirect_stderr(_open_buffer()) as stderr,
    ):
        exit_status = 0
        try:
            cli.main()
        except SystemExit as stop:
            exit_status = stop.code or 0
        if isinstance(exit_status, str):
            print(exit_status, file=sys.stderr)
            exit_status = 1
    outputs = (stream.buffer.getvalue().decode() for stream in (stdout, stderr))
    return CompletedProcess(arguments, exit_status, *outputs)


def _open_buffer():
    """Commands call `reconfigure` on stdout, which `io.StringIO` lacks."""
    return io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
