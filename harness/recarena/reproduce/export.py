"""Exporting the folds and each model's outputs, as files for other tools."""

import shutil
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from recarena._utils.console import notices
from recarena._utils.csv_io import ESCAPED_IDS_NOTICE, write_table, write_trec
from recarena._utils.files import lock_directory, make_backup_path, to_safe_file_name
from recarena.data.dataset import Interactions, build_context_frame
from recarena.experiment.records import FitKey
from recarena.models.config import ModelConfig
from recarena.protocol.encoded import EncodedDataset
from recarena.protocol.outputs import Output, build_top_k_frame
from recarena.reproduce.load_run import LoadedRun, check_output_path
from recarena.reproduce.refit import refit
from recarena_adapters import Pairs
from recarena_adapters.interface import hash_value

DIGEST_FILE = ".folds"  # holds the digest of the exported folds
Format = Literal["csv", "parquet", "trec"]


def export(
    run: LoadedRun,
    output_directory: Path,
    file_format: Format,
    include_times: bool,
    jobs: int | None,
) -> None:
    """Write the folds and the models' outputs, refitting the jobs that are not cached."""
    # A precomputed model may keep its outputs beside the folds, so its directory is exempt.
    inputs = [path for path in run.inputs if not any(path.glob("fold-*"))]
    for directory in [output_directory / "fold-0", *output_directory.glob("fold-*")]:
        check_output_path(directory, inputs)
    with lock_directory(output_directory):
        _write_export(run, output_directory, file_format, include_times, jobs)


def _write_export(
    run: LoadedRun,
    output_directory: Path,
    file_format: Format,
    include_times: bool,
    jobs: int | None,
) -> None:
    prepared = run.prepared
    encoded = prepared.encoded
    configs = [model for model in run.finished if isinstance(model, ModelConfig)]
    suffix = ".parquet" if file_format == "parquet" else ".csv"
    exact_paths = []  # for each table: the path of its copy with unescaped ids, or None

    def write_frame(frame: pd.DataFrame, stem: Path) -> None:
        exact_paths.append(write_table(frame, stem.with_name(stem.name + suffix)))

    def write_output(model: str, key: FitKey, output: Output) -> None:
        evaluator = prepared.evaluators[key.fold]
        directory = output_directory / f"fold-{key.fold}" / to_safe_file_name(model)
        if key.seed != prepared.experiment.seed:
            directory /= f"seed-{key.seed}"
        if output.predictions is not None:
            predictions = evaluator.finalize_predictions(output.predictions)
            frame = _build_pairs_frame(encoded, evaluator.fold.test).assign(prediction=predictions)
            write_frame(frame, directory / "predictions")
        if output.items is not None and output.scores is not None:
            users = encoded.users.text[evaluator.fold.test_users]
            lists = build_top_k_frame(users, encoded.items.text, output.items, output.scores)
            write_frame(lists, directory / "recommendations")
            if file_format == "trec":  # trec_eval sorts by score and breaks ties its own way
                columns = lists["user"], "Q0", lists["item"], lists["rank"], -lists["rank"], "run"
                write_trec(directory / "run.txt", *columns)

    _back_up_other_folds(
        output_directory, hash_value([file_format, [fold.digest for fold in prepared.folds]])
    )
    for fold_index, fold in enumerate(prepared.folds):
        directory = output_directory / f"fold-{fold_index}"
        for name, rows in (("train", fold.select_train_rows()), ("test", fold.test)):
            write_frame(_build_rows_frame(encoded, rows, include_times), directory / name)
        histories = fold.histories
        if histories is not None:
            rows = Interactions(
                histories.users,
                histories.items,
                histories.ratings,
                histories.counts,
                histories.times,
                histories.targets,
            )
            write_frame(_build_rows_frame(encoded, rows, include_times), directory / "history")
        if fold.validation:
            write_frame(
                _build_rows_frame(encoded, fold.validation.test, include_times),
                directory / "validation",
            )
        query_data = fold.histories or fold.train_data()
        if query_data.excluded is not None:
            excluded_pairs = Pairs(*query_data.select_seen_pairs("none"))
            write_frame(_build_pairs_frame(encoded, excluded_pairs), directory / "excluded")
        if fold.candidates:
            write_frame(_build_pairs_frame(encoded, fold.candidates), directory / "candidates")
        if file_format == "trec":
            positives = _build_pairs_frame(encoded, fold.test.take(fold.test_positives))
            write_trec(directory / "qrels.txt", positives["user"], "0", positives["item"], "1")
    refit(run, configs, prepared.rank_by.name, jobs, write_output)
    if first_exact_path := next(filter(None, exact_paths), None):
        notices.print(f"{ESCAPED_IDS_NOTICE} beside each such file, as in {first_exact_path}.")


def _back_up_other_folds(directory: Path, folds_digest: str) -> None:
    """Move exported folds that have another digest to a backup, so that splits never mix."""
    digest_path = directory / DIGEST_FILE
    if digest_path.exists() and digest_path.read_text() == folds_digest:
        return
    if existing_folds := sorted(directory.glob("fold-*")):
        backup_directory = make_backup_path(directory, "folds")
        backup_directory.mkdir()
        for fold_directory in existing_folds:
            shutil.move(fold_directory, backup_directory)
        notices.print(f"The other folds that were in {directory} are now in {backup_directory}.")
    directory.mkdir(parents=True, exist_ok=True)
    digest_path.write_text(folds_digest)


def _build_pairs_frame(encoded: EncodedDataset, rows: Interactions | Pairs) -> pd.DataFrame:
    users, items = encoded.users.text[rows.users], encoded.items.text[rows.items]
    return pd.DataFrame({"user": users, "item": items})


def _build_rows_frame(
    encoded: EncodedDataset, rows: Interactions, include_times: bool
) -> pd.DataFrame:
    frame = _build_pairs_frame(encoded, rows)
    frame["label" if encoded.clicks else "rating"] = (
        np.nan if rows.ratings is None else rows.ratings
    )
    extras = {"count": rows.counts, "time": rows.times if include_times else None}
    extras |= {"target": rows.targets, "value": rows.values, "position": rows.positions}
    frame = frame.assign(**{name: values for name, values in extras.items() if values is not None})
    return frame.join(
        build_context_frame(encoded.context.fields, rows), suffixes=("", " (context)")
    )
