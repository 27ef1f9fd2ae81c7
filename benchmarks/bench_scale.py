"""25 million generated rows, in the shape of MovieLens 25M."""

from collections.abc import Iterator

from benchmarks.commands import create_workspace
from benchmarks.common import Finding, check_limit
from benchmarks.generated import Shape

TIMING_TEMPLATE = (
    "import time; {}; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
)
PYARROW_SCRIPT = TIMING_TEMPLATE.format("from pyarrow import csv", "csv.read_csv('rows.csv')")
RECARENA_SCRIPT = TIMING_TEMPLATE.format(
    "from recarena.config.plan import load_plan; "
    "from recarena.experiment.prepare import prepare_experiment",
    "prepare_experiment(load_plan({'dataset': 'rows.csv', 'models': ['native.popular']}))",
)
WHOLE_RUN = {
    "dataset": "rows.csv",
    "metrics": ["ndcg@10", "rmse"],
    "models": ["native.rsvd", "implicit.als", "native.popular"],
}


def measure() -> Iterator[Finding]:
    with create_workspace() as workspace:
        (workspace.directory / "rows.csv").symlink_to(
            Shape(25_000_000, 162_000, 59_000).write_files()["path"]
        )
        pyarrow_seconds, seconds = (
            min(float(workspace.run_python("-c", script).output.split()[-1]) for _ in range(3))
            for script in (PYARROW_SCRIPT, RECARENA_SCRIPT)
        )
        work = "Reading, encoding and splitting 25 million rows"
        yield check_limit(
            f"{work} ({seconds:.1f} s), over pyarrow's reading them",
            seconds / pyarrow_seconds,
            4,
            "x",
        )
        yield check_limit(
            f"{work}: memory",
            workspace.run_python("-c", RECARENA_SCRIPT, watch_memory=True).peak_gb,
            3,
            "GB",
        )
        result = workspace.run_experiment(WHOLE_RUN, "--jobs", 1, watch_memory=True)
        work = (
            f"A whole run of rsvd, ALS and popular on them ({result.seconds:.0f} s), all processes"
        )
        yield check_limit(work, result.peak_gb, 4, "GB")
