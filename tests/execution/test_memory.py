"""Concurrent jobs share the machine's memory."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from recarena import ModelFailure
from recarena.execution.limits import MemoryBudget

pytestmark = [pytest.mark.slow, pytest.mark.processes(user_adapters_only=True)]

ADAPTER_SOURCE = """
import time
import numpy as np
from recarena_adapters import Adapter

class Undeclared(Adapter):
    def fit(self, train):
        self._scores = np.ones(75_000_000)[: train.n_items]
        time.sleep(0.1)

    def score(self, users):
        return np.tile(self._scores, (len(users), 1))

class Declared(Undeclared):
    def memory_needed(self, size):
        return 600_000_000
"""


def test_job_may_exceed_per_slot_memory(project, monkeypatch):
    memory = SimpleNamespace(available=1_000_000_000, total=1_000_000_000)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    project.write_file("large.py", ADAPTER_SOURCE)
    leaderboard = project.run(models=["./large.py:Declared", "./large.py:Undeclared"]).leaderboard
    assert leaderboard["status"].tolist() == ["ok", "ok"]


def test_concurrent_jobs_stay_within_memory_budget():
    budget = MemoryBudget(800, slots=8)
    lock = threading.Lock()
    reserved_mb = [0.0]  # the total after each reservation or release

    def run_job(size_mb):
        def attempt(limit_mb):
            with lock:
                reserved_mb.append(reserved_mb[-1] + limit_mb)
            time.sleep(0.002)
            with lock:
                reserved_mb.append(reserved_mb[-1] - limit_mb)
            if size_mb > limit_mb:
                raise ModelFailure("out_of_memory", "")
            return limit_mb

        return budget.run(attempt, needed_mb=0)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(run_job, [50, 150, 350, 750] * 10)) == [100, 200, 400, 800] * 10
    assert max(reserved_mb) == 800
    with pytest.raises(ModelFailure):
        run_job(801)
