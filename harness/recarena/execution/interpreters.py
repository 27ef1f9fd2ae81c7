"""The Python interpreters that an environment can be built on."""

import json
import platform
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from recarena._utils.installer import run_uv

SUPPORTED_VERSIONS = "cpython>=3.11"  # the worker supports older versions than the harness
PROBE_SCRIPT = (
    "import platform, sysconfig;"
    "print(platform.python_version(), sysconfig.get_platform(), platform.machine())"
)


def parse_minor_version(description: str) -> str:
    """Find `3.14` in text such as `Python 3.14.2 on linux-x86_64`."""
    return "".join(re.findall(r"\d+\.\d+", description)[:1])


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    platform: str
    machine: str

    @classmethod
    def from_executable(cls, path: str | Path) -> Self | None:
        """Run the interpreter to read its version and platform. Return None if that fails."""
        try:
            process = subprocess.run([path, "-ISc", PROBE_SCRIPT], capture_output=True, check=True)
        except OSError, subprocess.CalledProcessError:
            return None
        return cls(str(path), *process.stdout.decode().split())

    @property
    def minor_version(self) -> str:
        return parse_minor_version(self.version)

    @property
    def markers(self) -> dict[str, str]:
        """Return the requirement markers in which two interpreters on one system can differ."""
        return {
            "python_version": self.minor_version,
            "python_full_version": self.version,
            "implementation_version": self.version,
            "platform_machine": self.machine,
        }

    def __str__(self) -> str:
        return f"Python {self.version} on {self.platform}"


CURRENT_INTERPRETER = Interpreter(
    sys.executable, platform.python_version(), sysconfig.get_platform(), platform.machine()
)


def iter_interpreters(preferred: str | None = None) -> Iterator[Interpreter]:
    """Yield one interpreter per minor version: `preferred`, the current one, then newest first."""
    first_version = preferred or CURRENT_INTERPRETER.minor_version
    first = next(
        (python for python in _iter_installed() if python.minor_version == first_version),
        CURRENT_INTERPRETER,
    )
    yield first
    yield from (python for python in _iter_installed() if python != first)


def _iter_installed() -> Iterator[Interpreter]:
    yield CURRENT_INTERPRETER
    options = ("--only-installed", "--offline", "--output-format=json")
    installed = json.loads(run_uv("python", "list", *options, SUPPORTED_VERSIONS).stdout)
    seen = {CURRENT_INTERPRETER.minor_version}
    for entry in installed:  # uv lists the newest first
        path = Path("/", entry["path"])  # uv prints it relative to its working directory, /
        python = Interpreter.from_executable(path) if entry["variant"] == "default" else None
        if python and python.minor_version not in seen:
            seen.add(python.minor_version)
            yield python
