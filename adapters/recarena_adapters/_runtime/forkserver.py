"""A fork server: it imports a library once, and forks a fresh worker for each job.

Run as a script, it leads its own process group. Its arguments are the control socket's descriptor,
and whether it may import libraries before it forks. When its standard input closes, which means
that the harness has exited, the whole group is killed.
"""

import gc
import importlib.util
import json
import os
import runpy
import signal
import socket
import sys
import tempfile
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    should_preload = sys.argv[2] == "preload"
    _start_watchdog(control)
    accept = runpy.run_path(str(Path(__file__).with_name("transport.py")))["accept"]
    while True:
        try:
            connection, descriptors = accept(control)
        except EOFError:
            return
        with connection, suppress(EOFError, ConnectionError):  # the client was interrupted
            request = json.loads(connection.recv_bytes())
            if "reap" in request:
                _, status, usage = os.wait4(request["reap"], 0)
                reply = {"exit": os.waitstatus_to_exitcode(status), "peak": usage.ru_maxrss}
            else:
                reply = _fork_worker(request, descriptors, [control, connection], should_preload)
            connection.send_bytes(json.dumps(reply).encode())
        for descriptor in descriptors:
            os.close(descriptor)


def _start_watchdog(control: socket.socket) -> None:
    """Fork a process that kills the process group when standard input closes."""
    # A process, not a thread: it must act even while native code holds the GIL.
    if os.fork() == 0:
        control.close()
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def _fork_worker(
    request: dict[str, Any], descriptors: list[int], inherited: list[Any], should_preload: bool
) -> dict[str, Any]:
    """Fork a worker. Returns its pid, or the failure to preload its adapter."""
    worker_control, log = descriptors
    for stream in (1, 2):
        os.dup2(log, stream)
    if should_preload:
        server = _import_server_module()
        if request["preload"] and (failure := server.preload(request["preload"])):
            return failure
        gc.freeze()  # or each worker's first collection would copy every page of the library
    pid = os.fork()
    if pid == 0:
        for channel in inherited:
            channel.close()
        _run_worker(socket.socket(fileno=worker_control), request["folder"])
    return {"pid": pid}


def _run_worker(control: socket.socket, temp_directory: str) -> NoReturn:
    status = 1
    try:
        os.environ["TMPDIR"] = tempfile.tempdir = temp_directory
        _import_server_module().Server(control).serve()
    except SystemExit as exit_request:
        status = exit_request.code if isinstance(exit_request.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


@cache
def _import_server_module() -> ModuleType:
    """Import this package by its path, so that a worker sees none of its sibling packages."""
    spec = importlib.util.spec_from_file_location(
        "recarena_adapters", Path(__file__).parent.parent / "__init__.py"
    )
    assert spec and spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    return importlib.import_module("recarena_adapters._runtime.server")


if __name__ == "__main__":
    main()
