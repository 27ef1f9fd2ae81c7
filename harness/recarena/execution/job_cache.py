"""Finished jobs, each in a file named by its key: a checksum, then the serialized output."""

import hashlib
import os
from contextlib import suppress

from recarena._utils.cache import get_cache_directory
from recarena._utils.files import atomic_write
from recarena.execution.dependencies import is_current
from recarena.protocol.outputs import Output
from recarena_adapters.interface import pack, unpack

CHECKSUM_BYTES = 32


class JobCache:
    """Concurrent runs may share the cache, because each entry is written atomically."""

    def __init__(self) -> None:
        self._directory = get_cache_directory("jobs")

    def get(self, key: str) -> Output | None:
        """Read an entry, or return None if it is missing, corrupt or has changed dependencies."""
        try:
            entry = memoryview((self._directory / key).read_bytes())
        except OSError:
            return None
        body = bytearray(entry[CHECKSUM_BYTES:])
        if entry[:CHECKSUM_BYTES] != _compute_checksum(key, body):
            return None
        with suppress(OSError):
            os.utime(self._directory / key)  # pruning treats mtime as the time of last use
        fields = unpack(body)
        return Output(**fields) if is_current(fields["dependencies"]) else None

    def put(self, key: str, output: Output) -> None:
        """Store `output`, unless its `dependencies` could not be tracked."""
        if output.dependencies is not None:
            body = b"".join(pack(vars(output)))
            with atomic_write(self._directory / key) as temporary_path:
                temporary_path.write_bytes(_compute_checksum(key, body) + body)


def _compute_checksum(key: str, body: bytes | bytearray) -> bytes:
    checksum = hashlib.sha256(key.encode())
    checksum.update(body)
    return checksum.digest()
