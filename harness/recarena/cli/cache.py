"""`recarena cache`: show the cache's size, and prune unused entries."""

import shutil
import time
from pathlib import Path
from typing import Annotated

import typer

from recarena._utils.cache import CacheSection, get_cache_directory, get_cache_root

PRUNABLE_SECTIONS: tuple[CacheSection, ...] = ("jobs", "environments", "kernels", "classes")
SECONDS_PER_DAY = 86_400


def show_cache(
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove what has been unused for --days.")
    ] = False,
    days: Annotated[float, typer.Option(min=0, help="Unused means for this long.")] = 30,
) -> None:
    """Show the cache's size, or prune it. Downloads and results are never pruned."""
    if prune:
        _prune_cache(time.time() - days * SECONDS_PER_DAY)
    print(get_cache_root())
    for section in (*PRUNABLE_SECTIONS, "data"):
        entries = _list_entries(section)
        byte_count = sum(path.lstat().st_size for entry in entries for path in _list_paths(entry))
        megabytes = byte_count / 1e6
        print(f"  {section:<13}{len(entries):>8,} entries{megabytes:>12,.1f} MB")


def _prune_cache(cutoff_time: float) -> None:
    """Delete the entries last modified before `cutoff_time`, a Unix time."""
    from filelock import FileLock

    from recarena.execution.processes.scratch import delete_abandoned_scratch

    delete_abandoned_scratch()
    for entry in (entry for section in PRUNABLE_SECTIONS for entry in _list_entries(section)):
        if entry.is_file():
            if entry.stat().st_mtime < cutoff_time:
                entry.unlink(missing_ok=True)
            continue
        with FileLock(entry.with_suffix(".lock")):  # wait for a build in progress
            if entry.stat().st_mtime < cutoff_time:
                # Rename first, so that an interruption leaves no partial entry under this name.
                shutil.rmtree(entry.rename(entry.with_suffix(f".{time.time_ns()}")))


def _list_entries(section: CacheSection) -> list[Path]:
    return [entry for entry in get_cache_directory(section).iterdir() if entry.suffix != ".lock"]


def _list_paths(entry: Path) -> list[Path]:
    """List `entry` and, if it is a directory, everything under it."""
    return [entry, *entry.rglob("*")]
