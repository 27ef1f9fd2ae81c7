"""Building the manifest of a run."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from recarena._utils.files import to_safe_file_name
from recarena._utils.redact import redact
from recarena.config.benchmark import BenchmarkFile
from recarena.config.plan import AnyModel
from recarena.data.dataset import DropCount
from recarena.data.io.audit import redact_quoted_rows
from recarena.data.io.ids import ANONYMOUS_ID
from recarena.evaluation.bootstrap import RESAMPLES
from recarena.execution.environments import WORKER_REQUIREMENTS
from recarena.execution.jobs import Runtime
from recarena.execution.sources import read_source
from recarena.experiment.metric_groups import find_task
from recarena.experiment.prepare import PreparedExperiment
from recarena.experiment.records import ModelResult
from recarena.experiment.runner import ExperimentRunner
from recarena.metrics.base import Metric
from recarena.metrics.registry import normalize_metric_name
from recarena.models.config import ModelConfig
from recarena.protocol.fold import Fold
from recarena.protocol.folds import choose_validation_splitter
from recarena.protocol.id_encoding import mask_pair_starts
from recarena.protocol.splitters import describe_splitter
from recarena.results.manifest import (
    PROTOCOL_VERSION,
    BenchmarkRecord,
    DataRecord,
    EnvironmentRecord,
    FoldRecord,
    Manifest,
    MemberRecord,
    MetricRecord,
    ModelRecord,
    RowCount,
    SplitRecord,
)
from recarena.results.path_map import PathMap
from recarena.tuning.search import TUNER_VERSION
from recarena_adapters import Choice
from recarena_adapters.interface import ClassRef

RATING_BINS = 20
CURVE_POINTS = 100


def build_manifest(
    runner: ExperimentRunner, results: Sequence[ModelResult], paths: PathMap
) -> Manifest:
    prepared = runner.prepared
    public_experiment = prepared.experiment.with_paths(
        lambda path: paths.register_path(path, prepared.plan.base)
    )
    results_by_name = {result.name: result for result in results}
    environments = {
        r.environment.fingerprint: r.environment for r in runner.trainer.runtimes.values()
    }
    # Cached jobs may have run elsewhere, and their times belong to the machine that ran them.
    machine = runner.executor.backend.describe()
    fit_machines = _list_machines(results)
    if len(fit_machines) == 1:
        machine |= fit_machines[0]
    document = paths.redact_strings(public_experiment.as_document())
    benchmark = None
    if prepared.plan.benchmark:
        protocol, document = prepared.plan.benchmark.split_keys(document)
        benchmark = _build_benchmark_record(
            prepared.plan.benchmark.metadata, protocol, prepared.metrics
        )
    return Manifest(
        recarena=version("recarena"),
        protocol_version=PROTOCOL_VERSION,
        name=public_experiment.name,
        experiment=document,
        study=prepared.plan.study,
        benchmark=benchmark,
        metrics=[metric.name for metric in prepared.metrics],
        metric_info=[MetricRecord.from_metric(metric) for metric in prepared.metrics],
        rank_by=prepared.rank_by.name,
        baseline=public_experiment.baseline,
        split=SplitRecord.from_splitter(prepared.plan.splitter),
        seeds=public_experiment.seeds,
        threads=public_experiment.limits.threads,
        resamples=RESAMPLES,
        tuner=TUNER_VERSION if public_experiment.tune else "",
        data=_build_data_record(prepared),
        folds=[_build_fold_record(fold, prepared) for fold in prepared.folds],
        models=[
            _build_model_record(runner, model, results_by_name[model.name], paths)
            for model in prepared.plan.models
        ],
        imported_files=_list_imported_files(prepared, paths),
        environments={
            key: EnvironmentRecord(python=environment.version, packages=dict(environment.packages))
            for key, environment in environments.items()
        },
        machine=machine,
    )


def _build_benchmark_record(
    benchmark_file: BenchmarkFile, protocol: dict[str, Any], metrics: Sequence[Metric]
) -> BenchmarkRecord:
    """Keep only the published scores of `metrics`, keyed by this experiment's metric names."""
    names = {normalize_metric_name(metric.name): metric.name for metric in metrics}
    record = benchmark_file.model_dump()
    for row in record["published"]:
        scores = {normalize_metric_name(name): value for name, value in row["scores"].items()}
        row["scores"] = {names[name]: scores[name] for name in names if name in scores}
    published = [row for row in record["published"] if row["scores"]]
    return BenchmarkRecord.model_validate(record | {"protocol": protocol, "published": published})


def get_public_notes(prepared: PreparedExperiment) -> list[str]:
    """Return the data set's notes without any row, credential or private path."""
    return [redact(redact_quoted_rows(note)) for note in prepared.dataset.notes]


def _list_imported_files(prepared: PreparedExperiment, paths: PathMap) -> dict[str, list[str]]:
    imported_files = {}
    for path in sorted({path for path in prepared.experiment.list_paths() if path.endswith(".py")}):
        if names := read_source(ClassRef(path, "", "")).user_files.keys() - {Path(path).name}:
            imported_files[paths.register_path(path, prepared.plan.base)] = sorted(names)
    return imported_files


def hash_user_source(runtime: Runtime) -> str:
    """Hash the files of a user's adapter, whose author may not increment `adapter_version`.

    Returns an empty string for a built-in model.
    """
    sources = sorted(runtime.source.user_files.items())
    if not sources:
        return ""
    file_hashes = b"".join(hashlib.sha256(content).digest() for _, content in sources)
    return hashlib.sha256(file_hashes).hexdigest()[:16]


def _iter_member_records(
    config: ModelConfig, runtimes: Mapping[str, Runtime]
) -> Iterator[MemberRecord]:
    for member in config.candidate_models if config.members else ():
        if runtime := runtimes.get(member.name):
            yield MemberRecord(
                name=member.name,
                adapter_version=member.adapter.adapter_version,
                source_hash=hash_user_source(runtime),
                environment=runtime.environment.fingerprint,
            )


def _list_machines(results: Sequence[ModelResult]) -> list[dict[str, str | int]]:
    machines = {tuple(fit.machine.items()) for result in results for fit in result.fits.values()}
    return [dict(machine) for machine in sorted(machines, key=str) if machine]


def _build_data_record(prepared: PreparedExperiment) -> DataRecord:
    dataset = prepared.dataset
    encoded = prepared.encoded
    rows = encoded.rows
    ratings = rows.observed_ratings
    levels, counts = np.unique(ratings, return_counts=True)
    if len(levels) > RATING_BINS:
        counts, edges = np.histogram(ratings, RATING_BINS)
        levels = (edges[1:] + edges[:-1]) / 2
    activity = _sample_long_tail(rows.users)
    popularity = _sample_long_tail(rows.items)
    return DataRecord(
        name=dataset.name,
        hash=encoded.compute_hash(),
        candidates_hash=encoded.compute_candidates_hash(),
        edition=dataset.copy,
        citation=dataset.citation,
        notes=get_public_notes(prepared),
        found_files=list(dataset.found_files),
        input_rows=encoded.input_rows,
        steps=_build_row_counts(encoded.steps),
        users=activity[-1][0] - (ANONYMOUS_ID in encoded.users.text),
        items=popularity[-1][0] - (ANONYMOUS_ID in encoded.items.text),
        interactions=len(rows),
        pairs=int(mask_pair_starts(rows).sum()),
        ratings=len(ratings),
        targets=list((dataset.spec and dataset.spec.target) or ()),
        clicks=encoded.clicks,
        context=[field.name for field in encoded.context.fields],
        profile=dataset.profile,
        mean_rating=float(ratings.mean()) if len(ratings) else None,
        rating_counts=list(zip(levels.tolist(), counts.tolist(), strict=True)),
        item_popularity=popularity,
        user_activity=activity,
    )


def _sample_long_tail(ids: np.ndarray) -> list[tuple[int, int]]:
    """Sample the long-tail curve as (rank, rows). The last rank is the number of ids."""
    counts = np.trim_zeros(np.sort(np.bincount(ids))[::-1])
    ranks = np.unique(np.geomspace(1, len(counts), CURVE_POINTS).round().astype(int))
    return list(zip(ranks.tolist(), counts[ranks - 1].tolist(), strict=True))


def _build_row_counts(steps: Iterable[DropCount]) -> list[RowCount]:
    return [RowCount(reason=step.reason, rows=step.rows) for step in steps]


def _build_fold_record(fold: Fold, prepared: PreparedExperiment) -> FoldRecord:
    task = find_task(prepared.rank_by, fold)
    non_targets = DropCount(task.unscored_reason, int((~task.mask_targets(fold)).sum()))
    splitter = choose_validation_splitter(fold, prepared.plan.protocol)
    period: Any = [pd.Timestamp(time, unit="s").isoformat() for time in fold.test_period or ()]
    return FoldRecord(
        steps=_build_row_counts(fold.steps),
        train_rows=fold.stats.rows,
        test_rows=len(fold.test),
        held_out_rows=fold.held_out_count,
        unscored=_build_row_counts(step for step in (*fold.unscored, non_targets) if step.rows),
        test_period=period or None,
        scale=fold.stats.scale,
        relevant=fold.relevant,
        users_evaluated=len(fold.evaluated_indices),
        users_left_out=len(fold.test_users) - len(fold.evaluated_indices),
        catalogue=int(fold.stats.catalogue.sum()),
        mean_candidates=round(float(fold.stats.candidates[fold.test_users].mean()), 1),
        excludes_viewed=fold.excludes_viewed,
        validation_split=describe_splitter(splitter),
    )


def _build_model_record(
    runner: ExperimentRunner, config: AnyModel, result: ModelResult, paths: PathMap
) -> ModelRecord:
    if not isinstance(config, ModelConfig):
        return ModelRecord(name=config.name, served=sum(map(Counter, result.served), Counter()))
    adapter = config.adapter
    runtime = runner.trainer.runtimes.get(config.name)
    required = {canonicalize_name(Requirement(line).name) for line in config.spec.requirements}
    required -= set(WORKER_REQUIREMENTS)
    packages = runtime.environment.packages if runtime else {}
    space = config.space if runner.is_tuned(config) else {}
    fits = [fit for key, fit in result.sorted_fits if key.objective == runner.prepared.rank_by.name]
    uses_weights = not fits or any(
        fits[0].params[name] != "binary" for name in adapter.weight_parameters
    )
    return ModelRecord(
        name=config.name,
        model=adapter.label,
        algorithm=adapter.describe(fits[0].params).algorithm if fits else "",
        summary=re.split(r" \(|[.:](?:\s|$)|\n\n", adapter.doc)[0].replace("\n", " "),
        uses_weights=uses_weights,
        uses_context=bool(fits and adapter.describe(fits[0].params).uses_context),
        citation=adapter.citation,
        adapter_version=adapter.adapter_version,
        source_hash=hash_user_source(runtime) if runtime else "",
        environment=runtime.environment.fingerprint if runtime else "",
        members=[*_iter_member_records(config, runner.trainer.runtimes)],
        libraries={name: version for name, version in packages.items() if name in required},
        machines=_list_machines([result]),
        departures={
            name: parameter.departure
            for name, parameter in adapter.parameters.items()
            if parameter.departure and name not in config.params
        },
        space={
            name: paths.redact_strings(search.values)
            if isinstance(search, Choice)
            else asdict(search)
            for name, search in space.items()
        },
        log=f"logs/{to_safe_file_name(config.name)}.log" if result.failure else "",
    )
