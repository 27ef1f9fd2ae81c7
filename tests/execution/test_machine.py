"""cgroup limits, read from a copy of the kernel's files."""

import os
from types import SimpleNamespace

import psutil
import pytest

from recarena import InputError
from recarena.execution import machine

GB = 10**9
UNLIMITED_V1 = 9223372036854771712


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    """Mock 64 cores and 100 GB free. Return a function that writes mounts and cgroup files."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    memory = SimpleNamespace(total=128 * GB, available=100 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(machine, "PROC", tmp_path / "proc")

    def write(membership, mounts, files):
        lines = ["20 1 8:1 / / rw - ext4 /dev/sda1 rw"] + [
            f"30 20 0:26 {root} {tmp_path / target} rw shared:4 - {filesystem} cgroup rw,{options}"
            for root, target, filesystem, options in mounts
        ]
        files |= {"proc/self/cgroup": membership, "proc/self/mountinfo": "\n".join(lines)}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write


V2_MOUNTS = [("/", "v2", "cgroup2", "nsdelegate")]


def test_limits_default_to_whole_machine(write_cgroups):
    assert (machine.count_cores(), machine.get_available_memory_mb()) == (64, 85_000)


@pytest.mark.parametrize(
    ("quota", "cores"), [("max", 64), (400_000, 4), (250_000, 2), (50_000, 1), (9_900_000, 64)]
)
def test_cpu_quota_limits_core_count(write_cgroups, quota, cores):
    write_cgroups("0::/", V2_MOUNTS, {"v2/cpu.max": f"{quota} 100000", "v2/memory.max": "max"})
    assert (machine.count_cores(), machine.get_available_memory_mb()) == (cores, 85_000)


def test_lowest_nested_v2_limit_applies(write_cgroups):
    files = {
        "v2/slurm/cpu.max": "800000 100000",
        "v2/slurm/memory.max": 40 * GB,
        "v2/slurm/memory.current": 35 * GB,
        "v2/slurm/memory.stat": f"anon {30 * GB}\nactive_file {2 * GB}\ninactive_file {3 * GB}",
        "v2/slurm/job/cpu.max": "1600000 100000",
        "v2/slurm/job/memory.max": 20 * GB,
        "v2/slurm/job/memory.current": GB,
        "v2/slurm/job/step/cpu.max": "max 100000",
        "v2/slurm/job/step/memory.max": "max",
        "v2/other/cpu.max": "100000 100000",
    }
    write_cgroups("0::/slurm/job/step", V2_MOUNTS, files)
    assert (machine.count_cores(), machine.get_available_memory_mb()) == (8, 8_500)
    assert machine.describe().items() >= {"cores": 8, "memory_gb": 20}.items()


def test_memory_high_limits_available_memory(write_cgroups):
    write_cgroups(
        "0::/a.scope", V2_MOUNTS, {"v2/a.scope/memory.max": "max", "v2/a.scope/memory.high": 2 * GB}
    )
    assert machine.get_available_memory_mb() == 1_700


@pytest.mark.parametrize(("root", "prefix"), [("/", "job/"), ("/job", "")])
def test_nested_v1_limits_apply_under_any_mount_root(write_cgroups, root, prefix):
    mounts = [
        (root, "cpu", "cgroup", "cpu,cpuacct"),
        (root, "memory", "cgroup", "memory"),
        *V2_MOUNTS,
    ]
    files = {
        f"cpu/{prefix}cpu.cfs_quota_us": 150_000,
        f"cpu/{prefix}cpu.cfs_period_us": 50_000,
        f"cpu/{prefix}step/cpu.cfs_quota_us": -1,
        f"cpu/{prefix}step/cpu.cfs_period_us": 100_000,
        f"memory/{prefix}memory.limit_in_bytes": 8 * GB,
        f"memory/{prefix}memory.usage_in_bytes": 7 * GB,
        f"memory/{prefix}memory.stat": f"inactive_file 0\ntotal_inactive_file {3 * GB}",
        f"memory/{prefix}step/memory.limit_in_bytes": UNLIMITED_V1,
    }
    write_cgroups("4:memory:/job/step\n3:cpuset:/\n2:cpu,cpuacct:/job/step\n0::/", mounts, files)
    assert (machine.count_cores(), machine.get_available_memory_mb()) == (3, 3_400)


def test_run_rejects_more_threads_than_cpu_quota(write_cgroups, project):
    write_cgroups("0::/", V2_MOUNTS, {"v2/cpu.max": "100000 100000"})
    with pytest.raises(InputError, match="has 1 cores"):
        project.run(limits={"threads": 2})
