"""Named benchmarks: YAML files that each define a published protocol, its data and its scores."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from recarena._utils.cache import get_cache_root
from recarena._utils.console import notices
from recarena._utils.download import download, has_checksum
from recarena._utils.files import to_safe_file_name
from recarena._utils.schema import Schema
from recarena.config.schema import Name, is_yaml
from recarena.config.source import ConfigError, ConfigSource, read_document, validate
from recarena.errors import InputError, format_unknown_name

BENCHMARK_DIRECTORY = Path(__file__).with_name("benchmarks")
# Changing any of these makes scores incomparable with the published ones.
PROTOCOL_KEYS = (
    "dataset", "filter", "split", "refit", "relevant", "train_on", "repeat_items", "candidates",
)  # fmt: skip
SIDE_TABLES = ("items", "users")

Checksum = Annotated[str, Field(pattern=r"^(sha256|md5|git):[0-9a-f]+$")]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class DataFile(Schema):
    url: Annotated[str, Field(pattern="^https?://")]
    checksum: Checksum
    other_copies: dict[Checksum, str] = Field(default={})  # how each differs from the original


class PublishedRow(Schema):
    model: str
    scores: dict[str, float]  # by metric
    source: str
    second_hand: bool = False  # copied by someone other than those who measured it
    difference: str = ""  # how its protocol differs from the benchmark's


class BenchmarkFile(Schema):
    name: Name
    description: str = ""
    terms: str = ""
    citation: str = ""
    files: dict[FileName, DataFile] = Field(default={})
    protocol: dict[str, Any]
    published: tuple[PublishedRow, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Benchmark:
    metadata: BenchmarkFile
    directory: Path  # of its YAML file

    @classmethod
    def find(cls, reference: str, locate: Callable[[str], str] = str) -> Self:
        """Read a shipped benchmark by its name, or any other from its file."""
        if not is_yaml(reference) and reference not in list_shipped_benchmarks():
            raise InputError(format_unknown_name("benchmark", reference, list_shipped_benchmarks()))
        path = (
            Path(locate(reference))
            if is_yaml(reference)
            else BENCHMARK_DIRECTORY / f"{reference}.yaml"
        )
        source = read_document(path)
        errors: list[ConfigError] = []
        if metadata := validate(BenchmarkFile, source.content, errors):
            valid_keys = (*PROTOCOL_KEYS, "metrics", "rank_by", "baseline")
            unknown_keys = metadata.protocol.keys() - set(valid_keys)
            errors += [
                (("protocol", key), format_unknown_name("key", key, valid_keys))
                for key in unknown_keys
            ]
        if errors or not metadata:
            raise source.build_error(errors)
        return cls(metadata, path.absolute().parent)

    @property
    def on_disk(self) -> bool:
        return all(self.locate_file(name).exists() for name in self.metadata.files)

    def locate_file(self, name: str) -> Path:
        """Locate a data file: beside the YAML file, under RECARENA_DATA or in the cache."""
        if name not in self.metadata.files:
            return self.directory / Path(name).expanduser()
        directory_name = to_safe_file_name(self.metadata.name)
        search_paths = [self.directory / name]
        if root := os.environ.get("RECARENA_DATA"):
            search_paths.append(Path(root, directory_name, name).expanduser())
        # Two benchmarks may share a name, but their files do not share a checksum.
        cache_path = (
            get_cache_root()
            / "data"
            / directory_name
            / self.metadata.files[name].checksum[-12:]
            / name
        )
        return next((path.absolute() for path in search_paths if path.exists()), cache_path)

    def fetch(self) -> str:
        """Download the missing files, and describe how the local copy differs from the original."""
        if not self.on_disk:
            notices.print(f"Downloading {self.metadata.name}. {self.metadata.terms}")
        differences = []
        for name, file in self.metadata.files.items():
            path = self.locate_file(name)
            if not path.exists() and (failures := download([file.url], file.checksum, path)):
                raise InputError(
                    f"{self.metadata.name} could not be downloaded:\n  {failures[0]}\n"
                    f"Fetch {name} by other means and save it as {path}"
                )
            if not has_checksum(path, file.checksum):
                matches = (
                    description
                    for checksum, description in file.other_copies.items()
                    if has_checksum(path, checksum)
                )
                differences.append(f"{name} {next(matches, 'has another checksum')}")
        if differences:
            return f"a local copy that is not the original: {' and '.join(differences)}"
        return "the original files, verified by checksum" if self.metadata.files else ""

    def apply_to(self, source: ConfigSource) -> ConfigSource:
        """Add the protocol to an experiment, which may give side tables and other metrics."""
        experiment_keys = dict(source.content)
        protocol = self.metadata.protocol
        tables = experiment_keys.pop("dataset", {})
        dataset = _as_mapping(protocol.get("dataset", {}))
        conflicting_keys = [key for key in experiment_keys if key in PROTOCOL_KEYS]
        if not isinstance(tables, Mapping) or tables.keys() - (set(SIDE_TABLES) - dataset.keys()):
            conflicting_keys.append("dataset")
        if conflicting_keys:
            problem = (
                f"is set by the benchmark {self.metadata.name}. Remove it, or copy the benchmark's "
                f"file from {self.directory} and change that"
            )
            raise source.build_error(((key,), f"`{key}` {problem}") for key in conflicting_keys)
        if "metrics" in experiment_keys:
            protocol = {key: value for key, value in protocol.items() if key != "rank_by"}
        return replace(
            source, content={**protocol, **experiment_keys, "dataset": {**dataset, **tables}}
        )

    def split_keys(self, document: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Split a resolved experiment into the benchmark's keys and the experiment file's keys."""
        protocol = {key: value for key, value in document.items() if key in PROTOCOL_KEYS}
        benchmark_dataset = _as_mapping(self.metadata.protocol.get("dataset", {}))
        tables = {
            key: value
            for key, value in _as_mapping(document.get("dataset", {})).items()
            if key in SIDE_TABLES and key not in benchmark_dataset
        }
        experiment_keys = {key: value for key, value in document.items() if key not in protocol}
        return protocol, experiment_keys | ({"dataset": tables} if tables else {})


def list_shipped_benchmarks() -> list[str]:
    return sorted(path.stem for path in BENCHMARK_DIRECTORY.glob("*.yaml"))


def _as_mapping(dataset: Any) -> dict[str, Any]:
    return dict(dataset) if isinstance(dataset, Mapping) else {"path": dataset}
