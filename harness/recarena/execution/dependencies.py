"""The files and environment variables that a job read, and whether they have changed since."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from recarena._utils.cache import get_cache_root
from recarena.execution.sources import stat_file

MAX_DIRECTORY_ENTRIES = 10_000

type Snapshot = dict[str, str]  # a digest for each "file:PATH", "tree:PATH" and "variable:NAME"


def take_snapshot(reads: Mapping[str, Any] | None, strings: Iterable[str]) -> Snapshot | None:
    """Record what a job depends on beyond its key, or return None if it must not be cached.

    `reads` lists the accesses that the worker tracked in Python. Compiled code is not tracked, so
    each of the adapter's `strings` is also treated as a possible path or variable name.
    """
    if reads is None:
        return {}
    strings = {string for string in strings if string.strip("./~") and string.isprintable()}
    directories = Path.cwd(), Path(reads["root"]).parent, Path(reads["root"])
    candidate_paths = {
        str(directory / os.path.expanduser(string))  # noqa: PTH111
        for directory in directories
        for string in strings
    }
    cache_prefix = f"{get_cache_root()}{os.sep}"
    files = [path for path in reads["files"] if not path.startswith(cache_prefix)]
    # If a file changed while the job ran, it is unknown which version the job read.
    stamps = (stat_file(Path(path)) for path in files)
    modified = (file_stamp[1] >= reads["since"] for file_stamp in stamps if file_stamp)
    if reads["untracked"] or any(modified):
        return None
    names = [
        *(f"file:{path}" for path in files),
        *(f"tree:{path}" for path in candidate_paths),
        *(f"variable:{name}" for name in {*reads["variables"], *filter(str.isupper, strings)}),
    ]
    return {name: _hash_dependency(name) for name in sorted(names)}


def is_current(recorded: Snapshot) -> bool:
    return all(_hash_dependency(name) == digest for name, digest in recorded.items())


def iter_strings(value: Any) -> Iterator[str]:
    """Yield every string in JSON-like data."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for element in value.values() if isinstance(value, dict) else value:
            yield from iter_strings(element)


def _hash_dependency(name: str) -> str:
    """Hash a variable's value, a file's size and mtime, or a directory's listing.

    The listing of a "tree" is recursive, and includes each entry's size and mtime.
    """
    kind, _, target = name.partition(":")
    state: Any = os.environ.get(target) if kind == "variable" else stat_file(Path(target))
    if kind != "variable" and state and Path(target).is_dir():
        pattern = "**/*" if kind == "tree" else "*"
        entries = islice(Path(target).glob(pattern), MAX_DIRECTORY_ENTRIES)
        state = sorted((str(path), kind == "tree" and stat_file(path)) for path in entries)
    return hashlib.sha256(repr(state).encode()).hexdigest()[:16]  # a variable may hold a secret
