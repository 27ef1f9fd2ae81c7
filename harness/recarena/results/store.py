"""A results directory: a manifest, some CSV tables, and the logs of failures."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import ValidationError

from recarena._utils.csv_io import format_csv, unescape_formula
from recarena._utils.files import (
    atomic_write,
    lock_directory,
    make_backup_path,
    read_consistently,
    to_safe_file_name,
)
from recarena.errors import InputError
from recarena.results.manifest import COLUMN_SUFFIXES, FORMAT, Manifest
from recarena.results.migration import migrate_manifest, migrate_tables
from recarena.results.untuned import find_untuned_models

TEXT, NUMBER, INTEGER, BOOLEAN = "str", "float64", "Int64", "boolean"
SEARCH_KEY = {"model": TEXT, "objective": TEXT, "fold": INTEGER, "seed": INTEGER}
COLUMNS = {
    "leaderboard": {
        **dict.fromkeys(["model", "status", "reason"], TEXT),
        **dict.fromkeys(["fallback_ratings", "fallback_lists"], NUMBER),
        **dict.fromkeys(["fit_seconds", "score_seconds", "peak_mb"], NUMBER),
        **dict.fromkeys(["params", "library"], TEXT),
        "rank": INTEGER,
        "ties_leader": BOOLEAN,
        "beats_baseline": BOOLEAN,
        "trials": INTEGER,
        "capped": BOOLEAN,
        "edges": TEXT,
        "repeats": BOOLEAN,
        "seed_sd": NUMBER,
    },
    "metrics": {"model": TEXT, "fold": INTEGER, "metric": TEXT, "value": NUMBER},
    "comparisons": {
        **dict.fromkeys(["metric", "model_a", "model_b"], TEXT),
        **dict.fromkeys(["difference", "low", "high", "p", "p_holm"], NUMBER),
        "significant": BOOLEAN,
    },
    "fits": {**SEARCH_KEY, "replicate": INTEGER, "fit_seed": INTEGER, "params": TEXT},
    "trials": {
        "model": TEXT,
        "fold": INTEGER,
        "trial": INTEGER,
        "value": NUMBER,
        "chosen": BOOLEAN,
        "status": TEXT,
        "reason": TEXT,
        "seconds": NUMBER,
        "params": TEXT,
        "objective": TEXT,
        "seed": INTEGER,
    },
    "curves": {**SEARCH_KEY, "trial": INTEGER, "epoch": INTEGER, "value": NUMBER},
    "slices": {
        **dict.fromkeys(["model", "metric", "dimension", "slice"], TEXT),
        "value": NUMBER,
        "users": INTEGER,
        "rows": INTEGER,
    },
    "calibration": {"model": TEXT, "predicted": NUMBER, "observed": NUMBER, "rows": INTEGER},
    "overlap": {"model_a": TEXT, "model_b": TEXT, "k": INTEGER, "overlap": NUMBER},
    "tables": {**dict.fromkeys(["model", "table", "row", "column"], TEXT), "value": NUMBER},
}
STUDY_FILE = "study.json"
FIRST_FORMATS = {"fits": 2, "curves": 2, "calibration": 3}  # the format that added each table


@dataclass(frozen=True, repr=False)
class StoredResults:
    """An experiment's results, as returned by `run` or read from a results directory.

    Each table is a DataFrame with the columns of its CSV file, and may be empty.

    Attributes
    ----------
    folder : Path
    manifest : Manifest
        The resolved experiment, the data's hash and counts, the folds, versions and machine.
    leaderboard : DataFrame
        A row for each model, best first, and then the models that have no result.
    metrics : DataFrame
        Each metric on each fold.
    comparisons : DataFrame
        Each pair's difference, interval and p-value.
    fits : DataFrame
        The parameters of each final fit and of each replicate.
    trials : DataFrame
        Every tuning trial, with its validation score.
    curves : DataFrame
        The validation score at each checkpoint of the trials that used early stopping.
    slices : DataFrame
        Accuracy on subsets of the test rows.
    calibration : DataFrame
        For clicks: the mean prediction and the click rate in tenths of the first fold's test rows.
    overlap : DataFrame
        The overlap between the lists of each pair of models.
    tables : DataFrame
        Human-readable tables of what the models learnt.
    """

    folder: Path
    manifest: Manifest
    leaderboard: pd.DataFrame
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    fits: pd.DataFrame
    trials: pd.DataFrame
    curves: pd.DataFrame
    slices: pd.DataFrame
    calibration: pd.DataFrame
    overlap: pd.DataFrame
    tables: pd.DataFrame

    def __repr__(self) -> str:
        return f"Results.read({str(self.folder)!r})"

    @property
    def root(self) -> Path:
        """The directory that holds `results/` and `reports/`."""
        grandparent = self.folder.parent.parent
        return grandparent.parent if self.manifest.study else grandparent

    @property
    def has_no_hit(self) -> bool:
        """Whether every model scores 0 on a top-k `rank_by`, so that there is no winner."""
        values = self.leaderboard[self.manifest.rank_by].dropna()
        metric = self.manifest.get_metric(self.manifest.rank_by)
        return metric.accuracy and metric.sign > 0 and len(values) > 0 and not values.any()

    @property
    def untuned_models(self) -> list[str]:
        """The ranked models that were not searched, or only for their number of epochs."""
        return find_untuned_models(self.manifest, self.leaderboard, self.trials)

    @property
    def ranked_models(self) -> list[str]:
        """The names of the models that have a result, best first."""
        return self.leaderboard.loc[self.leaderboard["status"] == "ok", "model"].tolist()

    def _repr_html_(self) -> str:
        columns = ["rank", "model", *self.manifest.metrics, "ties_leader", "fit_seconds", "status"]
        table = self.leaderboard[columns]
        if untuned := self.untuned_models:
            table = table.assign(
                status=table["status"].mask(table["model"].isin(untuned), "untuned")
            )
        return table.to_html(index=False, na_rep="", float_format="%.4f")

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Self:
        """Read a results directory, written by this release or any earlier one.

        Parameters
        ----------
        folder : path
            Such as ``results/NAME``.

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> data = pd.DataFrame({"user": [n // 5 for n in range(50)], "item": [*range(10)] * 5})
        >>> _ = recarena.run({"dataset": data, "models": "native.popular"}, report=False)
        >>> recarena.Results.read("results/experiment").manifest.rank_by
        'ndcg@10'
        """
        folder = Path(folder)
        return read_consistently(folder / "manifest.json", lambda: cls._read_files(folder))

    @classmethod
    def _read_files(cls, directory: Path) -> Self:
        if (directory / STUDY_FILE).exists():
            raise InputError(f"{directory} is a study; name one of the folders in it")
        with wrap_read_errors(directory / "manifest.json") as path:
            content = json.loads(path.read_bytes())
            version = dict(content).get("format", 0)
            if version > FORMAT:
                raise InputError(f"{path} has format {version}; upgrade recarena to read it")
            manifest = Manifest.model_validate(migrate_manifest(content))
        names = [name for name in COLUMNS if version >= FIRST_FORMATS.get(name, 1)]
        tables = {name: _read_table(directory, name, manifest) for name in names}
        with wrap_read_errors(directory / "leaderboard.csv"):
            tables = migrate_tables(tables, manifest, version)
        tables.setdefault("calibration", pd.DataFrame())
        for name, table in tables.items():
            with wrap_read_errors(directory / f"{name}.csv"):
                columns = _get_column_dtypes(name, manifest)
                frame = table[[*columns]] if len(table) else build_table_frame(name, [], manifest)
                tables[name] = frame.astype(columns)
        return cls(directory, manifest, **tables)


def write_results(
    parent: Path,
    manifest: Manifest,
    tables: Mapping[str, Sequence[Mapping[str, Any]]],
    logs: Mapping[str, str],
) -> Path | None:
    """Write `parent/NAME` atomically. Return the backup path of any results that it replaces."""
    directory = parent / to_safe_file_name(manifest.name)
    backup_path = None
    files = {"manifest.json": manifest.model_dump_json(indent=1) + "\n", **logs}
    files |= {
        f"{name}.csv": format_csv(build_table_frame(name, tables[name], manifest))
        for name in tables
    }
    contents = {name: text.encode() for name, text in files.items()}
    with lock_directory(parent):
        if all(
            (directory / n).is_file() and (directory / n).read_bytes() == c
            for n, c in contents.items()
        ):
            return None
        with atomic_write(directory) as temporary_directory:
            for name, content in contents.items():
                (temporary_directory / name).parent.mkdir(parents=True, exist_ok=True)
                (temporary_directory / name).write_bytes(content)
            if directory.exists():
                backup_path = directory.rename(make_backup_path(parent, directory.name))
    return backup_path


def build_table_frame(
    table: str, rows: Sequence[Mapping[str, Any]], manifest: Manifest
) -> pd.DataFrame:
    columns = _get_column_dtypes(table, manifest)
    empty_strings = {name: "" for name, dtype in columns.items() if dtype == TEXT}
    return (
        pd.DataFrame(rows, columns=list(columns), dtype=object)
        .fillna(empty_strings)
        .astype(columns)
    )


def _get_column_dtypes(table: str, manifest: Manifest) -> dict[str, str]:
    columns = list(COLUMNS[table].items())
    if table == "leaderboard":
        columns[3:3] = [
            (metric + suffix, NUMBER) for metric in manifest.metrics for suffix in COLUMN_SUFFIXES
        ]
    return dict(columns)


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[Path]:
    """Convert any error from reading or parsing `path` into an InputError that names it."""
    try:
        yield path
    except InputError:
        raise
    except OSError:
        raise InputError(f"{path} cannot be read; name a folder such as results/NAME") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        key_path = ".".join(map(str, first_error["loc"]))
        raise InputError(f"{path} is damaged at {key_path!r}: {first_error['msg']}") from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _read_table(directory: Path, table: str, manifest: Manifest) -> pd.DataFrame:
    columns = _get_column_dtypes(table, manifest)
    with wrap_read_errors(directory / f"{table}.csv") as path:
        frame = pd.read_csv(
            path,
            # Python's `float` round-trips every value exactly; the parser of pandas may not.
            dtype={name: object if dtype == NUMBER else dtype for name, dtype in columns.items()},
            keep_default_na=False,
            na_values={name: [""] for name, dtype in columns.items() if dtype != TEXT},
        )
    text_columns = (name for name in frame if columns.get(name) == TEXT)
    return frame.assign(**{name: frame[name].map(unescape_formula) for name in text_columns})
