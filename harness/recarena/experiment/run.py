"""Running a prepared experiment, and writing its results and report."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from recarena._utils.console import notices
from recarena._utils.files import to_safe_file_name
from recarena._utils.redact import redact
from recarena.errors import InputError
from recarena.execution.executor import Executor
from recarena.execution.limits import Limits
from recarena.experiment.build_manifest import build_manifest
from recarena.experiment.build_tables import build_tables
from recarena.experiment.prepare import PreparedExperiment, with_checked_tuning
from recarena.experiment.runner import ExperimentRunner, with_baseline
from recarena.results.path_map import PathMap
from recarena.results.store import StoredResults, write_results
from recarena.results.study import StoredStudy, prepare_study_directory


def update_report(results: StoredResults | StoredStudy) -> Path:
    """Refresh `reports/NAME`, beside `results/`, and return the report's path."""
    from recarena.report.write import get_report_directory, refresh_report

    root = results.root if isinstance(results, StoredResults) else results.folder.parent.parent
    return refresh_report(results, get_report_directory(results, root / "reports"))


@dataclass
class Launcher:
    """Runs experiments one after another. Those with the same limits share their workers."""

    out: Path
    jobs: int | None = None
    fresh: bool = False
    scheduler: str | None = None
    _executors: dict[Limits, Executor] = field(default_factory=dict)
    _exit_stack: ExitStack = field(default_factory=ExitStack)

    def run(self, prepared: PreparedExperiment) -> StoredResults:
        parent = _ensure_writable_directory(self.out / "results")
        paths = PathMap(str(self.out.resolve()))
        prepared = with_checked_tuning(prepared)
        executor = self._get_executor(prepared.experiment.limits)
        runner = ExperimentRunner(prepared, executor)
        models, baseline = with_baseline(prepared, prepared.plan.models)
        results = runner.run(models)
        manifest = build_manifest(runner, results, paths)
        notices.print(f"Jobs: {executor.fitted} fitted, {executor.reused} from the cache.")
        failures = {result.name: result.failure for result in results}
        logs = {
            model.log: redact(f"{failure}\n\n{failure.log}")
            for model in manifest.models
            if (failure := failures[model.name])
        }
        tables = build_tables(prepared, results, baseline, paths.redact_strings)
        paths.save(manifest)
        parent = prepare_study_directory(parent, manifest.study) if manifest.study else parent
        if backup_path := write_results(parent, manifest, tables, logs):
            notices.print(f"The earlier results of this name are now in {backup_path}.")
        return StoredResults.read(parent / to_safe_file_name(manifest.name))

    def _get_executor(self, limits: Limits) -> Executor:
        """Return the shared executor for `limits`, with its job counters reset."""
        if limits not in self._executors:
            executor = Executor(limits, self.jobs, self.scheduler, self.fresh)
            self._executors[limits] = self._exit_stack.enter_context(executor)
        self._executors[limits].fitted = self._executors[limits].reused = 0
        return self._executors[limits]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()


def _ensure_writable_directory(directory: Path) -> Path:
    """Create `directory` and check that it is writable, so that a run fails before any fit."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write to {directory}: {error.strerror}; choose another --out"
        ) from None
    if not os.access(directory, os.W_OK):
        raise InputError(f"cannot write to {directory}; choose another --out")
    return directory
