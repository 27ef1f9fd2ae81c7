"""Timing whole commands, each in a temporary directory with an empty job cache."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from recarena._utils.cache import get_cache_directory


@dataclass(frozen=True)
class CommandResult:
    seconds: float
    peak_gb: float  # the total RSS of the process and its descendants
    output: str


@dataclass(frozen=True)
class Workspace:
    directory: Path

    def run_python(self, *arguments: object, watch_memory: bool = False) -> CommandResult:
        """Run Python without the `*_NUM_THREADS` limits, as a user would."""
        environment = {
            name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")
        }
        path = os.pathsep.join(filter(None, [str(Path.cwd()), os.environ.get("PYTHONPATH")]))
        environment |= {"RECARENA_CACHE": str(self.directory / "cache"), "PYTHONPATH": path}
        command = [sys.executable, *map(str, arguments)]
        peak_bytes = 0
        with tempfile.TemporaryFile("w+") as log:
            start = time.perf_counter()
            process = psutil.Popen(
                command, cwd=self.directory, env=environment, stdout=log, stderr=log
            )
            while watch_memory and process.poll() is None:
                with suppress(psutil.Error):
                    processes = [process, *process.children(recursive=True)]
                    peak_bytes = max(
                        peak_bytes, sum(member.memory_info().rss for member in processes)
                    )
                time.sleep(0.05)
            status = process.wait()
            seconds = time.perf_counter() - start
            log.seek(0)
            output = log.read()
        if status:
            raise subprocess.SubprocessError(f"{command} failed:\n{output}")
        return CommandResult(seconds, peak_bytes / 1e9, output)

    def run_experiment(
        self, experiment: dict[str, Any], *flags: object, watch_memory: bool = False
    ) -> CommandResult:
        (self.directory / "bench.yaml").write_text(json.dumps({"tune": False} | experiment))
        return self.run_python(
            "-m", "recarena", "run", "bench.yaml", *flags, watch_memory=watch_memory
        )

    def run_uncached(self, experiment: dict[str, Any], *flags: object) -> CommandResult:
        """Run with no job cached, but with environments built and kernels compiled."""
        self.run_experiment(
            experiment | {"filter": {"min_user": 60, "min_item": 60}, "split": "holdout"}
        )
        return self.run_experiment(experiment, "--fresh", *flags)


@contextmanager
def create_workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "cache").mkdir()
        for section in ("environments", "kernels", "data"):
            (Path(name) / "cache" / section).symlink_to(get_cache_directory(section))
        yield Workspace(Path(name))
