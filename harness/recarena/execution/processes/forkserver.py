"""The harness's handle on a fork server, the process that forks the workers."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any

from recarena._utils.cache import get_cache_directory
from recarena.errors import ModelFailure
from recarena.execution.environments import Environment
from recarena_adapters.interface import PACKAGE_ROOT, hash_value, transport

# macOS's system libraries are not fork-safe, so there each worker imports after the fork.
PRELOADS = sys.platform == "linux"
LOAD_TIMEOUT_SECONDS = 900
INLINED_KERNEL_FILES = ("_ranking/topk.py", "_numerics/primitives.py")
THREAD_VARIABLE_PREFIXES = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")


class ForkServer:
    def __init__(self, environment: Environment, threads: int) -> None:
        self._control_socket, server_socket = socket.socketpair()
        self._initial_environ = dict(os.environ)
        self._overrides = _build_variable_overrides(environment, threads)
        variables = self._initial_environ | self._overrides
        script = [str(PACKAGE_ROOT / "_runtime/forkserver.py"), str(server_socket.fileno())]
        with server_socket:
            self._process = subprocess.Popen(
                [environment.python, "-Pu", *script, "preload" if PRELOADS else "bare"],
                env={name: value for name, value in variables.items() if value is not None},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[server_socket.fileno()],
                start_new_session=True,
            )
        self.is_alive = True

    def request(self, message: dict[str, Any], *descriptors: int) -> dict[str, Any]:
        """Send `message` and file `descriptors`, and return the reply. Raises ModelFailure."""
        try:
            with transport.connect(self._control_socket, *descriptors) as connection:
                connection.send_bytes(json.dumps(message).encode())
                if connection.poll(LOAD_TIMEOUT_SECONDS):
                    return json.loads(connection.recv_bytes())
        except ConnectionError, EOFError:
            self.close()
            exit_description = describe_exit(self._process.returncode)
            raise ModelFailure(
                "failed", f"the process that loads the adapter {exit_description}"
            ) from None
        self.close()
        raise ModelFailure("timeout", f"the adapter was not loaded after {LOAD_TIMEOUT_SECONDS} s")

    def get_changed_variables(self) -> dict[str, str | None]:
        """Return the environment variables set, or removed (None), since the server started."""
        current_environ = dict(os.environ)
        names = {name for name, _ in current_environ.items() ^ self._initial_environ.items()}
        return {
            name: current_environ.get(name) for name in names - self._overrides.keys() - {"TMPDIR"}
        }

    def close(self) -> None:
        """Kill the server and every worker under it."""
        if self.is_alive:
            self.is_alive = False
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()

    def __del__(self) -> None:
        self._control_socket.close()  # not in `close`, where another thread may be about to use it


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code} before it gave a result"
    return f"was killed by {signal.Signals(-code).name} ({signal.strsignal(-code)})"


def _build_variable_overrides(environment: Environment, threads: int) -> dict[str, str | None]:
    """Return the environment variables to override in workers. None unsets a variable."""
    kernel_directory = get_cache_directory("kernels") / _compute_kernel_cache_key(environment)
    kernel_directory.mkdir(exist_ok=True)
    kernel_directory.touch()  # pruning treats mtime as the time of last use
    is_isolated = environment.python != sys.executable
    return {
        **{name: None for name in os.environ if is_isolated and name.startswith("PYTHON")},
        **{f"{name}_NUM_THREADS": str(threads) for name in THREAD_VARIABLE_PREFIXES},
        "VECLIB_MAXIMUM_THREADS": str(threads),
        "NUMBA_CACHE_DIR": str(kernel_directory),
        "PYTHONHASHSEED": "0",
        "PYTHONFAULTHANDLER": "1",
    }


def _compute_kernel_cache_key(environment: Environment) -> str:
    """Key Numba's cache, so that environments that would compile the same code share it.

    Numba detects changes only in a kernel's own file, so the key includes `INLINED_KERNEL_FILES`.
    """
    versions = [environment.packages.get(name) for name in ("numba", "numpy")]
    return hash_value(
        [versions, *((PACKAGE_ROOT / name).read_text() for name in INLINED_KERNEL_FILES)]
    )[:16]
