"""Checking a whole experiment, and resolving its names into a splitter, metrics and models."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from recarena._utils.redact import redact
from recarena._utils.text import to_printable
from recarena.config.benchmark import Benchmark
from recarena.config.schema import MAX_MODELS, Experiment, ModelEntry, RangeConfig
from recarena.config.source import ConfigError, ConfigSource, KeyPath, read_document, validate
from recarena.config.study import iter_experiments
from recarena.data.dataset import Dataset
from recarena.errors import InputError, ModelFailure, format_unknown_name
from recarena.execution.embedding import with_embeddings
from recarena.metrics.base import Metric
from recarena.metrics.registry import as_sampled, parse_metric
from recarena.models import registry
from recarena.models.config import ModelConfig
from recarena.models.params import Parameters, validate_space, validate_value
from recarena.models.precomputed import PrecomputedModel
from recarena.models.served import ServedLists
from recarena.protocol.config import ProtocolConfig
from recarena.protocol.splitters import find_splitter
from recarena.protocol.splitting import Splitter
from recarena_adapters import Choice, Epochs, Range
from recarena_adapters.registry import BUILT_IN

UNLISTED_BASELINE = "(the baseline)"
DEFAULT_TOP_K_METRICS = ("ndcg@10", "recall@10")
PACKAGE_DIRECTORY = Path(__file__).parent.parent
# A wheel includes the shipped experiments; in a checkout they are at the repository root.
EXPERIMENT_DIRECTORY = next(
    filter(
        Path.is_dir,
        (PACKAGE_DIRECTORY / "experiments", PACKAGE_DIRECTORY.parent.parent / "experiments"),
    )
)

AnyModel = ModelConfig | PrecomputedModel | ServedLists


@dataclass(frozen=True)
class Plan:
    source: ConfigSource
    experiment: Experiment  # its paths are absolute
    base: Path
    splitter: Splitter
    metrics: Mapping[str, Metric]  # by reference; those that are listed, and `rank_by`
    models: tuple[AnyModel, ...]
    benchmark: Benchmark | None = None
    study: str = ""  # the name of the study that contains this experiment, if any
    has_default_split: bool = False  # if true, the split is chosen from the data

    @property
    def protocol(self) -> ProtocolConfig:
        settings = self.experiment
        return ProtocolConfig(
            self.splitter,
            settings.filter,
            settings.relevant,
            settings.train_on,
            settings.repeat_items,
            settings.refit,
            (settings.candidates.sample or 0) if settings.candidates else 0,
        )

    def load(self) -> Dataset:
        """Load the data, after any download."""
        copy_description = self.benchmark.fetch() if self.benchmark else ""
        try:
            data = self.splitter.load(self.experiment.dataset)
        except InputError as error:
            source = self.experiment.data_source
            if source and not all(map(os.path.exists, self.experiment.list_paths())):
                raise InputError(f"{error}\nThe data comes from: {to_printable(source)}") from None
            raise
        data = with_embeddings(data)
        if not self.benchmark:
            return data
        metadata = self.benchmark.metadata
        citation = metadata.citation or data.citation
        return replace(
            data, name=metadata.name, copy=copy_description or data.copy, citation=citation
        )

    def with_split(self, split: Mapping[str, Any], min_user: int) -> Plan:
        """Replace the default split, and set `filter.min_user` unless the experiment does."""
        splitter = _resolve_splitter(split, [])
        assert splitter
        row_filter = self.experiment.filter
        if "min_user" not in row_filter.model_fields_set:
            row_filter = row_filter.model_copy(update={"min_user": min_user})
        experiment = self.experiment.model_copy(update={"split": dict(split), "filter": row_filter})
        return replace(self, experiment=experiment, splitter=splitter, has_default_split=False)

    def build_error(self, key: str, message: str) -> InputError:
        return self.source.build_error([((key,), message)])

    def choose_metrics(
        self, default_references: Sequence[str] = (*DEFAULT_TOP_K_METRICS, "rmse")
    ) -> tuple[dict[str, Metric], str]:
        """Return the metrics, keyed by reference, and the reference of the ranking metric."""
        metrics = dict(self.metrics)
        rank_by = self.experiment.rank_by
        if not self.experiment.metrics:
            default_metrics = {
                metric.name: metric
                for metric in map(parse_metric, default_references)
                if any(model.supports_metric(metric) for model in self.models)
            }
            metrics = default_metrics | metrics
        # A metric may be listed under several aliases: keep the first.
        first_references: dict[tuple[type, int], str] = {}
        for reference, metric in metrics.items():
            first_references.setdefault((type(metric), metric.k), reference)
        distinct = {reference: metrics[reference] for reference in first_references.values()}
        candidates = (
            [first_references[type(metrics[rank_by]), metrics[rank_by].k]]
            if rank_by
            else [*distinct]
        )
        if self.experiment.candidates and self.experiment.candidates.are_sampled:
            distinct = {reference: as_sampled(metric) for reference, metric in distinct.items()}
        for reference in candidates:
            if all(model.supports_metric(metrics[reference]) for model in self.models):
                return distinct, reference
        metric = metrics[candidates[0]] if candidates else parse_metric(default_references[-1])
        unsupported_names = ", ".join(
            model.name for model in self.models if not model.supports_metric(metric)
        )
        hint = "remove those models"
        if DEFAULT_TOP_K_METRICS[0] in default_references:
            hint = f"rank by one that all can give, such as ndcg@10, or {hint}"
        raise self.build_error(
            "rank_by" if rank_by else "metrics",
            f"{unsupported_names} cannot give {metric.name}, and one metric must rank every "
            f"model; {hint}",
        )


def load_plan(source: str | os.PathLike[str] | Mapping[str, Any]) -> Plan:
    """Read and validate one experiment."""
    return build_plan(*_read_source(source))


def load_plans(source: str | os.PathLike[str] | Mapping[str, Any]) -> list[Plan]:
    """Read and validate an experiment, or each experiment of a study."""
    document, base = _read_source(source)
    if "datasets" not in document.content:
        return [build_plan(document, base)]
    errors: list[ConfigError] = []
    study = validate(Experiment, {"name": document.content["name"], "models": []}, errors)
    if not study:
        raise document.build_error(errors)
    return [
        replace(build_plan(entry, base), study=study.name) for entry in iter_experiments(document)
    ]


def _read_source(source: str | os.PathLike[str] | Mapping[str, Any]) -> tuple[ConfigSource, Path]:
    """Read a file, a shipped experiment by its name, or a mapping with a file's keys."""
    if isinstance(source, Mapping):
        return ConfigSource({"name": "experiment", **source}), Path.cwd()
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"an experiment is a path or a mapping, not a {type(source).__name__}; "
            "give data as {'dataset': data, 'models': [...]}"
        )
    path = Path(source).expanduser()
    if not path.is_file():
        shipped = {file.stem: file for file in EXPERIMENT_DIRECTORY.glob("*.yaml")}
        if str(source) not in shipped:
            nearby = (str(file) for file in path.parent.glob("*.y*ml"))
            raise InputError(
                format_unknown_name("experiment file", str(source), [*nearby, *shipped])
            )
        path = shipped[str(source)]
    return read_document(path), path.absolute().parent


def build_plan(
    source: ConfigSource, base: Path, locate: Callable[[str], str] | None = None
) -> Plan:
    """Validate an experiment and resolve its names. Raise one InputError that lists every error.

    Paths are resolved by `locate`, or else relative to `base`.
    """
    locate = locate or (lambda path: os.path.normpath(base / Path(path).expanduser()))
    benchmark = None
    if isinstance(reference := source.content.get("benchmark"), str | os.PathLike):
        benchmark, source, locate = _with_benchmark(os.fspath(reference), source, locate)
    experiment, errors = source.validate_experiment()
    # Resolve the valid keys even if others are invalid, so that all errors are reported.
    valid_experiment = (experiment or _parse_valid_keys(source.content)).with_paths(locate)
    splitter = _resolve_splitter(valid_experiment.split, errors)
    metrics = _resolve_metrics(valid_experiment, errors)
    models: list[AnyModel] = []
    for index, entry in (
        enumerate(experiment.models) if experiment else _iter_valid_entries(source.content)
    ):
        key_path: KeyPath = ("models", index)
        for model in _resolve_models(entry.with_paths(locate), key_path, errors):
            if model.name.casefold() in [UNLISTED_BASELINE, *(m.name.casefold() for m in models)]:
                errors.append((key_path, f"two models are named {model.name!r}; give one a `name`"))
            models.append(model)
            if len(models) > MAX_MODELS:
                raise source.build_error(
                    [(key_path, f"more than {MAX_MODELS} models, grids included")]
                )
        if entry.search and experiment and not experiment.tune:
            errors.append(((*key_path, "search"), "`search` has no use under `tune: false`"))
    model_names = [*(model.name for model in models), *BUILT_IN]
    if experiment and not errors and experiment.baseline not in (None, *model_names):
        errors.append(
            (("baseline",), format_unknown_name("baseline", experiment.baseline or "", model_names))
        )
    has_default_split = "split" not in source.content
    if experiment and splitter:
        errors.extend(_check_key_combinations(experiment, splitter, has_default_split))
    is_sampled = experiment and experiment.candidates and experiment.candidates.are_sampled
    if is_sampled and any(isinstance(model, ServedLists) for model in models):
        errors.append((("candidates",), "served lists cannot be ranked among sampled negatives"))
    if errors or not (experiment and splitter):
        raise source.build_error(errors)
    options = splitter.model_dump(mode="json", exclude_none=True)
    resolved = valid_experiment.model_copy(
        update={"split": {"method": valid_experiment.split["method"], **options}}
    )
    plan = Plan(source, resolved, base, splitter, metrics, tuple(models), benchmark)
    plan = replace(plan, has_default_split=has_default_split)
    plan.choose_metrics()
    return plan


def parse_model_entry(entry: Mapping[str, Any]) -> ModelConfig:
    """Validate one entry of `models`, with paths relative to the working directory."""
    keys = {"name": "model", "dataset": "(any)", "models": [entry]}
    (config,) = build_plan(ConfigSource(keys, str(entry["model"])), Path.cwd()).models
    assert isinstance(config, ModelConfig)
    return config


def _with_benchmark(
    reference: str, source: ConfigSource, locate: Callable[[str], str]
) -> tuple[Benchmark, ConfigSource, Callable[[str], str]]:
    """Add a benchmark's keys to an experiment, and extend `locate` to the benchmark's files."""
    try:
        benchmark = Benchmark.find(reference, locate)
    except InputError as error:
        raise source.build_error([(("benchmark",), str(error))]) from None
    errors: list[ConfigError] = []
    keys = {**benchmark.metadata.protocol, "name": benchmark.metadata.name, "models": []}
    benchmark_experiment = validate(Experiment, keys, errors)
    if not benchmark_experiment:
        raise ConfigSource(keys, f"the benchmark {reference}").build_error(errors)
    benchmark_paths = set(benchmark_experiment.list_paths())

    def locate_path(path: str) -> str:
        return str(benchmark.locate_file(path)) if path in benchmark_paths else locate(path)

    return benchmark, benchmark.apply_to(source), locate_path


def _try_call(
    errors: list[ConfigError],
    key_path: KeyPath,
    message_prefix: str,
    action: Callable,
    *arguments: Any,
) -> Any:
    """Call `action`. If it fails, append its message to `errors` and return None."""
    try:
        return action(*arguments)
    except (InputError, ModelFailure) as error:
        errors.append((key_path, f"{message_prefix}{error}"))
        return None


def _parse_valid_keys(content: Mapping[str, Any]) -> Experiment:
    """Build an Experiment from whichever of `split`, `metrics` and `rank_by` are valid."""
    valid: dict[str, Any] = {"name": "partial", "models": []}
    for key in content.keys() & {"split", "metrics", "rank_by"}:
        if validate(Experiment, valid | {key: content[key]}, []):
            valid[key] = content[key]
    return Experiment.model_validate(valid)


def _iter_valid_entries(content: Mapping[str, Any]) -> Iterator[tuple[int, ModelEntry]]:
    entries = content.get("models")
    for index, item in enumerate(entries if isinstance(entries, list) else []):
        if entry := validate(ModelEntry, {"model": item} if isinstance(item, str) else item, []):
            yield index, entry


def _resolve_splitter(
    split_config: Mapping[str, Any], errors: list[ConfigError]
) -> Splitter | None:
    options = dict(split_config)
    if not (method := options.pop("method", None)):
        errors.append((("split",), "split needs a `method`, such as holdout or kfold"))
        return None
    splitter = _try_call(errors, ("split", "method"), "", find_splitter, str(method))
    return splitter and validate(splitter, options, errors, ("split",))


def _resolve_metrics(experiment: Experiment, errors: list[ConfigError]) -> dict[str, Metric]:
    metrics: dict[str, Metric] = {}
    references: list[tuple[KeyPath, str]] = [
        (("metrics", index), reference) for index, reference in enumerate(experiment.metrics)
    ]
    if experiment.rank_by:
        references.append((("rank_by",), experiment.rank_by))
    for key_path, reference in references:
        metrics_by_name = {metric.name: metric for metric in metrics.values()}
        if reference in metrics_by_name:  # `rank_by` may name a file's metric without its path
            metrics[reference] = metrics_by_name[reference]
        elif metric := _try_call(errors, key_path, "", parse_metric, reference):
            metrics[reference] = metric
            if type(metrics_by_name.get(metric.name, metric)) is not type(metric):
                errors.append(
                    (key_path, f"two metrics are named {metric.name!r}; rename one class")
                )
    return metrics


def _check_key_combinations(
    experiment: Experiment, splitter: Splitter, has_default_split: bool
) -> Iterator[ConfigError]:
    if not experiment.models:
        yield ("models",), "`models` is empty; `recarena models` lists them"
    if experiment.repeat_items is True and not (splitter.before_merging or has_default_split):
        yield ("repeat_items",), "this split tests no repeat; use one by time, such as temporal"
    if splitter.path_options and experiment.dataset.path:
        yield ("dataset",), "this split names its own files, so `dataset` takes no path"
    if not splitter.path_options and not experiment.dataset.path:
        yield ("dataset",), "`dataset` needs a built-in name or a path; see `recarena datasets`"


def _resolve_models(
    entry: ModelEntry, key_path: KeyPath, errors: list[ConfigError]
) -> Iterator[AnyModel]:
    """Resolve an entry into one model for each point of its grid."""
    if entry.outputs:
        outputs_path = Path(entry.outputs)
        if outputs_path.is_file():
            yield ServedLists(entry.name or outputs_path.stem, outputs_path)
        elif model := _try_call(
            errors, key_path, "", PrecomputedModel.from_directory, outputs_path, entry.name
        ):
            yield model
        return
    adapter = _try_call(
        errors, (*key_path, "model"), "", registry.find, entry.model, entry.requires
    )
    if not adapter:
        return
    initial_error_count = len(errors)
    message_prefix = f"{adapter.label}: "
    parameters = adapter.parameters

    def validate_section(key: str, convert: Callable) -> dict[str, Any]:
        return {
            name: _try_call(
                errors, (*key_path, key, name), message_prefix, convert, parameters, name, value
            )
            for name, value in getattr(entry, key).items()
        }

    spec = _try_call(
        errors, key_path, message_prefix, adapter.build_environment_spec, entry.requires
    )
    params = validate_section("params", validate_value)
    grid = validate_section("grid", _validate_grid_values)
    search = validate_section("search", _validate_search_space)
    parameter_names = [*params, *grid, *search]
    for name in {name for name in parameter_names if parameter_names.count(name) > 1}:
        errors.append(
            (key_path, f"{message_prefix}{name} may appear in only one of params, grid and search")
        )
    if len(errors) == initial_error_count and math.prod(map(len, grid.values())) > MAX_MODELS:
        errors.append(
            ((*key_path, "grid"), f"{message_prefix}its grid has more than {MAX_MODELS} points")
        )
    if len(errors) > initial_error_count:
        return
    default_space = {
        name: dimension for name, dimension in adapter.space.items() if name not in parameter_names
    }
    members = [
        m
        for member_entry in entry.members
        for m in _resolve_models(member_entry, (*key_path, "params"), errors)
    ]
    if len({member.name for member in members}) < len(members):
        errors.append(((*key_path, "params"), "two members have one name; give one a `name`"))
    base_config = ModelConfig(
        entry.name or adapter.label, adapter, spec, {}, default_space | search, {*search}
    )
    base_config = replace(
        base_config, members=tuple(m for m in members if isinstance(m, ModelConfig))
    )
    for values in product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        fixed = _try_call(
            errors, (*key_path, "params"), message_prefix, adapter.validate_params, params | point
        )
        suffix = "[" + ",".join(f"{n}={value}" for n, value in point.items()) + "]" if point else ""
        spec = adapter.build_environment_spec(entry.requires, params | point, base_config.space)
        yield replace(
            base_config, name=base_config.name + redact(suffix), spec=spec, params=fixed or {}
        )


def _validate_grid_values(parameters: Parameters, name: str, values: Sequence[Any]) -> list[Any]:
    return [validate_value(parameters, name, value) for value in values]


def _validate_search_space(
    parameters: Parameters, name: str, search_config: RangeConfig | list[Any]
) -> Range | Choice:
    if not isinstance(search_config, RangeConfig):
        return validate_space(parameters, name, Choice(*search_config))
    space = validate_space(parameters, name, Range(**dict(search_config)))
    if isinstance(parameters[name].search, Epochs) and isinstance(space, Range):
        return Epochs(max(space.low, 1), space.high)
    return space
