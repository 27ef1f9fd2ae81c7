"""A model that was fitted elsewhere on the exported folds, and whose outputs are files."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from recarena._utils.csv_io import unescape_formula
from recarena._utils.sets import is_member
from recarena.data.io.ids import find_ids
from recarena.data.io.reading import read_table
from recarena.errors import InputError
from recarena.metrics.base import Metric
from recarena.protocol.encoded import EncodedDataset
from recarena.protocol.fold import Fold
from recarena.protocol.outputs import JobRequest, Output
from recarena_adapters.arrays import encode_pair_keys

TABLE_SUFFIXES = "csv|tsv|txt|dat|parquet|jsonl?|xlsx?|ods|zip"


@dataclass(frozen=True)
class PrecomputedModel:
    """Reads `fold-N/predictions.*`, `fold-N/recommendations.*` or both under `directory`."""

    name: str
    directory: Path
    predicts_ratings: bool
    has_lists: bool

    @classmethod
    def from_directory(cls, directory: Path, name: str | None) -> Self:
        if not directory.exists():
            raise InputError(f"{directory}: no such file or directory")
        has_predictions = _find_output_file(directory, 0, "predictions") is not None
        has_lists = _find_output_file(directory, 0, "recommendations") is not None
        if not (has_predictions or has_lists):
            raise InputError(
                f"{directory} has no fold-0/predictions.csv or fold-0/recommendations.csv"
            )
        return cls(name or directory.name, directory, has_predictions, has_lists)

    def supports_metric(self, metric: Metric) -> bool:
        return {"ratings": self.predicts_ratings, "lists": self.has_lists}.get(metric.needs, False)

    def read_output(
        self, encoded: EncodedDataset, fold: Fold, fold_index: int, request: JobRequest
    ) -> Output:
        """Read a fold's files. Raises InputError if they violate the evaluation protocol."""
        predictions = items = scores = None
        if request.ratings:
            file = _OutputFile(self.directory, fold_index, "predictions", "prediction", encoded)
            predictions = _align_predictions(file, fold)
        if request.k and self.has_lists:
            file = _OutputFile(self.directory, fold_index, "recommendations", "rank", encoded)
            items = _build_lists(file, fold, request.k)
            scores = np.zeros(items.shape)  # no fallback fills these lists
        return Output(predictions, items, scores)


class _OutputFile:
    """A table with the columns user, item and `value_column`. Its ids are encoded on reading."""

    def __init__(
        self,
        directory: Path,
        fold_index: int,
        stem: str,
        value_column: str,
        encoded: EncodedDataset,
    ) -> None:
        if (path := _find_output_file(directory, fold_index, stem)) is None:
            raise InputError(f"{directory} has no fold-{fold_index}/{stem}.csv")
        self.path = path
        self.encoded = encoded
        self._frame = read_table(path).rename(columns=lambda name: str(name).lower())
        if not {"user", "item", value_column} <= set(self._frame):
            raise InputError(f"{path} needs the columns user, item and {value_column}")
        self.users, self.items = self._encode_ids("user"), self._encode_ids("item")
        self.keys = encode_pair_keys(self.users, self.items)
        if encoded.rows.context is None:
            self.reject_rows(pd.Index(self.keys).duplicated(), "repeats an earlier row")
        cells = self._frame[value_column]
        self.numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        is_blank = cells.str.lower().isin(["", "nan"]).to_numpy()
        self.reject_rows(
            ~np.isfinite(self.numbers) & ~is_blank,
            f"has a {value_column} that is not a finite number",
        )

    def reject_rows(self, rows: np.ndarray, problem: str) -> None:
        """Raise InputError if the mask `rows` selects any row, and quote the first."""
        if rows.any():
            first = self._frame[rows].iloc[0]
            raise InputError(
                f"{self.path}, {self._frame.index.name} {first.name}: user {first['user']!r}, "
                f"item {first['item']!r} {problem} ({rows.sum():,} in all)"
            )

    def _encode_ids(self, column: str) -> np.ndarray:
        ids = (self.encoded.users if column == "user" else self.encoded.items).text
        cells = self._frame[column]
        codes = find_ids(
            ids, cells if self.path.suffix == ".parquet" else cells.map(unescape_formula)
        )
        self.reject_rows(codes < 0, f"names a {column} that the data lacks")
        return codes


def _find_output_file(directory: Path, fold_index: int, stem: str) -> Path | None:
    pattern = re.compile(rf"{stem}\.({TABLE_SUFFIXES})(\.(gz|bz2|xz|zst|zip))?", re.IGNORECASE)
    matches = sorted(
        p for p in (directory / f"fold-{fold_index}").glob("*") if pattern.fullmatch(p.name)
    )
    if len(matches) > 1:
        raise InputError(f"both {matches[0]} and {matches[1].name} match {stem}.*; keep one")
    return matches[0] if matches else None


def _align_predictions(file: _OutputFile, fold: Fold) -> np.ndarray:
    """Return the prediction for each test row, or NaN where `file` has none."""
    test = fold.test
    keys = encode_pair_keys(test.users, test.items)
    if test.context is None:
        rows = pd.Index(file.keys).get_indexer(keys)
    elif np.array_equal(file.keys, keys):  # a pair may have several rows
        rows = np.arange(len(keys))
    else:
        raise InputError(f"{file.path} needs the rows of test.csv, all and in the same order")
    if (missing := np.flatnonzero((rows < 0) & test.rated)).size:
        user = file.encoded.users.text[test.users[missing[0]]]
        item = file.encoded.items.text[test.items[missing[0]]]
        raise InputError(
            f"{file.path} lacks {len(missing):,} test pairs, such as user {user!r}, "
            f"item {item!r}; give each a row, with an empty prediction where the model has none"
        )
    if np.isnan(file.numbers).all():
        raise InputError(f"{file.path} holds no prediction")
    return np.where(rows < 0, np.nan, file.numbers[rows])


def _build_lists(file: _OutputFile, fold: Fold, k: int) -> np.ndarray:
    """Return the top `k` items of each test user, padded with -1."""
    is_seen = is_member(file.keys, fold.compute_seen_keys())
    file.reject_rows(
        is_seen, "is in the training rows; leave out seen items, and any pair of excluded.csv"
    )
    if fold.candidates is None:
        file.reject_rows(~fold.stats.catalogue[file.items], "is outside this fold's catalogue")
    else:
        keys = encode_pair_keys(fold.candidates.users, fold.candidates.items)
        file.reject_rows(
            ~is_member(file.keys, keys), "is not in candidates.csv, which `export` writes"
        )
    ranks = pd.DataFrame({"user": file.users, "rank": file.numbers})
    file.reject_rows(
        ranks.duplicated().to_numpy() | np.isnan(file.numbers), "has a missing or duplicate rank"
    )
    positions = ranks.groupby("user")["rank"].rank().to_numpy(np.intp) - 1
    lists = np.full((fold.stats.n_users, k), -1, np.int32)
    lists[file.users[positions < k], positions[positions < k]] = file.items[positions < k]
    evaluated = fold.test_users[fold.evaluated_indices]
    lengths = (lists[evaluated] >= 0).sum(axis=1)
    short_indices = np.flatnonzero(lengths < fold.stats.candidates[evaluated].clip(max=k))
    if short_indices.size:
        user = file.encoded.users.text[evaluated[short_indices[0]]]
        length = lengths[short_indices[0]]
        raise InputError(
            f"{file.path} has no list of {k} items for {len(short_indices):,} test users, such as "
            f"{user!r}, who has {length}; pad short lists with popular items"
        )
    return lists[fold.test_users]
