"""A worker's side of its socket: it serves the harness's calls to one `Session`."""

import socket
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from recarena_adapters._runtime import transport
from recarena_adapters._runtime.loading import ClassRef
from recarena_adapters._runtime.serialization import pack, unpack
from recarena_adapters._runtime.session import LoadError, Session, load_adapter
from recarena_adapters.base import ModelError, Unsuited

REPORT_INTERVAL_SECONDS = 1


class Server:
    """Answers the harness's calls, one at a time, until the harness disconnects.

    A fit that pauses answers with its epoch. Other calls are then served until `resume`, which is
    answered by the fit's next pause or by its end. Reports of its progress may come first.
    """

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._session = Session(pause=self._pause, progress=self._report_progress)
        self._last_report_seconds = 0.0

    def serve(self) -> None:
        while True:
            try:
                self._caller, _ = transport.accept(self._control)
            except EOFError:
                raise SystemExit(0) from None
            try:
                method, arguments = unpack(bytearray(self._caller.recv_bytes()))
            except (EOFError, OSError):  # the caller was interrupted
                continue
            if method == "resume":
                return
            try:
                reply = {"value": getattr(self._session, method)(**arguments)}
            except Exception as error:
                reply = _describe_failure(error)
            self._send_reply(reply)

    def _pause(self, epoch: int) -> None:
        self._send_reply({"value": epoch})
        self.serve()

    def _report_progress(self, epoch: int, max_epochs: int, seconds: float) -> None:
        if seconds > self._last_report_seconds + REPORT_INTERVAL_SECONDS:
            self._last_report_seconds = seconds
            with suppress(OSError):
                self._caller.send_bytes(b"".join(pack({"progress": [epoch, max_epochs, seconds]})))

    def _send_reply(self, reply: dict[str, Any]) -> None:
        with self._caller, suppress(OSError):
            self._caller.send_bytes(b"".join(pack(reply)))


def preload(ref: Sequence[str]) -> dict[str, str] | None:
    """Load an adapter in the fork server, for its workers to inherit. Returns any failure."""
    try:
        load_adapter(ClassRef(*ref), True)
    except LoadError as error:
        return _describe_failure(error)
    return None


def _describe_failure(error: Exception) -> dict[str, str]:
    """Log the exception being handled, and return its status and reason for the leaderboard."""
    traceback.print_exc()
    status = "failed"
    if isinstance(error, MemoryError):
        status = "out_of_memory"
    elif isinstance(error, Unsuited):
        status = "skipped"
    elif isinstance(error, LoadError) and isinstance(error.__cause__, ImportError | OSError):
        status = "unavailable"
    is_model_error = isinstance(error, ModelError)
    return {
        "status": status,
        "reason": str(error) if is_model_error else f"{type(error).__name__}: {error}",
    }
