"""A digest of a class's source and of all that it imports, found without running any of it."""

import ast
import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path

from recarena_adapters.interface import PACKAGE_ROOT, ClassRef

ADAPTERS_PACKAGE = PACKAGE_ROOT.name
WORKER_ENTRY_POINTS = (
    f"{ADAPTERS_PACKAGE}._runtime.forkserver",
    f"{ADAPTERS_PACKAGE}._runtime.server",
)
HARNESS_ROOT = Path(__file__).parent.parent
JOB_PACKAGES = ("execution", "protocol")  # these build a job's inputs and collect its outputs

MAX_PATH_LENGTH = 300

type FileStamp = tuple[int, int]  # the size in bytes, and the mtime in nanoseconds


@dataclass(frozen=True)
class Source:
    digest: str  # changes with the adapter, with what it imports, and with the worker's code
    user_files: dict[str, bytes]  # the files that recarena does not ship, by relative path
    stamps: dict[Path, FileStamp | None]

    @cached_property
    def literals(self) -> set[str]:
        """The short strings in the user's files, any of which may name a file or a variable."""
        nodes = (
            node for source in self.user_files.values() for node in ast.walk(ast.parse(source))
        )
        constants = (node.value for node in nodes if isinstance(node, ast.Constant))
        return {
            value for value in constants if isinstance(value, str) and len(value) < MAX_PATH_LENGTH
        }

    @property
    def is_modified(self) -> bool:
        return any(stat_file(path) != recorded for path, recorded in self.stamps.items())


def stat_file(path: Path) -> FileStamp | None:
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    return status.st_size, status.st_mtime_ns


def read_source(ref: ClassRef) -> Source:
    """Hash the source of `ref`, of the modules that it imports, and of the worker."""
    root = Path(ref.root)
    user_files: dict[str, bytes] = {}
    if ref.built_in:
        imported = {ref.module}
    elif ref.module:
        user_files, imported = _follow_imports(
            root.parent, {ref.module}, ref.module.partition(".")[0]
        )
    else:
        source = root.read_bytes()
        user_files, imported = _follow_imports(root.parent, _parse_imports(source, ()), "")
        user_files[root.name] = source
    package_files, _ = _follow_imports(
        PACKAGE_ROOT.parent, {*WORKER_ENTRY_POINTS, *imported}, ADAPTERS_PACKAGE
    )
    checksum = hashlib.sha256(f"{ref.module or root.name}:{ref.name}".encode())
    for name, source in sorted([*user_files.items(), *package_files.items()]):
        checksum.update(name.encode() + hashlib.sha256(source).digest())
    paths = [root.parent / name for name in user_files]
    paths += [PACKAGE_ROOT.parent / name for name in package_files]
    return Source(checksum.hexdigest()[:16], user_files, {path: stat_file(path) for path in paths})


@cache  # later edits do not change the code that this process has imported
def hash_harness() -> str:
    """Hash recarena's version, and the source of the harness's packages that run a job."""
    checksum = hashlib.sha256(version("recarena").encode())
    for package in JOB_PACKAGES:
        for path in sorted((HARNESS_ROOT / package).rglob("*.py")):
            checksum.update(hashlib.sha256(path.read_bytes()).digest())
    return checksum.hexdigest()[:16]


def _follow_imports(
    directory: Path, modules: Iterable[str], top_package: str
) -> tuple[dict[str, bytes], set[str]]:
    """Follow imports from `modules`. Return the files read in `directory`, and all module names.

    A non-empty `top_package` limits this to that package. Its siblings are other installed
    distributions, which the environment's fingerprint covers.
    """
    files: dict[str, bytes] = {}
    visited: set[str] = set()
    pending = set(modules)
    while pending := pending - visited:
        module = min(pending)
        visited.add(module)
        if top_package and module.partition(".")[0] != top_package:
            continue
        pending.add(module.rpartition(".")[0] or module)
        for name, path in _list_module_paths(directory, module):
            if os.access(path, os.R_OK):
                files[name] = Path(path).read_bytes()
                pending |= _parse_imports(files[name], tuple(name.split("/")[:-1]))
    return files, visited


def _list_module_paths(directory: Path, module: str) -> list[tuple[str, str]]:
    """List the (relative, absolute) paths that `module` could have, as strings: Path is slow."""
    stem = module.replace(".", "/")
    return [(name, f"{directory}/{name}") for name in (f"{stem}.py", f"{stem}/__init__.py")]


@lru_cache(maxsize=256)
def _parse_imports(source: bytes, package: tuple[str, ...]) -> frozenset[str]:
    """Return the absolute names that `source` imports. `package` resolves relative imports."""
    modules = []
    for node in _iter_statements(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent_package = package[: len(package) - node.level + 1] if node.level else ()
            stem = [*parent_package, *([node.module] if node.module else [])]
            modules += [".".join([*stem, alias.name]) for alias in node.names]
    return frozenset(modules)


def _iter_statements(node: ast.AST) -> Iterable[ast.AST]:
    """Walk a syntax tree without its expressions, which are most of it and hold no import."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _iter_statements(child)
