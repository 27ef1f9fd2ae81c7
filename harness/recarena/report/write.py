"""Write reports to disk. The figures and renderers are slow to import, so are imported lazily."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote

from pydantic import Field, ValidationError

from recarena._utils.console import notices
from recarena._utils.files import atomic_write, lock_directory, to_safe_file_name
from recarena.errors import InputError, format_unknown_name
from recarena.report.page import GENERATED_NOTICE
from recarena.results.manifest import Record
from recarena.results.store import COLUMNS, StoredResults
from recarena.results.study import StoredStudy

INDEX_FILE = "index.html"
BUILD_RECORD_FILE = ".receipt.json"
OVERVIEW_LINK = re.compile(r'href="\./([^"]+)/index\.html"')
# The pattern prevents an edited build record from naming a file outside the report.
ReportFileName = Annotated[str, Field(pattern=r"^(figures/)?[\w-]+\.(html|md|tex|bib|pdf|svg)$")]
Reportable = StoredResults | StoredStudy


class BuildRecord(Record):
    """The inputs of a report, and the digest of each file written. Stored as `.receipt.json`."""

    source: str = ""  # the digest from `_hash_inputs`
    versus: str | None = None
    files: dict[ReportFileName, str] = Field(default={})


def get_report_directory(results: Reportable, reports_directory: Path) -> Path:
    """Return the report's directory, which is under its study's if `results` belongs to one."""
    study = results.manifest.study if isinstance(results, StoredResults) else ""
    parent = reports_directory / to_safe_file_name(study) if study else reports_directory
    return parent / results.folder.name


def write_reports(
    reportables: Sequence[Reportable], reports_directory: Path, versus: str | None
) -> list[Path]:
    """Write a report for each experiment and study, and an overview if there are several."""
    experiments = [
        experiment for results in reportables for experiment in _list_experiments(results)
    ]
    ranked_models = _find_ranked_models(experiments)
    if versus is not None and versus not in ranked_models:
        raise InputError(format_unknown_name("ranked model", versus, sorted(ranked_models)))
    # Write the overview first, because it rejects duplicate names.
    overview_paths = (
        [write_overview(experiments, reports_directory)] if len(reportables) > 1 else []
    )
    studies: list[Reportable] = [
        results for results in reportables if isinstance(results, StoredStudy)
    ]
    index_paths = [
        write_report(results, get_report_directory(results, reports_directory), versus)
        for results in [*experiments, *studies]
    ]
    if not overview_paths:
        refresh_overview(experiments[0], get_report_directory(experiments[0], reports_directory))
    return [*index_paths, *overview_paths]


def write_report(results: Reportable, directory: Path, versus: str | None = None) -> Path:
    """Write `index.html`, which is returned, with `README.md`, the LaTeX and `figures/`."""
    from recarena.report.contents import build_report_files, build_study_files

    if versus not in _find_ranked_models(_list_experiments(results)):
        versus = None
    if isinstance(results, StoredStudy):
        parent_title = "Overview" if _read_overview_links(directory.parent) else ""
        files = build_study_files(results, versus, parent_title)
    else:
        parent_title = results.manifest.study
        if not parent_title and directory.name in _read_overview_links(directory.parent):
            parent_title = "Overview"
        files = build_report_files(results, versus, parent_title)
    return _write_files(files, directory, _hash_inputs(results), versus)


def refresh_report(results: Reportable, directory: Path) -> Path:
    """Write the report, unless `directory` holds an up-to-date and unmodified one."""
    record = _read_build_record(directory)
    is_stale = record.source != _hash_inputs(results)
    if is_stale or _find_unmodified_files(directory, record) != set(record.files):
        write_report(results, directory, record.versus)
        if isinstance(results, StoredResults):
            refresh_overview(results, directory)
    return directory / INDEX_FILE


def write_overview(results: Sequence[StoredResults], directory: Path) -> Path:
    """Write a table of ranks that links to the report of each of `results`, under `directory`."""
    from recarena.report.contents import build_overview_files

    paths = [get_report_directory(experiment, Path()).as_posix() for experiment in results]
    casefolded_paths = [path.casefold() for path in paths]
    duplicates = [path for path in paths if casefolded_paths.count(path.casefold()) > 1]
    if duplicates:
        raise InputError(f"two results directories are named {duplicates[0]!r}; rename one")
    return _write_files(build_overview_files(dict(zip(paths, results, strict=True))), directory, "")


def refresh_overview(results: StoredResults, report_directory: Path) -> None:
    """Rebuild the overview that links to `report_directory`, if there is one."""
    relative_path = get_report_directory(results, Path())
    study_depth = len(relative_path.parts) - 1  # 1 for an experiment of a study, else 0
    reports_directory = report_directory.parents[study_depth]
    results_directory = results.folder.parents[study_depth]
    linked_paths = _read_overview_links(reports_directory)
    if (relative_path.parent / report_directory.name).as_posix() not in linked_paths:
        return
    experiments = []
    for name in linked_paths:
        try:
            experiments.append(StoredResults.read(results_directory / name))
        except InputError as error:
            notices.print(f"The overview now leaves out {name}: {error}")
    write_overview(experiments or [results], reports_directory)


def _read_overview_links(directory: Path) -> list[str]:
    """List the report paths that the overview in `directory` links to, if there is an overview."""
    index_path = directory / INDEX_FILE
    page = index_path.read_text("utf-8", "replace") if index_path.is_file() else ""
    return (
        [unquote(name) for name in OVERVIEW_LINK.findall(page)] if GENERATED_NOTICE in page else []
    )


def _list_experiments(results: Reportable) -> list[StoredResults]:
    """List the experiments of a study, or the single experiment `results`."""
    return [*results.results.values()] if isinstance(results, StoredStudy) else [results]


def _find_ranked_models(experiments: Sequence[StoredResults]) -> set[str]:
    """Find the models that finished in at least one of `experiments`."""
    leaderboards = (results.leaderboard.query("status == 'ok'") for results in experiments)
    return {model for leaderboard in leaderboards for model in leaderboard["model"]}


def _write_files(
    files: Mapping[str, bytes], directory: Path, input_digest: str, versus: str | None = None
) -> Path:
    """Write `files` and their build record, delete stale files, and return the index's path.

    A top-level file that recarena did not write is never overwritten. A stale file that the
    user modified is not deleted.
    """
    digests = {name: _hash_bytes(data) for name, data in files.items()}
    record = BuildRecord(source=input_digest, versus=versus, files=digests)
    try:
        for path in (directory / name for name in files if "/" not in name):
            if path.exists() and GENERATED_NOTICE.encode() not in path.read_bytes():
                raise InputError(
                    f"{path} was not written by recarena; move it, or choose another directory"
                )
        with lock_directory(directory):
            unmodified_names = _find_unmodified_files(directory, _read_build_record(directory))
            for stale_name in unmodified_names - files.keys():
                (directory / stale_name).unlink(missing_ok=True)
            # Write the record first, so that it lists every file an interrupted write leaves.
            record_json = record.model_dump_json(indent=1).encode()
            for name, data in {BUILD_RECORD_FILE: record_json, **files}.items():
                with atomic_write(directory / name) as temporary_path:
                    temporary_path.write_bytes(data)
    except OSError as error:
        raise InputError(f"cannot write the report to {directory}: {error.strerror}") from None
    return directory / INDEX_FILE


def _read_build_record(directory: Path) -> BuildRecord:
    """Read the build record in `directory`, or return an empty one if it is missing or invalid."""
    try:
        return BuildRecord.model_validate_json((directory / BUILD_RECORD_FILE).read_bytes())
    except OSError, ValidationError:
        return BuildRecord()


def _find_unmodified_files(directory: Path, record: BuildRecord) -> set[str]:
    """Find the files in `directory` whose digests still match `record`."""
    existing_names = (name for name in record.files if (directory / name).is_file())
    return {
        name
        for name in existing_names
        if _hash_bytes((directory / name).read_bytes()) == record.files[name]
    }


def _hash_inputs(results: Reportable) -> str:
    """Hash all that a report depends on: package versions, the results and this package's code."""
    package_directory = Path(__file__).parent
    source_paths = [
        *package_directory.rglob("*.py"),
        *package_directory.glob("render/templates/*"),
        *package_directory.rglob("*.bib"),
    ]
    inputs = [
        *map(version, ("recarena", "matplotlib", "jinja2")),
        *(experiment.manifest.model_dump_json() for experiment in _list_experiments(results)),
        *(
            getattr(experiment, table_name).to_csv(lineterminator="\n")
            for experiment in _list_experiments(results)
            for table_name in COLUMNS
        ),
        *(path.read_text("utf-8") for path in sorted(source_paths)),
    ]
    return _hash_bytes("\0".join(inputs).encode())


def _hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
