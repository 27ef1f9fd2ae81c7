"""Studies: a file with `datasets`, which expands to one experiment per entry."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from recarena.config.benchmark import PROTOCOL_KEYS, list_shipped_benchmarks
from recarena.config.schema import is_yaml
from recarena.config.source import ConfigSource

MAX_DATASETS = 100


def iter_experiments(study: ConfigSource) -> Iterator[ConfigSource]:
    """Yield an experiment per entry of `datasets`. An entry's keys override the shared keys."""
    shared = dict(study.content)
    entries = shared.pop("datasets")
    names = set()
    if not isinstance(entries, list | tuple) or not 0 < len(entries) <= MAX_DATASETS:
        raise study.build_error(
            [(("datasets",), f"datasets should list 1 to {MAX_DATASETS} entries")]
        )
    for index, entry in enumerate(entries):
        key_path = ("datasets", index)
        if isinstance(entry, str | PathLike):
            is_benchmark = entry in list_shipped_benchmarks() or is_yaml(fspath(entry))
            entry = {"benchmark" if is_benchmark else "dataset": fspath(entry)}
        if not isinstance(entry, Mapping) or not (name := _get_entry_name(entry)):
            problem = "each entry is a data set, a benchmark, or a mapping with a `name`"
            raise study.build_error([(key_path, f"{problem}, a `dataset` or a `benchmark`")])
        if name.casefold() in names:
            raise study.build_error(
                [(key_path, f"two entries are named {name!r}; give one a `name`")]
            )
        names.add(name.casefold())
        lines = {key: line for key, line in study.lines.items() if key[0] not in entry}
        lines |= {(key,): study.lines[key_path] for key in entry if key_path in study.lines}
        lines |= {key[2:]: line for key, line in study.lines.items() if key[:2] == key_path}
        omitted_keys = PROTOCOL_KEYS if "benchmark" in entry else ()  # the benchmark sets these
        content = {
            **{k: v for k, v in shared.items() if k not in omitted_keys},
            **entry,
            "name": name,
        }
        yield replace(study, content=content, source=f"{study.source} ({name})", lines=lines)


def _get_entry_name(entry: Mapping[str, Any]) -> str:
    """Return the entry's `name`, or else the stem of its benchmark or data file."""
    data = entry.get("benchmark") or entry.get("dataset")
    data = data.get("path") if isinstance(data, Mapping) else data
    stem = Path(data).name.partition(".")[0] if isinstance(data, str | PathLike) else ""
    return str(entry.get("name") or stem)
