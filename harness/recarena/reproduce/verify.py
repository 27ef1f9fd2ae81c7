"""Refitting with the recorded versions and parameters, and comparing every stored value."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

from recarena._utils.redact import format_one_line
from recarena.evaluation.bootstrap import ALPHA, adjust_holm
from recarena.evaluation.comparison import EQUALITY_TOLERANCE
from recarena.execution.executor import Executor
from recarena.execution.jobs import Runtime
from recarena.experiment.build_manifest import hash_user_source
from recarena.experiment.build_tables import build_tables
from recarena.experiment.records import ModelResult
from recarena.experiment.runner import ExperimentRunner, with_baseline
from recarena.models.config import ModelConfig
from recarena.reproduce.load_run import LoadedRun
from recarena.results.manifest import COLUMN_SUFFIXES, PROTOCOL_VERSION, MemberRecord, ModelRecord
from recarena.results.store import StoredResults, build_table_frame

ROUNDING_TOLERANCE = 1e-6  # intervals come from single-precision sums
DEFAULT_RELATIVE_ERROR = 0.02  # the assumed relative standard error of a value with no interval
EMBEDDING_REVISION = re.compile(r" is embedded by .*, at revision (\w+)")  # in the data's notes

type Tables = Mapping[str, pd.DataFrame]


@dataclass(frozen=True)
class Check:
    subject: str
    result: Literal["identical", "within tolerance", "different", "not checked"]
    detail: str = ""


def verify(run: LoadedRun, jobs: int | None) -> list[Check]:
    """Refit every ranked model, ignoring the cache, and compare with the stored results."""
    results = run.results
    if not run.finished:
        return [Check("The leaderboard", "different", "it ranks no model, so nothing is checked")]
    models, baseline = with_baseline(run.prepared, run.finished)
    with Executor(run.prepared.experiment.limits, jobs, fresh=True) as executor:
        runner = ExperimentRunner(run.prepared, executor, run.recorded)
        refits = runner.run(models)
    rows = build_tables(run.prepared, refits, baseline, redact=lambda value: value)
    recomputed = {name: build_table_frame(name, rows[name], results.manifest) for name in rows}
    recorded = {name: getattr(results, name) for name in rows}
    checks = [
        _check_model(run, runner, refit, recorded, recomputed)
        for refit in refits[: len(run.finished)]
    ]
    inexact_models = {check.subject for check in checks if check.result != "identical"}
    for problem in (
        *_iter_inconsistencies(run),
        *_iter_comparison_changes(recorded, recomputed, inexact_models),
    ):
        checks.append(Check("The verdicts", "different", problem))
    return checks + [
        Check(
            format_one_line(row.model),
            "not checked",
            f"it has no result ({format_one_line(row.status)})",
        )
        for row in results.leaderboard.query("status != 'ok'").itertuples()
    ]


def _check_model(
    run: LoadedRun,
    runner: ExperimentRunner,
    refit: ModelResult,
    recorded: Tables,
    recomputed: Tables,
) -> Check:
    """Compare one model's recorded and recomputed values, and report the largest deviation."""
    model = refit.name
    metrics = run.results.manifest.metrics
    if failure := refit.failure:
        return Check(model, "different", f"{failure.status} now: {format_one_line(failure.reason)}")
    if problem := _find_row_inconsistency(run.results, model):
        return Check(model, "different", f"{problem}: one was edited")
    has_sd = recorded["leaderboard"].set_index("model").loc[[model], "seed_sd"].notna().any()
    recorded_values, recomputed_values = (
        _tabulate_values(tables, model, metrics, has_sd) for tables in (recorded, recomputed)
    )
    joined = recorded_values[["value"]].add_prefix("recorded_").join(recomputed_values, how="outer")
    deviations = (joined["value"] - joined["recorded_value"]).abs().fillna(np.inf)
    if (deviations <= joined["tolerance"]).all():
        return Check(model, "identical")
    noise_sources = _list_noise_sources(run.results, runner, refit)
    edits = [*_iter_run_changes(run), *_iter_adapter_changes(run, runner.trainer.runtimes, model)]
    # A change of machine or version may shift a score by its standard error. A code edit may not.
    relative_deviations = (
        deviations
        / (ROUNDING_TOLERANCE + (joined["standard_error"].fillna(0) if noise_sources else 0))
    ).fillna(np.inf)
    worst_name = relative_deviations.idxmax()
    is_within_tolerance = bool(relative_deviations.max() <= 1)
    recorded_text, recomputed_text = (
        "missing" if pd.isna(value) else f"{value:.6f}"
        for value in joined.loc[worst_name, ["recorded_value", "value"]]
    )
    cause = "; ".join(noise_sources + edits) or (
        "rounding" if is_within_tolerance else "an edit, or an unseeded model"
    )
    detail = format_one_line(
        f"{worst_name} was {recorded_text} and is {recomputed_text}; likely cause: {cause}"
    )
    return Check(model, "within tolerance" if is_within_tolerance else "different", detail)


def _tabulate_values(tables: Tables, model: str, metrics: list[str], has_sd: bool) -> pd.DataFrame:
    """Tabulate a model's values, each with a tolerance and an approximate standard error."""
    leaderboard, folds, slices, cells = (
        tables[name][tables[name]["model"] == model]
        for name in ("leaderboard", "metrics", "slices", "tables")
    )
    row = leaderboard.iloc[0]
    entries = []
    errors = {}
    for metric in metrics:
        value, low, high = (row[metric + suffix] for suffix in COLUMN_SUFFIXES)
        errors[metric] = DEFAULT_RELATIVE_ERROR * value if pd.isna(low) else (high - low) / 4
        for suffix in COLUMN_SUFFIXES:
            tolerance = ROUNDING_TOLERANCE if suffix else EQUALITY_TOLERANCE
            entries.append((metric + suffix, row[metric + suffix], tolerance, errors[metric]))
    for name in ("fallback_ratings", "fallback_lists"):
        entries.append((name, row[name], EQUALITY_TOLERANCE, DEFAULT_RELATIVE_ERROR))
    entries.append(("seed_sd", row["seed_sd"] if has_sd else None, EQUALITY_TOLERANCE, np.inf))
    for fold in folds.itertuples():
        name = f"{fold.metric} on fold {fold.fold}"
        error = errors.get(fold.metric, 0) * np.sqrt(folds["fold"].nunique())
        entries.append((name, fold.value, EQUALITY_TOLERANCE, error))
    for slice_row in slices.itertuples():
        name = f"{slice_row.metric} by {slice_row.dimension}, {slice_row.slice}"
        size_ratio = slices["users"].max() / max(slice_row.users, 1)
        error = 2 * errors.get(slice_row.metric, 0) * np.sqrt(size_ratio)
        entries.append((name, slice_row.value, EQUALITY_TOLERANCE, error))
        entries.append((f"{name}: rows", slice_row.rows, 0, 0))
        entries.append((f"{name}: users", slice_row.users, 0, 0))
    for cell in cells.itertuples():
        name = f"{cell.table}, {cell.row}, {cell.column}"
        entries.append((name, cell.value, EQUALITY_TOLERANCE, np.inf))
    frame = pd.DataFrame(entries, columns=["name", "value", "tolerance", "standard_error"])
    frame = frame.dropna(subset="value")
    frame["name"] += frame.groupby("name").cumcount().map(lambda n: f" ({n + 1})" if n else "")
    return frame.set_index("name").astype(float)


def _find_row_inconsistency(results: StoredResults, model: str) -> str:
    """Describe how the model's leaderboard row contradicts the other tables, or return ""."""
    row = results.leaderboard.set_index("model").loc[[model]].iloc[0]
    means = results.metrics[results.metrics["model"] == model].groupby("metric")["value"].mean()
    for metric, mean in means.items():
        if not abs(row.get(metric, np.nan) - mean) <= ROUNDING_TOLERANCE:
            return f"{metric} in leaderboard.csv is not the mean of metrics.csv"
    fits = results.fits[results.fits["model"] == model]
    first_fits = fits[fits["objective"] == results.manifest.rank_by].drop_duplicates("fold")
    if row["params"] != json.dumps([*map(json.loads, first_fits["params"])]):
        return "its params in leaderboard.csv are not those of fits.csv"
    return ""


def _iter_inconsistencies(run: LoadedRun) -> Iterator[str]:
    """Check the stored ranks, adjusted p-values and ties against each other, without refits."""
    ranked = run.results.leaderboard.query("status == 'ok'")
    rank_by = run.prepared.rank_by
    score_decreases = -(ranked[rank_by.name] * rank_by.sign).diff().fillna(0)
    ranks = ranked["rank"]
    is_tied = (score_decreases <= EQUALITY_TOLERANCE) & (ranks == ranks.shift()).fillna(False)
    is_valid_rank = (ranks == np.arange(1, len(ranked) + 1)) | is_tied
    if (score_decreases < -EQUALITY_TOLERANCE).any() or not is_valid_rank.all():
        yield "the leaderboard is not in the order of its scores"
    tests = run.results.comparisons
    adjusted = tests.groupby("metric")["p"].transform(lambda p: adjust_holm(p.to_numpy()))
    is_consistent = np.isclose(tests["p_holm"], adjusted, rtol=1e-9, atol=0)
    if not (
        is_consistent & (tests["significant"] == (tests["p_holm"] < ALPHA)).fillna(False)
    ).all():
        yield "p_holm or significant in comparisons.csv does not follow from p"
    leader_tests = tests[
        (tests["metric"] == rank_by.name) & (tests["model_a"] == ranked["model"].iloc[0])
    ]
    ties = ranked.set_index("model")["ties_leader"].reindex(leader_tests["model_b"])
    if ties.tolist() != (~leader_tests["significant"]).tolist():
        yield "the ties do not follow from comparisons.csv"


def _iter_comparison_changes(
    recorded: Tables, recomputed: Tables, inexact_models: set[str]
) -> Iterator[str]:
    """Compare pairwise values: exactly, or approximately if either model is in `inexact_models`."""
    for name, key in (("comparisons", "metric"), ("overlap", "k")):
        old, new = (_index_by_pair(tables[name], key) for tables in (recorded, recomputed))
        # A failed refit has no pairs, and is reported separately.
        has_inexact_model = old["pair"].map(inexact_models.intersection).astype(bool)
        old = old[old.index.isin(new.index) | ~has_inexact_model]
        if not old.index.equals(new.index):
            yield f"{name}.csv does not list the pairs that it should"
            continue
        is_inexact = new["pair"].map(inexact_models.intersection).astype(bool)
        if name == "overlap":
            is_match = (old["overlap"] - new["overlap"]).abs() <= ROUNDING_TOLERANCE + is_inexact
        else:
            is_match = _match_comparisons(old, new, is_inexact)
        if not is_match.all():
            yield format_one_line(
                f"{name}.csv does not follow from the scores, as for {is_match.idxmin()}"
            )
    recorded_flags, recomputed_flags = (
        tables["leaderboard"].set_index("model")["beats_baseline"].dropna().to_dict()
        for tables in (recorded, recomputed)
    )
    if not inexact_models and recorded_flags != recomputed_flags:
        yield "who beats the baseline does not follow from the scores"


def _match_comparisons(
    recorded: pd.DataFrame, recomputed: pd.DataFrame, is_inexact: pd.Series
) -> pd.Series:
    """Mask the pairs whose difference, interval and p-value agree within tolerance."""
    interval_widths = (recomputed["high"] - recomputed["low"]).fillna(np.inf)
    tolerance = ROUNDING_TOLERANCE + is_inexact * interval_widths
    columns = ["difference", "low", "high"]
    exceeds_tolerance = (recorded[columns] - recomputed[columns]).abs().gt(tolerance, axis=0)
    recorded_z, recomputed_z = (
        -ndtri(table["p"].clip(1e-300) / 2) for table in (recorded, recomputed)
    )
    is_z_close = (recorded_z - recomputed_z).abs() <= (1e-3 + is_inexact) * (2 + recomputed_z / 2)
    # Far in the tail, the spread of a few replicates moves p by many orders of magnitude.
    are_significant = np.maximum(recorded["p"], recomputed["p"]) < ALPHA / max(len(recomputed), 1)
    return ~exceeds_tolerance.any(axis=1) & (is_z_close | (is_inexact & are_significant))


def _index_by_pair(table: pd.DataFrame, key: str) -> pd.DataFrame:
    """Index a table of pairs by name, with the two models in alphabetical order."""
    pairs = [tuple(sorted(pair)) for pair in zip(table["model_a"], table["model_b"], strict=True)]
    table = table.assign(pair=pd.Series(pairs, table.index, object))
    if "difference" in table:
        is_swapped = (table["model_a"] > table["model_b"]).to_numpy(bool)
        negated = -table.loc[is_swapped, ["difference", "high", "low"]].to_numpy()
        table.loc[is_swapped, ["difference", "low", "high"]] = negated
    names = [
        f"{' and '.join(pair)} ({key_value})"
        for pair, key_value in zip(pairs, table[key], strict=True)
    ]
    return table.set_axis(names).sort_index()


def _iter_run_changes(run: LoadedRun) -> Iterator[str]:
    """Describe each change to the protocol or the embedding model since the recorded run."""
    manifest = run.results.manifest
    if manifest.protocol_version is None:
        yield f"the code may have changed since recarena {manifest.recarena}"
    elif manifest.protocol_version != PROTOCOL_VERSION:
        yield (
            f"the protocol version was {manifest.protocol_version} in recarena "
            f"{manifest.recarena} and is {PROTOCOL_VERSION}"
        )
    recorded = _find_embedding_revision(manifest.data.notes)
    current = _find_embedding_revision(run.prepared.dataset.notes)
    if recorded and current and recorded != current:
        yield f"the embedding model's revision was {recorded} and is {current}"


def _find_embedding_revision(notes: Iterable[str]) -> str | None:
    match = EMBEDDING_REVISION.search("\n".join(notes))
    return match[1] if match else None


def _iter_adapter_changes(
    run: LoadedRun, runtimes: Mapping[str, Runtime], model: str
) -> Iterator[str]:
    """Describe each change to the adapters of `model` and its members since the recorded run."""
    config = next(config for config in run.finished if config.name == model)
    if not isinstance(config, ModelConfig):
        return
    record = next(record for record in run.results.manifest.models if record.name == model)
    records: dict[str, ModelRecord | MemberRecord] = {model: record}
    records |= {member.name: member for member in record.members}
    for component in (config, *config.candidate_models) if config.members else (config,):
        recorded = records.get(component.name)
        if recorded is None or component.name not in runtimes:
            continue
        owner = "its" if component is config else f"{component.name}'s"
        version = component.adapter.adapter_version
        if recorded.adapter_version not in (None, version):
            yield f"{owner} adapter_version was {recorded.adapter_version} and is {version}"
        elif recorded.source_hash not in ("", hash_user_source(runtimes[component.name])):
            yield f"{owner} adapter's code has changed"


def _list_noise_sources(
    results: StoredResults, runner: ExperimentRunner, refit: ModelResult
) -> list[str]:
    """List the differences from the recorded run that may move a score by its standard error."""
    manifest = results.manifest
    runtimes = runner.trainer.runtimes
    if refit.name not in runtimes:
        return []
    record = next(model for model in manifest.models if model.name == refit.name)
    changed_packages: dict[str, None] = {}
    changed_python = ""
    components: list[ModelRecord | MemberRecord] = [record, *record.members]
    for component in (component for component in components if component.name in runtimes):
        runtime = runtimes[component.name]
        recorded = manifest.environments[component.environment]
        for name, version in runtime.environment.packages.items():
            if recorded.packages.get(name, version) != version:
                changed_packages[name] = None
        if runtime.environment.version != recorded.python:
            changed_python = recorded.python
    processors = {machine.get("processor") for machine in record.machines or [manifest.machine]}
    current_processor = runner.executor.backend.describe()["processor"]
    conditions = {
        "its threads do not repeat exactly": not refit.is_deterministic,
        f"it ran under {changed_python}": changed_python,
        f"other versions of {', '.join([*changed_packages][:5])}": changed_packages,
        "perhaps another processor": processors != {current_processor},
    }
    return [cause for cause, applies in conditions.items() if applies]
