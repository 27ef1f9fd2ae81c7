"""The real paths and credentials behind the redacted names in results, stored in the cache."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from recarena._utils.cache import get_cache_directory
from recarena._utils.files import atomic_write
from recarena._utils.redact import redact
from recarena.results.manifest import Manifest
from recarena_adapters.interface import hash_value


@dataclass(frozen=True)
class PathMap:
    out: str = ""  # where `results/` was written; empty if this cache has no record of the run
    files: dict[str, str] = field(default_factory=dict)  # real paths, by public name
    texts: dict[str, str] = field(default_factory=dict)  # real strings, by redacted string

    @classmethod
    def load(cls, manifest: Manifest) -> Self:
        """Read the map of `manifest`'s run from the cache, or return an empty map."""
        try:
            return cls(**json.loads(_get_cache_path(manifest).read_text()))
        except OSError, ValueError:
            return cls()

    def save(self, manifest: Manifest) -> None:
        with atomic_write(_get_cache_path(manifest)) as temporary_path:
            temporary_path.write_text(json.dumps(asdict(self)))

    def register_path(self, path: str, base: Path) -> str:
        """Record `path` under a unique public name, and return that name.

        The name is relative to `out` or `base` if either contains `path`, or else the file name.
        """
        file = Path(path)
        relative_paths = (
            file.relative_to(directory)
            for directory in (Path(self.out), base)
            # A path relative to an ancestor of the home directory would reveal the user's name.
            if file.is_relative_to(directory) and directory not in Path.home().parents
        )
        name = next(relative_paths, Path(file.name))
        while self.files.setdefault(name.as_posix(), path) != path:
            name = "other" / name
        return name.as_posix()

    def locate(self, name: str, out: Path) -> str:
        """Resolve a public `name`. If the results were moved to `out`, prefer a file there."""
        out = out.resolve()
        recorded = Path(self.files.get(name, name))
        candidates = [recorded, out / name] if str(out) == self.out else [out / name, recorded]
        existing = (path for path in (*candidates, Path(name)) if path.exists())
        return str(next(existing, candidates[0]).absolute())

    def redact_strings(self, value: Any) -> Any:
        """Redact each string in JSON-like `value`, recording the originals in `texts`."""

        def redact_and_record(text: str) -> str:
            redacted = redact(text)
            while redacted != text and self.texts.setdefault(redacted, text) != text:
                redacted += "~"  # another string has the same redacted form
            return redacted

        return _map_strings(value, redact_and_record)

    def restore_strings(self, value: Any) -> Any:
        """Replace each redacted string in JSON-like `value` with its recorded original."""
        return _map_strings(value, lambda text: self.texts.get(text, text))


def _map_strings(value: Any, transform: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_strings(element, transform) for key, element in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(element, transform) for element in value]
    return transform(value) if isinstance(value, str) else value


def _get_cache_path(manifest: Manifest) -> Path:
    return (
        get_cache_directory("places")
        / f"{hash_value([manifest.experiment, manifest.data.hash])[:32]}.json"
    )
