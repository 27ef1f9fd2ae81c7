"""Ten million labelled rows of 20 fields: the harness's overhead on top of xLearn."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.commands import create_workspace
from benchmarks.common import Finding, check_limit

ROWS = 10_000_000
FIELD_SIZES = [200_000, 20_000, *np.geomspace(3, 10_000, 18).astype(int)]
# An adapter that records the time that xLearn takes to read its input file and train.
TIMED_ADAPTER = """
import time
from recarena_adapters.libraries.xlearn import FFM

class Timed(FFM):
    def factorise(self, train):
        from xlearn import XLearn

        def fit(*arguments, fit=XLearn.fit):
            start = time.perf_counter()
            fit(*arguments)
            print(time.perf_counter() - start, file=open("seconds", "w"))

        XLearn.fit = fit
        return super().factorise(train)
"""


def write_rows(path: Path) -> list[str]:
    """Write the click log to `path`, and return the names of its context columns."""
    rng = np.random.default_rng(0)
    names = ["user", "item", *(f"c{n}" for n in range(18))]
    columns = [(size * rng.random(ROWS) ** 2).astype(np.int32) for size in FIELD_SIZES]
    odds = np.exp(
        sum(rng.normal(0, 0.3, n)[codes] for n, codes in zip(FIELD_SIZES, columns, strict=True))
    )
    clicks = (rng.random(ROWS) < odds / (3 + odds)).astype(np.int8)
    csv.write_csv(pa.table([*columns, clicks], [*names, "click"]), path)
    return names[2:]


def measure() -> Iterator[Finding]:
    with create_workspace() as workspace:
        context = dict.fromkeys(write_rows(workspace.directory / "clicks.csv"), "categorical")
        (workspace.directory / "timed.py").write_text(TIMED_ADAPTER)
        dataset = {"path": "clicks.csv", "columns": {"label": "click"}, "context": context}
        result = workspace.run_experiment(
            {"dataset": dataset, "models": ["./timed.py:Timed"]}, "--jobs", 1, watch_memory=True
        )
        library_seconds = float((workspace.directory / "seconds").read_text())
    work = f"The rest of the run, over xLearn's {library_seconds:.0f} s for 10 epochs of FFM"
    yield check_limit(work, 100 * (result.seconds - library_seconds) / library_seconds, 25, "%")
    yield check_limit("All processes, xLearn's copy of the rows included", result.peak_gb, 6, "GB")
