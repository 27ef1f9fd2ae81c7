"""A study's results: a results directory for each data set, and a file that lists them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from recarena._utils.console import notices
from recarena._utils.files import atomic_write, make_backup_path, to_safe_file_name
from recarena.results.manifest import Record
from recarena.results.store import STUDY_FILE, StoredResults, wrap_read_errors


class StudyRecord(Record):
    name: str
    entries: list[str]


@dataclass(frozen=True, repr=False)
class StoredStudy:
    """The results of a file with `datasets`, as `run` gives them or as read from a folder.

    Attributes
    ----------
    folder : Path
    name : str
    results : dict of Results
        By the name of each entry, in the file's order.
    """

    folder: Path
    name: str
    results: dict[str, StoredResults]

    def __repr__(self) -> str:
        return f"Study.read({str(self.folder)!r})"

    @property
    def scores(self) -> pd.DataFrame:
        """Each model's value of each entry's `rank_by` metric: models by entries."""
        return pd.DataFrame(
            {
                name: entry.leaderboard.set_index("model")[entry.manifest.rank_by]
                for name, entry in self.results.items()
            }
        )

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Self:
        """Read a study's folder.

        Parameters
        ----------
        folder : path
            Such as ``results/NAME``.

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> data = pd.DataFrame({"user": [n // 5 for n in range(50)], "item": [*range(10)] * 5})
        >>> data.to_csv("a.csv"), data[5:].to_csv("b.csv")
        (None, None)
        >>> keys = {"name": "two", "datasets": ["a.csv", "b.csv"], "models": "native.popular"}
        >>> _ = recarena.run(keys, report=False)
        >>> recarena.Study.read("results/two").scores.columns.tolist()
        ['a', 'b']
        """
        folder = Path(folder)
        with wrap_read_errors(folder / STUDY_FILE) as path:
            record = StudyRecord.model_validate_json(path.read_bytes())
        results = {
            name: StoredResults.read(folder / to_safe_file_name(name)) for name in record.entries
        }
        return cls(folder, record.name, results)


def prepare_study_directory(parent: Path, name: str) -> Path:
    """Return a study's directory, after backing up a single experiment's results at that path."""
    directory = parent / to_safe_file_name(name)
    if (directory / "manifest.json").exists():
        backup = directory.rename(make_backup_path(parent, directory.name))
        notices.print(f"The earlier results of this name are now in {backup}.")
    return directory


def write_study(results: Sequence[StoredResults]) -> StoredStudy:
    """Write the file that lists a study's `results`, in their common parent directory."""
    name = results[0].manifest.study
    directory = results[0].folder.parent
    record = StudyRecord(name=name, entries=[entry.manifest.name for entry in results])
    with atomic_write(directory / STUDY_FILE) as temporary_path:
        temporary_path.write_text(record.model_dump_json(indent=1) + "\n", "utf-8")
    return StoredStudy(directory, name, {entry.manifest.name: entry for entry in results})


def read_results_or_study(directory: Path) -> StoredResults | StoredStudy:
    """Read `directory` as a study if it has `STUDY_FILE`, and otherwise as one experiment."""
    return (
        StoredStudy.read(directory)
        if (directory / STUDY_FILE).exists()
        else StoredResults.read(directory)
    )
