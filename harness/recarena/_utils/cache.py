"""The cache's directories, for downloads, environments, compiled kernels and finished jobs."""

import os
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

CacheSection = Literal["classes", "data", "environments", "kernels", "jobs", "places", "scratch"]


def get_cache_root() -> Path:
    return Path(os.environ.get("RECARENA_CACHE") or user_cache_path("recarena")).absolute()


def get_cache_directory(section: CacheSection) -> Path:
    """Return the directory of `section`, creating it if necessary."""
    directory = get_cache_root() / section
    directory.mkdir(parents=True, exist_ok=True)
    return directory
