"""A directory for one process's temporary files. If the process is killed, another deletes it."""

import fcntl
import os
import shutil
import tempfile
import time
from pathlib import Path

from recarena._utils.cache import get_cache_directory

GRACE_SECONDS = 60  # a new directory is not locked yet


class ScratchDirectory:
    def __init__(self) -> None:
        delete_abandoned_scratch()
        self.path = Path(tempfile.mkdtemp(dir=get_cache_directory("scratch")))
        self._lock_descriptor = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock_descriptor, fcntl.LOCK_SH)

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock_descriptor)


def delete_abandoned_scratch() -> None:
    """Delete the scratch directories that are unlocked and older than `GRACE_SECONDS`."""
    for directory in get_cache_directory("scratch").iterdir():
        try:
            descriptor = os.open(directory, os.O_RDONLY)
        except OSError:
            continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if time.time() - os.fstat(descriptor).st_mtime > GRACE_SECONDS:
                shutil.rmtree(directory, ignore_errors=True)
        except OSError:
            pass  # a running process holds its lock
        finally:
            os.close(descriptor)
