"""Rebuilding a run from its results, which may be untrusted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from recarena._utils.redact import format_one_line
from recarena.config.plan import AnyModel, Plan, build_plan
from recarena.config.schema import Experiment, is_yaml
from recarena.config.source import ConfigSource
from recarena.data.dataset import Dataset
from recarena.data.spec import DEFAULT_EMBEDDER, TableSpec
from recarena.errors import InputError
from recarena.execution.environments import parse_requirement
from recarena.experiment.build_manifest import get_public_notes
from recarena.experiment.prepare import PreparedExperiment, prepare_experiment
from recarena.experiment.records import RecordedFits
from recarena.metrics.registry import is_built_in
from recarena.models import registry
from recarena.models.config import ModelConfig
from recarena.protocol.splitters import BUILT_IN as SPLITTERS
from recarena.reproduce.recorded import read_recorded_fits, with_recorded_versions
from recarena.results.manifest import DataRecord, Manifest
from recarena.results.path_map import PathMap
from recarena.results.store import StoredResults

MOVED_FILES_HINT = "If the files have moved, say where with --files DIR."

# Receives a description of each untrusted action, and raises an exception to deny them.
type Consent = Callable[[list[str]], None]


class DataChangedError(InputError):
    """The data's hash differs from the one that the results recorded."""


@dataclass(frozen=True)
class LoadedRun:
    results: StoredResults
    dataset: Dataset
    prepared: PreparedExperiment
    finished: list[AnyModel]  # the models that have a result, best first
    recorded: dict[str, RecordedFits]  # by model name

    @property
    def inputs(self) -> list[Path]:
        """The run's input files and directories, and its results directory."""
        return [*map(Path, self.prepared.experiment.list_paths()), self.results.folder]


def load_run(
    directory: Path,
    files: Path | None,
    consent: Consent,
    *,
    trust_own: bool = True,
    to_serve: bool = False,
    dataset: Dataset | None = None,
) -> LoadedRun:
    """Reload a run's data and models. `files` is the base directory of any moved files.

    `to_serve` skips the check of the candidates' hash, because inventory changes over time.
    """
    results = StoredResults.read(directory)
    manifest = results.manifest
    plan = load_plan_of_results(results, files, consent, trust_own=trust_own)
    try:
        dataset = dataset or plan.load()
    except InputError as error:
        raise InputError(f"{error}\n{MOVED_FILES_HINT}") from None
    found_files = {name.lower() for name in dataset.found_files}
    if missing := [name for name in manifest.data.found_files if name.lower() not in found_files]:
        raise InputError(
            f"{directory} used the side table {missing[0]}, which {dataset.name} now lacks"
        )
    prepared = prepare_experiment(plan, dataset)
    if prepared.encoded.compute_hash() != manifest.data.hash:
        raise DataChangedError(
            f"{manifest.data.name} is not the data that gave {directory}: its hash differs "
            f"({_describe_change(manifest.data, prepared)})"
        )
    if not to_serve and prepared.encoded.compute_candidates_hash() != manifest.data.candidates_hash:
        raise DataChangedError(
            f"the file of candidates lists other items than when it gave {directory}"
        )
    models = {model.name: model for model in prepared.plan.models}
    if unlisted_names := set(results.ranked_models) - models.keys():
        raise InputError(
            f"{directory}: {min(unlisted_names)!r} is on the leaderboard but not in the manifest"
        )
    recorded = {}
    for name in results.ranked_models:
        if isinstance(config := models[name], ModelConfig):
            recorded[name] = read_recorded_fits(results, config)
            models[name] = with_recorded_versions(results, config)
    prepared = replace(prepared, plan=replace(prepared.plan, models=tuple(models.values())))
    finished = [models[name] for name in results.ranked_models]
    return LoadedRun(results, dataset, prepared, finished, recorded)


def load_plan_of_results(
    results: StoredResults, files: Path | None, consent: Consent, *, trust_own: bool = True
) -> Plan:
    """Check the results' experiment, after asking for `consent` to run any code that it names.

    With `trust_own`, results that this user wrote, and whose files have not moved, are trusted.
    """
    manifest = results.manifest
    paths = PathMap.load(manifest)
    source = ConfigSource(
        paths.restore_strings(manifest.experiment), str(results.folder / "manifest.json")
    )
    experiment, errors = source.validate_experiment()
    if experiment is None:
        raise source.build_error(errors)

    def locate_file(name: str) -> str:
        return str(files.absolute() / name) if files else paths.locate(name, results.root)

    is_local_run = paths.out and all(
        locate_file(name) == path for name, path in paths.files.items()
    )
    # Checking a plan runs its plug-ins, so ask for consent first.
    untrusted_actions = list(
        dict.fromkeys(_iter_untrusted_actions(experiment.with_paths(locate_file)))
    )
    if untrusted_actions and not (trust_own and is_local_run):
        consent(untrusted_actions)
    try:
        _require_imported_files(manifest, locate_file)
        return build_plan(source, results.folder, locate_file)
    except InputError as error:
        raise InputError(f"{error}\n{MOVED_FILES_HINT}") from None


def check_output_path(target: Path, inputs: list[Path]) -> None:
    """Raise InputError if `target` is, contains or lies inside any of `inputs`."""
    resolved_target = target.resolve()
    for path in (path for path in inputs if path.exists()):
        is_nested = resolved_target.is_relative_to(path.resolve()) or path.resolve().is_relative_to(
            resolved_target
        )
        if is_nested or (resolved_target.exists() and resolved_target.samefile(path)):
            raise InputError(f"writing {target} would change {path}, an input; choose another --to")


def _describe_change(recorded: DataRecord, prepared: PreparedExperiment) -> str:
    row_count = len(prepared.encoded.rows)
    if row_count != recorded.interactions:
        return f"{row_count:,} rows now, {recorded.interactions:,} then"
    notes = get_public_notes(prepared)
    if lost_note := next((note for note in recorded.notes if note not in notes), None):
        return f"this no longer holds: {format_one_line(lost_note).removesuffix('.')}"
    return f"it still has {row_count:,} rows, so a value in them or in a side table has changed"


def _require_imported_files(manifest: Manifest, locate: Callable[[str], str]) -> None:
    for importer, names in manifest.imported_files.items():
        for name in names:
            if not (path := Path(locate(importer)).parent / name).exists():
                raise InputError(f"there is no file {path}, which {importer} imports")


def _iter_untrusted_actions(experiment: Experiment) -> Iterator[str]:
    """Describe each action that runs code other than recarena's and its built-in libraries'."""
    if experiment.benchmark and is_yaml(experiment.benchmark):
        yield f"download and run what the benchmark {experiment.benchmark!r} names"
    table = experiment.dataset.items
    if isinstance(table, TableSpec) and table.embed not in (None, DEFAULT_EMBEDDER):
        yield f"run the language model {table.embed!r}"
    if (method := str(experiment.split.get("method"))) not in SPLITTERS:
        yield f"run the splitter {method!r}"
    for metric in filter(None, (*experiment.metrics, experiment.rank_by)):
        if not is_built_in(metric):
            yield f"run the metric {metric!r}"
    entries = (stage for entry in experiment.models for stage in (entry, *entry.members))
    for entry in (entry for entry in entries if entry.model):
        trusted_packages = set()
        name = registry.normalize_model_name(str(entry.model))
        if name in registry.CLASSES:
            lines = registry.find(name).build_environment_spec().requirements
            trusted_packages = {canonicalize_name(parse_requirement(line).name) for line in lines}
        else:
            yield f"run the adapter {entry.model!r}, and install what it requires"
        if "config" in {**entry.params, **entry.grid, **entry.search}:  # RecBole evaluates them
            yield f"pass the settings under `config` to {entry.model!r}"
        for line in entry.requires:
            requirement = parse_requirement(line)
            if (
                requirement.url
                or requirement.extras
                or canonicalize_name(requirement.name) not in trusted_packages
            ):
                yield f"install {line!r}"
