"""The `run`, `compare` and `inspect` commands."""

import json
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recarena.cli.data_flags import add_data_flags

if TYPE_CHECKING:
    from recarena.results.store import StoredResults
    from recarena.results.study import StoredStudy

OutputDirectory = Annotated[
    Path, typer.Option(metavar="DIR", help="Where results/ and reports/ go.")
]
Jobs = Annotated[int | None, typer.Option(min=1, help="Jobs at once. [default: one for each core]")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Ignore cached jobs.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler.")]


def run_experiments(
    experiments: Annotated[list[str], typer.Argument(help="Files, or names such as quickstart.")],
    out: OutputDirectory = Path(),
    jobs: Jobs = None,
    fresh: Fresh = False,
    scheduler: Scheduler = None,
) -> None:
    """Run experiments, and print their leaderboards."""
    from recarena.config.plan import load_plans
    from recarena.errors import InputError
    from recarena.experiment.prepare import prepare_experiment
    from recarena.experiment.run import Launcher
    from recarena.results.study import write_study

    plans_by_file = [load_plans(source) for source in experiments]
    names = [plans[0].study or plans[0].experiment.name for plans in plans_by_file]
    for name in names:
        if [*map(str.casefold, names)].count(name.casefold()) > 1:
            raise InputError(f"two experiments are named {name!r}; rename one")
    all_succeeded = True
    for plans in plans_by_file:
        results = []
        with Launcher(out, jobs, fresh, scheduler) as launcher:
            for plan in plans:
                results.append(launcher.run(prepare_experiment(plan)))
                all_succeeded &= print_results(results[-1])
        if plans[0].study:
            print_study(write_study(results))
    raise typer.Exit(0 if all_succeeded else 1)


def print_study(study: StoredStudy) -> None:
    """Print the study's table, and update its report."""
    from recarena.experiment.run import update_report
    from recarena.report.render.terminal import format_study

    print("", format_study(study, _get_terminal_width()), sep="\n")
    print(f"\nResults: {study.folder}\nReport:  {update_report(study)}")


def _get_terminal_width() -> int:
    return min(shutil.get_terminal_size().columns, 120)


def print_results(results: StoredResults) -> bool:
    """Print the leaderboard and update its report. Return False if a model failed or none ran."""
    from recarena._utils.text import wrap_text
    from recarena.experiment.run import update_report
    from recarena.report.render.terminal import format_leaderboard
    from recarena.report.sections.verdict import build_verdict

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    width = _get_terminal_width()
    print(format_leaderboard(results, width), wrap_text(build_verdict(results), width), sep="\n\n")
    print(f"\nResults: {results.folder}", flush=True)
    print(f"Report:  {update_report(results)}")
    statuses = set(results.leaderboard["status"])
    return "ok" in statuses and statuses <= {"ok", "skipped", "unavailable"}


@add_data_flags
def compare_models(
    dataset: Any,
    out: OutputDirectory = Path(),
    models: Annotated[str, typer.Option(metavar="A,B", help="Instead of the usual models.")] = "",
    trials: Annotated[int, typer.Option(min=0, help="For each model; 0 for no tuning.")] = 10,
    jobs: Jobs = None,
    fresh: Fresh = False,
    scheduler: Scheduler = None,
) -> None:
    """Rank models on a file, with no experiment file; save the one chosen."""
    from recarena.cli.summary import format_summary
    from recarena.experiment.autoconfig import choose_experiment, save_experiment
    from recarena.experiment.run import Launcher

    print(format_summary(dataset), end="\n\n", flush=True)
    model_names = [name.strip() for name in models.split(",") if name.strip()]
    prepared = choose_experiment(dataset, model_names, trials)
    prepared, path = save_experiment(prepared, out)
    print(f"The experiment is saved as {path}: edit it, and `recarena run` it.\n")
    with Launcher(out, jobs, fresh, scheduler) as launcher:
        results = launcher.run(prepared)
    raise typer.Exit(0 if print_results(results) else 1)


@add_data_flags
def inspect_dataset(
    dataset: Any, as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False
) -> None:
    """Say how a file or a built-in data set is read."""
    from recarena.cli.summary import format_summary, summarize_dataset

    print(json.dumps(summarize_dataset(dataset), indent=1) if as_json else format_summary(dataset))
