"""Creating one virtual environment, and installing requirements into it."""

import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from os import environ, pathsep
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from recarena._utils.console import notices
from recarena._utils.installer import Installer, InstallError, run_uv
from recarena.execution.interpreters import Interpreter
from recarena_adapters import Build

WORKER_REQUIREMENTS = ("numba", "numpy", "scipy", "threadpoolctl")
# These are slow to build and likely to fail, so a Python that has their wheels is used instead.
BINARY_ONLY_PACKAGES = "grpcio,llvmlite,matplotlib,numba,numpy,pandas,pyarrow,scikit-learn,scipy"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
TORCH_PACKAGES = ("torch", "torchaudio", "torchvision")  # must all come from one build


def create_virtualenv(
    directory: Path,
    python: Interpreter,
    installer: Installer,
    requirements: Sequence[str],
    build: Build,
    versions: Mapping[str, str],
    gpu: bool = False,
) -> None:
    """Create the environment, constrained to any recorded `versions`. Raises InstallError."""
    shutil.rmtree(directory, ignore_errors=True)
    run_uv("venv", "--python", python.executable, directory)
    constraints = directory / "constraints.txt"
    pins = (
        f"{canonicalize_name(package, validate=True)}=={Version(version).public}\n"
        for package, version in versions.items()
    )
    constraints.write_text("".join(pins))
    excludes = directory / "excludes.txt"
    excludes.write_text("\n".join(build.excludes))
    path = f"{directory / 'bin'}{pathsep}{environ.get('PATH', '')}"
    target_options = ("--python", directory / "bin/python", "--only-binary", BINARY_ONLY_PACKAGES)
    constraint_options = ("--constraints", constraints, "--excludes", excludes)

    def install(*options: str, lines: Sequence[str] = requirements) -> str:
        variables = {**dict(build.variables), "PATH": path}
        return installer.install(
            *target_options, *constraint_options, *options, "--", *lines, variables=variables
        )

    if build.tools:
        install(lines=build.tools)
    use_cpu_torch = not gpu and _should_use_cpu_torch(installer, versions)
    log = _install_with_cpu_torch(install) if use_cpu_torch else install()
    # A wheel that uv took from its own cache may have been compiled for another machine's CPU.
    cached = [name for name in list_source_builds(directory) if not _is_build_logged(name, log)]
    if cached:
        install("--no-cache", *(f"--reinstall-package={name}" for name in cached))


def list_distributions(directory: Path, name: str | None = None) -> list[metadata.Distribution]:
    site = [str(path) for path in directory.glob("lib/*/site-packages")]
    return list(metadata.distributions(name=name, path=site))


def list_source_builds(directory: Path) -> list[str]:
    """List the environment's packages that uv did not find a wheel for."""
    records = directory.glob("lib/*/site-packages/*.dist-info/uv_build.json")
    return [canonicalize_name(record.parent.name.partition("-")[0]) for record in records]


def _is_build_logged(name: str, log: str) -> bool:
    return bool(re.search(rf"^ *Built {name}(==| @)", log, re.MULTILINE))


def _should_use_cpu_torch(installer: Installer, versions: Mapping[str, str]) -> bool:
    """Decide whether to use PyTorch's index. PyPI's build includes CUDA only on Linux."""
    return (
        sys.platform == "linux"
        and installer.is_public
        and not environ.get("UV_TORCH_BACKEND")
        and versions.get("torch", "+cpu").endswith("+cpu")
    )


def _install_with_cpu_torch(install: Callable[..., str]) -> str:
    """Call `install`, preferring PyTorch's CPU build if the requirements include PyTorch.

    Only the pages of `TORCH_PACKAGES` are used: the whole index has old versions of other packages.
    """
    dry_run_log = install("--dry-run")
    # A version with a suffix such as +cu126 is a build that the user has chosen.
    planned_packages = re.findall(r"^ \+ (\S+)==[^+\s]+$", dry_run_log, re.MULTILINE)
    pages = [f"{TORCH_CPU_INDEX}/{name}/" for name in TORCH_PACKAGES if name in planned_packages]
    if pages:
        try:
            return install(*(f"--find-links={page}" for page in pages))
        except InstallError as error:
            if error.is_build_error:
                raise
            notices.print(f"Taking PyTorch's larger build, as its CPU build failed: {error.cause}.")
    return install()
