"""Safe file names, atomic writes, directory locks and backups."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

SAFE_NAME_PATTERN = re.compile(r"\w[\w .,+=@()\[\]-]{0,59}(?<![ .])")
LOCK_FILE = ".recarena.lock"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".writing-", dir=path.parent) as directory:
        temporary_path = Path(directory) / path.name
        yield temporary_path
        temporary_path.replace(path)


def lock_directory(directory: Path) -> FileLock:
    """Return the lock that every writer of `directory` holds, whichever user or machine it is.

    Readers take no lock, so that they can read from a read-only directory.
    """
    return FileLock(directory / LOCK_FILE, mode=0o666)


def read_consistently[T](marker_path: Path, read: Callable[[], T]) -> T:
    """Call `read` again until the file at `marker_path` was not replaced during the call."""
    while True:
        identity = _get_file_identity(marker_path)
        try:
            result = read()
        except Exception:
            if _get_file_identity(marker_path) == identity:
                raise
        else:
            if _get_file_identity(marker_path) == identity:
                return result


def _get_file_identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def to_safe_file_name(name: str) -> str:
    """Return `name` if it is a safe file name, and otherwise a slug plus a hash of `name`."""
    if SAFE_NAME_PATTERN.fullmatch(name):
        return name
    slug = re.sub(r"\W+", "_", name)[:40]
    return f"{slug}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def iter_numbered_names(name: str) -> Iterator[str]:
    """Yield `name`, `name-2`, `name-3` and so on."""
    return chain([name], (f"{name}-{number}" for number in count(2)))


def make_backup_path(directory: Path, name: str) -> Path:
    """Return a timestamped path for a backup of `name`, in `directory/.earlier`."""
    (directory / ".earlier").mkdir(exist_ok=True)
    return directory / ".earlier" / f"{name}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
