"""Running the conformance suite on an adapter, in worker processes as an experiment does."""

from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any, Literal

from recarena.errors import ModelFailure
from recarena.execution.environments import resolve_environment
from recarena.execution.processes.pool import Pool, get_shared_pool
from recarena.execution.session import WorkerSession
from recarena.models import registry
from recarena_adapters.interface import Session

CHECK_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Finding:
    """The result of one conformance check."""

    check: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""


def check_adapter(reference: str, params: Mapping[str, Any] | None = None) -> list[Finding]:
    """Run every conformance check on a model.

    Parameters
    ----------
    reference : str
        The model's name, as in an experiment file.
    params : mapping, optional
        Its parameters, where not the defaults.

    Returns
    -------
    list of Finding
        Each has a `check`, a `status` ("passed", "failed" or "skipped") and a `message`.

    Raises
    ------
    ModelFailure
        If the adapter's requirements cannot be installed or loaded.

    Examples
    --------
    >>> from recarena.testing import check_adapter
    >>> [f for f in check_adapter("native.popular") if f.status == "failed"]
    []
    """
    adapter = registry.find(reference)
    params = adapter.validate_params(params or {})
    environment = resolve_environment(adapter.build_environment_spec())

    def start_session() -> closing[WorkerSession]:
        worker = pool.start_worker(adapter.ref, environment, expect_reuse=True)
        worker.set_limits(CHECK_TIMEOUT_SECONDS, None)
        return closing(WorkerSession(worker))

    def run_check(title: str) -> Finding:
        try:
            with start_session() as session:
                return Finding(title, *session.call(Session.run_check, title, params))
        except ModelFailure as failure:
            return Finding(title, "failed", f"{failure.reason}\n{failure.log}".strip())

    # A user's adapter gets a new pool, so that its fork server imports the current source.
    with nullcontext(get_shared_pool()) if adapter.ref.built_in else Pool() as pool:
        with start_session() as session:
            titles = session.call(Session.list_checks)
        return [run_check(title) for title in titles]
