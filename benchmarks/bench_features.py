"""Protocols, studies and saved models, from the command line and from Python, small and large."""

from collections.abc import Iterator
from typing import Any

from benchmarks.commands import CommandResult, Workspace, create_workspace
from benchmarks.generated import Shape
from benchmarks.sweep import Cost, CostRow

SIZES = {"100K": Shape(100_000, 2_000, 2_000), "5M": Shape(5_000_000, 100_000, 20_000)}
TOP_K_SETTINGS = {
    "metrics": "ndcg@10",
    "models": [{"model": "native.pure_svd", "params": {"factors": 16}}],
}
RUN_CODE = "recarena.run('bench.yaml', report=False, fresh=True)"


def build_experiments(path: str) -> dict[str, dict[str, Any]]:
    top_k = TOP_K_SETTINGS | {"dataset": path}
    context = {"path": path, "context": ["hour", "weekday", "previous_item"]}
    return {
        "A study of two": TOP_K_SETTINGS
        | {"datasets": [{"name": n, "dataset": path} for n in "ab"]},
        "Context": {"dataset": context, "models": ["native.bias"]},
        "Four windows": top_k | {"split": {"method": "temporal", "windows": 4, "days": 200}},
        "Held-out users": top_k | {"split": "held_out_users"},
        "99 negatives": top_k | {"split": "leave_one_out", "candidates": {"sample": 99}},
        "Leave-one-out": top_k | {"split": "leave_one_out", "refit": False},
    }


def run_operations(workspace: Workspace, path: str) -> Iterator[tuple[str, str, CommandResult]]:
    """Yield each label, interface and result. Later steps read the last experiment's results."""

    def run_code(code: str) -> CommandResult:
        return workspace.run_python("-c", f"import recarena; {code}", watch_memory=True)

    for work, experiment in build_experiments(path).items():
        yield work, "command", workspace.run_experiment(experiment, "--fresh", watch_memory=True)
        yield work, "Python", run_code(RUN_CODE)
    per_user = "recarena.Results.read('results/bench').per_user('ndcg@10')"
    yield "`per_user`", "Python", run_code(per_user)
    fit = ("-m", "recarena", "fit", "results/bench", "--model", "native.pure_svd", "--to", "model")
    yield "Fit and save", "command", workspace.run_python(*fit, watch_memory=True)
    model = f"recarena.model('native.pure_svd', factors=16).fit({path!r})"
    yield "Fit and save", "Python", run_code(f"{model}.save('model')")
    recommend_code = "recarena.load_model('model').recommend_for({'visitor': [1, 2, 3]})"
    yield "Load and answer", "Python", run_code(recommend_code)


def measure() -> Iterator[CostRow]:
    costs: dict[str, dict[str, Cost | str]] = {}
    columns = [f"{size}, {interface}" for size in SIZES for interface in ("command", "Python")]
    for size, shape in SIZES.items():
        with create_workspace() as workspace:
            for work, interface, result in run_operations(workspace, shape.write_files()["path"]):
                row = costs.setdefault(work, dict.fromkeys(columns, ""))
                row[f"{size}, {interface}"] = Cost((result.seconds,), 1000 * result.peak_gb)
    return (CostRow(work, row) for work, row in costs.items())
