"""Installing packages with uv, from the sources that the user has configured for uv or pip."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from recarena._utils.console import notices
from recarena._utils.pip_settings import DEFAULT_INDEX, PipSettings, Source

PUBLIC_HOSTS = ("pypi.org", "pypi.python.org")
UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
BUILD_TOOLS = {"c++": "C++ compiler", "make": "make"}
CAUSE_PATTERNS = (  # the most specific first
    r"No space left|fatal error|CMake Error|dns error|Connection refused|certificate",
    r"Because |No such file|^\w*(Error|Exception): |\.(c|cc|cpp):[\d:]+ error: ",
)
LOG_PREFIX_PATTERN = r"^[^\x00-\x7f]* *((error|cause|Caused by): )?"  # older uv draws arrows
VERSION_LIST_PATTERN = r":\n((?: +\S+[=<>]\S+\n)+) +"  # uv breaks a sentence to list versions
FETCH_ERROR_PATTERN = r"Failed to (?:fetch|read `--find-links`)"


class InstallError(Exception):
    """uv failed. The message is its complete error output."""

    @property
    def cause(self) -> str:
        """The log's most specific line, since a build log rarely starts with the root cause."""
        missing = [name for program, name in BUILD_TOOLS.items() if not shutil.which(program)]
        if missing and self.is_build_error:
            return f"it must be compiled, and there is no {' and no '.join(missing)} on the PATH"
        log = re.sub(
            VERSION_LIST_PATTERN, lambda match: f": {', '.join(match[1].split())} ", str(self)
        )
        lines = [line.strip() for line in log.splitlines() if line.strip()] or ["no output"]
        matching = (
            line for pattern in CAUSE_PATTERNS for line in lines if re.search(pattern, line)
        )
        return re.sub(LOG_PREFIX_PATTERN, "", next(matching, lines[0]))[:300].rstrip(".")

    @property
    def is_build_error(self) -> bool:
        return "Failed to build" in str(self) and not re.search(FETCH_ERROR_PATTERN, str(self))

    @property
    def lacks_wheels(self) -> bool:
        return self.is_resolution_error and bool(re.search(r"no (usable )?wheels", str(self)))

    @property
    def is_resolution_error(self) -> bool:
        return "No solution found" in str(self) and not re.search(FETCH_ERROR_PATTERN, str(self))


class Installer:
    """Runs `uv pip install`. It uses pip's settings unless uv has an index configured."""

    def __init__(self) -> None:
        uv_sources = _list_uv_sources()
        uv_indexes = [source.url for source in uv_sources if source.option != "find-links"]
        self._uses_pip_settings = uv_indexes == [DEFAULT_INDEX] and not any(
            map(os.environ.get, UV_INDEX_VARIABLES)
        )
        try:
            self._pip_settings = (
                PipSettings.from_pip() if self._uses_pip_settings else PipSettings()
            )
        except subprocess.CalledProcessError as error:
            raise InstallError(
                f"pip's settings cannot be read: {error.stdout}{error.stderr}"
            ) from None
        links = [source for source in uv_sources if source.option == "find-links"]
        sources = [*self._pip_settings.sources, *links] if self._uses_pip_settings else uv_sources
        self.is_public = len(sources) == 1 and urlsplit(sources[0].url).hostname in PUBLIC_HOSTS

    def install(self, *arguments: str | Path, variables: Mapping[str, str] = {}) -> str:
        """Install, and return uv's log. Like pip, skip any source that cannot be reached."""
        sources = self._pip_settings.sources
        indexes = [source.url for source in sources if source.option != "find-links"]
        settings = {
            # Pass URLs as variables: other users can see arguments, and URLs may contain passwords.
            "UV_DEFAULT_INDEX": "".join(indexes[:1]),
            "UV_INDEX": " ".join(indexes[1:]),
            "UV_INDEX_STRATEGY": "unsafe-best-match" if len(indexes) > 1 else "",  # as pip does
            "UV_FIND_LINKS": ",".join(s.url for s in sources if s.option == "find-links"),
        }
        defaults = {
            name: value for name, value in settings.items() if value
        } | self._pip_settings.connection_variables
        flags = ["--no-index"] if self._uses_pip_settings and not indexes else []
        try:
            command = ("pip", "install", *flags, *arguments)
            return run_uv(*command, variables={**defaults, **os.environ, **variables}).stderr
        except InstallError as error:
            unreachable = _find_unreachable_source(sources, str(error))
            if unreachable is None or len(sources) == 1:
                raise
            notices.print(f"Skipping {unreachable.address}: {error.cause}.")
            sources.remove(unreachable)
            try:
                return self.install(*arguments, variables=variables)
            except InstallError as retry_error:
                # If the main index is unreachable, that error is the cause of the retry's.
                raise (error if unreachable.option == "index-url" else retry_error) from None


def run_uv(
    *arguments: str | Path, variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run uv, which never downloads an interpreter. Raises InstallError."""
    from uv import find_uv_bin

    process = subprocess.run(
        [find_uv_bin(), "--color=never", "--no-progress", "--no-python-downloads", *arguments],
        env={**(variables or os.environ), "UV_NO_WRAP": "1"},
        cwd=Path(sys.prefix).anchor,  # so that no project's uv settings or overrides apply
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if process.returncode:
        raise InstallError(process.stderr.strip())
    return process


def _list_uv_sources() -> list[Source]:
    """List uv's configured sources, by compiling an empty list of requirements."""
    options = ("--emit-index-url", "--emit-find-links", "--offline", "--python", sys.executable)
    output = run_uv("pip", "compile", "-", *options).stdout
    matches = re.findall(r"^--(\S*index-url|find-links) (.+)$", output, re.MULTILINE)
    return [Source(option, url.rstrip("/")) for option, url in matches]


def _find_unreachable_source(sources: list[Source], log: str) -> Source | None:
    """Find the source with the longest address that a fetch error in `log` names."""
    failures = "\n".join(re.findall(rf"{FETCH_ERROR_PATTERN}.*", log))
    matching = (s for s in sources if re.search(rf"{re.escape(s.address)}(?![\w.-])", failures))
    return max(matching, key=lambda source: len(source.address), default=None)
