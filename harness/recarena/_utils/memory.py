"""Returning freed memory to the operating system."""

import ctypes
import platform

import pyarrow as pa


def release_freed_memory() -> None:
    """Release what Arrow's and glibc's allocators retain: 1 GB after loading 25 million rows."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
