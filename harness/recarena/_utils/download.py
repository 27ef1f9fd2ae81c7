"""Downloading a file, and checking it against its checksum."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from recarena._utils.console import notices
from recarena._utils.files import atomic_write
from recarena._utils.redact import redact
from recarena.errors import InputError

TIMEOUT_SECONDS = 30


def has_checksum(path: Path, checksum: str) -> bool:
    """Check a file against `algorithm:hex`. The algorithm `git` is a blob's id."""
    algorithm, expected = checksum.split(":")
    header = b"blob %d\0" % path.stat().st_size if algorithm == "git" else b""
    with path.open("rb") as file:
        new_hash: Any = partial(hashlib.new, "sha1" if header else algorithm, header)
        return hashlib.file_digest(file, new_hash).hexdigest() == expected


def download(urls: Sequence[str], checksum: str, target: Path) -> list[str]:
    """Download to `target` from the first URL that matches `checksum`. Else list the errors."""
    import pooch

    downloader = pooch.HTTPDownloader(progressbar=notices.is_terminal, timeout=TIMEOUT_SECONDS)
    failures = []
    for url in urls:
        try:
            with atomic_write(target) as temporary_path:
                downloader(url, str(temporary_path), None)
                if not has_checksum(temporary_path, checksum):
                    raise InputError("the file does not have the right checksum")
            return []
        except (OSError, ValueError) as error:  # an invalid proxy raises ValueError
            reason = error if isinstance(error, InputError) else _describe_error(error)
            failures.append(f"{url}: {reason}")
    return failures


def _describe_error(error: BaseException) -> str:
    """Format the HTTP status, or else the innermost error, which requests wraps several times."""
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP {response.status_code}"
    if not str(error):
        error = error.__cause__ or error
    type_name = type(error).__name__
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
    return f"{type_name}: {redact(str(error))}"
