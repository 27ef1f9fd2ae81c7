"""Refitting a run's models with their recorded parameters, reusing any cached jobs."""

from collections.abc import Callable, Sequence

import numpy as np

from recarena._utils.console import notices
from recarena.config.plan import AnyModel
from recarena.execution.executor import Executor
from recarena.experiment.records import FitKey, ModelResult
from recarena.experiment.runner import ExperimentRunner
from recarena.protocol.outputs import Output
from recarena.reproduce.load_run import LoadedRun


def refit(
    run: LoadedRun,
    models: Sequence[AnyModel],
    metric: str,
    jobs: int | None = None,
    on_output: Callable[[str, FitKey, Output], None] = lambda *_: None,
) -> list[ModelResult]:
    """Refit `models`, and warn if `metric` differs from its stored value. Raises ModelFailure."""
    with Executor(run.prepared.experiment.limits, jobs) as executor:
        results = ExperimentRunner(run.prepared, executor, run.recorded, on_output).run(models)
    stored = run.results.leaderboard.set_index("model")[metric]
    for result in results:
        if result.failure:
            raise result.failure
        if not np.isclose(result.compute_mean(metric), stored[result.name]):
            notices.print(f"{result.name}: this refit differs from the one on the leaderboard.")
    return results
