"""Running jobs on a Dask cluster, whose nodes need no shared file system."""

import tempfile
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from recarena.errors import InputError, ModelFailure
from recarena.execution import machine
from recarena.execution.environments import Environment, EnvironmentSpec, resolve_environment
from recarena.execution.jobs import Job, JobData, Receiver, execute
from recarena.execution.limits import MemoryBudget
from recarena.execution.processes.pool import get_shared_pool
from recarena.execution.sources import read_source
from recarena.protocol.fold import Fold
from recarena.protocol.outputs import Output
from recarena_adapters.interface import PACKAGE_ROOT, ClassRef

WORKER_TIMEOUT_SECONDS = 600  # the first worker may be waiting in a batch queue
CONNECT_SECONDS = 10
# A node cannot ask the client whether to stop early. It returns after this many checkpoints, and
# the executor restarts the fit if it needs more.
CHECKPOINTS_PER_TASK = 8


@dataclass(frozen=True)
class DaskWorker:
    """One Dask worker's resources, which other workers on its host may share."""

    host: str
    slots: int
    affinity: set[int]
    cpu_quotas: machine.ResourceLimits
    memory_limits: machine.ResourceLimits
    description: dict[str, str | int]


class Cluster:
    """A Dask backend. The job cache is on the client, so a run survives the loss of any node."""

    def __init__(self, address: str, jobs: int | None, threads: int) -> None:
        self._client = _connect(address)
        try:
            self._workers = _probe_workers(self._client, address)
            _require_cores(self._workers, threads)
        except BaseException:
            self.close()
            raise
        self.slots = jobs or sum(worker.slots for worker in self._workers)
        self._slot_mb = _compute_slot_memory_mb(self._workers)
        self.available_memory_mb = self._slot_mb * min(worker.slots for worker in self._workers)
        self._fold_futures: dict[str, Any] = {}
        self._submit_lock = threading.Lock()

    def describe(self) -> dict[str, str | int]:
        return self._workers[0].description | {"dask_workers": len(self._workers)}

    def resolve_environment(
        self, spec: EnvironmentSpec, versions: Mapping[str, str]
    ) -> Environment:
        """Build the environment on one node. The other nodes then install the same versions."""
        return self._call_remote(resolve_environment, spec, dict(versions))

    def execute(self, job: Job, fold: Fold, receive: Receiver) -> None:
        with self._submit_lock, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if job.data not in self._fold_futures:
                job_data = JobData(fold, partial(_return_unchanged, fold.train_data()))
                # A task, not scattered data: the scheduler can recompute it if its node dies.
                future = self._client.submit(_return_unchanged, job_data, key=f"fold-{job.data}")
                self._fold_futures[job.data] = future
        data = self._fold_futures[job.data]
        arguments = _JobWrapper(job), data, self._client.id, self._slot_mb
        for result in self._call_remote(_run_on_node, *arguments):
            if isinstance(result, ModelFailure):
                raise result
            if not receive(result):
                return

    def close(self) -> None:
        self._client.close()

    def _call_remote(self, function: Callable[..., Any], *arguments: Any) -> Any:
        from distributed import KilledWorker

        try:
            future = self._client.submit(_catch_model_failure, function, *arguments, pure=False)
            result = future.result()
        except KilledWorker:
            raise ModelFailure("failed", "every Dask worker that ran the job died") from None
        if isinstance(result, ModelFailure):
            raise result
        return result


class _JobWrapper:
    """Hides a job from Dask, which would otherwise traverse the dataclass's fields."""

    def __init__(self, job: Job) -> None:
        self.job = job


def _return_unchanged(value: Any) -> Any:
    return value


def _catch_model_failure(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return a ModelFailure instead of raising it, so that Dask does not report a task error."""
    try:
        return function(*arguments)
    except ModelFailure as failure:
        return failure


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install recarena's `dask` extra") from None

    class BoundedClient(Client):
        def start(self, **options: Any) -> None:
            # `timeout` omits the handshake, which never ends at a web port such as the dashboard's.
            super().start(callback_timeout=2 * CONNECT_SECONDS, **options)

    try:
        return BoundedClient(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # a bad address or TLS setting can raise any type
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None


def _probe_workers(client: Any, address: str) -> list[DaskWorker]:
    """Check that the scheduler and the workers can run our code, and list the workers."""
    component = "the scheduler"
    try:
        client.run_on_scheduler(_return_unchanged, None)  # it unpickles every task that it is sent
        component = "a worker"
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        return list(client.run(_describe_worker).values())
    except TimeoutError:
        raise InputError(
            f"no worker joined {address} in {WORKER_TIMEOUT_SECONDS} seconds"
        ) from None
    except Exception as error:  # the remote exception can have any type
        raise InputError(
            f"{component} of {address} cannot run recarena ({type(error).__name__}: {error}); "
            "install the same recarena, Dask and Python there as here"
        ) from None


def _describe_worker(dask_worker: Any) -> DaskWorker:
    return DaskWorker(
        dask_worker.ip,
        dask_worker.state.nthreads,
        machine.get_cpu_affinity(),
        machine.read_cpu_quotas(),
        machine.read_memory_limits(),
        machine.describe(),
    )


def _require_cores(workers: Sequence[DaskWorker], threads: int) -> None:
    """Refuse a cluster where some set of cores, or some CPU quota, would be oversubscribed."""
    for worker in workers:
        host_workers = [peer for peer in workers if peer.host == worker.host]
        overlapping = [peer.affinity for peer in host_workers if peer.affinity & worker.affinity]
        groups = [
            (len(cpus), [peer for peer in host_workers if peer.affinity <= cpus])
            for cpus in (worker.affinity, set().union(*overlapping))
        ] + [
            (quota, [peer for peer in host_workers if cgroup in peer.cpu_quotas])
            for cgroup, quota in worker.cpu_quotas.items()
        ]
        for cores, peers in groups:
            slots = sum(peer.slots for peer in peers)
            if slots * threads > cores:
                raise InputError(
                    f"{worker.host} would run {slots} jobs of {threads} threads on {cores} cores; "
                    "start Dask with a lower --nthreads"
                )


def _compute_slot_memory_mb(workers: Sequence[DaskWorker]) -> float:
    """Divide each memory limit by the number of slots that share it; return the minimum, in MB."""

    def count_slots(host: str, scope: str) -> int:
        peers = (peer for peer in workers if peer.host == host and scope in peer.memory_limits)
        return sum(peer.slots for peer in peers)

    return min(
        megabytes / count_slots(worker.host, scope)
        for worker in workers
        for scope, megabytes in worker.memory_limits.items()
    )


def _run_on_node(wrapper: _JobWrapper, job_data: JobData, run_id: str, slot_mb: float) -> list[Any]:
    """Run a job on this node. Return its outputs, followed by its ModelFailure if it failed.

    Deploys the adapter and its environment first, and stops after `CHECKPOINTS_PER_TASK` outputs.
    """
    job = wrapper.job
    client_runtime = job.runtime
    source = client_runtime.source
    with _SETUP_LOCK:
        pool = get_shared_pool()
        memory = _get_memory_budget(run_id, slot_mb)
        user_files = tuple(source.user_files.items())
        ref = _deploy_adapter(client_runtime.ref, source.digest, user_files, run_id)
        packages = tuple(client_runtime.environment.packages.items())
        environment = _get_environment(client_runtime.spec, packages)
    if environment.version != client_runtime.environment.version:
        versions = f"{environment.version} and {client_runtime.environment.version}"
        raise ModelFailure("unavailable", f"nodes have different interpreters: {versions}")
    runtime = replace(client_runtime, ref=ref, environment=environment)
    outputs: list[Any] = []

    def collect_output(output: Output) -> bool:
        outputs.append(output)
        return len(outputs) < CHECKPOINTS_PER_TASK

    failure = _catch_model_failure(
        execute, replace(job, runtime=runtime), job_data, pool, memory, collect_output
    )
    return [*outputs, failure] if failure else outputs


_SETUP_LOCK = threading.Lock()


@cache
def _get_memory_budget(run_id: str, slot_mb: float) -> MemoryBudget:
    """Return this node's budget. `run_id` is only a cache key, so that each run has its own."""
    from distributed import get_worker

    slots = get_worker().state.nthreads
    return MemoryBudget(slots * slot_mb, slots)


@cache
def _get_environment(spec: EnvironmentSpec, versions: tuple[tuple[str, str], ...]) -> Environment:
    return resolve_environment(spec, dict(versions))


@cache
def _deploy_adapter(
    ref: ClassRef, source_digest: str, sources: tuple[tuple[str, bytes], ...], run_id: str
) -> ClassRef:
    """Return the adapter's reference on this node. A user's `sources` are written once per run."""
    root = PACKAGE_ROOT
    if sources:
        directory = Path(tempfile.mkdtemp(dir=get_shared_pool().directory))
        for name, source in sources:
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(source)
        root = directory / Path(ref.root).name
    local_ref = ref._replace(root=str(root))
    if read_source(local_ref).digest != source_digest:
        raise ModelFailure(
            "unavailable",
            "a node has different recarena code; install the same version on all nodes",
        )
    return local_ref
