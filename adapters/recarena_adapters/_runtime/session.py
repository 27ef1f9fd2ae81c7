"""One model's session: load its adapter, fit it, then answer queries until it is closed."""

import os
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from recarena_adapters._ranking.query import PairQuery, Query, TopK
from recarena_adapters._runtime import metadata
from recarena_adapters._runtime.loading import ClassRef
from recarena_adapters._runtime.messages import FitInput, FitRequest, SaveResult, Usage
from recarena_adapters._runtime.reads import Reads
from recarena_adapters._runtime.serialization import map_file
from recarena_adapters.base import Adapter, ModelError, Table
from recarena_adapters.parameters import find_epoch_parameters


class LoadError(ModelError):
    """An adapter or its library could not be imported."""


class Session:
    """The calls that the harness makes, in a worker or in the caller's own process.

    An exception ends a worker, so a call returns the errors that the model must outlive. Numba is
    imported only by the calls that need it, so that reading metadata stays quick.

    Parameters
    ----------
    pause : callable
        Called with the epoch at each checkpoint of a fit. It may query the session.
    progress : callable
        Called with each epoch, the maximum number of epochs, and the seconds so far.
    """

    def __init__(
        self,
        adapter: type[Adapter] = Adapter,
        pause: Callable[[int], None] = lambda _: None,
        progress: Callable[[int, int, float], None] = lambda *_: None,
    ) -> None:
        self._adapter = adapter
        self._pause = pause
        self._progress = progress
        self._reads: Reads | None = None
        self._fit_timer = _Timer()
        self._score_timer = _Timer()

    def load(
        self, ref: Sequence[str], warm_up: bool, cwd: str, variables: dict[str, str | None]
    ) -> None:
        """Import the adapter, in the harness's working directory and environment variables."""
        os.chdir(cwd)
        for name, value in variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self._adapter, self._reads = load_adapter(ClassRef(*ref), warm_up)

    def describe_class(self) -> dict[str, Any]:
        try:
            return metadata.describe_class(self._adapter)
        except TypeError as error:
            return {"invalid": str(error)}

    def describe_model(
        self, params: Mapping[str, Any], sizes: Mapping[str, Sequence[int]], threads: int
    ) -> dict[str, Any]:
        try:
            try:
                model = self._adapter(**params)
            except ValueError as error:
                return {"invalid": str(error)}
            return metadata.describe_model(model, sizes, threads)
        except Exception as error:
            return {"failed": f"{type(error).__name__}: {error}", "log": traceback.format_exc()}

    def fit(self, request: FitRequest, data: FitInput | str) -> None:
        """Fit the model to `data`, which may be the path of a file that holds it."""
        from recarena_adapters._ranking.scorer import Scorer

        fit_input: FitInput = map_file(Path(data)) if isinstance(data, str) else data
        model = self._adapter(**request.params)
        self._scorer = Scorer(model, fit_input.train_data, request.seed, request.threads)
        self._fit_timer.is_enabled = self._score_timer.is_enabled = request.is_timed
        max_epochs = next(
            (getattr(model, name) for name in find_epoch_parameters(model.parameters)), 0
        )
        start = time.monotonic()

        def pause(epoch: int) -> None:
            timing.close()
            self._scorer.check_sanity()
            self._pause(epoch)
            timing.enter_context(self._fit_timer.measure())

        def report_progress(epoch: int) -> None:
            self._progress(epoch, max_epochs, time.monotonic() - start)

        with ExitStack() as timing:
            timing.enter_context(self._fit_timer.measure())
            self._scorer.fit(request.checkpoints, pause, report_progress, fit_input.examples)
        self._scorer.check_sanity()

    def restore(self, directory: str, runs_adapter_code: bool) -> None:
        from recarena_adapters._saving import snapshot

        self._scorer = snapshot.load(Path(directory), self._adapter if runs_adapter_code else None)

    def save(self, directory: str) -> SaveResult:
        from recarena_adapters._saving import snapshot

        try:
            return SaveResult(form=snapshot.save(self._scorer, Path(directory)))
        except (OSError, ModelError) as error:
            return SaveResult(error=str(error))

    def recommend(self, query: Query) -> TopK | None:
        """Answer a top-k query. Returns None if the model cannot answer that kind."""
        with self._score_timer.measure():
            return self._scorer.recommend(query)

    def predict(self, query: PairQuery) -> np.ndarray | None:
        """Predict ratings. Returns None if the model cannot fold in the query's histories."""
        with self._score_timer.measure():
            return self._scorer.predict(query)

    def get_vectors(self) -> list[np.ndarray] | None:
        return self._scorer.get_vectors()

    def get_tables(self) -> dict[str, Table]:
        return {
            str(title): Table(
                [*map(str, table.rows)], [*map(str, table.columns)], np.array(table.values, float)
            )
            for title, table in self._scorer.adapter.tables().items()
        }

    def get_usage(self) -> Usage:
        reads = self._reads.to_dict() if self._reads else None
        return Usage(self._fit_timer.seconds, self._score_timer.seconds, reads)

    def list_checks(self) -> list[str]:
        from recarena_adapters.conformance import CHECKS

        return list(CHECKS)

    def run_check(self, title: str, params: Mapping[str, Any]) -> tuple[Any, str]:
        """Run one conformance check, and return its status and message."""
        from recarena_adapters.conformance import CHECKS, Nonconforming, NotApplicable

        try:
            CHECKS[title](lambda: self._adapter(**params))
        except NotApplicable as reason:
            return "skipped", str(reason)
        except Nonconforming as reason:
            return "failed", str(reason)
        return "passed", ""


@dataclass
class _Timer:
    is_enabled: bool = False  # off in serving, since Numba's listeners are slow and process-wide
    seconds: float = 0

    @contextmanager
    def measure(self) -> Iterator[None]:
        """Add the time that the block takes, less any that Numba spends compiling."""
        if not self.is_enabled:
            yield
            return
        from numba.core.event import install_timer

        compile_seconds: list[float] = []
        start = time.perf_counter()
        with install_timer("numba:compiler_lock", compile_seconds.append):
            yield
        self.seconds += time.perf_counter() - start - sum(compile_seconds)


@cache
def load_adapter(ref: ClassRef, warm_up: bool) -> tuple[type[Adapter], Reads | None]:
    """Import an adapter. For a user's adapter, also record the files and variables it reads."""
    if warm_up:
        _warm_up_ranking_once()
    reads = None if ref.built_in else _record_reads(ref.root)
    try:
        adapter = ref.load()
        if warm_up:
            adapter.warm_up()
    except Exception as error:
        raise LoadError(f"could not be loaded: {ref.format_load_error(error)}") from error
    return adapter, reads


@cache
def _warm_up_ranking_once() -> None:
    from recarena_adapters._ranking.warm_up import warm_up_ranking

    warm_up_ranking()


@cache
def _record_reads(root: str) -> Reads:
    reads = Reads(root)
    reads.start()
    return reads
