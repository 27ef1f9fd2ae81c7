"""Progress reporting: a live display on a terminal, or else a log line for each model."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

from rich import progress

from recarena._utils.console import notices
from recarena.execution.processes.worker import epoch_listener
from recarena.experiment.records import ModelResult

LOG_INTERVAL_SECONDS = 60


class Progress:
    """`model_names` holds a model's name once for each of its work items."""

    def __init__(self, model_names: Sequence[str], folds: int) -> None:
        self._pending_counts = Counter(model_names)
        self._fold_count = folds
        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            console=notices,
            transient=True,
            refresh_per_second=4,
            disable=not notices.is_terminal,
        )
        self._total_task_id = self._display.add_task("", total=len(model_names))
        self._update_total()

    @contextmanager
    def track_fold(self, name: str, fold: int) -> Iterator[Callable[[str], None]]:
        """Show a line for this fold while it runs, and yield a function that sets its status."""
        title = f"  {name}" + (f", fold {fold}" if self._fold_count > 1 else "")
        task_id = self._display.add_task(title, total=None)
        stage = title
        last_log_time = time.monotonic()

        def show_text(text: str) -> None:
            nonlocal last_log_time
            self._display.update(task_id, description=text)
            if not notices.is_terminal and time.monotonic() > last_log_time + LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                notices.print(text)

        def report_status(detail: str) -> None:
            nonlocal stage
            stage = f"{title}, {detail}"
            show_text(stage)

        def on_epoch(epoch: int, max_epochs: int, seconds: float) -> None:
            text = f"{stage}, epoch {epoch}"
            if max_epochs >= epoch:
                remaining_time = timedelta(seconds=round(seconds * (max_epochs - epoch) / epoch))
                text += f" of {max_epochs}, {remaining_time} left at most"
            show_text(text)

        token = epoch_listener.set(on_epoch)
        try:
            yield report_status
        finally:
            epoch_listener.reset(token)
            self._display.remove_task(task_id)

    def advance(self, result: ModelResult, metric: str) -> None:
        """Count one finished work item. After a model's last, log its status or its `metric`."""
        self._pending_counts[result.name] -= 1
        self._display.advance(self._total_task_id)
        if not self._pending_counts[result.name]:
            failure = result.failure
            summary = failure.status if failure else f"{metric} {result.compute_mean(metric):.4f}"
            finished_count = self._update_total()
            if not notices.is_terminal:
                notices.print(
                    f"[{finished_count}/{len(self._pending_counts)}] {result.name}: {summary}"
                )

    def _update_total(self) -> int:
        """Display the number of finished models, and return it."""
        finished_count = sum(not pending_count for pending_count in self._pending_counts.values())
        self._display.update(
            self._total_task_id,
            description=f"{finished_count} of {len(self._pending_counts)} models",
        )
        return finished_count

    def __enter__(self) -> Self:
        if notices.is_terminal:
            self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        if notices.is_terminal:
            self._display.stop()
