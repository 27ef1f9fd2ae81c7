"""Tests use their own caches. Only tests marked `libraries` may install or download."""

import gc
import os
import sys
from pathlib import Path

# Libraries read these variables on import, so they are set before the other imports.
SHARED_CACHE = Path(__file__).parent.parent / "build" / "test-cache"  # persists between runs
os.environ["RECARENA_CACHE"] = str(SHARED_CACHE)
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in a worker; xdist already uses every core
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each subprocess would compile the source
sys.dont_write_bytecode = False
gc.set_threshold(200_000)  # as in `cli.main`

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

from recarena.execution.environments import make_environment_spec, resolve_environment  # noqa: E402
from recarena.execution.processes import forkserver  # noqa: E402
from recarena_adapters import Build  # noqa: E402

# Share the workers' Numba cache, so that each kernel is compiled once.
assert "numba" not in sys.modules
_environment = resolve_environment(make_environment_spec((), Build(), True))
os.environ["NUMBA_CACHE_DIR"] = forkserver._build_variable_overrides(_environment, 1)[
    "NUMBA_CACHE_DIR"
]

import in_process  # noqa: E402
from support import Project, create_linked_cache  # noqa: E402

settings.register_profile("quick", derandomize=True, max_examples=15, deadline=None, database=None)
settings.register_profile("full", settings.get_profile("quick"), max_examples=40)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Select the backend. A hook, since module-scoped fixtures run before a test's own."""
    marker = item.get_closest_marker("processes")
    in_process.isolates_user_adapters = marker is not None
    in_process.is_enabled = marker is None or marker.kwargs.get("user_adapters_only", False)


@pytest.fixture(scope="session", autouse=True)
def _install_in_process_backend():
    with pytest.MonkeyPatch.context() as monkeypatch:
        in_process.install(monkeypatch)
        yield


@pytest.fixture(scope="session", autouse=True)
def _set_session_cache(tmp_path_factory):
    os.environ["RECARENA_CACHE"] = str(
        create_linked_cache(tmp_path_factory.mktemp("cache"), SHARED_CACHE)
    )


@pytest.fixture(autouse=True)
def _set_test_cache(request, tmp_path_factory, monkeypatch):
    """Give each test an empty job cache."""
    sections = ["kernels", "environments", "data"]
    if not request.node.get_closest_marker("libraries"):
        sections = ["kernels"]
        monkeypatch.setenv("UV_OFFLINE", "1")
        monkeypatch.setenv("UV_NO_CACHE", "1")
        # To list the interpreters, uv runs every pyenv shim, which takes seconds.
        directories = [path for path in os.get_exec_path() if Path(path).name != "shims"]
        monkeypatch.setenv("PATH", os.pathsep.join(directories))
    cache = create_linked_cache(tmp_path_factory.mktemp("cache"), SHARED_CACHE, sections)
    monkeypatch.setenv("RECARENA_CACHE", str(cache))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working directory with a small data set."""
    directory = tmp_path / "project"
    directory.mkdir()
    monkeypatch.chdir(directory)
    return Project(directory)
