"""On macOS a fork server preloads nothing, and each worker imports the adapter."""

import pytest

from recarena.execution.processes import forkserver
from support import format_score_tables

ADAPTER_SOURCE = """
    import os
    import numpy as np
    from recarena_adapters import Adapter

    IMPORTED_BY = os.getpid()

    class Popularity(Adapter):
        def fit(self, train):
            assert IMPORTED_BY == os.getpid()
            self.scores = np.bincount(train.items, minlength=train.n_items)

        def score(self, users):
            return np.tile(self.scores, (len(users), 1))
"""


@pytest.mark.slow
@pytest.mark.processes
def test_workers_without_preloading_give_same_scores(project, monkeypatch):
    keys = {"models": ["native.als_wr", "native.popular"], "tune": {"trials": 2}, "fresh": True}
    expected = format_score_tables(project.run(**keys))
    monkeypatch.setattr(forkserver, "PRELOADS", False)
    assert format_score_tables(project.run(**keys)) == expected
    project.write_file("adapter.py", ADAPTER_SOURCE)
    assert project.run(models=["./adapter.py:Popularity"]).leaderboard["status"][0] == "ok"
