"""The commands that start from stored results."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recarena.cli.runs import Jobs
from recarena.errors import InputError

if TYPE_CHECKING:
    from recarena.reproduce.load_run import Consent

ResultsDirectory = Annotated[Path, typer.Argument(help="A folder such as results/NAME.")]
Files = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where the experiment's own files now are.")
]
Yes = Annotated[bool, typer.Option("--yes", help="Install and run whatever the results name.")]


class Format(StrEnum):
    csv = "csv"
    parquet = "parquet"
    trec = "trec"


def report(
    results: Annotated[list[Path], typer.Argument(help="Folders such as results/NAME.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where reports/ goes. [default: by results/]")
    ] = None,
    versus: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Mark significance against it, in LaTeX.")
    ] = None,
) -> None:
    """Rebuild reports from results alone; several give an overview too."""
    from recarena.report.write import write_reports
    from recarena.results.study import read_results_or_study

    stored_results = [
        read_results_or_study(directory.resolve()) for directory in dict.fromkeys(results)
    ]
    ancestors = stored_results[0].folder.parents[:2]  # a study's results are one level deeper
    default_root = next((path.parent for path in ancestors if path.name == "results"), Path())
    print(*write_reports(stored_results, (out or default_root) / "reports", versus), sep="\n")


def verify(
    results: ResultsDirectory, files: Files = None, jobs: Jobs = None, yes: Yes = False
) -> None:
    """Refit with the recorded versions and parameters, and compare."""
    from recarena.results.study import StoredStudy, read_results_or_study

    study = read_results_or_study(results)
    passed = True
    for stored in study.results.values() if isinstance(study, StoredStudy) else [study]:
        if stored is not study:
            print(f"{stored.folder}:")
        passed &= _verify_directory(stored.folder, files, jobs, yes)
    raise typer.Exit(0 if passed else 1)


def _verify_directory(results: Path, files: Path | None, jobs: int | None, yes: bool) -> bool:
    from recarena._utils.text import wrap_text
    from recarena.reproduce.load_run import DataChangedError, load_run
    from recarena.reproduce.verify import verify

    try:
        run = load_run(results, files, _build_consent_prompt(yes), trust_own=False)
    except DataChangedError as error:
        print(wrap_text(f"different: {error}"))
        return False
    print("The data's hash is the recorded one.")
    checks = verify(run, jobs)
    for check in checks:
        detail = check.detail and f": {check.detail}"
        print(wrap_text(f"{check.subject}: {check.result}{detail}", indent=2))
    return all(check.result != "different" for check in checks)


def export(
    results: ResultsDirectory,
    to: Annotated[Path, typer.Option(metavar="DIR", help="Where the fold-N folders go.")],
    file_format: Annotated[
        Format, typer.Option("--format", help="trec adds to the CSV files.")
    ] = Format.csv,
    times: Annotated[bool, typer.Option("--times", help="Add a column of Unix times.")] = False,
    files: Files = None,
    jobs: Jobs = None,
    yes: Yes = False,
) -> None:
    """Write the folds, and each model's predictions and lists."""
    from recarena.reproduce.export import export
    from recarena.reproduce.load_run import load_run

    export(load_run(results, files, _build_consent_prompt(yes)), to, file_format.value, times, jobs)
    print(f"Exported to {to}. These files hold the data's rows, so its licence covers them.")


def recommend(
    results: ResultsDirectory,
    model: Annotated[str | None, typer.Option(help="[default: the winner]")] = None,
    users: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only for these users.")
    ] = None,
    items: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only from these items.")
    ] = None,
    k: Annotated[int, typer.Option("-k", "--k", min=1, max=1000, help="A list's length.")] = 10,
    to: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="CSV or Parquet. [default: recommendations.csv]"),
    ] = None,
    show: Annotated[
        int, typer.Option(metavar="N", min=0, help="Print this many users' items and lists.")
    ] = 0,
    files: Files = None,
    yes: Yes = False,
) -> None:
    """Retune and refit the winner on all the data, and write top-k lists."""
    from recarena._utils.csv_io import ESCAPED_IDS_NOTICE, write_table
    from recarena._utils.files import iter_numbered_names
    from recarena.reproduce.load_run import check_output_path, load_run
    from recarena.serving.recommend import iter_example_lines, recommend

    if to and to.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--to takes a name that ends in .csv or .parquet, not {to.name!r}")
    numbered_paths = (Path(f"{name}.csv") for name in iter_numbered_names("recommendations"))
    to = to or next(path for path in numbered_paths if not path.exists())
    run = load_run(results, files, _build_consent_prompt(yes), to_serve=True)
    for target in (to, to.with_suffix(".exact.parquet")):
        check_output_path(target, [*run.inputs, *filter(None, [users, items])])
    lists = recommend(run, model, k, users, items)
    exact_path = write_table(lists, to.resolve() if to.is_symlink() else to)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    for line in iter_example_lines(run.dataset, lists, show):
        print(line)
    print(f"Lists for {lists['user'].nunique():,} users are in {to}.")
    if exact_path:
        print(f"{ESCAPED_IDS_NOTICE} in {exact_path}.")


def fit(
    results: ResultsDirectory,
    to: Annotated[Path, typer.Option(metavar="DIR", help="Where the model is saved.")],
    model: Annotated[str | None, typer.Option(help="[default: the winner]")] = None,
    files: Files = None,
    yes: Yes = False,
) -> None:
    """Retune and refit the winner on all the data, and save it."""
    from recarena.reproduce.load_run import check_output_path, load_run
    from recarena.serving.from_results import fit_and_save

    run = load_run(results, files, _build_consent_prompt(yes), to_serve=True)
    check_output_path(to, run.inputs)
    name = fit_and_save(run, model, to)
    print(f"{name} is saved, with the data's rows. Load it with recarena.load_model({str(to)!r}).")


def _build_consent_prompt(yes: bool) -> Consent:
    """Build a callback that prompts before untrusted code runs, unless `yes` is set."""

    def confirm_actions(actions: list[str]) -> None:
        if yes:
            return
        message = "To go on, recarena would have to:\n" + "".join(f"  {a}\n" for a in actions)
        if not (sys.stdin.isatty() and typer.confirm(f"{message}Do you trust them?", err=True)):
            raise InputError(f"{message}Nothing was run. If you trust them, pass --yes.")

    return confirm_actions
