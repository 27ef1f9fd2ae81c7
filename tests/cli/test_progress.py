"""The progress lines that a run writes when its output is not a terminal."""

from types import SimpleNamespace

import pytest

from recarena.execution.processes.worker import epoch_listener
from recarena.experiment import progress


@pytest.fixture
def clock(monkeypatch):
    fake_clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: fake_clock.seconds))
    return fake_clock


def test_progress_logs_at_most_one_trial_per_minute(clock, capsys):
    with progress.Progress(["fm"], folds=1).track_fold("fm", 0) as report_status:
        for trial in range(1, 8):
            report_status(f"trial {trial} of 7")
            clock.seconds += 25
    assert capsys.readouterr().err.splitlines() == ["  fm, trial 4 of 7", "  fm, trial 7 of 7"]


def test_progress_logs_epoch_with_remaining_time(clock, capsys):
    with progress.Progress(["mf", "mf"], folds=2).track_fold("mf", 1) as report_status:
        report_status("fitting")
        for epoch in (1, 2, 3):
            clock.seconds += 40
            epoch_listener.get()(epoch, 5, clock.seconds)
    expected = "  mf, fold 1, fitting, epoch 2 of 5, 0:02:00 left at most\n"
    assert capsys.readouterr().err == expected
