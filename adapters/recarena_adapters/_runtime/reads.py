"""Records the files and environment variables that a user's adapter reads.

A cached job is valid only while these are unchanged.
"""

import os
import site
import sys
import sysconfig
import time
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from typing import Any

from recarena_adapters._runtime.loading import PACKAGE_ROOT

LISTING_EVENTS = ("os.listdir", "os.scandir")
SUBPROCESS_EVENTS = ("subprocess.Popen", "os.system", "os.posix_spawn")
STDLIB_PREFIXES = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
# An environment's fingerprint and the source digest account for these.
INSTALLED_PREFIXES = (*site.getsitepackages(), site.getusersitepackages(), str(PACKAGE_ROOT))
VOLATILE_PREFIXES = ("/proc/", "/sys/", "/dev/")


@dataclass
class Reads:
    root: str  # the adapter's own file or package, which may be installed too
    since: int = field(default_factory=time.time_ns)
    files: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    untracked: bool = False  # it ran a program or used the network, so it may have read anything

    def start(self) -> None:
        """Install the hooks, which stay active until the process exits and in its forks."""
        sys.addaudithook(self._audit)
        get_variable = type(os.environ).__getitem__
        get_code = SourceFileLoader.get_code

        def get_and_record_variable(environ: Any, name: Any) -> Any:
            if self._is_user_path(_find_caller_file()):
                self.variables.add(os.fsdecode(name))
            return get_variable(environ, name)

        def compile_from_source(loader: SourceFileLoader, name: str) -> Any:
            # A .pyc file would hide the source, and misses an edit within the same second.
            if self._is_user_path(loader.path):
                return loader.source_to_code(loader.get_data(loader.path), loader.path)
            return get_code(loader, name)

        type(os.environ).__getitem__ = get_and_record_variable  # type: ignore[method-assign]
        SourceFileLoader.get_code = compile_from_source  # type: ignore[assignment]

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"files": sorted(self.files), "variables": sorted(self.variables)}

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if not arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_DIRECTORY):
                self._record_path(arguments[0])
        elif event in ("sqlite3.connect", "ctypes.dlopen"):
            self._record_path(arguments[0])
        elif event in LISTING_EVENTS:
            is_import = sys._getframe(1).f_code.co_filename.startswith("<frozen imp")
            if not is_import:
                self._record_path(arguments[0] or ".")
        elif event == "socket.connect" or (
            event in SUBPROCESS_EVENTS and self._is_user_path(_find_caller_file())
        ):
            self.untracked = True

    def _record_path(self, path: Any) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            path = os.path.abspath(os.fsdecode(path))  # noqa: PTH100
            if self._is_user_path(path) and not path.startswith(VOLATILE_PREFIXES):
                self.files.add(path)

    def _is_user_path(self, path: str) -> bool:
        """Check that `path` is under `root`, or outside Python and its installed packages."""
        return path.startswith(self.root) or not path.startswith(
            INSTALLED_PREFIXES + STDLIB_PREFIXES
        )


def _find_caller_file() -> str:
    """Return the file of the nearest caller outside the standard library."""
    frame = sys._getframe(2)
    while frame.f_back:
        path = frame.f_code.co_filename
        if path.startswith(INSTALLED_PREFIXES) or not path.startswith(STDLIB_PREFIXES):
            break
        frame = frame.f_back
    return frame.f_code.co_filename
