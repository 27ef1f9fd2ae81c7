"""The cores and memory that this process may use, within its affinity and its cgroups."""

import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

MB = 1_000_000
USABLE_FRACTION = 0.85
PROC = Path("/proc")

# Limits are keyed by the scope that shares them: "host" or "cgroup INODE". The inode identifies a
# cgroup, because its path differs between containers.
type ResourceLimits = dict[str, int]


def count_cores() -> int:
    return min([len(get_cpu_affinity()), *read_cpu_quotas().values()])


def get_available_memory_mb() -> int:
    return min(read_memory_limits().values())


def get_cpu_affinity() -> set[int]:
    """Return the ids of the CPUs that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def read_cpu_quotas() -> ResourceLimits:
    """Return the cores that each enclosing cgroup allows, rounded down to avoid throttling."""
    quotas = {}
    for name, directory in _iter_cgroups("cpu"):
        match _read_integers(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                quotas[name] = max(1, quota // period)
    return quotas


def read_memory_limits() -> ResourceLimits:
    """Return the megabytes that jobs may still take, on the host and in each enclosing cgroup."""
    available_bytes = {"host": psutil.virtual_memory().available}
    for name, limit, usage in _iter_cgroup_memory():
        available_bytes[name] = max(0, limit - usage)
    return {name: int(size * USABLE_FRACTION / MB) for name, size in available_bytes.items()}


@cache
def instruction_set() -> str:
    """Name the CPU features that a compiler may use under -march=native."""
    from llvmlite import binding

    return f"{binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}"


def describe() -> dict[str, str | int]:
    """Describe the machine for the manifest, without naming it or its user."""
    memory = min([psutil.virtual_memory().total, *(limit for _, limit, _ in _iter_cgroup_memory())])
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _read_processor_name(),
        "cores": count_cores(),
        "memory_gb": round(memory / 1e9),
    }


def _read_processor_name() -> str:
    """Return the CPU's name with its model numbers, since VMs give many generations one name."""
    lines = (line.partition(":") for line in _read_text(PROC / "cpuinfo").splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    identifiers = [
        f"{key} {fields[key]}" for key in ("cpu family", "model", "CPU part") if key in fields
    ]
    return ", ".join([fields.get("model name", platform.machine()), *identifiers])


def _iter_cgroup_memory() -> Iterator[tuple[str, int, int]]:
    """Yield each limited cgroup with its limit and its use, in bytes."""
    total = psutil.virtual_memory().total
    for name, directory in _iter_cgroups("memory"):
        limits = _read_integers(directory, "memory.max", "memory.high", "memory.limit_in_bytes")
        limit = min(limits, default=total)
        if limit < total:
            stats = dict(
                line.split() for line in _read_text(directory / "memory.stat").splitlines()
            )
            # The kernel reclaims the page cache on demand. In v1, only total_* covers children.
            page_cache = sum(
                int(stats.get(f"total_{key}", stats.get(key, 0)))
                for key in ("active_file", "inactive_file")
            )
            usage = sum(_read_integers(directory, "memory.current", "memory.usage_in_bytes"))
            yield name, limit, usage - page_cache


def _iter_cgroups(controller: str) -> Iterator[tuple[str, Path]]:
    """Yield this process's cgroup and its visible ancestors, under cgroup v1 and v2."""
    memberships = (line.split(":", 2) for line in _read_text(PROC / "self/cgroup").splitlines())
    paths = {name: path for _, names, path in memberships for name in names.split(",")}
    for mount in map(str.split, _read_text(PROC / "self/mountinfo").splitlines()):
        _, _, _, root, mount_point, *_, filesystem, _, options = mount
        if filesystem == "cgroup2" or (filesystem == "cgroup" and controller in options.split(",")):
            path = PurePosixPath(paths.get(controller if filesystem == "cgroup" else "", root))
            for ancestor in (path, *path.parents):
                with suppress(ValueError, OSError):  # the ancestor is outside the mounted subtree
                    directory = Path(mount_point, ancestor.relative_to(root))
                    yield f"cgroup {directory.stat().st_ino}", directory


def _read_integers(directory: Path, *files: str) -> list[int]:
    """Read the numbers in these files, leaving out "max" and -1, which mean no limit."""
    return [
        int(word)
        for file in files
        for word in _read_text(directory / file).split()
        if word.isdigit()
    ]


def _read_text(path: Path) -> str:
    """Read a file, or return an empty string if it cannot be read."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
