"""A model's environment: the current one if it meets the requirements, or else a cached one."""

import hashlib
import json
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from os import environ
from pathlib import Path
from urllib.parse import unquote, urlparse

from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from recarena._utils.cache import get_cache_directory
from recarena._utils.console import notices
from recarena._utils.installer import Installer, InstallError
from recarena._utils.redact import redact
from recarena.errors import InputError, ModelFailure
from recarena.execution import machine, virtualenvs
from recarena.execution.interpreters import (
    CURRENT_INTERPRETER,
    Interpreter,
    iter_interpreters,
    parse_minor_version,
)
from recarena.execution.virtualenvs import WORKER_REQUIREMENTS
from recarena_adapters import Build
from recarena_adapters.interface import hash_value

COMPLETION_MARKER = "recarena-requirements.txt"  # written last, so it marks a finished build
CONDITIONS_FILE = "recarena-conditions.json"
PYTHON_VERSION_KEY = "python"  # the key of the interpreter's minor version, in recorded versions
NO_WHEELS_HINT = "If another version of Python has the wheels, install it, and it will be used"


@dataclass(frozen=True)
class EnvironmentSpec:
    """What a model requires of an environment."""

    requirements: tuple[str, ...]  # with their markers; the last line for a package wins
    build: Build
    # Whether the adapter imports only its requirements, as built-in adapters do. A user's adapter
    # may import any installed package.
    is_hermetic: bool
    gpu: bool = False  # whether PyTorch must not be its CPU build

    def select(self, python: Interpreter, versions: Mapping[str, str] = {}) -> list[Requirement]:
        """Evaluate the markers for this interpreter. Recorded `versions` override any pin."""
        selected = {
            canonicalize_name(requirement.name): requirement
            for requirement in map(parse_requirement, self.requirements)
            if not requirement.marker or requirement.marker.evaluate(python.markers)
        }
        for name, requirement in selected.items():
            requirement.marker = None
            version = versions.get(name)
            if version and not requirement.specifier.contains(version, prereleases=True):
                requirement.specifier = SpecifierSet(f"=={Version(version).public}")
        return [selected[name] for name in sorted(selected)]


@dataclass(frozen=True)
class Environment:
    python: str  # the executable
    version: str
    packages: Mapping[str, str]
    origins: tuple[str, ...]  # direct URLs and file hashes, which distinguish builds of a version

    @property
    def fingerprint(self) -> str:
        return hash_value([self.version, sorted(self.packages.items()), self.origins])[:16]


def parse_requirement(line: str) -> Requirement:
    """Parse a requirement line, refusing anything that the installer would take for an option."""
    try:
        return Requirement(line)
    except InvalidRequirement:
        raise InputError(f"{line!r} is not a requirement such as implicit==0.7.2") from None


def make_environment_spec(
    requires: Sequence[str], build: Build, is_hermetic: bool
) -> EnvironmentSpec:
    """Gather requirement lines, where a later line replaces an earlier one for the same package."""
    lines = (*WORKER_REQUIREMENTS, *requires)
    spec = EnvironmentSpec(lines, build, is_hermetic)
    for path in _list_local_files(spec.select(CURRENT_INTERPRETER)):
        if not path.is_file():
            raise InputError(f"{path}: no such file; name a wheel or a source archive")
    return spec


def resolve_environment(spec: EnvironmentSpec, versions: Mapping[str, str] = {}) -> Environment:
    """Find or build an environment, with the `versions` that an earlier one recorded, if any.

    The versions are constraints: they add no package, and Python's applies only if installed.
    Raises ModelFailure if the build fails.
    """
    recorded_python = versions.get(PYTHON_VERSION_KEY)
    if next(iter_interpreters(recorded_python)).minor_version != recorded_python:
        versions = _drop_python_version(versions)

    def has_recorded_versions(environment: Environment) -> bool:
        installed = {
            **environment.packages,
            PYTHON_VERSION_KEY: parse_minor_version(environment.version),
        }
        return all(versions.get(name, version) == version for name, version in installed.items())

    requirements = spec.select(CURRENT_INTERPRETER, versions)
    lacks_cuda = spec.gpu and _has_cpu_torch(requirements)
    if all(map(_is_installed, requirements)) and not lacks_cuda:
        distributions = (
            _resolve_installed_dependencies(requirements)
            if spec.is_hermetic
            else metadata.distributions()
        )
        current = _describe_environment(CURRENT_INTERPRETER, distributions)
        # A user's adapter may import any package installed here, so it cannot run elsewhere.
        if has_recorded_versions(current) or not spec.is_hermetic:
            return current
    spec_key = _make_requirements_key(requirements)
    if spec.gpu:
        spec_key.append("gpu")
    build_options = [spec.build.tools, spec.build.variables, spec.build.excludes]
    if any(build_options):
        spec_key.append(json.dumps(build_options))
    directory = _find_directory(spec, spec_key, {})
    if versions and (directory / COMPLETION_MARKER).exists():
        unconstrained = _open_environment(directory, spec)
        if has_recorded_versions(unconstrained):
            return unconstrained
    while True:
        directory = _find_directory(spec, spec_key, versions)
        with FileLock(directory.with_suffix(".lock")):
            if not (directory / COMPLETION_MARKER).exists():
                _build_environment(directory, spec, versions)
                return _open_environment(directory, spec)
            # While we waited for the lock, another machine may have built it for its own CPU.
            conditions = _compute_conditions(directory, spec, _find_interpreter(directory))
            if conditions == _read_conditions(directory):
                return _open_environment(directory, spec)


def _drop_python_version(versions: Mapping[str, str]) -> dict[str, str]:
    return {name: version for name, version in versions.items() if name != PYTHON_VERSION_KEY}


def _find_directory(
    spec: EnvironmentSpec, spec_key: list[str], versions: Mapping[str, str]
) -> Path:
    """Find the environment's cache directory, skipping any built under different conditions."""
    key = [spec_key, sorted(versions.items()), str(CURRENT_INTERPRETER), sys.base_prefix]
    while True:
        directory = get_cache_directory("environments") / hash_value(key)[:16]
        if not (directory / COMPLETION_MARKER).exists():
            return directory
        conditions = _compute_conditions(directory, spec, _find_interpreter(directory))
        if conditions == _read_conditions(directory):
            return directory
        key.append(json.dumps(conditions))


def _compute_conditions(
    directory: Path, spec: EnvironmentSpec, python: Interpreter | None
) -> dict[str, str]:
    """Return what a built environment depends on beyond its key: Python, CPU and torch backend."""
    conditions = {}
    if python != CURRENT_INTERPRETER:
        requirements_key = _make_requirements_key(spec.select(python)) if python else None
        conditions["python"] = hash_value([str(python), requirements_key])
    if virtualenvs.list_source_builds(directory):
        conditions["cpu"] = machine.instruction_set()
    default_backend = "" if spec.gpu else "cpu"
    backend = environ.get("UV_TORCH_BACKEND") or default_backend
    if backend != default_backend and virtualenvs.list_distributions(directory, name="torch"):
        conditions["torch"] = backend
    return conditions


def _read_conditions(directory: Path) -> dict[str, str]:
    path = directory / CONDITIONS_FILE
    return json.loads(path.read_text()) if path.exists() else {}


def _find_interpreter(directory: Path) -> Interpreter | None:
    """Return the interpreter that an environment runs on, or None if that has been removed."""
    if "python" in _read_conditions(directory):
        return Interpreter.from_executable(directory / "bin/python")
    return CURRENT_INTERPRETER


def _build_environment(directory: Path, spec: EnvironmentSpec, versions: Mapping[str, str]) -> None:
    """Build on the recorded or current interpreter. If resolving or compiling fails, try others."""
    recorded_python = versions.get(PYTHON_VERSION_KEY)
    versions = _drop_python_version(versions)
    failures: dict[Interpreter, InstallError] = {}
    size = f"{spec.build.size}; " if spec.build.size else ""
    requirements_text = _format_requirements(spec.select(CURRENT_INTERPRETER, versions))
    notices.print(
        f"Installing {requirements_text}, once ({size}NumPy, SciPy and Numba take another 350 MB)."
    )
    try:
        installer = Installer()
        for python in iter_interpreters(recorded_python):
            if failures:
                cause = redact([*failures.values()][-1].cause)
                notices.print(f"That failed: {cause}.\nTrying Python {python.version}.")
            lines = [str(requirement) for requirement in spec.select(python, versions)]
            try:
                virtualenvs.create_virtualenv(
                    directory, python, installer, lines, spec.build, versions, spec.gpu
                )
            except InstallError as error:
                failures[python] = error
                if not (error.is_resolution_error or error.is_build_error):
                    break
            else:
                (directory / CONDITIONS_FILE).write_text(
                    json.dumps(_compute_conditions(directory, spec, python))
                )
                (directory / COMPLETION_MARKER).write_text("\n".join(lines))
                return
    except InstallError as error:
        failures.setdefault(CURRENT_INTERPRETER, error)
    shutil.rmtree(directory, ignore_errors=True)
    python_versions = " or ".join(python.version for python in failures)
    first_error, *_ = failures.values()
    reason = (
        f"could not install {requirements_text} for Python {python_versions}: {first_error.cause}."
    )
    lacks_wheels = all(error.lacks_wheels for error in failures.values())
    hint = NO_WHEELS_HINT if lacks_wheels else spec.build.mend
    log = "\n\n".join(f"{python}:\n{error}" for python, error in failures.items())
    raise ModelFailure("unavailable", f"{reason} {hint}".strip(), log)


def _format_requirements(requirements: list[Requirement]) -> str:
    """Join `requirements` for a message, omitting the worker's unless there are no others."""
    lines = [str(requirement) for requirement in requirements]
    return redact(", ".join([line for line in lines if line not in WORKER_REQUIREMENTS] or lines))


def _open_environment(directory: Path, spec: EnvironmentSpec) -> Environment:
    directory.touch()  # pruning treats mtime as the time of last use
    python = replace(
        _find_interpreter(directory) or CURRENT_INTERPRETER,
        executable=str(directory / "bin/python"),
    )
    return _describe_environment(
        python, virtualenvs.list_distributions(directory), _hash_local_files(spec.select(python))
    )


def _describe_environment(
    python: Interpreter, distributions: Iterable[metadata.Distribution], digests: Sequence[str] = ()
) -> Environment:
    versions: dict[str, str] = {}
    origins: list[str] = []
    for distribution in distributions:
        fields = distribution.metadata
        name = canonicalize_name(fields["Name"])
        if name not in versions and name != "recarena":  # recarena's source is hashed instead
            versions[name] = fields["Version"]
            origins += filter(None, [distribution.read_text("direct_url.json")])
    packages = dict(sorted(versions.items()))
    return Environment(python.executable, str(python), packages, (*sorted(origins), *digests))


def _make_requirements_key(requirements: list[Requirement]) -> list[str]:
    return [*map(str, requirements), *_hash_local_files(requirements)]


def _hash_local_files(requirements: list[Requirement]) -> list[str]:
    """Hash the local files, whose names need not change when their contents do."""
    digests = []
    for path in filter(Path.is_file, _list_local_files(requirements)):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests


def _list_local_files(requirements: list[Requirement]) -> list[Path]:
    urls = (urlparse(requirement.url) for requirement in requirements if requirement.url)
    return [Path(unquote(url.path)) for url in urls if url.scheme == "file"]


def _is_installed(requirement: Requirement) -> bool:
    if requirement.url or requirement.extras:
        return False
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False


def _has_cpu_torch(requirements: list[Requirement]) -> bool:
    """Whether `requirements` depend on PyTorch, and the running Python has its CPU build."""
    return any(
        d.name == "torch" and d.version.endswith("+cpu")
        for d in _resolve_installed_dependencies(requirements)
    )


def _resolve_installed_dependencies(
    requirements: Iterable[Requirement],
) -> list[metadata.Distribution]:
    """List the installed distributions of `requirements` and of their transitive dependencies."""
    distributions: dict[str, metadata.Distribution | None] = {}
    pending = list(requirements)
    while pending:
        name = canonicalize_name(pending.pop().name)
        if name in distributions:
            continue
        distribution = next(iter(metadata.distributions(name=name)), None)
        distributions[name] = distribution
        if distribution is not None:
            dependencies = map(Requirement, distribution.requires or ())
            pending += [d for d in dependencies if not d.marker or d.marker.evaluate({"extra": ""})]
    return [distribution for distribution in distributions.values() if distribution is not None]
