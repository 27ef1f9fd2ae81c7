"""Every command that reads data or results, on every data set, with cheap models."""

from collections.abc import Iterator
from typing import Any

from benchmarks.commands import CommandResult, create_workspace
from benchmarks.sweep import Cost, CostRow, Costs, sweep_datasets

MODELS = ["native.popular", "native.bias"]
RESULTS = "results/bench"


def to_cost(result: CommandResult) -> Cost:
    return Cost((result.seconds,), 1000 * result.peak_gb)


def measure_dataset(dataset: Any) -> Costs:
    source = [dataset]
    if isinstance(dataset, dict):
        source = [dataset["path"], "--users", dataset["users"], "--items", dataset["items"]]
    commands = {
        "inspect": source,
        "compare": [*source, "--models", "native.bias", "--trials", 0, "--out", "compared"],
        "report": [RESULTS],
        "verify": [RESULTS],
        "export": [RESULTS, "--to", "exported"],
        "recommend": [RESULTS],
    }
    with create_workspace() as workspace:
        for name in ("run", "run, again"):
            yield (
                name,
                to_cost(
                    workspace.run_experiment(
                        {"dataset": dataset, "models": MODELS}, watch_memory=True
                    )
                ),
            )
        for name, arguments in commands.items():
            yield (
                name,
                to_cost(
                    workspace.run_python("-m", "recarena", name, *arguments, watch_memory=True)
                ),
            )


def measure() -> Iterator[CostRow]:
    return sweep_datasets(measure_dataset)
