"""Connecting to a Dask cluster on the loopback interface, and checking its cores and memory."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from package_index import Index, reserve_refusing_url
from recarena import InputError
from recarena.execution import cluster, machine
from support import wait_until

distributed = pytest.importorskip("distributed")

LAUNCH_SCRIPT = """
import os, sys
program, cpu, hidden = sys.argv[1:4]
del sys.argv[1:4]
if cpu:
    os.sched_setaffinity(0, [int(cpu)])
sys.modules[hidden] = None
__import__(f"distributed.cli.dask_{program}", fromlist=["main"]).main()
"""


@pytest.fixture
def start_cluster(tmp_path):
    """Start a scheduler, and a worker on each of the given CPUs. Return the address."""
    with ExitStack() as stack:

        def launch_process(program, cpu, without_recarena, *options):
            hidden_module = "recarena" if program == without_recarena else "nothing"
            command = [
                sys.executable,
                "-c",
                LAUNCH_SCRIPT,
                program,
                str(cpu),
                hidden_module,
                *options,
            ]
            flags = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            stack.callback(stack.enter_context(subprocess.Popen([*command, *flags])).kill)

        def start_cluster(cpus=("",), without_recarena=None):
            scheduler_file = tmp_path / "scheduler.json"
            launch_process(
                "scheduler", "", without_recarena, "--port=0", f"--scheduler-file={scheduler_file}"
            )
            wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
            address = json.loads(scheduler_file.read_text())["address"]
            for cpu in cpus:
                launch_process(
                    "worker", cpu, without_recarena, address, "--nthreads=1", "--no-nanny"
                )
            with distributed.Client(address) as client:
                client.wait_for_workers(len(cpus), timeout=60)
            return address

        yield start_cluster


@pytest.mark.slow
@pytest.mark.skipif(
    sys.platform != "linux" or machine.count_cores() < 2, reason="pins to two cores"
)
def test_workers_pinned_to_different_cores_of_one_node_run(project, start_cluster):
    results = project.run(scheduler=start_cluster(sorted(os.sched_getaffinity(0))[:2]))
    assert results.leaderboard["status"].tolist() == ["ok", "ok"]
    assert results.manifest.machine["dask_workers"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("program", ["scheduler", "worker"])
def test_cluster_process_without_recarena_is_reported(project, start_cluster, program):
    address = start_cluster(without_recarena=program)
    with pytest.raises(InputError, match=f"{program} of {address} cannot run recarena"):
        project.run(scheduler=address)


@pytest.mark.parametrize("scheme", ["tcp", "tls", "http", "web server"])
def test_address_without_scheduler_raises_input_error(project, monkeypatch, tmp_path, scheme):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with reserve_refusing_url() as refusing_url, Index(tmp_path) as web_server:
        url = (
            web_server.url.replace("http", "tcp")
            if " " in scheme
            else refusing_url.replace("http", scheme)
        )
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            project.run(scheduler=url)


def build_worker(slots, cpus, quotas=None, memory=None, host="a"):
    return cluster.DaskWorker(host, slots, set(cpus), quotas or {}, memory or {}, {})


@pytest.mark.parametrize(
    ("workers", "message"),
    [
        ([build_worker(2, [0, 1]), build_worker(2, [0, 1], host="b")], None),
        ([build_worker(2, [0, 1]), build_worker(2, range(4))], None),
        ([build_worker(2, range(8), {"x": 2}), build_worker(2, range(8), {"y": 2})], None),
        ([build_worker(2, [0, 1]), build_worker(1, [0, 1])], "3 jobs of 1 threads on 2 cores"),
        ([build_worker(2, [0, 1]), build_worker(2, [1, 2])], "4 jobs of 1 threads on 3 cores"),
        (
            [build_worker(2, range(8), {"x": 3}), build_worker(2, range(8), {"x": 3})],
            "4 jobs .* on 3 cores",
        ),
    ],
)
def test_core_check_counts_only_shared_cores(workers, message):
    if message:
        with pytest.raises(InputError, match=message):
            cluster._require_cores(workers, threads=1)
    else:
        cluster._require_cores(workers, threads=1)
        with pytest.raises(InputError, match="jobs of 2 threads"):
            cluster._require_cores(workers, threads=2)


@pytest.mark.parametrize(("cgroups", "expected_mb"), [("xy", 4_000), ("xx", 2_000)])
def test_memory_limit_is_divided_within_each_cgroup(cgroups, expected_mb):
    workers = [build_worker(2, range(8), memory={"host": 100_000, name: 8_000}) for name in cgroups]
    assert cluster._compute_slot_memory_mb(workers) == expected_mb
